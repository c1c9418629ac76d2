import json
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from firestore_relay.core.approval import MOST_REMOVALS
from firestore_relay.emulator.proxy import Fault
from firestore_relay.upkeep import run as upkeep
from firestore_relay.upkeep.run import run_upkeep
from tests.support.bigquery_rules import load
from tests.support.claims_auth import Accounts
from tests.support.claims_world import SHOP_AND_ERP, permission, shop_claims
from tests.support.documents import all_paths, back_up, put_all, rows, rows_for
from tests.support.grpc_proxy import firestore_proxy
from tests.support.jobs import Dispatcher, start_backfill

VERIFY = {"VERIFY_EVERY": "7d", "VERIFY_SETTLE_SECONDS": "0", "AUTO_REPAIR": "rows"}


@pytest.fixture
def services(db, bq, queue, configure):
    return configure(
        COLLECTION_PATH="posts",
        BACKUP_COLLECTION="backups",
        STATE_COLLECTION="relayState",
        UPKEEP_SCHEDULE="every 15 minutes",
    )


@pytest.fixture
def run(services, queue, configure):
    """Gives a function that does one run of upkeep, and the jobs that it starts."""

    def once(**params):
        services = configure(**params)
        summary = run_upkeep(services)
        Dispatcher(services, queue).drain()
        return summary

    return once


@pytest.fixture
def calls(services, firebase_hosts, configure):
    """Collects the methods of Firestore that are called, each with its request."""
    seen = []
    with firestore_proxy(firebase_hosts["FIRESTORE_EMULATOR_HOST"]) as proxy:
        proxy.refuses = lambda *call: seen.append(call)
        configure(FIRESTORE_EMULATOR_HOST=proxy.host)
        yield seen


def park(services, count):
    return [back_up(services, rows_for(services, f"posts/{n}", None, {})) for n in range(count)]


def read_backups(calls):
    return any(method == "RunQuery" and b"backups" in request for method, request in calls)


def test_it_provisions_recovers_and_then_idles_on_a_few_reads(
    services, run, calls, db, bq, bigquery_proxy, logs
):
    park(services, 3)
    assert run(**VERIFY)["recovered"] == 3
    assert (all_paths(db, "backups"), len(logs("Upkeep finished"))) == ([], 1)
    run()
    calls.clear()
    bigquery_proxy.jobs.clear()

    assert run() == {"recovered": 0, "started": [], "failed": {}}
    assert (bigquery_proxy.jobs, len(calls)) == ([], 6)


def test_two_runs_at_once_add_no_row_and_start_no_job_twice(services, configure, cli, bq):
    cli("provision")
    park(services, 3)
    services = configure(**VERIFY)
    with ThreadPoolExecutor() as pool:
        summaries = list(pool.map(lambda _: run_upkeep(services), range(2)))

    assert (len(rows(bq)), len(services.jobs().store.newest(9))) == (3, 1)
    assert [summary["failed"] for summary in summaries] == [{}, {}]


def test_while_bigquery_is_down_the_backlog_is_not_read_and_the_rest_goes_on(
    services, run, calls, cli, bigquery_proxy
):
    park(services, 1)
    bigquery_proxy.inject(Fault(status=503))

    summary = run(CLAIMS_AUDIT_EVERY="1d", **SHOP_AND_ERP)

    assert (list(summary["failed"]), len(summary["started"])) == (["provision default"], 1)
    assert not read_backups(calls)
    assert "1 backup, the oldest from" in cli("status", status=1).stdout


def test_a_large_backlog_goes_on_as_a_job(services, run, cli, db, bq):
    park(services, 12)

    assert run(JOB_STEP_DOCUMENTS="5")["started"][0].startswith("recover-")
    assert (len(rows(bq)), all_paths(db, "backups")) == (12, [])
    cli("status")


def test_a_backup_that_cannot_load_is_reported_and_not_paid_for_again(
    services, run, calls, cli, db, bq, logs
):
    bad, _ = park(services, 2)
    db.document(bad).update({"json.unknown": "column"})
    run()
    calls.clear()
    run()

    assert not read_backups(calls)
    assert (len(rows(bq)), len(logs("Backups cannot be recovered"))) == (1, 1)
    assert f"{bad}: The changelog has no column unknown" in cli("status", status=1).stdout


def test_a_lost_row_comes_back_and_the_next_check_waits_for_its_time(run, cli, db, bq, logs):
    put_all(db, {"posts/a": {}})

    assert [len(run(**VERIFY)["started"]) for _ in range(2)] == [1, 0]
    (line,) = logs("Drift found")
    assert (line["severity"], line["missing"], line["unrepaired"], len(rows(bq))) == ("WARNING", 1, 0, 1)
    assert "1 checked, 1 missing, 0 stale, 0 orphaned, 1 repaired" in cli("status").stdout


def test_without_auto_repair_status_says_what_to_type(run, cli, db, bq):
    put_all(db, {"posts/a": {}})
    run(**VERIFY | {"AUTO_REPAIR": ""})

    assert "verify --export default --remote --repair" in cli("status", status=1).stdout
    assert rows(bq) == []
    cli("verify", "--settle", 0, "--repair")
    cli("status")


def test_many_removals_await_approval_and_the_rest_is_done(services, run, queue, cli, db, bq, logs):
    run_upkeep(services)
    put_all(db, {"posts/new": {}})
    gone = [rows_for(services, f"posts/{n}", None, {}).rows[0] for n in range(MOST_REMOVALS + 1)]
    load(bq, services.settings.exports["default"].changelog, gone)
    run(**VERIFY)

    (line,) = logs("Repair needs approval")
    assert (line["severity"], len(rows(bq, "posts_raw_latest"))) == ("ERROR", MOST_REMOVALS + 2)
    assert line["command"] in cli("status", status=1).stdout
    with Dispatcher(services, queue).in_background():
        cli(*line["command"].split()[1:], "--settle", 0)
    assert len(rows(bq, "posts_raw_latest")) == 1
    cli("status")


def test_an_audit_that_would_take_access_from_many_only_grants(run, db, project, logs):
    accounts = Accounts(project)
    leavers = {f"u{n}": {"appType": "erp"} for n in range(MOST_REMOVALS + 1)}
    accounts.create(leavers | {"ann": {}})
    put_all(db, {"customerUsers/1": permission("ann", "a")})

    run(COLLECTION_PATH="", CLAIMS_AUDIT_EVERY="1d", AUTO_REPAIR="claims", **SHOP_AND_ERP)

    assert accounts.claims() == leavers | {"ann": shop_claims("a")}
    assert logs("Repair needs approval")[0]["command"].endswith("claims audit --remote --repair --yes")


def test_a_large_collection_is_covered_in_turn(run, db, bq):
    put_all(db, {f"posts/{n}": {} for n in range(5)})

    run(**VERIFY | {"VERIFY_EVERY": "1s"}, MAX_READS_PER_JOB="3")
    assert len(rows(bq)) == 3
    time.sleep(1)  # The next check is due only then.
    run()
    assert len(rows(bq)) == 5


def test_a_job_whose_tasks_were_lost_is_restarted_and_later_cleared_out(
    services, run, queue, db, bq, monkeypatch
):
    put_all(db, {"posts/a": {}})
    start_backfill(services)
    queue.bodies.clear()
    run(), run()
    assert len(rows(bq)) == 1

    monkeypatch.setattr(upkeep, "KEEP_JOBS", timedelta(0))
    run()
    assert all_paths(db, "relayState") == ["relayState/status"]


@pytest.mark.parametrize(("minutes", "status"), [(44, 0), (46, 1)])
def test_status_calls_for_a_person_after_three_missed_runs(minutes, status, services, cli, bigquery_proxy):
    services.status_store().post("upkeep", at=datetime.now(UTC) - timedelta(minutes=minutes), failed={})

    report = json.loads(cli("status", "--json", status=status).stdout)

    assert [call["command"] for call in report["needs_attention"]] == ["firestore-relay doctor"] * status
    assert bigquery_proxy.jobs == []
