"""Access that ends at a time, through tasks on a stand-in for the queue of relayExpiry."""

import json
import time
from datetime import UTC, datetime, timedelta

import pytest

from firestore_relay.claims import expiry
from firestore_relay.claims.expiry import ExpiryTasks
from firestore_relay.claims.policy import Access
from firestore_relay.emulator.loopback import Response
from firestore_relay.features.customers import trigger
from tests.support.claims_world import CUSTOMERS, SHOP_AND_ERP, SIGNALS, permission, shop_claims
from tests.support.documents import put_all
from tests.support.hosting import host
from tests.support.jobs import Dispatcher

PARAMS = SHOP_AND_ERP | SIGNALS | {"CLAIMS_EXPIRY_FIELD": "until"}


@pytest.fixture
def services(accounts, queue, configure):
    accounts.create({"ann": {}})
    return configure(**PARAMS)


def later(**delta):
    return datetime.now(UTC) + timedelta(**delta)


def scheduled(queue):
    """Returns the name and time of each task that was sent."""
    tasks = (request.json()["task"] for request in queue.requests)
    return [(task["name"], datetime.fromisoformat(task["scheduleTime"])) for task in tasks]


def test_rules_end_access_on_time_and_a_task_ends_the_claims(
    services, db, accounts, queue, change, app_rules, cli, tmp_path
):
    rules, doors = app_rules(services), ("member/a", "admin/a", "staff/x", "member/b")
    services.claims_sync().sync("ann")  # A first call loads the clients, which must not use up the term.
    assert not rules.opens(accounts.sign_in("ann"), *doors)
    with host("relayExpiry", PARAMS, tmp_path) as function:
        end = later(seconds=4)
        put_all(db, {"customerUsers/1": permission("ann", "a"), "erpUsers/ann": {"until": end}})
        put_all(db, {"customerUsers/2": permission("ann", "a", role="admin") | {"until": end}})
        services.claims_triggers().permission_changed(
            change("customerUsers/3", permission("ann", "b") | {"until": end}).event
        )
        token = accounts.sign_in("ann")
        assert rules.opens(token, *doors) == list(doors)
        ((_, at),) = scheduled(queue)
        assert end <= at < end + timedelta(seconds=10)
        assert "/queues/relayExpiry/" in queue.requests[0].path  # No step of a job waits before it there.

        time.sleep((end - datetime.now(UTC)).total_seconds() + 0.05)
        assert (rules.opens(token, *doors), accounts.claims()["ann"]["appType"]) == (["member/a"], "erp")
        assert function.post({"content-type": "application/json"}, queue.bodies.pop()) == 200

    assert (accounts.claims()["ann"], queue.bodies) == (shop_claims("a"), [])
    reason = f"grants nothing: it ended on {end:%Y-%m-%d at %H:%M:%S} UTC"
    assert cli("claims", "explain", "ann").stdout.count(reason) == 3


def test_a_moved_date_gets_its_task_and_the_former_task_does_no_harm(services, accounts, queue, change):
    first, second = later(hours=1), later(minutes=30)
    for end in (first, second, None):
        services.claims_triggers().erp_user_changed(change("erpUsers/ann", {"until": end}).event)
    names, times = zip(*scheduled(queue), strict=True)
    assert times[0] >= times[1] and len(set(names)) == len(set(times))

    for body in queue.bodies:
        assert ExpiryTasks(None, lambda: first).handle(body, services.claims_sync().sync)
    assert accounts.claims()["ann"] == {"appType": "erp"}


def test_a_date_years_ahead_is_reached_by_tasks_that_all_syncs_share(services, queue):
    now, end = datetime.now(UTC), later(days=400)
    expiry_tasks = ExpiryTasks(lambda: services.task_queue("relayExpiry"), lambda: now)
    while now < end:
        for reply in ([], [Response.of(409, {"error": {"status": "ALREADY_EXISTS"}})]):
            queue.script.extend(reply)
            expiry_tasks.schedule("ann", Access(erp=True).until(end))
            now += timedelta(microseconds=1)
        one, again = scheduled(queue)[-2:]
        assert one == again and now < one[1] < now + timedelta(days=30)
        now = one[1]
    assert now - end < timedelta(seconds=10)


def test_the_tasks_on_the_way_to_far_dates_do_not_all_come_at_once(services, queue):
    for number in range(20):
        services.expiry_tasks().schedule(f"user{number}", Access(erp=True).until(later(days=400)))
    assert len({at.date() for _, at in scheduled(queue)}) > 7


def test_the_audit_is_the_net_for_a_lost_task(services, db, accounts, queue, cli):
    accounts.create({"ended": {"appType": "erp"}})
    put_all(db, {"erpUsers/ended": {"until": later(days=-1)}, "erpUsers/ann": {"until": later(days=1)}})
    put_all(db, {"erpUsers/typo": {"until": "tomorrow"}})
    services.claims_sync().sync("ann")
    queue.bodies.clear()

    said = cli("claims", "audit", "--repair").stderr

    assert accounts.claims() == {"ann": {"appType": "erp"}, "ended": {}}
    assert [task["recompute"] for task in queue.tasks] == ["ann"]
    assert "erpUsers/typo grants nothing: its until is no timestamp" in said
    assert "grants ERP access until 2" in cli("claims", "explain", "ann").stdout


def test_a_task_that_the_emulator_delivers_early_is_sent_again_when_it_is_due(services, queue, monkeypatch):
    monkeypatch.setattr(expiry, "_MARGIN", timedelta(seconds=0.1))
    due, synced = later(seconds=0.5), []
    body = json.dumps({"data": {"recompute": "ann", "due": due.isoformat()}}).encode()

    assert services.expiry_tasks().handle(body, synced.append)

    while not queue.bodies:
        assert datetime.now(UTC) < due + timedelta(seconds=30)
        time.sleep(0.05)
    (again,) = queue.tasks
    assert datetime.now(UTC) > due and not synced
    assert (again["recompute"], datetime.fromisoformat(again["due"])) == ("ann", due)


def test_a_customers_job_schedules_an_end_that_leaves_the_claims_as_they_are(
    db, accounts, queue, change, configure, monkeypatch
):
    monkeypatch.setattr(trigger, "USERS_IN_AN_EVENT", 0)
    services = configure(**PARAMS | CUSTOMERS | {"SHOP_APPROVED_IF": "data.status in customer.allowed"})
    trial = permission("ann", "a", "trial") | {"until": later(days=1)}
    put_all(db, {"customerUsers/1": permission("ann", "a", "paid"), "customerUsers/2": trial})
    db.document("orgs/a").set({"allowed": ["paid", "trial"]})
    accounts.create({"ann": {}})
    services.claims_sync().sync("ann")

    trigger.customer_changed(services, change("orgs/a", {"allowed": ["trial"]}).event)
    reminded = []
    while queue.bodies:
        if uid := json.loads(body := queue.bodies.pop(0))["data"].get("recompute"):
            reminded.append(uid)
        else:
            Dispatcher(services, queue).deliver(body)

    assert (accounts.claims()["ann"], reminded) == (shop_claims("a"), ["ann"])
