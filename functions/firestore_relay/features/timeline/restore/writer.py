"""Commits a restore's writes with their record, under preconditions, no faster than Firestore advises."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from firestore_relay.adapters.firestore.channel import InvalidRequestError
from firestore_relay.adapters.firestore.client import Firestore
from firestore_relay.adapters.firestore.requests import Write
from firestore_relay.core.errors import ConflictError, MissingError
from firestore_relay.features.timeline.restore.decisions import Result
from firestore_relay.features.timeline.restore.record import RecordedWrite

# Firestore's 500/50/5 rule: begin at 500 operations a second, and add half every five minutes.
FIRST_RATE, _GROWTH, _STAGE_SECONDS = 500, 1.5, 300


class ErasureBeganError(Exception):
    """An erasure has begun since the writes were decided on, so they have to be decided on again."""


class ErasureWatch(NamedTuple):
    """Holds a write that fails once an erasure has begun, and the database that records erasures."""

    firestore: Firestore
    write: Write

    def require_intact(self) -> None:
        """Raises ErasureBeganError if an erasure has begun."""
        if not self.firestore.get(self.write.path).document:
            raise ErasureBeganError


def writes_per_second(written: int) -> float:
    """Returns the rate after so many writes. It does not go by the clock, so that a pause earns nothing."""
    rate: float = FIRST_RATE
    left: float = written
    while (left := left - rate * _STAGE_SECONDS) >= 0:
        rate *= _GROWTH
    return rate


class PacedWriter:
    """Commits writes at an equal share of its job's pace."""

    def __init__(
        self,
        firestore: Firestore,
        record: Callable[[Sequence[RecordedWrite]], Write],
        watch: ErasureWatch | None,
        writers: int,
        written: int,
    ) -> None:
        self.written = written  # By this writer, in this step and in those before it.
        self._firestore = firestore
        self._record = record
        self._watch = watch
        self._writers = writers
        self._not_before = 0.0

    def commit(self, writes: Sequence[tuple[Write, RecordedWrite]]) -> Iterator[tuple[str, Result]]:
        """Yields the path of each write that was not made, and the reason. The others are made."""
        self.rest()
        began = time.monotonic()
        try:
            record = self._record([recorded for _, recorded in writes])
            self._firestore.commit([*(write for write, _ in writes), record, *self._guard()])
        except (ConflictError, MissingError, InvalidRequestError) as error:
            if self._watch:
                self._watch.require_intact()
            if len(writes) > 1:
                yield from self.commit(writes[: len(writes) // 2])
                yield from self.commit(writes[len(writes) // 2 :])
            else:
                is_refused = isinstance(error, InvalidRequestError)
                yield writes[0][0].path, Result.REFUSED if is_refused else Result.UNSEEN_CHANGE
            return
        share = writes_per_second(self.written * self._writers) / self._writers
        self._not_before = began + len(writes) / share
        self.written += len(writes)

    def rest(self) -> None:
        """Waits until the next commit is due."""
        time.sleep(max(0, self._not_before - time.monotonic()))

    def _guard(self) -> list[Write]:
        """Returns the write that fails the commit if an erasure has begun."""
        if self._watch and self._watch.firestore is self._firestore:
            return [self._watch.write]
        if self._watch:  # No commit spans two databases.
            self._watch.require_intact()
        return []
