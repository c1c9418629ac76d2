"""Defines the documents of the backup collection. docs/formats.md describes them for users.

A row that fits is stored as the extension stores it. Anything else (an oversized row, several
rows, values that Firestore cannot hold) is compressed into parts, which one commit can carry.
"""

import re
import zlib
from base64 import b64decode
from collections.abc import Sequence
from typing import Any, NamedTuple
from urllib.parse import quote

import orjson

from firestore_relay.adapters.firestore.requests import SERVER_TIME, Write
from firestore_relay.changelog.events import Document
from firestore_relay.changelog.packed import Entry, Packed, are_entries
from firestore_relay.changelog.rows import EventRows
from firestore_relay.changelog.values import document_data
from firestore_relay.core.errors import RelayError, is_newer
from firestore_relay.settings.model import BACKUP_PARTS
from firestore_relay.settings.reader import DEFAULT_EXPORT

FORMAT_VERSION = 1
# A document holds 1 MiB and a commit 10 MiB. This leaves room for the other fields.
PART_BYTES = 950_000
MAX_PARTS = 10
# A load job takes rows of up to this size. Parts that unpack to more are not ours.
_MAX_UNPACKED_BYTES = 100_000_000
_MAX_ERROR_CHARACTERS = 2000
# An index entry holds the names of the document and of its parent, a field's path and a cut value.
_INDEXED_VALUE_BYTES = 1500
_INDEX_ENTRY_OVERHEAD = 64


class UnreadableBackupError(RelayError):
    """One backup is damaged, or a newer release wrote it. The other backups are not affected."""

    def __init__(self, path: str, reason: str) -> None:
        super().__init__(f"{reason} (the backup {path})")
        self.path = path
        self.reason = reason


class Backup(NamedTuple):
    """Holds what was read from one document of the backup collection."""

    path: str
    event_rows: EventRows  # It has no entries until the backup's parts are read.
    parts: int
    destination: str | None  # The extension's backups name none.
    size: int = 0  # The `deletion_size` of the documents that were read.


def backup_path(collection: object, export_name: str, event_id: str) -> str:
    """Returns the path of an event's backup. Each failed attempt overwrites the previous backup."""
    suffix = "" if export_name == DEFAULT_EXPORT else f"-{export_name}"
    return f"{collection}/{quote(event_id, safe='')}{suffix}"


def part_paths(path: str, count: int) -> list[str]:
    """Returns the paths of the documents that hold the parts of a large backup."""
    return [f"{path}/{BACKUP_PARTS}/{index}" for index in range(count)]


def backup_writes(path: str, event_rows: EventRows, destination: str, error_details: str) -> list[Write]:
    """Returns the writes of the backup's document and of its parts, which must go into one commit."""
    head: dict[str, object] = {
        "format_version": FORMAT_VERSION,
        "destination": destination,
        "event_id": event_rows.event_id,
        "event_time": event_rows.time,
        "document_name": event_rows.document_name,
        "untransformed": event_rows.untransformed,
        "error_details": error_details[:_MAX_ERROR_CHARACTERS],
        "failed_at": SERVER_TIME,
    }
    encoded = Packed.of(event_rows.entries).json
    if len(encoded) <= PART_BYTES and _is_plain(entries := list(event_rows.entries)):
        return [Write(path, head | entries[0])]
    packed = zlib.compress(encoded, level=1)
    chunks = [packed[start : start + PART_BYTES] for start in range(0, len(packed), PART_BYTES)]
    if len(chunks) > MAX_PARTS:
        raise RelayError(f"The transformed rows are over {MAX_PARTS * PART_BYTES} bytes even when compressed")
    parts = [
        Write(part, {"zlib": chunk})
        for part, chunk in zip(part_paths(path, len(chunks)), chunks, strict=True)
    ]
    return [Write(path, head | {"insertId": event_rows.event_id, "parts": len(parts)}), *parts]


def read_backup(path: str, document: Document) -> Backup | None:
    """Parses a backup of ours or of the extension's. Returns None for any other document."""
    try:
        backup = _backup_in(path, document_data(document))
    except RelayError as error:
        raise UnreadableBackupError(path, str(error)) from None
    return backup and backup._replace(size=deletion_size(document))


def unpack(parts: Sequence[Document]) -> list[Entry]:
    """Returns the rows that a backup's parts hold."""
    try:
        packed = b"".join(b64decode(document_data(part)["zlib"]) for part in parts)
        entries = orjson.loads(zlib.decompressobj().decompress(packed, _MAX_UNPACKED_BYTES))
        orjson.dumps(entries)  # It reads deeper nesting than it writes.
    except (KeyError, TypeError, ValueError, zlib.error):
        raise RelayError("Its parts are damaged") from None
    if not (entries and are_entries(entries)):
        raise RelayError("Its parts hold no list of rows")
    return entries


def deletion_size(document: Document) -> int:
    """Returns an upper bound of the bytes that Firestore counts for deleting a document and its indexes."""
    entry = 2 * len(document.name.encode()) + _INDEX_ENTRY_OVERHEAD
    return int(document.ByteSize()) + _index_size(document.fields, entry)


def _index_size(fields: Any, entry: int) -> int:
    size = 0
    for key in fields:
        value, named = fields[key], entry + len(key.encode()) + 1
        size += 2 * (named + min(value.ByteSize(), _INDEXED_VALUE_BYTES))  # Ascending and descending.
        if value.HasField("map_value"):
            size += _index_size(value.map_value.fields, named)
        elif value.HasField("array_value"):
            size += named * len(value.array_value.values) + value.ByteSize()
    return size


def _backup_in(path: str, data: dict[str, Any]) -> Backup | None:
    row = data.get("json")
    entries = [{"insertId": data.get("insertId"), "json": row}] if isinstance(row, dict) else []
    match data:
        case {"format_version": int(version), "destination": _} if is_newer(version, FORMAT_VERSION):
            raise RelayError(f"It has format version {version}. Upgrade firestore-relay to read it")
        case {
            "format_version": int(),
            "destination": str(destination),
            "event_id": str(event_id),
            "event_time": str(time),
            "document_name": str(name),
        }:
            parts = data.get("parts", 0)
            if type(parts) is not int or not 0 <= parts <= MAX_PARTS or not (entries or parts):
                raise RelayError("It holds neither a row nor a count of parts")
            event_rows = EventRows(event_id, time, name, entries, data.get("untransformed") is True)
            return Backup(path, event_rows, parts, destination)
        case {"format_version": _, "destination": _}:
            raise RelayError("Its format_version, destination, event or document_name is damaged")
        case {"insertId": str(), "json": {"event_id": str(event_id), "document_name": str(name)} as row}:
            return Backup(path, EventRows(event_id, str(row.get("timestamp")), name, entries, False), 0, None)
    return None


def _is_plain(entries: Sequence[Entry]) -> bool:
    """Says whether these entries are a single row that a Firestore map gives back unchanged."""
    return (
        len(entries) == 1
        and entries[0].keys() == {"insertId", "json"}
        and isinstance(entries[0]["insertId"], str)
        and all(
            re.fullmatch(r"(?!__)\w{1,300}", column) and (value is None or isinstance(value, str))
            for column, value in entries[0]["json"].items()
        )
    )
