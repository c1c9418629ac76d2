import itertools
from datetime import timedelta

import pytest

from firestore_relay.claims.policy import NEVER
from firestore_relay.claims.signals import MAX_RIGHTS
from firestore_relay.core.errors import ServiceError, ThrottledError
from tests.support.claims_world import ORGS_ON_USERS, SIGNALS, START, Crash, World, permission, shop_claims

PATH = "customerUsers/1"


def world_with_ann(**params):
    world = World(**SIGNALS | params)
    world.auth.users["ann"] = {}
    return world


@pytest.fixture
def world():
    """Ann has customer a, and her clients know."""
    world = world_with_ann()
    world.apply(PATH, permission("ann", "a"))
    world.effects()
    return world


def crash(world, step, deliver):
    world.fail_at(step, Crash())
    with pytest.raises(Crash):
        deliver()


def test_a_gain_is_signalled_and_a_loss_also_revokes(world):
    world.apply(PATH, permission("ann", "a", role="admin"))
    assert world.effects() == ["write", "signal"]
    world.apply(PATH, permission("ann", "a"))
    assert world.effects() == ["write", "revoke", "signal"]


def test_a_promotion_to_admin_signs_nobody_out_and_the_loss_of_a_role_does():
    world = world_with_ann(SHOP_ROLE_FIELD="role")
    for role, revokes in [("buyer", False), ("admin", False), (["buyer", "billing"], True), ("buyer", True)]:
        world.apply(PATH, permission("ann", "a", role=role))
        assert ("revoke" in world.effects()) == revokes, role


def test_tokens_are_revoked_only_if_asked_for():
    world = world_with_ann(REVOKE_TOKENS_ON_ACCESS_LOSS="off")
    world.apply(PATH, permission("ann", "a"))
    world.apply(PATH, None)
    assert world.effects() == ["write", "signal"] * 2


def test_no_change_means_no_signal(world):
    world.auth.users["ann"]["plan"] = "pro"
    world.apply(PATH, permission("ann", "a") | {"note": "edited"})
    assert world.effects() == []


def test_claims_that_were_right_all_along_get_a_signal_for_rules_that_refreshes_no_token():
    world = world_with_ann()
    world.auth.users["ann"] = shop_claims("a")
    world.apply(PATH, permission("ann", "a"))
    assert world.firestore.data["claimsSignals/ann"]["relayAccess"] == {"members": {"a": NEVER}}
    assert world.effects() == []


def test_a_user_without_access_gets_no_signal():
    world = world_with_ann()
    world.apply(PATH, permission("ann", "a", "pending"))
    world.apply("customerUsers/2", permission("nobody", "a"))
    world.apply("customerUsers/2", None)
    assert list(world.firestore.data) == [PATH]


def test_a_write_that_never_happened_is_never_signalled():
    world = world_with_ann()
    world.fail_at("write", ServiceError("INSUFFICIENT_PERMISSION"))
    world.apply(PATH, permission("ann", "a"))
    world.apply(PATH, None)
    world.drain()
    assert world.effects() == []


@pytest.mark.parametrize("has_record", [True, False])
@pytest.mark.parametrize("step", ["written", "revoke"])
def test_a_redelivery_finishes_what_a_dying_instance_began(world, step, has_record):
    if not has_record:
        world.firestore.put("claimsSignals/ann", None)
    revocation = world.change(PATH, None)
    crash(world, step, revocation)
    assert world.effects() == ["write"]
    revocation()
    assert world.effects() == ["revoke", "signal"]
    revocation()
    assert world.effects() == []


def test_a_crash_between_revocation_and_signal_repeats_both(world):
    revocation = world.change(PATH, None)
    world.before("revoke", lambda: world.fail_at("commit", Crash()))
    with pytest.raises(Crash):
        revocation()
    revocation()
    assert world.effects() == ["write", "revoke", "revoke", "signal"]


def test_a_grant_and_its_revocation_that_both_crash_still_revoke(world):
    crash(world, "written", world.change("erpUsers/ann", {}))
    revocation = world.change("erpUsers/ann", None)
    crash(world, "written", revocation)
    world.effects()
    revocation()
    assert world.effects() == ["revoke", "signal"]


def test_a_throttled_revocation_is_retried(world):
    world.fail_at("revoke", ThrottledError("QUOTA_EXCEEDED"))
    world.apply(PATH, None)
    assert world.effects() == ["write", "revoke", "signal"]


def test_a_loss_is_noticed_even_if_the_write_that_caused_it_never_saw_the_access(world):
    def granted_and_withdrawn():
        world.apply("erpUsers/ann", {})
        world.firestore.put("erpUsers/ann", None)
        world.effects()

    world.before("write", granted_and_withdrawn)
    world.apply("customerUsers/2", permission("ann", "b"))
    assert world.effects() == ["write", "revoke", "signal"]


@pytest.mark.parametrize("record", [{}, {"signalled": 7}, {"signalled": "{"}, {"signalled": "[1]"}])
def test_a_damaged_record_does_not_hold_up_a_revocation(world, record):
    world.firestore.put("claimsSignals/ann", record)
    world.apply(PATH, None)
    assert world.effects() == ["write", "revoke", "signal"]


def test_a_conflict_on_the_signal_does_not_repeat_the_revocation(world):
    world.apply("customerUsers/1", permission("ann", "a"))
    world.effects()
    record = "claimsSignals/ann"
    world.before("revoke", lambda: world.firestore.put(record, world.firestore.data[record]))

    world.apply("customerUsers/1", None)

    assert world.effects() == ["write", "revoke", "signal"]


def overtake(world, slow, at, data):
    """Changes the permission, and handles that, at one step of `slow`. Gives each signal that follows."""
    steps, seen = itertools.count(), []

    def on_step(step):
        if next(steps) == at:
            world.on_step = lambda step: None
            world.apply(PATH, data)
            world.on_step = lambda step: seen.append(world.signalled("ann"))
            seen.append(world.signalled("ann"))

    world.on_step = on_step
    slow()
    assert seen
    return [*seen, world.signalled("ann")]


@pytest.mark.parametrize("has_signal", [True, False])
@pytest.mark.parametrize("at", range(12))
def test_a_pass_that_a_removal_overtakes_never_lets_rules_see_the_access(has_signal, at):
    world = world_with_ann()
    if has_signal:
        world.apply("erpUsers/ann", {})
    signals = overtake(world, world.change(PATH, permission("ann", "a")), at, None)
    assert not any("members" in signal for signal in signals)


@pytest.mark.parametrize("at", range(6))
def test_a_pass_that_a_later_end_overtakes_never_lets_rules_see_the_earlier_one(at):
    world = world_with_ann(CLAIMS_EXPIRY_FIELD="until", STATE_COLLECTION="state")
    world.apply(PATH, permission("ann", "a"))
    world.firestore.put(PATH, permission("ann", "a") | {"until": START + timedelta(1)})
    signals = overtake(world, lambda: world.sync.sync("ann"), at, permission("ann", "a"))
    assert all(signal == {"members": {"a": NEVER}} for signal in signals)


def test_a_removal_reaches_rules_while_auth_does_not_even_answer(world):
    world.fail_at("lookup", ServiceError("Auth did not answer"))
    world.apply(PATH, None)
    assert (world.signalled("ann"), world.auth.users["ann"]) == ({}, shop_claims("a"))


def test_past_its_limits_a_signal_fails_closed(logs):
    world = world_with_ann(**ORGS_ON_USERS)
    orgs = [f"{number:020}" for number in range(MAX_RIGHTS + 1)]
    world.apply("users/ann", {"orgIds": ["__reserved__", " " * 2000, *orgs]})
    assert sorted(world.signalled("ann")["members"]) == orgs[:-1]
    assert any(line.get("where") == "signal" for line in logs("Claims too large"))
