"""An event hands what it cannot finish to the queue of relayClaims, and fails only if that refuses."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from firestore_relay.core.errors import RelayError, ServiceError, ThrottledError
from tests.support import events
from tests.support.claims_world import (
    CUSTOMERS,
    MEMBER_DOCUMENTS,
    MEMBERS_ON_ORGS,
    SIGNALS,
    World,
    permission,
    shop_claims,
)

PATH = "customerUsers/1"


def world_with(users=("ann", "bob"), **params):
    world = World(**SIGNALS | params)
    world.auth.users = {uid: {} for uid in users}
    return world


def refuse(world, *steps, error=ServiceError):
    """Fails each of these steps from now on, and gives the list of those that failed."""
    refused = []

    def on_step(step):
        if step in steps:
            refused.append(step)
            raise error("refused")

    world.on_step = on_step
    return refused


def test_a_removal_reaches_rules_makes_five_attempts_and_is_then_queued(logs):
    world = world_with()
    world.apply(PATH, permission("ann", "a"))
    refused = refuse(world, "write", error=ThrottledError)

    world.apply(PATH, None)

    assert (world.signalled("ann"), len(refused)) == ({}, 5)
    assert [line["users"] for line in logs("Claims left to the queue")] == [1]
    refuse(world)
    world.effects()
    world.drain()
    assert (world.auth.users["ann"], world.effects()) == ({}, ["write", "revoke", "signal"])


def test_the_event_fails_if_the_queue_refuses_too():
    world = world_with()
    world.queue.refuses = True
    refuse(world, "lookup")
    with pytest.raises(RelayError, match="Cloud Tasks"):
        world.apply(PATH, permission("ann", "a"))


def test_one_users_failure_holds_up_no_other():
    world = world_with()
    world.apply(PATH, permission("ann", "a"))
    world.fail_at("write", ServiceError("refused"))
    world.apply(PATH, permission("bob", "a"))
    assert world.auth.users == {"ann": shop_claims("a"), "bob": shop_claims("a")}
    world.drain()
    assert world.auth.users["ann"] == {}


@pytest.mark.parametrize("has_payload", [True, False])
@pytest.mark.parametrize(
    ("params", "path", "data"),
    [(MEMBER_DOCUMENTS, "orgs/a/members/ann", {}), (MEMBERS_ON_ORGS, "orgs/a", {"members": ["ann"]})],
)
def test_a_task_writes_the_lists_and_signals_that_firestore_refused_to_its_event(
    params, path, data, has_payload
):
    world = world_with(**params)
    deliver = world.change(path, data)
    refuse(world, "get", "query", "commit")
    if has_payload:
        deliver()
    else:
        world.triggers.permission_changed(events.delivery(path, b"", time=str(datetime.now(UTC))).event)
    refuse(world)

    world.drain()

    assert (world.auth.users["ann"], list(world.signalled("ann")["members"])) == (shop_claims("a"), ["a"])


def test_a_task_starts_the_job_that_a_customers_event_could_not_store():
    world = world_with(**CUSTOMERS)
    refuse(world, "get", "query", "commit")
    world.apply("orgs/a", {"active": False})
    refuse(world)
    world.drain()
    assert world.members_jobs == ["a"]


def test_an_edit_of_300_members_reaches_rules_at_once_and_auth_by_tasks_that_keep_their_progress():
    members = [f"u{number}" for number in range(300)]
    world, lookups = world_with(members, **MEMBERS_ON_ORGS), []
    world.apply("orgs/a", {"members": members})
    world.drain()

    def allow_36_lookups(step):
        lookups[-1] += step == "lookup"
        if step == "lookup" and lookups[-1] > 36:
            raise ServiceError("refused")

    refused = refuse(world, "lookup")
    world.apply("orgs/a", {"members": []})
    assert not (refused or any(map(world.signalled, members)))

    world.on_step = allow_36_lookups
    while world.queue.bodies:
        lookups.append(0)
        assert world.next_task()()
    assert not any(world.auth.users.values())
    assert len(lookups) < 20


def test_a_task_that_achieves_nothing_backs_off_and_is_renewed_before_the_queue_gives_it_up():
    world = world_with()
    refuse(world, "lookup")
    world.apply(PATH, permission("ann", "a"))
    world.queue.bodies *= 2
    (body, _) = world.queue.bodies

    with pytest.raises(ServiceError):
        world.next_task(retry_count=49)()
    assert world.next_task(retry_count=50)()
    assert world.queue.bodies == [body]


def test_while_approvals_wait_for_auth_further_ones_are_queued_and_a_removal_goes_ahead():
    approved = [f"u{number}" for number in range(30)]
    world = world_with(["ann", *approved])
    world.apply(PATH, permission("ann", "a"))
    deliveries = [world.change(f"customerUsers/{uid}", permission(uid, "a")) for uid in approved]
    arrived, auth_answers, main = threading.Semaphore(0), threading.Event(), threading.current_thread()

    def hang(step):
        if step == "lookup" and threading.current_thread() is not main:
            arrived.release()
            auth_answers.wait(30)

    world.on_step = hang
    with ThreadPoolExecutor(20) as pool:
        for deliver in deliveries[:20]:
            pool.submit(deliver)
            assert arrived.acquire(timeout=30)
        for deliver in deliveries[20:]:
            deliver()
        world.apply(PATH, None)
        state = (len(world.queue.bodies), world.auth.users["ann"])
        auth_answers.set()

    assert state == (10, {})
    world.drain()
    assert all(world.auth.users[uid] == shop_claims("a") for uid in approved)


def test_an_approval_pauses_while_a_removal_writes_its_signal():
    world = world_with(seconds_behind_removals=30)
    world.apply(PATH, permission("ann", "a"))
    approval = threading.Thread(target=world.change("customerUsers/2", permission("bob", "a")))
    paused = []

    def approve():
        approval.start()
        approval.join(0.2)
        paused.append(approval.is_alive())

    world.before("commit", approve)
    world.apply(PATH, None)
    approval.join()

    assert (paused, world.auth.users) == ([True], {"ann": {}, "bob": shop_claims("a")})


def test_a_stored_task_is_served_and_a_newer_one_is_left_in_the_queue(logs):
    world = world_with()
    world.firestore.put(PATH, permission("ann", "a"))
    stored = {"losing": [], "others": ["ann"], "published": True, "document": PATH, "addresses": []}
    for version, claims in [(2, {}), (1, shop_claims("a"))]:
        body = json.dumps({"data": stored | {"customer": None, "format_version": version}}).encode()
        assert (world.fan_out.handle_task(body, 0, None), world.auth.users["ann"]) == (version == 1, claims)
    assert world.fan_out.handle_task(b"no task", 0, None)
    assert not world.fan_out.handle_task(b'{"data": {"format_version": 2, "losing": {}}}', 0, None)
    assert len(logs("Unreadable task")) == 3
