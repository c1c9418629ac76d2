"""Stores jobs and their steps in Firestore.

A step is marked done, its followers are created and the job's counters move in one commit, on the
condition that nobody else has finished it. So each step counts once, however often it runs.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from itertools import islice
from typing import Any

import msgspec

from firestore_relay.adapters.firestore.client import Firestore
from firestore_relay.adapters.firestore.requests import Filter, Increment, Order, Write
from firestore_relay.changelog.events import Document, split_name
from firestore_relay.jobs.records import Job, Json, Step, from_document, to_fields
from firestore_relay.jobs.store import JobSnapshot, JobStore, StepSnapshot
from firestore_relay.settings.paths import CollectionPattern
from firestore_relay.settings.upkeep import STATE_JOBS, STATE_STEPS

# Deleted documents count toward a commit's 10 MiB, and a step may hold several hundred KB.
_DELETES_AT_ONCE = 10


class FirestoreJobStore(JobStore):
    """Stores the jobs of the deployed functions. `options` gives the type of each kind's options."""

    def __init__(self, firestore: Firestore, state: CollectionPattern, options: Mapping[str, Any]) -> None:
        self._options = options
        self._firestore = firestore
        self._state = state
        self._jobs = CollectionPattern.parse(f"{state}/jobs/{STATE_JOBS}")

    def job(self, job_id: str) -> JobSnapshot | None:
        document = self._firestore.get(f"{self._jobs}/{job_id}").document
        return document and JobSnapshot(self._decode(document), document.update_time)

    def newest(self, limit: int | None) -> list[Job[Any]]:
        return self._find(order=Order(("created",), descending=True), limit=limit)

    def in_states(self, *states: str) -> list[Job[Any]]:
        return self._find(where=Filter(("state",), "in", list(states)))

    def created_before(self, time: datetime, limit: int) -> list[Job[Any]]:
        return self._find(where=Filter(("created",), "<", msgspec.to_builtins(time)), limit=limit)

    def step(self, job: Job[Any], step_id: str) -> StepSnapshot | None:
        document = self._firestore.get(f"{self._steps(job)}/{step_id}").document
        return document and StepSnapshot(msgspec.convert(from_document(document), Step), document.update_time)

    def steps_of_stage(self, job: Job[Any]) -> Iterator[Step]:
        fields = [(name,) for name in ("format_version", "id", "stage", "depth", "result")]
        found = self._firestore.scan(self._steps(job), where=(("stage",), job.stage), fields=fields)
        return (msgspec.convert(from_document(document), Step) for document, _ in found)

    def waiting_steps(self, job: Job[Any]) -> list[str]:
        found = self._firestore.scan(self._steps(job), where=(("done_by",), None), fields=[])
        return [document.name.rpartition("/")[2] for document, _ in found]

    def save(
        self, job: Job[Any], version: Any, *, first: Step | None = None, also: Iterable[Write] = ()
    ) -> None:
        job.updated = datetime.now(UTC)
        write = Write(f"{self._jobs}/{job.id}", to_fields(job), version is None, version)
        self._firestore.commit([write, *([self._new_step(job, first)] if first else []), *also])

    def finish_step(
        self, job: Job[Any], done: StepSnapshot, followers: Sequence[Step], documents: int
    ) -> None:
        counters = {
            "pending": Increment(len(followers) - 1),
            "steps": Increment(1),
            "documents": Increment(documents),
        }
        self._firestore.commit(
            [
                Write(
                    f"{self._steps(job)}/{done.step.id}", to_fields(done.step), only_if_version=done.version
                ),
                *(self._new_step(job, step) for step in followers),
                self._amendment(
                    job, counters | to_fields({"updated": datetime.now(UTC), "error": None, "resumes": 0})
                ),
            ]
        )

    def note_error(self, job: Job[Any], error: str) -> None:
        self._firestore.commit([self._amendment(job, {"error": error})])

    def replace_names(self, job: Job[Any], options: Json, results: dict[str, Json]) -> None:
        self._firestore.commit([self._amendment(job, to_fields({"options": options, "results": results}))])

    def delete_steps(self, job: Job[Any]) -> None:
        paths = (split_name(found.name)[1] for found, _ in self._firestore.scan(self._steps(job), fields=[]))
        while some := list(islice(paths, _DELETES_AT_ONCE)):
            self._firestore.commit(Write(path, None) for path in some)

    def delete(self, job: Job[Any]) -> None:
        self.delete_steps(job)
        self._firestore.commit([Write(f"{self._jobs}/{job.id}", None)])

    def _decode(self, document: Document) -> Job[Any]:
        fields = from_document(document)
        job = msgspec.convert(fields, Job[Any])
        job.options = msgspec.convert(job.options, self._options.get(job.kind, Json))
        return job

    def _find(self, **query: Any) -> list[Job[Any]]:
        return [self._decode(document) for document, _ in self._firestore.scan(self._jobs, **query)]

    def _steps(self, job: Job[Any]) -> CollectionPattern:
        return CollectionPattern.parse(f"{self._state}/{job.id}/{STATE_STEPS}")

    def _new_step(self, job: Job[Any], step: Step) -> Write:
        return Write(f"{self._steps(job)}/{step.id}", to_fields(step), only_if_absent=True)

    def _amendment(self, job: Job[Any], fields: Json) -> Write:
        return Write(f"{self._jobs}/{job.id}", fields, merge=True, only_if_exists=True)
