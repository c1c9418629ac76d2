"""`views create` and `views infer` on local BigQuery."""

import json
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import pytest

from tests.support.bigquery_rules import load
from tests.support.changelogs import field, insert, row, select, write_schema
from tests.support.typed_model import change

POST = {
    "title": "Hello",
    "likes": 3.5,
    "published": {"_seconds": 86400, "_nanoseconds": 1000},
    "draft": False,
    "place": {"_latitude": 51.5, "_longitude": -0.25},
    "author": {"name": "Ann"},
    "tags": ["a", "b"],
}
PUBLISHED = datetime(1970, 1, 2, 0, 0, 0, 1, UTC)


@pytest.fixture
def bare_export(configure, bq):
    return configure(COLLECTION_PATH="posts").settings.exports["default"]


@pytest.fixture
def export(bare_export, cli):
    cli("provision")
    return bare_export


def tables_in(bq, export):
    return sorted(table.table_id for table in bq.list_tables(export.table.dataset))


def typed(bq, export, view):
    return [dict(list(r.items())[4:]) for r in select(bq, export.table_named(f"schema_{view}"))]


def test_a_flat_schema_gives_typed_columns(export, cli, bq):
    insert(bq, export, [row("a", {"title": 1, "likes": "many", "published": 5}), row("a", POST, "UPDATE", 1)])
    fields = field("title", "string", description="It's the headline"), field("likes", "number")
    file = write_schema(Path("blog-post.json"), *fields, field("published", "timestamp"))
    names = [export.table_named(f"schema_blog_post_{kind}") for kind in ("changelog", "latest")]

    result = cli("views", "create", file)

    assert result.output.splitlines() == [
        *(f"Target: {name}" for name in names),
        *(f"Done: create view {name}" for name in names),
    ]
    newest = {"title": "Hello", "likes": Decimal("3.5"), "published": PUBLISHED}
    assert typed(bq, export, "blog_post_latest") == [newest]
    assert sorted(typed(bq, export, "blog_post_changelog"), key=str) == [newest, dict.fromkeys(newest)]
    assert bq.get_table(str(names[1])).schema[4].description == "It's the headline"


def test_wrong_types_give_null_and_awkward_names_work(export, cli, bq):
    kinds = ("string", "number", "boolean", "timestamp", "geopoint", "array")
    names = ("order", "a.b", "it's", 'say "x"', "b`c")
    wrong = {"string": 1, "number": "1", "boolean": 1, "timestamp": [1], "geopoint": "x", "array": {"k": 1}}
    lines = [{"sku": "s"}] * 2
    insert(bq, export, [row("a", wrong | {name: name for name in names} | {"lines": lines, "blank": None})])
    fields = [
        *(field(kind, kind, column_name=f"as_{kind}") for kind in kinds),
        field("blank", "stringified_map"),
    ]
    fields += [
        *(field(name, "string") for name in names),
        field("lines", "array_map", field("sku", "string")),
    ]

    cli("views", "create", write_schema(Path("post.json"), *fields))

    filled = [[value for value in r.values() if value is not None] for r in typed(bq, export, "post_latest")]
    assert filled == [[*names, "s"]] * 2


def test_an_existing_view_is_updated_once(export, cli, bq):
    insert(bq, export, [row("a", POST)])
    the_tools = f"SELECT document_name, document_id, timestamp, operation FROM `{export.latest}`"
    bq.query_and_wait(f"CREATE VIEW `{export.table_named('schema_post_latest')}` AS {the_tools}")
    file = write_schema(Path("post.json"), field("title", "string"))
    cli("views", "create", file)
    assert typed(bq, export, "post_latest") == [{"title": "Hello"}]

    write_schema(file, field("draft", "boolean"))
    assert cli("views", "create", file).stdout.count("Done: replace view") == 2
    assert typed(bq, export, "post_latest") == [{"draft": False}]
    assert cli("views", "create", file).stdout == "The views are up to date.\n"


def test_a_dry_run_reports_and_writes_nothing(export, cli, bq):
    before = tables_in(bq, export)
    Path("schemas").mkdir()
    for name in ("a", "b"):
        write_schema(Path(f"schemas/{name}.json"), field(name, "string", colum_name="x"))

    result = cli("views", "create", "schemas", "--dry-run", "--json")

    report = json.loads(result.stdout)
    assert report["steps"] == [f"create view {view['name']}" for view in report["views"]]
    assert [view["columns"][4:] for view in report["views"]] == [["a"], ["a"], ["b"], ["b"]]
    assert "'colum_name' is ignored" in result.stderr
    assert tables_in(bq, export) == before


def test_one_bad_file_or_a_table_in_the_way_stops_all_before_any_write(export, cli, bq):
    bq.query_and_wait(f"CREATE TABLE `{export.table_named('schema_taken_latest')}` AS SELECT 1 AS n")
    before = tables_in(bq, export)
    good, taken = write_schema(Path("good.json")), write_schema(Path("taken.json"))
    bad = write_schema(Path("bad.json"), field("a", "text"))

    assert (
        "bad.json: fields[0]: 'a' has the unknown type" in cli("views", "create", good, bad, status=2).stderr
    )
    assert "is a table" in cli("views", "create", good, taken, status=1).stderr
    assert tables_in(bq, export) == before


def test_a_users_own_view_is_named_and_stays(export, cli, bq):
    name = export.table_named("schema_post_latest")
    bq.query_and_wait(f"CREATE VIEW `{name}` AS SELECT COUNT(*) AS mine FROM `{export.latest}`")

    said = cli("views", "create", write_schema(Path("post.json")), status=1).stderr

    assert f"{name} is a view that firestore-relay did not make" in said
    assert select(bq, name) == [{"mine": 0}]


def test_among_several_exports_a_file_goes_to_the_one_that_it_is_named_after(bare_export, configure, cli):
    configure(ADDITIONAL_EXPORTS="orders", ORDERS__COLLECTION_PATH="orders", ORDERS__TABLE_ID="sales")
    cli("provision")
    Path("schemas").mkdir()
    for name in ("posts", "Sales"):
        write_schema(Path(f"schemas/{name}.json"))

    steps = json.loads(cli("views", "create", "schemas", "--dry-run", "--json").stdout)["steps"]
    assert [step.split(".")[-1] for step in steps[::2]] == [
        "sales_schema_Sales_changelog",
        "posts_schema_posts_changelog",
    ]

    other = write_schema(Path("schemas/other.json"))
    assert "not clear which export schemas/other.json" in cli("views", "create", "schemas", status=2).stderr
    assert "is taken to describe posts" in cli("views", "create", other, "--dry-run").stderr
    assert "posts_schema" not in cli("views", "create", "schemas", "--export", "orders", "--dry-run").output


def test_inferred_views_keep_sums_and_tiny_numbers(export, cli, bq):
    order = {"total": 100, "rate": 1e-12, "tags": ["a", "b"], "lines": [{"sku": n} for n in range(3)]}
    load(bq, export.changelog, [row(str(n), order) for n in range(5)])
    cli("views", "infer")
    cli("views", "create", "posts.json")

    found = typed(bq, export, "posts_latest")
    assert sum(each["total"] for each in found) == 500
    assert (found[0]["rate"], json.loads(found[0]["lines"])) == (1e-12, order["lines"])
    assert "No value is lost" in cli("views", "check", "posts.json").stdout


def test_a_missing_or_old_changelog_points_to_provision(bare_export, cli, bq):
    assert "does not exist. Run `firestore-relay provision`" in cli("views", "infer", status=1).stderr

    bq.create_dataset(bare_export.table.dataset)
    old_columns = "document_name STRING, timestamp TIMESTAMP, operation STRING, data STRING"
    bq.query_and_wait(f"CREATE TABLE `{bare_export.changelog}` ({old_columns})")
    result = cli("views", "create", write_schema(Path("post.json")), status=1)
    assert "lacks document_id. Run `firestore-relay provision`" in result.stderr


def test_an_inferred_schema_shows_the_live_documents(export, cli, bq):
    gone = [row("gone", {"secret": 1}), row("gone", None, "DELETE", 1)]
    insert(bq, export, [row("a", {"outdated": 1}), row("a", POST, "UPDATE", 1), *gone])

    assert "Wrote posts.json" in cli("views", "infer", "--unnest", "tags").stdout
    cli("views", "create", "posts.json")

    columns = {
        "author_name": "Ann",
        "draft": False,
        "likes": Decimal("3.5"),
        "place_latitude": Decimal("51.5"),
        "place_longitude": Decimal("-0.25"),
        "published": PUBLISHED,
        "title": "Hello",
    }
    assert sorted(typed(bq, export, "posts_latest"), key=str) == [
        columns | {"tags_member": "a", "tags_index": 0},
        columns | {"tags_member": "b", "tags_index": 1},
    ]
    history = typed(bq, export, "posts_changelog")
    assert [(r["place"], r["tags"]) for r in history if r["title"]] == [("POINT(-0.25 51.5)", ["a", "b"])] * 2
    assert len(history) == 5


def test_infer_overwrites_only_when_told(export, cli, bq):
    assert "holds no live document" in cli("views", "infer", status=1).stderr
    insert(bq, export, [row("a", {"n": 1}), row("b", {"n": 2}), row("c") | {"data": "not JSON"}])
    schema, file = {"fields": [field("n", "number")]}, Path("mine.json")
    file.write_text("mine")

    assert "pass --force" in cli("views", "infer", file, status=2).stderr
    assert json.loads(cli("views", "infer", file, "--force", "--dry-run").stdout) == schema
    assert file.read_text() == "mine"
    assert json.loads(cli("views", "infer", file, "--force", "--json").stdout)["documents"] == 2
    assert json.loads(file.read_text()) == schema


def test_infer_keeps_to_the_sample_size(export, cli, bq):
    insert(bq, export, [row(str(n), {"n": n}) for n in range(5)])
    assert "from 3 documents" in cli("views", "infer", "new/post.json", "--sample", 3).stdout


def test_in_a_whole_database_a_view_belongs_to_one_collection(provisioned, cli, json_of, bq):
    export = provisioned(COLLECTION_PATH="**", CURRENT_TABLE="true").settings.exports["default"]
    totals = {"orders/1": 10, "invoices/1": 900, "users/ada/orders/1": 5}
    load(bq, export.changelog, [change(path, {"total": total}) for path, total in totals.items()])
    load(bq, export.changelog, [change("invoices/2", {"total": "none", "due": True})])
    names = ("orders", "Users__orders", "sales")
    orders, nested, other = (write_schema(Path(f"{name}.json"), field("total", "number")) for name in names)
    cli("refresh")

    cli("views", "create", orders, nested)
    for arguments in (("create", other), ("check", other), ("infer",), ("infer", "--collection", "Orders")):
        assert "has invoices, orders, users/*/orders." in cli("views", *arguments, status=2).stderr
    cli("views", "create", other, "--collection", "users/{uid}/orders")

    for kind in ("changelog", "latest", "current"):
        found = [typed(bq, export, f"{name}_{kind}") for name in names]
        assert found == [[{"total": 10}], [{"total": 5}], [{"total": 5}]]
    (report,) = json_of("views", "check", orders)["files"].values()
    assert (report["documents"], report["unlisted"]) == (1, {})
    inferred = json_of("views", "infer", "--collection", "users/*/orders", "--dry-run")
    assert (inferred["file"], inferred["documents"]) == ("users__orders.json", 1)
