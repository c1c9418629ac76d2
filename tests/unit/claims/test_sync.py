import itertools

import pytest

from firestore_relay.adapters import auth
from firestore_relay.adapters.firestore import client as firestore
from firestore_relay.claims.retry import MAX_DELAY_MS
from firestore_relay.claims.sync import BUDGET, MAX_PASSES, MAX_READ_AGE
from firestore_relay.core.errors import MissingError, RelayError, ServiceError, ThrottledError
from tests.support.claims_world import SIGNALS, World, permission, shop_claims

PATH = "customerUsers/1"


@pytest.fixture
def world():
    world = World()
    world.auth.users["ann"] = {}
    return world


def test_a_duplicate_event_writes_nothing(world):
    deliver = world.change(PATH, permission("ann", "a"))
    deliver()
    deliver()
    assert world.effects() == ["write"]


def test_a_late_approval_does_not_undo_the_revocation(world):
    approval = world.change(PATH, permission("ann", "a"))
    world.apply(PATH, None)
    approval()
    assert world.effects() == []


def test_a_slow_instance_takes_back_what_it_wrongly_restored(world):
    world.before("write", lambda: world.apply(PATH, None))
    world.apply(PATH, permission("ann", "a"))
    assert [claims for _, _, claims in world.journal] == [shop_claims("a"), {}]


def test_a_retry_reads_firestore_and_auth_afresh(world):
    world.auth.users["ann"] = {"trial": True}
    world.firestore.put("customerUsers/2", permission("ann", "b"))

    def meanwhile():
        world.firestore.put("customerUsers/2", None)
        world.auth.users["ann"] = {"plan": "pro"}
        raise ThrottledError("QUOTA_EXCEEDED")

    world.before("write", meanwhile)
    world.apply(PATH, permission("ann", "a"))
    assert world.journal == [("write", "ann", {"plan": "pro"} | shop_claims("a"))]


def test_nothing_is_written_from_an_old_read(world):
    def stall():
        world.now += MAX_READ_AGE + 1
        world.firestore.put(PATH, permission("ann", "b"))

    world.before("lookup", stall)
    world.apply(PATH, permission("ann", "a"))
    assert world.journal == [("write", "ann", shop_claims("b"))]


def test_claims_that_never_settle_fail_the_event(world):
    customers = map(str, itertools.count())
    world.on_step = lambda step: world.firestore.put(PATH, permission("ann", next(customers)))
    with pytest.raises(RelayError, match="did not settle"):
        world.sync.sync("ann")
    assert world.effects() == ["write"] * MAX_PASSES


def test_a_missing_account_is_logged_and_acknowledged(world, logs):
    world.apply(PATH, permission("nobody", "a"))
    assert logs() == [{"severity": "WARNING", "message": "User not found", "uid": "nobody"}]


def test_a_missing_index_is_not_taken_for_a_missing_account(world):
    world.fail_at("query", MissingError("The query requires an index"))
    with pytest.raises(MissingError, match="index"):
        world.sync.sync("ann")


class Countdown:
    """A Deadline on a clock that the test moves."""

    def __init__(self):
        self.spent = 0

    def check(self):
        if self.spent >= BUDGET:
            raise ServiceError("The time ran out")


@pytest.mark.parametrize("throttled_step", [None, "lookup", "write", "revoke"])
def test_slow_services_cannot_carry_an_event_past_the_function_timeout(throttled_step):
    # Firestore's client retries for 2 s, and Auth's timeout holds once to connect and once to read.
    longest = dict.fromkeys(["get", "query", "commit"], firestore.TIMEOUT + 2)
    longest |= dict.fromkeys(["lookup", "write", "revoke"], 2 * auth.TIMEOUT)

    def time_taken(already_spent):
        world, deadline = World(**SIGNALS), Countdown()
        world.auth.users["ann"] = shop_claims("a")
        deadline.spent = already_spent

        def take_long(step):
            deadline.spent += longest.get(step, 0)
            if step == throttled_step:
                deadline.spent += MAX_DELAY_MS / 1000
                raise ThrottledError("QUOTA_EXCEEDED")

        world.on_step = take_long
        with pytest.raises(ServiceError):
            world.sync.sync("ann", deadline)
        return deadline.spent

    assert max(map(time_taken, range(-20, BUDGET))) < 120


@pytest.mark.parametrize("slow", ["lookup", "query", "get", "commit", "write"])
def test_any_answer_inside_its_timeout_lets_a_revocation_through(slow, logs):
    world = World(**SIGNALS)
    world.auth.users["ann"] = {}
    world.apply("customerUsers/1", permission("ann", "a"))

    def take_time(step):
        world.now += 7.9 * (step == slow)

    world.on_step = take_time
    world.apply("customerUsers/1", None)

    assert world.auth.users["ann"] == {}
    assert bool(logs("Slow claims read")) == (slow not in ("commit", "write"))
