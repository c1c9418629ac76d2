"""Runs a job to its end in this process. It needs no deploy and no STATE_COLLECTION."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Protocol

from firestore_relay.adapters.firestore.client import Firestore
from firestore_relay.adapters.firestore.requests import Write
from firestore_relay.core.deadline import Deadline
from firestore_relay.core.errors import ServiceError
from firestore_relay.jobs.memory import MemoryJobStore, MemoryQueue
from firestore_relay.jobs.plan import Limits, Plan
from firestore_relay.jobs.records import Job, Options
from firestore_relay.jobs.runner import JobRunner
from firestore_relay.settings.model import Settings

# The steps are large, since each has at least one load job to wait for.
LIMITS = Limits(step_documents=50_000, remote=False)
_READS_BETWEEN_UPDATES = 100


class HasFirestore(Protocol):
    """Provides the database in which a job's outcome is recorded for `status`."""

    @property
    def settings(self) -> Settings: ...

    def firestore(self, database: str) -> Firestore: ...


def run_in_process(
    services: HasFirestore,
    plan: Plan[Options],
    subjects: Sequence[str],
    options: Options,
    *,
    progress: Callable[[Job[Options], int], object] | None = None,
    until: Deadline | None = None,
) -> Job[Options]:
    """Returns the finished job, or at `until` the cancelled one. An error ends the job, and is raised.

    `progress` is given the job and the number of documents read.
    """
    queue, reads = MemoryQueue(), 0
    runner = JobRunner(MemoryJobStore(partial(_record, services)), lambda: queue, [plan], LIMITS)
    job = runner.start(plan, subjects, options)

    def on_read() -> None:
        nonlocal reads
        reads += 1
        if progress and not reads % _READS_BETWEEN_UPDATES:
            progress(job, job.documents + reads)

    try:
        while queue.payloads and not (until and not until.remaining()):
            job, reads = runner.get(job.id), 0
            if progress:
                progress(job, job.documents)
            runner.run_step(queue.payloads.popleft(), deadline=until, on_read=on_read)
    finally:
        job = runner.get(job.id)
        if job.state != "done":
            job = runner.cancel(job.id)
    return job


def _record(services: HasFirestore, writes: Iterable[Write]) -> None:
    with suppress(ServiceError):  # The person may only be allowed to read.
        if writes := list(writes):
            services.firestore(services.settings.database).commit(writes)
