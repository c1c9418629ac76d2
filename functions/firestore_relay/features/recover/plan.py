"""Plans a recovery. Each step loads, merges and deletes a range of backups, so the backlog shrinks early."""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

import msgspec

from firestore_relay.adapters.firestore.requests import Write
from firestore_relay.adapters.firestore.scan import Scan
from firestore_relay.adapters.firestore.scan_range import ScanRange
from firestore_relay.core.progress import Failed
from firestore_relay.core.wording import count
from firestore_relay.features.recover import backlog
from firestore_relay.features.recover.recovery import Recovery, Report, backup_collection
from firestore_relay.importing.plan import ExportPlan
from firestore_relay.jobs.plan import Ending, Outcome, Phases, Work
from firestore_relay.jobs.records import Job, Json
from firestore_relay.jobs.results import StepResults
from firestore_relay.jobs.stepping import along_collection


class RecoverOptions(msgspec.Struct, frozen=True):
    """Holds the flags of `recover`, and the backups that upkeep skips."""

    adopt: tuple[str, ...] = ()
    collection: str | None = None
    skip_transform: bool = False
    dry_run: bool = False
    set_aside: dict[str, str] = {}


class RecoverResults(StepResults):
    """Holds what one step did, or the sum of all steps. A failure is a backup's path and a reason."""

    read: int = 0  # This counts the collection's other documents too.
    found: int = 0
    inserted: int = 0
    cleared: int = 0
    failed: list[tuple[str, str]] = []
    left_alone: dict[str, int] = {}
    may_pass: int = 0  # So many backups only met a failing transform.
    unloadable: list[tuple[str, str]] = []  # Trying these again at once would not help.


RecoverJob: TypeAlias = Job[RecoverOptions]


class RecoverPlan(ExportPlan[RecoverOptions]):
    """Moves the backed-up rows of some exports into their changelogs."""

    kind = "recover"
    options = RecoverOptions

    @property
    def phases(self) -> Phases[RecoverOptions]:
        return {"recover": self._recover}

    def size(self, subjects: Sequence[str]) -> None:
        """Returns None, since the number of backups depends on the options."""

    def counts(self, job: RecoverJob) -> Report:
        """Returns the job's results in the form that `Relay.recover` gives."""
        found = results_of(job)
        failed = [Failed(*each) for each in found.failed]
        return Report(found.found, found.inserted, found.cleared, failed, found.left_alone)

    def report(self, job: RecoverJob) -> Json:
        counts = self.counts(job)
        failed = [failure._asdict() for failure in counts.failed]
        return vars(counts) | {"failed": failed, "dry_run": job.options.dry_run, "clean": not failed}

    def lines(self, job: RecoverJob) -> Iterator[str]:
        report = self.counts(job)
        if job.options.dry_run:
            yield f"Would merge {count(report.found, 'backup')}, and delete those whose rows arrive."
        else:
            yield (
                f"Found {count(report.found, 'backup')}, inserted {count(report.inserted, 'row')} "
                f"that the changelog lacked, and cleared {count(report.cleared, 'backup')}."
            )
        yield from (
            f"Left alone {count(n, 'document')}: {reason}." for reason, n in report.left_alone.items()
        )
        yield from (f"{path} stays. {reason}." for path, reason in report.failed)

    def ending(self, job: RecoverJob) -> Ending:
        settings, found = self.services.settings, results_of(job)
        if job.options.dry_run or job.options.collection or not settings.state:
            return Ending()
        is_settled = not found.may_pass and job.subjects.keys() == settings.exports.keys()
        left = found.read - found.cleared if is_settled else None

        def writes() -> Iterator[Write]:
            before = self.services.status_store().read().get(backlog.KEY) if job.options.set_aside else None
            yield backlog.Backlog(self.services, before).record(dict(found.unloadable), left)

        return Ending(writes())

    def tidy(self, job: RecoverJob) -> None:
        if job.rewinds:  # Only a job that an earlier release stored leaves staging tables behind.
            super().tidy(job)

    def _recover(self, work: Work[RecoverOptions]) -> Outcome:
        job, settings = work.job, self.services.settings
        if job.subject != next(iter(job.subjects)):
            return Outcome()  # The backups of all exports lie in one collection, which is read once.
        collection = backup_collection(settings, job.options.collection)
        owners = {
            str(export.changelog): export for name, export in settings.exports.items() if name in job.subjects
        }
        owners |= dict.fromkeys(job.options.adopt, self.export(work))

        def read(part: ScanRange) -> tuple[Json, Scan]:
            recovery = Recovery(
                self.services, owners, collection, part, job.options.set_aside, capped=job.scheduled
            )
            report = (
                recovery.survey()
                if job.options.dry_run
                else recovery.run(skip_transform=job.options.skip_transform)
            )
            assert recovery.scan.documents
            shortened = [(path, backlog.brief(why)) for path, why in report.failed]
            results = RecoverResults(
                read=recovery.scan.read,
                found=report.found,
                inserted=report.inserted,
                cleared=report.cleared,
                # A stored job must not quote a document.
                failed=shortened if job.scheduled else [(path, why) for path, why in report.failed],
                left_alone=dict(report.left_alone),
                may_pass=len(recovery.may_pass),
                unloadable=[(path, why) for path, why in shortened if path not in recovery.may_pass],
            )
            return results.as_json(), recovery.scan.documents

        firestore = self.services.firestore(settings.database)
        # Only one MERGE may run at a time, so there is nothing to gain from steps side by side.
        return along_collection(
            work, firestore, collection, work.limits.step_documents, read, in_sequence=True
        )


def results_of(job: RecoverJob) -> RecoverResults:
    """Returns the job's results, which are stored under its first export.

    A stored job that is in a phase of an earlier release will begin again, so its results do not count.
    """
    stored = job.results.get(next(iter(job.subjects)), {}) if job.phase == "recover" else {}
    return RecoverResults.of(stored)
