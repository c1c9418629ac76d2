"""Runs local-bigquery in memory. A script for that package's own Python, so it imports nothing of ours.

It replaces private parts of the pinned version. As shipped, that keeps each project in a DuckLake on disk,
where looking a table up takes 10 ms and an insert 14, and it does dozens of look-ups for each statement.
The modules in the folder bigquery/ add what it lacks of BigQuery, and correct what it mistranslates.
"""

# mypy: disable-error-code="import-not-found, untyped-decorator"
import gc
import importlib
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import duckdb
import uvicorn
from local_bigquery import app
from local_bigquery.engine import database
from local_bigquery.jobs import runner
from local_bigquery.settings import settings

_fetch, _objects, _submit = database.fetch, database.objects, runner.submit
_known_tables: set[tuple[str, ...]] = set()
_submitting = threading.Lock()
# Its questions about one table's columns, and a source for their answers that does not list all tables.
_ALL_COLUMNS = "duckdb_columns() WHERE database_name = ? AND schema_name = ? AND table_name = ? AND"
_OWN_COLUMNS = '(SELECT name AS column_name, NOT "notnull" AS is_nullable FROM pragma_table_info(?)) WHERE'


def _attach(connection: duckdb.DuckDBPyConnection, project: str) -> None:
    connection.execute(f"ATTACH IF NOT EXISTS ':memory:' AS {database.quote(project)}")
    database._attached.add(project)


def _fetch_directly(sql: str, values: Any = None) -> Any:
    if _ALL_COLUMNS not in sql:
        return _fetch(sql, values)
    try:
        return _fetch(sql.replace(_ALL_COLUMNS, _OWN_COLUMNS), [database.quote(*values[:3]), *values[3:]])
    except duckdb.Error:
        return _fetch(sql, values)


def _objects_directly(*ids: str) -> Any:
    """Looks up a result or a known table without listing all tables. A view has no rowid, and so fails."""
    is_query_result = len(ids) == 3 and ids[:2] == ("emulator", "_results")
    if is_query_result or ids in _known_tables:
        with suppress(duckdb.Error):
            ((rows,),) = _fetch(f"SELECT count(rowid) FROM {database.quote(*ids)}")
            return [(ids[2], "TABLE", rows)]
        _known_tables.discard(ids)
    found = _objects(*ids)
    if found and found[0][:2] == (*ids[2:], "TABLE"):
        _known_tables.add(ids)
    return found


def _submit_alone(*arguments: Any, **options: Any) -> Any:
    """Submits one job at a time. Otherwise two jobs with one id could both find it free."""
    with _submitting:
        return _submit(*arguments, **options)


@app.delete("/results")
def forget_results() -> None:
    """Drops all past results and appended rows, since each hidden table slows every look-up a little."""
    database.execute("DROP SCHEMA emulator._results CASCADE; CREATE SCHEMA emulator._results")
    importlib.import_module("appends").forget()


def main() -> None:
    """Serves, with the options in the variables that local-bigquery documents."""
    # DuckDB would search the disk for it again at each parameter.
    sys.modules["pandas"] = None  # type: ignore[assignment]
    database._attach, database.projects = _attach, lambda: sorted(database._attached)
    database.fetch, database.objects = _fetch_directly, _objects_directly
    runner.submit = _submit_alone
    database.execute(f"DETACH emulator; ATTACH ':memory:' AS emulator; {database.EMULATOR_SCHEMA}")
    database.execute("SET threads = 1")
    database.execute("SET temp_directory = ?", [str(settings.data_dir / "spilled")])
    sys.path.append(str(Path(__file__).with_name("bigquery")))
    for name in ("appends", "json_functions", "pages", "records", "schemas"):
        importlib.import_module(name).install()
    # Each statement's syntax tree would otherwise start the garbage collector several times.
    gc.freeze()
    gc.set_threshold(50_000)
    uvicorn.run(app, host=settings.bigquery_host, port=settings.bigquery_port, access_log=False)


if __name__ == "__main__":
    main()
