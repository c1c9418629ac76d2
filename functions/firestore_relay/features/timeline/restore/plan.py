"""A restore: one query finds each document's rows of then and now, and steps compare and write in turn."""

from collections.abc import Iterable, Iterator
from datetime import timedelta
from functools import partial
from typing import TypeAlias

from firestore_relay.adapters.bigquery import Parameters, Table
from firestore_relay.adapters.firestore.client import Firestore
from firestore_relay.adapters.firestore.names import can_exist
from firestore_relay.adapters.firestore.requests import Write
from firestore_relay.adapters.firestore.scan import Scan
from firestore_relay.adapters.firestore.scan_range import ScanRange
from firestore_relay.adapters.firestore.snapshots import GETS_AT_ONCE, snapshots
from firestore_relay.adapters.firestore.trees import Version, to_firestore
from firestore_relay.changelog.erased_paths import ErasedPaths
from firestore_relay.changelog.events import Document, create_time, split_name
from firestore_relay.changelog.values import decode_documents
from firestore_relay.core.errors import ServiceError
from firestore_relay.export.erasures import Erasures
from firestore_relay.features.timeline.restore.hidden import as_meant
from firestore_relay.features.timeline.restore.options import RestoreOptions
from firestore_relay.features.timeline.restore.refusals import require_whole_past
from firestore_relay.features.timeline.restore.report import RestoreReport, StepCounts
from firestore_relay.features.timeline.restore.rulings import (
    WRITTEN,
    ChangelogGaps,
    Decision,
    History,
    Judge,
    Ruling,
    whole_since,
)
from firestore_relay.features.timeline.restore.writer import PacedWriter
from firestore_relay.features.timeline.selection import is_first_to_cover
from firestore_relay.features.timeline.versions import selected_rows, sql, versions_clause
from firestore_relay.importing.plan import ExportPlan
from firestore_relay.jobs.plan import Outcome, Phases, Rewind, Work
from firestore_relay.jobs.records import Job, Json
from firestore_relay.jobs.stepping import along_collection, beside_queries
from firestore_relay.settings.model import Export, TableName
from firestore_relay.warehouse.hiding_history import hid_more_until
from firestore_relay.warehouse.labels import pruned_before
from firestore_relay.warehouse.results import count_rows, into_table
from firestore_relay.warehouse.scope import whole_table
from firestore_relay.warehouse.shards import LIFETIME
from firestore_relay.warehouse.sqltext import identifier, literal, timestamp
from firestore_relay.warehouse.staging_tables import staging_label, staging_name

RestoreWork: TypeAlias = Work[RestoreOptions]
# They are a query's parameter. Its request holds 10 MB, and a name up to 6 KiB, though few have 500 bytes.
_NAMES_PER_QUERY = 10_000
# A commit holds 10 MiB, index entries included.
_CHUNK_CHARACTERS = 1 << 20
_SHORTEST_RETENTION = timedelta(days=1)


def histories_query(export: Export, changelog: Table, options: RestoreOptions) -> str:
    """One row for each selected document, with the fields of History."""
    seen = f"`timestamp` <= {timestamp(options.began)}"
    has_former_rows = "FALSE"
    if former := selected_rows(export, changelog, options.selections, export.former_roots):
        has_former_rows = sql("former_rows", changelog=whole_table(changelog), former=former)
    is_unpruned = "TRUE"
    if options.began - options.to > _SHORTEST_RETENTION:
        is_unpruned = sql("unpruned", changelog=whole_table(changelog), to=timestamp(options.to))
    return sql(
        "then_and_now",
        has_former_rows=has_former_rows,
        is_unpruned=is_unpruned,
        versions=versions_clause(export, changelog, options.selections, [export.root], seen),
        to=timestamp(options.to),
        actor=literal(options.by or ""),
        unchanged_too=str(options.checks_unchanged).upper(),
    )


class RestorePlan(ExportPlan[RestoreOptions]):
    """Puts each export's documents back. A document that is as it should be is skipped, so it can repeat."""

    kind = "restore"
    options = RestoreOptions

    @property
    def phases(self) -> Phases[RestoreOptions]:
        return {"check": self._check, "query": self._query, "scan": self._scan, "compare": self._compare}

    def size(self, subjects: Iterable[str]) -> None:
        return None  # The export's count says nothing of the selection's.

    def report(self, job: Job[RestoreOptions]) -> Json:
        return RestoreReport(job, self.services.settings).as_json()

    def lines(self, job: Job[RestoreOptions]) -> Iterator[str]:
        return RestoreReport(job, self.services.settings).lines()

    def warnings(self, job: Job[RestoreOptions]) -> Iterator[str]:
        return RestoreReport(job, self.services.settings).warnings()

    def problems(self, job: Job[RestoreOptions]) -> Iterator[str]:
        return RestoreReport(job, self.services.settings).problems()

    def rewind(self, job: Job[RestoreOptions]) -> Rewind | None:
        """An erasure deletes rows of the table, which shifts others past the steps. Writes stay counted."""
        found = job.results.get(job.subject, {})
        if job.phase != "compare" or not found["rows"] or self._count_rows(job) == found["rows"]:
            return None
        counts = found.get("counts", {}) if job.options.writes else {}
        return Rewind(
            "query", {"counts": {key: counts.get(key, 0) for key in (*map(str, WRITTEN), "claims")}}
        )

    def _check(self, work: RestoreWork) -> Outcome:
        """The first export's step checks all, so that a refusal comes before any write."""
        exports = self._exports(work)
        if exports[0].name == work.job.subject:
            require_whole_past(self.services, exports, work.job.options.selections)
        return Outcome()

    def _query(self, work: RestoreWork) -> Outcome:
        export, changelog, table = self.export(work), self.changelog(work), self._table(work.job)
        query = histories_query(export, changelog, work.job.options)
        save = partial(into_table, kms_key=changelog.kms_key, lifetime=LIFETIME, labels=staging_label(export))
        statements = [save(table, query)]
        if work.job.options.checks_unchanged:
            # Clustered, so that each step of the scan is billed only for its own range. The histories are
            # not: steps share those out by position, and BigQuery may sort a clustered table again.
            names = f"SELECT document_name FROM {identifier(table)}"
            statements.append(save(self._table(work.job, "names"), names, cluster_by="document_name"))
        outcome = beside_queries(work, self.bigquery(work), export.changelog, statements)
        histories = None if outcome.next else self.bigquery(work).table(table)
        return Outcome({"rows": histories.rows if histories else 0}, outcome.next)

    def _scan(self, work: RestoreWork) -> Outcome:
        """Names the live documents of which no row tells. Each selection has steps of its own."""
        options, firestore, task = work.job.options, self._firestore(work), work.step.task
        if not options.checks_unchanged:
            return Outcome()
        if not task:
            named = snapshots(firestore, (each.path for each in options.selections if each.is_document))
            result = self._unrecorded(work, (each.document for each in named if each.document), None)
            return Outcome(result, [{"selection": n} for n, each in enumerate(options.selections)])
        pattern = options.selections[task["selection"]].below(self.export(work).collection)
        if pattern is None:
            return Outcome()

        def read(part: ScanRange) -> tuple[Json, Scan]:
            scan = part.scan(firestore, pattern, [])
            return self._unrecorded(work, (document for document, _ in scan), task["selection"]), scan

        size = min(work.limits.step_documents, _NAMES_PER_QUERY)
        outcome = along_collection(work, firestore, pattern, size, read)
        return outcome._replace(next=[task | each for each in outcome.next])

    def _unrecorded(self, work: RestoreWork, documents: Iterable[Document], selection: int | None) -> Json:
        export, exports, options = self.export(work), self._exports(work), work.job.options
        selections, named = options.selections, set(options.paths)
        # Where the paths overlap, a document belongs to its own, or else to the first.
        earlier = selections[: selection or 0]
        paths = {
            each.name: path
            for each in documents
            if is_first_to_cover(export, exports, path := split_name(each.name)[1])
            and (selection is None or not (path in named or any(other.holds(path) for other in earlier)))
            and (create_time(each) or options.began) <= options.began
        }
        counts = self._counts(work)
        if paths:
            query = sql("recorded", table=identifier(self._table(work.job, "names")))
            parameters: Parameters = {"names": list(paths), "first": min(paths), "last": max(paths)}
            rows = self.bigquery(work).select(query, parameters=parameters, kms_key=export.kms_key)
            for name in paths.keys() - {row["document_name"] for row in rows}:
                counts.add(paths[name], Decision(Ruling.UNKNOWN_PAST))
        return counts.as_result()

    def _compare(self, work: RestoreWork) -> Outcome:
        """One step follows another, so that the job as a whole keeps its pace."""
        start, rows = work.step.task.get("start", 0), work.so_far["rows"]
        stop = min(rows, start + work.limits.step_documents)
        judge, counts, done = self._judge(work), self._counts(work), 0
        writer = PacedWriter(self._firestore(work), work.step.task.get("written", 0))
        histories = (History(**row) for row in self.bigquery(work).rows(self._table(work.job), start, stop))
        try:
            for chunk in _chunks(histories):
                for path, decision in self._restore(work, chunk, judge, writer).items():
                    counts.add(path, decision)
                done += len(chunk)
                if work.limits.retries and not work.deadline.remaining():  # A command has no timeout to fear.
                    stop = start + done
                    break
        except ServiceError:
            if self._count_rows(work.job) == rows:  # Otherwise it read past the end, and `rewind` follows.
                raise
        rest = [{"start": stop, "written": writer.written}] if stop < rows else []
        return Outcome(counts.as_result(), rest, done)

    def _restore(
        self, work: RestoreWork, histories: list[History], judge: Judge, writer: PacedWriter
    ) -> dict[str, Decision]:
        """Decides on each document, and writes those that are to change if the job may."""
        export, exports, options = self.export(work), self._exports(work), work.job.options
        decisions, to_read, writes = {}, {}, []
        for history in histories:
            if can_exist(history.path) and is_first_to_cover(export, exports, history.path):
                if (ruling := judge.from_rows(history)) is None:
                    to_read[history.path] = history
                elif not options.undoes:  # The restore did not touch it, so there is nothing to take back.
                    decisions[history.path] = Decision(ruling)
        for path, document, _ in snapshots(self._firestore(work), to_read):
            live = Version(*decode_documents([document], typed=True)[0]) if document else None
            decisions[path] = decision = judge.decide(to_read[path], live)
            if options.writes and decision.ruling in WRITTEN:
                fields = to_firestore(decision.document, export.root)
                version = document and document.update_time
                writes.append(Write(path, fields, only_if_absent=live is None, only_if_version=version))
            if work.on_read:
                work.on_read()
        return decisions | {path: Decision(why) for path, why in (writer.commit(writes) if writes else ())}

    def _judge(self, work: RestoreWork) -> Judge:
        export, changelog, settings = self.export(work), self.changelog(work), self.services.settings
        erased = ErasedPaths({})
        if settings.state:
            erased = Erasures(self.services.firestore(settings.database), settings.state).unknown_past()
        gaps = ChangelogGaps(
            changelog.created,
            pruned_before(changelog, export),
            hid_more_until(changelog),
            erased,
            as_meant(export.privacy, self._firestore(work)),
            whole_since(export, changelog, work.job.options.began),
        )
        return Judge(export, work.job.options, gaps)

    def _counts(self, work: RestoreWork) -> StepCounts:
        is_stored = work.limits.list_bytes is not None
        return StepCounts(self.services.settings, self.export(work), work.job.options, not is_stored)

    def _count_rows(self, job: Job[RestoreOptions]) -> int:
        export = self.services.settings.exports[job.subject]
        return count_rows(self.services.bigquery(export.table.project), self._table(job), export.kms_key)

    def _table(self, job: Job[RestoreOptions], name: str = "histories") -> TableName:
        return staging_name(self.services.settings.exports[job.subject], f"{job.id}_{name}")

    def _exports(self, work: RestoreWork) -> list[Export]:
        return [self.services.settings.exports[name] for name in work.job.subjects]

    def _firestore(self, work: RestoreWork) -> Firestore:
        return self.services.firestore(self.export(work).database)


def _chunks(histories: Iterable[History]) -> Iterator[list[History]]:
    """As many as are read in one request, and written in one commit."""
    chunk, size = [], 0
    for history in histories:
        chunk.append(history)
        size += len(history.then_data or "") + len(history.latest_data or "")
        if len(chunk) == GETS_AT_ONCE or size > _CHUNK_CHARACTERS:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk
