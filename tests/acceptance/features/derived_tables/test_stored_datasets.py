"""A typed dataset that release 0.3.0 made goes on, and the names of what is erased or hidden go."""

import json
import re
from datetime import UTC, datetime, timedelta

import pytest
import urllib3
from google.cloud.bigquery import SchemaField, Table

from firestore_relay.core.errors import RelayError
from firestore_relay.features.derived_tables.store import DerivedStore
from firestore_relay.features.derived_tables.typed.dataset import TypedDataset
from firestore_relay.features.derived_tables.typed.model import TypedField
from firestore_relay.features.derived_tables.typed.report import TablesEntry
from firestore_relay.features.derived_tables.watermark import Watermark
from firestore_relay.warehouse.labels import time_label
from firestore_relay.warehouse.staging_tables import staging_label, staging_name
from tests.support import recorded
from tests.support.bigquery_rules import load
from tests.support.changelogs import select
from tests.support.events import PROJECT
from tests.support.judged_sql import JudgedSql
from tests.support.typed_model import change

RECORDED = recorded.load("typed_dataset_v1.json")


@pytest.fixture
def project(monkeypatch, firebase_hosts):
    """The recorded dataset's labels are tied to this project, so its Firestore is emptied instead."""
    host = firebase_hosts["FIRESTORE_EMULATOR_HOST"]
    urllib3.request(
        "DELETE", f"http://{host}/emulator/v1/projects/demo-recorded/databases/(default)/documents"
    )
    monkeypatch.setenv("GCLOUD_PROJECT", "demo-recorded")
    return "demo-recorded"


@pytest.fixture
def stored(export, add, bq):
    """Puts the recorded dataset in place. Local BigQuery now refuses one column, as BigQuery always did."""
    add(*RECORDED["changelog"])
    created = time_label(bq.get_table(str(export.changelog)).created)
    for name, content in RECORDED["tables"].items():
        resource = json.loads(json.dumps(content["resource"]).replace("_table__v_string", "refused"))
        resource["schema"]["fields"] = [
            each for each in resource["schema"]["fields"] if each["name"] != "refused"
        ]
        for key in (key for key in resource["labels"] if "refreshed" in key):
            version, through, _, *rest = resource["labels"][key].split("_")
            resource["labels"][key] = "_".join([version, max(through, created), created, *rest])
        reference = {"projectId": PROJECT, "datasetId": "app", "tableId": name}
        table = bq.create_table(Table.from_api_repr(resource | {"tableReference": reference}))
        kinds = {each.name: each.field_type for each in table.schema}
        rows = [
            {
                k: json.dumps(v) if kinds[k] == "JSON" and v is not None else v
                for k, v in row.items()
                if k in kinds
            }
            for row in content["rows"]
        ]
        assert bq.insert_rows_json(table, rows) == []


def everything(bq, db):
    """Returns all text that the dataset and the status document hold."""
    tables = list(map(bq.get_table, bq.list_tables("app")))
    rows = [select(bq, each.reference) for each in tables if each.table_id == "_columns"]
    return repr(
        [rows, [each.to_api_repr() for each in tables], db.document("relayState/status").get().to_dict()]
    )


def test_it_goes_on_with_its_names_and_types_and_only_the_stuck_table_is_rebuilt(
    stored, add, refresh, table, columns, differences, written, bq, bigquery_proxy
):
    before, judged = (
        {name: columns(name) for name in ("users", "orders", "odd")},
        JudgedSql(bq, bigquery_proxy),
    )
    synced = table("users", "_synced_at")

    assert refresh()["rebuilt"] == "the table or one of its columns was missing (stuck)"

    assert written() == ["_versions", "stuck"]
    assert table("stuck", "_table", "field_table__v_string") == {"stuck/1": (1, None), "stuck/2": (None, "x")}
    assert (differences(), table("users", "_synced_at")) == ({}, synced)
    members = select(bq, f"{PROJECT}.app.orders__items_array")
    assert sorted((row["_index"], row["sku"], row["qty"]) for row in members) == [(0, "x", 2), (1, "y", 1)]

    add(change("users/bob", {"Größe": 180, "name": "Bob"}), change("orders/gone", {"n": 1}, "UPDATE", 8))
    assert refresh()["rebuilt"] is None
    assert table("users", "Grou00dfe", "name_2") == {"users/ada": (170, "Ada"), "users/bob": (180, "Bob")}
    assert "orders/gone" not in table("orders")
    assert {name: columns(name) for name in before} == before
    assert bq.get_table("app._versions").clustering_fields == ["timestamp"]
    judged.check("item_index", "SET `timestamp`")


def test_a_newer_or_lost_catalog_is_refused_and_of_two_writers_one_counts(services, export, refresh, cli, bq):
    refresh()
    dataset = TypedDataset(services.bigquery(export), export, "app")
    first, second = dataset.read_catalog(), dataset.read_catalog()
    first.record.erased_keys, second.record.erased_keys = ["a"], ["b"]
    dataset.save_catalog(first)
    with pytest.raises(RelayError, match="Another refresh changed"):
        dataset.save_catalog(second)
    assert dataset.read_catalog().record.erased_keys == ["a"]

    load(bq, f"{PROJECT}.app._columns", [{"format_version": 3}])
    assert "newer firestore-relay" in cli("refresh", status=1).stderr
    bq.delete_table("app._columns")
    assert "Restore it" in cli("refresh", status=1).stderr


def test_erase_and_redact_remove_what_is_named_after_what_they_remove(
    export, add, rules, refresh, configure, cli, json_of, table, columns, db, bq
):
    rules("posts: {history: true}")
    post = {"likes": {"zoe": True}, "email": "x", "home": {"street": "y"}, "tags": [{"zoe": 1}], "n": 1}
    add(change("users/zoe", {}), change("posts/1", post), change("zoe/1", {}), change("logs/1", {"n": 1}))
    refresh()
    assert "likes__zoe" in columns("posts")
    services = configure(
        PERSON_DATA="users/{uid}",
        EXCLUDE_COLLECTIONS="logs",
        EXCLUDE_FIELDS="posts:email",
        HASH_FIELDS="home",
        HASH_KEY="the key",
    )
    export = services.settings.exports["default"]
    cli("hiding", "--accept")

    named = ["posts.likes__zoe", "posts__tags_array.zoe", "zoe"]
    for entry, dropped in ((("--person", "zoe"), named), (("logs/1",), ["logs"])):
        for flag in ("--dry-run", "--yes"):
            assert json_of("erase", *entry, flag)["dropped"] == [f"{PROJECT}.app.{each}" for each in dropped]

    assert "zoe" not in everything(bq, db) and "logs" not in everything(bq, db)
    assert columns("posts__history")["n"] == "INTEGER"
    without_email = json.dumps(
        {key: value for key, value in post.items() if key != "email"} | {"home": "a hash"}
    )
    bq.query_and_wait(
        f"UPDATE `{export.changelog}` SET data = '{without_email}' WHERE document_name LIKE '%posts/1'"
    )
    DerivedStore(services, export).redact(export)
    refresh()
    assert not re.search("zoe|email|street", everything(bq, db))
    assert table("posts", "likes", "n") == {"posts/1": ({"zoe": True}, 1)}
    assert table("_other").keys() == {"zoe/1"}
    assert "likes" in columns("posts__history")


def test_a_table_that_was_dropped_stays_away_once_its_documents_are_gone(add, refresh, bq):
    add(change("a/1", {"n": 1}))
    refresh()
    add(change("a/1", None, "DELETE", 1))
    bq.delete_table("app.a")

    refresh()

    assert refresh()["rebuilt"] is None
    assert {each.table_id for each in bq.list_tables("app")} == {"_columns", "_versions"}


def test_rows_without_a_root_count_and_a_killed_refresh_leaves_no_staging_table(
    export, add, refresh, table, bq
):
    add(change("a/1", {"n": 1}), change("a/2", {"n": 1}) | {"document_name": "a/2"})
    refresh()
    add(change("a/1", None, "DELETE", 1) | {"document_name": "a/1"})
    left = Table(str(staging_name(export, "appended_left")), [SchemaField("data", "JSON")])
    left.labels = dict(staging_label(export))
    bq.create_table(left)
    theirs = Table(str(staging_name(export, "appended_by_hand")), left.schema)
    theirs.expires = datetime.now(UTC) + timedelta(days=30)
    bq.create_table(theirs)

    refresh()

    assert table("a", "n") == {"a/2": (1,)}
    names = [each.table_id for each in bq.list_tables(export.table.dataset)]
    assert [name for name in names if "staging" in name] == [theirs.table_id]


def test_records_of_the_second_format_are_read(services, export, refresh, db, bq):
    sample = recorded.load("typed_v2.json")
    refresh()
    bq.query_and_wait("DELETE FROM app._columns WHERE TRUE")
    load(bq, f"{PROJECT}.app._columns", sample["catalog"])
    db.document("relayState/billed").set(sample["billed"])

    orders, users = TypedDataset(services.bigquery(export), export, "app").read_catalog().tables.values()

    assert (orders.name, orders.rule.refresh_every, orders.rule.keep_deleted) == (
        "sales",
        timedelta(minutes=5),
        True,
    )
    assert orders.fields[0] == TypedField(("buyer",), "string", "customer", True, (("client",),))
    assert list(orders.views) == ["sales__items_array", "sales__history"]
    assert (users.failure.count, Watermark.parse(users.watermark).version) == (1, 3)
    (failure,) = TablesEntry.of(export, {"tables default": sample["status_entry"]}).failures
    assert failure.retry_at == users.failure.retry_at
    assert services.billed_bytes().in_last(36_500) == 1000
