"""Builds the SQL of `redact`. Rows are edited outside BigQuery, so the key never gets there.

A row's key is the digest of its name and contents. So an edit applies only to a row that is still as it was
read: running it twice changes nothing, and it cannot bring back what an erasure has cleared meanwhile.
"""

from collections.abc import Iterable

from firestore_relay.adapters.bigquery import BigQuery, Table
from firestore_relay.settings.model import Export
from firestore_relay.warehouse.digests import key_sql
from firestore_relay.warehouse.partition_ranges import partition_ranges
from firestore_relay.warehouse.scope import any_partition, whole_table
from firestore_relay.warehouse.sqltext import SqlFiles, identifier, literal

_sql = SqlFiles(__package__)


def contents_query(export: Export, tables: Iterable[Table]) -> str:
    """Returns a query for each distinct content of the tables' rows, except those of OTHER_SOURCES."""
    others = (f"NOT STARTS_WITH(document_name, {literal(f'{root}/')})" for root in export.other_roots)
    is_not_others = " AND ".join(others) or "TRUE"
    return "\nUNION ALL\n".join(
        _sql(
            "contents",
            place=literal(str(table.name)),
            row_key=_row_key(table),
            data_types="data_types" if table.has("data_types") else "CAST(NULL AS STRING)",
            table=whole_table(table),
            is_not_others=is_not_others,
        )
        for table in tables
    )


def update_statements(bigquery: BigQuery, table: Table, edits: str, condition: str) -> list[str]:
    """Returns the statements that apply the edits in place. Only very many partitions need more than one."""
    name, everywhere = identifier(table.name), any_partition(table, "stored")
    return [
        _sql(
            "update",
            table=name,
            assignments=", ".join(f"{column} = edited.{column}" for column in _contents(table)),
            edits=edits,
            place=literal(str(table.name)),
            row_key=_row_key(table),
            condition=f"{everywhere} AND {condition} AND {each}",
        )
        for each in partition_ranges(bigquery, table, f"FROM {name} AS stored WHERE {everywhere}", {})
    ]


def _contents(table: Table) -> list[str]:
    return list(filter(table.has, ("data", "old_data", "data_types")))


def _row_key(table: Table) -> str:
    contents = (f"'/', COALESCE(stored.{column}, '')" for column in _contents(table))
    return key_sql(f"CONCAT(stored.document_name, {', '.join(contents)})")
