"""Runs the SQL of docs/typed-tables.md, and `fields`."""

import re
from datetime import timedelta

import pytest
from google.cloud.firestore import GeoPoint

from firestore_relay.changelog.redaction import redacted
from tests.support import zetasql
from tests.support.changelogs import START
from tests.support.hosting import ROOT
from tests.support.typed_model import change

PAGE = (ROOT / "docs/typed-tables.md").read_text("utf-8")
REVENUE, STATUS, MODEL = re.findall(r"```sql\n(.*?)```", PAGE, re.DOTALL)
JOIN = (
    "SELECT u.home__city, COUNT(*) FROM app.orders AS o JOIN app.users AS u ON u._path = o.buyer GROUP BY 1"
)
UID = "x7Kq2LmZp9RtB4vNw8YcD3aF5gH1"


def order(number, status, minutes, *items):
    lines = [{"sku": sku, "qty": qty, "price": price} for sku, qty, price in items]
    data = {"buyer": "users/ada", "status": status, "items": lines}
    return change(f"orders/{number}", data, "UPDATE", minutes * 60 * 10**6)


@pytest.fixture
def query(bq):
    """Runs SQL on local BigQuery, once ZetaSQL has accepted it."""

    def run(sql):
        names = set(re.findall(r"(?:FROM|JOIN) (app\.\w+)", sql))
        tables = {name: {each.name: each.field_type for each in bq.get_table(name).schema} for name in names}
        zetasql.check(re.sub(r"\bapp\.\w+", r"`\g<0>`", sql), tables)
        return [row.values() for row in bq.query_and_wait(sql)]

    return run


def run_model(bq, query, *, incremental):
    """Does what dbt's merge strategy does with the model."""
    text = MODEL.replace("{{ this }}", "app.model").replace("{{ source('app', 'orders') }}", "app.orders")
    hook, body = re.search(r'post_hook="(.*?)"\n\) }}(.*)', text, re.DOTALL).groups()
    body = re.sub(r"{% if is_incremental\(\) %}(.*){% endif %}", r"\1" * incremental, body, flags=re.DOTALL)
    read = len(query(body))
    if incremental:
        bq.query_and_wait(f"CREATE OR REPLACE TABLE app.changed AS {body}")
        bq.query_and_wait("DELETE FROM app.model WHERE _path IN (SELECT _path FROM app.changed)")
    bq.query_and_wait(
        "INSERT INTO app.model SELECT * FROM app.changed"
        if incremental
        else f"CREATE TABLE app.model AS {body}"
    )
    query(hook)
    return read, query("SELECT _path, status FROM app.model ORDER BY _path")


def test_the_queries_for_analysts(add, rules, refresh, cli, query, bq):
    rules(re.search(r"`(orders: .*?)`", PAGE)[1])
    tea, cup = ("tea", 2, 4.5), ("cup", 1, 7)
    add(
        change("users/ada", {"home": {"city": "Bern"}}),
        order(1, "new", 0, tea),
        order(1, "paid", 30, tea, cup),
    )
    add(order(2, "cancelled", 0, cup), order(3, "paid", 0, tea), order(4, "new", 0))
    refresh()

    assert query(REVENUE) == [("tea", 18), ("cup", 7)]
    assert query("SELECT _parent_id, _index FROM app.orders__items_array WHERE sku = 'cup' ORDER BY 1") == [
        ("1", 1),
        ("2", 0),
    ]
    assert query(JOIN) == [("Bern", 4)]
    assert query(STATUS)[0] == ("1", "new", 30)
    assert run_model(bq, query, incremental=False)[0] == 4

    add(order(1, "sent", 40), change("orders/2", None, "DELETE", timestamp=START + timedelta(hours=1)))
    cli("erase", "orders/3", "--yes")
    refresh()
    assert run_model(bq, query, incremental=True) == (1, [("orders/1", "sent"), ("orders/4", "new")])


def test_fields_lists_and_marks_them_before_any_export_and_its_line_hides_them(db, configure, cli, json_of):
    user = {
        "email": "ada@example.com",
        "emailVerified": True,
        "passwordHash": "x",
        "promptTokens": 5,
        "session": "eyJhbGciOi.eyJzdWIi.c2ln",
        "friends": {UID: {"phone": "1", "since": START}},
        "visits": [{"place": GeoPoint(1, 2), "n": 1}],
    }
    db.document("users/ada").set(user)
    db.document("users/ada/orders/1").set({"total": 1.0})
    db.document("users/ada/orders/2").set({"total": "1"})
    db.document("state/status").set({"ours": 1})
    configure(STATE_COLLECTION="state", EXCLUDE_FIELDS="internal")

    report = json_of("fields")

    users, orders = report["collections"].values()
    assert orders == {
        "documents": 2,
        "fields": [{"field": "total", "types": {"float": 1, "string": 1}, "looks_like": None}],
    }
    assert {each["field"]: each["looks_like"] for each in users["fields"] if each["looks_like"]} == {
        "email": "personal",
        "friends.*.phone": "personal",
        "passwordHash": "secret",
        "session": "secret",
        "visits[].place": "personal",
    }
    said = cli("fields").stdout
    assert report["hide_with"] in said and UID not in said and "ada@" not in said
    assert list(json_of("fields", "users/{uid}/orders")["collections"]) == ["users/*/orders"]

    hidden = report["hide_with"].removeprefix("EXCLUDE_FIELDS=")
    export = configure(COLLECTION_PATH="**", EXCLUDE_FIELDS=hidden).settings.exports["default"]
    shown = {
        "emailVerified": True,
        "promptTokens": 5,
        "friends": {UID: {"since": START}},
        "visits": [{"n": 1}],
    }
    assert redacted(export, user | {"internal": 1}, "users/ada") == shown
    assert json_of("fields")["hide_with"] is None
