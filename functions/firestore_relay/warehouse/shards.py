"""Manages the staging tables that a job's steps share, so that the changelog is scanned once for all.

BigQuery takes 1,500 load jobs a day for each table, hence several. A step that runs twice loads its rows
twice, so whoever reads them takes only one load of each.
"""

import zlib
from datetime import UTC, datetime, timedelta

from firestore_relay.adapters.bigquery import BigQuery, Table
from firestore_relay.settings.model import Export, TableName
from firestore_relay.warehouse.partition_ranges import partition_ranges
from firestore_relay.warehouse.sqltext import column_list, identifier, render
from firestore_relay.warehouse.staging import SharedTable, Staging, merge_statement
from firestore_relay.warehouse.staging_tables import LOAD_COLUMNS, staging_label, staging_name

SHARDS = 64
LIFETIME = timedelta(days=7)


class Shards:
    """Manages the staging tables that share one name, each followed by a number."""

    def __init__(self, bigquery: BigQuery, export: Export, changelog: Table, name: str) -> None:
        self._bigquery = bigquery
        self._export = export
        self._changelog = changelog
        self._name = name

    def staging(self, step: str, attempt: str) -> Staging:
        """Returns the batch into which one attempt at a step loads its rows."""
        name = staging_name(self._export, f"{self._name}_{zlib.crc32(step.encode()) % SHARDS}")
        table = Table(
            name,
            LOAD_COLUMNS,
            labels=staging_label(self._export),
            expires=datetime.now(UTC) + LIFETIME,
        )
        return Staging(self._bigquery, self._export, self._changelog, SharedTable(table, attempt))

    def tables(self) -> list[TableName]:
        """Returns the names of the tables that exist so far."""
        return self._bigquery.tables(staging_name(self._export, f"{self._name}_"))

    def rows(self) -> str | None:
        """Returns a subquery for the staged rows, or None if there are none."""
        tables = self.tables()
        columns = column_list(column.name for column in (*self._changelog.columns, *LOAD_COLUMNS))
        union = "\n  UNION ALL ".join(f"SELECT {columns} FROM {identifier(table)}" for table in tables)
        return render("one_load", union=union) if tables else None

    def merge_statements(self) -> list[str]:
        """Returns the statements that merge the rows. Only very many partitions need more than one."""
        if not (rows := self.rows()):
            return []
        ranges = partition_ranges(self._bigquery, self._changelog, f"FROM {rows}", {}, are_new=True)
        return [merge_statement(self._changelog, f"(SELECT * FROM {rows} WHERE {each})") for each in ranges]
