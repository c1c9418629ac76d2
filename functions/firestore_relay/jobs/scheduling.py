"""Defines what a run of upkeep gives to the features, and the chores that they hand back."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from firestore_relay.core.deadline import Deadline
from firestore_relay.core.errors import ConflictError
from firestore_relay.jobs.plan import Plan
from firestore_relay.jobs.records import Json, Options
from firestore_relay.jobs.runner import JobRunner
from firestore_relay.jobs.status_store import StatusStore, age
from firestore_relay.settings.model import Export
from firestore_relay.settings.upkeep import WORK_SECONDS, WORK_TIMEOUT


class Chore(NamedTuple):
    """Names one part of a run. It must be safe to repeat, to run twice at once, and to be killed."""

    name: str
    run: Callable[[], object]
    by_hand: str = "doctor"  # The command that `status` suggests if it fails.


class UpkeepRun:
    """Holds the state of one run of the scheduled function, and starts its jobs."""

    def __init__(self, status: StatusStore, jobs: JobRunner) -> None:
        self.began = datetime.now(UTC)
        self.deadline = Deadline(WORK_SECONDS)  # After this, no chore takes on more work.
        self.timeout = Deadline(WORK_TIMEOUT - 60)  # After this, no chore waits for a query.
        self.before = status.read(migrate=True)
        self.reachable: list[Export] = []  # The exports whose BigQuery has answered in this run.
        self.summary: Json = {"recovered": 0, "started": []}
        self._status = status
        self._jobs = jobs

    def is_due(self, key: str, every: timedelta) -> bool:
        """Tells whether that entry of the status document is older than `every`."""
        # A run begins a little earlier or later each time, which must not put it off to the next.
        return age(self.before.get(key)) >= every * 0.95

    def start_when_due(
        self, plan: Plan[Options], subject: str, every: timedelta, options: Callable[[Any], Options]
    ) -> None:
        """Starts a recurring job. `options` is told where the last one ran out of reads, or None."""
        key = f"{plan.kind} {subject}"
        if age(self.before.get(f"started {key}")) >= every:
            self.start_job(plan, [subject], options(self.before.get(key, {}).get("next_after")), every)

    def start_job(self, plan: Plan[Options], subjects: list[str], options: Options, every: timedelta) -> None:
        """Starts a job that is named after its period, so that two runs make one job.

        Its name also tells it from the jobs of other sources, since their staging tables may share a dataset.
        """
        period = int(datetime.now(UTC).timestamp() // every.total_seconds() * every.total_seconds())
        job_id = f"{plan.kind}-{subjects[0]}-{period}-{self._status.source_of(subjects[0])}".lower()
        noted = self._status.entry(f"started {plan.kind} {subjects[0]}")
        with suppress(ConflictError):
            self._jobs.start(plan, subjects, options, scheduled_as=job_id, also=[noted])
            self.summary["started"].append(job_id)
