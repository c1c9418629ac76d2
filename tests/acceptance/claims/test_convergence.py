"""Seeded histories of changes, whose events arrive late, twice and at once, on instances that die."""

import os
from random import Random

import pytest

from firestore_relay.claims.sync import ClaimsSync
from tests.support import claims_world
from tests.support.claims_scheduler import Scheduler
from tests.support.claims_world import SIGNALS, World, permission, shop_claims

SEEDS = range(int(os.environ.get("CLAIMS_SEEDS", 100)))
FOREIGN = {"ann": {"plan": "pro", "flags": {"beta": True}}, "bob": {}}
USERS = list(FOREIGN)


def any_change(random, data):
    uid = random.choice(USERS)
    if random.random() < 0.25:
        return f"erpUsers/{uid}", None if f"erpUsers/{uid}" in data else {}
    path = f"customerUsers/{random.randrange(3)}"
    if (old := data.get(path)) is None:
        return path, permission(uid, random.choice("xyz"))
    return path, random.choice(
        [
            None,
            old | {"status": "revoked" if old["status"] == "approved" else "approved"},
            old | {"role": "buyer" if old["role"] == "admin" else "admin"},
            old | {"userId": uid},
            old | {"customerId": random.choice("xyz")},
        ]
    )


def another_approval(random, data):
    return f"customerUsers/{len(data)}", permission("ann", f"c{len(data)}")


def play(seed, *, fault_rate, change=any_change, prepare=lambda world: None, **options):
    random, world = Random(seed), World(**options)
    scheduler = Scheduler(random, fault_rate, world)
    world.on_step = scheduler.pause
    world.auth.users = dict(FOREIGN)
    prepare(world)
    late = []
    for _ in range(random.randint(2, 8)):
        handler = world.change(*change(random, world.firestore.data))
        late += [handler] * random.choice([1, 1, 1, 2])
        random.shuffle(late)
        while late and random.random() < 0.9:
            scheduler.deliver(late.pop())
        for _ in range(random.randrange(20)):
            scheduler.step()
    for handler in late:
        scheduler.deliver(handler)
    scheduler.drain()
    return world, scheduler.trace


def rightful_claims(world):
    """Works out the table in docs/claims.md, without the code under test."""
    data, claims = world.firestore.data, {}
    for uid in USERS:
        approved = [p for p in data.values() if p.get("userId") == uid and p["status"] == "approved"]
        claims[uid] = dict(FOREIGN[uid])
        if approved:
            claims[uid] |= {
                "appType": "shop",
                "customerIds": sorted({p["customerId"] for p in approved}),
                "adminCustomerIds": sorted({p["customerId"] for p in approved if p["role"] == "admin"}),
            }
        if f"erpUsers/{uid}" in data:
            claims[uid]["appType"] = "erp"
    return claims


def opens(claims):
    doors = {(key, c) for key in ("customerIds", "adminCustomerIds") for c in claims.get(key, [])}
    return doors | {"erp": {"erp", "shop"}, "shop": {"shop"}, None: set()}[claims.get("appType")]


def history(world, uid):
    return [(kind, claims) for kind, user, claims in world.journal if user == uid]


def assert_signals_are_up_to_date_and_none_precedes_a_change(world, seed):
    for uid in USERS:
        kinds = [kind for kind, _ in history(world, uid)]
        assert not kinds or (kinds[0] == "write" and "signal" in kinds), f"seed {seed}, {uid}"
    world.on_step = lambda step: None
    world.journal.clear()
    for uid in USERS:
        world.sync.sync(uid)
    assert world.journal == [], f"seed {seed}"


@pytest.mark.parametrize("params", [{}, SIGNALS], ids=["plain", "with signals"])
def test_claims_end_equal_to_firestore_and_foreign_claims_survive(params):
    crashed_at = set()
    for seed in SEEDS:
        world, trace = play(seed, fault_rate=0.04, **params)
        assert world.auth.users == rightful_claims(world), f"seed {seed}"
        crashed_at |= {step for step, fault in trace if fault == "Crash"}
        if params:
            assert_signals_are_up_to_date_and_none_precedes_a_change(world, seed)
    steps = {"start", "get", "query", "lookup", "write", "written", "acknowledge"}
    assert crashed_at == steps | ({"commit", "revoke"} if params else set())


def test_the_histories_catch_a_sync_that_does_not_read_again():
    class Trusting(ClaimsSync):
        def _still_grants(self, state):
            return True

    worlds = (play(seed, fault_rate=0.04, sync_class=Trusting)[0] for seed in SEEDS)
    assert any(world.auth.users != rightful_claims(world) for world in worlds)


def test_a_seed_always_gives_the_same_history():
    (first, first_trace), (second, second_trace) = (play(7, fault_rate=0.04, **SIGNALS) for _ in range(2))
    assert first.journal
    assert (first.journal, first_trace) == (second.journal, second_trace)


def test_in_any_race_a_signal_follows_the_last_change_and_a_revocation_the_last_loss():
    for seed in SEEDS:
        world, _ = play(seed, fault_rate=0, **SIGNALS)
        for uid in USERS:
            held, final = FOREIGN[uid], world.auth.users[uid]
            owed = set()
            for kind, claims in history(world, uid):
                if kind == "write" and claims != held:
                    owed |= {"signal", "revoke"} if opens(held) - opens(final) else {"signal"}
                    held = claims
                owed.discard(kind)
            assert not owed, f"seed {seed}, {uid}"


def test_racing_approvals_never_sign_a_user_out():
    for seed in SEEDS:
        world, _ = play(seed, fault_rate=0.04, change=another_approval, **SIGNALS)
        assert world.auth.users == rightful_claims(world), f"seed {seed}"
        assert "revoke" not in world.effects(), f"seed {seed}"


def _ids(pairs, side, other):
    return sorted(pair[side] for pair in pairs if pair[1 - side] == other)


# For each layout: its params, and the document that holds a user's membership, given all (uid, org) pairs.
LAYOUTS = {
    "member documents": (
        claims_world.MEMBER_DOCUMENTS,
        lambda pairs, uid, org: (f"orgs/{org}/members/{uid}", {} if (uid, org) in pairs else None),
    ),
    "memberships": (
        claims_world.MEMBERSHIPS,
        lambda pairs, uid, org: (f"users/{uid}/memberships/{org}", {} if (uid, org) in pairs else None),
    ),
    "an array of members": (
        claims_world.MEMBERS_ON_ORGS,
        lambda pairs, uid, org: (f"orgs/{org}", {"members": _ids(pairs, 0, org)}),
    ),
    "a map of members": (
        claims_world.MEMBERS_ON_ORGS,
        lambda pairs, uid, org: (f"orgs/{org}", {"members": dict.fromkeys(_ids(pairs, 0, org), "member")}),
    ),
    "organisations on the user": (
        claims_world.ORGS_ON_USERS,
        lambda pairs, uid, org: (f"users/{uid}", {"orgIds": _ids(pairs, 1, uid)}),
    ),
    "teams that name their organisation": (
        claims_world.layout("teams/{id}", "members", "org"),
        lambda pairs, uid, org: (f"teams/of-{org}", {"org": org, "members": _ids(pairs, 0, org)}),
    ),
}


def play_layout(seed, params, document):
    """ann is a member of w and x from before the first deploy, and never leaves w."""
    pairs = {("ann", "w"), ("ann", "x")}

    def prepare(world):
        for pair in pairs:
            world.firestore.put(*document(pairs, *pair))
        world.auth.users["ann"] = FOREIGN["ann"] | shop_claims("w", "x")

    def join_or_leave(random, data):
        pair = random.choice(USERS), random.choice("xyz")
        pairs.symmetric_difference_update([pair])
        return document(pairs, *pair)

    world, _ = play(seed, fault_rate=0.04, change=join_or_leave, prepare=prepare, **params, **SIGNALS)
    return world, {uid: _ids(pairs, 1, uid) for uid in USERS}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_converges_and_an_earlier_member_never_loses_access(layout):
    for seed in SEEDS[list(LAYOUTS).index(layout) % 3 :: 3]:  # Two layouts play each seed.
        world, orgs = play_layout(seed, *LAYOUTS[layout])
        rightful = {uid: FOREIGN[uid] | (shop_claims(*orgs[uid]) if orgs[uid] else {}) for uid in USERS}
        assert world.auth.users == rightful, f"seed {seed}"
        written = [claims for kind, claims in history(world, "ann") if kind == "write"]
        assert all("w" in claims["customerIds"] for claims in written), f"seed {seed}"


def test_members_and_their_customers_change_at_once_and_claims_and_signals_end_right():
    params = claims_world.layout("teams/{id}", "members", "{id}") | claims_world.CUSTOMERS
    params["SHOP_APPROVED_IF"] = "data.members[uid] == 'approved' && customer.active"

    def change(random, data):
        org = random.choice("xy")
        if random.random() < 0.5:
            return f"orgs/{org}", random.choice([None, {"active": False}, *[{"active": True}] * 3])
        members = {uid: random.choice(["approved", "approved", "left"]) for uid in USERS}
        return f"teams/{org}", {"members": members}

    for seed in SEEDS:
        world, _ = play(seed, fault_rate=0.02, change=change, **params, **SIGNALS)
        data = world.firestore.data
        for uid in USERS:
            active = [org for org in "xy" if data.get(f"orgs/{org}") == {"active": True}]
            orgs = [
                org
                for org in active
                if data.get(f"teams/{org}", {}).get("members", {}).get(uid) == "approved"
            ]
            assert world.auth.users[uid] == FOREIGN[uid] | (shop_claims(*orgs) if orgs else {}), (
                f"seed {seed}"
            )
            assert sorted(world.signalled(uid).get("members", ())) == orgs, f"seed {seed}"
