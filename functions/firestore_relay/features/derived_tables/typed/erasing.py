"""Removes erased documents from the typed tables, and the names of what was erased or hidden.

The table of versions lists every document that the tables hold, kept deletions included.
"""

from collections import defaultdict
from collections.abc import Callable, Collection
from contextlib import suppress
from copy import deepcopy
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import islice
from typing import Any

from firestore_relay.adapters.bigquery import Table
from firestore_relay.changelog.digest import KEY_LENGTH, key_of
from firestore_relay.changelog.events import split_name
from firestore_relay.core.errors import ServiceError
from firestore_relay.erasure.rows import KEYS_PER_STATEMENT, ErasedRows
from firestore_relay.erasure.stores import ErasurePass
from firestore_relay.features.derived_tables.keys import is_id, is_numbered
from firestore_relay.features.derived_tables.locks import PATIENCE, change_table, refresh_lock
from firestore_relay.features.derived_tables.typed import edits, report
from firestore_relay.features.derived_tables.typed.dataset import Catalog, TypedDataset
from firestore_relay.features.derived_tables.typed.layout import TableLayout, record_change
from firestore_relay.features.derived_tables.typed.model import OTHER, Path, TypedTable, other_table
from firestore_relay.features.derived_tables.typed.names import collection_ids
from firestore_relay.features.derived_tables.typed.tables_file import is_exported
from firestore_relay.features.derived_tables.watermark import Watermark
from firestore_relay.services.needs import WarehouseServices
from firestore_relay.settings.collections import collection_of
from firestore_relay.settings.model import Export
from firestore_relay.settings.selectors import only_fields, values_at, without_fields
from firestore_relay.warehouse.digests import key_sql
from firestore_relay.warehouse.results import count_rows
from firestore_relay.warehouse.sqltext import SqlFiles, identifier

_sql = SqlFiles(__package__)

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DISTINCT_UID = 12  # Characters. A shorter uid could be part of any name by chance.
_REMOVED = "a column or table was named after something erased or hidden"


class TypedEraser:
    """Erases from one typed dataset."""

    def __init__(
        self, services: WarehouseServices, export: Export, dataset: TypedDataset, versions: Table
    ) -> None:
        self._services = services
        self._export = export
        self._dataset = dataset
        self._versions = versions
        self._bigquery = services.bigquery(export)

    def erase(self, erasure: ErasurePass) -> None:
        """Deletes the documents' rows. It reads only the tables of their collections."""
        export, versions, catalog = self._export, self._versions, self._dataset.read_catalog()
        rows = ErasedRows(self._bigquery, export, versions, erasure.paths)
        paths = (split_name(name)[1] for name in rows.names())
        names = {key for table in catalog.tables.values() for key in _names_in(table)}
        people = {*erasure.people, *map(key_of, erasure.uids)}
        erased = {name for name in names if people & {key_of(name), key_of(name.lower())}}
        # A key can join two uids, as the id of a chat does.
        erased |= {name for uid in erasure.uids if len(uid) >= _DISTINCT_UID for name in names if uid in name}
        found, collections = 0, set()
        while batch := list(islice(paths, KEYS_PER_STATEMENT)):
            found += len(batch)
            collections |= self._erase_paths(batch, erasure)
            # A document's id may also be a field's name, as with settings/theme.
            ids = names.intersection(path.rpartition("/")[2] for path in batch)
            erased |= {name for name in ids if is_id(name) or is_numbered(name)}
        emptied = {c for c in collections - {OTHER} if self._is_left_empty(catalog.tables[c], erasure)}
        for table in catalog.tables.values() if erased or emptied else ():
            erasure.dropped.update(self._names_to_drop(table, erased, emptied))
        if erasure.dry_run:
            erasure.removed[str(versions.name)] += found
            return
        if erased or emptied:
            self._forget(lambda table, path: not erased.isdisjoint(path), erased, emptied)
        # The versions go last, since only they can say after a kill which documents are meant.
        # The statement runs even if the table has none of them yet, since a refresh may be adding them.
        if found or (erasure.paths.cutoffs and erasure.touched(str(export.changelog))):
            statement = rows.delete_statement()
            removed = change_table(self._services, self._bigquery, versions.name, statement, rows.parameters)
            erasure.removed[str(versions.name)] += removed

    def forget_hidden_fields(self) -> None:
        """Removes the columns of the fields that the params leave out, or hash with their map."""

        def is_hidden(table: TypedTable, path: Path) -> bool:
            include, exclude, hashed = self._export.privacy.at(f"{table.collection}/id")
            if values_at(_document_with(path[:-1]), hashed):  # A hash has replaced the map, keys and all.
                return True
            document = _document_with(path)
            # A map is not hidden for as long as a field below it is included.
            leads_on = any(
                len(each) > len(path) and only_fields(document, [each[: len(path)]]) for each in include
            )
            left_out = include and not leads_on and only_fields(document, include) != document
            return bool(path) and (bool(left_out) or without_fields(document, exclude) != document)

        self._forget(is_hidden)

    def _erase_paths(self, paths: list[str], erasure: ErasurePass) -> set[str]:
        tables = self._dataset.read_catalog().tables
        cutoffs: dict[str, list[str]] = defaultdict(list)
        for path in paths:
            collection = collection_of(path)
            # A later row is of a document that was created anew, or that loses only its past.
            cutoff = max(map(erasure.paths.cutoffs.__getitem__, erasure.paths.keys_covering(path, None)))
            micros = (cutoff - _EPOCH) // timedelta(microseconds=1)
            # BigQuery keeps a job's parameters, so they hold no readable path.
            for each in (
                {collection, OTHER}
                if collection not in tables or tables[collection].rebuild
                else [collection]
            ):
                cutoffs[each].append(f"{key_of(path)}{micros}")
        for collection in cutoffs.keys() & tables.keys():
            for table_id in filter(None, (tables[collection].name, tables[collection].former_name)):
                table = self._bigquery.table(self._dataset.named(table_id))
                if table and self._dataset.is_ours(table):
                    erasure.removed[str(table.name)] += self._delete(
                        table, cutoffs[collection], erasure.dry_run
                    )
        return cutoffs.keys() & tables.keys()

    def _delete(self, table: Table, cutoffs: list[str], dry_run: bool) -> int:
        key, parameters = key_sql("`_change_row`.`_path`"), {"cutoffs": cutoffs}
        rows = _sql("erased", table=identifier(table.name), key=key, key_length=str(KEY_LENGTH))
        if not dry_run:
            return change_table(self._services, self._bigquery, table.name, f"DELETE {rows}", parameters)
        query = f"SELECT COUNT(*) AS found {rows}"
        (row,) = self._bigquery.select(query, parameters=parameters)
        return int(row["found"])

    def _is_left_empty(self, table: TypedTable, erasure: ErasurePass) -> bool:
        """Returns whether the erasure takes the last row of a collection that is no longer exported."""
        if is_exported(self._export, table.collection):
            return False
        existing = self._dataset.look_up([table])[table.collection]
        not_yet_deleted = erasure.removed[str(existing.name)] if existing and erasure.dry_run else 0
        return not existing or count_rows(self._bigquery, existing.name) <= not_yet_deleted

    def _names_to_drop(self, table: TypedTable, erased: set[str], emptied: Collection[str]) -> list[str]:
        """Returns the full names of what `_forget` takes from one table, or of the table and its views."""
        if _goes_whole(table, erased, emptied):
            gone = {table.name, *table.views}
        else:
            edits.forget_fields(after := deepcopy(table), None, lambda path: not erased.isdisjoint(path))
            gone = _column_names(table) - _column_names(after)
        return [str(self._dataset.named(name)) for name in gone]

    def _forget(
        self,
        is_gone: Callable[[TypedTable, Path], bool],
        erased_names: Collection[str] = (),
        emptied: Collection[str] = (),
    ) -> None:
        """Takes names out of the tables, their views, the catalog and the status document."""
        dataset = self._dataset
        with refresh_lock(self._services, self._export, PATIENCE):
            catalog = dataset.read_catalog()
            catalog.record.erased_keys = sorted({*catalog.record.erased_keys, *map(key_of, erased_names)})
            for table in list(catalog.tables.values()):
                if _goes_whole(table, erased_names, emptied):
                    self._remove_table(catalog, table, to_other=table.collection not in emptied)
                else:
                    self._remove_columns(catalog, table, partial(is_gone, table))
            dataset.save_catalog(catalog)
            versions = dataset.helper(dataset.versions) or self._versions
            report.post(self._services, self._export, dataset, catalog, Watermark.of(versions, self._export))

    def _remove_table(self, catalog: Catalog, table: TypedTable, *, to_other: bool) -> None:
        self._dataset.delete(*table.views, table.name, table.former_name)
        del catalog.tables[table.collection]
        if to_other:  # Any documents that it still had must be somewhere.
            catalog.tables.setdefault(OTHER, other_table(self._dataset.other.table)).rebuild = _REMOVED

    def _remove_columns(self, catalog: Catalog, table: TypedTable, is_gone: Callable[[Path], bool]) -> None:
        if not any(map(is_gone, _paths_in(table))):
            return
        existing = self._dataset.look_up([table])[table.collection]
        existing = existing if existing and self._dataset.is_ours(existing) else None
        if not (edits.forget_fields(table, existing, is_gone) or any(is_gone(e.path) for e in table.retired)):
            return  # They are all listed in tables.yml.
        # Other documents may still have such a key, and their maps then become JSON.
        table.rebuild = table.rebuild or _REMOVED
        self._dataset.save_catalog(catalog)
        layout = TableLayout(self._bigquery, self._dataset, table, is_quiet=True)
        existing = existing and layout.drop_retired(existing)
        self._rewrite_views(layout, table, existing)
        table.retired = [each for each in table.retired if not is_gone(each.path)]
        table.changes, table.failure, table.not_in_history = [], None, []
        record_change(table.changes, str(self._dataset.named(table.name)), "column removed", table.name)

    def _rewrite_views(self, layout: TableLayout, table: TypedTable, existing: Table | None) -> None:
        """Rewrites the views, whose SQL has the names too. If that fails, deletes them until the rebuild."""
        with suppress(ServiceError):
            if existing and (changelog := self._bigquery.table(self._export.changelog)):
                layout.update_views(existing, self._export, changelog, table.views.keys())
                return
        layout.delete_views(list(table.views))


def _document_with(path: Path) -> dict[str, Any]:
    return {path[0]: _document_with(path[1:])} if path else {}


def _goes_whole(table: TypedTable, erased_names: Collection[str], emptied: Collection[str]) -> bool:
    is_named = any(each in erased_names for each in collection_ids(table.collection))
    return table.collection in emptied or (is_named and not table.rule.is_listed)


def _column_names(table: TypedTable) -> set[str]:
    """Returns the columns of the table and of its arrays' views, each as table.column."""
    owners = [(table.name, table.columns), *((name, array.fields) for name, array in table.array_views())]
    return {f"{name}.{field.column}" for name, fields in owners for field in fields if field.column}


def _paths_in(table: TypedTable) -> list[Path]:
    members = ((*array.path, *field.path) for array in table.arrays for field in array.fields)
    return [*(field.path for field in table.fields), *(each.path for each in table.retired), *members]


def _names_in(table: TypedTable) -> set[str]:
    return {*collection_ids(table.collection), *(key for path in _paths_in(table) for key in path)}
