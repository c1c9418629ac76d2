"""Starts jobs, runs their steps and moves them from phase to phase.

Whatever is stored is stored before its task is sent, and a task is acknowledged only after all that
follows from it was sent. So a repeated task picks up after an instance that died at any point.
"""

import hashlib
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, Protocol

import msgspec
import tenacity

from firestore_relay.adapters.bigquery import BytesCapError, InvalidQueryError
from firestore_relay.adapters.firestore.requests import Write
from firestore_relay.core.deadline import Deadline
from firestore_relay.core.errors import (
    ConflictError,
    MissingError,
    NewerFormatError,
    RejectedError,
    RelayError,
    ServiceError,
    SettingsError,
    TooLargeError,
    describe,
)
from firestore_relay.core.logs import Alert, alert, log, trace_of
from firestore_relay.core.task_bodies import run_task
from firestore_relay.jobs import results
from firestore_relay.jobs.plan import Limits, Outcome, Plan, Work
from firestore_relay.jobs.records import FORMAT_VERSION, Id, Job, Json, Options, Step, TaskPayload
from firestore_relay.jobs.store import JobSnapshot, JobStore, StepSnapshot
from firestore_relay.settings.upkeep import JOB_ATTEMPTS, WORK_SECONDS

_REPORTED = ("kind", "state", "scheduled", "updated", "phase", "steps", "longest_chain", "error")
_RECENT_JOBS = 100
# A job's staging tables expire a day after this.
MAX_AGE = timedelta(days=6)
# Upkeep waits so long each time before it resumes a failed job. After the last, a person has to.
RESUME_AFTER = tuple(timedelta(hours=hours) for hours in (0, 0.5, 2, 8))
# A step that raises one of these would certainly fail again.
_FINAL_ERRORS = (SettingsError, BytesCapError, InvalidQueryError, RejectedError, TooLargeError)


class Queue(Protocol):
    """Holds the tasks of steps until they run."""

    def enqueue(self, data: Mapping[str, object]) -> None: ...


class JobRunner:
    """Runs the jobs of these plans on one store and one queue."""

    def __init__(
        self, store: JobStore, queue: Callable[[], Queue], plans: Iterable[Plan[Any]], limits: Limits
    ) -> None:
        self.store = store
        self._queue = queue
        self._plans = {plan.kind: plan for plan in plans}
        self._limits = limits

    def start(
        self,
        plan: Plan[Options],
        subjects: Sequence[str],
        options: Options,
        *,
        scheduled_as: str | None = None,
        also: Iterable[Write] = (),
    ) -> Job[Options]:
        """Stores a new job, and sends its first task.

        Raises ConflictError while another job does this work, or if the id `scheduled_as` is taken.
        """
        now = datetime.now(UTC)
        self._queue()  # If there is none, say so before anything is stored.
        job = Job(
            id=scheduled_as or f"{plan.kind}-{uuid.uuid4().hex[:10]}",
            kind=plan.kind,
            subjects={subject: plan.target(subject) for subject in subjects},
            options=options,
            scheduled=bool(scheduled_as),
            created=now,
            updated=now,
            subject=subjects[0],
            phase=next(iter(plan.phases)),
        )
        self._require_no_rival(job)
        self.store.save(job, None, first=Step(id=job.stage, stage=job.stage, depth=1), also=also)
        log.info("Job started", extra={"job": job.id, "kind": job.kind})
        self._send(job, [job.stage])
        return job

    def get(self, job_id: str) -> Job[Any]:
        """Returns the job as it is now. Raises SettingsError if there is none."""
        return self._find(job_id).job

    def plan_of(self, kind: str) -> Plan[Any]:
        """Returns the plan of a stored job."""
        if kind not in self._plans:
            raise NewerFormatError("A job")
        return self._plans[kind]

    def report(self, job: Job[Any]) -> Json:
        """Returns the plan's report, with the job's id and state."""
        record = msgspec.to_builtins(job)
        # A restore's report has a count called `created`.
        about_job = {"job": job.id, "started": record["created"]} | {key: record[key] for key in _REPORTED}
        return self.plan_of(job.kind).report(job) | about_job

    def handle(self, body: bytes, retry_count: int) -> bool:
        """Does what a task of Cloud Tasks asks for, and says whether it may leave the queue."""

        def run(payload: TaskPayload) -> bool:
            try:
                self.run_step(payload)
            except Exception as error:
                return self._failed(payload.job, error, last=retry_count + 1 >= JOB_ATTEMPTS)
            return True

        return run_task("jobs", body, TaskPayload, FORMAT_VERSION, run)

    def run_step(
        self,
        payload: TaskPayload,
        *,
        deadline: Deadline | None = None,
        on_read: Callable[[], object] | None = None,
    ) -> None:
        """Runs a step unless it is done, and sends the tasks that follow from it."""
        seen = self.store.job(payload.job)
        if not seen or seen.job.state != "running" or not (found := self.store.step(seen.job, payload.step)):
            return
        job, step = seen.job, found.step
        if step.done_by:
            due = step.next if step.stage == job.stage else [job.stage]
            self._send(job, [step_id for step_id in due if not self._step(job, step_id).done_by])
            self._advance(job.id)
            return
        deadline, earlier = deadline or Deadline(WORK_SECONDS), partial(self._step, job)
        self._run(Work(job, step, uuid.uuid4().hex, deadline, self._limits, earlier, on_read), found)

    def revive(self, *, idle_for: timedelta) -> None:
        """Restarts jobs that have been idle for so long, and resumes those whose error may have passed."""
        for job in self.store.in_states("running", "failed"):
            if job.state == "running" and datetime.now(UTC) - job.updated > idle_for:
                log.warning("Job restarted", extra={"job": job.id, "kind": job.kind})
                self._restart(job)
            elif _is_due_to_resume(job) and not has_successor(job, self.store.newest(_RECENT_JOBS)):
                with suppress(ConflictError):
                    self._resume(job, resumes=job.resumes + 1)

    def resume(self, job_id: str) -> Job[Any]:
        """Lets a failed job, or one that lost its tasks, go on where it stopped."""
        job = self.get(job_id)
        if job.state not in ("failed", "running"):
            raise RelayError(f"The job {job.id} is {job.state}, so there is nothing to resume.")
        return self._resume(job, resumes=0)

    def cancel(self, job_id: str) -> Job[Any]:
        """Ends a job. Steps under way end by themselves, and start no others."""
        job = self._change(job_id, ("failed", "running"), state="cancelled")
        self._tidy(job)
        return job

    def delete(self, job: Job[Any]) -> None:
        """Removes every trace of a job."""
        self.plan_of(job.kind).tidy(job)
        self.store.delete(job)

    def _require_no_rival(self, job: Job[Any]) -> None:
        for other in self.store.in_states("running"):
            if other.id != job.id and other.overlaps(job):
                raise ConflictError(
                    f"The job {other.id} is already at this. Follow it with `firestore-relay jobs show "
                    f"{other.id} --follow`, or end it with `firestore-relay jobs cancel {other.id}`."
                )

    def _resume(self, job: Job[Any], resumes: int) -> Job[Any]:
        self._require_no_rival(job)
        job = self._change(job.id, ("failed", "running"), state="running", error=None, resumes=resumes)
        self._restart(job)
        return job

    def _restart(self, job: Job[Any]) -> None:
        """Sends the tasks of a running job again. That is harmless where they were not lost."""
        if job.state == "running":
            self._send(job, self.store.waiting_steps(job))
            self._advance(job.id)

    def _run(self, work: Work[Any], seen: StepSnapshot) -> None:
        job, step, plan = work.job, work.step, self.plan_of(work.job.kind)
        if datetime.now(UTC) - job.created > MAX_AGE:
            raise SettingsError(f"A job may take {MAX_AGE.days} days. Start another")
        if (target := plan.target(job.subject)) != job.subjects[job.subject]:
            raise SettingsError(
                f"It was started for {job.subjects[job.subject]}, but is deployed for {target}"
            )

        outcome = plan.phases[job.phase](work) if job.phase in plan.phases else Outcome()
        followers = [
            Step(id=_follower_id(step, number), stage=step.stage, depth=step.depth + 1, task=task)
            for number, task in enumerate(outcome.next)
        ]
        step.done_by, step.kept, step.next = work.attempt, outcome.kept, [each.id for each in followers]
        step.result = self._add(job, {}, outcome.result)
        try:
            self.store.finish_step(job, seen, followers, outcome.documents)
        except ConflictError:
            # Either another delivery of this step finished first, and sends what follows, or our own
            # commit was sent twice.
            stored = self.store.step(job, step.id)
            if not stored or stored.step.done_by != work.attempt:
                return
        self._send(job, step.next)
        if not followers:
            self._advance(job.id)

    def _advance(self, job_id: str) -> None:
        """Adds up the results of a phase that has no step left, and begins the next phase."""
        job, version = self._find(job_id)
        if job.state != "running" or job.pending:
            return
        for step in self.store.steps_of_stage(job):
            so_far = self._add(job, job.results.get(job.subject, {}), step.result)
            job.results = job.results | {job.subject: so_far}
            job.longest_chain = max(job.longest_chain, step.depth)

        plan, ending = self.plan_of(job.kind), None
        try:
            if _enter_next_phase(plan, job):
                first = Step(id=job.stage, stage=job.stage, depth=job.longest_chain + 1)
                self.store.save(job, version, first=first)
            else:
                job.state, job.error, ending = "done", None, plan.ending(job)
                self.store.save(job, version, also=ending.writes)
        except ConflictError:  # Another step moved the job on, or our own commit did, or an error was noted.
            self._restart(self.get(job_id))
            return
        if ending is None:
            self._send(job, [job.stage])
            return
        ending.announce()
        log.info("Job finished", extra={"job": job.id, "kind": job.kind, "steps": job.steps})
        self._tidy(job)

    def _add(self, job: Job[Any], total: Json, part: Json) -> Json:
        room = results.BYTES_OF_A_LIST // len(job.subjects) if self._limits.remote else None
        return results.add(total, part, room)

    def _failed(self, job_id: str, error: Exception, *, last: bool) -> bool:
        seen = self.store.job(job_id)
        if not seen or seen.job.state != "running":
            return True  # Its tables and steps were removed under this attempt.
        job, reason = seen.job, describe(error)
        fields = {"job": job.id, "kind": job.kind, "phase": job.phase, "error": reason}
        if not isinstance(error, RelayError):
            fields["stack_trace"] = trace_of(error)
        if not (last or isinstance(error, _FINAL_ERRORS)):
            log.warning("Job step failed", extra=fields)
            self.store.note_error(job, reason)
            return False
        self._change(job.id, ("running",), state="failed", error=reason, transient=_is_transient(error))
        alert(Alert.JOB_FAILED, **fields)
        return True

    @tenacity.retry(
        retry=tenacity.retry_if_exception_type(ConflictError),
        stop=tenacity.stop_after_attempt(20),
        reraise=True,
    )
    def _change(self, job_id: str, from_states: Sequence[str], **changes: object) -> Job[Any]:
        """Changes a job that is in one of these states, and returns the job as it then is."""
        job, version = self._find(job_id)
        if job.state in from_states:
            job = msgspec.structs.replace(job, **changes)
            self.store.save(job, version)
        return job

    def _tidy(self, job: Job[Any]) -> None:
        with suppress(RelayError):  # The tables expire, and upkeep clears out the rest.
            self.plan_of(job.kind).tidy(job)
            self.store.delete_steps(job)

    def _send(self, job: Job[Any], step_ids: Iterable[str]) -> None:
        for step_id in step_ids:
            self._queue().enqueue(msgspec.to_builtins(TaskPayload(job.id, step_id)))

    def _find(self, job_id: str) -> JobSnapshot:
        with suppress(msgspec.ValidationError):
            if seen := self.store.job(msgspec.convert(job_id, Id)):
                return seen
        raise SettingsError(f"There is no job {job_id}. `firestore-relay jobs list` names them.")

    def _step(self, job: Job[Any], step_id: str) -> Step:
        if not (seen := self.store.step(job, step_id)):
            raise SettingsError(f"The record of its step {step_id} was deleted. Start another job")
        return seen.step


def has_successor(job: Job[Any], jobs: Iterable[Job[Any]]) -> bool:
    """Tells whether later jobs among these have taken up all of this job's work."""
    later = [other for other in jobs if other.kind == job.kind and other.created > job.created]
    return job.subjects.keys() <= {subject for other in later for subject in other.subjects}


def _is_transient(error: Exception) -> bool:
    """Tells whether an error that outlasted the queue's attempts may yet end by itself, as an outage does."""
    return isinstance(error, ServiceError) and not isinstance(error, (MissingError, *_FINAL_ERRORS))


def _is_due_to_resume(job: Job[Any]) -> bool:
    if job.state != "failed" or not job.transient or job.resumes >= len(RESUME_AFTER):
        return False
    now = datetime.now(UTC)
    return now - job.created < MAX_AGE and now - job.updated >= RESUME_AFTER[job.resumes]


def _enter_next_phase(plan: Plan[Options], job: Job[Options]) -> bool:
    """Moves the job on, unless it has no phase left."""
    stages = [(subject, phase) for subject in job.subjects for phase in plan.phases]
    if job.phase not in plan.phases:
        (job.subject, job.phase), job.results, job.rewinds = stages[0], {}, job.rewinds + 1
    elif rewind := plan.rewind(job):
        job.phase, job.rewinds = rewind.phase, job.rewinds + 1
        job.results = job.results | {job.subject: rewind.results}
    elif later := stages[stages.index((job.subject, job.phase)) + 1 :]:
        job.subject, job.phase = later[0]
    else:
        return False
    job.pending = 1
    return True


def _follower_id(step: Step, number: int) -> str:
    return hashlib.sha256(f"{step.id}/{number}".encode()).hexdigest()[:20]
