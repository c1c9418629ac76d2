"""Writes staged documents into one typed table, and reads as little of the table as it can."""

from collections.abc import Callable
from datetime import datetime, timedelta

from firestore_relay.adapters.bigquery import Table
from firestore_relay.features.derived_tables.changes import ChangelogReader
from firestore_relay.features.derived_tables.locks import change_table
from firestore_relay.features.derived_tables.typed.model import TypedTable
from firestore_relay.features.derived_tables.typed.statements import TableStatements
from firestore_relay.warehouse.sqltext import timestamp

_ONE_BLOCK_BYTES = 64 << 20  # A smaller table is read whole in any case.
_MOST_BLOCKS = 2000  # A MERGE lists each one's time, and its length is limited.
_RECENT = timedelta(days=1)


class TableFiller:
    """Changes one table's rows. Its columns must be those of its entry already."""

    def __init__(
        self, changelog: ChangelogReader, table: TypedTable, existing: Table, require_lock: Callable[[], None]
    ) -> None:
        self._changelog = changelog
        self._table = table
        self._existing = existing
        self._require_lock = require_lock

    def merge(self, documents: str, count: int, versions: str, last_through: datetime) -> int:
        """Writes `count` documents that changed since the table's last refresh. Returns the rows changed."""
        statements = self._statements(documents, versions)
        return self._change(statements.merge(self._blocks(statements, count, last_through), last_through))

    def rebuild(self, documents: str, *, is_new: bool) -> int:
        """Makes the table equal to all of its collection's documents. Returns the rows changed."""
        statements = self._statements(documents, None)
        if not is_new:
            self._change(statements.delete_repeats())
        return self._change(statements.rebuild())

    def _blocks(
        self, statements: TableStatements, count: int, last_through: datetime
    ) -> set[datetime] | None:
        """Finds when the documents' present rows were written. It looks among the recent rows first."""
        if self._existing.size < _ONE_BLOCK_BYTES:
            return None
        found: dict[datetime, int] = {}
        for comparison in (">=", "<"):
            if sum(found.values()) < count:
                query = statements.written_at(f"{comparison} {timestamp(last_through - _RECENT)}")
                rows = self._changelog.bigquery.select(query)
                found |= {row["written"]: row["found"] for row in rows}
        return set(found) if len(found) <= _MOST_BLOCKS else None

    def _statements(self, documents: str, versions: str | None) -> TableStatements:
        has_hints = self._changelog.table.has("data_types")
        return TableStatements(self._table, self._existing, documents, versions, has_hints=has_hints)

    def _change(self, statement: str) -> int:
        self._require_lock()
        return change_table(
            self._changelog.services, self._changelog.bigquery, self._existing.name, statement
        )
