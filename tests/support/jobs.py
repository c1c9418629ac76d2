"""Plays Cloud Tasks for the jobs' queue, in this process."""

import threading
from contextlib import contextmanager

from firestore_relay.features.backfill.plan import BackfillOptions, BackfillPlan
from firestore_relay.settings.upkeep import JOB_ATTEMPTS


def start_backfill(services):
    return services.jobs().start(BackfillPlan(services), ["default"], BackfillOptions())


class Dispatcher:
    """`queue` is the stand-in that the tasks were sent to."""

    def __init__(self, services, queue):
        self._services = services
        self._queue = queue

    def deliver(self, body):
        return any(self._services.jobs().handle(body, attempt) for attempt in range(JOB_ATTEMPTS))

    def wave(self):
        """Delivers all tasks that wait now, and says how many there were."""
        bodies = [self._queue.bodies.pop(0) for _ in range(len(self._queue.bodies))]
        for body in bodies:
            self.deliver(body)
        return len(bodies)

    def drain(self):
        """Runs the queued tasks wave by wave, and returns the size of each wave."""
        return list(iter(self.wave, 0))

    @contextmanager
    def in_background(self):
        done = threading.Event()

        def work():
            while not done.wait(0.02):
                self.wave()

        thread = threading.Thread(target=work)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
