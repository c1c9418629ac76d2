"""Adds APPENDS to local BigQuery, for changelogs.

Each row that enters a changelog is copied to a hidden table, with the time. As in BigQuery, APPENDS then
still gives a row that was deleted or changed since. TRUNCATE empties the copy too, so that tests start clean.
"""

# mypy: disable-error-code="import-not-found"
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import sqlglot
from local_bigquery.catalog import metadata, tabledata, tables
from local_bigquery.engine import database
from local_bigquery.errors import BigQueryError
from local_bigquery.jobs import load, query, runner
from local_bigquery.models import Table
from local_bigquery.sql import dialect, rules
from sqlglot import exp

_CHANGELOG = "_raw_changelog"
_SCHEMA = "_appends"
_writing = threading.RLock()
_copied_columns: dict[str, list[str]] = {}  # By the name of the copy.


def install() -> None:
    """Hooks into the parser, and into each way in which rows enter a table."""
    database.execute(f"CREATE SCHEMA emulator.{_SCHEMA}")
    dialect.BigQueryDialect.Parser.FUNCTION_PARSERS["APPENDS"] = dialect._table_function("APPENDS")
    rules.NODE_RULES.insert(0, _read_copy)
    tabledata.insert_all = _recording(tabledata.insert_all, lambda *ids: ids[:3])
    runner.HANDLERS["load"] = _recording(
        load.run, lambda _, config, __: tables.reference(config.destinationTable)
    )
    query._run = _recording(query._run, _written_by)


def forget() -> None:
    """Drops the copies of all changelogs."""
    with _writing:
        database.execute(f"DROP SCHEMA emulator.{_SCHEMA} CASCADE; CREATE SCHEMA emulator.{_SCHEMA}")
        _copied_columns.clear()


def _written_by(_: object, tree: Any, context: Any, *__: object) -> tuple[str, ...] | None:
    if isinstance(tree, exp.TruncateTable) and (copy := _copy_of(query._target(tree, context))):
        database.execute(f"DROP TABLE IF EXISTS {copy}")
        _copied_columns.pop(copy, None)
    return query._target(tree, context) if isinstance(tree, exp.Insert | exp.Merge) else None


def _recording(write: Callable[..., Any], target: Callable[..., Any]) -> Callable[..., Any]:
    def recorded(*arguments: Any) -> Any:
        ids = target(*arguments)
        if not (copy := ids and _copy_of(ids)):
            return write(*arguments)
        with _new_rows_copied(tables.name(*ids), copy):
            return write(*arguments)

    return recorded


def _copy_of(ids: tuple[str, ...]) -> str | None:
    """Names the hidden table of a changelog. One that is created anew gets a new one."""
    stored = ids[-1].endswith(_CHANGELOG) and metadata.load(Table, *ids)
    if not (stored and stored.schema_):
        return None
    return str(database.quote("emulator", _SCHEMA, f"{'.'.join(ids)}@{stored.creationTime}"))


@contextmanager
def _new_rows_copied(table: str, copy: str) -> Iterator[None]:
    with _writing:
        ((last,),) = database.fetch(f"SELECT coalesce(max(rowid), -1) FROM {table}")
        yield
        _follow_columns(table, copy)
        database.execute(f"INSERT INTO {copy} BY NAME {_stamped(table)} WHERE rowid > {last}")


def _stamped(table: str) -> str:
    return f"SELECT *, 'INSERT' AS _CHANGE_TYPE, now() AS _CHANGE_TIMESTAMP FROM {table}"


def _follow_columns(table: str, copy: str) -> None:
    with database.cursor() as cursor:
        columns = cursor.sql(f"SELECT * FROM {table}").columns
    if _copied_columns.get(copy) != columns:
        older = f" UNION ALL BY NAME SELECT * FROM {copy}" if copy in _copied_columns else ""
        database.execute(f"CREATE OR REPLACE TABLE {copy} AS {_stamped(table)} WHERE false{older}")
        _copied_columns[copy] = columns


def _read_copy(node: Any, context: object) -> Any:
    if not (isinstance(node, exp.Table) and isinstance(node.this, exp.Anonymous)):
        return node
    if node.this.name.upper() != "APPENDS":
        return node
    table, *bounds = node.this.expressions
    ids = table.catalog, table.db, table.name
    if not (copy := _copy_of(ids)):
        raise BigQueryError("invalidQuery", f"Local BigQuery has APPENDS only for tables named *{_CHANGELOG}")
    with _writing:
        _follow_columns(tables.name(*ids), copy)
    rows = sqlglot.parse_one(f"SELECT * FROM {copy}", dialect="duckdb")
    for comparison, bound in zip((exp.GTE, exp.LT), bounds, strict=False):
        if not isinstance(bound, exp.Null):
            rows = rows.where(comparison(this=exp.column("_CHANGE_TIMESTAMP"), expression=bound))
    return exp.Subquery(this=rows, alias=node.args.get("alias"))
