"""Handles a Firestore event: it is acknowledged only once its row is inserted, queued or parked."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from firestore_relay.changelog.events import Change, Event, decode_change, split_name
from firestore_relay.changelog.rows import EventRows, change_rows
from firestore_relay.core.errors import OverloadedError, RelayError, describe
from firestore_relay.core.gate import BUSY
from firestore_relay.core.logs import Alert, alert, log
from firestore_relay.export.announcer import Announcer
from firestore_relay.export.attempt import Attempt
from firestore_relay.export.intake import SMALL, Intake

if TYPE_CHECKING:
    from firestore_relay.export.enqueuer import RowEnqueuer


class ExportTrigger:
    """One export's trigger.

    `read_document` gives the rows for an event without a payload. `as_committed` corrects the time of
    an emulated event.
    """

    def __init__(
        self,
        attempt: Attempt,
        announcer: Announcer,
        enqueuer: Callable[[], "RowEnqueuer"],
        read_document: Callable[[Event], Iterable[EventRows]],
        intake: Intake,
        as_committed: Callable[[Change], Change],
    ) -> None:
        self._as_committed = as_committed
        self._intake = intake
        self._attempt = attempt
        self._announcer = announcer
        self._enqueuer = enqueuer
        self._read_document = read_document

    def handle(self, event: Event) -> None:
        """Returns once the event's row is inserted, queued or parked, and raises otherwise."""
        if len(event.data or b"") <= SMALL:
            return self._deliver(event, self._event_rows(event))
        with self._intake.admit(lambda: self._event_rows(event)) as (event_rows, is_late):
            return self._deliver(event, event_rows, is_late)

    def _deliver(self, event: Event, event_rows: EventRows | None, is_late: bool = False) -> None:
        if event_rows:
            self._send(event, event_rows, is_late)
            return
        log.warning("Event without a payload", extra={"event_id": event["id"]})
        for rows_of_document in self._read_document(event):
            self._send(event, rows_of_document)

    def _send(self, event: Event, event_rows: EventRows, is_late: bool = False) -> None:
        # Nearly all such events were dropped by their header, but that can be read in two ways.
        if self._attempt.export.collection.excluded.around(split_name(event_rows.document_name)[1]):
            return
        # Failing a late event would slow all of this trigger's events, so its row goes straight to the queue.
        attempt = self._attempt
        failure = attempt.give_up(event_rows, OverloadedError(BUSY)) if is_late else attempt.run(event_rows)
        enqueue_error = None
        if failure is None:
            log.debug("Row inserted", extra={"event_id": event_rows.event_id})
        elif not failure.parked:
            enqueue_error = self._enqueue(event_rows, failure.backup)
        # Last, so that a slow channel cannot delay the row.
        self._announcer.started(event_rows, event.get_attributes())
        if enqueue_error:
            self._announcer.failed(event_rows, enqueue_error)
            raise RelayError(f"The row is neither inserted nor queued: {enqueue_error}")

    def _event_rows(self, event: Event) -> EventRows | None:
        change = decode_change(event, fields=False)
        return change_rows(self._attempt.export, self._as_committed(change)) if change.documents else None

    def _enqueue(self, event_rows: EventRows, backup: str | None) -> str | None:
        """None once the row is queued, and otherwise the reason why it is not."""
        try:
            self._enqueuer().enqueue(self._attempt.export, event_rows, backup)
        except Exception as error:
            alert(Alert.ENQUEUE_FAILED, event_id=event_rows.event_id, reason=describe(error))
            return describe(error)
        log.info("Row enqueued", extra={"event_id": event_rows.event_id})
        return None
