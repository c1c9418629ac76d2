"""Finds, in BigQuery, the documents that a restore has to look at.

Steps first load a listing: the name and update time of each live document, or for an undo each recorded
write. One query joins that with the changelog, and leaves a table of candidates. Steps read that table by
ranges of a digest of the name, so that rows which an erasure deletes shift no other row between them.
"""

import io
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import orjson

from firestore_relay.adapters.bigquery import BigQuery, Column, Table
from firestore_relay.changelog.digest import KEY_LENGTH
from firestore_relay.core.errors import ConflictError
from firestore_relay.features.timeline.restore.decisions import WriteToUndo
from firestore_relay.features.timeline.restore.options import RestoreOptions
from firestore_relay.features.timeline.restore.past import History
from firestore_relay.features.timeline.versions import selected_rows, selected_versions, sql
from firestore_relay.settings.model import Export, TableName
from firestore_relay.warehouse.digests import key_sql
from firestore_relay.warehouse.names import changelog_rows
from firestore_relay.warehouse.results import into_table
from firestore_relay.warehouse.shards import LIFETIME, SHARDS
from firestore_relay.warehouse.sqltext import identifier, literal, timestamp
from firestore_relay.warehouse.staging_tables import staging_label, staging_name

# --merge needs a document's later versions in one row, and BigQuery reads out no row of over 100 MB.
MAX_MERGED_CHARACTERS = 20_000_000
_SHORTEST_RETENTION = timedelta(days=1)
_LISTING_COLUMNS = (
    Column("document_name", "STRING"),
    Column("written", "TIMESTAMP"),
    # Only an undo fills the rest.
    Column("replaced", "TIMESTAMP"),
    Column("deleted", "BOOL"),
    Column("lost_hidden", "BOOL"),
    Column("is_undo", "BOOL"),  # Whether it is a write of an earlier undo of the same restore.
)


class SortKeyRange(NamedTuple):
    """Spans the sort keys after one key, up to and including another."""

    after: str
    through: str

    @classmethod
    def piece(cls, number: int, pieces: int) -> "SortKeyRange":
        """Returns one of so many equal pieces of all keys."""
        after, through = (
            f"{n * (16**KEY_LENGTH - 1) // pieces:0{KEY_LENGTH}x}" for n in (number, number + 1)
        )
        return cls(after, through)


class CandidateTables:
    """Fills and reads one job's staging tables for one export."""

    def __init__(self, bigquery: BigQuery, export: Export, changelog: Table, name: str) -> None:
        self._bigquery = bigquery
        self._export = export
        self._changelog = changelog
        self._name = name
        self.table = staging_name(export, f"{name}_candidates")

    def load(self, step: str, rows: Iterable[dict[str, object]]) -> list[int]:
        """Adds rows to the listing. Returns the number of the table that got them, if there were any.

        There are several tables, since BigQuery takes 1,500 load jobs a day for each.
        """
        lines = io.BytesIO()
        lines.writelines(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE) for row in rows)
        if not lines.tell():
            return []
        shard = zlib.crc32(step.encode()) % SHARDS
        table = Table(
            self._listing(shard),
            _LISTING_COLUMNS,
            labels=staging_label(self._export),
            expires=datetime.now(UTC) + LIFETIME,
        )
        with suppress(ConflictError):
            self._bigquery.create_table(table)
        self._bigquery.load(table.name, lines, lines.tell())
        return [shard]

    def join_statement(self, options: RestoreOptions, shards: Sequence[int]) -> str:
        """Returns the statement that makes the table of candidates."""
        query = candidates_query(self._export, self._changelog, options, list(map(self._listing, shards)))
        return into_table(self._bigquery, self._export, self.table, query, LIFETIME, cluster_by="sort_key")

    def are_gone(self, shards: Sequence[int] | None = None) -> bool:
        """Tells whether one of these listing tables was deleted. Without `shards`, checks the candidates."""
        names = [self.table] if shards is None else map(self._listing, shards)
        return not all(map(self._bigquery.table, names))

    def read(
        self, options: RestoreOptions, keys: SortKeyRange, limit: int
    ) -> Iterator[History | WriteToUndo]:
        """Yields the first candidates of a range, in order. Clustering keeps the others off the bill."""
        query = (
            f"SELECT * FROM {identifier(self.table)}\n"
            f"WHERE sort_key > @after AND sort_key <= @through ORDER BY sort_key LIMIT {limit}"
        )
        rows = self._bigquery.select(query, parameters=keys._asdict())
        return (WriteToUndo(**row) if options.undoes else History(**row) for row in rows)

    def _listing(self, shard: int) -> TableName:
        return staging_name(self._export, f"{self._name}_listing_{shard}")


def candidates_query(
    export: Export, changelog: Table, options: RestoreOptions, listings: Sequence[TableName]
) -> str:
    """Returns the query for each document that may have to change, as a History or as a WriteToUndo."""
    nulls = ", ".join(f"CAST(NULL AS {column.type}) AS {column.name}" for column in _LISTING_COLUMNS)
    listed = " UNION ALL ".join(f"SELECT * FROM {identifier(name)}" for name in listings)
    shared = {"listed": listed or f"SELECT {nulls} LIMIT 0", "key": key_sql("document_name")}
    selections, to, rows = options.selections, timestamp(options.to), changelog_rows(export, changelog)
    if options.undoes:
        return sql(
            "undo", versions=selected_versions(export, changelog, selections, [export.root], "TRUE"), **shared
        )

    seen = f"`timestamp` <= {timestamp(options.began)}"
    former = selected_rows(export, changelog, selections, export.former_roots)
    may_be_pruned = options.began - options.to > _SHORTEST_RETENTION
    actor = literal(options.by or "")
    is_merged = (
        f"LOGICAL_OR(`timestamp` > {to} AND auth_id = {actor}) OVER (PARTITION BY document_name) AND "
        f"SUM(IF(`timestamp` > {to}, IFNULL(LENGTH(data), 0), 0)) OVER (PARTITION BY document_name) "
        f"<= {MAX_MERGED_CHARACTERS}"
    )
    return sql(
        "histories",
        versions=selected_versions(export, changelog, selections, [export.root], seen),
        to=to,
        actor=actor,
        is_merged=is_merged if options.merge else "FALSE",
        began=timestamp(options.began),
        has_former_rows=sql("former_rows", changelog=rows, former=former) if former else "FALSE",
        is_unpruned=sql("unpruned", changelog=rows, to=to) if may_be_pruned else "TRUE",
        **shared,
    )
