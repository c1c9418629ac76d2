"""Provisions as a part of upkeep."""

from firestore_relay.core.deadline import Deadline
from firestore_relay.core.logs import log
from firestore_relay.jobs.scheduling import UpkeepRun
from firestore_relay.services.needs import HasWarehouse
from firestore_relay.settings.model import Export
from firestore_relay.warehouse.provision import provision

# If BigQuery hangs, this limit leaves time for the other chores.
_PROBE_SECONDS = 20


def create_missing(services: HasWarehouse, run: UpkeepRun, export: Export) -> None:
    """Creates the missing tables, and notes whether BigQuery answers, which later chores depend on."""
    bigquery = services.bigquery(export).within(Deadline(_PROBE_SECONDS))
    if steps := provision(bigquery, export, services.features(), only_missing=True):
        log.info("Provisioned", extra={"steps": steps})
    bigquery.dry_run("SELECT 1", location=export.location)  # This shows for free whether jobs are taken.
    run.reachable.append(export)
