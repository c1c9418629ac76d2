"""Backs up the row of a failed attempt, if there is a backup collection."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from firestore_relay.changelog.rows import EventRows
from firestore_relay.core.errors import RejectedError, RelayError, ServiceError, UnstreamableError, describe
from firestore_relay.core.logs import Alert, alert, log
from firestore_relay.export.backup_format import backup_path
from firestore_relay.export.backups import Backups
from firestore_relay.settings.model import Buffering


class Failure(NamedTuple):
    """Says what became of rows whose insert failed."""

    reason: str  # It is safe to log.
    backup: str | None  # This is the backup's path, if this attempt wrote one.
    parked: bool  # A parked row has a confirmed backup, and is not retried.


class FailureHandler:
    """Writes the backup after a failed attempt, and decides whether retrying can stop."""

    def __init__(self, buffering: Buffering, backups: Callable[[], Backups]) -> None:
        self._buffering = buffering
        self._backups = backups
        self.keeps_backups = buffering.backup is not None

    def handle(
        self,
        export_name: str,
        destination: str,
        event_rows: EventRows,
        error: Exception,
        *,
        probably_exists: bool = False,
    ) -> Failure:
        """Logs the error and tries to back the rows up.

        `probably_exists` says that an earlier attempt has probably left a backup.
        """
        reason = describe(error)
        log.warning("Failed to insert row", extra={"event_id": event_rows.event_id, "reason": reason})
        collection = self._buffering.backup
        if collection is None:
            return Failure(reason, None, parked=False)
        path = backup_path(collection, export_name, event_rows.event_id)
        details = error.detail if isinstance(error, ServiceError) else reason
        try:
            self._backups().save(path, event_rows, destination, details, probably_exists=probably_exists)
        except Exception as backup_error:  # It must not hide the insert's error, or stop the enqueue.
            alert(
                Alert.BACKUP_FAILED,
                event_id=event_rows.event_id,
                backup_collection=str(collection),
                reason=describe(backup_error),
            )
            return Failure(reason, None, parked=False)
        permanent = RejectedError if self._buffering.park_permanent_failures else UnstreamableError
        parked = isinstance(error, permanent)
        if parked:
            report_parked(event_rows.event_id, path, reason)
        return Failure(reason, path, parked)

    def earlier_backup(self, export_name: str, event_id: str) -> str | None:
        """Returns the path of the backup that an earlier attempt wrote, if Firestore confirms one."""
        if collection := self._buffering.backup:
            path = backup_path(collection, export_name, event_id)
            with suppress(RelayError):
                return path if self._backups().exists(path) else None
        return None


def report_parked(event_id: str, backup: str, reason: str) -> None:
    """Logs that a row is no longer retried, and waits in the backup for recovery."""
    alert(Alert.ROW_PARKED, event_id=event_id, backup_collection=backup.rpartition("/")[0], reason=reason)
