"""Finds, deletes and clears single rows of a table: some of a document's versions, or one actor's writes."""

from collections.abc import Sequence

from firestore_relay.adapters.bigquery import BigQuery, Parameters, Table
from firestore_relay.settings.model import Export
from firestore_relay.warehouse.digests import key_sql
from firestore_relay.warehouse.partition_ranges import partition_ranges
from firestore_relay.warehouse.scope import any_partition, own_rows
from firestore_relay.warehouse.sqltext import identifier, render


class ChosenRows:
    """The export's rows in a table for which the digest of `text`, which is SQL, is among `keys`."""

    def __init__(
        self, bigquery: BigQuery, export: Export, table: Table, text: str, keys: Sequence[str]
    ) -> None:
        self._bigquery = bigquery
        self._table = table
        self._key = key_sql(text)
        self._target = f"{identifier(table.name)} AS held"
        self._where = render(
            "erasure/chosen",
            any_partition=any_partition(table, "held"),
            is_ours=own_rows(export, "held"),
            key=self._key,
        )
        self.parameters: Parameters = {"digests": keys}

    def found(self) -> dict[str, int]:
        """How many rows there are for each key that has any."""
        if not self.parameters["digests"]:
            return {}
        query = (
            f"SELECT {self._key} AS digest, COUNT(*) AS found FROM {self._target} {self._where} GROUP BY 1"
        )
        rows = self._bigquery.select(query, parameters=self.parameters, kms_key=self._table.kms_key)
        return {row["digest"]: row["found"] for row in rows}

    def count(self) -> int:
        """How many rows there are."""
        return sum(self.found().values())

    def statement(self, column: str | None) -> str:
        """It sets that column to NULL, or without one deletes the rows."""
        start = f"UPDATE {self._target} SET {column} = NULL" if column else f"DELETE FROM {self._target}"
        return f"{start}\n{self._where}"

    def change(self, column: str | None, condition: str) -> int:
        """Runs that statement on the rows that also meet the condition, and says how many those were."""
        rows = f"FROM {self._target} {self._where}"
        ranges = partition_ranges(self._bigquery, self._table, rows, self.parameters)
        statements = (f"{self.statement(column)}\n  AND {condition} AND {each}" for each in ranges)
        return sum(self._bigquery.execute(each, parameters=self.parameters) for each in statements)


class ActorRows(ChosenRows):
    """The rows of a table whose auth_id is one of these people's. A table without that column has none."""

    def __init__(self, bigquery: BigQuery, export: Export, table: Table, people: Sequence[str]) -> None:
        actor = "IF(STRPOS(auth_id, '@') > 0, LOWER(auth_id), auth_id)"  # An address has no letter case.
        super().__init__(bigquery, export, table, actor, people if table.has("auth_id") else ())

    def clear_statement(self) -> str:
        """For a caller that runs it, with `parameters`."""
        return self.statement("auth_id")
