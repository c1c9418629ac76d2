"""Adds up what BigQuery billed for our queries, by day, in one document of STATE_COLLECTION."""

from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

from firestore_relay.adapters.firestore.client import Firestore
from firestore_relay.adapters.firestore.requests import Increment, Write
from firestore_relay.changelog.values import document_data
from firestore_relay.core.errors import ServiceError, refuse_newer
from firestore_relay.settings.paths import CollectionPattern

FORMAT_VERSION = 1


class BilledBytes:
    """Adds up the bytes billed for each day's queries, whichever function or command ran them."""

    def __init__(self, firestore: Firestore, state: CollectionPattern) -> None:
        self._firestore = firestore
        self._path = f"{state}/billed"

    def add(self, size: int) -> None:
        """Counts one query. A failure to count is no reason to fail the work that it did."""
        fields = {"format_version": FORMAT_VERSION, _field(datetime.now(UTC).date()): Increment(size)}
        with suppress(ServiceError):
            self._firestore.commit([Write(self._path, fields, merge=True)])

    def in_last(self, days: int) -> int:
        """Returns the sum for today and the days before it, in UTC."""
        document = self._firestore.get(self._path).document
        fields = document_data(document) if document else {}
        refuse_newer(self._path, fields.get("format_version"), FORMAT_VERSION)
        today = datetime.now(UTC).date()
        return sum(fields.get(_field(today - timedelta(back)), 0) for back in range(days))


def _field(day: date) -> str:
    return f"on_{day:%Y_%m_%d}"
