"""Remembers what local BigQuery looks up about tables. As shipped, it asks DuckDB dozens of times a query.

Every statement passes through `_Cursor`, which forgets the answers that the statement may have changed.
"""

# mypy: disable-error-code="import-not-found"
import functools
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import duckdb
from local_bigquery.catalog import datasets, tables
from local_bigquery.engine import database

_RESULTS = ("emulator", "_results")
# These statements change no table of the user's: they read, or write only temporary and hidden tables.
_CHANGES_NOTHING = re.compile(
    r"""(SELECT|USE|BEGIN|CREATE\ OR\ REPLACE\ TEMP(ORARY)?\ TABLE|DROP\ TABLE\ IF\ EXISTS\ temp)\b
    |(DELETE\ FROM|INSERT\ INTO|CREATE\ OR\ REPLACE\ TABLE)\ "?emulator"?\.""",
    re.VERBOSE,
)
_CHANGES_ROWS = re.compile(r"(INSERT|UPDATE|DELETE|TRUNCATE|COMMIT|ROLLBACK)\b")
# local-bigquery has two queries with this text: for a table's required columns, and for one column by name.
_ABOUT_COLUMNS = "duckdb_columns() WHERE database_name = ? AND schema_name = ? AND table_name = ? AND"

# "shapes" caches which datasets, tables and columns exist, and "sizes" the numbers of rows. A cache is
# cleared by replacing its dict, so that a look-up that overlaps a change stores its answer in the old one.
_answers: dict[str, dict[Any, Any]] = {"shapes": {}, "sizes": {}}
_fetch, _list_objects = database.fetch, database.objects


def install() -> None:
    """Wraps the connection and the look-ups."""
    connection = _Cursor(database.connection())
    database.connection = lambda: connection
    database.fetch, database.objects = _fetch_directly, _objects
    datasets.exists = _remembered("shapes", datasets.exists)
    tables.columns = _remembered("shapes", tables.columns)


class _Cursor:
    def __init__(self, cursor: duckdb.DuckDBPyConnection) -> None:
        self._cursor = cursor

    def __getattr__(self, name: str) -> Any:
        return getattr(self._cursor, name)

    def cursor(self) -> "_Cursor":
        return _Cursor(self._cursor.cursor())

    def execute(self, sql: str, values: Any = None) -> Any:
        try:
            return self._cursor.execute(sql, values)
        finally:
            if not _CHANGES_NOTHING.match(sql):
                _answers["sizes"] = {}
                if not _CHANGES_ROWS.match(sql):
                    _answers["shapes"] = {}


def _remembered(kind: str, look_up: Callable[..., Any]) -> Callable[..., Any]:
    def remembered(*arguments: Any) -> Any:
        answers, key = _answers[kind], (look_up, arguments)
        if key not in answers:
            answers[key] = look_up(*arguments)
        return answers[key]

    return remembered


def _fetch_directly(sql: str, values: Any = None) -> Any:
    if _ABOUT_COLUMNS not in sql:
        return _fetch(sql, values)
    columns, wanted = _columns(*values[:3]), values[3:]
    return [(name,) for name, required in columns if (name in wanted if wanted else required)]


@functools.partial(_remembered, "shapes")
def _columns(project: str, dataset: str, table: str) -> Any:
    """Returns each column's name and whether it is required. Views and results have none that matter."""
    if (project, dataset) == _RESULTS or _kinds(project, dataset).get(table) != "TABLE":
        return []
    name = database.quote(project, dataset, table)
    with suppress(duckdb.CatalogException):
        return _fetch('SELECT name, "notnull" FROM pragma_table_info(?)', [name])
    return []


def _objects(project: str, dataset: str, table: str | None = None) -> list[tuple[str, str, int]]:
    """Returns a table's or view's name, kind and number of rows. A dataset's listing needs no numbers."""
    if table is None:
        return [(name, kind, 0) for name, kind in _kinds(project, dataset).items()]
    kind = "TABLE" if (project, dataset) == _RESULTS else _kinds(project, dataset).get(table)
    with suppress(duckdb.CatalogException):
        return [(table, kind, _count(project, dataset, table) if kind == "TABLE" else 0)] if kind else []
    return []


@functools.partial(_remembered, "shapes")
def _kinds(project: str, dataset: str) -> dict[str, str]:
    return {name: kind for name, kind, _ in _list_objects(project, dataset)}


@functools.partial(_remembered, "sizes")
def _count(*ids: str) -> int:
    return int(_fetch(f"SELECT count(*) FROM {database.quote(*ids)}")[0][0])
