"""Interleaves handlers step by step, in an order that depends only on a seed.

Each delivery has a thread, but only one thread runs at a time: it stops before every call to
Firestore or Auth, and the scheduler picks who goes on, and with what fault.
"""

import threading
from queue import SimpleQueue

from firestore_relay.core.errors import RelayError, ThrottledError
from tests.support.claims_world import Crash

_AUTH_STEPS = ("lookup", "write", "written", "revoke")


class _Delivery(threading.Thread):
    def __init__(self, handler, reports):
        super().__init__(daemon=True)
        self.handler = handler
        self.orders = SimpleQueue()
        self.next_step = None
        self.wakes_at = 0
        self.error = None
        self._reports = reports

    def run(self):
        try:
            self.pause("start")
            self.handler()
            self.pause("acknowledge")
        except BaseException as error:
            self.error = error
        self._reports.put(None)

    def pause(self, step):
        self._reports.put(step)
        if fault := self.orders.get():
            raise fault


class Scheduler:
    def __init__(self, random, fault_rate, world):
        self._world = world
        self._random = random
        self._fault_rate = fault_rate
        self._reports = SimpleQueue()
        self._running = []
        self.trace = []  # (step, the name of its fault or None)

    def pause(self, step):
        """Pauses the running delivery until its next turn. It serves as `World.on_step`."""
        threading.current_thread().pause(step)

    def deliver(self, handler):
        delivery = _Delivery(handler, self._reports)
        delivery.start()
        delivery.next_step = self._reports.get()
        self._running.append(delivery)

    def step(self):
        """Lets one delivery take one step. One that fails or crashes is delivered again."""
        if not self._running:
            return
        now = len(self.trace)
        awake = [delivery for delivery in self._running if delivery.wakes_at <= now]
        delivery = self._random.choice(awake or self._running)
        fault = self._fault(delivery.next_step)
        self.trace.append((delivery.next_step, fault and type(fault).__name__))
        delivery.orders.put(fault)
        delivery.next_step = self._reports.get()

        while self._world.queue.bodies:
            self.deliver(self._world.next_task())
        if delivery.next_step is None:
            self._running.remove(delivery)
            if isinstance(delivery.error, Crash | RelayError):
                self.deliver(delivery.handler)
            elif delivery.error:
                raise delivery.error
        # Fair turns would rarely let one handler overtake another, and a write that waits does most harm.
        elif self._random.random() < (0.5 if delivery.next_step == "write" else 0.1):
            delivery.wakes_at = now + self._random.randrange(60)

    def drain(self):
        while self._running:
            assert len(self.trace) < 20_000, "The handlers never come to rest"
            self.step()

    def _fault(self, step):
        if self._random.random() < self._fault_rate:
            return Crash()
        # At "written", this is an error for a write that took effect.
        if step in _AUTH_STEPS and self._random.random() < 2 * self._fault_rate:
            return ThrottledError("QUOTA_EXCEEDED")
        return None
