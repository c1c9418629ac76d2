"""Refreshes the typed tables, each of which has its own progress.

The label of the table of versions has the watermark that all tables share. One that falls behind, because it
failed or is not due, keeps its own in the catalog. Tables with the same watermark share one reading of the
changelog, and those that need all their rows share a last one.

The order makes it safe to kill: the catalog, the versions, each table, the catalog again, and last the label.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

from firestore_relay.adapters.bigquery import Table
from firestore_relay.changelog.digest import key_of
from firestore_relay.core.logs import log
from firestore_relay.features.derived_tables.changes import (
    NEVER_FILLED,
    Appended,
    AppendsError,
    ChangelogReader,
)
from firestore_relay.features.derived_tables.keys import is_id
from firestore_relay.features.derived_tables.params import REFRESH_EVERY, is_due
from firestore_relay.features.derived_tables.target import Refreshed, RefreshRequest
from firestore_relay.features.derived_tables.typed import edits, names, report
from firestore_relay.features.derived_tables.typed.attempts import TableAttempts
from firestore_relay.features.derived_tables.typed.dataset import TypedDataset
from firestore_relay.features.derived_tables.typed.discovery import Discovery
from firestore_relay.features.derived_tables.typed.filling import TableFiller
from firestore_relay.features.derived_tables.typed.layout import TableLayout, record_change, wanted_columns
from firestore_relay.features.derived_tables.typed.model import (
    MAX_TABLES,
    OTHER,
    TableRule,
    TypedTable,
    other_table,
)
from firestore_relay.features.derived_tables.typed.statements import staged_rows
from firestore_relay.features.derived_tables.typed.tables_file import find_rules
from firestore_relay.features.derived_tables.typed.versions import CollectionSet, StagedDocuments, VersionLog
from firestore_relay.features.derived_tables.watermark import Watermark, watermark_label
from firestore_relay.warehouse.by_collection import collection_name_sql
from firestore_relay.warehouse.names import require_known_database
from firestore_relay.warehouse.sqltext import identifier

# Release 0.3.0 put this on the table of versions while a table lacked its older rows.
_INCOMPLETE_LABEL = "firestore_relay_incomplete"
_REASONS_SHOWN = 3


class _Batch(NamedTuple):
    """Holds what one reading of the changelog has staged for some tables."""

    reader: ChangelogReader
    versions: VersionLog
    chosen: CollectionSet
    documents: StagedDocuments
    last: Watermark | None  # The tables have this watermark. Without one, they are rebuilt.
    now: Watermark  # The tables get this watermark.


class TypedRefresh:
    """Brings each table that is due up to date. One that fails holds up no other."""

    def __init__(
        self,
        changelog: ChangelogReader,
        dataset: TypedDataset,
        request: RefreshRequest,
        require_lock: Callable[[], None],
    ) -> None:
        self._services, self._export = changelog.services, changelog.export
        self._changelog, self._bigquery = changelog, changelog.bigquery
        self._has_hints = changelog.table.has("data_types")
        self._dataset, self._request, self._require_lock = dataset, request, require_lock
        self._versions_table = dataset.open()
        self._catalog = dataset.read_catalog()
        self._shared = Watermark.of(self._versions_table, self._export)
        self._now = changelog.watermark_now()
        self._names_in_dataset = {name.table for name in self._bigquery.tables(dataset.named(""))}
        self._existing: dict[str, Table | None] = {}
        self._attempts = TableAttempts(self._bigquery, self._export)
        self._in_the_way: dict[str, Table] = {}  # Other people's tables have these collections' names.
        self._left_alone: list[str] = []
        self._changed: Counter[str] = Counter()
        self._rebuilt: list[str] = []

    def run(self) -> Refreshed:
        """Refreshes the tables, and records for `status` how each one stands."""
        shared, catalog = self._shared, self._catalog
        why_all = None if self._request.only else self._request.rebuild
        if _INCOMPLETE_LABEL in self._versions_table.labels:
            why_all = why_all or "a table lacked its older rows"
        why_all = why_all or self._changelog.why_rebuild(shared)
        due = self._prepare(why_all)

        if why_all or not shared:
            now = self._read(due, None, why_all, finds_tables=True)
        else:
            groups: dict[str | None, list[TypedTable]] = {}
            for table in (each for each in due if not each.rebuild):
                groups.setdefault(table.watermark, []).append(table)
            now = self._read(groups.pop(str(shared), []), shared, finds_tables=True)
            for watermark, tables in groups.items():
                self._attempts.together(tables, partial(self._read, tables, Watermark.parse(str(watermark))))
        if lacking := self._active(t for t in catalog.tables.values() if t.rebuild):
            why = ", and ".join(f"{table.rebuild} ({table.name})" for table in lacking[:_REASONS_SHOWN])
            self._attempts.together(lacking, partial(self._read, lacking, None, why))

        self._save(now)
        labels = {watermark_label(self._export): str(now), _INCOMPLETE_LABEL: None}
        self._dataset.label_versions(labels)
        report.post(self._services, self._export, self._dataset, catalog, now)
        if self._attempts.has_time():
            VersionLog(self._changelog, self._versions_table, catalog).tidy(catalog.record)
            self._save(now)
        return Refreshed(
            self._changed.total(),
            next(iter(self._rebuilt), None),
            now.through,
            sorted([*self._left_alone, *map(str, map(self._dataset.in_the_way, self._in_the_way.values()))]),
            list(report.limits(self._dataset, catalog)),
            [report.failure_of(self._dataset, each) for each in catalog.tables.values() if each.failure],
        )

    def _prepare(self, why_all: str | None) -> list[TypedTable]:
        """Applies tables.yml and the request to the catalog, and returns the tables that are due."""
        request, tables = self._request, self._catalog.tables
        for table in tables.values():
            table.watermark = table.watermark or (self._shared and str(self._shared))
            last = Watermark.parse(table.watermark) if table.watermark else None
            if str(self._dataset.named(table.name)) in request.only:
                table.rebuild = request.rebuild
            table.rebuild = table.rebuild or why_all or self._changelog.why_rebuild(last)
        in_file = find_rules(self._export) if request.reads_file else None
        rules = in_file or {}
        reserved = {rule.table.lower() for rule in rules.values() if rule.table}
        added = [self._add_table(c, rules[c].table, reserved) for c in rules if c not in tables]
        for table in added:
            table.rebuild = NEVER_FILLED

        def rule_of(table: TypedTable) -> TableRule:
            return table.rule if in_file is None else rules.get(table.collection, TableRule())

        due = [table for table in tables.values() if rule_of(table) != table.rule or self._is_due(table)]
        self._attempts.stopped |= tables.keys() - {table.collection for table in due}
        self._look_up(due)
        for table in due:
            if rule_of(table) != table.rule:
                self._attempts.together([table], partial(self._edit, table, rule_of(table)))
            existing = self._existing[table.collection]
            if table.collection == request.reset:
                edits.reset(table, existing)
            if not (existing and all(existing.has(column.name) for column in wanted_columns(table))):
                table.rebuild = table.rebuild or "the table or one of its columns was missing"
        self._take_from_other(added)
        for table in (each for each in due if each.rule.drop):
            self._in_the_way.pop(table.collection, None)
            self._attempts.together([table], partial(self._remove, table))
        return self._active(tables.values())

    def _is_due(self, table: TypedTable) -> bool:
        pace, every = self._request.pace, table.rule.refresh_every or self._export.get(REFRESH_EVERY)
        if pace is None:
            return True
        if table.failure:
            return datetime.now(UTC) >= table.failure.retry_at
        if table.rebuild or every <= pace or not table.watermark:
            return True
        return is_due(Watermark.parse(table.watermark).through, every, self._services.settings)

    def _look_up(self, tables: Sequence[TypedTable]) -> None:
        for collection, existing in self._dataset.look_up(tables).items():
            table, self._existing[collection] = self._catalog.tables[collection], existing
            if existing and not self._dataset.is_ours(existing):
                self._existing[collection], table.rebuild = None, table.rebuild or NEVER_FILLED
                self._in_the_way[collection], table.failure = existing, None
            else:
                self._in_the_way.pop(collection, None)

    def _edit(self, table: TypedTable, rule: TableRule) -> None:
        name = table.name
        edits.apply_rule(table, rule, self._existing[table.collection], self._catalog.names_in_use(but=table))
        if table.name != name:
            self._look_up([table])

    def _remove(self, table: TypedTable) -> None:
        """Deletes a table that tables.yml drops. Its entry stays, to keep its documents out of `_other`."""
        if self._existing[table.collection] or table.views:
            self._save(self._shared)
            self._dataset.delete(*table.views, table.name, table.former_name)
            full_name = str(self._dataset.named(table.name))
            record_change(self._catalog.record.removed_tables, full_name, "table removed", table.name)
        table.views, table.changes, table.former_name = {}, [], None
        table.watermark = table.failure = None
        self._attempts.stopped.add(table.collection)

    def _read(
        self,
        tables: list[TypedTable],
        last: Watermark | None,
        why_whole: str | None = None,
        *,
        finds_tables: bool = False,
    ) -> Watermark:
        """Writes what the tables lack since `last`, or else rebuilds them. Returns their new watermark."""
        chosen = CollectionSet.of(tables, self._catalog, and_new=finds_tables)
        subject = f"{self._dataset.title} {chosen.test()} {last}"
        with self._changelog.reading(subject, self._now) as (reader, now):
            versions = VersionLog(reader, self._versions_table, self._catalog)

            def apply(appended: Appended | None) -> None:
                with versions.staged(chosen, appended, last.through if last else None) as documents:
                    self._apply(_Batch(reader, versions, chosen, documents, last, now), tables, finds_tables)

            if last:
                try:
                    apply(reader.appended_after(last))
                    return now
                except AppendsError as error:
                    why_whole = str(error)
            require_known_database(self._bigquery, self._export, reader.table)
            apply(None)
        self._rebuilt.append(str(why_whole))
        log.warning("Typed tables rebuilt", extra={"export": self._export.name, "reason": why_whole})
        return now

    def _apply(self, batch: _Batch, tables: list[TypedTable], finds_tables: bool) -> None:
        """Adds the fields that the staged documents need, records their versions, and writes each table."""
        documents, last = batch.documents, batch.last
        if finds_tables:
            tables = [*tables, *self._add_tables(documents, last)]
        staged, live = Counter[str](), Counter[str]()
        for summary in documents.summaries:
            collection = summary.collection if summary.collection in self._catalog.tables else OTHER
            staged[collection] += summary.documents
            live[collection] += summary.live

        def rows_of(table: TypedTable) -> str:
            return staged_rows(documents.table.name, CollectionSet.of([table], self._catalog))

        def writable() -> list[TypedTable]:
            return self._active(table for table in tables if not (last and table.rebuild))

        def discover(table: TypedTable) -> None:
            self._discovery(table, batch).fit_documents(rows_of(table), has_hints=self._has_hints)

        self._attempts.each(
            [each for each in writable() if live[each.collection] and each.collection != OTHER], discover
        )
        self._save(self._shared)
        if not last:
            batch.versions.replace(batch.chosen, documents, batch.now.through)
        elif documents.summaries:
            batch.versions.add(documents, batch.now.through)

        def write(table: TypedTable) -> None:
            if self._existing[table.collection] or live[table.collection] or table.rule.is_listed:
                self._write(table, batch, rows_of(table), staged[table.collection])
            else:  # Somebody dropped it, and no document is left to bring it back for.
                self._dataset.delete(*table.views)
                self._attempts.stopped.add(table.collection)
                forgotten.append(table.collection)

        forgotten: list[str] = []
        self._attempts.each(writable(), write)
        for collection in forgotten:
            del self._catalog.tables[collection]

    def _write(self, table: TypedTable, batch: _Batch, rows: str, count: int) -> None:
        last = batch.last
        layout = TableLayout(self._bigquery, self._dataset, table)
        found = self._existing[table.collection]
        existing = self._existing[table.collection] = layout.alter(found or layout.create())
        if not found or existing.columns != found.columns:
            batch.reader.forget_long_jobs(existing.name)
        if last and table.rebuild:
            return
        filler = TableFiller(batch.reader, table, existing, self._require_lock)
        if not last:
            self._changed[table.collection] += filler.rebuild(rows, is_new=not found)
        elif count:
            self._changed[table.collection] += filler.merge(
                rows, count, batch.documents.versions, last.through
            )
        self._discovery(table, batch).fit_stored_members(existing)
        layout.update_views(existing, self._export, self._changelog.table, self._names_in_dataset)
        self._left_alone += layout.problems
        table.watermark, table.rebuild, table.failure = str(batch.now), None, None

    def _discovery(self, table: TypedTable, batch: _Batch) -> Discovery:
        erased = set(self._catalog.record.erased_keys)
        return Discovery(batch.reader.bigquery, table, self._existing[table.collection], erased)

    def _add_tables(self, documents: StagedDocuments, last: Watermark | None) -> list[TypedTable]:
        """Enters the staged collections that have live documents and no table into the catalog."""
        catalog = self._catalog
        new = [
            each.collection
            for each in documents.summaries
            if each.live and each.collection not in catalog.tables
        ]
        named = list(filter(self._can_name, new))[: max(0, MAX_TABLES - len(catalog.named))]
        # A collection whose id is a legal name as it stands comes first.
        added = [self._add_table(c) for c in sorted(named, key=lambda c: names.table_name(c) != c)]
        if last:
            self._take_from_other(added)
        if len(named) < len(new) and OTHER not in catalog.tables:
            added.append(catalog.tables.setdefault(OTHER, other_table(self._dataset.other.table)))
        for table in added:
            table.watermark, table.rebuild = (str(last), table.rebuild) if last else (None, NEVER_FILLED)
        self._look_up(added)
        return added

    def _can_name(self, collection: str) -> bool:
        ids, erased = names.collection_ids(collection), self._catalog.record.erased_keys
        return collection != OTHER and not any(is_id(each) or key_of(each) in erased for each in ids)

    def _add_table(
        self, collection: str, name: str | None = None, reserved: Iterable[str] = ()
    ) -> TypedTable:
        taken = self._catalog.names_in_use()
        if not name or name.lower() in taken:  # Applying its rule then says why.
            name = names.unused(names.table_name(collection), taken.union(reserved))
        table = self._catalog.tables[collection] = TypedTable(collection, name)
        return table

    def _take_from_other(self, added: Sequence[TypedTable]) -> None:
        """Marks a new table and `_other` for a rebuild, if `_other` holds some of that table's documents."""
        other = self._catalog.tables.get(OTHER)
        if not (added and other and other.name in self._names_in_dataset):
            return
        rows = f"SELECT {collection_name_sql('`_path`')} AS collection FROM {identifier(self._dataset.other)}"
        query = (
            f"SELECT DISTINCT collection FROM ({rows}) WHERE {CollectionSet.of(added, self._catalog).test()}"
        )
        for row in self._bigquery.select(query):
            for table in (other, self._catalog.tables[row["collection"]]):
                table.rebuild = table.rebuild or "a collection got a table of its own"

    def _active(self, tables: Iterable[TypedTable]) -> list[TypedTable]:
        skipped = self._attempts.stopped | self._in_the_way.keys()
        return [table for table in tables if table.collection not in skipped]

    def _save(self, shared: Watermark | None) -> None:
        self._require_lock()
        self._dataset.save_catalog(self._catalog, str(shared) if shared else None)
