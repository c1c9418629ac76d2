"""`redact` and `erase` reach what a killed refresh or restore has left, and the tables of tables.yml."""

import signal
import subprocess
import sys
from datetime import UTC, datetime, timedelta

from firestore_relay.features.derived_tables import locks
from tests.support.bigquery_rules import load
from tests.support.documents import put_all, rows_for

KILLED_BEFORE_IT_TIDIES = """
import signal
from firestore_relay.__main__ import main
from firestore_relay.adapters.bigquery import BigQuery
BigQuery.delete_table = lambda *_: signal.raise_signal(signal.SIGKILL)
main()
"""
TABLES = "users: {table: people, keep_deleted: true, fields: {ssn: {type: string, column: tax_number}}}"


def tables_with(bq, word):
    found = (table for dataset in bq.list_datasets() for table in bq.list_tables(dataset.dataset_id))
    names = (f"{table.dataset_id}.{table.table_id}" for table in found)
    return [name for name in names if word in str(list(bq.query_and_wait(f"SELECT * FROM {name}")))]


def test_no_table_keeps_a_value(whole_database, configure, cli, redact, erase, db, bq, tmp_path, monkeypatch):
    (tmp_path / "tables.yml").write_text(TABLES)
    services = configure(TYPED_DATASET="app", PERSON_DATA="users/{uid}")
    earlier, bob = datetime.now(UTC) - timedelta(hours=3), {"ssn": "secret", "n": 1}
    put_all(db, {"users/bob": bob | {"n": 2}})
    events = [("users/adam", None, bob), ("users/adam", bob, None), ("users/bob", None, bob)]
    stored = [rows_for(services, *each, time=earlier + timedelta(0, n)) for n, each in enumerate(events)]
    stored.append(rows_for(services, "users/bob", bob, bob | {"n": 2}))
    load(bq, services.settings.exports["default"].changelog, [each.rows[0] for each in stored])
    cli("refresh")

    to = (earlier + timedelta(hours=1)).isoformat()
    for command in (["refresh", "--rebuild"], ["restore", "users", "--to", to]):
        done = subprocess.run([sys.executable, "-c", KILLED_BEFORE_IT_TIDIES, *command], check=False)
        assert done.returncode == -signal.SIGKILL
    assert sum("_staging_" in name for name in tables_with(bq, "secret")) >= 2
    monkeypatch.setattr(locks, "LIFETIME", timedelta(seconds=4))

    assert erase("--person", "adam")["state"] == "erased"
    assert tables_with(bq, "adam") == []

    configure(EXCLUDE_FIELDS="people:tax_number")
    assert "Did you mean users:ssn?" in cli("hiding", status=1).stdout
    configure(EXCLUDE_FIELDS="users:ssn")
    assert redact()["state"] == "redacted"
    assert tables_with(bq, "secret") == []
