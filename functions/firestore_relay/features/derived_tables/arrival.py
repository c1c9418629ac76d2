"""Measures how long rows take from the write in Firestore to the changelog, for `status`."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

from firestore_relay.core.errors import ServiceError
from firestore_relay.jobs.status_store import Entry
from firestore_relay.services.hooks import StatusPart
from firestore_relay.services.needs import WarehouseServices
from firestore_relay.settings.model import Export
from firestore_relay.upkeep.findings import note_run
from firestore_relay.upkeep.lines import ago
from firestore_relay.warehouse.scope import own_rows
from firestore_relay.warehouse.sqltext import identifier, timestamp

MEASURED_EVERY = timedelta(hours=1)


def measure_arrival(services: WarehouseServices, export: Export, last: Entry) -> None:
    """Records the longest delay among the last hour's rows. If there were none, the last figure stays."""
    bigquery, now, seconds = services.bigquery(export), datetime.now(UTC), None
    # BigQuery refuses APPENDS under some row access policies, and a missing figure needs no alert.
    with suppress(ServiceError):
        if changelog := bigquery.table(export.changelog):
            since = max(now - MEASURED_EVERY, changelog.created or now)
            query = (
                "SELECT MAX(TIMESTAMP_DIFF(_CHANGE_TIMESTAMP, `timestamp`, SECOND)) AS seconds\n"
                f"FROM APPENDS(TABLE {identifier(changelog.name)}, {timestamp(since)}, NULL)\n"
                f"WHERE operation != 'IMPORT' AND {own_rows(export, or_rootless=bool(export.transform_url))}"
            )
            (row,) = bigquery.select(query)
            seconds = row["seconds"]
    found = last if seconds is None else {"seconds": max(0, seconds), "measured": now}
    note_run(services, f"arrival {export.name}", seconds=found.get("seconds"), measured=found.get("measured"))


def arrival_line(export: Export, entry: Entry) -> StatusPart:
    """Returns the line of `status` on how late an export's rows arrive."""
    seconds, text = entry.get("seconds"), None
    if seconds is not None:
        when = ago(datetime.now(UTC) - datetime.fromisoformat(entry["measured"]))
        text = f"rows came within {seconds:,} s of their writes, measured {when}"
    return StatusPart(("exports", export.name, "arrival_seconds"), seconds, f"arrival {export.name}", text)
