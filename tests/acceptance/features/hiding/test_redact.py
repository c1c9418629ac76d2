"""`redact` makes stored rows what the trigger would write today."""

import json
import re
from datetime import UTC, datetime, timedelta

import pytest

from firestore_relay.adapters.bigquery import BigQuery
from firestore_relay.changelog.redaction import keyed_hash
from firestore_relay.features.hiding import upkeep
from firestore_relay.upkeep.run import run_upkeep
from firestore_relay.warehouse.hiding_history import hid_more_until
from firestore_relay.warehouse.results import into_table
from firestore_relay.warehouse.staging_tables import staging_name
from tests.support import changelogs, zetasql
from tests.support.bigquery_rules import BUFFERED, load
from tests.support.documents import all_paths, back_up, incompressible, put_all, rows, rows_for
from tests.support.jobs import Dispatcher
from tests.support.unordered_rows import first_row_twice

KEY = "the secret key"
HIDDEN = {"HASH_FIELDS": "email", "HASH_KEY": KEY, "EXCLUDE_FIELDS": "users:password"}
ADA = {"email": "ada@example.com", "password": b"secret", "score": 1.0}
EARLIER = datetime.now(UTC) - timedelta(hours=3)
CONTENTS = ("document_name", "data", "old_data", "data_types")


@pytest.fixture
def before(whole_database):
    """Gives the services of a deploy that hides nothing."""
    return whole_database


def changelog(services):
    return str(services.settings.exports["default"].changelog)


def row(services, path, old, new, minute=0):
    return rows_for(services, path, old, new, time=EARLIER + timedelta(minutes=minute)).rows[0]


def contents(found):
    """Only the trigger counts a row's hashes. For a redacted row, the changelog's labels tell of them."""
    return sorted(
        tuple(re.sub(r'"hashed":\d+,', "", each.get(column) or "") for column in CONTENTS) for each in found
    )


def emails(bq):
    return [json.loads(each["data"])["email"] for each in rows(bq)]


def hashed(value):
    return keyed_hash(KEY.encode(), value)


def test_every_store_ends_up_as_the_trigger_would_write_it(
    before, configure, redact, cli, db, bq, bigquery_proxy
):
    moved = ADA | {"email": "ada@example.org"}
    events = [
        ("users/ada", None, ADA),
        ("users/ada", ADA, moved),
        ("users/bob", ADA, None),
        ("notes/1", None, ADA),
    ]
    events += [events[0], ("notes/2", None, {"email": None})]
    put_all(db, {"users/ada": moved})
    load(bq, changelog(before), [row(before, *event, minute=n) for n, event in enumerate(events)])
    waiting = [("users/cem", None, ADA | {"photo": incompressible(1_000_000)}), ("users/dan", None, ADA)]
    for event in waiting:
        back_up(before, rows_for(before, *event))
    theirs = row(before, "users/eve", None, ADA)
    db.document("backups/of-the-extension").set({"insertId": "1", "json": theirs | {"create_time": None}})
    configure(CURRENT_TABLE="true")
    cli("refresh")
    after = configure(**HIDDEN)
    events.append(("users/fay", None, ADA))
    load(bq, changelog(after), [row(after, *events[-1])])
    stored = rows(bq)
    assert "predate the settings" in cli("status", status=1).stdout

    preview = redact("--dry-run")
    assert rows(bq) == stored
    bigquery_proxy.jobs.clear()
    receipt = redact()

    assert preview["redacted"] == receipt["redacted"] == {"backups": 3, changelog(after): 5}
    assert contents(rows(bq)) == contents(row(after, *event) for event in events)
    assert [each["event_id"] for each in rows(bq)] == [each["event_id"] for each in stored]
    tables = [changelogs.select(bq, table.reference) for table in bq.list_tables("firestore_export")]
    assert "@example" not in str(
        [tables, [db.document(path).get().to_dict() for path in all_paths(db, "backups")]]
    )
    assert KEY not in str(bigquery_proxy.jobs)
    copy = dict.fromkeys(["place", "row_key", *CONTENTS, "relay_key", "relay_load"], "STRING") | {
        "copies": "INT64"
    }
    ours = [sql for sql in bigquery_proxy.statements if "row_key" in sql]
    assert len(ours) == 3
    for sql in ours:
        staged = dict.fromkeys(re.findall(r"`([^`]+_(?:edits_\d+|copy))`", sql), copy)
        zetasql.check(sql, {changelog(after): after.settings.exports["default"].columns, **staged})

    cli("recover")
    assert receipt["state"] == "pending"  # The backups' tasks might have been queued.
    assert redact()["state"] == "redacted"
    assert "predate" not in cli("status", status=1).stdout  # upkeep has never run.
    events += [*waiting, ("users/eve", None, ADA)]
    assert contents(rows(bq)) == contents(row(after, *event) for event in events)


def test_typed_tables_follow_an_erasure_and_a_redaction(before, configure, redact, cli, db, bq):
    put_all(db, {"users/a": {}})
    load(
        bq,
        changelog(before),
        [row(before, "users/a", None, {"boss": "b"}), row(before, "users/c", None, ADA)],
    )
    configure(TYPED_DATASET="app", PERSON_DATA="users.boss")
    cli("refresh")

    cli("erase", "--person", "b", "--yes")
    assert [each["_id"] for each in changelogs.select(bq, "app.users")] == ["c"]
    configure(**HIDDEN)
    assert redact()["rebuilt"]

    (user,) = changelogs.select(bq, "app.users")
    assert (user["email"], user.get("password")) == (hashed(ADA["email"]), None)


def test_a_plain_value_that_looks_like_a_hash_is_hashed_once(before, configure, redact, db, bq):
    token, former = "ab" * 32, "cd" * 32
    put_all(db, {"users/a": {"email": token}, "users/b": {"email": token}})
    plain = [("users/a", token), ("users/b", former), ("users/b", token)]
    load(
        bq,
        changelog(before),
        [row(before, path, None, {"email": value}, n) for n, (path, value) in enumerate(plain)],
    )
    after = configure(**HIDDEN)
    load(bq, changelog(after), [row(after, "users/a", None, {"email": token}, 9)])

    assert redact(status=1)["unsure"] == ["users/b"]
    assert redact()["redacted"][changelog(after)] == 0
    assert emails(bq) == [hashed(token), hashed(token), former, hashed(token)]


def test_another_key_changes_nothing(before, configure, cli, db, bq):
    put_all(db, {"users/b": ADA})
    load(
        bq,
        changelog(before),
        [row(before, "users/a", None, ADA), row(configure(**HIDDEN), "users/b", None, ADA)],
    )

    configure(HASH_KEY="teh key")
    assert "gives none of the hashes" in cli("redact", "--yes", status=2).stderr
    configure(HASH_KEY=KEY)
    cli("provision")
    configure(HASH_KEY="teh key")
    assert "not the key" in cli("redact", "--yes", status=2).stderr
    assert "--yes" in cli("redact", status=2).stderr
    assert emails(bq) == [ADA["email"], hashed(ADA["email"])]


def test_upkeep_finishes_fresh_rows(before, configure, redact, cli, queue, bq, bigquery_proxy, monkeypatch):
    load(bq, changelog(before), [row(before, "users/a", None, ADA), row(before, "users/b", None, ADA, 179)])
    after = configure(**HIDDEN, VERIFY_EVERY="NONE")

    def buffer(job):
        sql = job.get("query", {}).get("query", "")
        return ("invalidQuery", BUFFERED) if sql.startswith("UPDATE") and "`timestamp` <" not in sql else None

    bigquery_proxy.job_rule = buffer
    receipt = redact()
    assert (receipt["state"], receipt["pending"]) == ("pending", {changelog(after): 1})
    assert "until upkeep repeats redact" in cli("status", status=1).stdout

    bigquery_proxy.job_rule = lambda job: None
    monkeypatch.setattr(upkeep, "BUFFERED", timedelta(milliseconds=1))
    assert run_upkeep(after)["failed"] == {}
    Dispatcher(after, queue).drain()
    assert emails(bq) == [hashed(ADA["email"])] * 2
    assert "predate" not in cli("status").stdout


def test_a_job_that_is_cut_off_loses_no_row_and_undoes_no_erasure(
    before, configure, redact, cli, queue, db, bq
):
    put_all(db, {"users/a": {"email": "new"}})
    stored = [row(before, "users/a", ADA, {"email": "new"}, 200), row(before, "users/b", None, ADA)]
    load(bq, changelog(before), stored)
    after = configure(**HIDDEN, PERSON_DATA="users.email")
    cli("redact", "--yes", "--remote", "--detach")
    dispatcher = Dispatcher(after, queue)
    while not any("_edits_" in table.table_id for table in bq.list_tables("firestore_export")):
        assert dispatcher.wave()
    assert contents(rows(bq)) == contents(stored)

    cli("erase", "--person", ADA["email"], "--yes")
    dispatcher.drain()

    assert [(each["document_id"], each["old_data"]) for each in rows(bq)] == [("a", None)]
    assert "until upkeep repeats redact" in cli("status", status=1).stdout
    redact()
    assert emails(bq) == [hashed("new")]


def test_status_knows_whether_rows_predate_the_settings(db, bq, configure, cli):
    def predate(status):
        return json.loads(cli("status", "--json", status=status).stdout)["exports"]["default"]["hiding"][
            "rows_predate_settings"
        ]

    configure(COLLECTION_PATH="posts", STATE_COLLECTION="state", EXCLUDE_FIELDS="a")
    cli("provision")
    assert predate(0) is False

    configure(EXCLUDE_FIELDS="a, b")
    assert predate(1) is True
    cli("provision")
    assert predate(1) is True
    cli("redact", "--yes")
    assert predate(0) is False

    services = configure(EXCLUDE_FIELDS="b")
    cli("hiding", "--accept")
    table = services.bigquery_in(services.settings.project).table(
        services.settings.exports["default"].changelog
    )
    assert datetime.now(UTC) - hid_more_until(table) < timedelta(minutes=1)


def test_no_staging_table_keeps_a_value_whoever_made_it(before, configure, redact, cli, bq):
    export = before.settings.exports["default"]
    bigquery = before.bigquery(export)
    load(bq, export.changelog, [row(before, "users/a", None, ADA)])
    left_over = {
        "waiting": "*",
        "restore_1_plan": "document_name, data AS then_data",
        "with_neighbours": "*, data AS previous_data",
        "parsed": "* REPLACE (PARSE_JSON(data) AS data)",
        "nameless": "data AS anything",
    }
    for name, columns in left_over.items():
        query = f"SELECT {columns} FROM `{export.changelog}`"
        bq.query_and_wait(into_table(bigquery, export, staging_name(export, name), query))
    elsewhere = export.table._replace(table="any_name")
    bq.query_and_wait(into_table(bigquery, export, elsewhere, query))
    bq.query_and_wait(f"CREATE TABLE `{staging_name(export, 'of_the_user')}` AS {query}")
    configure(**HIDDEN)

    preview, receipt = redact("--dry-run"), redact()

    dropped = [str(elsewhere), *sorted(str(staging_name(export, name)) for name in list(left_over)[1:])]
    assert (preview["dropped"], receipt["dropped"], receipt["state"]) == (dropped, dropped, "redacted")
    tables = {
        each.table_id: changelogs.select(bq, each.reference) for each in bq.list_tables("firestore_export")
    }
    assert [name for name in tables if "@example" in str(tables[name])] == ["posts_staging_of_the_user"]
    assert len(tables["posts_staging_waiting"]) == 1

    bq.query_and_wait(into_table(bigquery, export, elsewhere, query))
    cli("erase", "users/a", "--yes")
    assert "any_name" not in [each.table_id for each in bq.list_tables("firestore_export")]


def test_a_row_that_the_slices_passed_over_is_noticed(before, configure, redact, cli, bq, monkeypatch):
    load(bq, changelog(before), [row(before, f"users/{name}", None, ADA) for name in "abc"])
    configure(**HIDDEN)

    with monkeypatch.context() as patch:
        patch.setattr(BigQuery, "rows", first_row_twice(BigQuery.rows, "_copy"))
        receipt = redact()

    assert (receipt["state"], receipt["read"], emails(bq).count(ADA["email"])) == ("pending", 3, 1)
    assert "predate" in cli("status", status=1).stdout
    assert redact()["state"] == "redacted"
    assert ADA["email"] not in emails(bq)
