"""Lets the events that one instance has for one user share a sync.

A sync reads everything afresh, so it does the work of every event that had arrived when it began.
"""

import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

from firestore_relay.claims.directory import Directory
from firestore_relay.claims.publisher import SignalPublisher
from firestore_relay.claims.signals import Signals
from firestore_relay.core.deadline import Deadline

# After a write, the next sync for that user waits, twice as long each time, so that a burst gathers.
_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 2.0


class UserSync(Protocol):
    """Describes what an event needs of ClaimsSync."""

    def sync(self, uid: str, deadline: Deadline, *, urgent: bool = False) -> object:
        """Makes one user's claims right."""


@dataclass
class _UserEvents:
    lock: threading.Lock
    waiting: int = 0
    arrived: int = 0  # How many events have arrived so far.
    served: int = 0  # The events up to this number need no further sync.
    pause: float = 0


class Coalescer:
    """Runs at most one sync for a user at a time, and lets waiting events share the next one."""

    def __init__(self, sync: UserSync) -> None:
        self._sync = sync
        self._lock = threading.Lock()
        self._users: dict[str, _UserEvents] = {}

    def sync(self, uid: str, deadline: Deadline, *, urgent: bool = False) -> None:
        """Returns once a sync that began after this call has finished."""
        with self._lock:
            user = self._users.setdefault(uid, _UserEvents(threading.Lock()))
            user.waiting, user.arrived = user.waiting + 1, user.arrived + 1
            number = user.arrived
        try:
            while not user.lock.acquire(timeout=deadline.remaining()):
                deadline.check()
            try:
                if user.served < number:
                    self._serve(uid, user, deadline, urgent)
            finally:
                user.lock.release()
        finally:
            with self._lock:
                user.waiting -= 1
                if not user.waiting:
                    del self._users[uid]

    def _serve(self, uid: str, user: _UserEvents, deadline: Deadline, urgent: bool) -> None:
        time.sleep(user.pause)
        arrived = user.arrived
        changed = self._sync.sync(uid, deadline, urgent=urgent)
        user.served = arrived
        user.pause = min(max(_FIRST_PAUSE, 2 * user.pause), _LONGEST_PAUSE) if changed else 0


class CoalescingPublisher(SignalPublisher):
    """Lets the events for one user share a write of that user's signal."""

    def __init__(self, directory: Directory, signals: Signals | None) -> None:
        super().__init__(directory, signals)
        self._coalescer = Coalescer(self)

    def publish(self, uids: Iterable[str], deadline: Deadline) -> None:
        """Writes one user's signal together with their other events, or many users' signals at once."""
        match list(uids):
            case [uid]:
                self._coalescer.sync(uid, deadline)
            case many:
                super().publish(many, deadline)

    def sync(self, uid: str, deadline: Deadline, *, urgent: bool = False) -> None:
        """Writes the signal for the Coalescer. It reports no change, so a removal never waits out a pause."""
        super().publish([uid], deadline)
