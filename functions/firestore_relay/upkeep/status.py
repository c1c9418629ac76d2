"""Answers "is my data right?" from what upkeep and the jobs have recorded. It runs no query."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, NamedTuple

from firestore_relay.core.wording import sentence
from firestore_relay.jobs.records import Job, Json
from firestore_relay.jobs.runner import has_successor
from firestore_relay.jobs.status_store import Entry, age
from firestore_relay.services import Services
from firestore_relay.services.hooks import Attention, StatusPart
from firestore_relay.settings.model import Settings
from firestore_relay.upkeep.first_run.record import FirstRun
from firestore_relay.upkeep.first_run.status import first_run_parts
from firestore_relay.upkeep.lines import ago, when

MISSED_RUNS = 3
_RECENT_JOBS = 30


class Status(NamedTuple):
    """Holds the JSON of `status`, and the title and text of each of its lines."""

    report: Json
    lines: list[tuple[str, str]]


def read_status(services: Services) -> Status:
    """Asks each feature for its part, and the first run for its own."""
    entries, store = services.status_store().read(), services.jobs().store
    parts = [
        _upkeep(services.settings, entries.get("upkeep"), FirstRun.read(entries).deployed),
        *(part for feature in services.features() for part in feature.status(services, entries)),
    ]
    attention = [
        *(each for part in parts for each in part.attention),
        *_failed_jobs(store.newest(_RECENT_JOBS)),
    ]
    first_run = list(first_run_parts(services, entries, others_ok=not attention))
    parts, attention = first_run + parts, [each for part in first_run for each in part.attention] + attention
    report: Json = {"ok": not attention, "exports": {}}
    for part in parts:
        level = report
        for key in part.key[:-1]:
            level = level.setdefault(key, {})
        level[part.key[-1]] = part.value
    report["jobs"] = [_brief(job) for job in store.in_states("running")]
    report["needs_attention"] = [each._asdict() for each in attention]
    lines = [(part.title, part.text) for part in parts if part.text]
    return Status(report, [*lines, *(("running", _progress(job)) for job in report["jobs"])])


def _upkeep(settings: Settings, last: Entry | None, deployed: datetime | None) -> StatusPart:
    schedule = settings.upkeep.schedule
    if not schedule:
        return StatusPart(("upkeep",), last, "upkeep", "off")
    attention = []
    silent_for = datetime.now(UTC) - deployed if deployed and not last else age(last)
    if silent_for > MISSED_RUNS * schedule.period:
        ran = f"last ran {when(last)}" if last else "has not run yet"
        attention.append(
            Attention(f"upkeep {ran}, and its schedule is {schedule.text}.", "firestore-relay doctor")
        )
    for chore, error in (last or {}).get("failed", {}).items():
        command = (last or {}).get("by_hand", {}).get(chore, "doctor")
        attention.append(
            Attention(f"upkeep failed at {chore}: {sentence(error)}", f"firestore-relay {command}")
        )
    return StatusPart(("upkeep",), last, "upkeep", f"{when(last)} ({schedule.text})", attention)


def _failed_jobs(newest_first: list[Job[Any]]) -> Iterator[Attention]:
    """Yields each failed job, unless a later one has taken up the same work."""
    for job in newest_first:
        if job.state == "failed" and not has_successor(job, newest_first):
            yield Attention(f"The job {job.id} failed: {job.error}.", f"firestore-relay jobs resume {job.id}")


def _brief(job: Job[Any]) -> Json:
    idle = datetime.now(UTC) - job.updated
    return {
        "job": job.id,
        "phase": job.stage,
        "documents": job.documents,
        "moved": ago(idle),
        "error": job.error,
    }


def _progress(job: Json) -> str:
    trouble = f". Trying again: {job['error']}" if job["error"] else ""
    return f"{job['job']}, at {job['phase']}: {job['documents']:,} read, {job['moved']}{trouble}"
