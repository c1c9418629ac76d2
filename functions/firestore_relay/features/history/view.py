"""Builds the query of the history view."""

from firestore_relay.adapters.bigquery import Table
from firestore_relay.settings.model import Export
from firestore_relay.warehouse.names import changelog_rows
from firestore_relay.warehouse.sqltext import column_list
from firestore_relay.warehouse.versions import valid_periods_query
from firestore_relay.warehouse.views import View


def history_view(export: Export, changelog: Table | None = None) -> View:
    """Describes TABLE_ID_history. `changelog` is the table that it reads, if that exists yet."""
    columns = [name for name in export.columns if name != "old_data"]
    rows = (
        f"SELECT {column_list(columns)} FROM {changelog_rows(export, changelog or Table(export.changelog))}"
    )
    query = valid_periods_query(rows, columns, has_types=export.audit_columns)
    return View(export.table_named("history"), query)
