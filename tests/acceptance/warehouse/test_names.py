"""Each command's treatment of rows that extension 0.2.0 to 0.2.2 named by their path alone."""

import json
import re
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.bigquery_rules import load
from tests.support.changelogs import select
from tests.support.documents import all_paths, put_all, rows, rows_for

LONG_AGO = datetime.now(UTC) - timedelta(100)
PARAMS = {
    "COLLECTION_PATH": "**",
    "TABLE_ID": "posts",
    "BACKUP_COLLECTION": "backups",
    "STATE_COLLECTION": "state",
    "PERSON_DATA": "users/{uid}, orders.userId",
    "RETENTION_DAYS": "30",
}


@pytest.fixture
def services(db, bq, queue, configure, cli):
    services = configure(**PARAMS)
    cli("provision")
    return services


def full(services, path, before, after, day):
    return rows_for(services, path, before, after, time=LONG_AGO + timedelta(day)).rows[0]


def bare(services, path, before, after, day=0):
    row = full(services, path, before, after, day) | {"document_name": path}
    return {column: value for column, value in row.items() if column != "collection"}


def stored(bq):
    return [
        (row["document_name"].split("/documents/")[-1], row["data"]) for row in rows(bq, order="timestamp")
    ]


def test_they_are_their_documents_rows(services, configure, cli, db, bq):
    secret, order = {"password": "x"}, {"userId": "ada"}
    put_all(db, {"users/bob": {}, "users/cem": {}})
    history = [
        bare(services, "users/ada", None, {}),
        bare(services, "orders/1", None, order),
        full(services, "orders/1", order, None, 1),
        full(services, "users/bob", None, {"n": 1}, 2),
        bare(services, "users/bob", {"n": 1}, secret, 3),
        bare(services, "users/gone", None, {}, 4),
    ]
    load(bq, services.settings.exports["default"].changelog, history)
    for path in ("users/ada", "users/cem"):
        backup = {"insertId": path, "json": bare(services, path, None, secret, 5)}
        db.document(f"backups/{path[6:]}").set(backup)

    assert json.loads(cli("erase", "--person", "ada", "--yes", "--json").stdout)["state"] == "erased"
    assert all_paths(db, "backups") == ["backups/cem"]
    configure(EXCLUDE_FIELDS="users:password")
    cli("redact", "--yes")
    cli("recover")
    cli("prune")
    assert stored(bq) == [("users/bob", "{}"), ("users/gone", "{}"), ("users/cem", "{}")]

    report = json.loads(cli("verify", "--settle", 0, "--repair", "--json").stdout)["exports"]["default"]
    assert report["documents"] == {"missing": [], "stale": [], "orphaned": ["users/gone"]}
    assert [row["document_id"] for row in rows(bq, "posts_raw_latest")] == ["bob", "cem"]


def test_in_a_shared_changelog_they_are_named_until_the_printed_statement_has_run(
    services, configure, cli, bq
):
    services = configure(OTHER_SOURCES="demo-other/(default)")
    history = [bare(services, "users/ada", {"password": "x"}, None)]
    load(bq, services.settings.exports["default"].changelog, history)
    configure(EXCLUDE_FIELDS="password")

    for command in ("erase users/ada --yes", "erase --person ada --yes", "redact --yes", "prune", "verify"):
        output = cli(*command.split(), status=1).output
        assert "names no database" in output
    assert rows(bq)[0]["old_data"] == '{"password":"x"}'

    bq.query_and_wait(re.search(r"UPDATE .*?;", output)[0])
    cli("erase", "--resume")
    assert rows(bq) == []


def test_log_and_the_derived_tables_join_both_spellings(services, configure, cli, bq):
    history = [
        bare(services, "users/gone", None, {"n": 1}),
        full(services, "users/gone", {"n": 1}, None, 1),
        full(services, "users/bob", None, {"n": 1}, 0),
        bare(services, "users/bob", {"n": 1}, {"n": 2}, 1),
    ]
    load(bq, services.settings.exports["default"].changelog, history)
    configure(CURRENT_TABLE="true", TYPED_DATASET="app")

    cli("refresh")

    assert [(row["_id"], row["n"]) for row in select(bq, "app.users")] == [("bob", 2)]
    assert [row["operation"] for row in rows(bq, "posts_raw_current")] == ["UPDATE", "DELETE"]
    assert re.findall("CREATE|UPDATE", cli("log", "users/bob").stdout) == ["UPDATE", "CREATE"]
