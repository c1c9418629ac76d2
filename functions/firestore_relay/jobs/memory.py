"""Keeps a store and a queue in memory, for a job that runs in one thread of this process."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from datetime import UTC, datetime
from typing import Any

import msgspec

from firestore_relay.adapters.firestore.requests import Write
from firestore_relay.core.errors import ConflictError
from firestore_relay.jobs.records import Job, Json, Step, TaskPayload
from firestore_relay.jobs.store import JobSnapshot, JobStore, StepSnapshot


class MemoryQueue:
    """Holds the tasks that wait, in order."""

    def __init__(self) -> None:
        self.payloads: deque[TaskPayload] = deque()

    def enqueue(self, data: Mapping[str, object]) -> None:
        self.payloads.append(msgspec.convert(data, TaskPayload))


class MemoryJobStore(JobStore):
    """Keeps jobs in memory, and steps as JSON, so that a plan sees what Firestore would give back.

    `commit` takes the writes that go along with a change of a job.
    """

    def __init__(self, commit: Callable[[Iterable[Write]], object] = list) -> None:
        self._commit = commit
        self._jobs: dict[str, JobSnapshot] = {}
        self._steps: dict[str, dict[str, bytes]] = defaultdict(dict)

    def job(self, job_id: str) -> JobSnapshot | None:
        seen = self._jobs.get(job_id)
        return seen and JobSnapshot(copy(seen.job), seen.version)

    def newest(self, limit: int | None) -> list[Job[Any]]:
        return self._all()[::-1][:limit]

    def in_states(self, *states: str) -> list[Job[Any]]:
        return [job for job in self._all() if job.state in states]

    def created_before(self, time: datetime, limit: int) -> list[Job[Any]]:
        return [job for job in self._all() if job.created < time][:limit]

    def step(self, job: Job[Any], step_id: str) -> StepSnapshot | None:
        text = self._steps[job.id].get(step_id)
        return StepSnapshot(msgspec.json.decode(text, type=Step), text) if text else None

    def steps_of_stage(self, job: Job[Any]) -> Iterator[Step]:
        return (step for step in self._steps_of(job) if step.stage == job.stage)

    def waiting_steps(self, job: Job[Any]) -> list[str]:
        return [step.id for step in self._steps_of(job) if not step.done_by]

    def save(
        self, job: Job[Any], version: Any, *, first: Step | None = None, also: Iterable[Write] = ()
    ) -> None:
        stored = self._jobs.get(job.id)
        if (stored.version if stored else None) is not version:
            raise ConflictError(f"The job {job.id} has changed")
        self._commit(also)
        job.updated = datetime.now(UTC)
        self._put(job, [first] if first else [])

    def finish_step(
        self, job: Job[Any], done: StepSnapshot, followers: Sequence[Step], documents: int
    ) -> None:
        if self._steps[job.id].get(done.step.id) != done.version:
            raise ConflictError(f"The step {done.step.id} has changed")
        stored = self._jobs[job.id].job
        stored.pending += len(followers) - 1
        stored.steps += 1
        stored.documents += documents
        stored.updated, stored.error, stored.resumes = datetime.now(UTC), None, 0
        self._put(stored, [done.step, *followers])

    def note_error(self, job: Job[Any], error: str) -> None:
        self._put(msgspec.structs.replace(self._jobs[job.id].job, error=error), [])

    def replace_names(self, job: Job[Any], options: Json, results: dict[str, Json]) -> None:
        typed = msgspec.convert(options, type(job.options))
        self._put(msgspec.structs.replace(job, options=typed, results=results), [])

    def delete_steps(self, job: Job[Any]) -> None:
        self._steps.pop(job.id, None)

    def delete(self, job: Job[Any]) -> None:
        self.delete_steps(job)
        self._jobs.pop(job.id, None)

    def _all(self) -> list[Job[Any]]:
        return [copy(seen.job) for seen in self._jobs.values()]

    def _steps_of(self, job: Job[Any]) -> Iterator[Step]:
        return (msgspec.json.decode(text, type=Step) for text in self._steps[job.id].values())

    def _put(self, job: Job[Any], steps: Iterable[Step]) -> None:
        self._jobs[job.id] = JobSnapshot(copy(job), object())
        self._steps[job.id] |= {step.id: msgspec.json.encode(step) for step in steps}
