"""In a backfill, steps load documents into staging tables, and a MERGE adds those that the changelog lacks.

Without a batch size, the steps read side by side and there is one MERGE. With one, they read in sequence,
and each batch is merged and noted in the checkpoint before the next begins.
"""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import msgspec

from firestore_relay.adapters.firestore.scan import Scan
from firestore_relay.adapters.firestore.scan_range import ScanRange
from firestore_relay.changelog.events import split_name
from firestore_relay.changelog.rows import EventRows, import_rows, records_types
from firestore_relay.changelog.values import with_data
from firestore_relay.core.errors import OutageError
from firestore_relay.core.progress import Failed, ignore
from firestore_relay.core.wording import count
from firestore_relay.features.backfill.checkpoint import Checkpoint
from firestore_relay.importing.importer import ImportCounts, Importer, derived_event_id
from firestore_relay.importing.plan import ExportPlan, totals
from firestore_relay.importing.target import fitted, open_changelog
from firestore_relay.jobs.plan import Ending, Outcome, Phases, Work
from firestore_relay.jobs.records import Job, Json
from firestore_relay.jobs.results import StepResults
from firestore_relay.jobs.stepping import along_collection, first_task
from firestore_relay.services import Services
from firestore_relay.settings.model import Export
from firestore_relay.warehouse.hiding import HidingRecord
from firestore_relay.warehouse.staging_tables import drop_staging

FIRST_BATCH = 5000
_MAX_BATCH = 1_000_000


class BackfillOptions(msgspec.Struct, frozen=True):
    """Holds the flags of `backfill`, or what the first run asks for."""

    restart: bool = False
    batch_size: int | None = None  # The first batch has this size.
    max_reads: int | None = None  # The first run stops here, and a later backfill goes on.


class Batch(msgspec.Struct, frozen=True):
    """A batch is the task of a step that reads or merges it."""

    number: int
    size: int
    after: str | None  # Reading goes on after this path. In a merge, None marks the last batch.
    left: int  # The batch still takes so many documents. At 0 it is merged.
    failed: int  # So many documents have failed until now.

    @property
    def name(self) -> str:
        """Names the batch's staging tables."""
        return f"batch{self.number}"


class BackfillResults(StepResults):
    """Holds what one step of `backfill` has found or done, or the sum of all steps so far."""

    wildcard_ids: bool = False
    hiding: int = 0  # The hidden fields had this revision when the job began.
    resumed_after: str | None = None
    through: str | None = None  # Reading stopped at this path, because of `max_reads`.
    tally: ImportCounts = msgspec.field(default_factory=ImportCounts)


BackfillWork: TypeAlias = Work[BackfillOptions]


class BackfillPlan(ExportPlan[BackfillOptions]):
    """Imports the documents of each export.

    `on_failure` is called for each document that fails, and `on_resume` when a checkpoint is taken up.
    """

    kind = "backfill"
    options = BackfillOptions

    def __init__(
        self,
        services: Services,
        on_failure: Callable[[Failed], object] = ignore,
        on_resume: Callable[[str], object] = ignore,
    ) -> None:
        super().__init__(services)
        self._on_failure = on_failure
        self._on_resume = on_resume

    @property
    def phases(self) -> Phases[BackfillOptions]:
        return {"prepare": self._prepare, "read": self._read, "merge": self._finish}

    def report(self, job: Job[BackfillOptions]) -> Json:
        reports = {}
        for name in job.subjects:
            found = BackfillResults.of(job.results.get(name, {}))
            reports[name] = found.tally.as_json() | {"resumed_after": found.resumed_after}
        report = totals(reports, "read", "inserted", "filtered", "failed")
        return report | {"dry_run": False, "clean": not report["failed"]}

    def lines(self, job: Job[BackfillOptions]) -> Iterator[str]:
        for name, report in self.report(job)["exports"].items():
            if len(job.subjects) > 1:
                yield f"{name}:"
            if report["resumed_after"]:
                yield f"Resumed after {report['resumed_after']}."
            filtered = f" The transform filtered out {report['filtered']:,}." if report["filtered"] else ""
            read, added = count(report["read"], "document"), count(report["inserted"], "row")
            yield f"Read {read} and added {added}.{filtered}"
            for failure in report["failures"]:
                yield f"{failure['path']} failed. {failure['reason']}."
            if report["failed"]:
                yield f"{count(report['failed'], 'document')} failed. Fix the cause, and run backfill again."

    def ending(self, job: Job[BackfillOptions]) -> Ending:
        if not self.services.settings.state:
            return Ending()
        status, found = self.services.status_store(), job.results
        return Ending(
            status.entry(
                f"{self.kind} {name}", failed=report["failed"], next_after=found[name].get("through")
            )
            for name, report in self.report(job)["exports"].items()
        )

    def _prepare(self, work: BackfillWork) -> Outcome:
        changelog = open_changelog(self.services, self.export(work))
        export = fitted(self.services, self.export(work), changelog)
        result = BackfillResults(export.wildcard_ids, HidingRecord.on(changelog).revision)
        # It is loaded for a restart too, which must not overwrite someone else's table of that name.
        position = Checkpoint(self.bigquery(work), export, changelog, result.hiding).load()
        if position and not work.job.options.restart:
            self._on_resume(position.after)
            result.resumed_after, result.tally.failed = position.after, position.failed
        return Outcome(result.as_json())

    def _read(self, work: BackfillWork) -> Outcome:
        size, after = work.job.options.batch_size, _so_far(work).resumed_after
        if size is None:
            export, reads = self.export(work), work.job.options.max_reads
            firestore = self.services.firestore(export.database)
            task = work.step.task or first_task(firestore, export.collection, after, reads)
            return self._stage(work, self._importer(work), "", task)
        first = Batch(0, size, after, size, _so_far(work).tally.failed)
        batch = msgspec.convert(work.step.task, Batch) if work.step.task else first
        return self._read_batch(work, batch) if batch.left else self._merge_batch(work, batch)

    def _read_batch(self, work: BackfillWork, batch: Batch) -> Outcome:
        importer, task = self._importer(work), msgspec.to_builtins(batch)
        try:
            outcome = self._stage(work, importer, batch.name, task)
        except OutageError as error:
            if work.limits.remote:
                raise
            for statement in self.merge_statements(work, batch.name):
                self.bigquery(work).execute(statement)
            # The next run begins with the last document that passed, by which it can tell an outage.
            if after := importer.second_last_path or batch.after:
                self._checkpoint(work).save(after, batch.failed + importer.tally.failed)
            raise OutageError(
                f"{error}. Mend it and run backfill again: it goes on where it stopped."
            ) from None
        rest = outcome.next[0] if outcome.next else {"after": outcome.result.pop("through", None), "left": 0}
        return outcome._replace(next=[{**task, **rest, "failed": batch.failed + importer.tally.failed}])

    def _merge_batch(self, work: BackfillWork, batch: Batch) -> Outcome:
        if "merged" not in work.step.task:
            # The tables are dropped by a step of its own, so that a repeat of this one counts the same rows.
            outcome = self.merge(work, batch.name)
            return outcome._replace(next=outcome.next or [work.step.task | {"merged": True}])
        drop_staging(self.bigquery(work), self.export(work), f"{work.job.id}_{batch.name}")
        if batch.after is None:
            return Outcome()
        self._checkpoint(work).save(batch.after, batch.failed)
        # Each MERGE scans the changelog's event ids. Doubling keeps the total linear.
        size = min(2 * batch.size, _MAX_BATCH)
        return Outcome(
            next=[msgspec.to_builtins(Batch(batch.number + 1, size, batch.after, size, batch.failed))]
        )

    def _finish(self, work: BackfillWork) -> Outcome:
        outcome = Outcome() if work.job.options.batch_size else self.merge(work)
        if not outcome.next and (stopped_after := _so_far(work).through):
            self._checkpoint(work).save(stopped_after, _so_far(work).tally.failed)
        elif not outcome.next:
            self._checkpoint(work).clear()
        return outcome

    def _stage(self, work: BackfillWork, importer: Importer, batch: str, first: Json) -> Outcome:
        export = importer.export
        firestore = self.services.firestore(export.database)

        def read(part: ScanRange) -> tuple[Json, Scan]:
            scan = part.scan(firestore, export.collection, parsed=False)
            rows = _imports(export, scan, _so_far(work).hiding)
            return BackfillResults(tally=importer.stage(rows, self.staging(work, batch))).as_json(), scan

        return along_collection(
            work, firestore, export.collection, work.limits.step_documents, read, lambda: first
        )

    def _importer(self, work: BackfillWork) -> Importer:
        export = self.export(work)._replace(wildcard_ids=_so_far(work).wildcard_ids)
        return Importer(self.services, export, self._on_failure)

    def _checkpoint(self, work: BackfillWork) -> Checkpoint:
        return Checkpoint(self.bigquery(work), self.export(work), self.changelog(work), _so_far(work).hiding)


def _so_far(work: BackfillWork) -> BackfillResults:
    return BackfillResults.of(work.so_far)


def _imports(export: Export, scan: Scan, hiding: int) -> Iterator[tuple[str, EventRows]]:
    """Yields each document's path and rows, with an event id by which the MERGE skips a repeat.

    The id changes with the document's version, the `hiding` revision and the audit columns, so that a
    backfill gives existing documents their types.
    """
    revision = [part for part in (hiding, export.audit_columns and "audit") if part]
    for document, read_time, data in with_data(scan, typed=records_types(export)):
        name, updated = document.name, document.update_time
        event_id = derived_event_id("import", name, updated.seconds * 10**9 + updated.nanos, *revision)
        yield split_name(name)[1], import_rows(export, event_id, read_time, document, data)
