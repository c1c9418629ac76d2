"""Defines what the runner needs of the place where jobs are kept."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from firestore_relay.adapters.firestore.requests import Write
from firestore_relay.jobs.records import Job, Json, Step


class JobSnapshot(NamedTuple):
    """Holds a job as it was read, with the version that a change must still find."""

    job: Job[Any]
    version: Any


class StepSnapshot(NamedTuple):
    """Holds a step as it was read, with the version that finishing it must still find."""

    step: Step
    version: Any


class JobStore(ABC):
    """Stores jobs and their steps. A change is atomic, and raises ConflictError if another was first."""

    @abstractmethod
    def job(self, job_id: str) -> JobSnapshot | None:
        """Returns the job with this id."""

    @abstractmethod
    def newest(self, limit: int | None) -> list[Job[Any]]:
        """Returns the jobs that were started last, the newest first. Without a limit, it returns all."""

    @abstractmethod
    def in_states(self, *states: str) -> list[Job[Any]]:
        """Returns the jobs that are in one of these states."""

    @abstractmethod
    def created_before(self, time: datetime, limit: int) -> list[Job[Any]]:
        """Returns some of the jobs that were started before that time."""

    @abstractmethod
    def step(self, job: Job[Any], step_id: str) -> StepSnapshot | None:
        """Returns the job's step with this id."""

    @abstractmethod
    def steps_of_stage(self, job: Job[Any]) -> Iterator[Step]:
        """Returns the steps of the phase that the job is in, with at least their depth and result."""

    @abstractmethod
    def waiting_steps(self, job: Job[Any]) -> list[str]:
        """Returns the ids of the steps that are not done."""

    @abstractmethod
    def save(
        self, job: Job[Any], version: Any, *, first: Step | None = None, also: Iterable[Write] = ()
    ) -> None:
        """Replaces that version of the job, or for None creates it, with the `first` step of its phase."""

    @abstractmethod
    def finish_step(
        self, job: Job[Any], done: StepSnapshot, followers: Sequence[Step], documents: int
    ) -> None:
        """Stores a finished step, creates its followers and moves the job's counters."""

    @abstractmethod
    def note_error(self, job: Job[Any], error: str) -> None:
        """Records why a step of a running job is being tried again."""

    @abstractmethod
    def replace_names(self, job: Job[Any], options: Json, results: dict[str, Json]) -> None:
        """Replaces the options and results of a job that has ended, for an erasure."""

    @abstractmethod
    def delete_steps(self, job: Job[Any]) -> None:
        """Deletes the job's steps, and keeps its own record."""

    @abstractmethod
    def delete(self, job: Job[Any]) -> None:
        """Deletes the job with its steps."""
