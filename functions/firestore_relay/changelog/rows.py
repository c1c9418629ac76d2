"""Builds the changelog row of a change, for the trigger, backfill and repair alike."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple

import orjson

from firestore_relay.changelog.data_types import after_hiding, hash_lookalikes, types_column
from firestore_relay.changelog.events import Change, Document, create_time, split_name, update_time
from firestore_relay.changelog.forms import Json
from firestore_relay.changelog.partition import format_timestamp, partition_value
from firestore_relay.changelog.redaction import keyed_hash, redacted
from firestore_relay.changelog.values import Decoded, decode_documents
from firestore_relay.settings.collections import collection_of
from firestore_relay.settings.columns import AUDIT_COLUMNS, OLD_UPDATE_TIME
from firestore_relay.settings.model import Export

Row = dict[str, Any]


class EventRows(NamedTuple):
    """Holds the rows of one event, which are inserted, backed up and recovered as a unit."""

    event_id: str
    time: str
    document_name: str
    # As insertAll takes them: [{"insertId": …, "json": row}]. Only a transform makes more than one.
    entries: Sequence[dict[str, Any]]
    # Whether a transform has still to see the entries.
    untransformed: bool

    @property
    def rows(self) -> list[Row]:
        """Returns the entries without their insert ids."""
        return [entry["json"] for entry in self.entries]


def change_rows(export: Export, change: Change) -> EventRows:
    """Returns the CREATE, UPDATE or DELETE row of an event."""
    before, after = change.before, change.after
    wanted = change.documents[-1:] if export.exclude_old_data else change.documents
    decoded = decode_documents(wanted, typed=after is not None and records_types(export))
    data = None if after is None else decoded[-1]
    old_data = decoded[0].data if wanted[0] is before else None
    operation = "CREATE" if before is None else "DELETE" if after is None else "UPDATE"
    document = change.documents[-1]
    audit = _audit(document, change.auth_type, change.auth_id) if export.audit_columns else None
    if audit and export.exclude_old_data and before is not None:
        audit["old_update_time"] = format_timestamp(update_time(before))
    return _event_rows(export, change.event_id, change.time, document.name, operation, data, old_data, audit)


def import_rows(
    export: Export, event_id: str, read_time: datetime, document: Document, data: Decoded | None = None
) -> EventRows:
    """Returns the IMPORT row of a document that was read. Pass `data` if it is decoded already."""
    typed = records_types(export)
    if data is None or (typed and data.hints is None):
        (data,) = decode_documents([document], typed=typed)
    audit = _audit(document) if export.audit_columns else None
    return _event_rows(export, event_id, read_time, document.name, "IMPORT", data, None, audit)


def deletion_rows(export: Export, event_id: str, read_time: datetime, document_name: str) -> EventRows:
    """Returns the DELETE row of a document that a read found to be gone."""
    return _event_rows(export, event_id, read_time, document_name, "DELETE", None, None)


def records_types(export: Export) -> bool:
    """Tells whether rows get data_types. Under a transform, it would name the fields that were removed."""
    return export.audit_columns and not export.transform_url


def data_column(export: Export, data: Json, path: str) -> str:
    """Returns the data of the document at this path, as the columns data and old_data hold it."""
    return _json(redacted(export, data, path)).decode()


def path_params(export: Export, document_name: str) -> str:
    """Returns the column path_params of a document's rows."""
    wildcards = export.collection.match(split_name(document_name)[1]) or {}
    return _json(wildcards).decode()


def with_derived_columns(export: Export, event_rows: EventRows) -> EventRows:
    """Fills in what a stored row lacks of the columns that follow from its name and data."""
    derived: Row = {"document_id": event_rows.document_name.rpartition("/")[2]}
    if export.wildcard_ids:
        derived["path_params"] = path_params(export, event_rows.document_name)
    if export.collection.is_whole_database:
        derived["collection"] = collection_of(split_name(event_rows.document_name)[1])
    entries, partitioning = [], export.partitioning
    for entry in event_rows.entries:
        row = entry["json"]
        row = row | {column: value for column, value in derived.items() if row.get(column) is None}
        if partitioning and partitioning.column and partitioning.column.lower() not in map(str.lower, row):
            with suppress(orjson.JSONDecodeError):
                data = orjson.loads(row.get("data") or row.get("old_data") or "{}")
                row[partitioning.column] = partition_value(partitioning, data, datetime.now(UTC))
        entries.append(entry | {"json": row})
    return event_rows._replace(entries=entries)


def without_partition_value(export: Export, event_rows: EventRows) -> EventRows:
    """Returns the rows as they would be if the document had no usable partition field."""
    column = export.partitioning.column if export.partitioning else None
    if column is None:
        return event_rows
    replacement = {column: event_rows.time if column == "timestamp" else None}
    return event_rows._replace(
        entries=[entry | {"json": entry["json"] | replacement} for entry in event_rows.entries]
    )


def without_audit_columns(event_rows: EventRows) -> EventRows:
    """Returns the rows for a table that lacks the audit columns."""
    audit = AUDIT_COLUMNS | OLD_UPDATE_TIME
    entries = [
        entry | {"json": {name: value for name, value in entry["json"].items() if name not in audit}}
        for entry in event_rows.entries
    ]
    return event_rows._replace(entries=entries)


def _json(content: Json) -> bytes:
    return orjson.dumps(content, option=orjson.OPT_SORT_KEYS)


def _redacted_and_counted(export: Export, data: Json, path: str) -> tuple[Json, int]:
    """Returns the data as its row shows it, and the number of hashes in that."""
    hashes = []

    def hash_value(value: Any) -> str | None:
        hashes.append(keyed_hash(export.privacy.hash_key, value))
        return hashes[-1]

    return redacted(export, data, path, hash_value), len(hashes) - hashes.count(None)


def _audit(document: Document, auth_type: str | None = None, auth_id: str | None = None) -> Row:
    created = create_time(document)
    return {"auth_type": auth_type, "auth_id": auth_id, "create_time": created and format_timestamp(created)}


def _event_rows(
    export: Export,
    event_id: str,
    time: datetime,
    name: str,
    operation: str,
    data: Decoded | None,
    old_data: Json | None,
    audit: Row | None = None,
) -> EventRows:
    timestamp, path = format_timestamp(time), split_name(name)[1]
    row: Row = {
        "timestamp": timestamp,
        "event_id": event_id,
        "document_name": name,
        "document_id": name.rpartition("/")[2],
        "operation": operation,
        "old_data": None
        if old_data is None or export.exclude_old_data
        else data_column(export, old_data, path),
    }
    if data is not None:
        shown, hashed = _redacted_and_counted(export, data.data, path)
        text = _json(shown)
        row["data"] = text.decode()
        if audit and data.hints is not None and records_types(export):
            count = hashed if hashed or hash_lookalikes(text) else None
            row["data_types"] = types_column(after_hiding(data.hints, data.data, shown), count)
    if audit:
        row |= audit
    if export.wildcard_ids:
        row["path_params"] = path_params(export, name)
    if export.collection.is_whole_database:
        row["collection"] = collection_of(path)
    partitioning = export.partitioning
    if partitioning and partitioning.column and partitioning.source:
        value = partition_value(partitioning, (old_data or {}) if data is None else data.data, time)
        if value is not None:
            row[partitioning.column] = value
    return EventRows(
        event_id, timestamp, name, [{"insertId": event_id, "json": row}], bool(export.transform_url)
    )
