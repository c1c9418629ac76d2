"""Many changes at once. CLAIMS_QUOTA=10 sets Auth's own pace, and -s prints figures."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import cycle

from firestore_relay.settings.params import CONCURRENCY
from tests.support import events
from tests.support.claims_auth import Quota
from tests.support.claims_world import SHOP_AND_ERP, SIGNALS, permission, shop_claims
from tests.support.documents import put_all
from tests.support.hosting import host

FUNCTION = "on_shop_user_permission_changed"
WRITES_PER_SECOND = int(os.environ.get("CLAIMS_QUOTA", 50))
USERS = 500 if "CLAIMS_QUOTA" in os.environ else 200
INSTANCES = int(os.environ.get("CLAIMS_INSTANCES", 1))
# The queue waits 10 s before its first retry. A higher quota speeds its clock up alike.
FIRST_BACKOFF = 10 * 10 / WRITES_PER_SECOND


def drain(queue, function):
    """Plays the queue of relayClaims, and gives the number of tasks."""

    def deliver(body):
        for retry_count in range(8):
            if function.post(*events.task(body, retry_count)) == 200:
                return
            time.sleep(FIRST_BACKOFF * 2**retry_count)
        raise AssertionError(function.process.output()[-2000:])

    with ThreadPoolExecutor(40) as pool:
        while bodies := [queue.bodies.pop() for _ in range(len(queue.bodies))]:
            list(pool.map(deliver, bodies))
    return len(queue.requests)


def test_a_batch_of_approvals_under_a_quota_fails_no_event_and_holds_up_no_removal(
    db, project, accounts, proxy, queue, change, tmp_path
):
    params = SHOP_AND_ERP | {"CLAIMS_SIGNAL_COLLECTION": "claimsSignals"}
    customers = {f"user-{number}": f"customer-{number % 40}" for number in range(USERS)}
    accounts.create({uid: {"plan": "pro"} for uid in [*customers, "leaver"]})
    approved = {f"customerUsers/{uid}": permission(uid, customer) for uid, customer in customers.items()}
    put_all(db, approved)
    deliveries = [events.write(p, d | {"status": "pending"}, d, project=project) for p, d in approved.items()]

    with ExitStack() as stack, ThreadPoolExecutor(CONCURRENCY * INSTANCES) as pool:
        functions = [stack.enter_context(host(FUNCTION, params, tmp_path)) for _ in range(INSTANCES)]
        worker = stack.enter_context(host("relayClaims", params, tmp_path))
        warm_up = change("customerUsers/leaver", permission("leaver", "a"))
        assert {function.post(*warm_up) for function in functions} == {200}
        deliveries.append(change("customerUsers/leaver", None))  # It waits behind all of the approvals.
        proxy.rule = quota = Quota(WRITES_PER_SECOND)
        began = time.monotonic()
        statuses = pool.map(lambda function, each: function.post(*each), cycle(functions), deliveries)
        while db.document("claimsSignals/leaver").get().get("relayAccess"):
            time.sleep(0.05)
        refused, written_by_then = time.monotonic() - began, quota.calls["writes"]
        assert set(statuses) == {200}
        tasks = drain(queue, worker)
        seconds = time.monotonic() - began

    granted = {uid: {"plan": "pro"} | shop_claims(customer) for uid, customer in customers.items()}
    assert accounts.claims() == granted | {"leaver": {"plan": "pro"}}
    assert written_by_then < USERS - CONCURRENCY and quota.calls["writes"] == USERS + 1
    assert quota.calls.total() <= 4 * USERS
    assert "customer-" not in functions[0].process.output() + worker.process.output()
    per_user = ", ".join(f"{count / USERS:.2f} {kind}" for kind, count in quota.calls.items())
    print(f"\n{quota.calls.total() / USERS:.2f} Auth calls a user: {per_user}")
    print(
        f"The rules refused the leaver after {refused:.1f} s; {tasks} tasks were done after {seconds:.1f} s"
    )


def test_200_changes_at_once_to_one_user_cost_a_handful_of_writes_and_fail_no_event(
    db, project, accounts, proxy, queue, change, tmp_path
):
    accounts.create({"ann": {}})
    proxy.rule = quota = Quota(1000)

    def approve_or_revoke(number):
        status = "revoked" if number // 20 % 2 == 0 else "approved"
        delivery = change(f"customerUsers/{number % 20}", permission("ann", f"c{number % 20:02}", status))
        return pool.submit(functions[number % 2].post, *delivery)

    with ExitStack() as stack, ThreadPoolExecutor(200) as pool:
        functions = [stack.enter_context(host(FUNCTION, SHOP_AND_ERP | SIGNALS, tmp_path)) for _ in range(2)]
        assert {approve_or_revoke(number).result() for number in (20, 21)} == {200}
        quota.calls.clear()
        statuses = [posted.result() for posted in list(map(approve_or_revoke, range(200)))]
        drain(queue, stack.enter_context(host("relayClaims", SHOP_AND_ERP | SIGNALS, tmp_path)))
        messages = [line["message"] for line in functions[0].logs()]

    print(f"\n{dict(quota.calls)}")
    assert set(statuses) == {200}
    assert accounts.claims() == {"ann": shop_claims(*(f"c{number:02}" for number in range(20)))}
    assert messages.count("Refresh tokens revoked") <= messages.count("Claims updated") <= 40
