"""The command `status`."""

import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache

import click

from firestore_relay.cli import context, output
from firestore_relay.services import Services
from firestore_relay.upkeep.first_run.record import TRIGGER_WAIT
from firestore_relay.upkeep.first_run.status import RUN_HOOK, SubjectStatus, subject_statuses
from firestore_relay.upkeep.running import bar_total
from firestore_relay.upkeep.status import read_status

POLL_SECONDS = 2
# The hook's task may find a cold instance, and an account whose roles do not count yet.
SECONDS_TO_BEGIN = 300


@context.command()
@context.project_option
@click.option("--wait", is_flag=True, help="First follow the run that a deploy starts, until all is live.")
@context.json_option
def status(project: str | None, wait: bool, as_json: bool) -> bool:
    """Say whether the data is right, and what to type if a person is needed."""
    services = context.open_services(project)
    unfinished = _follow_first_run(services) if wait else []
    report, lines = read_status(services)
    if unfinished and report["ok"]:
        names = ", ".join(each.subject.key for each in unfinished)
        problem = f"The first run is not under way for {names}. Deploy, or if you have, start it:"
        report |= {"ok": False, "needs_attention": [{"problem": problem, "command": RUN_HOOK}]}
    if as_json:
        output.as_json(report)
        return bool(report["ok"])
    for title, text in lines:
        output.say(f"{title:18} {text}")
    output.say()
    for call in report["needs_attention"]:
        output.say(f"{call['problem']}\n  {call['command']}")
    if report["ok"]:
        is_live = all(each["phase"] == "live" for each in report.get("first_run", {}).values())
        output.say(
            "Nothing needs you."
            if is_live
            else "The first run has not finished. `firestore-relay status --wait` follows it."
        )
    return bool(report["ok"])


def _follow_first_run(services: Services) -> list[SubjectStatus]:
    """Shows the run's progress until it ends or needs a person, and returns the unfinished subjects."""
    give_up = time.monotonic() + SECONDS_TO_BEGIN

    @cache
    def size(kind: str, name: str) -> int | None:
        return bar_total(services.jobs().plan_of(kind), [name])

    with output.bar(100) as update:
        while True:
            found = subject_statuses(services, services.status_store().read())
            unfinished = [each for each in found if not each.is_live]
            is_stuck = any(
                each.attention or (each.job and each.job.state == "failed")
                if each.progress
                else time.monotonic() > give_up
                for each in unfinished
            )
            if is_stuck or not unfinished:
                return unfinished
            done = sum(_percent(each, size) for each in found) / len(found)
            update(f"{unfinished[0].subject.key}: {unfinished[0].text}", int(done))
            time.sleep(POLL_SECONDS)


def _percent(status: SubjectStatus, size: Callable[[str, str], int | None]) -> float:
    progress, job = status.progress, status.job
    if not progress or progress.phase == "provisioning":
        return 0
    if progress.phase == "waiting":
        return 50 * ((datetime.now(UTC) - progress.began) / TRIGGER_WAIT)
    if progress.phase == "importing":
        total = job and size(job.kind, job.subject)
        return 50 + (40 * min(job.documents / total, 1) if job and total else 0)
    return 100 if status.is_live else 90
