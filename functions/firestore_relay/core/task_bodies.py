"""Decodes the body of a task from one of our queues."""

from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from firestore_relay.core.errors import is_newer
from firestore_relay.core.logs import Alert, alert

Task = TypeVar("Task", bound=msgspec.Struct)


def run_task(
    queue: str, body: bytes, kind: type[Task], known_version: int, run: Callable[[Task], bool]
) -> bool:
    """Passes the decoded task to `run`, and says whether the task may leave the queue.

    An unreadable task is logged and dropped. A task of a newer format stays, since a newer instance may
    take it.
    """
    try:
        fields = msgspec.json.decode(body, type=dict[str, dict[str, Any]])["data"]
        if is_newer(version := fields.get("format_version"), known_version):
            alert(Alert.TASK_UNREADABLE, queue=queue, format_version=version)
            return False
        task = msgspec.convert(fields, kind)
    except (msgspec.DecodeError, UnicodeError, KeyError):
        alert(Alert.TASK_UNREADABLE, queue=queue)
        return True
    return run(task)
