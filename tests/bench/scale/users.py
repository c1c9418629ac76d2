"""The commands that work on claims, for users who each have a permission, claims and a signal."""

from firestore_relay.adapters.firestore.requests import Write
from firestore_relay.claims.signals import SignalRecord
from tests.bench.emulated import ManyAccounts, commit_all, patiently, portions, standing_in
from tests.bench.scale.scenario import Input, Scenario
from tests.support.claims_auth import VARIABLE
from tests.support.claims_world import SHOP_AND_ERP, SIGNALS, permission, shop_claims


class Users(Scenario):
    params = SHOP_AND_ERP | SIGNALS | {"STATE_COLLECTION": "relayState"}

    def run(self):
        # A hundredth of the users belong to one customer. The other customers have five each.
        numbers = range(self.scaled(10_000))
        customers = {f"{n:028}": f"{n // 5:020}" if n % 100 else "acme" for n in numbers}
        claims = {uid: shop_claims(customer) for uid, customer in customers.items()}
        stale = dict.fromkeys(list(customers)[1::2000], shop_claims("former"))
        self._fill(customers, claims)
        with standing_in(ManyAccounts(claims | stale | {"ann": {}, "ben": {}}), VARIABLE):
            self._all_users(len(customers), len(stale))
            self._one_user()

    def _fill(self, customers, claims):
        writes = (Write(f"customerUsers/{uid}", permission(uid, each)) for uid, each in customers.items())
        commit_all(self.services, writes)
        directory = self.services.directory()
        for permissions in portions(map(directory.shop.read, directory.scan(directory.shop))):
            grants = [(uid, each.grant(uid)) for each in permissions for uid in each.uids]
            signals = [(SignalRecord(uid, [claims[uid]]), access) for uid, access in grants]
            patiently(self.services.signals().publish_all, signals)

    def _all_users(self, count, stale):
        users = Input(f"{count:,} users", ("accounts=", "documents=customerUsers", "documents=claimsSignals"))
        found = {each["check"]: each for each in self.command("doctor", users)["findings"]}
        assert found["claims"]["status"] != "not checked", found
        found = self.command("claims audit --repair", users, "--rate", "1000")
        assert (found["stale"], found["repaired"], found["unsignalled"]) == (stale, stale, 0), found

        uids = [f"{n:028}" for n in range(0, count, 100)]
        members = Input(f"{len(uids):,} members", (f"account={uids[0]}", f"document=customerUsers/{uids[0]}"))
        assert len(self.command("claims who", members, "acme")["users"]) == len(uids)

    def _one_user(self):
        customers = [f"customer-{n}" for n in range(3 * self.times)]
        granted = [(uid, customer) for uid in ("ann", "ben") for customer in customers]
        commit_all(self.services, (Write(f"customerUsers/{u}-{c}", permission(u, c)) for u, c in granted))
        user = Input(f"A user of {len(customers)} customers", ("account=ann", "document=customerUsers/ann"))

        assert "ann" in str(self.command("claims sync", user, "ann"))
        assert self.method("sync_user", user, "ben") is True
        assert customers[-1] in str(self.command("claims explain", user, "ann"))
        assert self.method("access", user, "ann", then=f".is_member({customers[-1]!r})") is True
        assert self.command("claims lock", user, "ann")["locked"]
        assert not self.command("claims unlock", user, "ann")["locked"]
        assert self.method("lock_user", user, "ben", then=".locked") is True
        assert self.method("unlock_user", user, "ben", then=".locked") is False
