"""Finds and deletes the rows of erased documents, in any table that has the column document_name.

A row is erased if its time is at or before its path's cut-off. A repair may note the deletion later than
that, and its row holds the name too. So that row goes as well, unless the document was created anew
meanwhile: then it is what marks the new document as deleted.
"""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, TypeVar

from firestore_relay.adapters.bigquery import BigQuery, Parameters, Table
from firestore_relay.changelog.digest import KEY_LENGTH
from firestore_relay.erasure.paths import ErasedMatch, ErasedPaths
from firestore_relay.settings.model import Export
from firestore_relay.warehouse.digests import key_sql, path_sql
from firestore_relay.warehouse.names import changelog_rows, full_name_sql
from firestore_relay.warehouse.partition_ranges import partition_ranges
from firestore_relay.warehouse.scope import ROOT, any_partition, own_rows
from firestore_relay.warehouse.sqltext import SqlFiles, identifier, literal

T = TypeVar("T")

_sql = SqlFiles(__package__)

# They are a statement's parameters, and its request holds 10 MB.
KEYS_PER_STATEMENT = 50_000

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_IS_REPAIR = "COALESCE(operation = 'DELETE' AND STARTS_WITH(event_id, 'repair-'), FALSE)"
_REPAIR_COLUMNS = "document_name, `timestamp`, operation, event_id"


class ErasedRows:
    """Finds the rows of erased paths in one table, and deletes those under the export's own roots."""

    def __init__(self, bigquery: BigQuery, export: Export, table: Table, paths: ErasedPaths) -> None:
        self._bigquery = bigquery
        self._export = export
        self._table = table
        self._depths = sorted(paths.depths)
        # Where nothing tells when a row was written, every row of an erased path counts.
        self._timed = export.timestamp_is_event_time and all(
            map(table.has, ("timestamp", "operation", "event_id"))
        )
        # A key and its cut-off are one string, since a parameter is an array of scalars.
        cutoffs = [f"{key}{_microseconds(time)}" for key, time in paths.cutoffs.items()]
        self.parameters: Parameters = {"cutoffs": cutoffs}

    def matches(self) -> list[ErasedMatch]:
        """Returns the erased paths' rows under any root.

        This reads no contents, so it costs far less than a DELETE.
        """
        found = self._matches([self._table]) if self.parameters["cutoffs"] else []
        if any(row["repairs"] for row in found) and len(self._history) > 1:
            found = self._matches(self._history)
        return [ErasedMatch(row["root"], row["digests"].split(","), row["found"]) for row in found]

    def own_matches(self) -> list[ErasedMatch]:
        """Returns the matches that `delete` would remove."""
        return [match for match in self.matches() if match.root in self._export.own_roots]

    def count(self) -> int:
        """Returns the number of rows that `delete` would remove."""
        return sum(match.rows for match in self.own_matches())

    def names(self) -> Iterator[str]:
        """Yields the full names of the documents whose rows `delete` would remove."""
        return (name for name, _ in self.by_document())

    def by_document(self) -> Iterator[tuple[str, int]]:
        """Yields each of those documents' full names, with the number of rows that it would lose."""
        if self.parameters["cutoffs"]:
            columns = f"{full_name_sql(self._export)} AS name, COUNT(*) AS found"
            rows = self._select(f"SELECT {columns} {self._own_rows()} GROUP BY 1")
            yield from ((row["name"], row["found"]) for row in rows)

    def delete_statement(self, condition: str = "TRUE") -> str:
        """Returns the DELETE statement. Run it with `parameters`."""
        return f"DELETE {self._own_rows()}\n  AND {condition}"

    def delete(self, condition: str = "TRUE") -> int:
        """Deletes the rows that also meet the condition, and returns their number."""
        ranges = partition_ranges(self._bigquery, self._table, self._own_rows(), self.parameters)
        statements = (self.delete_statement(f"{condition} AND {each}") for each in ranges)
        return sum(self._bigquery.execute(each, parameters=self.parameters) for each in statements)

    @cached_property
    def _history(self) -> list[Table]:
        """Returns the tables that can show that a document was created anew."""
        if not self._timed or self._table.name == self._export.changelog:
            return [self._table]
        return [self._table, *filter(None, [self._bigquery.table(self._export.changelog)])]

    def _matches(self, history: list[Table]) -> list[dict[str, Any]]:
        return list(self._select(_sql("matches", **self._parts(history))))

    def _own_rows(self) -> str:
        return _sql("own_rows", **self._parts(self._history))

    def _parts(self, history: list[Table]) -> dict[str, str]:
        """Returns the parts of the SQL files.

        Documents are joined with the keys, so the work grows only with their sum.
        """
        columns = _REPAIR_COLUMNS if self._timed else "document_name"
        starts = [".*", *(f"(?:[^/]*/){{{depth}}}" for depth in self._depths)]
        documents = _sql(
            "documents",
            rows=" UNION ALL ".join(
                f"SELECT {columns} FROM {changelog_rows(self._export, table)}" for table in history
            ),
            written=f"IF({_IS_REPAIR}, NULL, UNIX_MICROS(`timestamp`))" if self._timed else "0",
            keys=", ".join(key_sql(path_sql(start)) for start in starts),
            key_length=str(KEY_LENGTH),
        )
        return {
            "table": identifier(self._table.name),
            "any_partition": any_partition(self._table, "stored"),
            "is_ours": own_rows(self._export, "stored"),
            "name": full_name_sql(self._export, "stored.document_name"),
            "root": literal(f"^({ROOT})/"),
            "documents": documents,
            "is_repair": _IS_REPAIR if self._timed else "FALSE",
            "is_erased": _sql("is_erased", is_repair=_IS_REPAIR) if self._timed else "TRUE",
        }

    def _select(self, query: str) -> Iterator[dict[str, Any]]:
        return self._bigquery.select(query, parameters=self.parameters)


def portions(items: Sequence[T], size: int = KEYS_PER_STATEMENT) -> Iterator[Sequence[T]]:
    """Yields the items in slices of at most `size`."""
    return (items[start : start + size] for start in range(0, len(items), size))


def _microseconds(time: datetime) -> int:
    return (time - _EPOCH) // timedelta(microseconds=1)
