"""`erase --person` finds the versions that RETENTION_DAYS has pruned, and that a derived table still has."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from firestore_relay.adapters.firestore.requests import GeoPoint
from firestore_relay.features.retention import prune
from tests.support.bigquery_rules import load
from tests.support.changelogs import select
from tests.support.documents import put_all, rows_for
from tests.support.events import PROJECT
from tests.support.judged_sql import JudgedSql

PLACES = "orders.buyer.id, orders.watchers, orders.roles.{uid}, orders.client"
ADA = 'Ad"é'
LIKE_AN_ID = "Zq3vK8mN2pL7xR4tY6wB"  # Such a collection gets no table of its own.
LONG_AGO = datetime.now(UTC) - timedelta(days=10)
THEIRS = {
    "orders/field": {"buyer": {"id": ADA}},
    "orders/array": {"watchers": ["bob", ADA]},
    "orders/key": {"roles": {ADA: ["owner"]}},
    "orders/renamed": {"client": ADA},
}
OTHERS = {"orders/bobs": {"buyer": {"id": "bob"}, "roles": {"bob": ["owner"]}, "note": ADA}}
LIVING = {"orders/living": {"buyer": {"id": ADA}}}


@pytest.fixture
def services(whole_database, configure):
    return configure(PERSON_DATA=PLACES, RETENTION_DAYS="1", TYPED_DATASET="app", CURRENT_TABLE="true")


@pytest.fixture
def write(services, export, bq):
    def write(before, after, minute):
        time = LONG_AGO + timedelta(minutes=minute)
        found = (rows_for(services, p, before.get(p), after.get(p), time=time) for p in before | after)
        load(bq, export.changelog, [each.rows[0] for each in found])

    return write


def paths_in(bq, table):
    rows = select(bq, f"{PROJECT}.{table}")
    return {row.get("_path") or row["document_name"].split("/", 5)[5] for row in rows}


def test_a_table_that_keeps_deleted_documents(write, cli, erase, db, bq, bigquery_proxy):
    fields = "{customer: {type: string, formerly: [client]}, 'roles.`Ad\"é`': string_array}"
    Path("tables.yml").write_text(f"orders: {{keep_deleted: true, fields: {fields}}}", "utf-8")
    put_all(db, LIVING)
    write({}, THEIRS | OTHERS | LIVING, 0)
    write(THEIRS | OTHERS, {}, 1)
    cli("refresh")
    cli("prune")
    assert paths_in(bq, "app.orders") == {*THEIRS, *OTHERS, *LIVING}
    judged = JudgedSql(bq, bigquery_proxy)

    receipt = erase("--person", ADA, status=1)

    assert paths_in(bq, "app.orders") == paths_in(bq, "app._versions") == {*OTHERS, *LIVING}
    assert receipt["still_named"] == {"orders/living": 1}
    judged.check("_change_document")


@pytest.mark.parametrize("turned_off", [{"TYPED_DATASET": ""}, {"CURRENT_TABLE": "false"}])
def test_a_table_that_is_no_longer_refreshed(turned_off, write, configure, cli, erase, db, bq, monkeypatch):
    handed_on = {"orders/field": {"buyer": {"id": "bob"}}}
    put_all(db, handed_on | OTHERS | LIVING)
    write({}, THEIRS | OTHERS | LIVING, 0)
    cli("refresh")
    configure(**turned_off)
    write(THEIRS, handed_on, 1)
    cli("refresh")
    monkeypatch.setattr(prune, "timedelta", lambda days: timedelta(0))  # The days have passed.
    cli("prune")

    receipt = erase("--person", ADA, status=1)

    for table in ("app.orders", "firestore_export.posts_raw_current"):
        assert paths_in(bq, table) - set(handed_on) == {*OTHERS, *LIVING}
    stale = "app.orders" if "TYPED_DATASET" in turned_off else "firestore_export.posts_raw_current"
    assert paths_in(bq, stale).isdisjoint(handed_on)
    assert receipt["still_named"] == {"orders/living": 1}


def test_wildcards_and_the_table_of_other_collections_beside_a_geopoint(
    write, configure, cli, erase, bq, bigquery_proxy, monkeypatch
):
    configure(PERSON_DATA=f"orders.*.id, orders.**.by, {LIKE_AN_ID}.owner")
    theirs = {
        "orders/any-key": {"seller": {"id": ADA}, "place": GeoPoint(1.5, 2.5)},
        "orders/any-depth": {"notes": [{"last": {"by": ADA}}]},
        f"{LIKE_AN_ID}/1": {"owner": ADA},
    }
    others = {"orders/bobs": {"seller": {"name": ADA}}, f"{LIKE_AN_ID}/2": {"owner": "bob", "note": ADA}}
    write({}, theirs | others, 0)
    cli("refresh")
    configure(TYPED_DATASET="", CURRENT_TABLE="false")
    write(theirs, {}, 1)
    monkeypatch.setattr(prune, "timedelta", lambda days: timedelta(0))
    cli("prune")
    assert paths_in(bq, "app.orders") | paths_in(bq, "app._other") == {*theirs, *others}
    bq.delete_table("firestore_export.posts_raw_current")  # Only the typed tables may know them.
    judged = JudgedSql(bq, bigquery_proxy)

    erase("--person", ADA)

    assert paths_in(bq, "app.orders") | paths_in(bq, "app._other") == set(others)
    judged.check("_change_document")


def test_a_column_that_was_to_be_dropped_and_is_still_there(write, configure, cli, erase, bq, bigquery_proxy):
    configure(CURRENT_TABLE="false")
    Path("tables.yml").write_text("orders: {keep_deleted: true}")
    write({}, THEIRS | OTHERS, 0)
    write(THEIRS | OTHERS, {}, 1)
    cli("refresh")
    cli("prune")
    Path("tables.yml").write_text("orders: {keep_deleted: true, fields: {client: drop}}")
    bigquery_proxy.fail_jobs("invalidQuery", 10, "DROP COLUMN")
    cli("refresh", status=1)
    assert ADA in [row["client"] for row in select(bq, f"{PROJECT}.app.orders")]
    bigquery_proxy.fail_jobs("", 0)

    erase("--person", ADA)

    assert paths_in(bq, "app.orders") == set(OTHERS)
