"""A document's versions: the query that puts them in order, and one of them as a row holds it."""

from collections.abc import Iterable

from firestore_relay.adapters.bigquery import Table
from firestore_relay.features.timeline.selection import Selection
from firestore_relay.settings.columns import AUDIT_COLUMNS
from firestore_relay.settings.model import Export
from firestore_relay.warehouse.latest import RANK
from firestore_relay.warehouse.scope import whole_table
from firestore_relay.warehouse.sqltext import SqlFiles

sql = SqlFiles(__package__)


def selected_rows(
    export: Export, changelog: Table, selections: Iterable[Selection], roots: Iterable[str]
) -> str:
    """The condition that a row is of a selected document, under one of these roots."""
    return " OR ".join(
        f"({each.condition(root, changelog, export)})" for root in roots for each in selections
    )


def versions_clause(
    export: Export, changelog: Table, selections: Iterable[Selection], roots: Iterable[str], condition: str
) -> str:
    """A WITH clause whose `versions` has each event once, of the selected rows that meet the condition."""
    # Without all four, one of these names may be that of a partition column.
    is_audited = all(map(changelog.has, AUDIT_COLUMNS))
    audit = (
        name if is_audited else f"CAST(NULL AS {column.type}) AS {name}"
        for name, column in AUDIT_COLUMNS.items()
    )
    return sql(
        "versions",
        audit_columns=", ".join(audit),
        rank=RANK,
        changelog=whole_table(changelog),
        condition=f"({selected_rows(export, changelog, selections, roots)}) AND {condition}",
    )
