"""Permissions that name their user by email address."""

import json

import pytest

from firestore_relay.emulator.proxy import Fault
from firestore_relay.features.audit.feature import AuditFeature
from firestore_relay.features.customers.trigger import customer_changed
from firestore_relay.services.hooks import ErasurePass
from tests.support.claims_auth import refusal
from tests.support.claims_world import BOTH_HALVES, CUSTOMERS, SIGNALS, layout, shop_claims
from tests.support.documents import put_all
from tests.support.jobs import Dispatcher

EMAIL = {"SHOP_EMAIL_FIELD": "email", "STATE_COLLECTION": "relayState"}
INVITATION = {"email": " Ann@Example.com\n", "customerId": "a", "status": "approved"}
PATH = "customerUsers/ann@example.com"


@pytest.fixture(
    params=[BOTH_HALVES, layout("customerUsers/{id}", "userId", "customerId")], ids=["query", "lists"]
)
def services(request, accounts, configure):
    return configure(**request.param | EMAIL | SIGNALS)


@pytest.fixture
def write(services, change):
    return lambda path, data: services.claims_triggers().permission_changed(change(path, data).event)


def sign_up(accounts, uid="ann", verified=True):
    accounts.sdk.create_user(uid=uid, email="ann@example.com", email_verified=verified)


def test_an_invitation_counts_while_its_address_is_the_accounts_and_is_verified(
    services, db, accounts, write, cli
):
    def refreshed():
        services.claims_refresh()("ann")
        return accounts.claims()["ann"]

    write(PATH, INVITATION)
    sign_up(accounts, verified=False)
    assert refreshed() == {}
    assert (
        "grants nothing: the address ann@example.com is not verified"
        in cli("claims", "explain", "ann").stdout
    )

    accounts.sdk.update_user("ann", email_verified=True)
    assert refreshed() == shop_claims("a")
    kept = [*db.collection_group("relay_candidates").stream(), *db.collection("claimsSignals").stream()]
    assert len(kept) >= 2 and "example" not in str([(each.id, each.to_dict()) for each in kept]).lower()

    accounts.sdk.update_user("ann", email="ann@elsewhere.example", email_verified=True)
    assert refreshed() == {}


def test_withdrawing_it_reaches_a_user_who_has_changed_their_address_since(services, db, accounts, write):
    sign_up(accounts)
    write(PATH, INVITATION)
    assert accounts.claims() == {"ann": shop_claims("a")}
    accounts.sdk.update_user("ann", email="ann@elsewhere.example")

    write(PATH, None)

    assert accounts.claims() == {"ann": {}}
    assert not db.collection("relayState/invitations/relay_candidates").get()


def test_the_address_can_be_the_documents_id(db, accounts, change, configure):
    services = configure(**layout("orgs/{org}/invites/{email}", "uid", "{org}", SHOP_EMAIL_FIELD="{email}"))
    sign_up(accounts)
    for data, claims in [({}, shop_claims("a")), (None, {})]:
        services.claims_triggers().permission_changed(change("orgs/a/invites/Ann@Example.com", data).event)
        assert accounts.claims() == {"ann": claims}
    assert not services.settings.warnings


def test_a_uid_wins_over_the_address_even_if_it_is_unusable(services, accounts, write):
    sign_up(accounts)
    accounts.create({"bob": {}})
    for uid, holders in [("", ["ann"]), ("bob", ["bob"]), (None, ["ann"]), (True, []), ("x" * 200, [])]:
        write(PATH, INVITATION | {"userId": uid})
        assert [each for each, claims in accounts.claims().items() if claims] == holders, uid


@pytest.mark.parametrize(
    "command", [("sync", "ann"), ("audit", "--repair"), ("audit", "--repair", "--remote")]
)
def test_commands_find_an_invitation_from_before_the_first_deploy(
    command, db, accounts, configure, queue, cli
):
    services = configure(**BOTH_HALVES | EMAIL)
    put_all(db, {PATH: INVITATION, "customerUsers/2": INVITATION | {"email": "later@example.com"}})
    sign_up(accounts)

    with Dispatcher(services, queue).in_background():
        cli("claims", *command)

    assert accounts.claims() == {"ann": shop_claims("a")}
    report = json.loads(cli("claims", "audit", "--json").stdout)
    assert (report["without_account"], report["malformed_documents"]) == ([], [])


def test_a_suspension_reaches_those_who_were_invited(db, accounts, change, configure):
    services = configure(**BOTH_HALVES | EMAIL | CUSTOMERS)
    db.document(PATH).set(INVITATION)
    sign_up(accounts)
    for active, claims in [(True, shop_claims("a")), (False, {})]:
        customer_changed(services, change("orgs/a", {"active": active}).event)
        assert accounts.claims() == {"ann": claims}


def test_erasing_a_person_leaves_their_uid_nowhere(services, db, accounts, write):
    sign_up(accounts)
    write(PATH, INVITATION)
    write("customerUsers/2", INVITATION | {"userId": "ann"})
    (store,) = AuditFeature().stores(services)

    for dry_run in (True, False):
        erasure = ErasurePass(None, dry_run, uids=["ann", "bob"])
        store.erase(erasure)
        assert (erasure.found_uids, erasure.removed["claimsSignals"]) == ({"ann"}, 1)

    kept = [*db.collection_group("relay_candidates").stream(), *db.collection("claimsSignals").stream()]
    assert [each.get("holders") for each in kept] == [[]]


def test_neither_an_address_that_auth_rejects_nor_refused_writes_hold_up_a_suspension(
    db, accounts, proxy, queue, change, configure
):
    services = configure(**BOTH_HALVES | EMAIL | CUSTOMERS | SIGNALS)
    put_all(db, {PATH: INVITATION, "customerUsers/2": INVITATION | {"email": "bob@example..com"}})
    sign_up(accounts)
    invalid = Fault(status=400, body={"error": {"code": 400, "message": "INVALID_EMAIL"}})
    proxy.rule = lambda request: invalid if "..com" in str(request.json()) else None
    customer_changed(services, change("orgs/a", {"active": True}).event)
    assert db.document("claimsSignals/ann").get().get("relayAccess")

    proxy.rule = lambda request: invalid if "..com" in str(request.json()) else refusal("no permission")
    customer_changed(services, change("orgs/a", {"active": False}).event)

    assert db.document("claimsSignals/ann").get().get("relayAccess") == {}


def test_the_address_in_a_malformed_invitations_path_is_neither_logged_nor_stored(
    db, accounts, configure, change, queue, logs, cli
):
    services = configure(**BOTH_HALVES | EMAIL)
    services.claims_triggers().permission_changed(change(PATH, {"email": "ann@example.com"}).event)
    (line,) = logs("Skipped a malformed permission")
    assert line["document_name"].endswith("/customerUsers/***@example.com")

    with Dispatcher(services, queue).in_background():
        assert "customerUsers/***@example.com grants nothing" in cli("claims", "audit", "--remote").stderr
    assert f"{PATH} grants nothing" in cli("claims", "audit").stderr

    assert "ann@" not in str([each.to_dict() for each in db.collection("relayState").recursive().stream()])
