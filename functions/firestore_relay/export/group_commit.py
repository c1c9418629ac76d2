"""Lets concurrent events share insertAll requests.

No timer gathers rows: they gather only while a request is in flight, and the first in line then
sends them all. Every caller waits for the outcome of its own rows.
"""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from queue import Empty, SimpleQueue
from typing import cast

from firestore_relay.adapters.insert_all import Encoded
from firestore_relay.core.budget import BUDGET
from firestore_relay.core.deadline import Deadline
from firestore_relay.core.errors import ServiceError, describe

Send = Callable[[Sequence[Encoded], float], Sequence[ServiceError | None]]

REQUEST_TIMEOUT = BUDGET.insert_request
# BigQuery recommends 500 rows a request, and refuses more than 10 MB.
MAX_ROWS = 500
MAX_BYTES = 2_000_000
# A larger row gains little from company, and its slow request would hold up the small rows in it.
LARGEST_SHARED = 100_000
# A row waits for this many seconds behind a slow request, and then goes out beside it.
PATIENCE = 1.0


class _Ticket:
    __slots__ = ("in_line", "outcome", "rows", "size", "unit", "wakeup")

    def __init__(self, unit: Encoded) -> None:
        self.unit = unit
        self.rows, self.size = unit.rows, len(unit.request)
        self.in_line = True
        self.outcome: list[ServiceError | None] = []  # It is empty until BigQuery has answered.
        self.wakeup: SimpleQueue[None] = SimpleQueue()

    def wait(self, seconds: float) -> bool:
        """Waits to be woken, and says whether that happened in time."""
        try:
            self.wakeup.get(timeout=seconds)
        except Empty:
            return False
        return True


class GroupCommit:
    """Lets the events that arrive together share one insert request."""

    def __init__(self, send: Send, patience: float = PATIENCE) -> None:
        self._send = send
        self._patience = patience
        self._lock = threading.Lock()
        self._line: deque[_Ticket] = deque()
        self._waiting_bytes = 0
        self._in_flight = 0

    def insert(self, unit: Encoded, deadline: Deadline) -> None:
        """Returns once BigQuery has accepted the unit, and raises otherwise."""
        ticket, impatient = _Ticket(unit), False
        if ticket.size > LARGEST_SHARED:
            return self.insert_alone(unit, deadline)
        with self._lock:
            self._line.append(ticket)
            self._waiting_bytes += ticket.size
        while not ticket.outcome:
            if batch := self._take_turn(ticket, impatient):
                self._lead(batch, deadline)
            elif not ticket.wait(self._patience):
                impatient = True
                if not ticket.in_line and not ticket.outcome:
                    deadline.check()
        return _raise_if_failed(ticket.outcome)

    def insert_alone(self, unit: Encoded, deadline: Deadline) -> None:
        """Sends the unit at once, in a request of its own, and raises unless BigQuery accepts it."""
        _raise_if_failed(list(self._send([unit], deadline.timeout(REQUEST_TIMEOUT))))

    def _take_turn(self, ticket: _Ticket, impatient: bool) -> list[_Ticket]:
        """Returns the batch that the ticket's thread is to send now, which may be empty."""
        with self._lock:
            # Once a full request is waiting, holding it back would only cap the throughput.
            may_go = not self._in_flight or impatient or self._waiting_bytes >= MAX_BYTES
            if not (ticket.in_line and may_go):
                return []
            self._line.remove(ticket)
            batch, size, rows = [ticket], ticket.size, ticket.rows
            while self._line:
                size, rows = size + self._line[0].size, rows + self._line[0].rows
                if size > MAX_BYTES or rows > MAX_ROWS:
                    break
                batch.append(self._line.popleft())
            for member in batch:
                member.in_line = False
                self._waiting_bytes -= member.size
            self._in_flight += 1
            return batch

    def _lead(self, batch: list[_Ticket], deadline: Deadline) -> None:
        try:
            outcomes = self._send([ticket.unit for ticket in batch], deadline.timeout(REQUEST_TIMEOUT))
        except Exception as error:  # Whatever went wrong, the others must not be left waiting.
            outcomes = [ServiceError(describe(error)) for _ in batch]
        with self._lock:
            self._in_flight -= 1
            if self._line:
                self._line[0].wakeup.put(None)
        for ticket, outcome in zip(batch, outcomes, strict=True):
            ticket.outcome.append(outcome)
            ticket.wakeup.put(None)


def _raise_if_failed(outcome: list[ServiceError | None]) -> None:
    # An error that a frame of its own traceback still refers to forms a cycle, which would keep the
    # event's megabytes alive until the next collection. So it leaves the list, and gets no name.
    if outcome[0]:
        raise cast(ServiceError, outcome.pop())
