"""Finds the documents that typed tables have yet to be given, and records the versions that they were given.

Rows arrive late and twice, so each is compared with the table of versions. That table is only added to, and
is clustered by the versions' own times. Only a version that is at least as new as a row can make it needless,
so a refresh reads the newest few blocks of it.
"""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import NamedTuple

from firestore_relay.adapters.bigquery import Table
from firestore_relay.features.derived_tables.changes import (
    Appended,
    ChangelogReader,
    is_newer,
    refreshed_rows,
)
from firestore_relay.features.derived_tables.locks import change_table
from firestore_relay.features.derived_tables.mapping import parsed_data
from firestore_relay.features.derived_tables.typed.dataset import VERSIONS_CLUSTERING, Catalog, DatasetRecord
from firestore_relay.features.derived_tables.typed.model import OTHER, TypedTable
from firestore_relay.settings.model import Export
from firestore_relay.warehouse.by_collection import collection_name_sql
from firestore_relay.warehouse.digests import path_sql
from firestore_relay.warehouse.latest import RANK
from firestore_relay.warehouse.results import count_rows
from firestore_relay.warehouse.scope import whole_table
from firestore_relay.warehouse.sqltext import SqlFiles, column_list, identifier, literal, timestamp

_sql = SqlFiles(__package__)

# The hints of a row's fields, as JSON. They are NULL only if data_types was not recorded.
HINTS = "IF(data_types IS NULL, NULL, IFNULL((SAFE.PARSE_JSON(data_types))['fields'], JSON '{}'))"

_USUAL_DELAY = timedelta(hours=1)  # A row that is later than this costs a second reading.
_COLUMNS = ("document_path", "document_name", "timestamp", "operation", "event_id")
_WORTH_COMPACTING = 100_000  # Rows.


class CollectionSet(NamedTuple):
    """Chooses some collections by name, or all but those."""

    names: Collection[str]
    is_inverted: bool = False

    @classmethod
    def of(cls, tables: Iterable[TypedTable], catalog: Catalog, *, and_new: bool = False) -> "CollectionSet":
        """Returns those whose documents go to these tables. `and_new` adds those without a table."""
        names = {table.collection for table in tables}
        return cls(set(catalog.named) - names, True) if and_new or OTHER in names else cls(names)

    def test(self, collection: str = "collection") -> str:
        """Returns the condition on a collection's name. Its constants let BigQuery skip clustered blocks."""
        if not self.names:
            return str(self.is_inverted).upper()
        return f"{collection} {'NOT ' * self.is_inverted}IN ({', '.join(map(literal, sorted(self.names)))})"


class CollectionSummary(NamedTuple):
    """Counts what a reading found in one collection."""

    collection: str
    documents: int
    live: int
    oldest: datetime | None


class StagedDocuments(NamedTuple):
    """Describes the staging table that holds the documents of one reading."""

    table: Table
    summaries: list[CollectionSummary]  # The largest first.
    versions: str  # What follows FROM to read the recorded versions that are as new as any of them.


def changelog_rows_query(export: Export, changelog: Table, rows: str, chosen: CollectionSet) -> str:
    """Selects some collections' rows, each with its document_path. A former source has the same paths."""
    ours = refreshed_rows(export)
    if changelog.has("collection") and export.collection.is_whole_database and not export.transform_url:
        ours += f" AND (collection IS NULL OR {chosen.test()})"  # This only spares reading the others.
    return _sql(
        "changelog_rows",
        types="data_types" if changelog.has("data_types") else "CAST(NULL AS STRING)",
        path=f"IFNULL({path_sql()}, document_name)",  # A transform may have masked the name.
        collection=_collection_of("document_name"),
        rows=rows,
        ours=ours,
        chosen=chosen.test(),
    )


def _collection_of(name: str) -> str:
    return f"IFNULL({collection_name_sql(name)}, {literal(OTHER)})"


class VersionLog:
    """Keeps an export's table of versions, and compares the changelog with it."""

    def __init__(self, changelog: ChangelogReader, table: Table, catalog: Catalog) -> None:
        self._changelog = changelog
        self._table = table
        self._name = identifier(table.name)
        self._kept = CollectionSet([c for c, each in catalog.tables.items() if each.rule.keep_deleted])

    def documents_query(self, chosen: CollectionSet, rows: str | None = None) -> str:
        """Selects each document's latest row among `rows`, or else in the whole changelog.

        Where deleted documents are kept, it selects the latest deletion and the latest other row.
        """
        export, changelog = self._changelog.export, self._changelog.table
        rows = rows or whole_table(changelog)
        return _sql(
            "documents",
            data=f"IF(operation = 'DELETE', NULL, {parsed_data()})",
            hints=HINTS,
            rows=changelog_rows_query(export, changelog, rows, chosen),
            is_kept_deletion=f"(operation = 'DELETE' AND {self._kept.test()})",
            rank=RANK,
        )

    def pending_query(self, documents: str, last_through: datetime, oldest: datetime | None = None) -> str:
        """Selects the documents that tables with this watermark lack. None is older than `oldest`."""
        return _sql(
            "pending",
            documents=documents,
            versions=self._name,
            could_be_newer=_from(oldest),
            is_newer=is_newer("newest", "stored"),
            is_older=is_newer("stored", "newest"),
            last_through=timestamp(last_through),
            keeps_deleted=self._kept.test("newest.collection"),
        )

    @contextmanager
    def staged(
        self, chosen: CollectionSet, appended: Appended | None, last_through: datetime | None
    ) -> Iterator[StagedDocuments]:
        """Stages the pending documents. Without `last_through` all are pending, as in a rebuild."""
        changelog = self._changelog
        rows = appended.rows(changelog.table) if appended else None
        documents = self.documents_query(chosen, rows)
        bound = appended.since - _USUAL_DELAY if appended else None
        while True:
            query = self.pending_query(documents, last_through, bound) if last_through else documents
            with changelog.staged(query, reads_appends=bool(appended), cluster_by="collection") as table:
                summaries = self._summaries(table)
                oldest = min((each.oldest for each in summaries if each.oldest), default=None)
                if not (bound and oldest and oldest < bound):
                    yield StagedDocuments(
                        table, summaries, f"(SELECT * FROM {self._name} WHERE {_from(oldest)})"
                    )
                    return
            bound = oldest

    def add(self, documents: StagedDocuments, through: datetime) -> None:
        """Records the versions, deletions too. An INSERT is not billed for the table that it adds to."""
        columns, source = column_list(_COLUMNS), identifier(documents.table.name)
        self._change(
            f"INSERT INTO {self._name} ({columns}, recorded)\n"
            f"SELECT {columns}, {timestamp(through)} FROM {source}"
        )

    def replace(self, chosen: CollectionSet, documents: StagedDocuments, through: datetime) -> None:
        """Makes the recorded versions of some collections equal to the staged ones, for a rebuild."""
        statement = _sql(
            "replace_versions",
            versions=self._name,
            documents=identifier(documents.table.name),
            columns=column_list(_COLUMNS),
            values=column_list(_COLUMNS, "newest."),
            through=timestamp(through),
            chosen=chosen.test(_collection_of("stored.document_name")),
        )
        self._change(statement)

    def tidy(self, record: DatasetRecord) -> None:
        """Deletes superseded versions whenever the table has doubled, and clusters it if it is not yet."""
        bigquery, table = self._changelog.bigquery, self._table
        if not table.clustering:
            bigquery.set_clustering(table.name, VERSIONS_CLUSTERING)
            # BigQuery clusters the existing rows only when they are written again.
            self._change(f"UPDATE {self._name} SET `timestamp` = `timestamp` WHERE TRUE")
        if table.rows > 2 * record.compacted_versions + _WORTH_COMPACTING:
            self._change(_sql("compact_versions", versions=self._name))
            record.compacted_versions = count_rows(bigquery, table.name)

    def _summaries(self, documents: Table) -> list[CollectionSummary]:
        if not documents.rows:
            return []
        query = _sql("summary", documents=identifier(documents.name))
        rows = self._changelog.bigquery.select(query)
        return [CollectionSummary(**row) for row in rows]

    def _change(self, statement: str) -> None:
        change_table(self._changelog.services, self._changelog.bigquery, self._table.name, statement)


def _from(oldest: datetime | None) -> str:
    return f"`timestamp` >= {timestamp(oldest)}" if oldest else "TRUE"
