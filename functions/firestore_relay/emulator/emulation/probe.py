"""Watches and steers the Emulator Suite that `emulate` started. probe.cjs is the other end."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from firestore_relay.emulator.emulation.settling import Activity
from firestore_relay.emulator.loopback import call
from firestore_relay.emulator.ports import HOST, reserve_port

SCRIPT = Path(__file__).with_name("probe.cjs")


class Probe:
    """Calls the probe inside one Emulator Suite."""

    def __init__(self) -> None:
        port = reserve_port()
        self._url = f"http://{HOST}:{port}"
        self.environment = {"FIRESTORE_RELAY_PROBE_PORT": str(port)}  # For the process that loads SCRIPT.

    def activity(self) -> Activity:
        """Returns what the functions have done, and what they have left to do."""
        return msgspec.json.decode(call("GET", f"{self._url}/activity"), type=Activity)

    def hurry_retries(self) -> None:
        """Makes the queues that have had a task go through their attempts with hardly a wait."""
        call("PUT", f"{self._url}/hurry")

    def reload(self) -> None:
        """Discovers all functions again, and replaces their running processes."""
        call("PUT", f"{self._url}/reload", timeout=180)

    @contextmanager
    def muted(self) -> Iterator[None]:
        """Drops all events until the block ends, so that no function is called."""
        call("PUT", f"{self._url}/muted")
        try:
            yield
        finally:
            call("DELETE", f"{self._url}/muted")
