"""Compares each typed table with what the changelog says that it should hold."""

from concurrent.futures import ThreadPoolExecutor

from firestore_relay.features.derived_tables.changes import ChangelogReader
from firestore_relay.features.derived_tables.typed.dataset import AT_ONCE, TypedDataset
from firestore_relay.features.derived_tables.typed.layout import wanted_columns
from firestore_relay.features.derived_tables.typed.model import TypedTable
from firestore_relay.features.derived_tables.typed.statements import TableStatements, staged_rows
from firestore_relay.features.derived_tables.typed.versions import CollectionSet, VersionLog
from firestore_relay.features.derived_tables.watermark import Watermark
from firestore_relay.warehouse.sqltext import SqlFiles

_sql = SqlFiles(__package__)


def count_differences(changelog: ChangelogReader, dataset: TypedDataset) -> dict[str, int]:
    """Counts by table. It reads the changelog once, and writes only a staging table."""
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
    existing = dataset.look_up(tables)

    def count(table: TypedTable, documents: str) -> int:
        held = existing[table.collection]
        if held and not dataset.is_ours(held):
            return 0  # `refresh` and `status` name it.
        sql = f"SELECT COUNT(*) AS differences FROM {documents} WHERE operation != 'DELETE'"
        if held and all(held.has(column.name) for column in wanted_columns(table)):
            has_hints = changelog.table.has("data_types")
            sql = TableStatements(table, held, documents, None, has_hints=has_hints).count_differences()
        (row,) = bigquery.select(sql, kms_key=changelog.table.kms_key)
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
