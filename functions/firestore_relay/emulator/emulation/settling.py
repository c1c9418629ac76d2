"""Waits until the emulated functions have nothing left to do."""

import threading
import time
from contextlib import AbstractContextManager
from typing import Protocol

import msgspec

from firestore_relay.core.errors import RelayError
from firestore_relay.emulator.loopback import call

MARKER_TRIGGER = "firestore-relay-marker"
# A database of its own keeps the marker out of the user's data, and away from the user's triggers.
_MARKER_DATABASE = "firestore-relay-markers"
_POLL_SECONDS = 0.02


class Activity(msgspec.Struct, frozen=True):
    """Holds the state of the Functions emulator and of its queues."""

    calls: int  # Counts the calls of all functions since the start.
    markers: int  # Counts the marker document's events that have arrived.
    pending: list[str]  # Describes each call that is waiting or running, and each queue that has a task.


class Suite(Protocol):
    """Watches a running Emulator Suite.

    `Probe` is exact, but must be loaded when the CLI starts. `LoggedSuite` serves where the user started it.
    """

    def activity(self) -> Activity: ...

    def muted(self) -> AbstractContextManager[None]:
        """Keeps events from the functions until the block ends, where that is possible."""


class Settler:
    """Tells when every event and task is done, those that they caused included.

    The Firestore emulator sends all its events from one thread, in order. So when the event of a write to a
    marker document arrives, each earlier one has. If nothing ran meanwhile, nothing is left to run.
    """

    def __init__(self, suite: Suite, firestore_host: str, project: str) -> None:
        self._suite = suite
        self._one_at_a_time = threading.Lock()
        self._markers_sent = 0
        database = f"projects/{project}/databases/{_MARKER_DATABASE}"
        self._marker = f"http://{firestore_host}/v1/{database}/documents/markers/marker"
        trigger = {
            "eventType": "google.cloud.firestore.document.v1.written",
            "database": _MARKER_DATABASE,
            "namespace": "(default)",
            "document": {"value": "markers/{id}", "matchType": "PATH_PATTERN"},
        }
        triggers = f"http://{firestore_host}/emulator/v1/projects/{project}/eventarcTrigger"
        call("POST", f"{triggers}?eventarcTriggerId={MARKER_TRIGGER}", trigger)

    def settle(self, timeout: float) -> Activity:
        """Returns the suite's state once nothing is pending. Raises if that takes over `timeout` seconds."""
        end = time.monotonic() + timeout

        def watch() -> Activity:
            time.sleep(_POLL_SECONDS)
            activity = self._suite.activity()
            if time.monotonic() > end:
                busy = ", ".join(activity.pending[:5]) or "events keep coming"
                raise RelayError(f"The emulators have not settled after {timeout:g} s. Pending: {busy}.")
            return activity

        with self._one_at_a_time:
            while True:
                if (before := watch()).pending:
                    continue
                call("PATCH", self._marker, {"fields": {"n": {"integerValue": self._markers_sent}}})
                self._markers_sent += 1
                while (after := watch()).markers < self._markers_sent:
                    pass
                if after.calls == before.calls and not after.pending:
                    return after
