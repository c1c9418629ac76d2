"""Provisioning on local BigQuery, by the command and by the trigger, against the extension's layouts."""

import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from google.cloud import bigquery

from firestore_relay.emulator.proxy import Fault
from firestore_relay.export import provisioner
from firestore_relay.warehouse.provision import provision
from tests.support import events, recorded, zetasql
from tests.support.bigquery_rules import load
from tests.support.changelogs import by_name, insert, newest_rows, row, select, tables
from tests.support.documents import rows_for, stream

RECORDED = recorded.load("tables.json")
FRESH = {case["name"]: case for case in RECORDED["fresh"]}
EXISTING = {case["name"]: case for case in RECORDED["existing"]}

# The extension refuses the last two, and ignores all or part of the param in the others.
REFUSED = {
    "on-timestamp-typed-datetime": "TIME_PARTITIONING_FIELD_TYPE",
    "custom-date-hourly": "TABLE_PARTITIONING",
    "clustering-unknown-column": "CLUSTERING",
    "clustering-five": "CLUSTERING",
    "invalid-field-without-granularity": "TABLE_PARTITIONING",
    "invalid-incomplete-custom": "TIME_PARTITIONING_FIRESTORE_FIELD",
}
HEALED = {
    (
        case["env"].get("TIME_PARTITIONING_FIELD_TYPE"),
        *map(case["env"].get, ("WILDCARD_IDS", "VIEW_TYPE", "BIGQUERY_PROJECT_ID")),
    ): name
    for name, case in FRESH.items()
    if name not in REFUSED
}.values()
REPARTITIONED = ("partitioning-added", "granularity-changed")
INCREMENTAL = {"VIEW_TYPE": "materialized_incremental"}
KEY = "projects/demo-keys/locations/us/keyRings/r/cryptoKeys/k"


@pytest.fixture
def sent(bigquery_proxy):
    """Returns the product's requests that change something, other than its inserts."""
    requests = []

    def record(request):
        if request.method != "GET" and "/insertAll" not in request.path:
            requests.append(request)

    bigquery_proxy.rule = record
    return requests


@pytest.fixture
def use(configure, bq):
    """Sets params, and gives the Services and their export."""

    def apply(**params):
        services = configure(COLLECTION_PATH="posts", **params)
        return services, services.settings.exports["default"]

    return apply


def deliver(services):
    """Hands an event to the trigger, which provisions if the insert finds something missing."""
    delivery = events.write("posts/new", after={"n": 1}, project=services.settings.project)
    services.export_trigger("default").handle(delivery.event)


def statements(requests):
    return [r.json()["configuration"]["query"]["query"] for r in requests if "/jobs" in r.path]


def layout(table):
    return {
        "columns": [
            (f["name"], f["type"], f["mode"], bool(f.get("description") or f.get("hasDescription")))
            for f in table["schema"]["fields"]
        ],
        **{
            k: table.get(k)
            for k in ("friendlyName", "timePartitioning", "clustering", "encryptionConfiguration")
        },
    }


def column_names(table):
    return [column.name for column in table.schema]


def as_the_extension_left_it(bq, export, params, without=()):
    """Makes the recorded default table, changed for `params`, with two rows and a view of its own."""
    body = FRESH["default"]["writes"][1]["body"]
    fields = [f for f in body["schema"]["fields"] if f["name"] not in without]
    if "WILDCARD_IDS" in params:
        fields.append({"name": "path_params", "type": "STRING"})
    table = bigquery.Table(
        str(export.changelog),
        [bigquery.SchemaField(f["name"], f["type"], f.get("mode", "NULLABLE")) for f in fields],
    )
    if "TABLE_PARTITIONING" in params:
        table.time_partitioning = bigquery.TimePartitioning(params["TABLE_PARTITIONING"])
    if "CLUSTERING" in params:
        table.clustering_fields = params["CLUSTERING"].split(",")
    if "KMS_KEY_NAME" in params:
        table.encryption_configuration = bigquery.EncryptionConfiguration(params["KMS_KEY_NAME"])
    bq.create_dataset(export.table.dataset)
    bq.create_table(table)
    rows = [row("a", 1), row("a", 2, "UPDATE", 1)]
    insert(bq, export, [{name: value for name, value in r.items() if name not in without} for r in rows])
    kind = "MATERIALIZED VIEW" if "VIEW_TYPE" in params else "VIEW"
    bq.query_and_wait(f"CREATE {kind} `{export.latest}` AS SELECT data AS theirs FROM `{export.changelog}`")


def filled(rows):
    return sorted(sorted((name, value) for name, value in r.items() if value is not None) for r in rows)


@pytest.mark.parametrize(
    ("name", "by"),
    [
        *((name, "command") for name in FRESH if name not in REFUSED),
        # It carries out the same plan, so it is tried once with each kind of row and view.
        *((name, "self-heal") for name in HEALED),
    ],
)
def test_makes_what_the_extension_makes(name, by, use, cli, bq, sent):
    dataset, table, view = (write["body"] for write in FRESH[name]["writes"][:3])
    services, export = use(**FRESH[name]["env"])

    cli("provision") if by == "command" else deliver(services)

    home = FRESH[name]["env"].get("BIGQUERY_PROJECT_ID", bq.project)
    assert bq.get_dataset(f"{home}.{export.table.dataset}").location.lower() == dataset["location"]
    assert layout(bq.get_table(str(export.changelog)).to_api_repr()) == layout(table)

    (statement,) = statements(sent)
    theirs = view.get("view") or view["createsMaterializedView"]
    partition_column = ["pt"] if "pt" in export.columns else []  # The extension's view leaves it out.
    assert list(zetasql.check(statement, tables(export))) == theirs["columns"] + partition_column
    made = bq.get_table(str(export.latest))
    assert made.table_type == ("VIEW" if "view" in view else "MATERIALIZED_VIEW")
    assert column_names(made) == theirs["columns"] + partition_column
    if by == "self-heal":
        assert [r["document_id"] for r in select(bq, export.latest)] == ["new"]

    sent.clear()
    assert "is up to date" in cli("provision").stdout
    assert sent == []


@pytest.mark.parametrize("name", ["materialized-incremental", "materialized-non-incremental-wildcards"])
def test_a_materialized_view_gets_its_options(name, use, cli, sent):
    # The extension drops them for an incremental view, so its other view is the model for both.
    options = FRESH["materialized-non-incremental-wildcards"]["writes"][2]["body"]["createsMaterializedView"]
    expected = {f"{key} = {value}".lower() for key, value in options["options"].items()}
    if name == "materialized-incremental":
        expected.remove("allow_non_incremental_definition = true")
    use(**FRESH[name]["env"])

    cli("provision")

    assert set(re.search(r"OPTIONS \((.*), labels", statements(sent)[0])[1].lower().split(", ")) == expected


@pytest.mark.parametrize(("name", "param"), REFUSED.items())
def test_an_illegal_layout_is_refused_before_any_request(name, param, cli, project, sent, monkeypatch):
    for key, value in {"COLLECTION_PATH": "posts", **FRESH[name]["env"]}.items():
        monkeypatch.setenv(key, value)
    assert param in cli("provision", status=2).stderr
    assert sent == []


@pytest.mark.parametrize("name", [name for name in EXISTING if name not in REPARTITIONED])
def test_adopts_what_the_extension_left(name, use, cli, bq):
    case = EXISTING[name]
    _, export = use(**case["env"])
    without = ("document_id", "old_data") if name.startswith("lacks") else ()
    as_the_extension_left_it(bq, export, case["provisionedEarlierWith"], without)
    before, rows = bq.get_table(str(export.changelog)), select(bq, export.changelog)

    cli("provision")

    patches = [w["body"] for w in case["writes"] if w["path"].endswith("_changelog")]
    expected = bigquery.Table.from_api_repr(patches[0]) if patches else before
    table = bq.get_table(str(export.changelog))
    assert column_names(table) == column_names(expected)
    assert table.clustering_fields == expected.clustering_fields
    assert filled(select(bq, export.changelog)) == filled(rows)
    kind = "MATERIALIZED_VIEW" if "VIEW_TYPE" in case["env"] else "VIEW"
    assert bq.get_table(str(export.latest)).table_type == kind
    (latest,) = select(bq, export.latest)
    assert (set(latest), latest["data"]) == (set(export.columns), "2")
    assert "is up to date" in cli("provision").stdout


def test_the_self_heal_adds_columns_and_leaves_the_view_and_the_clustering(use, bq, sent):
    services, export = use(**INCREMENTAL)
    as_the_extension_left_it(bq, export, {"CLUSTERING": "operation"}, ("document_id", "old_data"))

    deliver(services)

    assert sorted(r["document_id"] or "" for r in select(bq, export.changelog)) == ["", "", "new"]
    assert bq.get_table(str(export.changelog)).clustering_fields == ["operation"]
    assert column_names(bq.get_table(str(export.latest))) == ["theirs"]
    assert [request.method for request in sent] == ["PATCH"]


@pytest.mark.parametrize(
    ("earlier", "params", "words"),
    [
        *[
            (
                EXISTING[name]["provisionedEarlierWith"],
                EXISTING[name]["env"],
                "make TABLE_PARTITIONING and its",
            )
            for name in REPARTITIONED
        ],
        (
            {"TABLE_PARTITIONING": "DAY"},
            {},
            "is partitioned by DAY on ingestion time, but the params say not",
        ),
        ({}, {"DATASET_LOCATION": "eu"}, "Set DATASET_LOCATION=us, or choose a new DATASET_ID"),
        ({}, {"KMS_KEY_NAME": KEY}, "not with KMS_KEY_NAME. Make the param match, or choose a new TABLE_ID"),
    ],
)
def test_a_conflict_is_an_error_with_the_way_out(earlier, params, words, use, cli, bq, sent):
    _, export = use(**params)
    as_the_extension_left_it(bq, export, earlier)

    assert words in cli("provision", "--dry-run", status=1).stderr
    assert words in json.loads(cli("provision", "--json", status=1).stdout)["conflicts"]["default"]
    assert sent == []


def test_the_self_heal_lands_the_row_despite_a_conflict_and_logs_it(use, bq, logs):
    services, export = use(**EXISTING["partitioning-added"]["env"], WILDCARD_IDS="true")
    as_the_extension_left_it(bq, export, {})

    deliver(services)

    assert len(select(bq, export.changelog)) == 3
    (line,) = logs("Table differs from the params")
    assert line["severity"] == "ERROR"
    assert "cannot repartition" in line["problems"][0]


def test_a_version_of_the_wanted_key_is_no_conflict(use, cli, bq):
    _, export = use(KMS_KEY_NAME=KEY)
    as_the_extension_left_it(bq, export, {"KMS_KEY_NAME": f"{KEY}/cryptoKeyVersions/3"})
    assert cli("provision").stdout == f"Done: replace view {export.latest}\n"


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("CREATE TABLE `{0.latest}` AS SELECT 1 AS n", "is a table, and replacing it would drop its rows"),
        ("CREATE VIEW `{0.latest}` AS SELECT 1 AS n", "is a view that firestore-relay did not make"),
        (
            "CREATE VIEW `{0.table}_history` AS SELECT 1 AS n",
            "_history is a view that",
        ),
        ("CREATE VIEW `{0.changelog}` AS SELECT 1 AS n", "is not a table. Rename it"),
        ("CREATE TABLE `{0.changelog}` AS SELECT 1 AS data", ".data is INTEGER, not STRING. Rename it"),
    ],
)
def test_something_else_under_our_name_is_left_alone(statement, words, use, cli, bq, sent):
    _, export = use(HISTORY_VIEW="true")
    bq.create_dataset(export.table.dataset)
    bq.query_and_wait(statement.format(export))

    assert words in cli("provision", status=1).stderr
    assert sent == []


def test_a_conflict_does_not_hold_up_the_other_exports(use, cli, bq):
    services, export = use(
        ADDITIONAL_EXPORTS="orders", ORDERS__COLLECTION_PATH="orders", ORDERS__TABLE_ID="o"
    )
    as_the_extension_left_it(bq, export, {"TABLE_PARTITIONING": "DAY"})

    cli("provision", status=1)

    assert select(bq, services.settings.exports["orders"].latest) == []
    assert "o_raw_changelog is up to date" in cli("provision", "--export", "orders").stdout


def test_a_dry_run_names_the_steps_of_the_real_run_and_writes_nothing(use, cli, sent):
    _, export = use()
    steps = [
        f"create dataset {export.table.project}.{export.table.dataset} in us",
        f"create table {export.changelog}",
        f"create view {export.latest}",
    ]

    result = cli("provision", "--dry-run")

    assert result.output.splitlines() == [
        f"Target: {export.changelog} and {export.latest}",
        *(f"Would {step}" for step in steps),
    ]
    assert sent == []
    assert json.loads(cli("provision", "--json").stdout)["steps"] == {"default": steps}


def test_a_datasets_default_expiration_deletes_nothing_of_ours(use, cli, bq):
    _, export = use(CURRENT_TABLE="true", HISTORY_VIEW="true", TABLE_PARTITIONING="DAY")
    dataset = bigquery.Dataset(f"{bq.project}.{export.table.dataset}")
    dataset.default_table_expiration_ms = 7_200_000
    bq.create_dataset(dataset)
    cli("provision")
    assert [bq.get_table(table).expires for table in bq.list_tables(dataset)] == [None] * 5

    def expires_after_provision(hours):
        table = bq.get_table(str(export.changelog))
        table.expires = table.created + timedelta(hours=hours)
        bq.update_table(table, ["expires"])
        cli("provision")
        return bq.get_table(str(export.changelog)).expires is not None

    assert (expires_after_provision(2), expires_after_provision(9)) == (False, True)


def test_a_changed_view_keeps_what_users_added(use, cli, bq):
    _, export = use()
    cli("provision")
    view = bq.get_table(str(export.latest))
    view.description, view.labels = "It's ours", {"team": "data"}
    view.schema = [field.to_api_repr() | {"description": f"Our {field.name}"} for field in view.schema]
    before = bq.update_table(view, ["description", "labels", "schema"])
    use(WILDCARD_IDS="true")

    assert "replace view" in cli("provision").stdout
    view = bq.get_table(str(export.latest))
    assert (view.description, view.labels["team"]) == ("It's ours", "data")
    described = {field.name: field.description for field in view.schema}
    assert (described["data"], described["path_params"]) == ("Our data", None)
    assert view.created == before.created  # It is the same view, so its grants are still there.
    assert "replace view" not in cli("provision").stdout


def test_a_required_partition_filter_breaks_no_view_refresh_or_prune(use, db, cli, bq, bigquery_proxy):
    derived = {"CURRENT_TABLE": "on", "HISTORY_VIEW": "on", "RETENTION_DAYS": "1"}
    _, export = use(TABLE_PARTITIONING="DAY", TIME_PARTITIONING_FIELD="timestamp", **derived)
    cli("provision")
    load(bq, export.changelog, [row("a", {"n": 2}, "UPDATE")] * 2)
    table = bq.get_table(str(export.changelog))
    table.require_partition_filter = True
    bq.update_table(table, ["require_partition_filter"])

    for command in ("provision", "refresh", "views infer", "views create posts.json"):
        cli(*command.split())
    cli("views", "check", "posts.json")
    # Local BigQuery runs no MERGE into such a table, so the statement is only looked at.
    seen = []
    bigquery_proxy.rewrite = lambda sql: seen.append(sql) or sql
    assert json.loads(cli("prune", "--dry-run", "--json").stdout)["rows"] == 1
    assert "AND (changelog.`timestamp` IS NULL OR changelog.`timestamp` IS NOT NULL)" in seen[-1]
    zetasql.check(seen[-1], tables(export))

    for view in ("raw_latest", "history", "current", "schema_posts_latest"):
        assert [each["operation"] for each in select(bq, export.table_named(view))] == ["UPDATE"]


def test_a_changed_option_replaces_our_own_view(use, cli):
    use(**INCREMENTAL, REFRESH_INTERVAL_MINUTES="60")
    cli("provision")
    _, export = use(REFRESH_INTERVAL_MINUTES="5")
    assert cli("provision").stdout == f"Done: replace view {export.latest}\n"


def test_a_materialized_view_is_rebuilt_after_its_table_was(use, cli, bq):
    services, export = use(**INCREMENTAL)
    cli("provision")
    bq.delete_table(str(export.changelog))
    deliver(services)

    assert cli("provision").stdout == f"Done: replace view {export.latest}\n"
    assert "is up to date" in cli("provision").stdout


@pytest.mark.parametrize("only_missing", [False, True])
@pytest.mark.parametrize("old_table", [False, True])
def test_two_at_once_both_succeed(old_table, only_missing, use, cli, bq, bigquery_proxy):
    services, export = use()
    if old_table:
        as_the_extension_left_it(bq, export, {}, ("document_id",))
    client = services.bigquery(export)
    # Neither writes until both have planned, so each plans the same first step.
    both_planned = threading.Barrier(2, timeout=30)
    released = threading.Event()

    def hold_first_writes(request):
        if request.method != "GET" and not released.is_set():
            both_planned.wait()
            released.set()

    bigquery_proxy.rule = hold_first_writes
    with ThreadPoolExecutor(2) as pool:
        for run in [pool.submit(provision, client, export, only_missing=only_missing) for _ in range(2)]:
            run.result()

    assert released.is_set()
    left = [f"replace view {export.latest}"] if old_table and only_missing else []
    assert json.loads(cli("provision", "--dry-run", "--json").stdout)["steps"] == {"default": left}


@pytest.mark.parametrize(("status", "words"), [(409, "keeps changing the same tables"), (403, "HTTP 403")])
def test_a_step_that_keeps_failing_ends_in_a_sentence(status, words, use, cli, bigquery_proxy):
    use()
    bigquery_proxy.rule = lambda request: Fault(status=status) if request.method == "POST" else None
    assert words in cli("provision", status=1).stderr


@pytest.mark.parametrize("kind", ["view", "materialized_non_incremental", "materialized_incremental"])
def test_the_view_picks_the_latest_rows(kind, use, cli, bq):
    _, export = use(VIEW_TYPE=kind, MAX_STALENESS="INTERVAL 1 HOUR")
    rows = [
        *[row("twice", 2, "UPDATE", 2, document_id=None)] * 2,
        row("twice", 1, "CREATE", 1, old_data="late"),
        row("back", 3, "CREATE", 2),
        row("back", None, "DELETE", 1),
        row("gone", None, "DELETE"),
        row("gone", 1, "UPDATE"),
    ]
    cli("provision")
    insert(bq, export, rows)

    expected = [
        r for r in newest_rows(rows) if r["operation"] != "DELETE" or kind == "materialized_incremental"
    ]
    assert by_name(select(bq, export.latest)) == expected


def test_a_table_that_is_dropped_long_after_start_up_comes_back(use, bq, monkeypatch):
    monkeypatch.setattr(provisioner, "COOL_DOWN", 0)
    services, export = use()
    stream(services, rows_for(services, "posts/early", None, {}))
    bq.delete_dataset(export.table.dataset, delete_contents=True)

    stream(services, rows_for(services, "posts/late", None, {}))

    assert [found["document_id"] for found in select(bq, export.latest)] == ["late"]
