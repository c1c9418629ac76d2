"""The signal of an account that is disabled, gone or locked grants nothing."""

import itertools

import pytest

from firestore_relay.adapters.auth import UserNotFoundError
from firestore_relay.core.errors import ServiceError
from firestore_relay.features.accounts.locks import lock_user, unlock_user
from tests.support.claims_world import SIGNALS, World, permission

PATH = "customerUsers/1"


@pytest.fixture
def world():
    world = World(**SIGNALS)
    world.auth.users["ann"] = {}
    world.apply(PATH, permission("ann", "a"))
    assert world.signalled("ann")
    return world


@pytest.mark.parametrize("how", ["disabled", "deleted"])
def test_a_pass_closes_the_signal_and_only_a_pass_that_finds_the_account_opens_it(world, how):
    claims = world.auth.users["ann"]
    world.auth.disabled.add("ann") if how == "disabled" else world.auth.users.clear()
    world.sync.sync("ann")
    assert (world.signalled("ann"), world.firestore.data["claimsSignals/ann"]["relayClosed"]) == ({}, how)

    world.fail_at("lookup", ServiceError("Auth did not answer"))
    world.apply("erpUsers/ann", {})
    assert world.signalled("ann") == {}

    world.auth.users["ann"], world.auth.disabled = claims, set()
    world.drain()
    assert world.signalled("ann").keys() == {"members", "staff"}


def test_an_account_that_is_made_again_just_after_the_lookup_keeps_its_access(world):
    claims = world.auth.users.pop("ann")
    world.before("commit", lambda: world.auth.users.update(ann=claims))
    world.sync.sync("ann")
    assert world.signalled("ann")


@pytest.mark.parametrize("at", range(12))
def test_no_event_that_a_lock_overtakes_opens_the_rules_again(world, at):
    steps, seen = itertools.count(), []

    def on_step(step):
        if next(steps) == at:
            world.on_step = lambda step: None
            lock_user(world.services, "ann")
            world.auth.disabled.clear()  # Even if someone enables the account.
            world.on_step = lambda step: seen.append(world.signalled("ann"))

    world.on_step = on_step
    world.apply("erpUsers/ann", {})
    world.sync.sync("ann")
    assert seen and not any([*seen, world.signalled("ann")])


@pytest.mark.parametrize("cause", ["Auth did not answer", "Auth did not answer."])
@pytest.mark.parametrize("step", ["lookup", "disable", "revoke"])
def test_a_lock_closes_the_rules_before_auth_answers_and_can_be_repeated(world, step, cause):
    world.fail_at(step, ServiceError(cause))
    message = r"The rules refuse ann now.*answer\. Run .*claims lock ann` again"
    with pytest.raises(ServiceError, match=message):
        lock_user(world.services, "ann")
    assert world.signalled("ann") == {}

    world.effects()
    assert lock_user(world.services, "ann") == ("ann", True, True, True)
    assert (world.effects(), world.auth.disabled) == (["revoke", "signal"], {"ann"})
    unlock_user(world.services, "ann")
    assert world.signalled("ann") and not world.auth.disabled


def test_an_unlock_does_not_enable_an_account_that_was_disabled_before(world):
    world.auth.disabled.add("ann")
    lock_user(world.services, "ann")
    assert unlock_user(world.services, "ann") == ("ann", False, True, True)
    assert (world.signalled("ann"), world.auth.disabled) == ({}, {"ann"})


@pytest.mark.parametrize("operation", [lock_user, unlock_user])
def test_a_mistyped_uid_is_an_error_and_leaves_nothing_behind(world, operation):
    with pytest.raises(UserNotFoundError, match="no user anne"):
        operation(world.services, "anne")
    assert "claimsSignals/anne" not in world.firestore.data
