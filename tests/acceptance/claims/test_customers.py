"""A customer's document decides for its members, in each layout that the docs show."""

import re

import pytest

from firestore_relay.doctor import claims as doctor
from firestore_relay.features.customers import plan, trigger
from firestore_relay.features.customers.trigger import customer_changed
from firestore_relay.project.setup.database import indexes
from tests.acceptance.claims.test_security_rules import EXAMPLES, params_of
from tests.support.claims_auth import Quota, refusal
from tests.support.claims_world import (
    CUSTOMERS,
    MEMBER_DOCUMENTS,
    ORGS_ON_USERS,
    SHOP_AND_ERP,
    SIGNALS,
    layout,
    permission,
    shop_claims,
)
from tests.support.documents import put_all
from tests.support.hosting import host
from tests.support.jobs import Dispatcher


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_suspension_and_a_deletion_take_access_away(
    name, db, accounts, proxy, change, configure, app_rules
):
    condition = {"SHOP_APPROVED_IF": "customer.plan in ['trial', 'pro']"}
    services = configure(**params_of(name) | CUSTOMERS | condition | SIGNALS)
    rules, (path, data) = app_rules(services), EXAMPLES[name]
    accounts.create({"ann": {}})
    db.document(path).set(data)

    def customer_becomes(fields):
        shared = data if path == "orgs/acme" else {}
        written = change("orgs/acme", fields and shared | fields)
        customer_changed(services, written.event)
        if shared:
            services.claims_triggers().permission_changed(written.event)
        return accounts.claims()["ann"]

    assert customer_becomes({"plan": "trial"}) == shop_claims("acme", admin=["acme"])
    token, proxy.rule = accounts.sign_in("ann"), (quota := Quota(99))
    customer_becomes({"plan": "trial", "name": "Renamed"})
    customer_becomes({"plan": "pro"})
    assert not quota.calls and rules.opens(token, "admin/acme")

    assert (customer_becomes({"plan": "unpaid"}), rules.opens(token, "member/acme")) == ({}, [])
    assert customer_becomes({"plan": "pro"}) and rules.opens(token, "member/acme")
    assert (customer_becomes(None), rules.opens(token, "member/acme")) == ({}, [])


@pytest.mark.parametrize(
    ("collection", "users"), [("users", "users"), ("apps/shop/sites/{site}/users", "apps/shop/sites/1/users")]
)
def test_members_are_found_in_whichever_form_they_name_the_customer(
    collection, users, db, accounts, change, configure, cli
):
    services = configure(**ORGS_ON_USERS | CUSTOMERS | {"SHOP_USERS_COLLECTION": collection + "/{uid}"})
    org, namesake = db.document("orgs/7"), db.document("teams/7")
    forms = {"text": "7", "number": 7, "link": org, "array": ["x", 7], "links": [org], "map": {"7": "owner"}}
    put_all(db, {f"{users}/{uid}": {"orgIds": ids} for uid, ids in (forms | {"other": [namesake]}).items()})
    accounts.create({uid: {} for uid in [*forms, "other"]})

    customer_changed(services, change("orgs/7", {"active": True}).event)

    assert accounts.claims() == dict.fromkeys(forms, shop_claims("7")) | {"other": {}}
    cli("claims", "audit")
    assert (
        "users/array grants 7, but the customer x has no document in orgs"
        in cli("claims", "explain", "array").stdout
    )


def test_a_numbered_customer_is_suspended_in_the_default_layout(db, accounts, change, configure):
    services = configure(**SHOP_AND_ERP | CUSTOMERS)
    db.document("customerUsers/1").set(permission("ann", 42))
    accounts.create({"ann": {}})
    for active, claims in [(True, shop_claims("42")), (False, {})]:
        customer_changed(services, change("orgs/42", {"active": active}).event)
        assert accounts.claims() == {"ann": claims}


def test_doctor_fails_on_each_denial_that_the_approval_does_not_read(db, accounts, configure):
    approval = "has(data.members[uid].role) && data.state != 'closed'"
    params = layout("teams/{id}", "members", "{id}", SHOP_APPROVED_IF=approval, SHOP_ADMIN_IF="data.active")
    services = configure(**SHOP_AND_ERP | params, SHOP_CUSTOMERS_COLLECTION="orgs")
    team = {"members": {"ann": {"role": "buyer"}}, "state": "pending", "invitedAt": 1, "blocked": False}
    denying = {
        "erpUsers/eve": {"status": "Removed"},
        "orgs/a": {"active": False},
        "teams/b": team | {"active": "false"},
        "teams/c": team | {"members": {"ann": {"role": "buyer", "deleted_at": 1}}},
    }
    harmless = {"teams/a": team, "orgs/b": {}, "orgs/c": {}, "orgs/empty": {"active": False}}
    put_all(db, denying | harmless | {"teams/closed": team | {"state": "closed", "active": False}})

    problems = [each.text for each in doctor.changes(services) if each.status == "problem"]

    assert [re.match(r"(\S+) .* such as (\S+),", text).groups() for text in problems] == [
        ("data.status", "erpUsers/eve"),
        ("customer.active", "orgs/a"),
        ("data.active", "teams/b"),
        ("data.members[uid].deleted_at", "teams/c"),
    ]


def test_the_function_and_the_reasons(db, accounts, change, configure, cli, tmp_path):
    params = SHOP_AND_ERP | CUSTOMERS | {"SHOP_APPROVED_IF": "data.status == 'approved' && customer.active"}
    configure(**params)
    put_all(db, {"orgs/a": {"active": True}, "customerUsers/1": permission("ann", "a")})
    put_all(db, {"customerUsers/2": permission("ann", "a", "pending")})
    accounts.create({"ann": shop_claims("a")})

    with host("on_customer_document_changed", params, tmp_path) as function:
        assert function.post(*change("orgs/a", {"active": False, "name": "A"})) == 200

    assert cli("claims", "explain", "ann").stdout.splitlines()[5:7] == [
        "customerUsers/1 grants nothing: the customer a is suspended: SHOP_APPROVED_IF is false for "
        '{"active": false}',
        'customerUsers/2 grants nothing: SHOP_APPROVED_IF is false for {"status": "pending"}',
    ]


def test_a_job_takes_away_first_and_outlasts_a_lost_task_and_an_outage(
    db, accounts, proxy, queue, change, configure, monkeypatch, cli
):
    monkeypatch.setattr(trigger, "USERS_IN_AN_EVENT", 3)
    monkeypatch.setattr(plan, "_MEMBERS_IN_A_STEP", 1)
    services = configure(**MEMBER_DOCUMENTS | CUSTOMERS | {"SHOP_APPROVED_IF": "data.site == customer.site"})
    sites = {"a": "new", "b": "old", "c": "new", "d": "old", "e": "neither"}
    put_all(db, {f"orgs/acme/members/{uid}": {"site": site} for uid, site in sites.items()})
    accounts.create({uid: shop_claims("acme") if site == "old" else {} for uid, site in sites.items()})
    db.document("orgs/acme").set({"site": "old"})
    move, written = change("orgs/acme", {"site": "new"}), []

    customer_changed(services, move.event)
    queue.bodies.clear()
    customer_changed(services, move.event)
    proxy.inject(refusal("no permission"))
    Dispatcher(services, queue).drain()
    (job,) = services.jobs().store.in_states("failed")

    proxy.inject(None)
    proxy.rule = lambda request: written.extend(
        [request.json()["localId"]] if "update" in request.path else []
    )
    services.jobs().resume(job.id)
    Dispatcher(services, queue).drain()

    assert (sorted(written[:2]), sorted(written[2:])) == (["b", "d"], ["a", "c"])
    assert "5 members of acme: 2 lost access, and 2 others changed" in cli("jobs", "show", job.id).stdout
    cli("claims", "audit")


def test_a_job_does_not_search_the_whole_collection_for_each_member(
    db, accounts, queue, change, configure, monkeypatch
):
    monkeypatch.setattr(trigger, "USERS_IN_AN_EVENT", 0)
    services = configure(**layout("seats/{id}", "userId", "customerId") | CUSTOMERS)
    put_all(db, {f"seats/{uid}": permission(uid, "a") for uid in "xyz"} | {"orgs/a": {"active": True}})
    accounts.create(dict.fromkeys("xyz", shop_claims("a")))

    customer_changed(services, change("orgs/a", {"active": False}).event)
    Dispatcher(services, queue).drain()

    assert accounts.claims() == {uid: {} for uid in "xyz"}
    lists = [each.to_dict() for each in db.collection("relayState/candidates/relay_candidates").stream()]
    assert [(each["paths"], "searched" in each) for each in lists] == [([f"seats/{u}"], False) for u in "xyz"]


def test_an_event_that_runs_out_of_time_leaves_the_signals_to_the_job(db, accounts, queue, change, configure):
    services = configure(**SHOP_AND_ERP | CUSTOMERS | SIGNALS)
    put_all(db, {"orgs/a": {"active": True}, "customerUsers/1": permission("ann", "a")})
    accounts.create({"ann": {}})
    services.claims_sync().sync("ann")
    services.budget = services.budget._replace(claims=0)

    customer_changed(services, change("orgs/a", None).event)
    assert db.document("claimsSignals/ann").get().get("relayAccess")
    for _ in range(2):
        Dispatcher(services, queue).wave()

    assert (db.document("claimsSignals/ann").get().get("relayAccess"), accounts.claims()["ann"]) == (
        {},
        shop_claims("a"),
    )
    Dispatcher(services, queue).drain()
    assert accounts.claims() == {"ann": {}}


def test_setup_writes_the_index_for_finding_members_in_a_nested_layout(configure):
    settings = configure(**layout("sites/{site}/staff/{uid}", "{uid}", "orgIds") | CUSTOMERS).settings
    (override,) = (each for each in indexes(settings)["fieldOverrides"] if each["indexes"])
    group = [each for each in override["indexes"] if each.pop("queryScope") == "COLLECTION_GROUP"]
    assert (override["fieldPath"], group) == ("orgIds", [{"order": "ASCENDING"}, {"arrayConfig": "CONTAINS"}])
