"""Defines the job `verify`: steps load digests, BigQuery joins them once, and steps classify what differs."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from functools import partial
from typing import TypeAlias

from firestore_relay.adapters.bigquery import Table
from firestore_relay.adapters.firestore.client import Firestore
from firestore_relay.adapters.firestore.scan import Scan
from firestore_relay.adapters.firestore.scan_range import EVERYTHING, ScanRange
from firestore_relay.changelog.events import split_name, update_time
from firestore_relay.core.deadline import Deadline
from firestore_relay.core.errors import RelayError, ServiceError
from firestore_relay.core.wording import count
from firestore_relay.features.verify.comparison import (
    Comparison,
    Discrepancy,
    repair_rows,
    require_comparable,
    suspects_table,
)
from firestore_relay.features.verify.options import VerifyOptions
from firestore_relay.features.verify.report import FINDINGS, Findings, VerifyResults
from firestore_relay.features.verify.suspects import excluded_rows_query, unknown_sources_query
from firestore_relay.importing.importer import Importer
from firestore_relay.importing.plan import ExportPlan, totals
from firestore_relay.importing.target import fitted, open_changelog
from firestore_relay.jobs.plan import Ending, Outcome, Phases, Rewind, Work
from firestore_relay.jobs.records import Job, Json
from firestore_relay.jobs.stepping import Slices, along_collection, along_table, beside_queries, first_task
from firestore_relay.settings.params import EXCLUDE_COLLECTIONS
from firestore_relay.settings.upkeep import WORK_TIMEOUT
from firestore_relay.upkeep.findings import conclude
from firestore_relay.warehouse.hiding import HidingRecord, disclosure, require_hiding
from firestore_relay.warehouse.names import count_without_database
from firestore_relay.warehouse.results import count_rows, table_checksum

VerifyWork: TypeAlias = Work[VerifyOptions]
# The results that come from reading the table of suspects.
_FROM_SUSPECTS = frozenset(
    (*FINDINGS, "untraceable", "unsettled_rows", "documents", "tally", "judge_checksum", "repair_checksum")
)
_MAX_REWINDS = 10


class VerifyPlan(ExportPlan[VerifyOptions]):
    """Compares each export's documents with their latest rows, and repairs the differences."""

    kind = "verify"
    options = VerifyOptions

    @property
    def phases(self) -> Phases[VerifyOptions]:
        return {
            "begin": self._begin,
            "read": self._read,
            "join": self._join,
            "judge": self._classify,  # Open jobs store the names of their phases.
            "repair": self._repair,
            "merge": self._merge,
            "tables": self._check_tables,
        }

    def findings(self, job: Job[VerifyOptions]) -> dict[str, Findings]:
        """Returns the job's findings for each export."""
        return {name: Findings(job, name, self.services.settings.exports.get(name)) for name in job.subjects}

    def report(self, job: Job[VerifyOptions]) -> Json:
        findings = self.findings(job)
        report = totals(
            {name: each.as_json() for name, each in findings.items()}, *FINDINGS, "checked", "unsettled"
        )
        return report | {"clean": all(each.clean for each in findings.values())}

    def lines(self, job: Job[VerifyOptions]) -> Iterator[str]:
        for name, findings in self.findings(job).items():
            if len(job.subjects) > 1:
                yield f"{name}:"
            yield from findings.lines()

    def warnings(self, job: Job[VerifyOptions]) -> Iterator[str]:
        for name, stored in job.results.items():
            found = VerifyResults.of(stored)
            if found.disclosure:
                yield f"The rows of {name} may only seem stale, because {found.disclosure}."
            for collection, rows in found.excluded_rows.items():
                yield (
                    f"{collection} is excluded, but the export {name} still has {count(rows, 'live row')} "
                    "of it, which nothing updates. Erasing its documents with --recursive removes them."
                )

    def problems(self, job: Job[VerifyOptions]) -> Iterator[str]:
        return (problem for findings in self.findings(job).values() for problem in findings.problems())

    def rewind(self, job: Job[VerifyOptions]) -> Rewind | None:
        """Starts over with the suspects unless the last phase has read each of them exactly once.

        Slices of a table can overlap or leave gaps: BigQuery promises no order, and an erasure deletes rows.
        """
        found = VerifyResults.of(job.results.get(job.subject, {}))
        has_read = job.phase == "judge" or (
            job.phase == "repair" and self.findings(job)[job.subject].to_repair
        )
        if not (has_read and found.suspects):
            return None
        export = self.services.settings.exports[job.subject]
        suspects = Table(suspects_table(export, job.id))
        total = table_checksum(self.services.bigquery(export), suspects, "document_name")
        if total == (found.judge_checksum if job.phase == "judge" else found.repair_checksum):
            return None
        if job.rewinds >= _MAX_REWINDS:
            raise RelayError(
                f"The rows of {suspects.name} keep changing while they are read. Run verify again"
            )
        found.suspects = self._count_suspects(job)
        return Rewind("judge", {k: v for k, v in found.as_json().items() if k not in _FROM_SUSPECTS})

    def ending(self, job: Job[VerifyOptions]) -> Ending:
        if job.options.dry_run:
            return Ending()
        return conclude(self.services, job, (findings.check() for findings in self.findings(job).values()))

    def _begin(self, work: VerifyWork) -> Outcome:
        export = self.export(work)
        require_comparable(export)
        result = VerifyResults(began=self._firestore(work).now().isoformat())
        changelog = self.bigquery(work).table(export.changelog)
        if work.job.options.writes:
            require_hiding(export, changelog or open_changelog(self.services, export))
        elif changelog:
            result.disclosure = disclosure(export, HidingRecord.on(changelog))
        else:
            result.no_changelog = True
        return Outcome(result.as_json())

    def _read(self, work: VerifyWork) -> Outcome:
        firestore, collection, options = self._firestore(work), self.export(work).collection, work.job.options

        def digest(part: ScanRange) -> tuple[Json, Scan]:
            return self._comparison(work).digest(part, work.step.id, work.attempt)

        def note_as_missing(part: ScanRange) -> tuple[Json, Scan]:
            scan = part.scan(firestore, collection, [])
            cutoff = datetime.fromisoformat(_so_far(work).began) - timedelta(seconds=options.settle)
            differences = [
                Discrepancy(
                    "unsettled_rows" if update_time(document) > cutoff else "missing",
                    split_name(document.name)[1],
                )
                for document, _ in scan
            ]
            result = _counted(differences, options.limit)
            result.checked = len(differences)
            return result.as_json(), scan

        read = note_as_missing if _so_far(work).no_changelog else digest
        first = partial(first_task, firestore, collection, options.after, options.max_reads)
        return along_collection(work, firestore, collection, work.limits.step_documents, read, first)

    def _join(self, work: VerifyWork) -> Outcome:
        if _so_far(work).no_changelog:
            return Outcome()
        export, bigquery = self.export(work), self.bigquery(work)
        if not work.step.task:  # The time is stored first, so that no later attempt can move it.
            changelog = self.changelog(work)
            rows = bigquery.select(unknown_sources_query(export, changelog))
            result = VerifyResults(unknown_sources={row["root"]: row["live"] for row in rows})
            result.without_database = count_without_database(bigquery, export, changelog)
            if export.get(EXCLUDE_COLLECTIONS):
                rows = bigquery.select(excluded_rows_query(export, changelog))
                result.excluded_rows = {row["name"]: row["live"] for row in rows}
            result.joined = self._firestore(work).now().isoformat()
            return Outcome(result.as_json(), [{"statement": 0}])
        statement = self._comparison(work).join_statement(self._findings(work).covered)
        outcome = beside_queries(work, bigquery, export.changelog, [statement])
        suspects = None if outcome.next else bigquery.table(suspects_table(export, work.job.id))
        return Outcome(VerifyResults(suspects=suspects.rows if suspects else 0).as_json(), outcome.next)

    def _classify(self, work: VerifyWork) -> Outcome:
        def classify(slices: Slices) -> Json:
            comparison = self._comparison(work)
            counts = _counted(self._differences(work, comparison, slices), work.job.options.limit)
            counts.judge_checksum = comparison.checksum_read
            return counts.as_json()

        return along_table(work, _so_far(work).suspects, work.limits.step_documents, classify)

    def _repair(self, work: VerifyWork) -> Outcome:
        kinds, export = self._findings(work).to_repair, self.export(work)
        if not kinds:
            return Outcome()
        if not work.step.task:
            export = fitted(self.services, export, open_changelog(self.services, export))
            return Outcome(
                next=[{"start": 0, "stop": _so_far(work).suspects, "wildcard_ids": export.wildcard_ids}]
            )

        def repair(slices: Slices) -> Json:
            importer = Importer(self.services, export._replace(wildcard_ids=work.step.task["wildcard_ids"]))
            comparison = self._comparison(work)
            wrong = (each for each in self._differences(work, comparison, slices) if each.verdict in kinds)
            rows = repair_rows(self._firestore(work), importer.export, wrong)
            tally = importer.stage(rows, self.staging(work))
            return VerifyResults(tally=tally, repair_checksum=comparison.checksum_read).as_json()

        return along_table(work, _so_far(work).suspects, work.limits.step_documents, repair)

    def _merge(self, work: VerifyWork) -> Outcome:
        return Outcome() if _so_far(work).tally is None else self.merge(work)

    def _check_tables(self, work: VerifyWork) -> Outcome:
        findings, export, services = self._findings(work), self.export(work), self.services
        if findings.covered != EVERYTHING or _so_far(work).no_changelog:
            return Outcome()
        if work.job.scheduled:
            services = services.bounded(export.max_bytes_billed, Deadline(WORK_TIMEOUT - 60))
        repair = work.job.options.writes and (work.job.scheduled or not findings.awaits_approval)
        checks = (
            each for f in services.features() for each in f.check_tables(services, export, repair=repair)
        )
        return Outcome(VerifyResults(tables=[check for check in checks if check.differences]).as_json())

    def _differences(self, work: VerifyWork, comparison: Comparison, slices: Slices) -> Iterator[Discrepancy]:
        findings = self._findings(work)
        joined, sure = datetime.fromisoformat(_so_far(work).joined), findings.names_are_sure
        try:
            for start, stop in slices:
                for each in comparison.classify(findings.covered, joined, start, stop):
                    is_a_guess = each.verdict == "orphaned" and not sure
                    yield each._replace(verdict="untraceable") if is_a_guess else each
        except ServiceError:
            # After an erasure the slice may reach past the table's end. `rewind` then starts over.
            if self._count_suspects(work.job) == _so_far(work).suspects:
                raise

    def _count_suspects(self, job: Job[VerifyOptions]) -> int:
        export = self.services.settings.exports[job.subject]
        bigquery = self.services.bigquery(export)
        return count_rows(bigquery, suspects_table(export, job.id))

    def _comparison(self, work: VerifyWork) -> Comparison:
        began, settle = (
            datetime.fromisoformat(_so_far(work).began),
            timedelta(seconds=work.job.options.settle),
        )
        return Comparison(self.services, self.export(work), self.changelog(work), work.job.id, began, settle)

    def _findings(self, work: VerifyWork) -> Findings:
        return Findings(work.job, work.job.subject, self.export(work))

    def _firestore(self, work: VerifyWork) -> Firestore:
        return self.services.firestore(self.export(work).database)


def _so_far(work: VerifyWork) -> VerifyResults:
    return VerifyResults.of(work.so_far)


def _counted(differences: Iterable[Discrepancy], limit: int) -> VerifyResults:
    """Returns the number of each verdict, and the first names of each finding."""
    counts: Counter[str] = Counter()
    names: dict[str, list[str]] = {kind: [] for kind in FINDINGS}
    for each in differences:
        counts[each.verdict] += 1
        if each.verdict in names:
            names[each.verdict].append(each.shown)
    return VerifyResults(
        missing=counts["missing"],
        stale=counts["stale"],
        orphaned=counts["orphaned"],
        untraceable=counts["untraceable"],
        unsettled_rows=counts["unsettled_rows"],
        documents={kind: sorted(names[kind])[: limit or None] for kind in FINDINGS},
    )
