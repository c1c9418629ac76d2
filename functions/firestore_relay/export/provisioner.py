"""Creates a missing dataset, table, column or view when an insert runs into the gap."""

import threading
import time
from collections.abc import Callable

from firestore_relay.core.budget import BUDGET
from firestore_relay.core.deadline import Deadline
from firestore_relay.core.errors import describe
from firestore_relay.core.logs import Alert, alert, log

# BigQuery allows five metadata updates per table in ten seconds.
COOL_DOWN = 10
TIMEOUT = BUDGET.provision


class OnDemandProvisioner:
    """Provisions for all of an instance's threads, at most once in COOL_DOWN seconds."""

    def __init__(
        self, provision: Callable[[Deadline], list[str]], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._provision = provision
        self._clock = clock
        self._lock = threading.Lock()
        self._next_run = clock()

    def run(self, deadline: Deadline) -> None:
        """Provisions, or waits for the thread that is doing so. The next insert shows whether it helped."""
        if not self._lock.acquire(timeout=deadline.remaining()):
            return
        try:
            if self._clock() >= self._next_run:
                self._provision_and_log(Deadline(min(TIMEOUT, deadline.remaining())))
                self._next_run = self._clock() + COOL_DOWN
        finally:
            self._lock.release()

    def _provision_and_log(self, deadline: Deadline) -> None:
        try:
            if steps := self._provision(deadline):
                log.info("Provisioned", extra={"steps": steps})
        except Exception as error:
            alert(Alert.PROVISIONING_FAILED, reason=describe(error), fix="firestore-relay provision")
