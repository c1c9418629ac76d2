import json

import pytest

from firestore_relay.claims.comparison import Mismatch
from firestore_relay.core.approval import MOST_REMOVALS
from firestore_relay.core.deadline import Deadline
from firestore_relay.doctor import claims as doctor
from firestore_relay.emulator.proxy import FaultProxy
from firestore_relay.features.audit.repair import MAX_FAILURES_IN_A_ROW, repair_users
from tests.support.claims_auth import VARIABLE, Accounts, Quota, refusal
from tests.support.claims_world import SHOP_AND_ERP, SIGNALS, permission, shop_claims
from tests.support.documents import put_all
from tests.support.grpc_proxy import firestore_proxy

REPAIR = ("claims", "audit", "--repair", "--rate", 1000)
DRIFTED = {
    "right": shop_claims("a"),
    "stranger": {"plan": "pro"},
    "latecomer": {},
    "demoted": shop_claims("a", admin="a") | {"plan": "pro"},
    "leaver": {"appType": "erp"},
    "staff": {},
}
RIGHTFUL = DRIFTED | {
    "latecomer": shop_claims("a"),
    "demoted": shop_claims("a") | {"plan": "pro"},
    "leaver": {},
    "staff": {"appType": "erp"},
}


@pytest.fixture
def accounts(db, project, configure):
    configure(**SHOP_AND_ERP)
    return Accounts(project)


@pytest.fixture
def proxy(accounts, firebase_hosts, serve):
    return serve(FaultProxy(f"http://{firebase_hosts[VARIABLE]}"), VARIABLE)


@pytest.fixture
def drift(db, accounts):
    for uid in ("right", "latecomer", "demoted", "invited", 7):
        db.document(f"customerUsers/{uid}").set(permission(uid, "a"))
    db.document("users/stranger/customerUsers/1").set(permission("stranger", "a"))
    db.document("erpUsers/staff").set({})
    accounts.create(DRIFTED)


def test_it_lists_the_users_whose_claims_differ(drift, accounts, cli):
    report = json.loads(cli("claims", "audit", "--json", status=1).stdout)
    assert [tuple(finding.values()) for finding in report.pop("findings")] == [
        ("demoted", "stale", True),
        ("leaver", "orphaned", True),
        ("latecomer", "missing", False),
        ("staff", "missing", False),
    ]
    assert report == {
        "users": 6,
        "missing": 2,
        "stale": 1,
        "orphaned": 1,
        "unsignalled": 0,
        "too_large": [],
        "without_account": ["invited"],
        "malformed_permissions": 1,
        "malformed_documents": [
            {"path": "customerUsers/7", "reason": "its user id is missing or not a usable string"}
        ],
        "repaired": 0,
        "failed": {},
        "awaits_approval": 0,
        "clean": False,
        "dry_run": False,
    }
    assert accounts.claims() == DRIFTED


def test_what_a_deploy_would_change_is_counted(drift, accounts, configure):
    (finding,) = doctor.changes(configure(**SIGNALS))
    assert "change the claims of 4 of 6 users, and take a claim from 2" in finding.text
    assert accounts.claims() == DRIFTED


def test_a_dry_run_names_its_targets_and_writes_nothing(drift, accounts, project, cli):
    result = cli(*REPAIR, "--dry-run", status=1)
    assert result.output.index(f"Target: the Auth users of {project}") < result.output.index("latecomer")
    assert "Would repair 4 users, of whom 2 lose access." in result.stdout
    assert "customerUsers/7 grants nothing: its user id is missing" in result.stderr
    assert "no Auth account: 'invited'" in result.stderr
    assert accounts.claims() == DRIFTED


def test_a_repair_leaves_nothing_to_find(drift, accounts, configure, cli):
    configure(**SIGNALS)
    assert "1 unsignalled.\nRepaired 5 of 5 users." in cli(*REPAIR).stdout
    assert accounts.claims() == RIGHTFUL
    assert "all claims match" in cli("claims", "audit").stdout


def test_a_repair_acts_on_the_present_and_not_on_the_scan(drift, db, accounts, proxy, cli):
    def delete_staff_during_the_repair(request):
        if "accounts:update" in request.path:
            db.document("erpUsers/staff").delete()

    proxy.rule = delete_staff_during_the_repair
    assert "Repaired 4 of 4 users" in cli(*REPAIR).stdout
    assert accounts.claims() == RIGHTFUL | {"staff": {}}


def test_a_repair_keeps_to_half_the_quota_with_revocations_counted(drift, proxy, configure, cli):
    services, waits, writes = configure(**SIGNALS), [], []
    report = json.loads(cli("claims", "audit", "--json", status=1).stdout)
    findings = [Mismatch(**finding) for finding in report["findings"] if finding["uid"] != "right"]
    proxy.rule = lambda request: writes.append(sum(waits)) if "accounts:update" in request.path else None
    repair_users(services, findings, 5, Deadline(60), clock=lambda: sum(waits), sleep=waits.append)
    assert writes == pytest.approx([0, 0, 0.4, 0.4, 0.8, 1.0])


def test_a_repair_finishes_a_revocation_whose_event_never_came_back(db, accounts, configure, cli):
    accounts.create({"ann": {}})
    db.document("erpUsers/ann").set({})
    configure(**SIGNALS).claims_sync().sync("ann")
    db.document("erpUsers/ann").delete()
    accounts.sdk.update_user("ann", custom_claims={}, valid_since=1)

    assert json.loads(cli(*REPAIR, "--json").stdout)["unsignalled"] == 1
    assert accounts.sdk.get_user("ann").tokens_valid_after_timestamp > 1000
    cli("claims", "audit")


def test_many_removals_need_yes(accounts, proxy, cli):
    accounts.create({f"user-{number}": {"appType": "erp"} for number in range(MOST_REMOVALS + 1)})
    proxy.rule = quota = Quota(1000)
    assert "add --yes" in cli(*REPAIR, status=1).stderr
    assert quota.calls["writes"] == 0
    cli(*REPAIR, "--yes")
    assert not any(accounts.claims().values())


@pytest.mark.parametrize(("leavers", "staying", "waits"), [(5, 0, False), (6, 54, False), (6, 53, True)])
def test_more_than_five_removals_need_yes_above_a_tenth_of_the_users_with_claims(
    db, accounts, cli, leavers, staying, waits
):
    staff = {f"staff-{number}": {"appType": "erp"} for number in range(leavers + staying)}
    accounts.create(staff | {f"visitor-{number}": {} for number in range(100)})
    put_all(db, {f"erpUsers/{uid}": {} for uid in list(staff)[leavers:]})

    result = cli(*REPAIR, status=int(waits))

    assert sum(map(bool, accounts.claims().values())) == staying + leavers * waits
    assert ("6 of 59 (10%)" in result.stderr and "A wrong project" in result.stderr) == waits


@pytest.mark.parametrize("change", ["granted", "being removed"])
def test_users_who_change_while_it_runs_need_no_approval(change, db, accounts, proxy, configure, cli):
    services, uids = configure(**SIGNALS), [f"user-{number}" for number in range(8)]
    accounts.create({uid: {} for uid in uids})
    changes = [change]

    def change_after_the_survey(request):
        if "accounts:batchGet" in request.path and changes and changes.pop():
            put_all(db, {f"erpUsers/{uid}": {} for uid in uids})
            for uid in uids:
                services.claims_sync().sync(uid)
            if change == "being removed":
                db.recursive_delete(db.collection("erpUsers"))
                services.signal_publisher().publish(uids, Deadline(60))

    proxy.rule = change_after_the_survey
    assert json.loads(cli(*REPAIR, "--json").stdout)["awaits_approval"] == 0
    assert all(bool(claims) == (change == "granted") for claims in accounts.claims().values())

    if change == "granted":  # Fresh signals do not excuse wrong settings.
        configure(ERP_USERS_COLLECTION="erpUser")
        assert "8 of 8" in cli(*REPAIR, status=1).stderr


def test_the_command_reads_each_collection_once_and_looks_no_user_up(drift, firebase_hosts, configure, cli):
    calls = []
    with firestore_proxy(firebase_hosts["FIRESTORE_EMULATOR_HOST"]) as proxy:
        proxy.refuses = lambda method, request: calls.append(method)
        configure(**SIGNALS, FIRESTORE_EMULATOR_HOST=proxy.host)
        cli("claims", "audit", status=1)
    assert calls == ["RunQuery"] * 3


def test_a_repair_that_keeps_failing_stops_and_says_why(accounts, proxy, cli):
    accounts.create({f"user-{number}": {"appType": "erp"} for number in range(MOST_REMOVALS)})
    proxy.inject(refusal("no permission"))
    result = cli(*REPAIR, "--yes", status=1)
    assert result.stderr.count("INSUFFICIENT_PERMISSION") == MAX_FAILURES_IN_A_ROW
    assert f"Repaired 0 of {MOST_REMOVALS} users." in result.stdout


def test_claims_that_were_cut_to_size_are_a_warning(db, accounts, cli):
    accounts.create({"ann": shop_claims("a")})
    db.document("customerUsers/1").set(permission("ann", "a"))
    db.document("customerUsers/2").set(permission("ann", "b" * 1000))
    assert "exceed Auth's 1000 bytes" in cli("claims", "audit").stderr
