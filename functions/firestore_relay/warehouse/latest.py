"""Defines which changelog row is a document's latest, and the view that shows those rows."""

from collections.abc import Iterable

from firestore_relay.adapters.bigquery import Table
from firestore_relay.settings.model import Export
from firestore_relay.warehouse.by_collection import rows_with_collection
from firestore_relay.warehouse.names import changelog_rows, full_name_sql
from firestore_relay.warehouse.scope import whole_table
from firestore_relay.warehouse.sqltext import column_list, identifier, literal, render
from firestore_relay.warehouse.views import Predecessor, View

# Breaks a tie between rows with the same timestamp.
RANK = "CASE operation WHEN 'DELETE' THEN 3 WHEN 'UPDATE' THEN 2 WHEN 'CREATE' THEN 1 ELSE 0 END"

# The extension orders the columns differently in its two kinds of view, and `SELECT *` depends on it.
_VIEW_ORDER = ("document_name", "document_id", "timestamp", "event_id", "operation", "data", "old_data")


def rank_of(alias: str) -> str:
    """Returns RANK for the row with this alias."""
    return RANK.replace("operation", f"{alias}.operation")


def live_documents_query(
    export: Export, changelog: Table, columns: Iterable[str], condition: str = "TRUE"
) -> str:
    """Selects the latest row of each document that is not deleted, among the rows that meet `condition`."""
    source, document = changelog_rows(export, changelog), "document_name"
    if export.transform_url:  # A transform may leave out the root on purpose, so show the names as stored.
        source, document = whole_table(changelog), full_name_sql(export)
    return _live_rows(source, columns, condition, document)


def newest_rows_query(
    source: str, columns: Iterable[str], condition: str = "TRUE", *, document: str = "document_name"
) -> str:
    """Selects each document's latest row, even if that is a DELETE, from any table or subquery."""
    return render(
        "newest_rows",
        columns=column_list(columns),
        changelog=source,
        condition=condition,
        document=document,
        rank=RANK,
    )


def latest_view(export: Export, changelog: Table | None = None) -> View:
    """Returns the view TABLE_ID_raw_latest. `changelog` is the table that it reads, if that exists yet."""
    changelog = changelog or Table(export.changelog)
    the_extensions = Predecessor(reads=(export.changelog,))
    kind, max_staleness, refresh_minutes = export.view
    if kind == "view":
        columns = dict.fromkeys([*_VIEW_ORDER, *export.columns])
        # A transform may change a row's name or collection, so that the two no longer go together.
        if export.collection.is_whole_database and not export.transform_url:
            # A filter reaches the clustered table only on a column by which the window is partitioned.
            source = rows_with_collection(export, changelog)
            query = _live_rows(source, columns, "TRUE", "collection, document_name")
        else:
            query = live_documents_query(export, changelog, columns)
        return View(export.latest, query, takes_over=the_extensions)

    options = []
    if kind == "materialized_incremental":
        query = _incremental_query(export)
    else:
        query = live_documents_query(export, changelog, export.columns)
        options.append("allow_non_incremental_definition = TRUE")
    if refresh_minutes:
        options += ["enable_refresh = TRUE", f"refresh_interval_minutes = {refresh_minutes}"]
    if max_staleness:
        options.append(f"max_staleness = {max_staleness}")
    if export.kms_key:
        options.append(f"kms_key_name = {literal(export.kms_key)}")
    return View(export.latest, query, materialized=True, options=tuple(options), takes_over=the_extensions)


def _live_rows(source: str, columns: Iterable[str], condition: str, document: str) -> str:
    names = list(columns)
    newest = newest_rows_query(source, dict.fromkeys([*names, "operation"]), condition, document=document)
    return render("live_rows", columns=column_list(names), newest_rows=newest)


def _incremental_query(export: Export) -> str:
    """Returns the query of an incremental materialized view.

    Such a view allows no window, no aggregate over a struct and no filter on an aggregate.
    So each column is picked by one key that sorts as the window does (the microseconds since the year 1,
    the rank and the event id, as text), and DELETE rows stay.
    """
    picks = [
        f"{full_name_sql(export)} AS document_name"
        if column == "document_name"
        else render("incremental_pick", column=identifier(column), rank=RANK)
        for column in export.columns
    ]
    position = list(export.columns).index("document_name") + 1
    return "SELECT\n  " + ",\n  ".join(picks) + f"\nFROM {identifier(export.changelog)}\nGROUP BY {position}"
