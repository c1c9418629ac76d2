"""Handles a Firestore event: it is acknowledged only once its row is inserted, queued or parked."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from firestore_relay.changelog.events import Event, decode_change, paths_in_header, split_name
from firestore_relay.changelog.rows import EventRows, change_rows, deletion_rows, import_rows
from firestore_relay.core.errors import OverloadedError, RelayError, describe
from firestore_relay.core.gate import BUSY
from firestore_relay.core.logs import Alert, alert, log
from firestore_relay.export.admission import SMALL, RowAdmission
from firestore_relay.export.attempt import Attempt
from firestore_relay.export.publisher import EventPublisher
from firestore_relay.settings.model import Export

if TYPE_CHECKING:
    from firestore_relay.adapters.firestore.client import Firestore
    from firestore_relay.export.emulated_events import EmulatedEvents
    from firestore_relay.export.enqueuer import RowEnqueuer


class ExportTrigger:
    """Handles the events of one export.

    `firestore` is called only for an event without a payload. `emulated` is None in the cloud.
    """

    def __init__(
        self,
        attempt: Attempt,
        publisher: EventPublisher,
        enqueuer: Callable[[], "RowEnqueuer"],
        firestore: Callable[[], "Firestore"],
        admission: RowAdmission,
        emulated: "EmulatedEvents | None",
    ) -> None:
        self._emulated = emulated
        self._admission = admission
        self._attempt = attempt
        self._publisher = publisher
        self._enqueuer = enqueuer
        self._firestore = firestore

    def handle(self, event: Event) -> None:
        """Returns once the event's row is inserted, queued or parked, and raises otherwise."""
        if self._emulated and self._emulated.is_no_op(event):
            return None
        if len(event.data or b"") <= SMALL:
            return self._deliver(event, self._event_rows(event))
        with self._admission.admit(lambda: self._event_rows(event)) as (event_rows, is_late):
            return self._deliver(event, event_rows, is_late)

    def _deliver(self, event: Event, event_rows: EventRows | None, is_late: bool = False) -> None:
        if event_rows:
            self._send(event, event_rows, is_late)
            return
        log.warning("Event without a payload", extra={"event_id": event["id"]})
        for rows_of_document in _rows_from_firestore(self._attempt.export, self._firestore(), event):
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
        # This comes last, so that a slow channel cannot delay the row.
        self._publisher.started(event_rows, event.get_attributes())
        if enqueue_error:
            self._publisher.failed(event_rows, enqueue_error)
            raise RelayError(f"The row is neither inserted nor queued: {enqueue_error}")

    def _event_rows(self, event: Event) -> EventRows | None:
        change = decode_change(event, fields=False)
        if not change.documents:
            return None
        return change_rows(
            self._attempt.export, self._emulated.as_committed(change) if self._emulated else change
        )

    def _enqueue(self, event_rows: EventRows, backup: str | None) -> str | None:
        """Enqueues the row. Returns None on success, and otherwise the reason for the failure."""
        try:
            self._enqueuer().enqueue(self._attempt.export, event_rows, backup)
        except Exception as error:
            alert(Alert.ENQUEUE_FAILED, event_id=event_rows.event_id, reason=describe(error))
            return describe(error)
        log.info("Row enqueued", extra={"event_id": event_rows.event_id})
        return None


def _rows_from_firestore(export: Export, firestore: "Firestore", event: Event) -> Iterator[EventRows]:
    """Reads the document of an event whose payload Eventarc dropped, and yields an IMPORT or a DELETE.

    The row has the time of the read, so later writes supersede it.
    """
    snapshots = sorted(firestore.get_all(paths_in_header(event)), key=lambda snapshot: snapshot.path)
    existing = [snapshot for snapshot in snapshots if snapshot.document]
    for number, (path, document, read_time) in enumerate(existing or snapshots):
        event_id = f"{event['id']}-{number}" if number else event["id"]
        if document:
            yield import_rows(export, event_id, read_time, document)
        else:
            yield deletion_rows(export, event_id, read_time, f"{firestore.root}/{path}")
