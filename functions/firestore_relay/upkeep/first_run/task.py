"""Moves the first run on, task by task. A deploy's lifecycle hook sends the first, and each sends the next.

Upkeep sends one whenever work is left, so any of them can be lost.
"""

from datetime import UTC, datetime, timedelta

import msgspec

from firestore_relay.core.errors import RelayError, describe
from firestore_relay.core.logs import log, trace_of
from firestore_relay.jobs.scheduling import UpkeepRun
from firestore_relay.services import Services
from firestore_relay.settings.model import JOBS_FUNCTION
from firestore_relay.upkeep.first_run import steps
from firestore_relay.upkeep.first_run.receipts import drop_former_receipts
from firestore_relay.upkeep.first_run.record import (
    ENTRY,
    TRIGGER_WAIT,
    FirstRun,
    Progress,
    Subject,
    subjects_of,
)

HOOK_BODY = {"data": {ENTRY: "deployed"}}
_NEXT_STEP = {ENTRY: "next"}
# This long after a deploy, tasks stop sending the next one, and upkeep alone sends them.
_FOLLOWED_FOR = timedelta(days=1)


def is_first_run_task(body: bytes) -> bool:
    """Says whether a task of the jobs' queue is the first run's. The others are steps of jobs."""
    return _decoded(body) in (HOOK_BODY, {"data": _NEXT_STEP})


def handle_task(services: Services, body: bytes) -> None:
    """Moves every subject on as far as it can go, and sends the next task unless all are live."""
    store, subjects = services.status_store(), subjects_of(services)
    run = UpkeepRun(store, services.jobs())
    record = FirstRun.read(run.before)
    record.follow_deploy(subjects, by_hook=_decoded(body) == HOOK_BODY)

    def store_record() -> None:
        record.at = datetime.now(UTC)
        store.post(ENTRY, **msgspec.to_builtins(record))

    store_record()
    drop_former_receipts(services)
    for subject in subjects:
        progress = record.subjects[subject.key]
        if run.deadline.remaining() and _has_work(subject, progress):
            _advance(services, run, subject, progress)
            if FirstRun.read(store.read()).deployed != record.deployed:
                return  # A later deploy's task has taken over meanwhile.
            store_record()
    if (due := _next_due(record)) and record.deployed and due - record.deployed < _FOLLOWED_FOR:
        # Tasks for one time share a name, so that the chains of several deploys and runs of upkeep join.
        services.task_queue(JOBS_FUNCTION).enqueue(
            _NEXT_STEP, at=due, name=f"first-run-{int(due.timestamp())}"
        )


def keep_going(services: Services, run: UpkeepRun) -> None:
    """Sends a task if work is left, as it is after a deploy whose hook was skipped or lost."""
    record = FirstRun.read(run.before)
    if any(_has_work(subject, record.progress(subject)) for subject in subjects_of(services)):
        services.task_queue(JOBS_FUNCTION).enqueue(_NEXT_STEP)


def awaits_import(services: Services, run: UpkeepRun, name: str) -> bool:
    """Says whether the first run is yet to read all of a subject, so that a check now would do that twice."""
    record = FirstRun.read(run.before)
    found = [record.progress(subject) for subject in subjects_of(services) if subject.name == name]
    return any(not each or not (each.imported or each.error) for each in found)


def _has_work(subject: Subject, progress: Progress | None) -> bool:
    return not progress or progress.phase != "live" or steps.is_time_to_look_for_rows(subject, progress)


def _advance(services: Services, run: UpkeepRun, subject: Subject, progress: Progress) -> None:
    """Records a failure and goes on, since a new account's roles take minutes to count everywhere."""
    was_live = progress.phase == "live"
    try:
        steps.advance(services, run, subject, progress)
    except Exception as error:
        progress.error, progress.failing_since = describe(error), progress.failing_since or datetime.now(UTC)
        fields = {"subject": subject.key, "phase": progress.phase, "error": progress.error}
        trace = {} if isinstance(error, RelayError) else {"stack_trace": trace_of(error)}
        log.warning("First run step failed", extra=fields | trace)
    else:
        progress.error = progress.failing_since = None
        if progress.phase == "live" and not was_live:
            log.info("First run finished", extra={"subject": subject.key})


def _next_due(record: FirstRun) -> datetime | None:
    """Returns the time of the next task: soon while someone may be watching, and later on less often."""
    now = datetime.now(UTC)
    unfinished = [each for each in record.subjects.values() if each.phase != "live"]
    if not unfinished:
        return None
    interval = 10 if record.deployed and now - record.deployed < timedelta(minutes=30) else 120
    soonest = min(each.began + TRIGGER_WAIT if each.phase == "waiting" else now for each in unfinished)
    # The task is a whole interval ahead, so that a slow clock cannot give it the running task's name.
    earliest = max(soonest.timestamp(), now.timestamp() + interval)
    return datetime.fromtimestamp((earliest // interval + 1) * interval, UTC)


def _decoded(body: bytes) -> object:
    try:
        return msgspec.json.decode(body)
    except (msgspec.DecodeError, UnicodeError):
        return None
