import json
from decimal import Decimal

import pytest

from firestore_relay.adapters.bigquery import Table
from firestore_relay.features.derived_tables.views import inference, schema_file
from firestore_relay.features.derived_tables.views.definitions import typed_views
from firestore_relay.features.derived_tables.views.losses import losses_query
from firestore_relay.features.derived_tables.views.styles import Style
from tests.support.bigquery_rules import load
from tests.support.changelogs import evaluate, export_with, field, row, select, write_schema

LATEST = "firestore_export.posts_schema_order_latest"
FIELDS = field("total", "number"), field("code", "string"), field("paid", "boolean")
ORDERS = [
    row("a", {"total": 4935, "code": "x", "paid": True}),
    row("b", {"total": "1260", "code": 12, "note": 1}),
]


@pytest.fixture
def file(tmp_path):
    return write_schema(tmp_path / "order.json", *FIELDS)


@pytest.fixture
def revenue(bq, configure, cli, file):
    export = configure(COLLECTION_PATH="posts").settings.exports["default"]
    cli("provision")
    load(bq, export.changelog, ORDERS)

    def after(*flags):
        cli("views", "create", file, *flags)
        return sum(each["total"] or 0 for each in select(bq, LATEST))

    return after


@pytest.mark.parametrize(
    ("value", "converted"),
    [
        ("12.5", (Decimal("12.5"), "12.5", None)),
        (12, (12, "12", None)),
        (True, (None, "true", True)),
        ("FALSE", (None, "FALSE", False)),
        (1, (1, "1", None)),
        ({"a": 1}, (None, None, None)),
        (None, (None, None, None)),
    ],
)
def test_converting_reads_any_scalar_as_text_and_casts_that(value, converted, file):
    _, latest = typed_views(export_with(), [schema_file.read(file)], lambda schema: Style(convert=True))

    (found,) = evaluate(
        latest.query, export_with(), [row("a", dict.fromkeys(("total", "code", "paid"), value))]
    )

    assert (found["total"], found["code"], found["paid"]) == converted


def test_a_view_keeps_its_mode_until_it_is_told_another(revenue):
    assert [revenue(*f) for f in ([], ["--convert"], [], ["--strict"], [])] == [4935, 6195, 6195, 4935, 4935]


def test_a_view_that_replaces_the_tools_converts(revenue, bq):
    columns = "document_name, document_id, timestamp, operation, 6195 AS total"
    bq.query_and_wait(f"CREATE VIEW {LATEST} AS SELECT {columns} FROM firestore_export.posts_raw_latest")

    assert [revenue(), revenue()] == [6195, 6195]


def test_check_counts_losses_in_the_views_own_mode_and_names_other_fields(revenue, cli, file):
    (found,) = json.loads(cli("views", "check", file, "--json", status=1).stdout)["files"].values()
    assert (found["lost"], found["unlisted"]) == ({"total": 1, "code": 1, "paid": 0}, {"note": 1})

    revenue("--convert")
    assert "note is not in the file" in cli("views", "check", file).stdout


def test_losses_are_counted_inside_maps_and_arrays_and_only_for_live_documents(tmp_path):
    lines = field("lines", "array_map", field("qty", "number"), field("tags", "array"))
    fields = lines, field("box", "map", field("at", "timestamp")), field("spot", "geopoint")
    schema = schema_file.read(write_schema(tmp_path / "order.json", *fields))
    rows = [
        row("a", {"lines": [{"qty": "1"}, {"qty": "2", "tags": 1}, {"qty": None}], "box": {"at": "today"}}),
        row("b", {"lines": "none", "box": [], "spot": "here"}),
        row("c", {"spot": 1}),
        row("c", None, "DELETE", 1),
    ]
    names, query = losses_query(export_with(), Table(export_with().changelog), schema, convert=False)

    (found,) = evaluate(query, export_with(), rows)

    lost = {name: found[f"lost_{n}"] for n, name in enumerate(names)}
    assert lost == {"lines": 1, "qty": 2, "tags": 1, "box": 1, "box_at": 1, "spot": 1}


def test_a_number_that_its_column_rounds_is_a_loss(tmp_path):
    fields = field("n", "number"), field("n", "number", column_name="wide", float64=True)
    schema = schema_file.read(write_schema(tmp_path / "order.json", *fields))
    rows = [row(str(n), {"n": n}) for n in (19.99, 1e-12, 0.1234567891, 2**53 + 1, 2**53, "NaN", 1e300)]
    _, query = losses_query(export_with(), Table(export_with().changelog), schema, convert=False)

    assert evaluate(query, export_with(), rows) == [{"documents": 7, "lost_0": 4, "lost_1": 1}]


def test_the_current_view_unnests_an_array_of_strings(db, bq, configure, cli, tmp_path):
    export = configure(COLLECTION_PATH="posts", CURRENT_TABLE="true").settings.exports["default"]
    cli("provision")
    load(bq, export.changelog, [row("a", {"tags": ["x", "y"]})])
    cli("refresh")
    cli("views", "create", write_schema(tmp_path / "post.json", field("tags", "array")))

    found = select(bq, "firestore_export.posts_schema_post_current")
    assert sorted(each["tags_member"] for each in found) == ["x", "y"]


@pytest.mark.parametrize(
    ("path", "wildcards"),
    [("shops/{shop}/posts", {"shop": "s"}), ("{parent=**}/{kind}", {"parent": "shops/s", "kind": "posts"})],
)
def test_extra_columns_on_all_three_views(path, wildcards, db, bq, configure, cli, file):
    export = configure(
        COLLECTION_PATH=path,
        CURRENT_TABLE="true",
        TABLE_PARTITIONING="DAY",
        TIME_PARTITIONING_FIELD="day",
        TIME_PARTITIONING_FIRESTORE_FIELD="at",
        TIME_PARTITIONING_FIELD_TYPE="DATE",
    ).settings.exports["default"]
    cli("provision")
    order = ORDERS[0] | {"day": ORDERS[0]["timestamp"].date()}
    name = row("a")["document_name"].replace("posts", "shops/s/posts")
    load(bq, export.changelog, [order | {"document_name": name}])
    cli("views", "create", file, "--extra-columns", "--collection", "shops/*/posts")
    cli("views", "create", file, "--collection", "shops/*/posts")
    cli("refresh")

    wanted = {
        "total": 4935,
        "code": "x",
        "paid": True,
        "event_id": order["event_id"],
        **wildcards,
        "day": order["day"],
    }
    for kind in ("changelog", "latest", "current"):
        (found,) = select(bq, f"firestore_export.posts_schema_order_{kind}")
        assert list(found.items())[4:] == list(wanted.items())


def test_infer_gives_names_in_other_scripts_usable_columns():
    fields = inference.infer([{"größe": 1, "名前": "a", "цена": 1, "grosse": 1}]).content["fields"]

    assert [each.get("column_name") for each in fields] == [None, "grosse_2", "tsena", "MingQian"]
