"""Works out what all users are granted, with one read for each document."""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

from firestore_relay.adapters.auth import Auth
from firestore_relay.changelog.events import Document
from firestore_relay.claims.comparison import mismatch
from firestore_relay.claims.directory import Directory
from firestore_relay.claims.policy import NOTHING, Access
from firestore_relay.claims.retry import Retry
from firestore_relay.claims.sources.source import GrantSource


class ClaimChanges(NamedTuple):
    """What the settings would do to the claims that users hold now."""

    users: int
    changed: int
    losing: int  # Those of the changed who lose a claim.


class Census:
    """What many documents grant, by user. Each document is read once, however many users it names."""

    def __init__(self, directory: Directory) -> None:
        self.grants: dict[str, list[Access]] = defaultdict(list)
        self.candidates: dict[str, set[str]] = defaultdict(set)  # What the users' lists should hold.
        self.invitations: dict[str, set[str]] = defaultdict(set)  # The unbound ones, by address.
        self._listed = directory.shop if directory.candidates else None
        self._shared: dict[object, object] = {}  # Most users have the same as others, and it is kept once.

    def add(self, source: GrantSource, documents: Iterable[Document]) -> dict[str, str]:
        """Takes in these documents, and gives the flaws of the malformed ones by path."""
        flaws = {}
        for reading in source.read_all(documents):
            if flaw := reading.flaw:
                flaws[reading.path] = flaw
            if reading.address and not reading.uids:
                self.invitations[reading.address].add(reading.path)
            for uid in reading.uids:
                if (grant := reading.grant(uid)) != NOTHING:
                    self.grants[uid].append(Access._make(self._shared.setdefault(p, p) for p in grant))
                if source is self._listed and not reading.address and reading.may_grant(uid):
                    self.candidates[uid].add(reading.path)
        return flaws

    def take(self, uid: str) -> Access:
        """All that a user is granted. Those who are never taken stay in `grants`."""
        return Access.total(self.grants.pop(uid, ()))


def count_changes(directory: Directory, auth: Auth, retry: Retry) -> ClaimChanges:
    """It writes nothing, and costs one read for each document that may grant something."""
    census, policy = Census(directory), directory.policy
    for source in directory.sources:
        census.add(source, directory.scan(source))
    users = changed = losing = 0
    token = None
    while True:
        page, token = retry(partial(auth.page, token))
        users += len(page)
        for uid, (held, *_) in page.items():
            if found := mismatch(policy, uid, held, policy.wanted(held, census.take(uid)).claims):
                changed, losing = changed + 1, losing + found.removes_access
        if token is None:
            return ClaimChanges(users, changed, losing)
