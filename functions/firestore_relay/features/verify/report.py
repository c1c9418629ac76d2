"""Reports what a verify has found for one export: as JSON, in sentences and for `status`."""

from collections.abc import Iterator

from firestore_relay.adapters.firestore.scan_range import EVERYTHING, ScanRange
from firestore_relay.core.approval import Removals
from firestore_relay.core.wording import count
from firestore_relay.features.verify.comparison import FINDINGS
from firestore_relay.features.verify.options import VerifyOptions
from firestore_relay.importing.importer import Tally
from firestore_relay.jobs.records import Job, Json
from firestore_relay.services.hooks import Attention
from firestore_relay.settings.model import Export
from firestore_relay.upkeep.findings import Check
from firestore_relay.warehouse.names import unknown_database_message

_CAUSES = (
    "A wrong COLLECTION_PATH, DATABASE or project, a restore under way or a new entry in FORMER_SOURCES "
    "would cause that too."
)


class Findings:
    """Reads one export's findings from a job's results.

    `export` is None once the settings no longer have it.
    """

    def __init__(self, job: Job[VerifyOptions], name: str, export: Export | None) -> None:
        self._job = job
        self._name = name
        self._found = job.results.get(name, {})
        self._export = export
        self._transformed = bool(export and export.transform_url)

    @property
    def covered(self) -> ScanRange:
        """Returns the part of the collection that was read."""
        return ScanRange(self._job.options.after, self._found.get("through"))

    @property
    def names_are_sure(self) -> bool:
        """Returns whether each row's name identifies its document. A transform must have kept every name."""
        if not self._transformed:
            return True
        seen = self._count("checked") or self._job.options.approved
        doubts = self._count("renamed") or self._count("transform_failed")
        return bool(seen and not doubts and self.covered == EVERYTHING)

    @property
    def removals(self) -> Removals:
        """Returns how many DELETE rows a repair would append, and among how many documents."""
        return Removals(self._count("orphaned"), self._count("checked") + self._count("orphaned"))

    @property
    def withheld(self) -> int:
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
        if not self._job.options.writes or (self.withheld and not self._job.scheduled):
            return []
        return [kind for kind in FINDINGS if self._count(kind) and not (self.withheld and kind == "orphaned")]

    @property
    def clean(self) -> bool:
        """Returns whether nothing is left to do."""
        return not self._unrepaired and not any(self._needs_a_person())

    def as_json(self) -> Json:
        """Returns the export's part of `--json`."""
        named, limit = self._found.get("documents", {}), self._job.options.limit or None
        return {
            **{key: self._count(key) for key in (*FINDINGS, "checked", "untraceable", "transform_failed")},
            "unsettled": self._count("unsettled") + self._count("unsettled_rows"),
            "presence_only": self._transformed,
            "documents": {kind: sorted(named.get(kind, []))[:limit] for kind in FINDINGS},
            "repair": Tally.report(self._found) if "tally" in self._found else None,
            "awaits_approval": self.withheld,
            "unknown_sources": self._found.get("unknown_sources", {}),
            "excluded_rows": self._found.get("excluded_rows", {}),
            "tables": self._found.get("tables", []),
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
        for table in report["tables"]:
            if table["repaired"]:
                yield f"Repaired {count(table['differences'], 'difference')} in {table['table']}."

    def problems(self) -> Iterator[str]:
        """Yields a sentence for each thing that a person has to settle."""
        if self.withheld:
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
            counts={key: self._count(key) for key in ("checked", *FINDINGS)},
            differences=self._differences,
            unrepaired=self._unrepaired,
            awaits_approval=self.withheld,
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
        return sum(map(self._count, FINDINGS))

    @property
    def _unrepaired(self) -> int:
        if "tally" not in self._found:
            return self._differences
        return int(Tally.report(self._found)["failed"] + self.withheld)

    def _needs_a_person(self) -> Iterator[Attention]:
        """Yields the problems that no repair of rows can settle."""
        again = f"firestore-relay verify --export {self._name}"
        for root, rows in self._found.get("unknown_sources", {}).items():
            _, project, _, database, _ = root.split("/")
            yield Attention(
                f"{self._name}: the changelog has {count(rows, 'live row')} under {root}. "
                f"Add {project}/{database} to FORMER_SOURCES if that is a former name of this source, "
                "or to OTHER_SOURCES if it is a source of its own.",
                again,
            )
        if self._export and (rows := self._count("without_database")):
            yield Attention(unknown_database_message(self._export, rows), again)
        if failed := self._count("transform_failed"):
            problem = (
                f"{self._name}: {count(failed, 'document')} went unchecked, because the transform failed."
            )
            yield Attention(f"{problem} Mend it.", again)
        if (rows := self._count("untraceable")) and self.covered == EVERYTHING:
            yield Attention(
                f"{self._name}: no document was found for {count(rows, 'live row')}. Nothing was removed: "
                "the transform may have renamed them, so there is no telling which documents they are about. "
                "Append a DELETE row for each whose document is gone.",
                again,
            )
        for table in self._found.get("tables", []):
            if not table["repaired"]:
                differences = count(table["differences"], "difference")
                yield Attention(f"{table['table']} has {differences} from the changelog.", table["command"])

    def _count(self, key: str) -> int:
        return int(self._found.get(key, 0))
