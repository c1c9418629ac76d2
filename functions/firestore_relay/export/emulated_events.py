"""Makes the emulator's events give the rows that the cloud's would.

The emulator stamps an event with the second in which it delivers it. Rows would then sort by chance, and a
deletion could sort after the re-creation that followed it. It also announces writes that change nothing.
"""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from firestore_relay.changelog.events import Change, Document, Event, decode_change, split_name, update_time
from firestore_relay.core.errors import ServiceError

if TYPE_CHECKING:
    from firestore_relay.adapters.firestore.client import Firestore

_INSTANT = timedelta(microseconds=1)
# A read can go back an hour. Further back, the emulator finds no document.
_READABLE = timedelta(minutes=55)


class EmulatedEvents:
    """Corrects the events of the Firestore emulator."""

    def __init__(self, firestore: Callable[[], "Firestore"]) -> None:
        self._firestore = firestore
        self._last_deletion: datetime | None = None

    def is_no_op(self, event: Event) -> bool:
        """Says whether the write left the document as it was, or deleted one that did not exist."""
        change = decode_change(event, fields=False)
        return change.before == change.after

    def as_committed(self, change: Change) -> Change:
        """Returns the change with the time of its commit."""
        if change.after is not None:
            return change._replace(time=update_time(change.after))
        try:
            self._last_deletion = self._deletion_time(change.before)
        except ServiceError:  # The emulator would not deliver the event again. This time keeps the order.
            return change._replace(time=update_time(change.before) + _INSTANT)
        return change._replace(time=self._last_deletion)

    def _deletion_time(self, document: Document) -> datetime:
        """Finds the microsecond in which this version was deleted, by a binary search over past reads."""
        firestore, path = self._firestore(), split_name(document.name)[1]

        def was_there(time: datetime) -> bool:
            (found,) = firestore.get_all([path], at=time)
            return found.document is not None and update_time(found.document) == update_time(document)

        gone = firestore.now()
        there = max(update_time(document), gone - _READABLE)
        # The deletions of one batch share their time, which two reads confirm.
        guesses = [self._last_deletion, self._last_deletion - _INSTANT] if self._last_deletion else []
        while gone - there > _INSTANT:
            time = next((guess for guess in guesses if there < guess < gone), there + (gone - there) // 2)
            there, gone = (time, gone) if was_there(time) else (there, time)
        return there + _INSTANT
