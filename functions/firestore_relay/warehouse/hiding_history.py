"""Keeps the labels that say how the changelog's stored rows differ from the record of hidden fields."""

import hashlib
from datetime import datetime
from typing import NamedTuple

from firestore_relay.adapters.bigquery import Table
from firestore_relay.settings.model import Export
from firestore_relay.warehouse.hiding import HidingRecord
from firestore_relay.warehouse.labels import label_parts, label_time, label_value, source_label, time_label

_HID_MORE = "firestore_relay_hid_more"


class AppliedHiding(NamedTuple):
    """Identifies the record of hidden fields that every stored row is known to meet."""

    revision: str
    hashing: str  # A digest of the key and of the fields that it hashes.

    @classmethod
    def of(cls, record: HidingRecord) -> "AppliedHiding":
        """Returns the value for a changelog whose rows all meet this record."""
        hashing = " ".join([record.key, *sorted(record.of_kind("h"))])
        return cls(str(record.revision), hashlib.sha256(hashing.encode()).hexdigest()[:16])

    @classmethod
    def on(cls, changelog: Table, export: Export) -> "AppliedHiding | None":
        """Returns what the labels say of the export's rows, or None if they say nothing."""
        parts = label_parts(changelog, source_label("redacted", export))
        return cls(*parts) if parts else None


def applied_label(export: Export, applied: AppliedHiding | None) -> dict[str, str | None]:
    """Returns the label that stores `applied`. For None, it returns the change that removes the label."""
    return {source_label("redacted", export): applied and label_value(*applied)}


def hid_more_label(time: datetime) -> dict[str, str]:
    """Returns the label that says when settings that show more, or have another key, were accepted."""
    return {_HID_MORE: label_value(time_label(time))}


def hid_more_until(changelog: Table) -> datetime | None:
    """Returns the time before which rows may hide fields that today's settings show."""
    return next(map(label_time, label_parts(changelog, _HID_MORE)), None)
