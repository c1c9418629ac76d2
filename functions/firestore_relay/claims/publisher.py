"""Lets security rules see a change for many users at once, ahead of the slow writes to Auth."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

from firestore_relay.claims.batches import batches
from firestore_relay.claims.directory import Directory
from firestore_relay.claims.policy import Access
from firestore_relay.claims.signals import Signals, retry_conflicts
from firestore_relay.core.deadline import Deadline
from firestore_relay.core.errors import ConflictError

# A commit holds 10 MiB.
_RIGHTS_AT_ONCE = 20_000
# Each batch waits for five calls, one after another.
_BATCHES_AT_ONCE = 4


class SignalPublisher:
    """Writes users' present access into their signals. Creating a signal is left to a sync."""

    def __init__(self, directory: Directory, signals: Signals | None) -> None:
        self._directory = directory
        self._signals = signals

    def publish(self, uids: Iterable[str], deadline: Deadline) -> None:
        """Returns once no signal of these users holds, or can still get, what Firestore held before."""
        if not (signals := self._signals):
            return
        match list(batches(uids)):
            case [some]:
                self._publish(signals, some, deadline, {})
            case many:
                with ThreadPoolExecutor(_BATCHES_AT_ONCE) as pool:
                    list(pool.map(lambda some: self._publish(signals, some, deadline, {}), many))

    @retry_conflicts
    def _publish(
        self, signals: Signals, uids: Sequence[str], deadline: Deadline, first_seen: dict[str, object]
    ) -> None:
        """Writes one batch of signals, and splits it after a conflict.

        A right signal needs no write once another writer has changed it, since slower writers then fail too.
        """
        deadline.check()
        records = {uid: each for uid, each in signals.read_all(uids).items() if each.version is not None}
        deadline.check()
        access = self._directory.access_of(records) if records else {}
        if invitations := self._directory.invitations:
            signalled = {uid: record.rights for uid, record in records.items() if record.rights}
            for invitation in list(invitations.accepted_but_unbound(signalled, access)):
                (uid,) = invitation.uids
                access[uid] = Access.total([access[uid], invitation.grant(uid)])
        deadline.check()
        changes = [
            (record, access[uid])
            for uid, record in records.items()
            if first_seen.setdefault(uid, record.version) == record.version
            or record.rights != record.rights_for(access[uid])
        ]
        if len(uids) == 1 or sum(len(each.rights()) for each in access.values()) <= _RIGHTS_AT_ONCE:
            try:
                signals.publish_all(changes)
                return
            except ConflictError:
                if len(uids) == 1:
                    raise
        # One user who keeps changing, or has very much access, must not hold up the others.
        for half in (uids[: len(uids) // 2], uids[len(uids) // 2 :]):
            self._publish(signals, half, deadline, first_seen)
