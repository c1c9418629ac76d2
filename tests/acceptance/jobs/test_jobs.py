import json
import uuid
from random import Random

import pytest

from firestore_relay.core.approval import MOST_REMOVALS
from firestore_relay.core.errors import ServiceError
from firestore_relay.emulator.proxy import Fault
from tests.support.bigquery_rules import load
from tests.support.claims_auth import Accounts
from tests.support.claims_world import SHOP_AND_ERP, Crash, permission, shop_claims
from tests.support.documents import all_paths, put_all, rows, rows_for
from tests.support.jobs import Dispatcher, start_backfill

POSTS = {f"posts/{n:03}": {"n": n} for n in range(40)}


@pytest.fixture
def services(db, bq, queue, configure):
    return configure(COLLECTION_PATH="posts", STATE_COLLECTION="state", JOB_STEP_DOCUMENTS="10")


@pytest.fixture
def remote(services, queue, cli, configure):
    """Starts a job by its command, lets it run, and gives what `jobs show` says."""

    def run(*command, play=Dispatcher.drain):
        job = json.loads(cli(*command, "--remote", "--detach", "--json").stdout)["job"]
        play(Dispatcher(configure(), queue))
        return json.loads(cli("jobs", "show", job, "--json").stdout)

    return run


def counts(report, *keys):
    return [report[key] for key in keys]


def drift(services, db, bq, cli, orphans=1):
    """Leaves one document missing, one stale and so many orphaned."""
    put_all(db, POSTS)
    cli("backfill")
    put_all(db, {"posts/new": {}, "posts/000": {"n": "changed"}})
    gone = [rows_for(services, f"posts/gone{n}", None, {}).rows[0] for n in range(orphans)]
    load(bq, services.settings.exports["default"].changelog, gone)


def test_a_backfill_is_followed_to_its_end_and_scans_the_changelog_once(
    services, queue, cli, db, bq, bigquery_proxy
):
    put_all(db, POSTS)
    with Dispatcher(services, queue).in_background():
        report = json.loads(cli("backfill", "--remote", "--json").stdout)

    assert counts(report, "state", "read", "inserted", "failed") == ["done", 40, 40, 0]
    assert [json.loads(row["data"]) for row in rows(bq)] == list(POSTS.values())
    assert sum("posts_raw_changelog` AS" in sql for sql in bigquery_proxy.statements) == 1
    assert [
        table.table_id for table in bq.list_tables("firestore_export") if "staging" in table.table_id
    ] == []
    assert all_paths(db, "state") == [f"state/jobs/relay_jobs/{report['job']}", "state/status"]
    assert report["job"] in cli("jobs", "list").stdout


def test_a_verify_counts_as_the_local_one_does_and_repairs(services, remote, cli, db, bq):
    drift(services, db, bq, cli)
    local = json.loads(cli("verify", "--settle", 0, "--json", status=1).stdout)

    found = remote("verify", "--settle", 0, "--repair")

    assert (
        counts(found, "missing", "stale", "orphaned")
        == counts(local, "missing", "stale", "orphaned")
        == [1] * 3
    )
    assert found["exports"]["default"]["documents"] == local["exports"]["default"]["documents"]
    cli("verify", "--settle", 0)


def test_many_removals_need_yes(services, remote, cli, db, bq, configure):
    configure(JOB_STEP_DOCUMENTS="1000")
    drift(services, db, bq, cli, MOST_REMOVALS + 1)
    before = len(rows(bq))

    assert not remote("verify", "--settle", 0, "--repair")["clean"]
    assert len(rows(bq)) == before
    assert remote("verify", "--settle", 0, "--repair", "--yes")["clean"]
    assert len(rows(bq, "posts_raw_latest")) == 41


@pytest.mark.parametrize("seed", range(2))
def test_tasks_that_come_twice_late_and_to_dying_instances_change_nothing(
    seed, services, remote, queue, db, bq, monkeypatch
):
    random, crashes = Random(seed), []

    def mortal(method):
        def call(*arguments, **options):
            if (doom := random.random()) > 0.1:
                result = method(*arguments, **options)
            if doom < 0.2:  # Before the call, or just after it.
                crashes.append(method)
                raise Crash
            return result

        return call

    def chaos(dispatcher):
        store, tasks = services.jobs().store, services.task_queue("relayJobs")
        with monkeypatch.context() as patch:
            for owner, name in ((store, "finish_step"), (store, "save"), (tasks, "enqueue")):
                patch.setattr(owner, name, mortal(getattr(owner, name)))
            while queue.bodies:
                body = queue.bodies.pop(random.randrange(len(queue.bodies)))
                try:
                    again = not services.jobs().handle(body, 0) or random.random() < 0.2
                except Crash:
                    again = True
                queue.bodies += [body] * again

    put_all(db, POSTS)
    assert counts(remote("backfill", play=chaos), "state", "read", "inserted") == ["done", 40, 40]
    put_all(db, {"posts/new": {}, "posts/039": {}})
    found = remote("verify", "--settle", 0, "--repair", play=chaos)

    assert counts(found, "state", "checked", "missing", "stale", "orphaned") == ["done", 41, 1, 1, 0]
    assert len(rows(bq)) == 42
    assert len(crashes) > 3


def test_a_cancelled_job_writes_nothing_more(services, queue, cli, db, bq):
    put_all(db, POSTS)
    job, dispatcher = (
        start_backfill(services),
        Dispatcher(services, queue),
    )
    dispatcher.wave(), dispatcher.wave()
    assert job.id in cli("backfill", "--remote", status=1).stderr

    cli("jobs", "cancel", job.id)
    dispatcher.drain()

    assert services.jobs().get(job.id).state == "cancelled"
    assert (rows(bq), len(list(bq.list_tables("firestore_export")))) == ([], 2)


def test_a_job_that_failed_is_reported_and_can_be_resumed(services, queue, cli, db, bigquery_proxy, logs):
    put_all(db, {"posts/a": {}})
    job, dispatcher = (
        start_backfill(services),
        Dispatcher(services, queue),
    )
    bigquery_proxy.inject(Fault(status=403))
    dispatcher.drain()
    assert len(logs("Job failed")) == 1
    assert f"jobs resume {job.id}" in cli("status", status=1).stdout

    bigquery_proxy.inject(None)
    cli("jobs", "resume", job.id)
    dispatcher.drain()
    assert "added 1 row" in cli("jobs", "show", job.id).stdout


def test_a_task_cannot_send_a_job_elsewhere(services, queue, configure, db, bq):
    put_all(db, {"posts/a": {}})
    job = start_backfill(services)
    for data in ({"job": "../x", "step": "a"}, {"job": "none", "step": "a", "table": "mine"}, [], None):
        assert services.jobs().handle(json.dumps({"data": data}).encode(), 0)

    Dispatcher(configure(TABLE_ID="other"), queue).drain()

    assert "is deployed for" in services.jobs().get(job.id).error
    assert list(bq.list_datasets()) == []


def test_an_audit_counts_as_the_local_one_does_and_repairs(remote, configure, cli, db, project):
    configure(**SHOP_AND_ERP)
    accounts = Accounts(project)
    put_all(db, {f"customerUsers/{n}": permission(f"u{n}", "a") for n in range(25)})
    right = {f"u{n}": shop_claims("a") for n in range(24)} | {"leaver": {}}
    accounts.create(right | {"u0": {}, "u23": shop_claims("b"), "leaver": {"appType": "erp"}})
    local = json.loads(cli("claims", "audit", "--json", status=1).stdout)

    found = remote("claims", "audit", "--repair", "--rate", 100)

    keys = ("users", "missing", "stale", "orphaned", "without_account")
    assert counts(found, *keys) == counts(local, *keys) == [25, 1, 1, 1, ["u24"]]
    assert (found["repaired"], accounts.claims()) == (3, right)


def test_a_remote_backfill_keeps_to_its_batch_size(remote, db, bq, bigquery_proxy):
    put_all(db, dict(list(POSTS.items())[:5]))

    assert counts(remote("backfill", "--batch-size", 2), "state", "read", "inserted") == ["done", 5, 5]
    assert sum(sql.startswith("MERGE") for sql in bigquery_proxy.statements) == 2
    assert len(list(bq.list_tables("firestore_export"))) == 2


def test_a_statement_can_fail_any_number_of_times_and_then_pass(services, bq):
    bigquery = services.bigquery_in(bq.project)
    bq.create_dataset("late")
    statement, key = f"DELETE FROM `{bq.project}.late.later` WHERE TRUE", uuid.uuid4().hex
    for _ in range(13):
        with pytest.raises(ServiceError):
            bigquery.run(statement, key=key, location=None)

    bq.query_and_wait("CREATE TABLE late.later AS SELECT 1 AS n")

    assert bigquery.run(statement, key=key, location=None) == 1


def test_a_job_whose_reply_was_lost_is_looked_for_in_its_location(
    configure, services, cli, db, bigquery_proxy
):
    configure(DATASET_LOCATION="europe-west3")
    put_all(db, {"posts/a": {}})
    asked, dropped = [], []

    def lose_a_reply(request):
        if request.method == "GET" and "/jobs/" in request.path:
            asked.append(request.path)
        if b"AS live" in request.body and not dropped:
            dropped.append(request)
            return Fault(drop_reply=True)
        return None

    cli("provision")
    bigquery_proxy.rule = lose_a_reply
    cli("verify")

    job_id = dropped[0].json()["jobReference"]["jobId"]
    assert "location=europe-west3" in next(path for path in asked if job_id in path)
