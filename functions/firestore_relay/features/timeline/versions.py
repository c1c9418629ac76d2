"""Builds the part of a query that gives the selected documents' versions, for `log` and `restore`."""

from collections.abc import Iterable

from firestore_relay.adapters.bigquery import Table
from firestore_relay.features.timeline.selection import Selection
from firestore_relay.settings.model import Export
from firestore_relay.warehouse.names import changelog_rows
from firestore_relay.warehouse.sqltext import SqlFiles
from firestore_relay.warehouse.versions import audit_column_list, versions_clause

sql = SqlFiles(__package__)


def selected_rows(
    export: Export, changelog: Table, selections: Iterable[Selection], roots: Iterable[str]
) -> str:
    """Returns the condition that a row is of a selected document, under one of these roots."""
    return " OR ".join(
        f"({each.condition(root, changelog, export)})" for root in roots for each in selections
    )


def selected_versions(
    export: Export, changelog: Table, selections: Iterable[Selection], roots: Iterable[str], condition: str
) -> str:
    """Returns a WITH clause whose `versions` has the selected rows that meet the condition.

    An audit column that the changelog lacks is NULL.
    """
    audit_columns = audit_column_list(changelog)
    rows = (
        f"SELECT document_name, `timestamp`, event_id, operation, data, old_data, {audit_columns}\n"
        f"FROM {changelog_rows(export, changelog)}\n"
        f"WHERE ({selected_rows(export, changelog, selections, roots)}) AND {condition}"
    )
    return versions_clause(rows, has_types=True)
