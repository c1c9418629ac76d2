"""How soon the rules refuse a removed user, while a batch of approvals waits for Auth's quota.

One instance takes all events, 80 at once. Pub/Sub keeps no order, so a removal takes the next place that
comes free. It would slow all of them after a failure, so the benchmark allows none.
"""

import os
import threading
import time
from collections import Counter
from contextlib import ExitStack, suppress
from itertools import count
from queue import PriorityQueue
from statistics import median

import grpc
import urllib3

from firestore_relay.adapters.firestore.requests import Write
from firestore_relay.project.setup.database import rules as relay_rules
from firestore_relay.settings.params import CONCURRENCY
from tests.bench import report
from tests.bench.emulated import ManyAccounts, commit_all, empty_project, running_emulators, standing_in
from tests.support import events, hosting
from tests.support.claims_auth import VARIABLE, Quota
from tests.support.claims_world import SHOP_AND_ERP, SIGNALS, permission, shop_claims
from tests.support.grpc_proxy import firestore_proxy
from tests.support.permission_index import PermissionIndex
from tests.support.rules import Rules
from tests.support.stand_ins import Queue

APPROVALS = int(os.environ.get("BENCH_APPROVALS", "10000"))
REMOVALS = 5  # In each of the two phases.
MAX_SECONDS = 5
_WRITES_PER_SECOND = 10
_TASKS_AT_ONCE = 40  # As the queue of relayClaims is deployed.
_RULES = """
rules_version = '2';
service cloud.firestore {
  match /databases/{database}/documents {
    %s
    match /customers/{id} { allow get: if relayIsMember(id); }
  }
}
"""


class _Subscription:
    """Pushes events to a function, and counts its answers."""

    def __init__(self, function):
        self.statuses = Counter()
        self._function, self._waiting, self._numbers = function, PriorityQueue(), count()
        self._counting = threading.Lock()
        for _ in range(CONCURRENCY):
            threading.Thread(target=self._push, daemon=True).start()

    def publish(self, delivery, *, next_up=False):
        self._waiting.put((not next_up, next(self._numbers), delivery))

    def wait_for(self, answers):
        while self.statuses.total() < answers:
            time.sleep(0.1)

    def _push(self):
        while True:
            delivery, status = self._waiting.get()[2], "no answer"
            with suppress(urllib3.exceptions.HTTPError):
                status = self._function.post(*delivery)
            with self._counting:
                self.statuses[status] += 1


def main():
    approved = {f"user-{n}": permission(f"user-{n}", f"customer-{n % 400}") for n in range(APPROVALS)}
    leavers = {f"leaver-{n}": permission(f"leaver-{n}", "acme") for n in range(2 * REMOVALS)}
    with ExitStack() as stack:
        auth = ManyAccounts({uid: {} for uid in approved | leavers})
        stack.enter_context(running_emulators())
        services, folder = stack.enter_context(empty_project(SHOP_AND_ERP | SIGNALS))
        stack.enter_context(standing_in(auth, VARIABLE))
        queue = stack.enter_context(standing_in(Queue(), "CLOUD_TASKS_EMULATOR_HOST"))
        emulator = os.environ["FIRESTORE_EMULATOR_HOST"]
        indexed = stack.enter_context(firestore_proxy(emulator))
        paths = ((uid, f"customerUsers/{uid}") for uid in approved | leavers)
        indexed.answers = PermissionIndex(stack.enter_context(grpc.insecure_channel(emulator)), paths)
        trigger, worker = (
            stack.enter_context(hosting.host(name, {"FIRESTORE_EMULATOR_HOST": indexed.host}, folder))
            for name in ("on_shop_user_permission_changed", "relayClaims")
        )
        project, subscription = services.settings.project, _Subscription(trigger)
        rules = Rules(os.environ, project, _RULES % relay_rules(services.settings))
        commit_all(services, (Write(f"customerUsers/{u}", each) for u, each in (approved | leavers).items()))

        def event(uid, before, after):
            return events.write(f"customerUsers/{uid}", before, after, project=project)

        def remove():
            """Deletes a permission, and returns the seconds until its user's old token is refused."""
            uid, before = leavers.popitem()
            request = uid, shop_claims("acme"), "GET", "customers/acme"
            assert rules.allow(*request)
            began = time.monotonic()
            commit_all(services, [Write(f"customerUsers/{uid}", None)])
            subscription.publish(event(uid, before, None), next_up=True)
            while rules.allow(*request):
                assert time.monotonic() - began < 120, trigger.process.output()[-2000:]
                time.sleep(0.05)
            return time.monotonic() - began

        for uid, each in leavers.items():
            assert trigger.post(*event(uid, None, each)) == 200
        auth.rule = quota = Quota(_WRITES_PER_SECOND)
        ended = threading.Event()
        for _ in range(_TASKS_AT_ONCE):
            threading.Thread(target=_dispatch, args=(queue, worker, ended), daemon=True).start()
        for delivery in [event(uid, each | {"status": "pending"}, each) for uid, each in approved.items()]:
            subscription.publish(delivery)

        arriving, arrived = [], []
        for number in range(REMOVALS):
            subscription.wait_for(APPROVALS * (2 * number + 1) // (2 * REMOVALS))
            arriving.append(remove())
        subscription.wait_for(APPROVALS + REMOVALS)
        for _ in range(REMOVALS):
            time.sleep(1)
            arrived.append(remove())
        left, load = APPROVALS - quota.calls["writes"], os.getloadavg()[0]
        subscription.wait_for(APPROVALS + 2 * REMOVALS)
        ended.set()
        for function in (trigger, worker):
            function.kill()

    print(f"{APPROVALS:,} approvals, on {report.hardware()} at a load of {load:.0f}.")
    print(f"After the last removal, at least {left:,} of them were still waiting.\n")
    rows = [
        [title, f"**{median(seconds):.2f} s** ({min(seconds):.2f} to {max(seconds):.2f})"]
        for title, seconds in (("While they arrive", arriving), ("While they wait in the queue", arrived))
    ]
    print(report.table([f"{REMOVALS} removals", "Until the rules refuse"], rows))
    assert set(subscription.statuses) == {200}, subscription.statuses
    assert left > 0 and quota.calls["refused writes"], "No approval was waiting for the quota"
    assert max(arriving + arrived) <= MAX_SECONDS


def _dispatch(queue, worker, ended):
    """Plays one of the queue's dispatches. A task that fails goes to the end of the queue."""
    while not ended.wait(1):
        with suppress(IndexError, urllib3.exceptions.HTTPError):
            body = queue.bodies.pop(0)
            if worker.post(*events.task(body)) != 200:
                queue.bodies.append(body)
