"""Erases from a changelog, and from the staging tables that feed it."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice

from firestore_relay.adapters.bigquery import Table
from firestore_relay.adapters.firestore.snapshots import snapshots
from firestore_relay.changelog.digest import key_of
from firestore_relay.changelog.events import split_name
from firestore_relay.core.errors import MissingError
from firestore_relay.erasure.chosen_rows import ActorRows, ChosenRows
from firestore_relay.erasure.paths import ErasedPaths
from firestore_relay.erasure.rows import KEYS_PER_STATEMENT, ErasedRows, portions
from firestore_relay.erasure.stores import ErasurePass, LongerLived, PrunedPast, Store
from firestore_relay.features.erase.search import Search, StoredRow
from firestore_relay.services.needs import WarehouseServices
from firestore_relay.settings.model import Export
from firestore_relay.settings.paths import ANY_DEPTH
from firestore_relay.warehouse.digests import key_sql, path_sql
from firestore_relay.warehouse.labels import pruned_before
from firestore_relay.warehouse.names import full_name
from firestore_relay.warehouse.row_changes import around_buffer, holds_versions
from firestore_relay.warehouse.scope import whole_table
from firestore_relay.warehouse.sqltext import SqlFiles, literal
from firestore_relay.warehouse.staging_tables import staging_tables

_sql = SqlFiles(__package__)

_VERSION = (
    "CONCAT(document_name, ' ', COALESCE(CAST(UNIX_MICROS(`timestamp`) AS STRING), ''), ' ', "
    "COALESCE(event_id, ''))"
)
# What lies between the quotes and slashes of JSON text. A uid is one such piece, also in a reference.
_PIECE = r'(?:[^"/\\]|\\.)+'
_ADDRESS = r'[^"/\\\s]+@[^"/\\\s]+'
_LINE_BREAK = r"\\[nrt]"
_INTEGER = r"[:,\[]\s*(-?\d+)"
_NO_TEXT = "CAST(NULL AS STRING)"


class ChangelogStore:
    """Erases documents from an export's tables.

    Staging tables come first, so that none refills the changelog.
    """

    def __init__(self, services: WarehouseServices, export: Export, derived: Iterable[Store]) -> None:
        self._services = services
        self._longer_lived = [store for store in derived if isinstance(store, LongerLived)]
        self._export = export
        self._bigquery = services.bigquery(export)

    def erase(self, erasure: ErasurePass) -> None:
        """Deletes the rows of erased paths. Rows in the streaming buffer are left pending."""
        for table in self._tables():
            with suppress(MissingError):  # A staging table whose work has ended.
                self._erase_from(table, erasure)
        self._drop_unsearchable(erasure)

    def rows(self, search: Search) -> Iterator[StoredRow]:
        """Yields the rows whose path or contents hold a text with one of the search's digests."""
        collections = _with_named_fields(search)
        reads_contents = collections or search.pasts.cutoffs
        for table in filter(holds_versions, self._tables()):
            yield from self._candidates(
                search,
                table=whole_table(table),
                in_collections=self._in_collections(table, search),
                version=key_sql(_VERSION),
                data="data" if collections else _NO_TEXT,
                old_data="old_data" if reads_contents else _NO_TEXT,
            )
        for query in self._outliving(search) if collections else ():
            parts = {"in_collections": "TRUE", "version": _NO_TEXT, "data": "data", "old_data": _NO_TEXT}
            copies = self._candidates(search, table=f"({query})", **parts)
            yield from (row._replace(is_copy=True) for row in copies)

    def documents(self, paths: ErasedPaths) -> Iterator[tuple[str, int]]:
        """Yields the full name of each document that these paths cover, with its number of such rows."""
        for table in self._tables():
            with suppress(MissingError):
                yield from ErasedRows(self._bigquery, self._export, table, paths).by_document()

    def erase_versions(self, search: Search, erasure: ErasurePass) -> None:
        """Removes and clears what the search has decided, and the people's auth_id."""
        for table in self._tables():
            with suppress(MissingError):
                self._erase_versions_from(table, search, erasure)
        self._drop_unsearchable(erasure)

    def _outliving(self, search: Search) -> Iterator[str]:
        """Yields queries for the versions that were pruned here, and that derived tables may still have."""
        changelog = self._bigquery.table(self._export.changelog)
        if changelog and (before := pruned_before(changelog, self._export)):
            for store in self._longer_lived:
                yield from store.outliving(PrunedPast(self._export, before, search.people.fields_at))

    def _candidates(self, search: Search, **parts: str) -> Iterator[StoredRow]:
        has_fields = f"REGEXP_CONTAINS(path, {literal(f'^(?:{_with_named_fields(search)})[^/]+$')})"
        query = _sql(
            "candidates",
            path=path_sql(),
            contents=f"IF({has_fields}, CONCAT(COALESCE(data, ''), '/', COALESCE(old_data, '')), '')",
            piece=literal(_PIECE),
            integer=literal(_INTEGER),
            address=literal(_ADDRESS),
            line_break=literal(_LINE_BREAK),
            key=key_sql("piece"),
            **parts,
        )
        for keys in portions([*search.people.by_key, *search.pasts.cutoffs]):
            with suppress(MissingError):
                for row in self._bigquery.select(query, parameters={"digests": keys}):
                    name = full_name(self._export, row["document_name"])
                    yield StoredRow(name, row["timestamp"], row, row["version"])

    def _drop_unsearchable(self, erasure: ErasurePass) -> None:
        """Deletes the staging tables whose rows name no document, since they may hold what was erased."""
        if not erasure.dry_run and erasure.touched(str(self._export.changelog)):
            for table in staging_tables(self._bigquery, self._export):
                if not table.has("document_name"):
                    self._bigquery.delete_table(table.name)

    def _in_collections(self, table: Table, search: Search) -> str:
        """Returns a condition on the column `collection`, so that other collections are not billed."""
        is_clustered = self._export.collection.is_whole_database and table.has("collection")
        if not is_clustered or search.pasts.cutoffs or any(ANY_DEPTH in p.collection for p in search.places):
            return "TRUE"
        tests = [f"collection = {literal(place.collection)}" for place in search.places]
        tests += [
            f"STARTS_WITH(collection, {literal(f'{p.collection}/')})"
            for p in search.places
            if p.field is None
        ]
        return " OR ".join(["collection IS NULL", *tests])

    def _erase_versions_from(self, table: Table, search: Search, erasure: ErasurePass) -> None:
        bigquery, export, place, found = self._bigquery, self._export, str(table.name), search.findings

        def change(rows: ChosenRows, column: str | None) -> dict[str, int]:
            counts, chosen = erasure.cleared if column else erasure.removed, rows.found()
            if erasure.dry_run or not chosen:
                counts[place] += sum(chosen.values())
                return chosen
            changed = around_buffer(partial(rows.change, column))
            counts[place] += changed.rows
            if changed.blocked:
                erasure.leave_pending(place, rows.count(), search.owners)
            return chosen

        erasure.removed[place] += 0
        if holds_versions(table):
            for action, versions in found.versions.items():
                for keys in portions(versions):
                    rows = ChosenRows(bigquery, export, table, _VERSION, keys)
                    change(rows, None if action == "remove" else "old_data")
        else:
            for cutoffs in portions(list(found.last_lost.items())):
                self._erase_from(table, replace(erasure, paths=ErasedPaths(dict(cutoffs))))
        for keys in portions(list(search.people.by_key)):
            actors = change(ActorRows(bigquery, export, table, keys), "auth_id")
            erasure.found_keys.update(search.people.by_key[key] for key in actors)

    def _tables(self) -> Iterator[Table]:
        yield from (
            each for each in staging_tables(self._bigquery, self._export) if each.has("document_name")
        )
        if changelog := self._bigquery.table(self._export.changelog):
            yield changelog

    def _erase_from(self, table: Table, erasure: ErasurePass) -> None:
        export, place = self._export, str(table.name)
        rows = ErasedRows(self._bigquery, export, table, erasure.paths)
        found = erasure.sort_out(rows.matches(), export.own_roots, export.other_roots)
        erasure.removed[place] += 0  # The receipt lists every place that was searched.
        if not found:
            return
        for part in [rows] if export.timestamp_is_event_time else self._still_deleted(rows, table):
            if erasure.dry_run:
                erasure.removed[place] += found if part is rows else part.count()
                continue
            changed = around_buffer(part.delete)
            erasure.removed[place] += changed.rows
            if changed.blocked:
                keys = (key for match in rows.own_matches() for key in match.keys)
                erasure.leave_pending(place, part.count(), keys)

    def _still_deleted(self, rows: ErasedRows, table: Table) -> Iterator[ErasedRows]:
        """Leaves out documents that were created anew, for tables whose timestamps cannot show that."""
        paths = {split_name(name)[1] for name in rows.names()}
        found = snapshots(self._services.firestore(self._export.database), paths)
        gone = (each for each in found if not each.document)
        while cutoffs := {key_of(each.path): each.read_time for each in islice(gone, KEYS_PER_STATEMENT)}:
            yield ErasedRows(self._bigquery, self._export, table, ErasedPaths(cutoffs))


def _with_named_fields(search: Search) -> str:
    """Returns the pattern of the collections in which a field can name one of the search's people."""
    places = search.places if search.people.by_key else ()
    return "|".join(place.regex for place in places if place.field is not None)
