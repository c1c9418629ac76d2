"""Reads a typed table's rows back as documents, so that an erasure finds versions that were pruned."""

import json
from collections.abc import Iterator, Sequence

from firestore_relay.adapters.bigquery import Table
from firestore_relay.erasure.stores import PrunedPast
from firestore_relay.features.derived_tables.typed.dataset import TypedDataset
from firestore_relay.features.derived_tables.typed.model import DELETED_AT, OTHER, Path, TypedTable
from firestore_relay.features.derived_tables.typed.report import refreshed_at
from firestore_relay.features.derived_tables.watermark import Watermark
from firestore_relay.settings.selectors import is_any_depth, is_wildcard
from firestore_relay.warehouse.sqltext import SqlFiles, identifier, literal, timestamp

_sql = SqlFiles(__package__)


def outliving_queries(dataset: TypedDataset, versions: Table, past: PrunedPast) -> Iterator[str]:
    """Yields a query for each table that keeps deleted documents, or has not been refreshed since the prune.

    Each column that can name a person gives a document of its own, with that one field.
    """
    shared, tables = Watermark.of(versions, past.export), dataset.read_catalog().tables
    fields = {collection: _fields(table, past) for collection, table in tables.items()}
    searched = (table for collection, table in tables.items() if fields[collection])
    for collection, existing in dataset.look_up(searched).items():
        if not (existing and dataset.is_ours(existing)):
            continue
        refreshed = refreshed_at(tables[collection], shared)
        is_behind = not refreshed or refreshed < past.before
        readable = {column.name for column in existing.columns if column.type != "GEOGRAPHY"}
        documents = [_document(path, column) for path, column in fields[collection] if column in readable]
        if documents and (is_behind or existing.has(DELETED_AT)):
            yield _sql(
                "outliving",
                root=literal(f"{past.export.root}/"),
                table=identifier(existing.name),
                documents=", ".join(documents),
                before=timestamp(past.before),
                outlives="TRUE" if is_behind else f"{identifier(DELETED_AT)} IS NOT NULL",
            )


def _fields(table: TypedTable, past: PrunedPast) -> list[tuple[Path, str]]:
    """Returns at least the fields that can hold a uid, each with its column."""
    wanted = [()] if table.collection == OTHER else past.fields_at(f"{table.collection}/id")
    stored = [(path, each.column) for each in table.fields for path in (each.path, *each.formerly)]
    stored += ((each.path, each.column) for each in table.retired)
    return [
        (path, column)
        for path, column in stored
        if column and any(_may_overlap(path, field) for field in wanted)
    ]


def _may_overlap(path: Path, field: Sequence[str]) -> bool:
    """Compares a column's path with a field of PERSON_DATA by the first key. An empty one covers all keys."""
    return not (path and field) or field[0] == path[0] or is_wildcard(field[0]) or is_any_depth(field[0])


def _document(path: Path, column: str) -> str:
    """Returns JSON text with the column's value at that path, or NULL if the row has no value there."""
    opening = "".join(f"{{{json.dumps(key, ensure_ascii=False)}:" for key in path)
    value = f"NULLIF(NULLIF(TO_JSON_STRING({identifier(column)}), 'null'), '[]')"
    return f"CONCAT({literal(opening)}, {value}, {literal('}' * len(path))})"
