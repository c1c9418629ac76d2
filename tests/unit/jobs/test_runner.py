"""The runner, on the store and the queue in memory."""

from datetime import timedelta
from random import Random

import msgspec
import pytest

from firestore_relay.adapters.bigquery import InvalidQueryError
from firestore_relay.core.deadline import Deadline
from firestore_relay.core.errors import ConflictError, MissingError, ServiceError
from firestore_relay.jobs.in_process import run_in_process
from firestore_relay.jobs.memory import MemoryJobStore, MemoryQueue
from firestore_relay.jobs.plan import Limits, Outcome, Plan, Rewind
from firestore_relay.jobs.results import MAX_NAMED
from firestore_relay.jobs.runner import RESUME_AFTER, JobRunner
from firestore_relay.settings.upkeep import JOB_ATTEMPTS


class SumOptions(msgspec.Struct):
    below: int


class SumPlan(Plan):
    """Adds up a range of numbers by halving it, and then doubles the sum."""

    kind, options = "sum", SumOptions
    error, calls, tidied = None, 0, 0

    @property
    def phases(self):
        return {"add": self.add, "double": lambda work: Outcome({"double": 2 * work.so_far["sum"]})}

    def add(self, work):
        self.calls += 1
        if self.error:
            raise self.error
        low, high = work.step.task.get("range", (0, work.job.options.below))
        if high - low <= 4:
            return Outcome(
                {"sum": sum(range(low, high)), "seen": list(range(low, high))}, documents=high - low
            )
        middle = (low + high) // 2
        return Outcome(next=[{"range": (low, middle)}, {"range": (middle, high)}])

    def target(self, subject):
        return subject

    def report(self, job):
        return {"clean": True}

    def tidy(self, job):
        self.tidied += 1


class Deploy:
    def __init__(self):
        self.plan, self.queue = SumPlan(), MemoryQueue()
        self.runner = JobRunner(MemoryJobStore(), lambda: self.queue, [self.plan], Limits(10))

    def start(self, below=3):
        return self.runner.start(self.plan, ["a"], SumOptions(below)).id

    def drain(self):
        while self.queue.payloads:
            body = msgspec.json.encode({"data": self.queue.payloads.popleft()})
            any(self.runner.handle(body, attempt) for attempt in range(JOB_ATTEMPTS))

    def upkeep(self):
        self.runner.revive(idle_for=timedelta(0))
        self.drain()


@pytest.fixture
def deploy():
    return Deploy()


def test_each_subject_goes_through_each_phase_and_progress_is_told():
    plan, told = SumPlan(), []

    job = run_in_process(None, plan, ["a", "b"], SumOptions(10), progress=lambda job, read: told.append(read))

    assert (job.state, [job.results[name]["double"] for name in "ab"], plan.tidied) == ("done", [90, 90], 1)
    assert told == sorted(told) and told[-1] == 20


def test_lists_are_whole_in_process_and_examples_on_a_deploy(deploy):
    job_id = deploy.start(MAX_NAMED + 1)
    deploy.drain()

    assert len(deploy.runner.get(job_id).results["a"]["seen"]) == MAX_NAMED
    local = run_in_process(None, SumPlan(), ["a"], SumOptions(MAX_NAMED + 1))
    assert sorted(local.results["a"]["seen"]) == list(range(MAX_NAMED + 1))


@pytest.mark.parametrize("error", [ServiceError("down"), KeyboardInterrupt()])
def test_in_process_an_error_is_raised_at_once_after_tidying(error):
    plan = SumPlan()
    plan.error = error

    with pytest.raises(type(error)):
        run_in_process(None, plan, ["a"], SumOptions(3))
    assert (plan.calls, plan.tidied) == (1, 1)


def test_in_process_a_job_stops_at_its_deadline():
    assert run_in_process(None, SumPlan(), ["a"], SumOptions(3), until=Deadline(0)).state == "cancelled"


@pytest.mark.parametrize("seed", range(20))
def test_tickets_that_come_twice_late_or_never_change_nothing(seed, deploy):
    random, job_id, payloads = Random(seed), deploy.start(50), deploy.queue.payloads
    while deploy.runner.get(job_id).state == "running":
        if not payloads:
            deploy.runner.revive(idle_for=timedelta(0))
        payloads.rotate(random.randrange(9))
        payload, fate = payloads.popleft(), random.random()
        if fate > 0.2:
            deploy.runner.run_step(payload)
        if fate > 0.8:
            payloads.append(payload)

    job = deploy.runner.get(job_id)
    assert (job.results["a"]["double"], job.documents) == (2450, 50)


@pytest.mark.parametrize(
    ("error", "calls"),
    [
        (InvalidQueryError("no"), 1),
        (MissingError("gone"), JOB_ATTEMPTS),
        (KeyError("a bug"), JOB_ATTEMPTS),
        (ServiceError("HTTP 403"), JOB_ATTEMPTS * 5),
    ],
)
def test_an_error_that_does_not_pass_is_left_to_a_person(error, calls, deploy, monkeypatch):
    monkeypatch.setattr("firestore_relay.jobs.runner.RESUME_AFTER", [timedelta(0)] * len(RESUME_AFTER))
    job_id, deploy.plan.error = deploy.start(), error
    deploy.drain()
    for _ in range(10):
        deploy.upkeep()
    assert (deploy.runner.get(job_id).state, deploy.plan.calls) == ("failed", calls)

    deploy.plan.error = None
    deploy.runner.resume(job_id)
    deploy.drain()
    assert deploy.runner.get(job_id).state == "done"


def test_upkeep_waits_longer_before_its_second_try(deploy):
    deploy.start()
    deploy.plan.error = ServiceError("down")
    deploy.drain(), deploy.upkeep(), deploy.upkeep()

    assert deploy.plan.calls == 2 * JOB_ATTEMPTS


def test_a_failed_job_makes_way_for_its_successor_and_a_running_one_does_not(deploy):
    failed, deploy.plan.error = deploy.start(), ServiceError("down")
    deploy.drain()
    deploy.plan.error = None

    successor = deploy.start()
    for rival in (deploy.start, lambda: deploy.runner.resume(failed)):
        with pytest.raises(ConflictError, match=successor):
            rival()
    deploy.drain(), deploy.upkeep()

    assert [deploy.runner.get(each).state for each in (failed, successor)] == ["failed", "done"]


def test_a_plan_can_have_a_phase_repeated():
    class Twice(SumPlan):
        def rewind(self, job):
            return None if job.rewinds else Rewind("add", {"sum": 100})

    assert run_in_process(None, Twice(), ["a"], SumOptions(10)).results["a"]["double"] == 290
