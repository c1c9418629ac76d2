"""Plays Cloud Tasks, and the passing of time, for the first run."""

import json
from datetime import timedelta

import msgspec

from firestore_relay.upkeep.first_run.record import ENTRY, TRIGGER_WAIT, FirstRun
from firestore_relay.upkeep.first_run.task import HOOK_BODY

HOOK = json.dumps(HOOK_BODY).encode()


def let_time_pass(services, time=TRIGGER_WAIT + timedelta(seconds=1)):
    """Moves the times at which the first run waits, or finds itself failing or stalled, into the past."""
    store = services.status_store()
    record = FirstRun.read(store.read())
    record.at -= time
    for progress in record.subjects.values():
        for field in ("began", "failing_since", "rows_asked"):
            if getattr(progress, field) and (field != "began" or progress.phase == "waiting"):
                setattr(progress, field, getattr(progress, field) - time)
    store.post(ENTRY, **msgspec.to_builtins(record))


def drain(queue, deliver):
    """Delivers the waiting tasks and all that follow from them, whenever they would be due."""
    for _ in range(100):
        if not queue.bodies:
            return
        assert deliver(queue.bodies.pop(0))
    raise AssertionError(f"The tasks do not end: {queue.bodies}")
