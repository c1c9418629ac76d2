"""Finds, deletes and clears single rows of a table: some of a document's versions, or one actor's writes."""

from collections.abc import Sequence

from firestore_relay.adapters.bigquery import BigQuery, Parameters, Table
from firestore_relay.settings.model import Export
from firestore_relay.warehouse.digests import key_sql
from firestore_relay.warehouse.partition_ranges import partition_ranges
from firestore_relay.warehouse.scope import any_partition, own_rows
from firestore_relay.warehouse.sqltext import identifier


class ChosenRows:
    """Selects an export's rows for which the digest of the SQL expression `text` is among `keys`."""

    def __init__(
        self, bigquery: BigQuery, export: Export, table: Table, text: str, keys: Sequence[str]
    ) -> None:
        self._bigquery = bigquery
        self._table = table
        self._key = key_sql(text)
        self._target = f"{identifier(table.name)} AS stored"
        self._where = (
            f"WHERE {any_partition(table, 'stored')} AND {own_rows(export, 'stored')}\n"
            f"  AND {self._key} IN (SELECT digest FROM UNNEST(@digests) AS digest)"
        )
        self.parameters: Parameters = {"digests": keys}

    def found(self) -> dict[str, int]:
        """Returns the number of rows for each key that has any."""
        if not self.parameters["digests"]:
            return {}
        query = (
            f"SELECT {self._key} AS digest, COUNT(*) AS found FROM {self._target} {self._where} GROUP BY 1"
        )
        rows = self._bigquery.select(query, parameters=self.parameters)
        return {row["digest"]: row["found"] for row in rows}

    def count(self) -> int:
        """Returns the number of selected rows."""
        return sum(self.found().values())

    def statement(self, column: str | None) -> str:
        """Returns the statement that sets a column to NULL or, without a column, deletes the rows."""
        start = f"UPDATE {self._target} SET {column} = NULL" if column else f"DELETE FROM {self._target}"
        return f"{start}\n{self._where}"

    def change(self, column: str | None, condition: str) -> int:
        """Runs `statement` on the rows that also meet the condition, and returns their number."""
        rows = f"FROM {self._target} {self._where}"
        ranges = partition_ranges(self._bigquery, self._table, rows, self.parameters)
        statements = (f"{self.statement(column)}\n  AND {condition} AND {each}" for each in ranges)
        return sum(self._bigquery.execute(each, parameters=self.parameters) for each in statements)


class ActorRows(ChosenRows):
    """Selects the rows whose auth_id is one of these people's. A table without that column has none."""

    def __init__(self, bigquery: BigQuery, export: Export, table: Table, people: Sequence[str]) -> None:
        actor = "IF(STRPOS(auth_id, '@') > 0, LOWER(auth_id), auth_id)"  # An address has no letter case.
        super().__init__(bigquery, export, table, actor, people if table.has("auth_id") else ())

    def clear_statement(self) -> str:
        """Returns the statement that clears auth_id. Run it with `parameters`."""
        return self.statement("auth_id")
