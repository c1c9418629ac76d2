"""Runs a command's job, in this process or on the deployed functions, and prints its report."""

import sys
import time
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, NamedTuple

import click

from firestore_relay.cli import context, output
from firestore_relay.core import wording
from firestore_relay.jobs.in_process import run_in_process
from firestore_relay.jobs.plan import Plan
from firestore_relay.jobs.records import Job, Options
from firestore_relay.services import Services

_POLL_SECONDS = 1


class JobFlags(NamedTuple):
    """Every command that runs a job has these flags."""

    dry_run: bool
    as_json: bool
    remote: bool = False
    detach: bool = False


def job_options(function: Callable[..., bool]) -> Callable[..., bool]:
    """Adds --remote, --detach, --dry-run and --json to a command, which gets them as `flags`."""

    @click.option("--remote", is_flag=True, help="Run it as a job on the deployed functions.")
    @click.option("--detach", is_flag=True, help="With --remote, print the job's id and return.")
    @context.dry_run_option
    @context.json_option
    @wraps(function)
    def with_flags(**options: Any) -> bool:
        flags = JobFlags(*map(options.pop, JobFlags._fields))
        if flags.detach and not flags.remote:
            raise click.UsageError("--detach needs --remote.")
        return function(flags=flags, **options)

    return with_flags


def run_job(
    services: Services, plan: Plan[Options], subjects: Sequence[str], options: Options, flags: JobFlags
) -> bool:
    """Runs the job, prints its report, and says whether all is well."""
    as_json = flags.as_json
    if not flags.remote:
        with output.bar(bar_total(plan, subjects)) as update:
            job = run_in_process(
                services, plan, subjects, options, progress=lambda job, read: update(_doing(job, read), read)
            )
        if as_json:
            output.as_json(plan.report(job))
        return _conclude(plan, job, as_json)

    job = services.jobs().start(plan, subjects, options)
    if not flags.detach:
        output.note(f"Started the job {job.id}. It goes on if you press Ctrl-C.")
        return show(services, follow(services, job), as_json)
    if as_json:
        output.as_json({"job": job.id})
    else:
        output.say(f"Started the job {job.id}. See `firestore-relay jobs show {job.id} --follow`.")
    return True


def follow(services: Services, job: Job[Any]) -> Job[Any]:
    """Shows the progress of a job on the deployed functions until it stops running."""
    with output.bar(bar_total(services.jobs().plan_of(job.kind), list(job.subjects))) as update:
        while job.state == "running":
            update(_doing(job, job.documents), job.documents)
            time.sleep(_POLL_SECONDS)
            job = services.jobs().get(job.id)
    return job


def show(services: Services, job: Job[Any], as_json: bool) -> bool:
    """Prints the report of a job on the deployed functions, and says whether all is well with it."""
    if as_json:
        output.as_json(services.jobs().report(job))
    else:
        output.say(f"{job.id}: {job.state}, after {wording.count(job.steps, 'step')}.")
        if job.state != "done":
            output.say(_doing(job, job.documents))
    if job.state == "failed":
        output.error(f"{job.error}. Mend that, and run `firestore-relay jobs resume {job.id}`.")
    if job.state != "done":
        return job.state == "running"
    return _conclude(services.jobs().plan_of(job.kind), job, as_json)


def _conclude(plan: Plan[Options], job: Job[Options], as_json: bool) -> bool:
    if not as_json:
        for line in plan.lines(job):
            output.say(output.one_line(line))
        for warning in plan.warnings(job):
            output.warn(output.one_line(warning))
    for problem in plan.problems(job):
        output.error(output.one_line(problem))
    return bool(plan.report(job)["clean"])


def _doing(job: Job[Any], read: int) -> str:
    trouble = f" (trying again: {job.error})" if job.error and job.state == "running" else ""
    return f"{job.subject}, {job.phase}: {read:,} read{trouble}"


def bar_total(plan: Plan[Any], subjects: Sequence[str]) -> int | None:
    """Counts the documents for a terminal's progress bar alone, since each thousand cost a read."""
    return plan.size(subjects) if sys.stderr.isatty() else None
