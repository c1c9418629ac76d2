"""Writes the statements that fill and check one typed table, and the queries of its views."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime

from firestore_relay.adapters.bigquery import Table
from firestore_relay.features.derived_tables.column_types import TYPES
from firestore_relay.features.derived_tables.mapping import parsed_data
from firestore_relay.features.derived_tables.typed import names
from firestore_relay.features.derived_tables.typed.model import DELETED_AT, ArrayView, TypedField, TypedTable
from firestore_relay.features.derived_tables.typed.projection import MEMBER, Projection, document_value
from firestore_relay.features.derived_tables.typed.versions import HINTS, CollectionSet, changelog_rows_query
from firestore_relay.settings.model import Export, TableName
from firestore_relay.warehouse.latest import newest_rows_query
from firestore_relay.warehouse.scope import whole_table
from firestore_relay.warehouse.sqltext import SqlFiles, column_list, identifier, timestamp
from firestore_relay.warehouse.versions import valid_periods_query

_sql = SqlFiles(__package__)

_IDENTITY = {
    "_id": "REGEXP_EXTRACT(document_path, '[^/]*$')",
    "_path": "document_path",
    "_parent_id": "REGEXP_EXTRACT(document_path, '([^/]+)/[^/]*/[^/]*$')",
    "_parent_path": "REGEXP_EXTRACT(document_path, '(?s)^(.+)/[^/]*/[^/]*$')",
}


def staged_rows(documents: TableName, chosen: CollectionSet) -> str:
    """Returns what follows FROM to read one table's share of the staged documents."""
    return f"(SELECT * FROM {identifier(documents)} WHERE {chosen.test()})"


class TableStatements:
    """Writes the statements that merge staged documents into one typed table, or compare the two."""

    def __init__(
        self, table: TypedTable, existing: Table, documents: str, versions: str | None, *, has_hints: bool
    ) -> None:
        """Takes `versions` to tell which documents are deleted now. Without it, `documents` must tell."""
        self._table, self._name = table, identifier(existing.name)
        self._documents, self._versions = documents, versions or documents
        projection = Projection(table.fields, document_value(has_hints=has_hints))
        self._columns = {
            **_IDENTITY,
            "_updated_at": "`timestamp`",
            "_synced_at": "CURRENT_TIMESTAMP()",
            **({DELETED_AT: "deleted_at"} if table.rule.keep_deleted else {}),
            **{str(field.column): projection.column(field) for field in table.columns},
        }
        # In GoogleSQL a table's alias hides a column of the same name.
        taken = {column.name.lower() for column in existing.columns}
        self._aliases = {alias: names.unused(alias, taken) for alias in ("stored", "newest")}

    def merge(self, blocks: Collection[datetime] | None, since: datetime) -> str:
        """Writes the staged documents.

        With `blocks`, their present rows were written at one of those times or after `since`. The table is
        clustered by that time, so the statement is not billed for the rest.
        """
        time = f"{self._aliases['stored']}.`_synced_at`"
        tests = [f"{time} >= {timestamp(since)}"]
        if blocks:
            tests.append(f"{time} IN ({', '.join(map(timestamp, sorted(blocks)))})")
        on_deletion = "DELETE"
        if self._table.rule.keep_deleted:
            on_deletion = f"UPDATE SET {self._assignments([DELETED_AT, '_synced_at'])}"
        return self._merge(self.rows(), "TRUE" if blocks is None else f"({' OR '.join(tests)})", on_deletion)

    def written_at(self, condition: str) -> str:
        """Counts the staged documents' present rows by `_synced_at`. It reads only two columns."""
        staged = f"SELECT document_path FROM {self._documents}"
        rows = f"SELECT `_path`, `_synced_at` FROM {self._name} WHERE `_synced_at` {condition}"
        counted = "`_synced_at` AS written, COUNT(*) AS found"
        return f"SELECT {counted} FROM ({rows}) WHERE `_path` IN ({staged}) GROUP BY 1"

    def rebuild(self) -> str:
        """Makes the table equal to the staged documents, and writes only the rows that differ."""
        return self._merge(self._differences("TRUE"), "TRUE", "DELETE")

    def delete_repeats(self) -> str:
        """Prepares a rebuild, whose MERGE cannot remove one of two rows that somebody gave the same path."""
        return f"DELETE FROM {self._name} WHERE `_path` IS NULL OR `_path` IN ({self._repeated()})"

    def count_differences(self) -> str:
        """Counts the documents that are not pending and have a wrong row, none, or several."""
        counts = "TRUE"
        if self._table.rule.keep_deleted:  # RETENTION_DAYS prunes a deleted document's last version.
            stored, newest = self._aliases.values()
            deleted = f"SELECT document_path FROM {self._documents} WHERE operation = 'DELETE'"
            is_kept = f"{stored}.{identifier(DELETED_AT)} IS NOT NULL AND {stored}.`_path` IN ({deleted})"
            counts = f"({newest}.`_path` IS NULL AND {is_kept}) IS NOT TRUE"
        return _sql(
            "count_differences",
            differences=self._differences(counts),
            repeated=self._repeated(),
            documents=self._documents,
        )

    def rows(self) -> str:
        """Selects the staged documents as rows of the table. A first column marks the deletions."""
        source = self._documents
        if self._table.rule.keep_deleted:
            columns = ("document_path", "timestamp", "operation")
            latest = newest_rows_query(self._versions, columns, document="document_path")
            source = f"(\n{_sql('with_deletions', documents=source, latest=latest)}\n)"
        return _select({"_change_is_deletion": "operation = 'DELETE'", **self._columns}, source)

    def _merge(self, rows: str, blocks: str, on_deletion: str) -> str:
        return _sql(
            "merge",
            table=self._name,
            rows=rows,
            blocks=blocks,
            on_deletion=on_deletion,
            assignments=self._assignments(self._columns),
            columns=column_list(self._columns),
            values=column_list(self._columns, f"{self._aliases['newest']}."),
            **self._aliases,
        )

    def _assignments(self, columns: Iterable[str]) -> str:
        return ", ".join(f"{name} = {self._aliases['newest']}.{name}" for name in map(identifier, columns))

    def _repeated(self) -> str:
        return f"SELECT `_path` FROM {self._name} GROUP BY `_path` HAVING COUNT(*) > 1"

    def _differences(self, counts: str) -> str:
        types = {field.column: field.type for field in self._table.columns}
        compared = [name for name in self._columns if name != "_synced_at"]
        stored, wanted = (
            ", ".join(_comparable(f"{alias}.{identifier(name)}", types.get(name)) for name in compared)
            for alias in self._aliases.values()
        )
        parts = {"stored_values": stored, "wanted_values": wanted, "counts": counts, **self._aliases}
        return _sql("differences", rows=self.rows(), table=self._name, **parts)


def _comparable(column: str, field_type: str | None) -> str:
    """Returns a column in a form that TO_JSON_STRING takes."""
    if field_type == "geopoint":
        return f"ST_ASTEXT({column})"
    if field_type == "geopoint_array":
        points = f"UNNEST({column}) AS _change_point WITH OFFSET AS _change_place"
        return f"ARRAY(SELECT ST_ASTEXT(_change_point) FROM {points} ORDER BY _change_place)"
    return f"IFNULL({column}, [])" if field_type and TYPES[field_type].repeated else column


def members_of(table: TypedTable, name: TableName, array: ArrayView) -> str:
    """Returns what follows FROM to read one row for each member of an array that the table holds."""
    column = next(each.column for each in table.columns if each.path == array.path and each.takes("array"))
    columns = {"document_id": "`_id`", "document_path": "`_path`", "members": identifier(column)}
    if table.rule.keep_deleted:
        columns["deleted_at"] = identifier(DELETED_AT)
    members = f"UNNEST(JSON_QUERY_ARRAY(members)) AS {MEMBER.json} WITH OFFSET AS item_index"
    return f"({_select(columns, identifier(name))}) CROSS JOIN {members}"


def array_view_query(table: TypedTable, name: TableName, array: ArrayView) -> str:
    """Selects a row for each member. It reads the table, whose policies therefore hold for the view."""
    columns = {"_parent_id": "document_id", "_parent_path": "document_path", "_index": "item_index"}
    if table.rule.keep_deleted:
        columns[DELETED_AT] = "deleted_at"
    projection = Projection(array.fields, MEMBER)
    columns |= {field.column: projection.column(field) for field in array.fields if field.column}
    return _select(columns, members_of(table, name, array))


def history_view_query(
    table: TypedTable, shown: Sequence[TypedField], hidden: Collection[str], export: Export, changelog: Table
) -> str:
    """Selects each version of the table's documents from the changelog, without the `hidden` columns."""
    rows = changelog_rows_query(export, changelog, whole_table(changelog), CollectionSet([table.collection]))
    others = "`timestamp`, operation, event_id, data, data_types"
    by_path = f"SELECT document_path AS document_name, {others} FROM ({rows})"
    periods = valid_periods_query(by_path, ("document_name", "data", "data_types"), has_types=True)
    parsed = {"document_path": "document_name", "data": parsed_data(), "hints": HINTS}
    versions = _select(parsed | {name: name for name in ("valid_from", "valid_to")}, f"(\n{periods}\n)")
    projection = Projection(table.fields, document_value(has_hints=changelog.has("data_types")))
    columns = {name: sql for name, sql in _IDENTITY.items() if name not in hidden}
    columns |= {"_valid_from": "valid_from", "_valid_to": "valid_to"}
    return _select(
        columns | {str(each.column): projection.column(each) for each in shown}, f"(\n{versions}\n)"
    )


def _select(columns: dict[str, str], source: str) -> str:
    selected = ",\n  ".join(f"{sql} AS {identifier(name)}" for name, sql in columns.items())
    return f"SELECT\n  {selected}\nFROM {source}"
