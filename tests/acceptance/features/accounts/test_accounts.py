"""Locks and Auth's events, against the emulators and real security rules."""

import json
import uuid
from datetime import UTC, datetime

import pytest
from google.events.firebase.auth_v1 import AuthEventData

from firestore_relay import Relay
from firestore_relay.claims.policy import NEVER
from firestore_relay.core.errors import SettingsError
from firestore_relay.emulator.proxy import Fault
from firestore_relay.features.accounts.events import account_created, account_deleted
from firestore_relay.features.customers.trigger import start_members_job
from firestore_relay.runtime.serving import Event
from firestore_relay.settings.deployment import deployed_functions
from tests.support.claims_world import CUSTOMERS, SHOP_AND_ERP, SIGNALS, permission, shop_claims
from tests.support.documents import put_all
from tests.support.hosting import host
from tests.support.jobs import Dispatcher

PARAMS = SHOP_AND_ERP | SIGNALS | {"STATE_COLLECTION": "relayState"}
ERASING = {"COLLECTION_PATH": "users", "PERSON_DATA": "users/{uid}", "UPKEEP_SCHEDULE": "every 15 minutes"}


def attributes(kind, **more):
    time, kind = datetime.now(UTC).isoformat(), f"google.firebase.auth.user.v2.{kind}"
    return {
        "specversion": "1.0",
        "id": str(uuid.uuid4()),
        "time": time,
        "type": kind,
        "source": "auth",
    } | more


def as_emulated(kind, user, **more):
    """Returns the headers and body of a structured event, as the Auth emulator sends it."""
    event = attributes(kind, **more) | {"data": {"value" if kind == "created" else "oldValue": user}}
    return {"content-type": "application/cloudevents+json; charset=UTF-8"}, json.dumps(event).encode()


@pytest.fixture
def services(db, accounts, configure):
    """Configures the services, with Ann as staff."""
    services = configure(**PARAMS)
    accounts.sdk.create_user(uid="ann", email="ann@example.com")
    db.document("erpUsers/ann").set({})
    services.claims_sync().sync("ann")
    return services


def test_only_an_unlock_lifts_a_lock(services, db, accounts, change, app_rules, queue, cli):
    rules, token = app_rules(services), accounts.sign_in("ann")
    accounts.sdk.update_user("ann", valid_since=1)
    assert "Would close" in cli("claims", "lock", "ann", "--dry-run").stdout and rules.opens(token, "staff/x")

    assert "Locked ann. The rules refuse" in cli("claims", "lock", "Ann@example.com").stdout

    user = accounts.sdk.get_user("ann")
    assert user.disabled and user.tokens_valid_after_timestamp > 1000
    accounts.sdk.update_user("ann", disabled=False)
    services.claims_triggers().permission_changed(change("customerUsers/1", permission("ann", "a")).event)
    cli("claims", "sync", "ann")
    assert "This user is locked" in cli("claims", "explain", "ann").stdout
    accounts.sdk.delete_user("ann")
    with Dispatcher(services, queue).in_background():
        for where in ((), ("--remote",)):
            assert "deleted account" not in cli("claims", "audit", "--repair", "--yes", *where).output.lower()
    assert services.claims_state().forget(["ann"]) == ([], {"ann"})
    accounts.create({"ann": {}})
    cli("claims", "audit", "--repair", "--yes")
    cli("claims", "audit")
    assert not rules.opens(token, "staff/x", "member/a")

    report = json.loads(cli("claims", "unlock", "ann", "--json").stdout)

    assert report == {"uid": "ann", "locked": False, "disabled": False, "has_account": True, "dry_run": False}
    assert rules.opens(token, "staff/x", "member/a") == ["staff/x", "member/a"]


def test_the_suggested_command_works_for_a_uid_that_looks_like_a_flag(services, accounts, cli):
    accounts.create({"-Nx1": {}})
    suggested = cli("claims", "lock", "--", "-Nx1").stdout.split("`")[1]
    assert "Unlocked -Nx1" in cli(*suggested.split()[1:]).stdout


def test_without_signals_a_lock_does_what_it_can_and_fails(accounts, configure, cli):
    configure(**SHOP_AND_ERP)
    accounts.create({"ann": {}})
    assert "for up to an hour" in cli("claims", "lock", "ann", status=1).stderr
    assert accounts.sdk.get_user("ann").disabled
    cli("claims", "unlock", "ann")
    assert not accounts.sdk.get_user("ann").disabled


@pytest.mark.parametrize("where", [(), ("--remote",)], ids=["command", "job"])
def test_an_audit_closes_a_disabled_accounts_signal_even_while_removals_wait(
    where, services, accounts, app_rules, queue, cli
):
    rules, token = app_rules(services), accounts.sign_in("ann")
    accounts.create({f"leaver{number}": {"appType": "erp"} for number in range(6)})
    accounts.sdk.update_user("ann", disabled=True)

    with Dispatcher(services, queue).in_background():
        assert "add --yes" in cli("claims", "audit", "--repair", *where, status=1).stderr
        assert not rules.opens(token, "staff/x")
        accounts.sdk.update_user("ann", disabled=False)
        cli("claims", "audit", "--repair", "--yes", "--rate", 1000, *where)

    assert rules.opens(token, "staff/x")


@pytest.mark.parametrize("where", [(), ("--remote",)], ids=["command", "job"])
def test_an_audit_closes_the_signals_of_many_deleted_accounts_and_only_deletes_them_with_yes(
    where, services, db, accounts, queue, cli
):
    uids, signals = [f"leaver{number}" for number in range(6)], services.signals()
    for uid in uids:
        signals.amend(uid, rights={("staff",): NEVER})

    def states():
        return {(each.closed, bool(each.rights)) for each in signals.read_all(uids).values()}

    with Dispatcher(services, queue).in_background():
        cli("claims", "audit", "--repair", "--dry-run", *where)
        assert states() == {(None, True)}
        assert "--repair --yes deletes" in cli("claims", "audit", "--repair", *where).stderr
        assert states() == {("deleted", False)} and signals.read("ann").rights
        cli("claims", "audit", "--repair", "--yes", *where)
    assert states() == {(None, False)}


def test_closing_a_signal_spares_an_account_that_was_made_since_the_lookup(services):
    services.claims_sync().close_deleted(["ann"])
    assert services.signals().read("ann").rights


def test_the_functions_follow_the_projects_accounts_and_no_tenants(
    services, db, accounts, proxy, queue, app_rules, tmp_path
):
    params = PARAMS | {"FOLLOW_ACCOUNTS": "claims"}
    rules, token = app_rules(services), accounts.sign_in("ann")
    put_all(db, {"customerUsers/1": permission("bob", "a")})
    accounts.create({"bob": {}})
    with host("on_account_created", params, tmp_path) as function:
        for tenant, claims in [({"tenantid": "other"}, {}), ({}, shop_claims("a"))]:
            assert function.post(*as_emulated("created", {"uid": "bob"}, **tenant)) == 200
            assert accounts.claims()["bob"] == claims

    proxy.inject(Fault(status=503))
    with host("on_account_deleted", params, tmp_path) as function:
        for tenant, doors in [({"tenantid": "other"}, ["staff/x"]), ({}, [])]:
            assert function.post(*as_emulated("deleted", {"uid": "ann"}, **tenant)) == 200
            assert rules.opens(token, "staff/x") == doors

    proxy.inject(None)  # The event was late: the uid has an account again.
    assert services.claims_fan_out().handle_task(queue.bodies.pop(), 0, None)
    assert rules.opens(token, "staff/x")


@pytest.mark.parametrize("form", ["json", "protobuf"])
@pytest.mark.parametrize("verified", [True, False])
def test_a_deletion_opens_the_erasure_of_the_uid_and_of_a_verified_address(
    form, verified, services, db, accounts, configure
):
    services, started = configure(**ERASING, FOLLOW_ACCOUNTS="erase"), []
    data = json.dumps(
        {"oldValue": {"uid": "ann", "email": "ann@example.com", "emailVerified": verified}}
    ).encode()
    if form == "protobuf":  # A user's first fields are numbered as in version 1.
        user = AuthEventData.serialize(
            AuthEventData(uid="ann", email="ann@example.com", email_verified=verified)
        )
        data = bytes([0x12, len(user)]) + user
    accounts.sdk.delete_user("ann")

    for event in (Event(attributes("deleted", tenantid="other"), data), Event(attributes("deleted"), data)):
        account_deleted(services, event, lambda _, *person: started.append(person[:2]))

    assert started == [("ann", "ann@example.com" if verified else None)]
    assert not db.document("claimsSignals/ann").get().exists


def test_the_deployed_function_stores_one_erasure_for_an_event(services, db, accounts, tmp_path):
    delivery = as_emulated("deleted", {"uid": "ann"})
    with host(
        "on_account_deleted", PARAMS | ERASING | {"FOLLOW_ACCOUNTS": "Erase, claims"}, tmp_path
    ) as function:
        assert [function.post(*delivery) for _ in range(2)] == [200, 200]
    assert len(db.collection("relayState/erasures/relay_erasures").get()) == 1


@pytest.mark.parametrize("data", [b"", b"{", b"\xff", b"\x0a\x02\x08\x01", {"value": {"uid": 7}}, {}])
def test_an_event_that_names_no_account_is_logged_and_acknowledged(data, configure, logs):
    account_created(configure(**PARAMS, FOLLOW_ACCOUNTS="claims"), Event(attributes("created"), data))
    assert logs("Skipped an event that names no account")


@pytest.mark.parametrize(
    ("follow", "events"), [("", []), ("claims", ["created", "deleted"]), ("erase", ["deleted"])]
)
def test_the_param_deploys_its_functions_and_is_refused_without_what_it_needs(follow, events, configure):
    if follow:
        with pytest.raises(SettingsError, match="FOLLOW_ACCOUNTS"):
            configure(FOLLOW_ACCOUNTS=follow)
    functions = deployed_functions(configure(**PARAMS | ERASING, FOLLOW_ACCOUNTS=follow).settings)
    assert [each.account_event for each in functions if each.account_event] == events


def test_relay_locks_and_unlocks(services, accounts):
    relay = Relay()
    assert relay.lock_user("ann").locked and not services.signals().read("ann").rights
    assert not relay.unlock_user("ann").disabled and services.signals().read("ann").rights


def test_a_customers_job_closes_the_signal_of_a_member_whose_account_is_gone(
    services, db, accounts, queue, configure
):
    services = configure(**CUSTOMERS)
    put_all(db, {"orgs/a": {"active": True}, "customerUsers/1": permission("ann", "a")})
    accounts.sdk.delete_user("ann")
    start_members_job(services, "a", "event")
    Dispatcher(services, queue).drain()
    assert services.signals().read("ann").closed == "deleted"
