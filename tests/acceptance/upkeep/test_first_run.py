"""The run that follows a deploy, and what `status` says of it. test_deploy.py starts one by the real hook."""

import json
import re
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from firestore_relay.cli import output
from firestore_relay.core.approval import MOST_REMOVALS
from firestore_relay.emulator.loopback import Response
from firestore_relay.emulator.proxy import Fault
from firestore_relay.settings.upkeep import JOB_ATTEMPTS
from firestore_relay.upkeep.commands import status as status_command
from firestore_relay.upkeep.first_run import steps
from firestore_relay.upkeep.first_run.record import FirstRun
from firestore_relay.upkeep.first_run.task import handle_task
from firestore_relay.upkeep.run import run_upkeep
from tests.support import events, hosting
from tests.support.claims_auth import Accounts
from tests.support.claims_world import permission, shop_claims
from tests.support.deploy_first_run import HOOK, drain, let_time_pass
from tests.support.doc_examples import assert_shown
from tests.support.documents import put_all, rows, rows_for, stream
from tests.support.judged_sql import JudgedSql
from tests.support.stand_ins import StandIn

POSTS = {f"posts/{n}": {"n": n} for n in range(3)}
LONG_AGO = datetime.now(UTC) - timedelta(days=1)


@pytest.fixture
def services(db, bq, queue, configure, monkeypatch):
    monkeypatch.setattr(steps, "_SETTLE_SECONDS", 0)
    put_all(db, POSTS)
    return configure(
        COLLECTION_PATH="posts",
        STATE_COLLECTION="relayState",
        UPKEEP_SCHEDULE="every 15 minutes",
        EVENTARC_CLOUD_EVENT_SOURCE="deployed",
    )


def post(body):
    return hosting.in_process("relayJobs")(*events.task(body)) == 200


@pytest.fixture
def finish(services, queue, configure):
    def rest_of_the_run():
        let_time_pass(configure())
        jobs = hosting.in_process("relayJobs")
        drain(queue, lambda body: jobs(*events.task(body)) == 200)

    return rest_of_the_run


@pytest.fixture
def deploy(services, configure, finish):
    def whole_run(**params):
        configure(**params)
        assert post(HOOK)
        finish()

    return whole_run


def kinds(services):
    return [job.kind for job in reversed(services.jobs().store.newest(20))]


def test_it_provisions_at_once_and_imports_only_after_the_wait(
    services, finish, queue, cli, bq, db, bigquery_proxy
):
    judged = JudgedSql(bq, bigquery_proxy)
    assert post(HOOK) and post(HOOK) and post(queue.bodies.pop())

    assert (rows(bq), kinds(services)) == ([], [])
    due = {request.json()["task"]["scheduleTime"] for request in queue.requests}
    assert len(due) == 1 and datetime.fromisoformat(*due) > datetime.now(UTC) + timedelta(minutes=4.5)
    said = cli("status").stdout
    assert "waiting 5 min more" in said and "Nothing needs you" not in said

    put_all(db, {"posts/missed": {}})
    finish()

    assert (len(rows(bq)), kinds(services)) == (4, ["backfill"])
    assert "export_to_bigquery: no event seen yet" in cli("status", "--wait").stdout
    stream(services, rows_for(services, "posts/new", None, {}))
    run_upkeep(services)
    assert not queue.bodies  # BigQuery was asked a moment ago.
    let_time_pass(services, timedelta(hours=1))
    run_upkeep(services)
    finish()
    assert json.loads(cli("status", "--json").stdout)["triggers"]["export_to_bigquery"]["delivers_since"]
    said = re.sub(r"\d+ s (?=ago|of)", "2 s ", cli("status", "--wait").output)
    assert_shown("upkeep.md", "firestore-relay status", said)
    judged.check("LIMIT 1", "MIN(timestamp)")


def test_upkeep_makes_up_for_a_lost_hook_and_a_late_hook_begins_again(
    services, configure, finish, queue, db, bq
):
    services = configure(VERIFY_EVERY="7d", AUTO_REPAIR="rows")

    assert run_upkeep(services)["started"] == []
    assert post(queue.bodies.pop())
    finish()
    assert (len(rows(bq)), kinds(services)) == (3, ["backfill"])

    put_all(db, {"posts/before_the_trigger_was_deployed": {}})
    assert post(HOOK)
    finish()
    assert (len(rows(bq)), kinds(services)) == (4, ["backfill", "verify"])
    assert run_upkeep(services)["started"] == []


def test_a_slow_step_does_not_undo_the_hook_that_came_meanwhile(services, queue, monkeypatch):
    def overtaken(*_):
        monkeypatch.setattr(steps, "advance", advance)
        handle_task(services, HOOK)

    advance = steps.advance
    monkeypatch.setattr(steps, "advance", overtaken)
    run_upkeep(services)
    assert post(queue.bodies.pop())

    assert FirstRun.read(services.status_store().read()).subjects["export default"].after_deploy


def test_a_redeploy_does_only_what_the_changed_params_need(services, deploy, bq, db):
    deploy()
    deploy(CLUSTERING="document_id", CURRENT_TABLE="true")

    assert bq.get_table("firestore_export.posts_raw_changelog").clustering_fields == ["document_id"]
    assert (len(rows(bq, "posts_current", "document_name")), kinds(services)) == (3, ["backfill"])

    put_all(db, {"posts/missed": {}})
    deploy(AUDIT_COLUMNS="true")  # The trigger is of another type.
    assert (len(rows(bq, "posts_current", "document_name")), kinds(services)) == (4, ["backfill", "verify"])


def test_what_a_user_set_on_the_table_stays_until_a_param_changes_it(services, deploy, cli, bq):
    def cluster(*columns):
        table = bq.get_table("firestore_export.posts_raw_changelog")
        table.clustering_fields, table.description, table.labels = list(columns), "Mine", {"team": "data"}
        bq.update_table(table, ["clustering_fields", "description", "labels"])

    def after_deploy(**params):
        deploy(**params)
        table = bq.get_table("firestore_export.posts_raw_changelog")
        assert (table.description, table.labels["team"]) == ("Mine", "data")
        return table.clustering_fields

    cli("provision")
    cluster("operation")
    assert after_deploy() == after_deploy(CURRENT_TABLE="true") == ["operation"]
    assert after_deploy(CLUSTERING="document_id", AUDIT_COLUMNS="true") == ["document_id"]
    cluster("event_id")
    assert after_deploy() == ["event_id"]
    assert not after_deploy(CLUSTERING="")


def test_a_failed_import_that_a_command_has_made_up_for_ends_the_run(
    services, finish, queue, cli, bigquery_proxy
):
    assert post(HOOK)
    let_time_pass(services)
    assert post(queue.bodies.pop())
    step, look_again = queue.bodies
    queue.bodies[:] = [look_again]
    bigquery_proxy.inject(Fault(status=403))
    hosting.in_process("relayJobs")(*events.task(step, JOB_ATTEMPTS - 1))
    bigquery_proxy.inject(None)
    assert "jobs resume" in cli("status", "--wait", status=1).stdout

    cli("backfill")
    finish()

    assert "export default: finished" in cli("status", status=1).stdout


def test_a_row_from_before_the_old_exporter_was_named_does_not_let_it_go(services, deploy, finish, cli):
    assert post(HOOK)
    stream(services, rows_for(services, "posts/0", None, {"n": 0}))  # By the extension.
    finish()
    assert "delivers since" in cli("status").stdout

    deploy(MIGRATED_FROM="extension:old")

    assert "keep it: our trigger has had no event yet" in cli("status").stdout


def test_an_adopted_table_gets_no_import_and_the_old_exporter_goes_only_after_an_event(
    services, deploy, cli, bq, project
):
    def verdict():
        return json.loads(cli("status", "--json").stdout)["old_exporters"]["extension:old"]["can_go"]

    cli("provision")
    stream(services, *(rows_for(services, path, None, data, time=LONG_AGO) for path, data in POSTS.items()))
    deploy(MIGRATED_FROM="extension:old")
    stream(services, rows_for(services, "posts/0", {}, {"n": 0}))  # By the extension.
    deploy()
    assert ({row["operation"] for row in rows(bq)}, verdict()) == ({"CREATE", "UPDATE"}, False)

    assert (
        hosting.in_process("export_to_bigquery")(*events.write("posts/0", {}, {"n": 0}, project=project))
        == 200
    )

    assert verdict()
    assert "firebase ext:uninstall old --immediate" in cli("status").stdout
    deploy(AUDIT_COLUMNS="true")
    deploy(AUDIT_COLUMNS="false")
    assert not verdict()  # That trigger is a new one again.


def test_an_instance_writes_one_receipt_and_no_event_fails_for_it(services, configure, serve, sink, project):
    firestore = serve(StandIn(), "FIRESTORE_EMULATOR_HOST")
    firestore.script.append(Response.of(503, {}))
    for params, requests in (({}, 0), ({"MIGRATED_FROM": "kit:old"}, 2)):
        configure(**params)
        trigger = hosting.in_process("export_to_bigquery")
        assert {trigger(*events.write("posts/0", None, {}, project=project)) for _ in range(4)} == {200}
        assert len(firestore.requests) == requests


def test_what_was_being_checked_without_auto_repair_is_only_reported(services, deploy, cli, bq):
    cli("provision")
    stream(services, rows_for(services, "posts/0", None, {"n": 0}))
    cli("verify", "--settle", "0", status=1)

    deploy()

    assert len(rows(bq)) == 1
    assert "2 differences were not repaired" in cli("status", "--wait", status=1).stdout


def test_waiting_shows_the_progress_until_all_is_live(services, finish, cli, monkeypatch):
    shown = []
    monkeypatch.setattr(
        output, "bar", lambda total: nullcontext(lambda *step: (shown.append(step), finish()))
    )
    monkeypatch.setattr(status_command, "POLL_SECONDS", 0)
    assert post(HOOK)
    let_time_pass(services, timedelta(minutes=2.5))

    assert "Nothing needs you." in cli("status", "--wait").stdout
    assert shown == [("export default: waiting 3 min more, since a new trigger misses writes at first", 25)]


def test_it_stops_at_the_limit_on_reads_and_a_backfill_goes_on_from_there(deploy, cli, bq):
    deploy(MAX_READS_PER_JOB="2")

    assert len(rows(bq)) == 2
    assert "stopped at MAX_READS_PER_JOB" in cli("status", "--wait", status=1).stdout
    assert "Read 1 document" in cli("backfill").stdout
    cli("status", "--wait")


def test_it_gives_users_their_claims_and_takes_none_away_unasked(deploy, cli, db, project):
    put_all(db, {"customerUsers/1": permission("ann", "acme")})
    strangers = {f"user{n}": shop_claims("acme") for n in range(MOST_REMOVALS + 1)}
    (accounts := Accounts(project)).create({"ann": None, **strangers})

    deploy(COLLECTION_PATH="", SHOP_USERS_COLLECTION="customerUsers")

    assert accounts.claims() == {"ann": shop_claims("acme"), **strangers}
    assert "removals await approval" in cli("status", "--wait", status=1).stdout


def test_a_refusal_is_tried_again_and_needs_a_person_only_if_it_lasts(
    services, finish, queue, cli, bq, bigquery_proxy
):
    bigquery_proxy.inject(Fault(status=403))
    assert post(HOOK)
    assert "provisioning. Trying again" in cli("status").stdout
    let_time_pass(services, timedelta(minutes=11))
    assert "firestore-relay provision --export default" in cli("status", "--wait", status=1).stdout

    bigquery_proxy.inject(None)
    assert post(queue.bodies.pop())
    let_time_pass(services, timedelta(minutes=21))
    assert "functions:lifecycle:run" in cli("status", "--wait", status=1).stdout
    finish()
    assert len(rows(bq)) == 3
    cli("status", "--wait")


def test_waiting_does_not_take_an_earlier_deploys_run_for_that_of_these_params(
    deploy, configure, cli, monkeypatch
):
    monkeypatch.setattr(status_command, "SECONDS_TO_BEGIN", 0)
    deploy()
    configure(CURRENT_TABLE="true")

    assert "not under way for export default" in cli("status", "--wait", status=1).stdout


def test_the_stored_records_open_and_newer_ones_are_refused(services, db, cli):
    sample = json.loads((Path(__file__).parents[2] / "fixtures/first_run_v1.json").read_text())
    entry = sample["first_run"]
    assert FirstRun.read(sample).subjects["export default"].phase == "live"
    services.status_store().post("first_run", **entry)
    db.document("relayState/triggers").set(sample["triggers"])
    assert "not begun under these params" in cli("status", status=1).stdout

    db.document("relayState/triggers").update({"format_version": 2})
    assert "newer" in cli("status", status=1).stderr
    services.status_store().post("first_run", **entry | {"format_version": 2})
    assert "The record of the first run was written by a newer" in cli("status", status=1).stderr
