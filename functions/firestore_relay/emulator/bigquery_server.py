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
from pathlib import Path
from typing import Any

import duckdb
import uvicorn
from local_bigquery import app
from local_bigquery.engine import database
from local_bigquery.jobs import runner
from local_bigquery.settings import settings

_DAY = 24 * 60 * 60
_submit = runner.submit
_submitting = threading.Lock()


def _attach(connection: duckdb.DuckDBPyConnection, project: str) -> None:
    connection.execute(f"ATTACH IF NOT EXISTS ':memory:' AS {database.quote(project)}")
    database._attached.add(project)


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
    runner.submit = _submit_alone
    database.execute(f"DETACH emulator; ATTACH ':memory:' AS emulator; {database.EMULATOR_SCHEMA}")
    database.execute("SET threads = 1")
    database.execute("SET temp_directory = ?", [str(settings.data_dir / "spilled")])
    sys.path.append(str(Path(__file__).with_name("bigquery")))
    for name in ("appends", "catalog", "json_functions", "pages", "records", "schemas", "threads"):
        importlib.import_module(name).install()
    # Each statement's syntax tree would otherwise start the garbage collector several times.
    gc.freeze()
    gc.set_threshold(50_000)
    # Idle connections stay open, so that no request meets one that is just being closed.
    address = {"host": settings.bigquery_host, "port": settings.bigquery_port}
    uvicorn.run(app, **address, access_log=False, timeout_keep_alive=_DAY)


if __name__ == "__main__":
    main()
