"""Once an instance has met Auth's quota, it starts users one by one, at a rate that adapts to that quota.

The rate rises with each write that passes and falls with each refusal, so instances share the quota
without knowing of each other. Until the first refusal, and after a quiet spell, nobody waits.
"""

import heapq
import itertools
import threading
import time

from firestore_relay.core.deadline import Deadline
from firestore_relay.core.errors import ThrottledError

# The rates are in writes a second. Auth allows about 10.
_FIRST_RATE, _LEAST_RATE, _FREE_RATE = 4.0, 0.5, 500.0
_QUIET_SECONDS = 10
_URGENT, _REFUSED, _ORDINARY = range(3)  # The ranks in which syncs start.


class Pacer:
    """Spaces out the syncs of one instance while Auth is over its quota."""

    def __init__(self) -> None:
        self.rate: float | None = None
        self._exploring = False  # Until a paced write is refused, the rate rises quickly.
        self._last_start = 0.0
        self._waiting: list[tuple[int, int]] = []
        self._numbers = itertools.count()
        self._changed = threading.Condition()

    def wait(self, rank: int, deadline: Deadline) -> bool:
        """Blocks until a sync may start, lower ranks first. Says whether the pace was in force."""
        with self._changed:
            if not self._waiting and time.monotonic() - self._last_start > _QUIET_SECONDS:
                self.rate = None
            if self.rate is None:
                return False
            heapq.heappush(self._waiting, place := (rank, next(self._numbers)))
            try:
                while self.rate:
                    due = self._last_start + 1 / self.rate - time.monotonic()
                    if self._waiting[0] == place and due <= 0:
                        break
                    deadline.check()
                    self._changed.wait(min(due if self._waiting[0] == place else 1, deadline.remaining()))
                self._last_start = time.monotonic()
                return True
            finally:
                self._waiting.remove(place)
                heapq.heapify(self._waiting)
                self._changed.notify_all()

    def refused(self, *, paced: bool) -> None:
        """Begins or slows the pace, after Auth has refused a call."""
        with self._changed:
            if self.rate is None:
                self.rate, self._exploring, self._last_start = _FIRST_RATE, True, time.monotonic()
            elif paced:  # The others were under way before the pace was set, and say nothing about it.
                self.rate, self._exploring = max(_LEAST_RATE, self.rate * 0.95), False

    def passed(self, *, wrote: bool) -> None:
        """Quickens the pace, after a paced sync has ended without a refusal."""
        with self._changed:
            if self.rate and not wrote:
                self._last_start -= 1 / self.rate  # That start used nothing of the quota.
            elif self.rate:
                rate = self.rate * 1.05 if self._exploring else self.rate * 1.005 + 0.01
                self.rate = rate if rate < _FREE_RATE else None
            self._changed.notify_all()


class QuotaSlot:
    """Keeps one user's place among the waiting syncs. Each pass enters it, and a refused user moves up."""

    def __init__(self, pacer: Pacer, deadline: Deadline, urgent: bool) -> None:
        self._pacer = pacer
        self._deadline = deadline
        self._rank = _URGENT if urgent else _ORDINARY
        self._paced = self._wrote = False

    def __enter__(self) -> None:
        self._paced, self._wrote = self._pacer.wait(self._rank, self._deadline), False

    def may_write(self) -> bool:
        """Says whether to write. If others have met the quota since this pass began, Auth would refuse."""
        self._wrote = self._paced or self._rank == _URGENT or self._pacer.rate is None
        return self._wrote

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, ThrottledError):
            self._pacer.refused(paced=self._paced)
            self._rank = min(self._rank, _REFUSED)
        elif self._paced:
            self._pacer.passed(wrote=self._wrote)
