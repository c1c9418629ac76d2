"""Defines the current table, which has each document's latest row so that queries spare the changelog.

The table holds DELETE rows too, or an older row that comes late would bring its document back. A view
hides them. The table is never replaced, which would drop its row access policies and policy tags.
"""

from firestore_relay.adapters.bigquery import Table
from firestore_relay.features.derived_tables.changes import (
    Appended,
    is_newer,
    kept_columns,
    named_in_full,
    refreshed_rows,
)
from firestore_relay.features.derived_tables.mapping import parsed_data
from firestore_relay.features.derived_tables.watermark import first_format
from firestore_relay.settings.model import Export, TableName
from firestore_relay.warehouse.latest import newest_rows_query
from firestore_relay.warehouse.scope import whole_table
from firestore_relay.warehouse.sqltext import (
    SqlFiles,
    column_list,
    identifier,
    labels_option,
    literal,
    render,
)
from firestore_relay.warehouse.views import DEFINITION_LABEL, View

_sql = SqlFiles(__package__)

OUR_LABEL = {DEFINITION_LABEL: "current"}


def current_view_name(export: Export) -> TableName:
    """Returns what users query."""
    return export.table_named("current")


def current_table_name(export: Export) -> TableName:
    """Returns the table beneath that view, which keeps the deleted documents' rows too."""
    return export.table_named("raw_current")


def is_ours(table: Table) -> bool:
    """Returns whether we made what has the current table's name."""
    return OUR_LABEL.items() <= table.labels.items() or bool(first_format(table))


def changes_query(export: Export, changelog: Table, appended: Appended | None) -> str:
    """Selects each document's latest row among the appended ones, or else among all. DELETE rows count."""
    rows = named_in_full(export, appended.rows(changelog) if appended else whole_table(changelog))
    newest = newest_rows_query(rows, kept_columns(changelog), refreshed_rows(export))
    return f"SELECT {_select_list(changelog)}\nFROM (\n{newest}\n)"


def _select_list(changelog: Table) -> str:
    names = kept_columns(changelog)
    return ", ".join(f"{parsed_data()} AS data" if n.lower() == "data" else identifier(n) for n in names)


class CurrentTable:
    """Writes the SQL that creates, fills and checks an export's current table."""

    def __init__(self, export: Export, changelog: Table) -> None:
        self.name = current_table_name(export)
        self.columns = kept_columns(changelog)
        self._export = export
        self._changelog = changelog

    @property
    def view(self) -> View:
        """Returns the view of the live documents."""
        rows = f"SELECT * FROM {identifier(self.name)}"
        query = render("live_rows", columns=column_list(self.columns), newest_rows=rows)
        return View(current_view_name(self._export), query)

    def create_statement(self) -> str:
        """Returns an empty table, which the first refresh fills."""
        options = [labels_option(OUR_LABEL)]
        if self._changelog.kms_key:
            options.append(f"kms_key_name = {literal(self._changelog.kms_key)}")
        rows = f"SELECT {_select_list(self._changelog)} FROM {whole_table(self._changelog)}"
        return _sql("create", table=identifier(self.name), options=", ".join(options), rows=rows)

    def merge_statement(self, changes: TableName, existing: Table, *, rebuild: bool) -> str:
        """Puts staged rows into the table. A row replaces only an older one, so a repeat does no harm.

        A rebuild replaces and deletes whatever the table holds of this export's documents.
        """
        names = {name.lower() for name in self.columns}
        assignments = [f"{name} = newest.{name}" for name in map(identifier, self.columns)]
        # A column that was dropped from the changelog keeps its tags, and loses its values.
        assignments += [
            f"{identifier(c.name)} = NULL" for c in existing.columns if c.name.lower() not in names
        ]
        return _sql(
            "rebuild" if rebuild else "merge",
            table=identifier(self.name),
            changes=identifier(changes),
            is_newer=is_newer("newest", "stored"),
            assignments=", ".join(assignments),
            columns=column_list(self.columns),
            values=column_list(self.columns, "newest."),
            ours=refreshed_rows(self._export, "stored"),
        )

    def differences_query(self, recent: str) -> str:
        """Selects the documents whose row is not their latest, but for those with a row in `recent`."""
        # The extension's imports have no event id, and a transform can make several rows of one event.
        # Such rows tie, so any of them may be the stored one.
        untied = "FALSE" if self._export.transform_url else "newest.event_id != ''"
        return _sql(
            "differences",
            newest=changes_query(self._export, self._changelog, None),
            table=identifier(self.name),
            ours=refreshed_rows(self._export),
            untied=untied,
            recent=named_in_full(self._export, recent),
        )
