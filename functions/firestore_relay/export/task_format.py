"""Defines a queued task, which holds an untransformed row or, if that is too large, its backup's path."""

import re
from typing import Any

import msgspec

from firestore_relay.changelog.rows import EventRows
from firestore_relay.core.errors import NewerFormatError, RelayError, is_newer
from firestore_relay.settings.model import TableName

FORMAT_VERSION = 1


class MalformedTaskError(RelayError):
    """No release can have enqueued this task, so retrying it is pointless."""


class Task(msgspec.Struct, frozen=True, kw_only=True):
    """Describes a queued row, as Cloud Tasks holds it."""

    format_version: int
    export: str
    destination: str
    event_id: str
    event_time: str
    document_name: str
    untransformed: bool
    row: dict[str, Any] | None
    backup: str | None  # This is the backup's path, if the trigger wrote one.

    @property
    def table(self) -> TableName | None:
        """Returns the destination in the form of `Export.table`, or None if it names no changelog."""
        found = re.fullmatch(r"([a-z0-9.:-]+)\.(\w+)\.(\w+)_raw_changelog", self.destination, re.ASCII)
        return TableName(*found.groups()) if found else None

    def event_rows(self, *, untransformed: bool) -> EventRows:
        """Returns the task's row in the form that an attempt takes."""
        entries = [{"insertId": self.event_id, "json": self.row}]
        return EventRows(self.event_id, self.event_time, self.document_name, entries, untransformed)


def task_for(
    export_name: str, destination: str, event_rows: EventRows, backup: str | None, *, with_row: bool = True
) -> Task:
    """Returns the task for an event's row. Unless `with_row`, the task only points at the backup."""
    return Task(
        format_version=FORMAT_VERSION,
        export=export_name,
        destination=destination,
        event_id=event_rows.event_id,
        event_time=event_rows.time,
        document_name=event_rows.document_name,
        untransformed=event_rows.untransformed,
        row=event_rows.rows[0] if with_row else None,
        backup=backup,
    )


def read_task(body: bytes) -> Task:
    """Parses a request's body. Raises MalformedTaskError if no release can have sent it."""
    try:
        match msgspec.json.decode(body):
            case {"data": {"format_version": version}} if is_newer(version, FORMAT_VERSION):
                # Left to the queue's retries, which may reach the newer release during a rollout.
                raise NewerFormatError("The task")
            case {"data": data}:
                task = msgspec.convert(data, Task)
            case _:
                raise MalformedTaskError("The body has no data")
    except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError) as error:
        raise MalformedTaskError(f"The body is not a task ({type(error).__name__})") from None
    if task.row is None and task.backup is None:
        raise MalformedTaskError("The task has neither a row nor a backup")
    return task
