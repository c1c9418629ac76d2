"""Handles a queued row. It leaves the queue only once it is in BigQuery or in the backup."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from firestore_relay.changelog.partition import parse_instant
from firestore_relay.changelog.rows import EventRows
from firestore_relay.core.errors import OverloadedError, RelayError, describe
from firestore_relay.core.gate import BUSY
from firestore_relay.core.logs import Alert, alert, log
from firestore_relay.export.admission import RowAdmission
from firestore_relay.export.attempt import Attempt
from firestore_relay.export.backups import Backups
from firestore_relay.export.failures import Failure, FailureHandler, report_parked
from firestore_relay.export.publisher import EventPublisher
from firestore_relay.export.task_format import MalformedTaskError, Task, read_task
from firestore_relay.settings.model import QUEUE_ATTEMPTS, Export

if TYPE_CHECKING:
    from firestore_relay.erasure.records import Erasures
    from firestore_relay.export.enqueuer import RowEnqueuer


class QueuedRows:
    """Handles the queue's tasks, for all exports.

    `former` returns the attempt for a table that the settings no longer name.
    """

    def __init__(
        self,
        exports: Mapping[str, tuple[Attempt, EventPublisher]],
        failure_handler: FailureHandler,
        backups: Callable[[], Backups],
        enqueuer: "Callable[[], RowEnqueuer]",
        former: Callable[[Export], Attempt] | None = None,
        erasures: "Callable[[], Erasures] | None" = None,
    ) -> None:
        self._former = former
        self._erasures = erasures
        self._admission = RowAdmission()
        self._exports = exports
        self._failure_handler = failure_handler
        self._backups = backups
        self._enqueuer = enqueuer

    def handle(self, body: bytes, retry_count: int) -> bool:
        """Tries the row again, and says whether its task is done. If not, Cloud Tasks retries it."""
        try:
            task = read_task(body)
        except RelayError as error:
            alert(Alert.TASK_UNREADABLE, reason=str(error))
            return isinstance(error, MalformedTaskError)

        if self._is_erased(task):
            log.info("Erased row dropped", extra={"event_id": task.event_id})
            return True
        failure = self._deliver(task)
        if failure is None or failure.parked:
            return True
        backup = (
            failure.backup or task.backup or self._failure_handler.earlier_backup(task.export, task.event_id)
        )
        if self._failure_handler.keeps_backups and not backup:
            return self._queue_anew(task)
        if retry_count < QUEUE_ATTEMPTS - 1:
            return False
        if backup:
            report_parked(task.event_id, backup, failure.reason)
        else:
            alert(
                Alert.ROW_DROPPED,
                event_id=task.event_id,
                document_name=task.document_name,
                reason=failure.reason,
            )
        return True

    def _queue_anew(self, task: Task) -> bool:
        """Gives a row that only the queue holds a new task, and says whether the present one can end.

        This happens after every such attempt, since the task's later attempts may never reach our code.
        """
        try:
            self._enqueuer().enqueue_anew(task)
        except Exception as error:
            alert(Alert.ENQUEUE_FAILED, event_id=task.event_id, reason=describe(error))
            return False
        log.warning("Row without a backup queued anew", extra={"event_id": task.event_id})
        return True

    def _is_erased(self, task: Task) -> bool:
        """Says whether the row's document was erased.

        If Firestore does not answer, the row goes through, and upkeep erases it again.
        """
        with suppress(RelayError):
            roots = {root for attempt, _ in self._exports.values() for root in attempt.export.own_roots}
            time = parse_instant(task.event_time)
            return bool(self._erasures and self._erasures().covers(task.document_name, time, roots))
        return False

    def _deliver(self, task: Task) -> Failure | None:
        route = self._route(task)
        if route is None:
            gone = RelayError(f"No deployed export writes to {task.destination}. See `recover --adopt`")
            if task.row is None:
                return Failure(str(gone), task.backup, parked=False)
            event_rows = task.event_rows(untransformed=task.untransformed)
            return self._failure_handler.handle(task.export, task.destination, event_rows, gone)

        attempt, publisher = route
        event_rows = task.event_rows(untransformed=task.untransformed or bool(attempt.export.transform_url))
        if task.row is None and task.backup:
            return self._deliver_backup(task, task.backup, attempt, publisher)
        return self._insert(event_rows, attempt, publisher)

    def _deliver_backup(
        self, task: Task, path: str, attempt: Attempt, publisher: EventPublisher
    ) -> Failure | None:
        def load() -> EventRows | None:
            backup = self._backups().load(path)
            return backup.event_rows if backup else None

        try:
            with self._admission.admit(load) as (event_rows, is_late):
                if is_late:
                    raise OverloadedError(BUSY)
                if event_rows:
                    return self._insert(event_rows, attempt, publisher)
        except Exception as error:
            return Failure(describe(error), None, parked=False)
        log.info("Row already recovered", extra={"event_id": task.event_id})
        return None

    def _insert(self, event_rows: EventRows, attempt: Attempt, publisher: EventPublisher) -> Failure | None:
        failure = attempt.run(event_rows, again=True)
        if failure is None:
            log.info("Queued row inserted", extra={"event_id": event_rows.event_id})
            publisher.succeeded(event_rows)
        return failure

    def _route(self, task: Task) -> tuple[Attempt, EventPublisher] | None:
        """Returns what delivers to the table that the row was meant for, even if TABLE_ID has changed."""
        if task.export not in self._exports:
            return None
        attempt, publisher = self._exports[task.export]
        if str(attempt.export.changelog) == task.destination:
            return attempt, publisher
        table = task.table
        if not (table and self._former):
            return None
        return self._former(attempt.export._replace(table=table)), publisher
