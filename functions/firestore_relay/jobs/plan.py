"""Defines the plan that a feature writes to get a kind of job."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeAlias

from firestore_relay.adapters.firestore.requests import Write
from firestore_relay.core.deadline import Deadline
from firestore_relay.jobs.records import Job, Json, Options, Step
from firestore_relay.settings.upkeep import STEPS_AT_ONCE


class Limits(NamedTuple):
    """Says where a job runs, and how many documents one step may take.

    A remote job runs on the deployed functions. It is stored in Firestore, its steps have a timeout, and
    a step that raises is run again. Any other job runs in a command's process, where an error ends it.
    """

    step_documents: int
    remote: bool = True

    @property
    def steps_at_once(self) -> int:
        """Returns how many steps may run side by side."""
        return STEPS_AT_ONCE if self.remote else 1


@dataclass(frozen=True)
class Work(Generic[Options]):
    """Describes one attempt at a step. Another may be under way, and only one of them will count."""

    job: Job[Options]
    step: Step
    attempt: str
    deadline: Deadline
    limits: Limits
    earlier: Callable[[str], Step]  # A step of this job, by its id.
    on_read: Callable[[], object] | None  # Moves the progress bar by one document, if there is a bar.

    @property
    def so_far(self) -> Json:
        """Returns the sum of the results of this subject's earlier phases."""
        return self.job.results.get(self.job.subject, {})


class Outcome(NamedTuple):
    """Holds what a step hands back, all of which must be JSON."""

    result: Json = {}  # noqa: RUF012  Added to those of the phase's other steps.
    next: Sequence[Json] = ()  # The tasks of further steps in this phase, which may run side by side.
    documents: int = 0  # For the progress bar.
    kept: Json = {}  # noqa: RUF012  Stays whole, with the step, for a later phase.


class Rewind(NamedTuple):
    """Sends a job back to an earlier phase of its present subject."""

    phase: str
    results: Json  # What is to remain of that subject's results.


class Ending(NamedTuple):
    """Holds what a finished job records and announces."""

    writes: Iterable[Write] = ()  # Committed together with the job's end.
    announce: Callable[[], None] = lambda: None  # Called after that commit.


Phases: TypeAlias = Mapping[str, Callable[[Work[Options]], Outcome]]


class Plan(ABC, Generic[Options]):
    """Defines a kind of job. Its steps must be safe to run twice, since a task can come twice."""

    kind: str  # It is stored with each job, and begins the job's id.
    options: type[Options]  # A msgspec.Struct. It is stored too, so a new field needs a default.

    @property
    @abstractmethod
    def phases(self) -> Phases[Options]:
        """Returns the phases in order. Each begins with one empty task, when the last has no step left.

        A stored job whose phase is no longer among them begins again.
        """

    @abstractmethod
    def target(self, subject: str) -> str:
        """Returns what the settings make of a subject. A job stops if that changes under it."""

    @abstractmethod
    def report(self, job: Job[Options]) -> Json:
        """Returns the counts so far, as `--json` gives them. `clean` says that nothing is left to do."""

    def lines(self, job: Job[Options]) -> Iterable[str]:
        """Returns the report of a finished job, in sentences."""
        return ()

    def warnings(self, job: Job[Options]) -> Iterable[str]:
        """Returns what a finished job has noticed, and what does not make it unclean."""
        return ()

    def problems(self, job: Job[Options]) -> Iterable[str]:
        """Returns what a finished job has left for a person to decide. Commands print each as an error."""
        return ()

    def size(self, subjects: Sequence[str]) -> int | None:
        """Returns how many documents a job would read, if that is known. Only a progress bar asks."""
        return None

    def rewind(self, job: Job[Options]) -> Rewind | None:
        """Runs after each phase, and can send the job back to repeat work whose input has changed."""
        return None

    def ending(self, job: Job[Options]) -> Ending:
        """Returns what to record for `status`, and to log."""
        return Ending()

    def tidy(self, job: Job[Options]) -> None:
        """Removes whatever the job keeps outside its store. It may be called many times."""
