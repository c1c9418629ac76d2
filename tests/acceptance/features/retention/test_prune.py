import json
from datetime import UTC, datetime, timedelta
from random import Random

import pytest

from firestore_relay.features.retention import prune
from firestore_relay.upkeep.run import run_upkeep
from firestore_relay.warehouse.labels import pruned_before
from tests.support.bigquery_rules import BUFFERED, load
from tests.support.changelogs import START, any_history, by_name, newest_rows, row, select

DAYS = 30


def aged(each):
    """Turns microseconds into steps of ten days, of which the first four lie before the cut-off."""
    today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    return each | {"timestamp": today - timedelta(65 - 10 * (each["timestamp"] - START).microseconds)}


def model(rows):
    cutoff = datetime.now(UTC) - timedelta(DAYS)
    old = newest_rows(each for each in rows if each["timestamp"] < cutoff)
    kept = [each | {"old_data": None} if each["operation"] == "DELETE" else each for each in old]
    return kept + [each for each in rows if each["timestamp"] >= cutoff]


def in_order(rows):
    return sorted(rows, key=lambda each: each["event_id"])


@pytest.fixture
def provisioned(db, bq, configure, cli):
    def provision(**params):
        services = configure(COLLECTION_PATH="posts", RETENTION_DAYS=str(DAYS), **params)
        cli("provision")
        return services.settings.exports["default"]

    return provision


@pytest.mark.parametrize("seed", range(3))
def test_it_leaves_what_the_model_does(seed, provisioned, cli, bq):
    export = provisioned()
    rows = list(map(aged, any_history(Random(seed), "abcdefghijklmnop", micros=5)))
    load(bq, export.changelog, rows)
    latest = by_name(select(bq, export.latest))

    dry = json.loads(cli("prune", "--dry-run", "--json").stdout)
    assert in_order(select(bq, export.changelog)) == in_order(rows)
    cli("prune")

    assert in_order(select(bq, export.changelog)) == in_order(model(rows))
    assert by_name(select(bq, export.latest)) == latest
    assert dry["rows"] == len(rows) - len(model(rows)) > 0
    assert json.loads(cli("prune", "--json").stdout)["exports"]["default"]["bytes"] == 0


def test_the_bytes_are_those_of_what_goes(provisioned, cli, bq):
    gone, deletion = aged(row("a", {"n": 1})), aged(row("a", None, "DELETE", 1, old_data='{"n":1}'))
    load(bq, provisioned().changelog, [gone, deletion])

    texts = [value for value in (*gone.values(), deletion["old_data"]) if isinstance(value, str)]
    assert json.loads(cli("prune", "--dry-run", "--json").stdout)["bytes"] == 8 + sum(
        len(t) + 2 for t in texts
    )


def test_no_statement_spans_more_partitions_than_a_job_may_change(
    provisioned, cli, bq, bigquery_proxy, monkeypatch
):
    monkeypatch.setattr(prune, "MAX_PARTITIONS", 2)
    export = provisioned(TABLE_PARTITIONING="HOUR", TIME_PARTITIONING_FIELD="timestamp")
    now, ages = datetime.now(UTC), (20_000, 400, 300, 200, 40, 35)
    rows = [row("a", {}, event_id=str(days), timestamp=now - timedelta(days)) for days in ages]
    load(bq, export.changelog, rows)
    cli("prune")

    assert sum(sql.startswith("MERGE") for sql in bigquery_proxy.statements) == 3  # For five hours with rows.
    assert select(bq, export.changelog) == rows[-1:]


def test_upkeep_comes_again_if_an_old_row_was_just_streamed(
    provisioned, db, queue, configure, bq, bigquery_proxy
):
    export = provisioned()
    services = configure(STATE_COLLECTION="state", UPKEEP_SCHEDULE="every 15 minutes")
    load(bq, export.changelog, [aged(row("a", {}, micros=n)) for n in range(2)])
    bigquery_proxy.fail_jobs("invalidQuery", 1, "MERGE", BUFFERED)

    left = [(run_upkeep(services)["failed"], len(select(bq, export.changelog))) for _ in range(2)]
    assert left == [({}, 2), ({}, 1)]


def days_ago(days, document="a", operation="UPDATE", **columns):
    time = datetime.now(UTC) - timedelta(days)
    return row(document, {"age": days}, operation, event_id=f"{document}{days}", timestamp=time) | columns


def test_a_row_goes_only_once_it_has_been_superseded_for_that_long(provisioned, configure, cli, bq):
    export = provisioned()
    kept = [days_ago(90, "a", "CREATE"), days_ago(5, "a"), days_ago(40, "b"), days_ago(5, "b")]
    load(bq, export.changelog, [*kept, days_ago(90, "b", "CREATE")])
    cli("prune")

    assert in_order(select(bq, export.changelog)) == in_order(kept)
    changelog = configure().bigquery(export).table(export.changelog)
    assert (datetime.now(UTC) - pruned_before(changelog, export)).days == DAYS


@pytest.mark.parametrize("own_ids", [False, True])
def test_the_distinct_rows_of_one_event_stay(own_ids, provisioned, cli, bq):
    export = provisioned(**({"TRANSFORM_FUNCTION": "http://127.0.0.1:9/"} if own_ids else {}))
    event = days_ago(40)
    rows = [event | {"data": str(n), "event_id": f"e{n if own_ids else ''}"} for n in range(3)]
    load(bq, export.changelog, [*rows, rows[0], days_ago(50)])
    cli("prune")

    assert sorted(select(bq, export.changelog), key=lambda each: each["data"]) == rows


def test_another_sources_rows_stay(provisioned, cli, bq):
    export = provisioned(FORMER_SOURCES="projects/former/databases/(default)")
    name = "projects/{}/databases/(default)/documents/posts/a".format
    rows = [days_ago(days, p, document_name=name(p)) for p in ("former", "other") for days in (50, 40)]
    load(bq, export.changelog, rows)
    cli("prune")

    assert in_order(select(bq, export.changelog)) == in_order(rows[1:])


def test_a_failed_prune_is_not_repeated_at_each_upkeep_and_the_command_clears_it(
    provisioned, queue, configure, cli, bq, bigquery_proxy
):
    export = provisioned()
    services = configure(STATE_COLLECTION="state", UPKEEP_SCHEDULE="every 15 minutes")
    load(bq, export.changelog, [days_ago(50), days_ago(40)])
    bigquery_proxy.fail_jobs("resourcesExceeded", 1, "MERGE")
    failed = run_upkeep(services)["failed"]
    bigquery_proxy.jobs.clear()

    assert run_upkeep(services)["failed"] == failed != {}
    assert bigquery_proxy.jobs == []
    assert "firestore-relay prune --export default" in cli("status", status=1).stdout
    cli("prune")
    assert run_upkeep(services)["failed"] == {}


def test_it_warns_of_what_it_costs_a_materialized_view(configure):
    settings = configure(
        COLLECTION_PATH="posts", RETENTION_DAYS="9", VIEW_TYPE="materialized_incremental"
    ).settings

    assert any("refreshes posts_raw_latest in full" in warning for warning in settings.warnings)
