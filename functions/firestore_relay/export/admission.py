"""Bounds the memory that an instance's rows take, whatever the documents are.

A row can be seven times its document, and many times that while it is decoded. So large ones are built
one at a time, kept as UTF-8, and wait for room before the next is built. Python runs on one core anyway.
"""

import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from firestore_relay.changelog.packed import Packed
from firestore_relay.changelog.rows import EventRows
from firestore_relay.core.budget import BUDGET, Budget
from firestore_relay.core.gate import Gate, waiting

SMALL = 32 << 10
_ROOM, _RESERVE = 310 << 20, 40 << 20
# A backup or a task of up to this size is written from Python strings, and copied several times.
_PLAIN = 1_000_000
_SHORT_INTERVAL, _USUAL_INTERVAL = 0.0002, sys.getswitchinterval()


class Admitted(NamedTuple):
    """Holds a large event's rows, once there is memory for them."""

    event_rows: EventRows | None
    is_late: bool  # Memory is scarce if they are late, so they go to the queue and do not wait for BigQuery.


class RowAdmission:
    """Builds large rows one at a time, and holds back the next while too many bytes are in flight."""

    def __init__(self, budget: Budget = BUDGET) -> None:
        self._budget = budget
        self._building = Gate(1)
        self._room = Gate(_ROOM, _RESERVE)

    @contextmanager
    def admit(self, build: Callable[[], EventRows | None]) -> Iterator[Admitted]:
        """Holds a large event's rows. Raises OverloadedError if there is no room for them in time."""
        with waiting(self._budget) as wait, ExitStack() as stack:
            with self._building.holding(1, wait), _short_switch_interval():
                if event_rows := _without_collector(build):
                    packed = Packed.of(event_rows.entries)
                    event_rows = event_rows._replace(entries=packed)
                    size = len(packed.json)
                    stack.enter_context(self._room.holding(3 * size + 5 * min(size, _PLAIN), wait))
            yield Admitted(event_rows, wait.is_late)


def _without_collector(build: Callable[[], EventRows | None]) -> EventRows | None:
    """Builds the rows with the garbage collector off.

    Decoding makes many objects and no cycle. Searching them for one takes 5% of an event of 500 KB.
    """
    gc.disable()
    try:
        return build()
    finally:
        gc.enable()


@contextmanager
def _short_switch_interval() -> Iterator[None]:
    """Makes threads take turns more often, so that decoding a large document does not starve the others.

    A thread that returns from a system call waits for the interpreter lock, by default for 5 ms. Accepting a
    connection takes many such calls, and an import takes thousands.
    """
    sys.setswitchinterval(_SHORT_INTERVAL)
    try:
        yield
    finally:
        sys.setswitchinterval(_USUAL_INTERVAL)
