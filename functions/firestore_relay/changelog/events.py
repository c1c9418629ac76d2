"""Reads a Firestore change from the CloudEvent that announces it."""

import functools
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias
from urllib.parse import unquote

from google.protobuf.message import DecodeError

from firestore_relay.changelog import wire
from firestore_relay.core.errors import RelayError
from firestore_relay.settings.paths import is_legal_id

if TYPE_CHECKING:
    from cloudevents.http import CloudEvent

# This is a raw protobuf Document. Events and Firestore's own API define it alike, so one encoder reads both.
Document: TypeAlias = Any

Event: TypeAlias = "CloudEvent"

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Change(NamedTuple):
    """Describes one write to a document. `before` is None for a creation, and `after` for a deletion."""

    event_id: str
    time: datetime
    before: Document | None
    after: Document | None
    # Only a trigger with auth context is told who made the write.
    auth_type: str | None = None
    auth_id: str | None = None

    @property
    def documents(self) -> list[Document]:
        """Returns whichever of `before` and `after` exist, in that order."""
        return [side for side in (self.before, self.after) if side is not None]


def decode_change(event: Event, *, fields: bool = True) -> Change:
    """Parses an event. Unless `fields`, the documents' contents stay bytes, as the row encoder wants them."""
    data = _parse(_whole_event() if fields else wire.Event, event.data or b"")
    before = data.old_value if data.HasField("old_value") else None
    after = data.value if data.HasField("value") else None
    # No row is earlier than the versions in it, however coarse the event's time is.
    updates = [update_time(side) for side in (before, after) if side is not None]
    time = datetime.fromisoformat(event["time"]).astimezone(UTC)
    actor = (
        (auth_type, _header_text(event.get("authid") or "") or None)
        if (auth_type := event.get("authtype"))
        else ()
    )
    return Change(event["id"], max([time, *updates]), before, after, *actor)


def paths_in_header(event: Event) -> list[str]:
    """Returns each path that the event's header may stand for, since only some senders percent-encode it."""
    written = _header_text(event["document"])
    decoded = [unquote(segment) for segment in written.split("/")]
    return list(dict.fromkeys(["/".join(decoded), written] if all(map(is_legal_id, decoded)) else [written]))


def update_time(document: Document) -> datetime:
    """Returns when the document was last written, cut to microseconds."""
    return instant(document.update_time)


def create_time(document: Document) -> datetime | None:
    """Returns when the document was created, cut to microseconds, or None if it does not say."""
    time = document.create_time
    return instant(time) if time.seconds else None


def split_name(document_name: str) -> tuple[str, str]:
    """Splits a full document name into its `projects/…/documents` root and the path below that."""
    parts = document_name.split("/", 5)
    return (document_name[: -len(parts[5]) - 1], parts[5]) if len(parts) == 6 else (document_name, "")


def whole_document(payload: bytes) -> Document:
    """Parses a document under Firestore's own schema, to its full depth."""
    return _parse(type(_whole_event()().value), payload)


def instant(time: Any) -> datetime:
    """Returns the time of a protobuf Timestamp, cut to microseconds."""
    return _EPOCH + timedelta(0, time.seconds, time.nanos // 1000)


def _header_text(value: str) -> str:
    """Recovers the UTF-8 text of a header, whose bytes the server has read as Latin-1."""
    if not value.isascii():
        with suppress(UnicodeError):
            return value.encode("latin-1").decode()
    return value


@functools.cache
def _whole_event() -> Any:
    from google.events.cloud.firestore_v1 import DocumentEventData

    return DocumentEventData.pb()


def _parse(kind: Any, payload: bytes) -> Any:
    try:
        return kind.FromString(payload)
    except DecodeError:
        raise RelayError("The event is damaged, or nested far past Firestore's limit of 20 levels") from None
