"""Words the lines of `status` on the first run, the triggers, and the exporters that ours replace."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from firestore_relay.core.wording import command_line, sentence
from firestore_relay.jobs.records import Job
from firestore_relay.jobs.status_store import Entry
from firestore_relay.services import Services
from firestore_relay.services.hooks import Attention, StatusPart
from firestore_relay.settings.codebase import CODEBASE
from firestore_relay.settings.params.deployment import MIGRATED_FROM, UNINSTALL_COMMANDS
from firestore_relay.upkeep.first_run.receipts import leaves_receipts, read_receipts, trigger_id
from firestore_relay.upkeep.first_run.record import TRIGGER_WAIT, FirstRun, Progress, Subject, subjects_of

RUN_HOOK = f"firebase functions:lifecycle:run afterRedeploy {CODEBASE}"
# A new account's roles count everywhere within about seven minutes.
_FAILING_FOR = timedelta(minutes=10)
_STALLED_AFTER = timedelta(minutes=20)
_DOING = {
    "backfill": "importing the existing documents",
    "verify": "comparing the existing documents with their rows",
    "audit": "giving the existing users their claims",
}
_BY_HAND = {"backfill": "backfill", "verify": "verify --repair", "audit": "claims audit --repair"}


class SubjectStatus(NamedTuple):
    """Says where one subject stands in the first run."""

    subject: Subject
    progress: Progress | None  # There is none until the run has begun under the present params.
    job: Job[Any] | None  # The job is read only while it imports.
    attention: list[Attention]

    @property
    def is_live(self) -> bool:
        """Says whether the run has nothing left to do for the subject."""
        return bool(self.progress and self.progress.phase == "live")

    @property
    def text(self) -> str:
        """Says in words what is under way for the subject."""
        progress = self.progress
        if not progress:
            return "not begun under these params"
        trouble = f". Trying again: {progress.error}" if progress.error else ""
        if progress.phase == "waiting":
            minutes = (progress.began + TRIGGER_WAIT - datetime.now(UTC)) // timedelta(minutes=1) + 1
            return f"waiting {minutes} min more, since a new trigger misses writes at first"
        if progress.phase == "importing" and progress.kind:
            return _DOING[progress.kind] + (f": {self.job.documents:,} read" if self.job else "") + trouble
        if progress.phase == "live":
            uncompared = ". Its rows cannot be compared, so none were imported" * (not progress.kind)
            return f"finished at {_time(progress.refreshed)}{uncompared}"
        return progress.phase + trouble


def subject_statuses(services: Services, entries: Mapping[str, Entry]) -> list[SubjectStatus]:
    """Returns where each subject stands."""
    record, found = FirstRun.read(entries), []
    for subject in subjects_of(services):
        progress = record.progress(subject)
        seen = (
            services.jobs().store.job(progress.job)
            if progress and progress.job and not progress.imported
            else None
        )
        attention = list(_attention(subject, progress, record, entries)) if progress else []
        found.append(SubjectStatus(subject, progress, seen.job if seen else None, attention))
    return found


def first_run_parts(
    services: Services, entries: Mapping[str, Entry], *, others_ok: bool
) -> Iterator[StatusPart]:
    """Yields the lines of `status`. `others_ok` says that nothing else needs a person."""
    if not FirstRun.read(entries).subjects:
        return  # Nothing was deployed, as on the emulators.
    receipts = read_receipts(services)
    for status in subject_statuses(services, entries):
        subject, progress = status.subject, status.progress
        value = {key: getattr(progress, key, None) for key in ("phase", "began", "job", "error")}
        text = f"{subject.key}: {status.text}"
        yield StatusPart(("first_run", subject.key), value, "first run", text, status.attention)
        since = None
        for trigger in subject.triggers:
            since = receipts.get(trigger_id(trigger, services.settings))
            if progress and not leaves_receipts(trigger):  # Otherwise the row may be the old exporter's.
                since = since or progress.first_row
            text = f"delivers since {_time(since)}" if since else "no event seen yet"
            yield StatusPart(
                ("triggers", trigger.name), {"delivers_since": since}, "trigger", f"{trigger.name}: {text}"
            )
        is_well = others_ok and status.is_live and not status.attention
        for name in subject.export.get(MIGRATED_FROM) if subject.export else ():
            yield _old_exporter(name, delivers=bool(since), is_well=is_well)


def _old_exporter(name: str, *, delivers: bool, is_well: bool) -> StatusPart:
    kind, _, instance = name.partition(":")
    command = UNINSTALL_COMMANDS[kind].format(instance)
    if not delivers:
        text = "keep it: our trigger has had no event yet. Write a document to see one"
    elif not is_well:
        text = "keep it until the first run has finished, and nothing needs you"
    else:
        text = f"it can go once its queues are empty: `{command}`. Then remove it from {MIGRATED_FROM.name}"
    value = {"can_go": delivers and is_well, "command": command}
    return StatusPart(("old_exporters", name), value, "old exporter", f"{name}: {text}")


def _attention(
    subject: Subject, progress: Progress, record: FirstRun, entries: Mapping[str, Entry]
) -> Iterator[Attention]:
    now, export = datetime.now(UTC), ["--export", subject.name] if subject.export else []
    if progress.failing_since and now - progress.failing_since > _FAILING_FOR:
        by_hand = {"provisioning": "provision", "refreshing": "refresh"}.get(progress.phase)
        yield Attention(
            f"The first run of {subject.key} keeps failing at {progress.phase}: {sentence(progress.error)}",
            command_line("firestore-relay", *([by_hand, *export] if by_hand else ["doctor"])),
        )
    elif progress.phase != "live" and record.at and now - record.at > _STALLED_AFTER:
        yield Attention(f"The first run of {subject.key} has not moved since {_time(record.at)}.", RUN_HOOK)
    if progress.shortfall and progress.imported:
        later = (entries.get(f"{progress.kind} {subject.name}") or {}).get("at")
        if not later or datetime.fromisoformat(later) < progress.imported:
            yield Attention(
                f"The first {progress.kind} of {subject.key} {progress.shortfall}.",
                command_line("firestore-relay", *_BY_HAND[progress.kind].split(), "--remote", *export),
            )


def _time(time: datetime | None) -> str:
    return f"{time:%Y-%m-%d %H:%M} UTC"
