"""Names, labels and finds the staging tables, which hold work under way."""

import hashlib
from collections.abc import Mapping

from firestore_relay.adapters.bigquery import BigQuery, Column, Table
from firestore_relay.settings.model import Export, TableName
from firestore_relay.warehouse.row_changes import holds_versions

LABEL = "firestore-relay-staging"
# In a table that many steps load into, these say which attempt at which step loaded a row.
LOAD_COLUMNS = (Column("relay_key", "STRING"), Column("relay_load", "STRING"))


def staging_name(export: Export, name: str) -> TableName:
    """Returns the full name of the export's staging table with this name."""
    return export.table_named(f"staging_{name.replace('-', '_')}")


def staging_label(export: Export) -> Mapping[str, str]:
    """Returns the label that marks a staging table as ours, for this export's project and database."""
    return {LABEL: source_id(export, export.root)}


def source_id(export: Export, root: str) -> str:
    """Returns a digest that tells apart the projects and databases that write to one changelog."""
    return hashlib.sha256(f"{root} {export.changelog}".encode()).hexdigest()[:16]


def staging_tables(bigquery: BigQuery, export: Export) -> list[Table]:
    """Returns all of this export's staging tables. Their label tells them, whatever their name."""
    names = bigquery.tables(export.table._replace(table=""), label=LABEL)
    return [table for table in map(bigquery.table, names) if table and _has_own_label(export, table)]


def drop_staging(bigquery: BigQuery, export: Export, prefix: str, *, is_job_id: bool = False) -> None:
    """Deletes the export's staging tables whose names begin with this prefix.

    A job that an early release left open gave its tables no label. The job's record shows that they are ours.
    """
    for table in filter(None, map(bigquery.table, bigquery.tables(staging_name(export, f"{prefix}_")))):
        if _has_own_label(export, table) or (is_job_id and table.expires and LABEL not in table.labels):
            bigquery.delete_table(table.name)


def has_only_changelog_rows(table: Table, changelog: Table) -> bool:
    """Returns whether a staging table holds whole rows that wait to be merged, and no column besides."""
    known = {(column.name.lower(), column.type) for column in (*changelog.columns, *LOAD_COLUMNS)}
    return holds_versions(table) and all((each.name.lower(), each.type) in known for each in table.columns)


def _has_own_label(export: Export, table: Table) -> bool:
    return table.labels.get(LABEL, "") in (source_id(export, root) for root in export.own_roots)
