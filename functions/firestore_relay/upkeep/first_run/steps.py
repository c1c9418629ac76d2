"""Takes one subject through the first run. Every step is safe to repeat, also by two tasks at once."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from firestore_relay.adapters.bigquery import Table
from firestore_relay.core.errors import ConflictError, RelayError
from firestore_relay.core.logs import log
from firestore_relay.core.wording import count
from firestore_relay.jobs.records import Job
from firestore_relay.jobs.scheduling import UpkeepRun
from firestore_relay.jobs.status_store import Entry
from firestore_relay.services import Services
from firestore_relay.settings.model import Export
from firestore_relay.upkeep.first_run.receipts import leaves_receipts
from firestore_relay.upkeep.first_run.record import TRIGGER_WAIT, Progress, Subject
from firestore_relay.warehouse.provision import provision
from firestore_relay.warehouse.scope import own_rows, whole_table
from firestore_relay.warehouse.sqltext import timestamp

# A verify skips writes that are newer than this. It starts at the end of TRIGGER_WAIT, so it still covers
# the minutes in which the trigger missed some.
_SETTLE_SECONDS = 60


def advance(services: Services, run: UpkeepRun, subject: Subject, progress: Progress) -> None:
    """Does what is due for the subject without waiting, and notes it in `progress`."""
    if progress.phase == "provisioning":
        _provision(services, subject, progress)
    if progress.phase == "importing":
        _import(services, run.before, subject, progress)
    if progress.phase == "refreshing":
        _refresh(services, run, subject.export, progress)
    if subject.export and is_time_to_look_for_rows(subject, progress):
        progress.rows_asked = datetime.now(UTC)
        with suppress(RelayError):  # Nothing waits for the answer.
            progress.first_row = _first_row(services, subject.export, progress.began)


def is_time_to_look_for_rows(subject: Subject, progress: Progress) -> bool:
    """Says whether to ask BigQuery if the trigger delivers. The query is billed, so its intervals double."""
    if progress.first_row or not progress.imported or all(map(leaves_receipts, subject.triggers)):
        return False
    asked = progress.rows_asked
    return not asked or datetime.now(UTC) - asked > max(asked - progress.began, TRIGGER_WAIT)


def _provision(services: Services, subject: Subject, progress: Progress) -> None:
    if export := subject.export:
        bigquery = services.bigquery(export)
        clustering = _clustering(export, bigquery.table(export.changelog), progress.clustering)
        if steps := provision(bigquery, export._replace(clustering=clustering), services.features()):
            log.info("Provisioned", extra={"steps": steps})
        progress.clustering = export.clustering
        if not (progress.kind or progress.imported):
            # A backfill would add a row for each document, and a verify adds only those that are lacking.
            can_verify = "verify" if export.timestamp_is_event_time else ""
            progress.kind = can_verify if _has_rows(services, export) else "backfill"
    else:
        progress.kind = "audit"
    progress.provisioned = datetime.now(UTC)


def _clustering(export: Export, changelog: Table | None, former: tuple[str, ...] | None) -> tuple[str, ...]:
    """Returns the columns to cluster by. Those that a user chose by hand stay until the param changes."""
    if not changelog:
        return export.clustering
    if former is None:
        return changelog.clustering or export.clustering
    return changelog.clustering if former == export.clustering else export.clustering


def _import(services: Services, entries: Mapping[str, Entry], subject: Subject, progress: Progress) -> None:
    """Starts the subject's job, or looks whether that has ended. Upkeep resumes one that fails."""
    if progress.kind:
        source = services.status_store().source_of(subject.name)
        job_id = f"{progress.kind}-{subject.name}-first-{int(progress.began.timestamp())}-{source}".lower()
        if not (seen := services.jobs().store.job(job_id)):
            with suppress(ConflictError):  # Another job does this work now, so a later step tries again.
                progress.job = _start(services, entries, subject, progress.kind, job_id).id
            return
        progress.job = job_id
        if seen.job.state not in ("done", "cancelled") and not _is_superseded(seen.job, entries):
            return
        progress.shortfall = _shortfall(seen.job, services.status_store().read())
    progress.imported = datetime.now(UTC)


def _start(
    services: Services, entries: Mapping[str, Entry], subject: Subject, kind: str, job_id: str
) -> Job[Any]:
    upkeep, key = services.settings.upkeep, f"{kind} {subject.name}"
    options: dict[str, object] = {"max_reads": upkeep.max_reads}
    if kind != "backfill":
        # Whoever has been checking this subject without AUTO_REPAIR wants to be asked first.
        options["repair"] = key not in entries or ("rows" if subject.export else "claims") in upkeep.repairs
        options["after"] = entries.get(key, {}).get("next_after")
    if kind == "verify":
        options["settle"] = _SETTLE_SECONDS
    if kind == "audit":
        options["settings_proven"] = f"proven {subject.name}" in entries
    plan, noted = services.jobs().plan_of(kind), services.status_store().entry(f"started {key}")
    return services.jobs().start(
        plan, [subject.name], plan.options(**options), scheduled_as=job_id, also=[noted]
    )


def _is_superseded(job: Job[Any], entries: Mapping[str, Entry]) -> bool:
    """Says whether the job has failed, and someone has since done all of its work with a command."""
    later = entries.get(f"{job.kind} {job.subject}")
    if not (job.state == "failed" and later and later.get("whole", True)):
        return False
    return datetime.fromisoformat(later["at"]) > job.updated


def _shortfall(job: Job[Any], entries: Mapping[str, Entry]) -> str | None:
    """Returns what the job left undone, apart from the differences that `status` shows for any check."""
    found = entries.get(f"{job.kind} {job.subject}", {})
    if job.state == "cancelled":
        return "was cancelled"
    if found.get("failed"):
        return f"could not import {count(found['failed'], 'document')}"
    # A check that found nothing in the part that it read gives no reason to pay for the rest now.
    if found.get("next_after") and (job.kind == "backfill" or found.get("repaired")):
        return "stopped at MAX_READS_PER_JOB"
    return None


def _refresh(services: Services, run: UpkeepRun, export: Export | None, progress: Progress) -> None:
    """Does upkeep's refresh of the export now, if it has one, whenever that would be due."""
    if export:
        name, due_since = (
            f"refresh {export.name}",
            max(filter(None, (progress.provisioned, progress.imported))),
        )

        def is_recent(entry: Entry | None) -> bool:
            return bool(entry and datetime.fromisoformat(entry["at"]) >= due_since)

        for key in (name, f"tried {name}"):
            if not is_recent(run.before.get(key)):
                run.before.pop(key, None)
        run.reachable = [export]
        for chore in (chore for feature in services.features() for chore in feature.chores(services, run)):
            if chore.name == name:
                chore.run()
                if not is_recent(services.status_store().read().get(name)):
                    return  # Another refresh is running, which may have begun before the import ended.
    progress.refreshed = datetime.now(UTC)


def _has_rows(services: Services, export: Export) -> bool:
    """Asks by a query, since a table's own count leaves out its streaming buffer. It reads no column."""
    return bool(_select(services, export, "SELECT 1 AS found FROM {changelog} LIMIT 1"))


def _first_row(services: Services, export: Export, since: datetime) -> datetime | None:
    """Returns the time of the first event since then. Imports and repairs have other operations."""
    ours = own_rows(export, or_rootless=True)
    condition = f"operation IN ('CREATE', 'UPDATE') AND timestamp >= {timestamp(since)} AND {ours}"
    rows = _select(services, export, "SELECT MIN(timestamp) AS earliest FROM {changelog} WHERE " + condition)
    return rows[0]["earliest"] if rows else None


def _select(services: Services, export: Export, query: str) -> list[dict[str, Any]]:
    bigquery = services.bigquery(export).capped(export.max_bytes_billed)
    if not (changelog := bigquery.table(export.changelog)):
        return []
    return list(bigquery.select(query.replace("{changelog}", whole_table(changelog), 1)))
