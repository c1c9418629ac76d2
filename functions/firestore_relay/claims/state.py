"""Deletes what the claims keep in Firestore about a user."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from firestore_relay.adapters.firestore.client import Firestore
from firestore_relay.adapters.firestore.requests import Write
from firestore_relay.claims.batches import batches
from firestore_relay.claims.directory import Directory
from firestore_relay.claims.signals import Closed, Signals, retry_conflicts


class Forgotten(NamedTuple):
    """Reports what became of some users' state."""

    deleted: list[tuple[str, str]]  # The uid and the collection of each part.
    kept: set[str]  # The users whose state is still needed.


class ClaimsState:
    """Deletes users' signals, their lists of candidates, and their ties to invitations."""

    def __init__(
        self,
        firestore: Firestore,
        directory: Directory,
        signals: Signals | None,
        with_account: Callable[[Collection[str]], Collection[str]],
    ) -> None:
        self._firestore = firestore
        self._directory = directory
        self._signals = signals
        self._with_account = with_account
        self._stores = [each for each in (signals, directory.candidates, directory.invitations) if each]

    def forget(self, uids: Iterable[str], *, dry_run: bool = False) -> Forgotten:
        """Deletes these users' state, unless they are locked, or have an account and a permission.

        Without their signal the rules would refuse a rightful user, and a lock would be lifted.
        """
        results = [self._forget(some, dry_run) for some in batches(uids)]
        deleted = [part for each in results for part in each.deleted]
        return Forgotten(deleted, {uid for each in results for uid in each.kept})

    @retry_conflicts
    def _forget(self, uids: Sequence[str], dry_run: bool) -> Forgotten:
        # The writes are conditional, so a grant that arrives after the check below makes them fail.
        parts: list[tuple[str, Write]] = [part for store in self._stores for part in store.deletions(uids)]
        kept = self._still_needed({uid for uid, _ in parts})
        parts = [(uid, write) for uid, write in parts if uid not in kept]
        if parts and not dry_run:
            self._firestore.commit(write for _, write in parts)
        return Forgotten([(uid, write.path.rpartition("/")[0]) for uid, write in parts], kept)

    def _still_needed(self, uids: set[str]) -> set[str]:
        records = self._signals.read_all(uids) if self._signals else {}
        permitted = {
            uid
            for document in self._directory.documents_for(uids)
            for uid in uids.intersection(document.uids)
            if document.address or document.may_grant(uid)
        }
        locked = {uid for uid, record in records.items() if record.closed is Closed.LOCKED}
        return locked.union(self._with_account(permitted) if permitted else ())
