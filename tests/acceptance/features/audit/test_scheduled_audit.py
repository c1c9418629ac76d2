"""The audit as a job on the deployed functions, with the shipped claims settings."""

import json
import time
from datetime import UTC, datetime, timedelta

import pytest

from firestore_relay.emulator.proxy import FaultProxy
from firestore_relay.project.reference import starters
from firestore_relay.upkeep.run import run_upkeep
from tests.support import events
from tests.support.claims_auth import VARIABLE, Accounts
from tests.support.claims_world import permission, shop_claims
from tests.support.documents import put_all
from tests.support.jobs import Dispatcher
from tests.support.recorded import load

STAFF = {"appType": "erp"}


@pytest.fixture
def accounts(db, queue, project, configure):
    configure(**starters(["claims"]))
    return Accounts(project)


@pytest.fixture
def upkeep(accounts, queue, configure):
    """Runs upkeep and its jobs, and says how many it started. By default an audit is due."""

    def run(**params):
        time.sleep(0 if params else 1)
        services = configure(**params or {"CLAIMS_AUDIT_EVERY": "1s"})
        started = run_upkeep(services)["started"]
        Dispatcher(services, queue).drain()
        return len(started)

    return run


def test_removals_wait_for_one_approval_while_a_late_account_gets_its_claims(db, accounts, upkeep, cli):
    put_all(db, {"customerUsers/1": permission("late", "a")})
    accounts.create({"late": {}, "leaver": STAFF})

    assert upkeep(CLAIMS_AUDIT_EVERY="1d") == 1

    assert accounts.claims() == {"late": shop_claims("a"), "leaver": STAFF}
    status = cli("status", status=1).stdout
    assert "1 of 2 (50%)" in status and "claims audit --remote --repair --yes" in status

    cli("claims", "audit", "--repair", "--yes")
    cli("status")
    accounts.create({"second leaver": STAFF})
    accounts.sdk.update_user("second leaver", valid_since=1)
    upkeep()

    assert accounts.claims() == {"late": shop_claims("a"), "leaver": {}, "second leaver": {}}
    assert accounts.sdk.get_user("second leaver").tokens_valid_after_timestamp > 1000
    assert db.document("claimsSignals/late").get().get("refreshTime")


def test_a_deletion_whose_payload_was_dropped_brings_the_audit_forward(db, accounts, upkeep, configure):
    put_all(db, {f"customerUsers/{uid}": permission(uid, "a") for uid in ("ann", "bob")})
    accounts.create({"ann": {}, "bob": {}})
    weekly = {"CLAIMS_AUDIT_EVERY": "7d"}
    assert upkeep(**weekly) == 1
    services = configure(**weekly)

    def delete(uid):
        db.document(f"customerUsers/{uid}").delete()
        event = events.delivery(f"customerUsers/{uid}", b"", time=datetime.now(UTC).isoformat()).event
        services.claims_triggers().permission_changed(event)

    def let_an_hour_pass():
        for job in services.jobs().store.created_before(datetime.now(UTC), 10):
            services.jobs().delete(job)
        services.status_store().post("started audit claims", at=datetime.now(UTC) - timedelta(hours=1))

    let_an_hour_pass()
    assert upkeep(**weekly) == 0
    delete("ann")
    assert [upkeep(**weekly) for _ in range(2)] == [1, 0]
    assert accounts.claims() == {"ann": {}, "bob": shop_claims("a")}

    delete("bob")
    assert upkeep(**weekly) == 0
    let_an_hour_pass()
    assert upkeep(**weekly) == 1
    assert accounts.claims() == {"ann": {}, "bob": {}}


def test_a_result_and_the_right_to_remove_belong_to_the_settings(db, accounts, upkeep, configure, cli):
    put_all(db, {"customerUsers/1": permission("ann", "a")})
    accounts.create({"ann": shop_claims("a")})
    assert [upkeep(CLAIMS_AUDIT_EVERY="1d") for _ in range(2)] == [1, 0]
    accounts.create({"leaver": STAFF})
    upkeep()
    assert accounts.claims()["leaver"] == {}

    configure(SHOP_APPROVED_WHEN="status=aproved")

    assert json.loads(cli("status", "--json").stdout)["audit"] is None
    assert upkeep(CLAIMS_AUDIT_EVERY="1d") == 1
    assert accounts.claims()["ann"] == shop_claims("a")


def test_a_remote_audit_reports_as_the_command_does_and_takes_access_away_first(
    db, accounts, firebase_hosts, serve, queue, configure, cli
):
    put_all(db, {f"customerUsers/{uid}": permission(uid, "a") for uid in ("a", "b", "c", "invited", 7)})
    accounts.create({"a": {}, "b": {}, "c": {}, "x": STAFF, "z": STAFF})
    proxy, written = serve(FaultProxy(f"http://{firebase_hosts[VARIABLE]}"), VARIABLE), []
    proxy.rule = lambda request: written.extend(
        [request.json()["localId"]] if "update" in request.path else []
    )
    services = configure(JOB_STEP_DOCUMENTS="2", REVOKE_TOKENS_ON_ACCESS_LOSS="false")
    repair = ("claims", "audit", "--repair", "--rate", 1000, "--json")
    local = json.loads(cli(*repair, "--dry-run", status=1).stdout)

    with Dispatcher(services, queue).in_background():
        remote = json.loads(cli(*repair, "--remote", "--dry-run", status=1).stdout)
        assert (written, db.document("relayState/status").get().exists) == ([], False)
        cli(*repair, "--remote")

    assert remote.items() >= local.items()
    assert (sorted(written[:2]), sorted(written[2:])) == (["x", "z"], ["a", "b", "c"])


@pytest.mark.parametrize("phase", ["survey1", "compare", "repair"])
def test_an_audit_that_the_first_format_left_open_finishes(db, accounts, queue, configure, phase):
    stored = load("audits_v1.json")[phase]
    put_all(db, {f"customerUsers/u{n}": permission(f"u{n}", "a") for n in range(4)})
    accounts.create(stored["accounts"])
    now = datetime.now(UTC).isoformat()
    put_all(db, stored["documents"])
    db.document(stored["job"]).update({"created": now, "updated": now})
    services = configure(JOB_STEP_DOCUMENTS="2")
    job_id = stored["job"].rpartition("/")[2]

    services.jobs().resume(job_id)
    Dispatcher(services, queue).drain()

    report = services.jobs().report(services.jobs().get(job_id))
    assert (report["state"], report["users"], report["repaired"], report["clean"]) == ("done", 5, 5, True)
    assert accounts.claims() == {f"u{n}": shop_claims("a") for n in range(4)} | {"leaver": {}}
