"""Defines what the steps of `verify` find, and reports it as JSON, in sentences and for `status`."""

from collections.abc import Iterator

import msgspec

from firestore_relay.adapters.firestore.scan_range import EVERYTHING, ScanRange
from firestore_relay.core.approval import Removals
from firestore_relay.core.wording import count
from firestore_relay.features.verify.options import VerifyOptions
from firestore_relay.importing.importer import ImportCounts
from firestore_relay.jobs.records import Job, Json
from firestore_relay.jobs.results import StepResults
from firestore_relay.services import TableCheck
from firestore_relay.services.hooks import Attention
from firestore_relay.settings.model import Export
from firestore_relay.upkeep.findings import Check
from firestore_relay.warehouse.names import unknown_database_message

FINDINGS = ("missing", "stale", "orphaned")
_CAUSES = (
    "A wrong COLLECTION_PATH, DATABASE or project, a restore under way or a new entry in FORMER_SOURCES "
    "would cause that too."
)


class VerifyResults(StepResults):
    """Holds what one step of `verify` has found, or the sum of all steps so far."""

    began: str = ""  # This time and `joined` are by Firestore's clock, in ISO form.
    no_changelog: bool = False
    disclosure: str | None = None  # How the settings would show a field that the rows hide.

    checked: int = 0
    unsettled: int = 0  # Documents that were written within the settle time.
    renamed: int = 0  # By the transform.
    transform_failed: int = 0
    through: str | None = None  # The last path that was read, if MAX_READS_PER_JOB ended the scan.

    joined: str = ""
    suspects: int = 0
    unknown_sources: dict[str, int] = {}  # Live rows, by root.
    without_database: int = 0
    excluded_rows: dict[str, int] = {}  # Live rows, by collection.

    missing: int = 0
    stale: int = 0
    orphaned: int = 0
    untraceable: int = 0
    unsettled_rows: int = 0
    documents: dict[str, list[str]] = {}  # The first paths of each finding.
    judge_checksum: int = 0  # Of the suspects that this phase has read.

    repair_checksum: int = 0
    tally: ImportCounts | None = None  # This is None unless there was a repair.
    tables: list[TableCheck] = []  # The derived tables that differ.

    @property
    def findings(self) -> dict[str, int]:
        """Returns how many documents are missing, stale and orphaned."""
        return {"missing": self.missing, "stale": self.stale, "orphaned": self.orphaned}


class Findings:
    """Reads one export's findings from a job's results.

    `export` is None once the settings no longer have it.
    """

    def __init__(self, job: Job[VerifyOptions], name: str, export: Export | None) -> None:
        self._job = job
        self._name = name
        self._found = VerifyResults.of(job.results.get(name, {}))
        self._export = export
        self._transformed = bool(export and export.transform_url)

    @property
    def covered(self) -> ScanRange:
        """Returns the part of the collection that was read."""
        return ScanRange(self._job.options.after, self._found.through)

    @property
    def names_are_sure(self) -> bool:
        """Returns whether each row's name identifies its document. A transform must have kept every name."""
        if not self._transformed:
            return True
        seen = self._found.checked or self._job.options.approved
        doubts = self._found.renamed or self._found.transform_failed
        return bool(seen and not doubts and self.covered == EVERYTHING)

    @property
    def removals(self) -> Removals:
        """Returns how many DELETE rows a repair would append, and among how many documents."""
        return Removals(self._found.orphaned, self._found.checked + self._found.orphaned)

    @property
    def awaits_approval(self) -> int:
        """Returns the number of removals that wait for approval."""
        options = self._job.options
        return (
            self.removals.number
            if options.repair and not options.approved and self.removals.need_approval
            else 0
        )

    @property
    def to_repair(self) -> list[str]:
        """Returns the kinds of finding to repair.

        If removals wait for approval, only upkeep repairs the other kinds.
        """
        if not self._job.options.writes or (self.awaits_approval and not self._job.scheduled):
            return []
        return [
            kind
            for kind, n in self._found.findings.items()
            if n and not (self.awaits_approval and kind == "orphaned")
        ]

    @property
    def clean(self) -> bool:
        """Returns whether nothing is left to do."""
        return not self._unrepaired and not any(self._needs_a_person())

    def as_json(self) -> Json:
        """Returns the export's part of `--json`."""
        named, limit = self._found.documents, self._job.options.limit or None
        return {
            **self._found.findings,
            "checked": self._found.checked,
            "untraceable": self._found.untraceable,
            "transform_failed": self._found.transform_failed,
            "unsettled": self._found.unsettled + self._found.unsettled_rows,
            "presence_only": self._transformed,
            "documents": {kind: sorted(named.get(kind, []))[:limit] for kind in FINDINGS},
            "repair": self._found.tally and self._found.tally.as_json(),
            "awaits_approval": self.awaits_approval,
            "unknown_sources": self._found.unknown_sources,
            "excluded_rows": self._found.excluded_rows,
            "tables": msgspec.to_builtins(self._found.tables),
        }

    def lines(self) -> Iterator[str]:
        """Yields the report as lines of text."""
        report, options = self.as_json(), self._job.options
        for kind, paths in report["documents"].items():
            yield from (f"{kind:9} {path}" for path in paths)
            if report[kind] > len(paths):
                how = "--limit 0" if len(paths) == options.limit else "a run without --remote"
                yield f"{kind:9} {report[kind] - len(paths):,} more, which {how} would name"
        counts = ", ".join(f"{report[kind]:,} {kind}" for kind in FINDINGS)
        yield f"Checked {count(report['checked'], 'document')}: {counts}."
        if report["unsettled"]:
            yield f"Skipped {report['unsettled']:,} that changed within the settle time."
        if self._transformed:
            yield "With a transform only presence is checked, under the name that it gives each document."
        if options.repair and options.dry_run:
            yield f"Would append {count(self._differences, 'row')}."
        if repair := report["repair"]:
            yield f"Appended {count(repair['inserted'], 'row')}."
            yield from (f"{each['path']} was not repaired. {each['reason']}." for each in repair["failures"])
        for table in self._found.tables:
            if table.repaired:
                yield f"Repaired {count(table.differences, 'difference')} in {table.table}."

    def problems(self) -> Iterator[str]:
        """Yields a sentence for each thing that a person has to settle."""
        if self.awaits_approval:
            yield self.refusal
        yield from (f"{problem} Then run `{command}`." for problem, command in self._needs_a_person())

    @property
    def refusal(self) -> str:
        """Returns the sentence that says why the removals were not made."""
        done = "Nothing was removed" if self._job.scheduled else "Nothing was repaired"
        share = self.removals.share
        return f"{done}: it would mark {share} documents as deleted. {_CAUSES} If they are gone, add --yes."

    def check(self) -> Check:
        """Returns the summary that `status` and the logs show."""
        documents, covered = self.as_json()["documents"], self.covered
        return Check(
            key=f"verify {self._name}",
            about={"export": self._name},
            counts={"checked": self._found.checked, **self._found.findings},
            differences=self._differences,
            unrepaired=self._unrepaired,
            awaits_approval=self.awaits_approval,
            checked=self.removals.checked,
            cause=_CAUSES,
            command=f"firestore-relay verify --export {self._name} --remote --repair",
            example=next((path for kind in reversed(FINDINGS) for path in documents[kind]), None),
            covered=lambda path: covered.holds(path or ""),
            whole=covered == EVERYTHING,
            next_after=covered.through,
            attention=list(self._needs_a_person()),
        )

    @property
    def _differences(self) -> int:
        return sum(self._found.findings.values())

    @property
    def _unrepaired(self) -> int:
        repair = self._found.tally
        return repair.failed + self.awaits_approval if repair else self._differences

    def _needs_a_person(self) -> Iterator[Attention]:
        """Yields the problems that no repair of rows can settle."""
        again = f"firestore-relay verify --export {self._name}"
        for root, rows in self._found.unknown_sources.items():
            _, project, _, database, _ = root.split("/")
            yield Attention(
                f"{self._name}: the changelog has {count(rows, 'live row')} under {root}. "
                f"Add {project}/{database} to FORMER_SOURCES if that is a former name of this source, "
                "or to OTHER_SOURCES if it is a source of its own.",
                again,
            )
        if self._export and (rows := self._found.without_database):
            yield Attention(unknown_database_message(self._export, rows), again)
        if failed := self._found.transform_failed:
            problem = (
                f"{self._name}: {count(failed, 'document')} went unchecked, because the transform failed."
            )
            yield Attention(f"{problem} Mend it.", again)
        if (rows := self._found.untraceable) and self.covered == EVERYTHING:
            yield Attention(
                f"{self._name}: no document was found for {count(rows, 'live row')}. Nothing was removed: "
                "the transform may have renamed them, so there is no telling which documents they are about. "
                "Append a DELETE row for each whose document is gone.",
                again,
            )
        for table in self._found.tables:
            if not table.repaired:
                differences = count(table.differences, "difference")
                yield Attention(f"{table.table} has {differences} from the changelog.", table.command)
