"""Lets threads through in the order of their arrival, while what they hold stays under a limit."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from firestore_relay.core.budget import Budget
from firestore_relay.core.deadline import Deadline
from firestore_relay.core.errors import OverloadedError

BUSY = "This instance is busy with large documents"


class Wait(NamedTuple):
    """Limits how long one request waits, at all of its gates together."""

    late: Deadline  # From then on it may use a gate's reserve, and must give that back soon.
    refused: Deadline

    @property
    def is_late(self) -> bool:
        """Says whether the request has waited so long that it may be holding a reserve."""
        return not self.late.remaining()


_present_wait: ContextVar[Wait | None] = ContextVar("wait", default=None)


@contextmanager
def waiting(budget: Budget) -> Iterator[Wait]:
    """Starts the present request's wait, or goes on with the one that an outer gate started."""
    wait = _present_wait.get() or Wait(Deadline(budget.admission / 3), Deadline(budget.admission))
    token = _present_wait.set(wait)
    try:
        yield wait
    finally:
        _present_wait.reset(token)


class Gate:
    """Works as a first-in, first-out semaphore whose holders take different amounts.

    Late requests get in beyond the capacity, until they hold the `reserve` between them.
    """

    def __init__(self, capacity: int, reserve: int = 0) -> None:
        self._capacity = self._free = capacity
        self._reserve = reserve
        self._line: deque[object] = deque()
        self._changed = threading.Condition()

    @contextmanager
    def holding(self, amount: int, wait: Wait) -> Iterator[None]:
        """Holds the amount, or all of the capacity. Raises OverloadedError if the wait runs out."""
        amount, place = min(amount, self._capacity), object()
        with self._changed:
            self._line.append(place)
            admitted = self._changed.wait_for(
                lambda: self._line[0] is place and self._free >= amount, wait.late.remaining()
            ) or self._changed.wait_for(
                lambda: self._line[0] is place and self._free + self._reserve > 0, wait.refused.remaining()
            )
            self._line.remove(place)
            self._changed.notify_all()
            if not admitted:
                raise OverloadedError(BUSY)
            self._free -= amount
        try:
            yield
        finally:
            with self._changed:
                self._free += amount
                self._changed.notify_all()
