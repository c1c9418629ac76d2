import json
from datetime import UTC, datetime, timedelta
from functools import partial
from random import Random

import pytest

from firestore_relay.adapters.bigquery import Table
from firestore_relay.features.derived_tables import changes
from firestore_relay.features.derived_tables import refresh as operation
from firestore_relay.features.derived_tables.check import check_derived_tables
from firestore_relay.features.derived_tables.current.table import current_table_name, current_view_name
from firestore_relay.features.derived_tables.watermark import Watermark
from firestore_relay.upkeep.run import run_upkeep
from tests.support import recorded
from tests.support.bigquery_rules import load
from tests.support.changelogs import START, any_history, by_name, newest_rows, row, select


@pytest.fixture
def services(provisioned, monkeypatch):
    monkeypatch.setattr(changes, "OVERLAP", timedelta(0))
    return provisioned(COLLECTION_PATH="posts", CURRENT_TABLE="true", STATE_COLLECTION="state")


@pytest.fixture
def append(bq, export):
    return partial(load, bq, export.changelog)


def check_current_table(services, export, repair):
    (check,) = check_derived_tables(services, export, repair=repair)
    return check


def model(rows):
    return [
        {key: value for key, value in each.items() if key != "old_data"} | {"data": json.loads(each["data"])}
        for each in newest_rows(rows)
        if each["operation"] != "DELETE"
    ]


def test_it_equals_the_model_after_each_refresh(services, export, append, bq):
    # Three histories of different documents, so that each refresh serves them all.
    histories = [any_history(Random(seed), [f"{seed}{name}" for name in "abcdef"]) for seed in range(3)]
    rows, rebuilds = [each for step in zip(*histories, strict=True) for each in step], []
    for end in range(30, len(rows) + 1, 30):
        append(rows[end - 30 : end])
        rebuilds.append(operation.Refresh(services, export).run().rebuilt)
        assert by_name(select(bq, current_view_name(export))) == model(rows[:end])
    assert rebuilds == ["it has never been filled"] + [None] * 3


def test_a_late_update_does_not_bring_a_deleted_document_back(export, append, refresh, bq):
    append([row("a", None, "DELETE", 2)])
    refresh()
    append([row("a", {}, "UPDATE", 1)])

    assert refresh()["rebuilt"] is None
    assert select(bq, current_view_name(export)) == []


def test_it_reads_only_what_was_appended_and_merges_nothing_when_idle(
    export, append, refresh, bigquery_proxy
):
    refresh()
    append([row("a", {})])
    bigquery_proxy.jobs.clear()

    assert [refresh()["changed"], refresh()["changed"]] == [1, 0]
    sql = "".join(bigquery_proxy.statements)
    assert sql.count(f"`{export.changelog}`") == sql.count(f"APPENDS(TABLE `{export.changelog}`") == 2
    assert sql.count("MERGE") == 1


def test_its_columns_and_that_a_query_on_it_spares_the_changelog(export, refresh, bq):
    load(bq, export.changelog, [row("a", {"n": 1})])
    refresh()
    bq.delete_table(str(export.changelog))

    columns = {
        column.name: column.field_type for column in bq.get_table(str(current_view_name(export))).schema
    }
    assert list(columns) == [name for name in export.columns if name != "old_data"]
    assert columns["data"] == "JSON"
    assert [each["data"] for each in select(bq, current_view_name(export))] == [{"n": 1}]


def test_no_document_fails_it(export, refresh, bq):
    texts = {"a": '{"n":12345678901234567890123.5}', "b": '{"n":9007199254740993}', "c": "no JSON", "d": None}
    load(bq, export.changelog, [row(name) | {"data": text} for name, text in texts.items()])
    refresh()

    found = [each["data"] for each in by_name(select(bq, current_view_name(export)))]
    assert found == [{"n": 1.2345678901234568e22}, {"n": 9007199254740993}, "no JSON", None]


def test_without_appends_it_rebuilds_and_logs_that(services, export, bq, bigquery_proxy, logs):
    operation.Refresh(services, export).run()
    bigquery_proxy.fail_jobs("invalidQuery", 1, "APPENDS")
    load(bq, export.changelog, [row("a", {})])

    assert "time travel" in operation.Refresh(services, export).run().rebuilt
    assert len(logs("Current table rebuilt")) == 2
    assert len(select(bq, current_view_name(export))) == 1


def test_a_failed_refresh_leaves_its_rows_for_the_next(export, append, refresh, cli, bq, bigquery_proxy):
    refresh()
    append([row("a", {})])
    bigquery_proxy.fail_jobs("accessDenied", 1, "MERGE")
    cli("refresh", status=1)

    assert (refresh()["changed"], len(select(bq, current_view_name(export)))) == (1, 1)


def test_it_follows_a_new_column_and_a_new_changelog(export, append, refresh, configure, cli, bq):
    append([row("a", {})])
    refresh()
    configure(WILDCARD_IDS="on")
    assert "columns changed" in refresh()["rebuilt"]
    assert "path_params" in select(bq, current_view_name(export))[0]

    bq.delete_table(str(export.changelog))
    assert "created anew" in refresh()["rebuilt"]
    assert select(bq, current_view_name(export)) == []


def test_a_dry_run_writes_nothing(export, refresh, bq, bigquery_proxy):
    load(bq, export.changelog, [row("a", {})])
    bigquery_proxy.bytes_read = lambda sql: 1234

    assert refresh("--dry-run") == {"rebuilt": "it has never been filled", "bytes_billed": 1234}
    assert select(bq, current_view_name(export)) == []


def test_a_table_that_is_not_ours_is_not_replaced(export, cli, bq):
    name = row("a")["document_name"]
    bq.query_and_wait(
        f"CREATE OR REPLACE TABLE `{current_table_name(export)}` AS SELECT '{name}' AS document_name"
    )

    for command in ("refresh", "provision"):
        assert "rename or delete" in cli(command, status=1).stderr
    cli("erase", "posts/a", "--yes", status=1)
    assert select(bq, current_table_name(export)) == [{"document_name": name}]


def test_upkeep_refreshes_when_due_and_status_shows_the_cap(
    export, queue, configure, cli, bq, bigquery_proxy
):
    services = configure(UPKEEP_SCHEDULE="every 15 minutes", MAX_BYTES_BILLED="1GB")
    load(bq, export.changelog, [row("a", {})])
    bigquery_proxy.bytes_read = lambda sql: 2 * 10**9 * ("QUALIFY" in sql)
    run_upkeep(services)
    said = cli("status", status=1).stdout
    assert "MAX_BYTES_BILLED" in said and "firestore-relay refresh --export default" in said

    services = configure(MAX_BYTES_BILLED="3GB")
    run_upkeep(services)
    assert len(select(bq, current_view_name(export))) == 1
    assert "refresh default" in cli("status").stdout
    bigquery_proxy.jobs.clear()
    run_upkeep(services)
    assert bigquery_proxy.jobs == []


def test_it_is_off_by_default(db, bq, configure, cli):
    configure(COLLECTION_PATH="posts")
    cli("provision")

    assert "CURRENT_TABLE=true" in cli("refresh", status=2).stderr
    assert "RETENTION_DAYS" in cli("prune", status=2).stderr
    assert len(list(bq.list_tables("firestore_export"))) == 2


def live(bq, export):
    return [each["document_id"] for each in by_name(select(bq, current_view_name(export)))]


def test_a_view_that_is_not_ours_is_not_replaced(export, cli, bq):
    name = current_view_name(export)
    bq.delete_table(str(name))
    bq.query_and_wait(f"CREATE VIEW `{name}` AS SELECT 1 AS mine")

    for command in ("refresh", "provision"):
        assert f"{name} is a view that firestore-relay did not make" in cli(command, status=1).stderr
    assert select(bq, name) == [{"mine": 1}]


def test_a_rebuild_keeps_the_table_with_what_users_added(export, refresh, bq, bigquery_proxy):
    load(bq, export.changelog, [row("a", {}), row("b", {})])
    refresh()
    table = bq.get_table(str(current_table_name(export)))
    table.description, table.labels = "Ours", {"team": "data"}
    bq.update_table(table, ["description", "labels"])
    bq.query_and_wait(f"DELETE FROM `{export.changelog}` WHERE document_id = 'a'")

    assert refresh("--rebuild")["rebuilt"] == "you asked for it"

    after = bq.get_table(str(current_table_name(export)))
    assert (after.created, after.description, after.labels["team"]) == (table.created, "Ours", "data")
    assert live(bq, export) == ["b"]


def test_a_table_in_the_first_format_goes_on_from_its_watermark_and_a_newer_is_refused(
    export, append, refresh, cli, bq
):
    name, stored = str(current_table_name(export)), recorded.load("state_v1.json")["watermark"]
    created = bq.get_table(str(export.changelog)).created.isoformat()
    description = json.dumps(stored | {"changelog_created": created})
    shape = "firestore_export.shape"
    bq.query_and_wait(f"CREATE TABLE {shape} AS SELECT * FROM `{name}`")
    bq.delete_table(name)
    bq.query_and_wait(
        f"CREATE TABLE `{name}` OPTIONS (description = '{description}') AS SELECT * FROM {shape}"
    )
    append([row("a", {})])

    assert (refresh()["rebuilt"], live(bq, export)) == (None, ["a"])

    table = bq.get_table(name)
    table.labels = {key: "4" for key in table.labels if "refreshed" in key}
    bq.update_table(table, ["labels"])
    assert "newer firestore-relay" in cli("refresh", status=1).stderr


def test_a_watermark_in_the_second_format_is_read(export):
    export = export._replace(root="projects/shop/databases/(default)/documents")
    table = Table(current_table_name(export), labels=recorded.load("typed_v1.json")["current_table_labels"])

    made = Watermark.at(START, START - timedelta(1), ["data", "document_name"], export)
    assert Watermark.of(table, export) == made._replace(version=2)


def test_two_sources_each_refresh_their_own_rows(export, append, refresh, configure, project, bq):
    theirs = row("b", {}, document_name="projects/demo-other/databases/(default)/documents/posts/b")
    append([row("a", {}), theirs])
    refresh()
    assert live(bq, export) == ["a"]

    configure(GCLOUD_PROJECT="demo-other", STATE_COLLECTION="")
    assert refresh()["rebuilt"] == "it has never been filled"
    assert sorted(live(bq, export)) == ["a", "b"]

    configure(GCLOUD_PROJECT=project)
    assert refresh()["rebuilt"] is None
    configure(FORMER_SOURCES="projects/demo-former/databases/(default)")
    assert refresh()["rebuilt"] == "FORMER_SOURCES changed"
    assert sorted(live(bq, export)) == ["a", "b"]


@pytest.mark.parametrize(
    ("reason", "words"), [("accessDenied", "row access policies"), ("bytesBilledLimitExceeded", "MAX_BYTES")]
)
def test_where_appends_is_refused_it_rebuilds(reason, words, export, append, refresh, bq, bigquery_proxy):
    refresh()
    append([row("a", {})])
    bigquery_proxy.fail_jobs(reason, 1, "APPENDS")

    assert words in refresh()["rebuilt"]
    assert live(bq, export) == ["a"]


def test_an_erased_document_does_not_come_back_and_nothing_is_rebuilt(
    services, export, append, refresh, cli, db, bq
):
    earlier = datetime.now(UTC) - timedelta(hours=3)
    erased, other = row("a", {}, timestamp=earlier), row("b", {}, timestamp=earlier)
    refresh()
    append([erased, other])
    cli("erase", "posts/a", "--yes")

    append([erased])  # Its event is delivered again.
    assert (refresh()["rebuilt"], live(bq, export)) == (None, ["b"])
    refresh("--rebuild")
    assert live(bq, export) == ["b"]
    assert check_current_table(services, export, repair=False).differences == 0

    # Once the erasure has finished, only APPENDS still has the row.
    append([erased])
    cli("erase", "posts/a", "--yes")
    for record in db.collection("state/erasures/relay_erasures").stream():
        record.reference.update({"state": "finished", "keys": []})
    assert (refresh()["rebuilt"], live(bq, export)) == (None, ["b"])


def test_it_is_checked_against_the_changelog_and_repaired(services, export, append, refresh, bq):
    append([row(name, {"n": 1}) for name in "abcd"])
    refresh()
    append([row("late", {})])
    table = current_table_name(export)
    bq.query_and_wait(f"DELETE FROM `{table}` WHERE document_id = 'a'")
    bq.query_and_wait(f"UPDATE `{table}` SET data = NULL WHERE document_id = 'b'")
    bq.query_and_wait(f"DELETE FROM `{export.changelog}` WHERE document_id = 'c'")

    checks = [check_current_table(services, export, repair=repair) for repair in (False, True, False)]

    assert [(each.differences, each.repaired) for each in checks] == [(3, False), (3, True), (0, False)]
    assert live(bq, export) == ["a", "b", "d", "late"]


def test_verify_names_it_when_it_differs(export, refresh, cli, bq):
    load(bq, export.changelog, [row("a", None, "DELETE")])
    refresh()
    bq.query_and_wait(f"UPDATE `{current_table_name(export)}` SET operation = 'CREATE' WHERE TRUE")

    assert str(current_view_name(export)) in cli("verify", "--settle", "0", status=1).output
    said = cli("verify", "--settle", "0", "--repair").output
    assert live(bq, export) == [], said


def test_rows_without_a_root_count_and_a_table_that_skipped_them_is_rebuilt_once(export, append, refresh, bq):
    append([row("a", {}), row("b", {})])
    refresh()
    append([row("a", None, "DELETE", 1, document_name="posts/a"), row("c", {}, document_name="posts/c")])
    assert (refresh()["rebuilt"], live(bq, export)) == (None, ["b", "c"])

    table = bq.get_table(str(current_table_name(export)))
    table.labels = {key: "2" + value[1:] for key, value in table.labels.items() if "refreshed" in key}
    bq.update_table(table, ["labels"])
    assert ["no root" in str(refresh()["rebuilt"]) for _ in range(2)] == [True, False]
