"""Stores the progress of the first run, as an entry of the status document."""

import hashlib
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple

import msgspec

from firestore_relay.core.errors import refuse_newer
from firestore_relay.jobs.status_store import Entry
from firestore_relay.services import Services
from firestore_relay.settings.deployment import Function, deployed_functions
from firestore_relay.settings.load import all_params
from firestore_relay.settings.model import Export
from firestore_relay.upkeep.first_run.receipts import trigger_id

ENTRY = "first_run"
FORMAT_VERSION = 1
# A new trigger misses writes for some minutes. The import follows those, and so covers what it missed.
TRIGGER_WAIT = timedelta(minutes=5)

Phase = Literal["provisioning", "waiting", "importing", "refreshing", "live"]


class Subject(NamedTuple):
    """A subject is one export, or the claims, under the present settings."""

    name: str  # Jobs and the status document use this name.
    export: Export | None
    triggers: list[Function]
    source: str  # This digest covers the triggers and their targets. A change calls for an import.
    params: str  # This digest covers an export's params. A change calls for provisioning and a refresh.

    @property
    def key(self) -> str:
        """Names the subject in the record, where an export that is called claims must not clash."""
        return f"export {self.name}" if self.export else self.name


class Progress(msgspec.Struct, kw_only=True, omit_defaults=True):
    """Records how far the first run has come for one subject, and when each phase ended."""

    source: str
    params: str
    began: datetime
    # This is false if upkeep began the run, which it may do before the triggers are deployed.
    after_deploy: bool
    provisioned: datetime | None = None
    clustering: tuple[str, ...] | None = None  # The params asked for this at the last provisioning.
    kind: str = ""  # A backfill, verify or audit imports. This is empty if none of them can.
    job: str | None = None
    imported: datetime | None = None
    shortfall: str | None = None  # This says what the job left undone.
    refreshed: datetime | None = None
    error: str | None = None
    failing_since: datetime | None = None
    first_row: datetime | None = None  # The first event that is known to have become a row had this time.
    rows_asked: datetime | None = None  # BigQuery was last asked for that row at this time.

    @property
    def phase(self) -> Phase:
        """Names the part of the run that is under way."""
        if not self.provisioned:
            return "provisioning"
        if not self.imported:
            return "importing" if self.job or self.began + TRIGGER_WAIT <= datetime.now(UTC) else "waiting"
        return "live" if self.refreshed else "refreshing"


class FirstRun(msgspec.Struct):
    """Records the progress of every subject, by `Subject.key`."""

    format_version: int = FORMAT_VERSION
    subjects: dict[str, Progress] = {}
    deployed: datetime | None = None  # A deploy last changed what there is to do at this time.
    at: datetime | None = None  # The run took its last step at this time.

    @classmethod
    def read(cls, entries: Mapping[str, Entry]) -> "FirstRun":
        """Returns the stored record, which is empty before the first deploy of a release that keeps one."""
        entry = entries.get(ENTRY, {})
        refuse_newer("The record of the first run", entry.get("format_version", 1), FORMAT_VERSION)
        return msgspec.convert(entry, cls)

    def progress(self, subject: Subject) -> Progress | None:
        """Returns the subject's progress, unless that was made under other params."""
        found = self.subjects.get(subject.key)
        return found if found and (found.source, found.params) == (subject.source, subject.params) else None

    def follow_deploy(self, subjects: list[Subject], *, by_hook: bool) -> None:
        """Marks as due whatever the present settings call for, and forgets the subjects that are gone."""
        now, before, self.subjects = datetime.now(UTC), self.subjects, {}
        for subject in subjects:
            found = before.get(subject.key)
            if not found or found.source != subject.source or (by_hook and not found.after_deploy):
                clustering = found.clustering if found else None
                found = Progress(
                    source=subject.source, params="", began=now, after_deploy=by_hook, clustering=clustering
                )
            # A deploy can also change files on which the tables depend, so the hook always provisions.
            if by_hook or found.params != subject.params:
                self.deployed, found.params = now, subject.params
                found.provisioned = found.refreshed = found.error = found.failing_since = None
            self.subjects[subject.key] = found


def subjects_of(services: Services) -> list[Subject]:
    """Returns a subject for each export, and one for the claims if they are on."""
    settings, store = services.settings, services.status_store()
    triggers = [function for function in deployed_functions(settings) if function.kind == "trigger"]
    params = [param for param in all_params(services.features()) if param.section.per_export]

    def subject(name: str, export: Export | None, texts: list[str]) -> Subject:
        own = [each for each in triggers if each.exports == ((export,) if export else ())]
        source = [store.source_of(name), *(trigger_id(each, settings) for each in own)]
        return Subject(name, export, own, _digest(source), _digest(texts))

    subjects = []
    for export in settings.exports.values():
        given = [param for param in params if export.reader.text(param)]
        texts = [f"{param.name}={export.reader.text(param)}" for param in given]
        subjects.append(subject(export.name, export, texts))
    if settings.claims.enabled:
        subjects.append(subject("claims", None, []))
    return subjects


def _digest(parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()[:16]
