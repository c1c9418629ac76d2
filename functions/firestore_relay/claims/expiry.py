"""Has a user's claims recomputed when some of their access ends, by a task on the queue of relayExpiry.

The queue is not that of the jobs, where a task would wait behind every step of a backfill. A task only says
whose claims to recompute, so one for a date that has moved since does no harm. Each sync schedules the task
for the user's next end.
"""

import hashlib
import threading
import zlib
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from typing import Annotated, Protocol

import msgspec

from firestore_relay.claims.end_dates import Clock, utc_now
from firestore_relay.claims.ids import Uid
from firestore_relay.claims.policy import Access
from firestore_relay.core.task_bodies import run_task

FORMAT_VERSION = 1
# Cloud Tasks schedules up to 30 days ahead, so a later end is reached in steps.
_STEP, _EPOCH = timedelta(days=28), datetime(1970, 1, 1, tzinfo=UTC)
# The clocks of Cloud Tasks and of an instance may differ a little.
_MARGIN = timedelta(seconds=2)


class SchedulingQueue(Protocol):
    """Holds a task until its time, and keeps only one task of each name."""

    def enqueue(self, data: Mapping[str, object], *, at: datetime | None, name: str | None) -> None:
        """Adds a task."""


class _Task(msgspec.Struct, kw_only=True):
    recompute: Uid
    due: Annotated[datetime, msgspec.Meta(tz=True)]
    format_version: int = FORMAT_VERSION


class ExpiryTasks:
    """Sends and handles the tasks that end access at its time."""

    def __init__(self, queue: Callable[[], SchedulingQueue], now: Clock = utc_now) -> None:
        self._queue = queue
        self._now = now

    def schedule(self, uid: str, access: Access) -> None:
        """Makes sure of a task at or before the first end within this access."""
        if end := access.next_end:
            due = min(end, _next_step(uid, self._now()))
            name = hashlib.sha256(f"{due.isoformat()} {uid}".encode()).hexdigest()
            self._send(_Task(recompute=uid, due=due), name)

    def handle(self, body: bytes, sync: Callable[[str], object]) -> bool:
        """Syncs the task's user, and says whether the task may leave the queue."""
        return run_task("expiry", body, _Task, FORMAT_VERSION, lambda task: self._run(task, sync))

    def _run(self, task: _Task, sync: Callable[[str], object]) -> bool:
        if (early := task.due - self._now()) > timedelta(0):
            # The emulator ignores a task's time. Sending it again at once would never end.
            timer = threading.Timer((early + _MARGIN).total_seconds(), self._send, [task, None])
            timer.daemon = True
            timer.start()
        else:
            sync(task.recompute)
        return True

    def _send(self, task: _Task, name: str | None) -> None:
        self._queue().enqueue(msgspec.to_builtins(task), at=task.due + _MARGIN, name=name)


def _next_step(uid: str, now: datetime) -> datetime:
    """Returns the time of the user's next intermediate task.

    All syncs of a user agree on it, so that Cloud Tasks keeps only one of their tasks. It differs between
    users, or all of those tasks would come at once and hold up the ones that end access.
    """
    first = _EPOCH + timedelta(seconds=zlib.crc32(uid.encode())) % _STEP
    return first + ((now - first) // _STEP + 1) * _STEP
