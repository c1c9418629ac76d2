"""Hands a row that could not be inserted to Cloud Tasks."""

from datetime import UTC, datetime, timedelta
from functools import partial

import msgspec
import tenacity

from firestore_relay.adapters.tasks import MAX_BODY_BYTES, TaskQueue
from firestore_relay.changelog.packed import Packed
from firestore_relay.changelog.partition import parse_instant
from firestore_relay.changelog.rows import EventRows
from firestore_relay.core.errors import TooLargeError
from firestore_relay.export.task_format import Task, task_for
from firestore_relay.settings.model import QUEUE_ATTEMPTS, Buffering, Export


class RowEnqueuer:
    """Enqueues a row or, if that is too large for a task, the path of its backup."""

    def __init__(self, queue: TaskQueue, buffering: Buffering, budget: float) -> None:
        self._budget = budget
        self._queue = queue
        self._attempts = buffering.enqueue_attempts
        self._shortest_wait = timedelta(seconds=buffering.min_backoff_seconds)

    def enqueue(self, export: Export, event_rows: EventRows, backup: str | None) -> None:
        """Sends a task for the row, or raises. `backup` is the path of the row's backup, if it has one."""
        describe = partial(task_for, export.name, str(export.changelog), event_rows, backup)
        try:
            if len(Packed.of(event_rows.entries).json) > MAX_BODY_BYTES:  # This spares decoding the row.
                raise TooLargeError("The row is too large for a task")
            self._send(describe())
        except TooLargeError:
            if backup is None:
                raise
            self._send(describe(with_row=False))

    def enqueue_anew(self, task: Task) -> None:
        """Sends a copy of the task, due after a wait. Raises unless Cloud Tasks takes it.

        The wait is the event's age, so it doubles from one copy to the next. It stays between the shortest
        and the longest wait of the queue's own retries.
        """
        now = datetime.now(UTC)
        age = now - (parse_instant(task.event_time) or now)
        wait = min(max(age, self._shortest_wait), self._shortest_wait * 2 ** (QUEUE_ATTEMPTS - 2))
        self._send(task, at=now + wait)

    def _send(self, task: Task, at: datetime | None = None) -> None:
        tenacity.Retrying(
            retry=tenacity.retry_if_not_exception_type(TooLargeError),
            stop=tenacity.stop_after_attempt(self._attempts) | tenacity.stop_before_delay(self._budget),
            wait=tenacity.wait_random_exponential(multiplier=0.2, min=0.1, max=2),
            reraise=True,
        )(self._queue.enqueue, msgspec.structs.asdict(task), at=at)
