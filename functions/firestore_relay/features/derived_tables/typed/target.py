"""Refreshes the typed tables, checks them for `verify`, and erases from them."""

from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor

from firestore_relay.adapters.bigquery import Table
from firestore_relay.erasure.stores import ErasurePass, PrunedPast
from firestore_relay.features.derived_tables.changes import ChangelogReader
from firestore_relay.features.derived_tables.target import Refreshed, RefreshRequest
from firestore_relay.features.derived_tables.typed.dataset import AT_ONCE, TypedDataset
from firestore_relay.features.derived_tables.typed.erasing import TypedEraser
from firestore_relay.features.derived_tables.typed.layout import wanted_columns
from firestore_relay.features.derived_tables.typed.model import TypedTable
from firestore_relay.features.derived_tables.typed.outliving import outliving_queries
from firestore_relay.features.derived_tables.typed.refresh import TypedRefresh
from firestore_relay.features.derived_tables.typed.statements import TableStatements, staged_rows
from firestore_relay.features.derived_tables.typed.versions import CollectionSet, VersionLog
from firestore_relay.features.derived_tables.watermark import Watermark
from firestore_relay.services.needs import WarehouseServices
from firestore_relay.settings.model import Export
from firestore_relay.warehouse.sqltext import SqlFiles

_sql = SqlFiles(__package__)


def former_datasets(services: WarehouseServices, export: Export) -> list[str]:
    """Returns every typed dataset that the export has had. Erasure must reach those too."""
    entries = services.status_store().read() if services.settings.state else {}
    return list(entries.get(_datasets_entry(export), {}).get("datasets", ()))


def _datasets_entry(export: Export) -> str:
    return f"typed_datasets:{export.name}"


class TypedTarget:
    """Implements `Target` for an export's typed tables."""

    def __init__(self, services: WarehouseServices, export: Export, dataset: str) -> None:
        self._services = services
        self._export = export
        self._dataset_id = dataset
        self.dataset = TypedDataset(services.bigquery(export), export, dataset)
        self.title = self.dataset.title

    def table(self) -> Table | None:
        return self.dataset.helper(self.dataset.versions)

    def size(self) -> int:
        tables = [self.table(), *self.dataset.look_up(self.dataset.read_catalog().tables.values()).values()]
        return sum(table.size for table in tables if table)

    def refresh(
        self, changelog: ChangelogReader, request: RefreshRequest, require_lock: Callable[[], None]
    ) -> Refreshed:
        services, export = self._services, self._export
        if services.settings.state and self._dataset_id not in (known := former_datasets(services, export)):
            services.status_store().post(_datasets_entry(export), datasets=[*known, self._dataset_id])
        return TypedRefresh(changelog, self.dataset, request, require_lock).run()

    def count_differences(self, changelog: ChangelogReader) -> Mapping[str, int]:
        return _count_differences(changelog, self.dataset)

    def erase(self, erasure: ErasurePass, table: Table) -> None:
        TypedEraser(self._services, self._export, self.dataset, table).erase(erasure)

    def outliving(self, past: PrunedPast, table: Table) -> Iterable[str]:
        return outliving_queries(self.dataset, table, past)

    def forget_hidden_fields(self, table: Table) -> None:
        """Removes the columns that are named after a field that rows no longer hold."""
        TypedEraser(self._services, self._export, self.dataset, table).forget_hidden_fields()


def _count_differences(changelog: ChangelogReader, dataset: TypedDataset) -> dict[str, int]:
    """Counts each table's wrong rows. It reads the changelog once, and writes only a staging table."""
    bigquery, export, catalog = changelog.bigquery, changelog.export, dataset.read_catalog()
    versions = dataset.helper(dataset.versions)
    shared = Watermark.of(versions, export) if versions else None
    # `status` names a table that failed, and the next refresh fills one that waits for a rebuild.
    tables = [
        each for each in catalog.tables.values() if not (each.rebuild or each.failure or each.rule.drop)
    ]
    if not (versions and shared and tables) or changelog.why_rebuild(shared):
        return {}
    oldest = min(Watermark.parse(each.watermark) if each.watermark else shared for each in tables)
    log, chosen = VersionLog(changelog, versions, catalog), CollectionSet.of(tables, catalog)
    found = dataset.look_up(tables)

    def count(table: TypedTable, documents: str) -> int:
        existing = found[table.collection]
        if existing and not dataset.is_ours(existing):
            return 0  # `refresh` and `status` name it.
        sql = f"SELECT COUNT(*) AS differences FROM {documents} WHERE operation != 'DELETE'"
        if existing and all(existing.has(column.name) for column in wanted_columns(table)):
            has_hints = changelog.table.has("data_types")
            sql = TableStatements(table, existing, documents, None, has_hints=has_hints).count_differences()
        (row,) = bigquery.select(sql)
        return int(row["differences"])

    def count_all(recent: str) -> list[int]:
        pending = log.pending_query(log.documents_query(chosen, recent), oldest.through)
        query = _sql("expected", documents=log.documents_query(chosen), pending=pending)
        with (
            changelog.staged(query, cluster_by="collection", purpose="expected") as expected,
            ThreadPoolExecutor(AT_ONCE) as pool,
        ):
            shares = (staged_rows(expected.name, CollectionSet.of([each], catalog)) for each in tables)
            return list(pool.map(count, tables, shares))

    counts = changelog.with_recent_rows(oldest, count_all)
    if (now := dataset.helper(dataset.versions)) and Watermark.of(now, export) != shared:
        return {}  # A refresh has put newer rows into the tables meanwhile.
    return {str(dataset.named(table.name)): number for table, number in zip(tables, counts, strict=True)}
