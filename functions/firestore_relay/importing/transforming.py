"""Takes many events' rows through the user's transform, and stops early when that is down."""

import time
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from firestore_relay.changelog.rows import EventRows
from firestore_relay.core.errors import OutageError, RelayError, ServiceError
from firestore_relay.services.needs import HasTransform
from firestore_relay.settings.model import Export

Key = TypeVar("Key")
Transformed = EventRows | RelayError

_AT_ONCE = 8
# Many failures in a row suggest an outage, and so do fewer that took SLOW seconds together.
_MANY, _FEWER, SLOW = 100, 2 * _AT_ONCE, 15


def transformed(
    services: HasTransform, items: Iterable[tuple[Key, Export, EventRows]], *, only_if_slow: bool = False
) -> Iterator[tuple[Key, Export, Transformed]]:
    """Yields the items in order, each with its final rows or with the reason why there are none.

    In an outage it raises OutageError, and does not yield the items that the outage failed. With
    `only_if_slow`, quick failures never count as an outage.
    """
    streak: list[tuple[Key, Export, Transformed]] = []
    canary: tuple[Export, EventRows] | None = None  # A row that passed tells an outage from bad documents.
    since = time.monotonic()
    for key, export, event_rows, outcome in _outcomes(services, items):
        if isinstance(outcome, ServiceError):
            streak.append((key, export, outcome))
            slow = len(streak) >= _FEWER and time.monotonic() - since >= SLOW
            if not slow and len(streak) < _MANY:
                continue
            if (slow or not only_if_slow) and (
                not canary or isinstance(_apply(services, *canary), RelayError)
            ):
                raise OutageError(f"Stopped, since the last {len(streak)} calls all failed. {outcome}")
            yield from streak
        else:
            if event_rows.untransformed and isinstance(outcome, EventRows):
                canary = export, event_rows
            yield from streak
            yield key, export, outcome
        streak, since = [], time.monotonic()
    yield from streak


def _outcomes(
    services: HasTransform, items: Iterable[tuple[Key, Export, EventRows]]
) -> Iterator[tuple[Key, Export, EventRows, Transformed]]:
    line: deque[tuple[Key, Export, EventRows, Future[Transformed] | None]] = deque()

    def next_in_line() -> tuple[Key, Export, EventRows, Transformed]:
        key, export, event_rows, call = line.popleft()
        return key, export, event_rows, call.result() if call else event_rows

    pool = ThreadPoolExecutor(_AT_ONCE)
    try:
        for key, export, event_rows in items:
            call = pool.submit(_apply, services, export, event_rows) if event_rows.untransformed else None
            line.append((key, export, event_rows, call))
            if len(line) > _AT_ONCE:
                yield next_in_line()
        while line:
            yield next_in_line()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _apply(services: HasTransform, export: Export, event_rows: EventRows) -> Transformed:
    if not export.transform_url:
        return RelayError("It awaits a transform, but TRANSFORM_FUNCTION is not set. See --skip-transform")
    try:
        return services.transform(export.transform_url).apply(event_rows)
    except ServiceError as error:
        return error
