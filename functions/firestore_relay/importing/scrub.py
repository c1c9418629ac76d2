"""Keeps erased documents out of what other operations are about to merge."""

from collections.abc import Callable, Iterable, Iterator

from firestore_relay.adapters.bigquery import BigQuery
from firestore_relay.erasure.paths import ErasedPaths
from firestore_relay.erasure.records import Erasure, Erasures, erased_paths_of
from firestore_relay.erasure.rows import KEYS_PER_STATEMENT, ErasedRows
from firestore_relay.services.needs import HasDocuments
from firestore_relay.settings.model import Export, TableName


def open_erasures(services: HasDocuments) -> list[Erasure]:
    """Returns the erasures that upkeep still repeats. Without STATE_COLLECTION there are none."""
    settings = services.settings
    return Erasures(services.firestore(settings.database), settings.state).open() if settings.state else []


def in_batches(erasures: Iterable[Erasure]) -> Iterator[ErasedPaths]:
    """Yields the erased paths in batches that are small enough for one statement."""
    batch: list[Erasure] = []
    keys = 0
    for erasure in erasures:
        if batch and keys + len(erasure.keys) > KEYS_PER_STATEMENT:
            yield erased_paths_of(batch)
            batch, keys = [], 0
        batch.append(erasure)
        keys += len(erasure.keys)
    if batch:
        yield erased_paths_of(batch)


def scrub(
    services: HasDocuments, bigquery: BigQuery, export: Export, staged: Callable[[], Iterable[TableName]]
) -> None:
    """Deletes erased documents from staging tables, whose rows may have been read before the erasure."""
    if not export.timestamp_is_event_time:
        return  # No time tells an erased document from its successor. Upkeep looks each one up instead.
    for paths in in_batches(open_erasures(services)):
        for table in filter(None, map(bigquery.table, staged())):
            if (rows := ErasedRows(bigquery, export, table, paths)).count():
                rows.delete()
