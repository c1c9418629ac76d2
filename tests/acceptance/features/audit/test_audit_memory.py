"""The audit of many users, all of whom differ. CLAIMS_AUDIT_USERS sets how many, and -s prints the peak."""

import json
import os

from firestore_relay.adapters.firestore.requests import Write
from tests.support.claims_auth import REPLIES, VARIABLE, AuthStandIn
from tests.support.claims_world import SHOP_AND_ERP, SIGNALS, permission, shop_claims
from tests.support.measuring import measure

USERS = int(os.environ.get("CLAIMS_AUDIT_USERS", 1200))


def test_the_audit_pages_through_all_users_within_300_mb(db, configure, serve, tmp_path):
    firestore = configure(**SHOP_AND_ERP, **SIGNALS).firestore("(default)")
    uids = [f"{number:028}" for number in range(USERS)]
    revoked = shop_claims("r" * 20)
    for start in range(0, USERS, 250):
        chunk = uids[start : start + 250]
        firestore.commit(
            [Write(f"customerUsers/{uid}", permission(uid, uid[-20:])) for uid in chunk]
            + [Write(f"claimsSignals/{uid}", {"signalled": json.dumps([revoked])}) for uid in chunk]
        )
    auth = serve(AuthStandIn(dict.fromkeys(uids, revoked)), VARIABLE)
    auth.script.append(REPLIES["quota, bare"])

    report, megabytes, _, seconds = measure(tmp_path, "claims", "audit")

    assert (report["users"], report["stale"], report["without_account"]) == (USERS, USERS, [])
    print(f"\n{USERS:,} users: a peak of {megabytes:.0f} MB, in {seconds:.0f} s")
    assert megabytes < 300
