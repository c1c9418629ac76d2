import json
import tracemalloc
from datetime import UTC, datetime, timedelta

import yaml
from google.cloud.bigquery import SchemaField

from firestore_relay.features.derived_tables import locks
from firestore_relay.features.derived_tables import refresh as operation
from firestore_relay.features.derived_tables.store import DerivedStore
from firestore_relay.features.derived_tables.typed import refresh as typed_refresh
from firestore_relay.upkeep.run import run_upkeep
from tests.support import recorded, typed_model
from tests.support.bigquery_rules import load
from tests.support.changelogs import START, select
from tests.support.events import PROJECT
from tests.support.judged_sql import JudgedSql
from tests.support.typed_model import change, point, time_value

UID = "x7Kq2LmZp9RtB4vNw8YcD3aF5gH1"


def test_two_params_give_tables_to_join_list_and_describe_to_dbt(services, queue, db, bq, cli):
    ada = {"home": {"city": "Bern"}, "{{ boom() }}": True, "tags": ["a"], "joined": START}
    db.document("users/ada").set(ada)
    db.document("users/ada/orders/1").set({"total": 5, "items": [{"sku": "x"}, {"sku": "y"}]})
    db.document("users/ada/orders/2").set({"total": 2.5})
    db.document("users/ada/orders/3").set({"total": "free"})
    assert "no typed tables yet" in cli("tables").stdout
    cli("backfill")

    run_upkeep(services)

    query = (
        "SELECT u.home__city, SUM(o.total) FROM app.users__orders o "
        "JOIN app.users u ON u._path = o._parent_path GROUP BY 1"
    )
    assert [row.values() for row in bq.query_and_wait(query)] == [("Bern", 7.5)]
    assert "refresh default" in cli("status").stdout
    assert "users/*/orders" in cli("tables").stdout
    users, orders = json.loads(cli("tables", "--json").stdout)["tables"]
    assert (orders["collection"], orders["rows"]) == ("users/*/orders", 3)
    assert orders["siblings"] == {"total": ["total__v_string"]}
    assert datetime.now(UTC) - datetime.fromisoformat(orders["last_refresh"]) < timedelta(minutes=5)
    assert {"name": "tags", "type": "ARRAY<STRING>", "field": "tags"} in users["columns"]
    (source,) = yaml.safe_load(cli("tables", "--dbt").stdout)["sources"]
    described = source["tables"][0]
    assert (source["database"], source["schema"], described["name"]) == (PROJECT, "app", "users")
    assert described["config"]["freshness"]["warn_after"] == {"count": 1440, "period": "minute"}
    descriptions = {column["name"]: column["description"] for column in described["columns"]}
    assert descriptions["home__city"] == "Firestore field home.city"
    assert descriptions["___boom_____"] == "Firestore field `{{ '{' }}{{ '{' }} boom() }}`"


def test_each_type_gets_its_column_and_every_statement_is_valid(
    add, refresh, cli, differences, bq, bigquery_proxy
):
    judged = JudgedSql(bq, bigquery_proxy)
    scalars = {"b": True, "i": 2**63 - 1, "d": 0.5, "s": "x", "t": time_value(1, 2000), "g": point(1.5, 2)}
    arrays = {f"{key}s": [value] for key, value in scalars.items()}
    others = {"n": 1, "v": {"_values": [1, 0.5]}, "m": {UID: 1}, "mixed": [1, "a"]}
    add(change("a/1/b/2", scalars | arrays | others), change(f"{UID}/1", {"x": 1}), change("gone/1", {}))
    refresh()
    add(change("a/1/b/3", {"n": 0.5}))
    refresh()
    cli("erase", "gone/1", "--dry-run")
    cli("erase", "gone/1", "--yes")
    refresh("--rebuild")

    assert differences() == {}
    listed = json.loads(cli("tables", "--json").stdout)["tables"][1]
    types = {"b": "BOOL", "i": "INT64", "d": "FLOAT64", "s": "STRING", "t": "TIMESTAMP", "g": "GEOGRAPHY"}
    assert {column["name"]: column["type"] for column in listed["columns"] if column["field"]} == types | {
        f"{key}s": f"ARRAY<{kind}>" for key, kind in types.items()
    } | {"n": "FLOAT64", "v": "ARRAY<FLOAT64>", "m": "JSON", "mixed": "JSON"}
    row = min(select(bq, listed["table"]), key=lambda row: row["_path"])
    assert [
        row[name] for name in ("_id", "_path", "_parent_id", "_parent_path", "_updated_at", "n", "v")
    ] == [*("2", "a/1/b/2", "1", "a/1", START, 1.0, [1.0, 0.5])]
    typed_model.assert_holds(row, scalars | arrays, {key: (key,) for key in scalars | arrays})
    judged.check("SET DATA TYPE", "NOT BETWEEN", "values_fit", "AS differences", "@cutoffs", "NOT IN")


def test_only_changed_tables_are_written(export, add, refresh, configure, table, written, bigquery_proxy):
    configure(CURRENT_TABLE="true")
    add(change("a/1", {"n": 1}), change("a/2", {"n": 2}), change("a/3", None, "DELETE", 5), change("b/1", {}))
    refresh()
    before = table("a", "_synced_at")
    add(change("a/2", {"n": 3}, "UPDATE", 1), change("a/3", {"n": 4}, "UPDATE", 4))
    bigquery_proxy.jobs.clear()

    assert refresh()["rebuilt"] is None

    assert written() == ["_versions", "a", f"{export.table.table}_raw_current"]
    assert table("a", "n") == {"a/1": (1,), "a/2": (3,)}
    after = table("a", "_synced_at")
    assert after["a/1"] == before["a/1"] and after["a/2"] > before["a/2"]

    # Without APPENDS it reads more, and still writes no typed table that has not changed.
    configure(CURRENT_TABLE="false")
    bigquery_proxy.fail_jobs("invalidQuery", 1, "APPENDS")
    bigquery_proxy.jobs.clear()
    assert "time travel" in refresh()["rebuilt"]
    assert written() == []


def test_its_statements_and_memory_do_not_grow_with_the_rows(services, export, add, written, bigquery_proxy):
    def measured(rows):
        add(*rows)
        bigquery_proxy.jobs.clear()
        tracemalloc.start()
        operation.Refresh(services, export).run()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return sorted(len(sql) for sql in bigquery_proxy.statements), peak

    def documents(number, micros):
        data = ({"n": n, "text": "x" * 500, "likes": {f"{UID}{n}": True}} for n in range(number))
        return [change(f"{'ab'[n % 2]}/{n}", each, "UPDATE", micros) for n, each in enumerate(data)]

    add(*documents(50, 0), change("c/1", {}))
    operation.Refresh(services, export).run()
    small, small_peak = measured(documents(50, 1))
    _, large_peak = measured(documents(2000, 2))
    again, _ = measured(documents(50, 3))

    assert again == small and written() == ["_versions", "a", "b"]
    assert large_peak < small_peak + 500_000  # The documents hold 1 MB.


def test_what_users_made_or_added_stays(add, refresh, cli, table, bq):
    bq.query_and_wait("CREATE TABLE app.theirs AS SELECT 'mine' AS _path")
    add(change("theirs/1", {"n": 1}), change("a/1", {"n": 1}))
    assert "app.theirs is not firestore-relay's" in refresh(status=1)["left_alone"][0]
    assert "app.theirs" in cli("status", status=1).stdout and "app.theirs" in cli("tables").stderr
    assert table("theirs") == {"mine": ()}

    edited = bq.get_table("app.a")
    edited.description, edited.labels = "Ours", {"team": "data"}
    edited.schema = [
        *edited.schema[:-1],
        SchemaField("n", "INTEGER", description="Count"),
        SchemaField("note", "STRING"),
    ]
    bq.update_table(edited, ["description", "labels", "schema"])
    bq.delete_table("app.theirs")
    add(change("a/1", {"n": 0.5, "note": "x"}, "UPDATE"))

    assert "never been filled (theirs)" in refresh()["rebuilt"]
    after = bq.get_table("app.a")
    assert (after.created, after.description, after.labels["team"]) == (edited.created, "Ours", "data")
    assert {field.name: field.description for field in after.schema}["n"] == "Count"
    assert (table("a", "n", "note", "note_2"), table("theirs", "n")) == (
        {"a/1": (0.5, None, "x")},
        {"theirs/1": (1,)},
    )


def test_past_the_limits_the_rest_is_json_and_status_gives_the_way_out(add, refresh, cli, table, monkeypatch):
    monkeypatch.setattr(typed_refresh, "MAX_TABLES", 1)
    add(change("a/1", {"n": 1}))
    refresh()
    add(change("a/2", {UID: True}), change("a/3", None) | {"data": "no JSON"}, change("b/1", {"n": 2}))

    refresh()

    assert table("a", "n", "_data") == {
        "a/1": (1, {"n": 1}),
        "a/2": (None, {UID: True}),
        "a/3": (None, "no JSON"),
    }
    assert table("_other", "_data") == {"b/1": ({"n": 2},)}
    said = cli("status", status=1).stdout  # Upkeep has not run.
    assert all(
        words in said for words in ("app._other", "EXCLUDE_COLLECTIONS", "app.a._data", "EXCLUDE_FIELDS")
    )


def test_verify_notices_each_table_that_differs_and_repairs_it(differences, add, refresh, table, bq):
    add(*(change(f"a/{n}", {"n": n}) for n in range(4)), change("b/1", {}), change("c/1", {}))
    refresh()
    kept = table("a", "_synced_at")["a/3"]
    add(change("c/late", {}))
    for statement in (
        "DELETE FROM app.a WHERE _id = '0'",
        "UPDATE app.a SET n = 9 WHERE _id = '1'",
        "INSERT app.a (_path) VALUES ('a/extra')",
        "INSERT app.a SELECT * FROM app.a WHERE _id = '2'",
        "DROP TABLE app.b",
    ):
        bq.query_and_wait(statement)

    assert differences(repair=True) == {"a": 4, "b": 1}

    assert table("a", "n") == {f"a/{n}": (n,) for n in range(4)} and table("b") == {"b/1": ()}
    assert table("a", "_synced_at")["a/3"] == kept


def test_erasure_and_redaction_reach_them_even_once_the_param_is_off(
    export, add, refresh, configure, cli, table, bq
):
    erased = [change("a/1", {"email": "x"}), change("a/1/b/1", {}), change(f"a/1/{UID}/1", {})]
    add(*erased, change("a/2", {"email": "y", "n": 1}))
    refresh()
    services = configure(TYPED_DATASET="")

    cli("erase", "a/1", "--recursive", "--yes")
    bq.query_and_wait(f"""UPDATE `{export.changelog}` SET data = '{{"n":1}}' WHERE TRUE""")
    export = services.settings.exports["default"]
    assert DerivedStore(services, export).redact(export) == [f"{PROJECT}.app"]
    configure(TYPED_DATASET="app")
    add(*erased)  # Their events are delivered again.
    assert refresh()["rebuilt"] is None

    assert (table("a", "email", "n"), table("a__b"), table("_other")) == ({"a/2": (None, 1)}, {}, {})
    assert [row["document_path"] for row in select(bq, f"{PROJECT}.app._versions")] == ["a/2"]


def test_exports_share_a_dataset_under_their_key_and_former_sources_share_a_row(
    db, bq, configure, cli, table, bigquery_proxy
):
    key = "projects/p/locations/us/keyRings/r/cryptoKeys/k"
    services = configure(
        COLLECTION_PATH="posts",
        TYPED_DATASET="app",
        KMS_KEY_NAME=key,
        FORMER_SOURCES="projects/demo-former/databases/(default)",
        ADDITIONAL_EXPORTS="notes",
        NOTES__COLLECTION_PATH="posts/{post}/notes",
        NOTES__TABLE_ID="notes",
    )
    cli("provision")
    posts, notes = services.settings.exports.values()
    former = change("posts/1", {"n": 1}, document_name="x") | {
        "document_name": "projects/demo-former/databases/(default)/documents/posts/1"
    }
    load(bq, posts.changelog, [former, change("posts/1", {"n": 2}, micros=1)])
    load(bq, notes.changelog, [change("posts/1/notes/1", {"n": 3})])

    cli("refresh")

    assert (table("posts", "n"), table("posts__notes", "n")) == ({"posts/1": (2,)}, {"posts/1/notes/1": (3,)})
    made = [bq.get_table(each) for each in bq.list_tables("app")]
    assert [each.encryption_configuration.kms_key_name for each in made] == [key] * 6
    assert all(key in sql for sql in bigquery_proxy.statements if sql.startswith("CREATE OR REPLACE TABLE"))
    configure(GCLOUD_PROJECT="demo-other")
    assert "another export or project" in cli("refresh", status=1).stderr


def test_one_refresh_runs_at_a_time_and_a_killed_one_holds_up_none(
    services, export, db, logs, bigquery_proxy, monkeypatch
):
    with locks.refresh_lock(services, export, timedelta(0)):
        bigquery_proxy.jobs.clear()
        operation.scheduled_refresh(services, export)
        assert (len(logs("Refresh already running")), bigquery_proxy.jobs) == (1, [])
        (lock,) = db.collection_group("relay_leases").stream()

    lock.reference.set(recorded.load("typed_v1.json")["lock"])
    monkeypatch.setattr(locks, "LIFETIME", timedelta(seconds=0.5))
    with locks.refresh_lock(services, export, timedelta(seconds=30)):
        assert lock.reference.get().to_dict() != recorded.load("typed_v1.json")["lock"]
