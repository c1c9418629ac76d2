"""Defines the views of each schema file, and checks them against what BigQuery accepts."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from firestore_relay.adapters.bigquery import Table
from firestore_relay.features.derived_tables.current.table import current_view_name
from firestore_relay.features.derived_tables.mapping import MAX_VIEW_CHARACTERS, RESERVED_NAME, parsed_data
from firestore_relay.features.derived_tables.params import CURRENT_TABLE
from firestore_relay.features.derived_tables.views.collection import in_collection
from firestore_relay.features.derived_tables.views.model import (
    MAX_COLUMN_NAME,
    MAX_COLUMNS,
    MAX_VIEW_NAME_BYTES,
    Schema,
    SchemaError,
)
from firestore_relay.features.derived_tables.views.names import FIXED_COLUMNS, view_name
from firestore_relay.features.derived_tables.views.projection import ViewColumn, ViewProjection
from firestore_relay.features.derived_tables.views.styles import Style
from firestore_relay.settings.model import Export, TableName
from firestore_relay.settings.paths import Segment, Wildcard
from firestore_relay.warehouse.latest import live_documents_query
from firestore_relay.warehouse.names import changelog_rows
from firestore_relay.warehouse.sqltext import SqlFiles, column_list, identifier, literal
from firestore_relay.warehouse.views import Predecessor, View

_sql = SqlFiles(__package__)

SOURCE_COLUMNS = (*FIXED_COLUMNS, "data")


def typed_views(
    export: Export,
    schemas: Iterable[Schema],
    style_of: Callable[[Schema], Style] = lambda schema: Style(),
    changelog: Table | None = None,
) -> list[View]:
    """Returns all the files' views. Without `changelog`, they suit one as we would create it."""
    views = []
    owners: dict[TableName, Schema] = {}
    for schema in schemas:
        for view in _views(export, changelog or Table(export.changelog), schema, style_of(schema)):
            if (owner := owners.setdefault(view.name, schema)) is not schema:
                raise SchemaError(schema.file, f"{owner.file} also gives {view.name.table}. Rename one file.")
            _check_size(view, schema)
            views.append(view)
    return views


def view_names(export: Export, schema: Schema) -> list[TableName]:
    """Returns the names of one file's views."""
    kinds = _sources(export, Table(export.changelog), SOURCE_COLUMNS, None)
    return [view_name(export, schema.file, kind) for kind in kinds]


def _views(export: Export, changelog: Table, schema: Schema, style: Style) -> Iterator[View]:
    projection = ViewProjection(schema.fields, convert=style.convert)
    extras = _extras(export) if style.extra_columns else {}
    columns = _checked(projection.columns, schema, extras)
    fixed = [*map(identifier, FIXED_COLUMNS)]
    carried = {f"extra_{n}": name for n, name in enumerate(extras, 1)}
    read = [*SOURCE_COLUMNS, *(name for name in extras if name in export.columns)]
    # The views of fs-bq-schema-views.
    the_tools = Predecessor((export.changelog, export.latest), ("document_name", "timestamp", "operation"))
    for kind, rows in _sources(export, changelog, read, schema.collection).items():
        shown = [column for column in columns if kind == "changelog" or not column.changelog_only]
        named = {column.name: column.sql for column in shown} | {name: a for a, name in carried.items()}
        extracts = [*projection.extracts, *(f"{extras[name]} AS {a}" for a, name in carried.items())]
        query = _sql(
            "view",
            columns=",\n  ".join([*fixed, *(f"{sql} AS {identifier(name)}" for name, sql in named.items())]),
            extracts=",\n    ".join([*fixed, *extracts]),
            rows=rows,
            joins="\n".join(projection.joins),
        )
        described = dict.fromkeys([*FIXED_COLUMNS, *named]) | {c.name: c.description for c in shown}
        yield View(
            view_name(export, schema.file, kind),
            query,
            descriptions=described,
            labels=style.labels,
            takes_over=None if kind == "current" else the_tools,
        )


def _sources(
    export: Export, changelog: Table, columns: Sequence[str], collection: str | None
) -> dict[str, str]:
    """Returns what each kind of view reads. Its column `data` is JSON."""
    where = f" WHERE {in_collection(collection)}" if collection else ""
    others = column_list(name for name in columns if name != "data")
    parsed = f"SELECT {others}, {parsed_data()} AS data"
    live = live_documents_query(export, changelog, columns, in_collection(collection))
    sources = {
        "changelog": f"({parsed} FROM {changelog_rows(export, changelog)}{where})",
        "latest": f"({parsed} FROM (\n{live}\n))",
    }
    if export.get(CURRENT_TABLE):
        sources["current"] = f"(SELECT {others}, data FROM {identifier(current_view_name(export))}{where})"
    return sources


def _extras(export: Export) -> dict[str, str]:
    """Returns the SQL of --extra-columns. The wildcards come from the name, which every row has."""
    extras = {"event_id": "event_id"}
    segments = export.collection.segments
    for wildcard in export.collection.wildcards:
        pattern = "".join(_segment_pattern(each, captured=each == wildcard) for each in segments)
        extras[wildcard.name] = (
            f"REGEXP_EXTRACT(document_name, {literal(f'(?s)^(?:[^/]*/){{5}}{pattern}[^/]+$')})"
        )
    if export.partitioning and (column := export.partitioning.column) and column not in FIXED_COLUMNS:
        extras[column] = identifier(column)
    return extras


def _segment_pattern(segment: Segment, *, captured: bool) -> str:
    group = "(" if captured else "(?:"
    return f"(?:{group}.+)/)?" if isinstance(segment, Wildcard) and segment.many else f"{group}[^/]+)/"


def _checked(columns: Sequence[ViewColumn], schema: Schema, extras: Iterable[str]) -> list[ViewColumn]:
    """Returns the columns, without the aliases whose names cannot be had."""
    owners = dict.fromkeys(FIXED_COLUMNS, "the changelog")
    for name in extras:
        if problem := _name_problem(name, owners):
            raise SchemaError(schema.file, f"{problem}. Rename that wildcard of COLLECTION_PATH.")
        owners[name.lower()] = "--extra-columns"
    dropped = set()
    for column in sorted(columns, key=lambda column: column.alias):
        if not (problem := _name_problem(column.name, owners)):
            owners[column.name.lower()] = column.field.place.inside
        elif column.alias:
            dropped.add(column)
        else:
            raise SchemaError(
                column.field.place, f'{problem}. Give {column.field.name!r} another "column_name".'
            )
    if len(owners) > MAX_COLUMNS:
        raise SchemaError(
            schema.file, f"this gives {len(owners):,} columns, and the limit is {MAX_COLUMNS:,}. Split it."
        )
    return [column for column in columns if column not in dropped]


def _name_problem(name: str, owners: dict[str, str]) -> str | None:
    if owner := owners.get(name.lower()):
        return f"{owner} already gives the column {name} (BigQuery ignores case)"
    if reserved := RESERVED_NAME.match(name):
        return f"BigQuery reserves column names that start with {reserved[0]}"
    if len(name) > MAX_COLUMN_NAME:
        return f"a column name holds at most {MAX_COLUMN_NAME} characters"
    return None


def _check_size(view: View, schema: Schema) -> None:
    if len(view.query) > MAX_VIEW_CHARACTERS:
        raise SchemaError(
            schema.file,
            f"this gives {len(view.query):,} characters of SQL, and a view holds "
            f"{MAX_VIEW_CHARACTERS:,}. Split it.",
        )
    if len(view.name.table.encode()) > MAX_VIEW_NAME_BYTES:
        raise SchemaError(
            schema.file,
            f"a view's name holds at most {MAX_VIEW_NAME_BYTES:,} bytes. Shorten the file's name.",
        )
