"""Checks an export's changelog."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from firestore_relay.doctor.findings import Finding, not_checked, ok, problem, warning
from firestore_relay.services import Services
from firestore_relay.settings.model import Export
from firestore_relay.warehouse.provision import LayoutError, plan
from firestore_relay.warehouse.scope import whole_table
from firestore_relay.warehouse.sqltext import identifier

_MAX_PARTITIONS = 10_000
# The limit becomes a warning, and then a problem, this long ahead. Moving a large table takes planning.
_WARNING_AHEAD, _PROBLEM_AHEAD = timedelta(days=90), timedelta(days=14)
_PARTITION_LENGTHS = {
    "HOUR": timedelta(hours=1),
    "DAY": timedelta(days=1),
    "MONTH": timedelta(days=30),
    "YEAR": timedelta(days=365),
}


def layout(services: Services, export: Export) -> Iterator[Finding]:
    """Checks that the tables and views match the settings."""
    try:
        steps = plan(services.bigquery(export), export, services.features())
    except LayoutError as error:
        yield from (problem(what, way_out) for what, way_out in error.conflicts)
        return
    if steps:
        to_do = "; ".join(step.description for step in steps)
        yield problem(f"BigQuery is behind the settings. To do: {to_do}.", "Run `firestore-relay provision`.")
    else:
        yield ok(f"{export.changelog} and its latest view match the settings.")


def partitions(services: Services, export: Export) -> Iterator[Finding]:
    """Checks that the partitions neither expire nor run out."""
    table = services.bigquery(export).table(export.changelog)
    if table is None or not table.granularity:
        yield not_checked("There is no partitioned changelog.")
        return
    length, expiry = _PARTITION_LENGTHS[table.granularity], table.partition_expiry
    if expiry:
        yield warning(
            f"Partitions of {table.name} expire after {expiry / timedelta(days=1):g} days. A document whose "
            "rows are all older then drops out of the latest view.",
            f"Run `ALTER TABLE {identifier(table.name)} SET OPTIONS (partition_expiration_days = NULL)`, "
            "and then `firestore-relay verify --repair`. RETENTION_DAYS keeps each document's latest row.",
        )
        if expiry / length < _MAX_PARTITIONS:
            return
    if table.partitions is None:
        yield not_checked("BigQuery did not say how many partitions there are.")
        return
    left = max(0, _MAX_PARTITIONS - table.partitions) * length
    text = (
        f"{table.name} has {table.partitions:,} of at most {_MAX_PARTITIONS:,} partitions. At one more "
        f"each {table.granularity.lower()}, they last {left.days:,} more days."
    )
    fix = (
        "BigQuery refuses rows past that. Choose a new TABLE_ID with a coarser TABLE_PARTITIONING, and copy "
        "the rows over with INSERT … SELECT."
    )
    if left > _WARNING_AHEAD:
        yield ok(text)
    else:
        yield warning(text, fix) if left > _PROBLEM_AHEAD else problem(text, fix)


def newest_row(services: Services, export: Export) -> Iterator[Finding]:
    """Reports the age of the newest row, and warns if the changelog is empty."""
    bigquery = services.bigquery(export)
    table = bigquery.table(export.changelog)
    if table is None:
        yield not_checked("The changelog does not exist.")
        return
    query = f"SELECT MAX(`timestamp`) AS newest FROM {whole_table(table)}"
    (row,) = bigquery.select(query)
    if row["newest"] is None:
        yield warning("The changelog is empty.", "Run `firestore-relay backfill` if there are documents.")
    else:
        age = timedelta(seconds=max(0, round((datetime.now(UTC) - row["newest"]).total_seconds())))
        yield ok(f"The newest row is {age} old.")
