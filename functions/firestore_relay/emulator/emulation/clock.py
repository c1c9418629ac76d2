"""Stands in for Cloud Scheduler: the Emulator Suite never fires a scheduled function."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from firestore_relay.core.errors import RelayError
from firestore_relay.emulator.emulation.control import Control


@contextmanager
def ticking(control: Control) -> Iterator[None]:
    """Runs upkeep now, and then on the schedule that the params have at the time, until the block ends."""
    ended = threading.Event()

    def tick() -> None:
        with suppress(RelayError):  # A failed run shows in the function's log, and the next one comes.
            control.run_upkeep()

    def keep_ticking() -> None:
        since = datetime.now(UTC)
        while not ended.wait(1):
            now, schedule = datetime.now(UTC), control.settings.upkeep.schedule
            if schedule and schedule.next_after(since) <= now:
                since = now
                tick()

    tick()
    threading.Thread(target=keep_ticking, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
