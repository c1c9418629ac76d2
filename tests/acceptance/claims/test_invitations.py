"""Permissions that name their user by email address."""

import json
import re

import pytest

from firestore_relay.claims.policy import NEVER
from firestore_relay.core.errors import NewerFormatError
from firestore_relay.emulator.proxy import Fault
from firestore_relay.erasure.stores import ErasurePass
from firestore_relay.features.audit.feature import AuditFeature
from firestore_relay.features.customers.trigger import customer_changed
from tests.support.claims_auth import refusal
from tests.support.claims_world import CUSTOMERS, SHOP_AND_ERP, SIGNALS, layout, permission, shop_claims
from tests.support.documents import put_all
from tests.support.jobs import Dispatcher
from tests.support.recorded import load

EMAIL = {"SHOP_EMAIL_FIELD": "email", "STATE_COLLECTION": "relayState"}
INVITATION = {"email": " Ann@Example.com\n", "customerId": "a", "status": "approved"}
PATH = "customerUsers/ann@example.com"


@pytest.fixture(
    params=[SHOP_AND_ERP, layout("customerUsers/{id}", "userId", "customerId")], ids=["query", "lists"]
)
def services(request, accounts, configure):
    return configure(**request.param | EMAIL | SIGNALS)


@pytest.fixture
def write(services, change):
    return lambda path, data: services.claims_triggers().permission_changed(change(path, data).event)


def sign_up(accounts, uid="ann", verified=True):
    accounts.sdk.create_user(uid=uid, email="ann@example.com", email_verified=verified)


def move(accounts, uid):
    accounts.sdk.update_user(uid, email=f"{uid}@elsewhere.example", email_verified=True)


def stored(db):
    kept = [*db.collection_group("relay_candidates").stream(), *db.collection("claimsSignals").stream()]
    return {each.reference.path: each.to_dict() for each in kept}


def test_an_invitation_is_bound_to_the_first_account_that_it_grants(services, db, accounts, write, cli):
    def holders():
        for uid in accounts.claims():
            services.claims_sync().sync(uid)
        return [uid for uid, claims in accounts.claims().items() if claims]

    def explained(name, status=0):
        return cli("claims", "explain", name, status=status).stdout

    write(PATH, INVITATION)
    assert "waits for an account that has verified ann@example.com" in explained("Ann@example.com", 1)
    sign_up(accounts, verified=False)
    assert holders() == [] and "grants nothing: the address ann@example.com is not verified" in explained(
        "ann"
    )

    accounts.sdk.update_user("ann", email_verified=True)
    assert holders() == ["ann"]
    assert "example" not in str(stored(db)).lower() and db.document(PATH).get().to_dict() == INVITATION

    move(accounts, "ann")
    sign_up(accounts, "heir")
    write(PATH, INVITATION | {"role": "admin"})
    assert holders() == ["ann"] and "grants a (admin)" in explained("ann")
    assert "the invitation is bound to the account ann" in explained("heir")
    cli("claims", "audit")

    accounts.sdk.delete_user("ann")
    cli("claims", "audit", "--repair")
    assert holders() == [] and "bound to an account that is gone" in explained("heir")


@pytest.mark.parametrize("how", ["created again", "readdressed"])
def test_one_that_is_written_anew_leaves_its_holder_even_if_the_events_come_late(
    how, services, db, accounts, write, change
):
    sign_up(accounts)
    write(PATH, INVITATION)
    move(accounts, "ann")
    if how == "created again":
        sign_up(accounts, "heir")
        late = [change(PATH, None), change(PATH, INVITATION)]
    else:
        accounts.sdk.create_user(uid="heir", email="heir@example.com", email_verified=True)
        late = [change(PATH, INVITATION | {"email": "heir@example.com"})]

    for delivery in reversed(late):
        services.claims_triggers().permission_changed(delivery.event)

    assert accounts.claims() == {"ann": {}, "heir": shop_claims("a")}
    write(PATH, None)
    assert not any(accounts.claims().values()) and not re.search("bindings|invitations", str([*stored(db)]))


def test_one_that_grants_nothing_yet_stays_free(services, accounts, write):
    sign_up(accounts)
    write(PATH, INVITATION | {"customerId": None})
    move(accounts, "ann")
    sign_up(accounts, "heir")
    write(PATH, INVITATION)
    assert accounts.claims() == {"ann": {}, "heir": shop_claims("a")}


@pytest.mark.parametrize("first", ["ann", "heir", "audit"])
@pytest.mark.parametrize("has_moved", [False, True])
def test_one_that_is_in_use_at_the_upgrade_is_bound_to_its_holder(
    first, has_moved, db, accounts, configure, cli
):
    services = configure(**SHOP_AND_ERP | EMAIL)
    ((path, listed),) = load("claims_v2.json")["invitations"].items()  # As 0.3.0 stored it.
    db.document(path).set(listed | {"added": db.document("customerUsers/1").set(INVITATION).update_time})
    sign_up(accounts)
    accounts.sdk.set_custom_user_claims("ann", shop_claims("a"))
    if has_moved:
        move(accounts, "ann")
        sign_up(accounts, "heir")

    cli("claims", "audit", "--repair") if first == "audit" else services.claims_sync().sync(first)

    if not has_moved:
        move(accounts, "ann")
        sign_up(accounts, "heir")
    for uid in ("heir", "ann"):
        services.claims_sync().sync(uid)
    assert accounts.claims() == {"ann": shop_claims("a"), "heir": {}}


@pytest.mark.parametrize("removed", ["customerUsers/2", "customerUsers/1"])
def test_one_from_before_the_upgrade_stays_in_the_rules_until_it_is_withdrawn_while_auth_is_down(
    removed, db, accounts, proxy, queue, change, configure
):
    services = configure(**SHOP_AND_ERP | EMAIL | SIGNALS)
    ((path, listed),) = load("claims_v2.json")["invitations"].items()
    db.document(path).set(listed | {"added": db.document("customerUsers/1").set(INVITATION).update_time})
    db.document("customerUsers/2").set(permission("ann", "b"))
    services.signals().amend("ann", rights={("members", "a"): NEVER, ("members", "b"): NEVER})
    proxy.inject(Fault(status=503))

    services.claims_triggers().permission_changed(change(removed, None).event)

    assert list(services.signals().read("ann").rights) == [("members", "a" if "2" in removed else "b")]


def test_a_stored_binding_is_read_and_a_newer_one_refused(db, configure):
    bindings = configure(**SHOP_AND_ERP | EMAIL).directory().invitations.bindings
    ((path, fields),) = load("binding_v1.json").items()
    db.document(path).set(fields)
    assert list(bindings.of_users(["ann"])) == bindings.at_path(PATH) == [(path, PATH, "ann")]
    db.document(path).update({"format_version": 2})
    with pytest.raises(NewerFormatError):
        bindings.at_path(PATH)


@pytest.mark.parametrize("removal", ["withdrawal", "suspension", "another permission"])
def test_a_removal_reaches_the_rules_while_auth_answers_nothing(
    removal, db, accounts, proxy, queue, change, configure
):
    services = configure(**SHOP_AND_ERP | EMAIL | CUSTOMERS | SIGNALS)
    triggers = services.claims_triggers()
    put_all(
        db,
        {"orgs/a": {"active": True}, "orgs/b": {"active": True}, "customerUsers/2": permission("ann", "b")},
    )
    sign_up(accounts)
    triggers.permission_changed(change(PATH, INVITATION).event)
    proxy.inject(Fault(status=503))

    if removal == "suspension":
        customer_changed(services, change("orgs/a", {"active": False}).event)
    else:
        triggers.permission_changed(
            change(PATH if removal == "withdrawal" else "customerUsers/2", None).event
        )

    left = "a" if removal == "another permission" else "b"
    assert list(services.signals().read("ann").rights) == [("members", left)]
    proxy.inject(None)
    for body in reversed(queue.bodies):
        assert services.claims_fan_out().handle_task(body, 0, None)
    assert accounts.claims() == {"ann": shop_claims(left)}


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
    services = configure(**SHOP_AND_ERP | EMAIL)
    put_all(db, {PATH: INVITATION, "customerUsers/2": INVITATION | {"email": "later@example.com"}})
    sign_up(accounts)

    with Dispatcher(services, queue).in_background():
        cli("claims", *command)

    assert accounts.claims() == {"ann": shop_claims("a")}
    report = json.loads(cli("claims", "audit", "--json").stdout)
    assert (report["without_account"], report["malformed_documents"]) == ([], [])


def test_a_suspension_reaches_those_who_were_invited(db, accounts, change, configure):
    services = configure(**SHOP_AND_ERP | EMAIL | CUSTOMERS)
    db.document(PATH).set(INVITATION)
    sign_up(accounts)
    for active, claims in [(True, shop_claims("a")), (False, {})]:
        customer_changed(services, change("orgs/a", {"active": active}).event)
        assert accounts.claims() == {"ann": claims}


def test_erasing_a_person_keeps_what_their_access_needs_and_afterwards_leaves_their_uid_nowhere(
    services, db, accounts, write
):
    def erased(dry_run=False):
        store.erase(erasure := ErasurePass(None, dry_run, uids=["ann", "bob"]))
        return erasure.found_uids, erasure.kept_uids, erasure.removed["claimsSignals"]

    sign_up(accounts)
    (store,) = AuditFeature().stores(services)
    for path, data in [("customerUsers/2", INVITATION | {"userId": "ann"}), (PATH, INVITATION)]:
        write("customerUsers/2", None)
        write(path, data)
        before = stored(db)
        assert (erased(), stored(db)) == (({"ann"}, {"ann"}, 0), before)

    accounts.sdk.delete_user("ann")
    assert erased(dry_run=True) == erased() == ({"ann"}, set(), 1)
    assert "'ann'" not in str(stored(db)) and not list(
        services.directory().invitations.bindings.of_users(["ann"])
    )


def test_neither_an_address_that_auth_rejects_nor_refused_writes_hold_up_a_suspension(
    db, accounts, proxy, queue, change, configure
):
    services = configure(**SHOP_AND_ERP | EMAIL | CUSTOMERS | SIGNALS)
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
    services = configure(**SHOP_AND_ERP | EMAIL)
    services.claims_triggers().permission_changed(change(PATH, {"email": "ann@example.com"}).event)
    (line,) = logs("Skipped a malformed permission")
    assert line["document_name"].endswith("/customerUsers/***@example.com")

    with Dispatcher(services, queue).in_background():
        assert "customerUsers/***@example.com grants nothing" in cli("claims", "audit", "--remote").stderr
    assert f"{PATH} grants nothing" in cli("claims", "audit").stderr

    assert "ann@" not in str([each.to_dict() for each in db.collection("relayState").recursive().stream()])
