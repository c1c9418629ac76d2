"""Each typed table's own progress: failures, the time limit, intervals, and what a refresh is billed for."""

import re
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from firestore_relay.adapters.bigquery import BigQuery
from firestore_relay.emulator.proxy import Fault
from firestore_relay.features.derived_tables import params
from firestore_relay.features.derived_tables.feature import DerivedTablesFeature
from firestore_relay.features.derived_tables.typed import attempts, filling, model, versions
from firestore_relay.features.derived_tables.typed.dataset import TypedDataset
from firestore_relay.jobs.scheduling import UpkeepRun
from tests.support.changelogs import select
from tests.support.events import PROJECT
from tests.support.hosting import ROOT
from tests.support.judged_sql import JudgedSql
from tests.support.typed_model import change

HOUR = timedelta(hours=1)


def now(path, data, operation="UPDATE"):
    return change(path, data, operation, timestamp=datetime.now(UTC))


def chores(services, hour_later=False):
    """Runs the feature's chores that are due. `hour_later` makes them so."""
    run = UpkeepRun(services.status_store(), services.jobs())
    run.reachable = list(services.settings.exports.values())
    for key in ("refresh default", "tried refresh default", "arrival default") if hour_later else ():
        run.before[key] = run.before.get(key, {}) | {"at": (run.began - HOUR).isoformat(), "cap": None}
    for chore in DerivedTablesFeature().chores(services, run):
        chore.run()


@pytest.fixture
def upkeep(services):
    return partial(chores, services)


def test_a_table_that_fails_costs_only_its_own_work_and_waits_ever_longer(
    services, export, add, upkeep, cli, table, written, logs, bigquery_proxy, monkeypatch
):
    add(change("a/1", {"n": 1}), change("b/1", {"n": 1}))
    upkeep()
    add(change("a/1", {"n": 2, "new": "x"}, "UPDATE"), change("b/1", {"n": 2}, "UPDATE"))
    bigquery_proxy.fail_jobs("invalidQuery", 2, f"MERGE `{PROJECT}.app.a`", "Its own reason")
    upkeep(hour_later=True)
    assert (table("a", "n"), table("b", "n")) == ({"a/1": (1,)}, {"b/1": (2,)})
    (alert,) = logs("Part of upkeep failed")
    assert alert["table"] == "a" and "own reason" not in str(alert)
    assert "app.a is behind: BigQuery answered HTTP 400: Its own reason." in cli("status", status=1).stdout

    written()
    add(change("b/1", {"n": 3}, "UPDATE", 1))
    upkeep(hour_later=True)
    assert written() == ["_versions", "b"]

    def wait():
        failure = TypedDataset(services.bigquery(export), export, "app").read_catalog().tables["a"].failure
        return failure.retry_at - failure.at

    first = wait()
    assert "Its own reason" in cli("refresh", status=1).stderr  # The command does not wait.
    assert (first, wait()) == (timedelta(minutes=5), timedelta(minutes=10))

    written()
    monkeypatch.setattr(model, "_FIRST_WAIT", timedelta(0))
    upkeep(hour_later=True)
    assert f"FROM `{export.changelog}`" not in "".join(bigquery_proxy.statements)
    assert (written(), table("a", "n", "new")) == (["_versions", "a"], {"a/1": (2, "x")})
    assert "is behind" not in cli("status", status=1).stdout


def test_older_rows_are_read_for_that_table_alone_and_a_503_is_retried(
    add, upkeep, table, written, bigquery_proxy
):
    add(change("a/1", {"m": {"k": 1}}), change("b/1", {}))
    upkeep()
    written()
    add(change("a/2", {"m": {"2026-01-05": 1}}))
    faults = iter([Fault(status=503, body={"error": {"errors": [{"reason": "backendError"}]}})])
    bigquery_proxy.rule = lambda request: (
        next(faults, None) if request.path.endswith("/tables/a?prettyPrint=false") else None
    )

    upkeep(hour_later=True)

    (whole,) = (sql for sql in bigquery_proxy.statements if "QUALIFY" in sql and "APPENDS" not in sql)
    assert "(collection IS NULL OR collection IN ('a'))" in whole
    assert (next(faults, None), written()) == (None, ["_versions", "_versions", "a"])
    assert table("a", "m") == {"a/1": ({"k": 1},), "a/2": ({"2026-01-05": 1},)}


def test_work_that_is_too_long_for_one_run_goes_on_in_the_next(
    add, upkeep, cli, table, written, logs, bigquery_proxy, monkeypatch
):
    add(change("a/1", {"n": 1}), change("b/1", {"n": 1}))
    monkeypatch.setattr(attempts, "AT_ONCE", 1)

    def seconds_left(bigquery):
        return 25 if f"MERGE `{PROJECT}.app.a`" in "".join(bigquery_proxy.statements) else 400

    with monkeypatch.context() as patch:
        patch.setattr(BigQuery, "seconds_left", seconds_left)
        upkeep()
    assert written() == ["_versions", "a"]
    assert logs("Part of upkeep failed") == []

    upkeep()

    assert (written(), table("b", "n")) == (["_versions", "b"], {"b/1": (1,)})


@pytest.mark.parametrize(
    "derived", [{"TYPED_DATASET": "app"}, {"TYPED_DATASET": "", "CURRENT_TABLE": "true"}]
)
def test_a_query_that_outlasts_a_run_is_taken_up_by_the_next(
    derived, export, add, configure, cli, logs, bq, bigquery_proxy, monkeypatch
):
    services, seen, is_late = configure(**derived), set(), False
    name = f"{PROJECT}.app.a" if derived["TYPED_DATASET"] else export.table_named("current")
    ends = BigQuery._ends

    def outlasts_its_run(bigquery, job, until):
        """Has each query that reads all rows take longer than the run that starts it."""
        nonlocal is_late
        is_long = job.job_type == "query" and re.search("QUALIFY|values_fit|^MERGE", job.query)
        if is_long and "APPENDS" not in job.query and job.job_id not in seen:
            seen.add(job.job_id)
            is_late = True
        return ends(bigquery, job, until) and not (is_long and is_late)

    def run():
        nonlocal is_late
        is_late = False
        chores(services)
        return is_late

    monkeypatch.setattr(BigQuery, "_ends", outlasts_its_run)
    monkeypatch.setattr(BigQuery, "seconds_left", lambda bigquery: 25 if is_late else 400)
    add(change("a/1", {"n": 1}), change("a/2", {"n": 2}))
    assert run()
    assert "A long query is running" in cli("status", status=1).stdout
    add(change("a/3", {"n": 3}))

    assert not all(run() for _ in range(10))

    long = [
        sql for sql in bigquery_proxy.statements if re.search("QUALIFY|^MERGE", sql) and "APPENDS" not in sql
    ]
    assert len(long) == len(set(long)) and logs("Part of upkeep failed") == []
    assert not [each for each in bq.list_tables(export.table.dataset) if "staging" in each.table_id]
    monkeypatch.setattr(BigQuery, "_ends", ends)
    assert "Refreshed" in cli("refresh").stdout  # It goes on from the time at which the long reading began.
    assert len(select(bq, name)) == 3


def test_status_says_how_late_rows_arrive_in_any_export(add, configure, json_of):
    services = configure(TYPED_DATASET="")
    late = datetime.now(UTC) - timedelta(seconds=90)
    add(change("a/1", {}, timestamp=late), change("a/2", {}, "IMPORT"), now("a/3", {}))

    chores(services)

    assert 90 <= json_of("status", status=1)["exports"]["default"]["arrival_seconds"] < 200


def test_a_table_has_its_own_interval_and_status_gives_ages_delay_and_cost(
    services, export, add, rules, upkeep, configure, cli, json_of, table, bigquery_proxy, monkeypatch
):
    rules("fast: {refresh_every: 5m}")
    assert configure().settings.upkeep.schedule.text == "every 5 minutes"
    add(now("slow/1", {"n": 1}))
    upkeep()
    late = change("fast/1", {"n": 2}, timestamp=datetime.now(UTC) - timedelta(seconds=90))
    add(late, now("slow/1", {"n": 2}))
    bigquery_proxy.bytes_read = lambda sql: 10**9 * sql.startswith("MERGE")

    upkeep(hour_later=True)

    assert (table("fast", "n"), table("slow", "n")) == ({"fast/1": (2,)}, {"slow/1": (1,)})
    report = json_of("status", status=1)
    ours = report["exports"]["default"]
    assert ours["tables"]["slow"] < ours["tables"]["fast"]
    assert 90 <= ours["arrival_seconds"] < 200 and report["bytes_billed_in_30_days"] == 10**9
    said = cli("status", status=1).stdout
    assert all(
        words in said for words in ("1.0 GB for our queries", "s of their writes", "slow: table added")
    )

    monkeypatch.setattr(params, "in_whole_runs", lambda every, settings: timedelta(0))
    upkeep(hour_later=True)
    assert table("slow", "n") == {"slow/1": (2,)}


def test_superseded_versions_are_deleted_and_late_rows_still_lose(
    add, rules, refresh, table, bq, bigquery_proxy, monkeypatch
):
    judged = JudgedSql(bq, bigquery_proxy)
    rules("a: {keep_deleted: true}")
    for row in (
        change("a/1", {"n": 1}),
        change("a/1", {"n": 3}, "UPDATE", 3),
        change("a/1", None, "DELETE", 4),
    ):
        add(row)
        refresh()
    monkeypatch.setattr(versions, "_WORTH_COMPACTING", 0)
    refresh()
    add(change("a/1", {"n": 2}, "UPDATE", 2))
    refresh()

    assert sorted(row["operation"] for row in select(bq, f"{PROJECT}.app._versions")) == ["DELETE", "UPDATE"]
    assert table("a", "n") == {"a/1": (3,)}
    judged.check("AS later")


# The database of docs/typed-tables.md: 10 million documents of 1 KB, and 30 million writes a month.
MINIMUM, DOCUMENTS = 10 << 20, 10**7
ROW, VERSION, PATH_AND_TIME = 1000, 100, 50  # Bytes. A version is read without its document_name.
WRITES_AN_HOUR = 30 * 10**6 / 720


def billed(sql, share):
    """Applies Google's rules to a statement, for a typed table that holds this share of the database.

    Each table counts with the columns that are read (all of a MERGE's target, none of an INSERT's), in the
    blocks that constant conditions leave, and with at least 10 MiB. A block holds one refresh's rows.
    """

    def hours_since(column):
        found = re.search(rf"`{column}` >= TIMESTAMP '([^']+)'", sql)
        # This test's last refresh was a moment ago, and stands for one an hour ago.
        return found and (datetime.now(UTC) - datetime.fromisoformat(found[1])) / HOUR + 1

    def size(name):
        if "_staging_" in name or f"APPENDS(TABLE `{name}`" in sql or sql.startswith(f"INSERT INTO `{name}`"):
            return 0  # They hold only the changes.
        if name.endswith("_raw_changelog"):
            return DOCUMENTS * 10 * ROW
        if name.endswith("._versions"):
            return (hours * WRITES_AN_HOUR if (hours := hours_since("timestamp")) else DOCUMENTS) * VERSION
        width = ROW if sql.startswith(f"MERGE `{name}`") else PATH_AND_TIME
        if hours := hours_since("_synced_at"):
            blocks = (
                3 if "`_synced_at` IN" in sql else 0
            )  # The documents were written in the last three hours.
            return (hours + blocks) * WRITES_AN_HOUR * share * width
        return DOCUMENTS * share * width

    return sum(max(MINIMUM, size(name)) for name in set(re.findall(r"`([\w-]+\.\w+\.\w+)`", sql)))


def test_the_costs_in_the_docs_follow_from_the_statements(add, rules, refresh, bigquery_proxy, monkeypatch):
    rules("logs: drop")
    add(now("tiny/1", {"n": 1}), *(now(f"large/{n}", {"n": 1}) for n in range(100)))
    refresh()

    def megabytes(rows, share):
        add(*rows)
        bigquery_proxy.jobs.clear()
        assert refresh()["changed"] == len(rows)
        assert not [job for job in bigquery_proxy.jobs if "load" in job]  # Nothing changed in the catalog.
        return round(sum(billed(sql, share) for sql in bigquery_proxy.statements) / 1e7) * 10

    tiny = megabytes([now("tiny/1", {"n": 2})], 1e-6)
    monkeypatch.setattr(filling, "_ONE_BLOCK_BYTES", 0)
    recent = megabytes([now(f"large/{n}", {"n": 2}) for n in range(100)], 0.8)

    assert tiny <= 100 and recent <= 300
    page = (ROOT / "docs/typed-tables.md").read_text("utf-8")
    assert f"tiny collection | {tiny} MB" in page and f"holds 80% | {recent} MB" in page, (tiny, recent)
