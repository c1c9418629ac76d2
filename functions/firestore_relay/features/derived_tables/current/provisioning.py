"""Creates the current table and its view."""

from functools import partial

from firestore_relay.adapters.bigquery import BigQuery, Table
from firestore_relay.features.derived_tables.current.table import CurrentTable, current_table_name, is_ours
from firestore_relay.settings.model import Export
from firestore_relay.warehouse.layout import changelog_table, missing_columns
from firestore_relay.warehouse.provision import (
    ProvisionStep,
    creation_step,
    in_the_way,
    report_conflicts,
    view_steps,
)


def current_table_steps(
    bigquery: BigQuery, export: Export, changelog: Table, *, only_missing: bool
) -> list[ProvisionStep]:
    """Plans what is absent. A refresh fills the table, and follows the changelog's columns."""
    table = bigquery.table(current_table_name(export))
    if table and not is_ours(table):
        report_conflicts(table.name, [in_the_way(table)], only_missing=only_missing)
        return []
    columns = [*changelog.columns, *missing_columns(changelog_table(export), changelog)]
    if table:
        columns = [column for column in columns if table.has(column.name)]
    current = CurrentTable(export, changelog._replace(columns=columns))
    create = partial(bigquery.execute, current.create_statement())
    steps = [] if table else [creation_step(bigquery, "table", current.name, create)]
    return steps + view_steps(bigquery, current.view, changelog, only_missing=only_missing)
