"""Deletes the rows that have been superseded for longer than RETENTION_DAYS."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from firestore_relay.adapters.bigquery import BigQuery, StreamingBufferError, Table
from firestore_relay.core.errors import SettingsError
from firestore_relay.features.retention.statements import prune_statement, survey_query
from firestore_relay.services.needs import WarehouseServices
from firestore_relay.settings.model import Export
from firestore_relay.settings.params.retention import RETENTION_DAYS
from firestore_relay.upkeep.findings import note_run
from firestore_relay.warehouse.labels import pruned_before, pruned_label
from firestore_relay.warehouse.names import require_known_database
from firestore_relay.warehouse.partition_ranges import MAX_PARTITIONS


class Pruned(NamedTuple):
    """Says what a prune deleted, or would delete."""

    rows: int = 0
    emptied: int = 0  # DELETE rows that stay, and lose their old_data.
    bytes: int = 0  # Of storage.
    bytes_billed: int = 0  # At most, by the statements that delete them.
    pending: bool = False  # An old row arrived so recently that BigQuery cannot delete it yet.


def prune(services: WarehouseServices, export: Export, *, dry_run: bool = False) -> Pruned:
    """Prunes the export's changelog, and records that for `status`. The command and upkeep both run this."""
    if not (days := export.get(RETENTION_DAYS)):
        raise SettingsError(f"The export {export.name} keeps all rows. Set RETENTION_DAYS.")
    bigquery, began = services.bigquery(export), datetime.now(UTC)
    changelog = bigquery.table(export.changelog)
    done = _prune(bigquery, export, changelog, began - timedelta(days), dry_run) if changelog else Pruned()
    if not (dry_run or done.pending):
        note_run(services, f"prune {export.name}", at=began, rows=done.rows, bytes=done.bytes)
    if changelog:  # Last, so that rows of an unknown database do not keep the others from being pruned.
        require_known_database(bigquery, export, changelog)
    return done


def _prune(bigquery: BigQuery, export: Export, changelog: Table, cutoff: datetime, dry_run: bool) -> Pruned:
    periods = list(bigquery.select(survey_query(export, changelog, cutoff)))
    if not periods:
        return Pruned()
    # One statement may change only so many partitions. The oldest rows go first, so that no gap opens.
    bounds = [*(each["period"] for each in periods[MAX_PARTITIONS::MAX_PARTITIONS]), cutoff]
    statements = [prune_statement(export, changelog, cutoff, before) for before in bounds]
    rows, emptied, size = (sum(each[key] for each in periods) for key in ("deleted", "emptied", "bytes"))
    pruned = Pruned(rows, emptied, size, sum(map(bigquery.dry_run, statements)))
    if dry_run:
        return pruned

    latest_cutoff = max(cutoff, pruned_before(changelog, export) or cutoff)
    bigquery.set_labels(changelog.name, pruned_label(export, latest_cutoff))
    try:
        for statement in statements:
            bigquery.execute(statement)
    except StreamingBufferError:
        return pruned._replace(pending=True)
    return pruned
