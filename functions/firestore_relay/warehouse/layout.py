"""Describes the changelog that an export's settings ask for, and how an existing one differs from that."""

from collections.abc import Iterator
from typing import NamedTuple

from firestore_relay.adapters.bigquery import Column, Table
from firestore_relay.settings.model import Export


def changelog_table(export: Export) -> Table:
    """Returns the changelog as the settings describe it."""
    partitioning = export.partitioning
    return Table(
        export.changelog,
        [Column(name, *definition) for name, definition in export.definitions.items()],
        granularity=partitioning.granularity if partitioning else None,
        partition_column=partitioning.column if partitioning else None,
        clustering=export.clustering,
        kms_key=export.kms_key,
    )


def missing_columns(wanted: Table, actual: Table) -> list[Column]:
    """Returns the wanted columns that the actual table lacks."""
    present = {column.name.lower() for column in actual.columns}
    # BigQuery cannot add a required column to a table that exists.
    return [
        column._replace(required=False) for column in wanted.columns if column.name.lower() not in present
    ]


class Conflict(NamedTuple):
    """Describes a difference that BigQuery cannot remove in place."""

    what: str
    way_out: str

    def __str__(self) -> str:
        return f"{self.what} {self.way_out}"


def table_conflicts(wanted: Table, actual: Table) -> Iterator[Conflict]:
    """Yields the differences between two changelogs that BigQuery cannot remove in place."""
    start_over = "or choose a new TABLE_ID and copy the rows over with INSERT … SELECT."
    if actual.kind != "TABLE":
        yield Conflict(f"{actual.name} is not a table.", "Rename it, or choose another TABLE_ID.")
        return
    if _partitioning(wanted) != _partitioning(actual):
        yield Conflict(
            f"{actual.name} is {_partitioning(actual)}, but the params say {_partitioning(wanted)}.",
            "BigQuery cannot repartition a table: make TABLE_PARTITIONING and its params match it, "
            + start_over,
        )
    if wanted.kms_key and wanted.kms_key != actual.kms_key:
        yield Conflict(
            f"{actual.name} is encrypted with {actual.kms_key or 'a key of Google'}, not with KMS_KEY_NAME.",
            f"Make the param match, {start_over}",
        )
    types = {column.name.lower(): column.type for column in actual.columns}
    for column in wanted.columns:
        if (found := types.get(column.name.lower(), column.type)) != column.type:
            yield Conflict(
                f"{actual.name}.{column.name} is {found}, not {column.type}.", f"Rename it, {start_over}"
            )


def _partitioning(table: Table) -> str:
    if not table.granularity:
        return "not partitioned"
    return f"partitioned by {table.granularity} on {(table.partition_column or 'ingestion time').lower()}"
