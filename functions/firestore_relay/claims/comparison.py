"""Compares the claims that Auth holds with what Firestore grants."""

from collections.abc import Iterator, Mapping
from enum import StrEnum
from typing import NamedTuple

from firestore_relay.adapters.auth import Account, CustomClaims
from firestore_relay.claims.batches import batches
from firestore_relay.claims.directory import Directory
from firestore_relay.claims.policy import Access, Policy, same
from firestore_relay.claims.signals import Signals, SignalSummary


class Problem(StrEnum):
    """Names the ways in which a user's claims can be wrong."""

    MISSING = "missing"  # Firestore grants something, and the user has none of our claims.
    STALE = "stale"
    ORPHANED = "orphaned"  # The user has claims of ours, and Firestore grants nothing.
    UNSIGNALLED = "unsignalled"  # The claims are right, but their signal was never sent, or is outdated.


class Mismatch(NamedTuple):
    """Describes a user whose claims are wrong."""

    uid: str
    problem: Problem
    removes_access: bool


def mismatch(policy: Policy, uid: str, current: CustomClaims, wanted: CustomClaims) -> Mismatch | None:
    """Returns how the current claims differ from the wanted ones, or None if they are equal."""
    if same(wanted, current):
        return None
    problem = Problem.STALE if policy.owned(wanted) else Problem.ORPHANED
    removes_access = policy.removes(current, wanted)
    return Mismatch(uid, problem if policy.owned(current) else Problem.MISSING, removes_access)


class UserFacts(NamedTuple):
    """Holds one user's account, access and signal, which together decide whether a sync is due."""

    uid: str
    account: Account
    access: Access
    signal: SignalSummary | None  # None while signals are off.

    @property
    def current(self) -> CustomClaims:
        """Returns the claims that Auth holds."""
        return self.account.claims

    @property
    def rules_agree(self) -> bool:
        """Says whether the signal shows security rules what it should."""
        return not self.signal or self.signal.shows(self.access, self.account.disabled)

    def finding(self, policy: Policy) -> Mismatch | None:
        """Returns what a sync would correct in the claims or the signal, if anything."""
        found = mismatch(policy, self.uid, self.current, policy.wanted(self.current, self.access).claims)
        if not self.signal or (self.rules_agree and self.signal.has_announced(policy.owned(self.current))):
            return found
        found = found or Mismatch(self.uid, Problem.UNSIGNALLED, removes_access=False)
        return found._replace(removes_access=found.removes_access or self.signal.exceeds(self.access))


def look_up(
    directory: Directory, signals: Signals | None, accounts: Mapping[str, Account]
) -> Iterator[UserFacts]:
    """Reads the facts for these accounts from Firestore, in batches."""
    for uids in batches(accounts):
        records = signals.read_all(uids) if signals else {}
        invitations = directory.invitations
        invited = invitations.open_to({uid: accounts[uid] for uid in uids}) if invitations else ()
        for uid, access in directory.access_of(uids, invited).items():
            yield UserFacts(uid, accounts[uid], access, records[uid].summary() if signals else None)
