"""Runs the helpers that `setup` writes on the emulator, with tokens that the Auth emulator has issued."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from firestore_relay.claims.policy import NEVER
from firestore_relay.project.setup.database import rules as relay_rules
from tests.support.claims_auth import refusal
from tests.support.claims_world import (
    MEMBER_DOCUMENTS,
    ORGS_ON_USERS,
    SHOP_AND_ERP,
    SIGNALS,
    permission,
    shop_claims,
)
from tests.support.documents import put_all
from tests.support.jobs import Dispatcher
from tests.support.recorded import load

DOORS = ("member/a", "admin/a", "billing/a", "staff/x", "member/b")
LISTS = "relayState/candidates/relay_candidates"


@pytest.mark.parametrize("collection", ["claimsSignals", "app state/für alle/signals"])
def test_a_removal_holds_for_an_old_token_while_auth_refuses_every_write(
    collection, accounts, proxy, queue, change, configure, app_rules
):
    services = configure(**SHOP_AND_ERP, CLAIMS_SIGNAL_COLLECTION=collection, SHOP_ROLE_FIELD="role")
    rules, triggers = app_rules(services), services.claims_triggers()
    accounts.create({"ann": {}, "unsignalled": shop_claims("a", admin="a") | {"appType": "erp"}})
    triggers.permission_changed(change("customerUsers/1", permission("ann", "a", role="admin")).event)
    triggers.permission_changed(change("customerUsers/2", permission("ann", "a", role="billing")).event)
    token = accounts.sign_in("ann")
    assert rules.opens(token, *DOORS, "outsider/b") == [*DOORS[:3], "outsider/b"]
    assert [rules.allow_query(token, "orders", "customerId", each) for each in "ab"] == [True, False]
    assert not rules.opens(accounts.sign_in("unsignalled"), *DOORS)
    assert not rules.allow("nobody", None, "GET", "member/a")

    proxy.inject(refusal("no permission"))
    for handler, path, data, doors in [
        (triggers.permission_changed, "customerUsers/1", None, ["member/a", "billing/a"]),
        (triggers.erp_user_changed, "erpUsers/ann", {}, ["member/a", "billing/a", "staff/x"]),
        (triggers.permission_changed, "customerUsers/2", None, ["staff/x"]),
        (triggers.erp_user_changed, "erpUsers/ann", None, []),
    ]:
        handler(change(path, data).event)
        assert rules.opens(token, *DOORS) == doors
    assert accounts.claims()["ann"]["adminCustomerIds"] == ["a"]


def test_all_helpers_read_one_and_the_same_document(configure):
    text = relay_rules(configure(**SHOP_AND_ERP | SIGNALS).settings)
    assert "get(/databases/$(database)/documents/claimsSignals/$(request.auth.uid))" in text
    assert text.count("(/databases/") == 1


def test_a_uid_with_a_slash_reaches_no_other_document(db, accounts, configure, app_rules):
    rules = app_rules(configure(**SHOP_AND_ERP | SIGNALS))
    db.document("claimsSignals/ann/notes/1").set({"signal_format": 2, "relayAccess": {"staff": NEVER}})
    assert not rules.opens(accounts.sign_in("ann/notes/1"), "staff/x")


def test_1000_customers_work(db, accounts, change, configure, app_rules):
    services = configure(**ORGS_ON_USERS | SIGNALS, SHOP_ROLE_FIELD="role")
    orgs = [*(f"organisation-{number:07}" for number in range(998)), "a.b`c", 7]
    accounts.create({"ann": {}})
    services.claims_triggers().permission_changed(
        change("users/ann", {"orgIds": orgs, "role": "billing"}).event
    )

    doors = [f"{door}/{org}" for door in ("member", "billing") for org in (orgs[0], *orgs[-3:])]
    assert app_rules(services).opens(accounts.sign_in("ann"), *doors, "member/other", "admin/7") == doors


def test_instances_that_race_a_removal_never_let_the_token_back_in(accounts, change, configure, app_rules):
    instances = [configure(**SHOP_AND_ERP, CLAIMS_SIGNAL_COLLECTION="claimsSignals") for _ in range(3)]
    rules = app_rules(instances[0])
    accounts.create({"ann": {}})
    token = accounts.sign_in("ann")
    with ThreadPoolExecutor() as pool:
        for _ in range(5):
            grant = change("customerUsers/1", permission("ann", "a")).event
            slow = [pool.submit(each.claims_triggers().permission_changed, grant) for each in instances[1:]]
            instances[0].claims_triggers().permission_changed(change("customerUsers/1", None).event)
            while not all(each.done() for each in slow):
                assert not rules.opens(token, "member/a")
            assert [each.result() for each in slow] == [None, None] and not rules.opens(token, "member/a")


def test_the_audit_brings_a_signal_of_the_first_format_up_to_date(db, accounts, configure, app_rules, cli):
    rules = app_rules(configure(**SHOP_AND_ERP | SIGNALS))
    old = load("state_v1.json")["signal"]["claimsSignals/ann"] | {
        "refreshTime": datetime(2026, 1, 1, tzinfo=UTC)
    }
    put_all(db, {"claimsSignals/ann": old, "customerUsers/1": permission("ann", "a")})
    accounts.create({"ann": shop_claims("a")})
    token = accounts.sign_in("ann")
    assert not rules.opens(token, "member/a")

    assert "1 unsignalled" in cli("claims", "audit", "--repair").stdout

    assert rules.opens(token, *DOORS) == ["member/a"]
    assert db.document("claimsSignals/ann").get().get("refreshTime") == old["refreshTime"]
    cli("claims", "audit")


def test_the_samples_of_the_stored_formats_are_read(db, accounts, configure, app_rules):
    services = configure(**SHOP_AND_ERP | SIGNALS, SHOP_EMAIL_FIELD="email", STATE_COLLECTION="relayState")
    sample = json.loads(json.dumps(load("claims_v2.json")), object_hook=with_times)
    put_all(db, sample["signal"] | sample["invitations"] | {"customerUsers/1": {"email": "ann@example.com"}})
    accounts.create({"ann": {}})
    invitations = services.directory().invitations

    assert app_rules(services).opens(accounts.sign_in("ann"), *DOORS) == list(DOORS[:3])
    assert len(services.signals().read("ann").rights) == 4
    assert invitations.holders(None, ["ann@example.com"]) == {"ann"}
    task, synced = sample["task"], []
    for version in (1, 2):
        body = json.dumps({"data": task | {"format_version": version}}).encode()
        assert services.expiry_tasks().handle(body, synced.append) == (version == 1)
    assert services.expiry_tasks().handle(b"no task", synced.append) and synced == ["ann"]


def with_times(fields):
    return datetime.fromisoformat(fields["timestamp"]) if "timestamp" in fields else fields


@pytest.mark.parametrize("where", [(), ("--remote",)], ids=["command", "job"])
def test_the_audit_deletes_what_deleted_accounts_left(where, db, accounts, change, configure, queue, cli):
    services = configure(**MEMBER_DOCUMENTS, CLAIMS_SIGNAL_COLLECTION="users")
    accounts.create({"stays": {}, "gone": {}, "named": {}})
    put_all(
        db,
        {"users/named": {"name": "N"}, "users/unknown": {"refreshTime": 1}, f"{LISTS}/left": {"uid": "left"}},
    )
    for uid in ("stays", "gone", "named", "future"):
        services.claims_triggers().permission_changed(change(f"orgs/a/members/{uid}", {}).event)
    accounts.sdk.delete_users(["gone", "named"])

    with Dispatcher(services, queue).in_background():
        assert json.loads(cli("claims", "audit", "--json", *where).stdout)["deleted_accounts"] == [
            "gone",
            "left",
            "named",
        ]
        assert "lists of 3 deleted accounts" in cli("claims", "audit", "--repair", *where).stdout
        assert "deleted accounts" not in cli("claims", "audit", "--repair", *where).output.lower()

    signals = {each.id: each.to_dict() for each in db.collection("users").stream()}
    assert signals.pop("stays")["relayAccess"]
    assert signals == {"named": {"name": "N"}, "unknown": {"refreshTime": 1}}
    assert [each.id for each in db.collection(LISTS).stream()] == ["future", "stays"]


def test_the_signals_of_many_deleted_accounts_wait_for_approval(db, accounts, configure, cli):
    configure(**SHOP_AND_ERP | SIGNALS)
    put_all(db, {f"claimsSignals/{number}": {"signal_format": 1} for number in range(6)})
    assert "--repair --yes deletes those" in cli("claims", "audit", "--repair").stderr
    assert len(db.collection("claimsSignals").get()) == 6
    cli("claims", "audit", "--repair", "--yes")
    assert not db.collection("claimsSignals").get()


def test_the_audit_corrects_a_signal_that_its_user_once_wrote_in_anothers_name(db, accounts, configure, cli):
    configure(**SHOP_AND_ERP | SIGNALS)
    accounts.create({"ann": {}})
    forged = {"signal_format": 2, "relayAccess": {"staff": NEVER}, "relayUid": "nobody"}
    db.document("claimsSignals/ann").set(forged)

    cli("claims", "audit", "--repair")

    assert db.document("claimsSignals/ann").get().get("relayAccess") == {}
