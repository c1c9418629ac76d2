"""Lists what a restore is about: the live documents, or for an undo the recorded writes."""

from collections.abc import Iterable, Iterator

from firestore_relay.adapters.firestore.client import Firestore
from firestore_relay.adapters.firestore.scan import Scan
from firestore_relay.adapters.firestore.scan_range import ScanRange
from firestore_relay.adapters.firestore.snapshots import GETS_AT_ONCE, snapshots
from firestore_relay.changelog.events import Document, create_time, update_time
from firestore_relay.features.timeline.restore.candidates import CandidateTables
from firestore_relay.features.timeline.restore.decisions import Result
from firestore_relay.features.timeline.restore.options import RestoreOptions
from firestore_relay.features.timeline.restore.record import RestoreRecords, read_batch
from firestore_relay.features.timeline.restore.refusals import no_such_restore
from firestore_relay.features.timeline.restore.report import RestoreResults
from firestore_relay.features.timeline.selection import is_first_to_cover
from firestore_relay.jobs.plan import Outcome, Work
from firestore_relay.jobs.records import Json
from firestore_relay.jobs.stepping import along_collection
from firestore_relay.settings.model import Export


class Listing:
    """Makes one attempt at a step of the listing."""

    def __init__(
        self,
        work: Work[RestoreOptions],
        firestore: Firestore,
        exports: list[Export],
        candidates: CandidateTables,
    ) -> None:
        self._work = work
        self._options = work.job.options
        self._firestore = firestore
        self._exports = exports
        self._export = next(each for each in exports if each.name == work.job.subject)
        self._candidates = candidates

    def live_documents(self) -> Outcome:
        """Lists names and update times, and reads no contents. Each selection has steps of its own."""
        work, selections, task = self._work, self._options.selections, self._work.step.task
        if not task:
            named = snapshots(self._firestore, (each.path for each in selections if each.is_document))
            found = [each for each in named if each.document and self._is_ours(each.path)]
            result = self._load_documents(each.document for each in found)
            below = [n for n, each in enumerate(selections) if each.below(self._export.collection)]
            result.matched = {each.path: True for each in found}
            return Outcome(result.as_json(), [{"selection": n} for n in below])

        selection, earlier = selections[task["selection"]], selections[: task["selection"]]
        pattern, paths = selection.below(self._export.collection), set(self._options.paths)
        assert pattern
        needs_check = pattern is not self._export.collection or self._export.name != self._exports[0].name
        matched = {}

        def selected(scan: Scan) -> Iterator[Document]:
            for document, _ in scan:
                path = scan.last or ""
                if not needs_check or self._is_ours(path):
                    matched[selection.path or "/"] = True
                    # Where the paths overlap, a document belongs to its own, or else to the first.
                    if not (path in paths or (earlier and any(other.holds(path) for other in earlier))):
                        yield document

        def read(part: ScanRange) -> tuple[Json, Scan]:
            scan = part.scan(self._firestore, pattern, [])
            result = self._load_documents(selected(scan))
            result.matched = matched
            return result.as_json(), scan

        outcome = along_collection(work, self._firestore, pattern, work.limits.step_documents, read)
        return outcome._replace(next=[task | each for each in outcome.next])

    def recorded_writes(self, records: RestoreRecords) -> Outcome:
        """Lists the writes of the restore that is taken back, and those of its earlier undos."""
        work, undone, task = self._work, self._options.undoes, self._work.step.task
        if not task:
            undos = [each.restore.id for each in records.all() if each.restore.undoes == undone]
            return Outcome(next=[{"restore": each} for each in (undone, *undos)])
        if not (record := records.get(task["restore"])):
            raise no_such_restore(task["restore"])
        is_undo, selections = record.restore.id != undone, self._options.selections

        def read(part: ScanRange) -> tuple[Json, Scan]:
            scan, rows, erased = part.scan(self._firestore, record.batches), [], 0
            for document, _ in scan:
                batch = read_batch(document)
                if batch.export == self._export.name:
                    erased += 0 if is_undo else batch.erased
                    rows += [
                        {
                            "document_name": f"{self._export.root}/{write.path}",
                            "written": create_time(document),
                            "replaced": write.replaced,
                            "deleted": write.action == Result.DELETED,
                            "lost_hidden": write.lost_hidden,
                            "is_undo": is_undo,
                        }
                        for write in batch.writes
                        if any(each.holds(write.path) for each in selections)
                    ]
            return RestoreResults(
                shards=self._load(rows), counts={Result.ERASED.value: erased}
            ).as_json(), scan

        batches = max(1, work.limits.step_documents // GETS_AT_ONCE)
        outcome = along_collection(work, self._firestore, record.batches, batches, read)
        if not records.get(task["restore"]):  # It expired during the scan, which may have missed batches.
            raise no_such_restore(task["restore"])
        return outcome._replace(next=[task | each for each in outcome.next])

    def _load_documents(self, documents: Iterable[Document]) -> RestoreResults:
        """Loads documents into the listing, and counts those that nobody has written since that time."""
        to, began, unchanged = self._options.to, self._options.began, 0

        def rows() -> Iterator[Json]:
            nonlocal unchanged
            for document in documents:
                written = update_time(document)
                unchanged += written <= to
                if written <= began or (create_time(document) or began) <= began:
                    yield {"document_name": document.name, "written": written}

        shards = self._load(rows())
        return RestoreResults(shards=shards, counts={Result.UNCHANGED.value: unchanged})

    def _load(self, rows: Iterable[Json]) -> dict[str, bool]:
        return {str(shard): True for shard in self._candidates.load(self._work.step.id, rows)}

    def _is_ours(self, path: str) -> bool:
        return is_first_to_cover(self._export, self._exports, path)
