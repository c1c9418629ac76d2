"""tables.yml, from an edit to the tables that it changes."""

import re
from datetime import timedelta
from pathlib import Path

from google.cloud.bigquery import PolicyTagList, SchemaField

from firestore_relay.emulator.proxy import Fault
from firestore_relay.features.derived_tables.refresh import Refresh
from tests.support.changelogs import START, select
from tests.support.events import PROJECT
from tests.support.hosting import ROOT
from tests.support.judged_sql import JudgedSql
from tests.support.typed_model import change

UID = "x7Kq2LmZp9RtB4vNw8YcD3aF5gH1"
TAG = "projects/p/locations/us/taxonomies/1/policyTags/2"


def at(micros):
    return START + timedelta(microseconds=micros)


def example(language):
    """Returns the first example in that language on the page about the file."""
    return re.search(
        rf"```{language}\n(.*?)```", (ROOT / "docs/tables-yml.md").read_text("utf-8"), re.DOTALL
    )[1]


def test_the_example_of_the_docs(add, rules, refresh, cli, table, columns, differences, bq, bigquery_proxy):
    judged = JudgedSql(bq, bigquery_proxy)
    rules(example("yaml"))
    refresh()
    listed = {"total": "FLOAT", "placedAt": "TIMESTAMP", "reactions": "JSON", "customer": "STRING"}
    assert columns("sales") == {"_deleted_at": "TIMESTAMP", **listed}

    first = {"total": "12.50", "placedAt": "2026-01-01T01:00:00+01:00", "card": "4242", "client": "ada"}
    add(
        change("orders/1", first | {"reactions": {"up": 1}, "note": "new"}),
        change("orders/2", {"total": 10, "buyer": 7, "client": "old"}),
        change("orders/3", None, "DELETE", 9),
        change("logs/1", {"n": 1}),
    )
    assert "holds back note" in refresh()["limits"][0]
    add(change("orders/2", None, "DELETE", 5), change("orders/3", {"total": 3}, "CREATE", 2))
    assert refresh()["rebuilt"] is None

    assert columns("sales").keys() == {"_deleted_at", *listed}
    assert table("sales", *listed, "_deleted_at") == {
        "orders/1": (12.5, START, {"up": 1}, "ada", None),
        "orders/2": (10, None, None, "7", at(5)),
        "orders/3": (3, None, None, None, at(9)),
    }
    versions = select(bq, f"{PROJECT}.app.sales__history")
    assert sorted((row["total"], row["_valid_from"], row["_valid_to"]) for row in versions) == [
        (3, at(2), at(9)),
        (10, at(0), at(5)),
        (12.5, at(0), None),
    ]
    assert {each.table_id for each in bq.list_tables("app")} == {
        "_columns",
        "_versions",
        "sales",
        "sales__history",
    }
    assert differences() == {}

    rules(example("yaml").replace("new_fields: hold", "new_fields: add"))
    add(change("orders/4", {"total": "free", UID: 1, "card": "4242"}))
    refresh()
    cli("erase", "orders/2", "--yes")
    assert table("sales", "note", "total__v_string", "_data")["orders/4"] == (
        None,
        "free",
        {"total": "free", UID: 1},
    )
    assert table("sales", "note") == {"orders/1": ("new",), "orders/3": (None,), "orders/4": (None,)}
    judged.check("JSON_REMOVE", "_valid_to", "deleted_at")


def test_a_stray_write_is_reported_and_an_edit_or_a_reset_changes_that_one_table(
    add, rules, refresh, cli, json_of, table, columns, written, bq, bigquery_proxy
):
    add(change("orders/0", {"total": "12.50", "n": 1, "old": True}), change("users/a", {"name": "A"}))
    refresh()
    add(*(change(f"orders/{n}", {"total": 10, "n": 0.5}) for n in (1, 2)))
    refresh()
    problems = [each["problem"] for each in json_of("status", status=1)["needs_attention"]]
    assert any("orders: column widened: n, " in each for each in problems)
    assert any("orders: sibling column added: total__v_integer" in each for each in problems)
    assert "orders: total, total__v_integer" in cli("tables").stdout
    written()

    judged = JudgedSql(bq, bigquery_proxy)
    rules("orders:\n  table: sales\n  fields:\n    total: float\n    n: float\n")
    assert "tables.yml" in refresh()["rebuilt"]
    assert written() == ["_versions", "sales"]
    assert columns("sales") == {"total": "FLOAT", "n": "FLOAT", "old": "BOOLEAN"}
    assert sum(total for (total,) in table("sales", "total").values()) == 32.5
    assert "Check what reads" not in cli("status", status=1).stdout

    add(change("orders/0", {"total": 1}, "UPDATE", 1))
    assert "Choose among: sales, users" in cli("refresh", "--reset", "nothing", status=2).stderr
    refresh("--reset", "sales")
    assert columns("sales") == {"total": "FLOAT", "n": "FLOAT"}
    changes = [(each["change"], each["name"]) for each in json_of("tables")["tables"][0]["changes"]]
    assert changes[-4:] == [
        ("table renamed", "sales"),
        ("column removed", "total__v_integer"),
        ("column retyped", "total"),
        ("column removed", "old"),
    ]
    judged.check("RENAME TO", "DROP COLUMN")


def test_each_change_of_a_schema_is_logged(services, export, add, logs):
    for data in ({"n": 1, "l": [1]}, {"n": 0.5, "l": [0.5], "s": "x"}, {"s": 1}):
        add(change(f"a/{len(data)}", data))
        Refresh(services, export).run()

    assert [(line["change"], line["names"]) for line in logs("Schema changed")] == [
        ("table added", ["a"]),
        ("column added", ["s"]),
        ("column widened", ["l"]),
        ("column widened", ["n"]),
        ("sibling column added", ["s__v_integer"]),
    ]


def test_two_projects_with_the_written_file_have_the_same_tables(add, rules, refresh, configure, cli, bq):
    early = [
        change("orders/1", {"total": "x", "name": "a", "on": 1, "items": [{"qty": 1}]}),
        change("a-b/1", {}),
    ]
    late = [
        change("orders/2", {"total": 1, "Name": "b", "items": [{"qty": "two"}]}),
        change("a_b/1", {"n": 1}),
    ]
    for rows in (early, late):
        add(*rows)
        refresh()
    mine = "# Ours.\norders:\n    fields:\n        on: integer  # A switch.\n"
    rules(mine)
    assert "orders has total" in cli("tables", "--check", status=1).stdout

    cli("tables", "--write")

    assert Path("tables.yml").read_text().startswith(mine)
    cli("tables", "--check")
    assert "whole schema already" in cli("tables", "--write").stdout
    refresh()
    configure(TABLE_ID="second", TYPED_DATASET="second")
    assert "orders has no table yet" in cli("tables", "--check", status=1).stdout
    refresh()
    cli("tables", "--check")

    def schemas(dataset):
        tables = map(bq.get_table, bq.list_tables(dataset))
        return {t.table_id: {(each.name, each.field_type) for each in t.schema} for t in tables}

    assert schemas("second") == schemas("app")
    bq.query_and_wait("ALTER TABLE second.orders DROP COLUMN total")
    assert "lacks the column total STRING" in cli("tables", "--check", status=1).stdout


def test_outside_a_codebase_the_last_rules_hold_and_a_clash_fails_only_its_table(
    add, rules, refresh, columns, bq
):
    add(change("a/1", {"card": "x", "n": 1}), change("b/1", {"n": 1}))
    rules("a:\n  fields: {card: drop}")
    refresh()
    Path("tables.yml").unlink()
    refresh("--rebuild")
    assert columns("a") == {"n": "INTEGER"}

    bq.query_and_wait("ALTER TABLE app.b ADD COLUMN note STRING")
    rules("b:\n  fields: {note: string}")
    (failure,) = refresh(status=1)["failed"]
    assert "app.b is behind: tables.yml needs the column note, which somebody else added" in failure
    assert columns("a") == {"n": "INTEGER", "card": "STRING"}


def tag(bq, name, *columns):
    table = bq.get_table(f"app.{name}")
    table.schema = [
        SchemaField(each.name, each.field_type, description="Ours", policy_tags=PolicyTagList([TAG]))
        if each.name in columns
        else each
        for each in table.schema
    ]
    bq.update_table(table, ["schema"])


def tagged(bq, name):
    return {
        each.name
        for each in bq.get_table(f"app.{name}").schema
        if each.policy_tags and each.policy_tags.names
    }


def test_no_new_column_shows_what_a_policy_tag_protects(
    add, rules, refresh, table, columns, bq, bigquery_proxy
):
    rules("users: {history: true}")
    add(change("users/a", {"phone": "1", "home": {"street": "x", "city": "y"}}))
    refresh()
    tag(bq, "users", "phone", "home__street")
    add(change("users/b", {"phone": 2, "home": {UID: 1}, "age": 3}))

    def refuse_tags(request):
        adds_tag = request.method == "PATCH" and request.body.count(TAG.encode()) > 2
        return (
            Fault(status=403, body={"error": {"errors": [{"reason": "accessDenied"}]}}) if adds_tag else None
        )

    bigquery_proxy.rule = refuse_tags
    lacking, history = refresh()["limits"]
    assert "users lacks phone__v_integer, home, which would show" in lacking
    assert "users__history leaves out phone, home__street" in history
    assert columns("users").keys() == {"phone", "home__street", "home__city", "age"}
    assert columns("users__history").keys() == {"_valid_from", "_valid_to", "home__city", "age"}

    bigquery_proxy.rule = lambda request: None
    refresh()
    assert tagged(bq, "users") == {"phone", "home__street", "phone__v_integer", "home"}
    assert table("users", "phone__v_integer") == {"users/a": (None,), "users/b": (2,)}

    for fields in ("{phone: drop, home: drop}", "{phone: {type: integer, column: mobile}}"):
        rules(f"users: {{fields: {fields}}}")
        refresh()
    assert tagged(bq, "users") == {"mobile", "home"}
