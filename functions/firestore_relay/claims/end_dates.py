"""Reads from CLAIMS_EXPIRY_FIELD until when a document grants access."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

from firestore_relay.changelog.events import Document
from firestore_relay.changelog.values import value_at
from firestore_relay.claims.policy import NEVER
from firestore_relay.settings.values import FieldPath

Clock = Callable[[], datetime]


def utc_now() -> datetime:
    """Returns this machine's time in UTC."""
    return datetime.now(UTC)


class Expiry(NamedTuple):
    """Holds a document's end, and whether that has passed."""

    end: datetime = NEVER
    refusal: str | None = None  # Why it grants nothing at that time.
    flaw: str | None = None

    @classmethod
    def of(cls, document: Document, field: FieldPath | None, now: datetime) -> "Expiry":
        """Reads the field. Whatever stands in the place of a map on the way to it is unreadable too."""
        path = field or ()
        for depth in range(1, len(path) + 1):
            value = value_at(document, path[:depth])
            kind = None if value is None else value.WhichOneof("value_type")
            if kind in (None, "null_value"):
                break
            if kind == "timestamp_value" and depth == len(path):
                end = value.timestamp_value.ToDatetime(UTC)
                return cls(end, f"it ended on {in_words(end)}" if end <= now else None)
            if kind != "map_value" or depth == len(path):
                flaw = f"its {'.'.join(path)} is no timestamp"
                return cls(refusal=flaw, flaw=flaw)
        return cls()

    @staticmethod
    def fields(field: FieldPath | None) -> list[FieldPath]:
        """Returns the fields that a query must select for `of`."""
        return [field[:1]] if field else []


def in_words(time: datetime) -> str:
    """Formats a time as `claims explain` shows it."""
    return f"{time:%Y-%m-%d at %H:%M:%S} UTC"
