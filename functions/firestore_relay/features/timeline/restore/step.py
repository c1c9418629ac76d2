"""Compares a range of a restore's candidates with Firestore, and writes what has to change."""

from collections.abc import Iterable, Iterator
from functools import partial
from math import ceil
from typing import NamedTuple

from firestore_relay.adapters.firestore.client import SCAN_TIMEOUT, Firestore
from firestore_relay.adapters.firestore.names import can_exist
from firestore_relay.adapters.firestore.requests import Write
from firestore_relay.adapters.firestore.snapshots import GETS_AT_ONCE
from firestore_relay.adapters.firestore.trees import Version, to_firestore
from firestore_relay.changelog.events import Document, create_time, split_name, update_time
from firestore_relay.changelog.values import decode_documents
from firestore_relay.features.timeline.restore.candidates import CandidateTables, SortKeyRange
from firestore_relay.features.timeline.restore.decisions import (
    WRITTEN,
    Decision,
    Live,
    RestoreRules,
    Result,
    WriteToUndo,
)
from firestore_relay.features.timeline.restore.options import RestoreOptions
from firestore_relay.features.timeline.restore.past import History
from firestore_relay.features.timeline.restore.record import RecordedWrite, RestoreRecord
from firestore_relay.features.timeline.restore.report import StepCounts
from firestore_relay.features.timeline.restore.writer import (
    FIRST_RATE,
    ErasureBeganError,
    ErasureWatch,
    PacedWriter,
)
from firestore_relay.features.timeline.selection import is_first_to_cover
from firestore_relay.jobs.plan import Limits, Outcome, Work
from firestore_relay.settings.model import Export

# A commit holds 10 MiB, index entries included.
_CHUNK_CHARACTERS = 1 << 20
# Digests spread only roughly evenly, and a piece with more candidates than a step takes needs a second step.
_SPARE = 1.1


class WriterTask(NamedTuple):
    """Describes a step's task. Writers run side by side, and each takes its pieces of the keys in turn."""

    piece: int
    pieces: int
    writers: int
    after: str | None = None  # The sort key at which an earlier step stopped within this piece.
    written: int = 0  # By this writer so far.

    @classmethod
    def first_of_each_writer(cls, candidates: int, limits: Limits, at_once: int) -> list["WriterTask"]:
        """Shares out so many candidates. A writer beyond those that run `at_once` would waste its pace."""
        pieces = ceil(candidates * _SPARE / limits.step_documents)
        writers = min(pieces, limits.steps_at_once, at_once)
        return [cls(piece, pieces, writers) for piece in range(writers)]


class RestoreStep:
    """Makes one attempt at a step. Without a `record`, it only plans."""

    def __init__(
        self,
        work: Work[RestoreOptions],
        firestore: Firestore,
        exports: list[Export],
        rules: RestoreRules,
        counts: StepCounts,
        record: RestoreRecord | None,
        watch: ErasureWatch | None,
    ) -> None:
        self._work = work
        self._firestore = firestore
        self._exports = exports
        self._export = rules.export
        self._rules = rules
        self._counts = counts
        self._record = record
        self._task = task = WriterTask(**work.step.task)
        self._writer = record and PacedWriter(
            firestore,
            partial(record.batch_write, work.job.id, rules.export),
            watch,
            task.writers,
            task.written,
        )

    def run(self, candidates: CandidateTables) -> Outcome:
        """Goes on until its piece ends, its time is up or an erasure begins, and hands on the rest."""
        work, task = self._work, self._task
        keys = SortKeyRange.piece(task.piece, task.pieces)
        keys = keys._replace(after=task.after or keys.after)
        reached, compared, limit = keys.after, 0, work.limits.step_documents
        # All writers' first commits together stay within a second's worth.
        chunks = _chunks(candidates.read(work.job.options, keys, limit), FIRST_RATE // task.writers)
        try:
            for chunk in chunks:
                for path, decision in self._restore(chunk).items():
                    self._counts.add(path, decision)
                reached, compared = chunk[-1].sort_key, compared + len(chunk)
                if work.limits.remote and not work.deadline.remaining():  # A command has no timeout to fear.
                    break
            else:
                reached = keys.through if compared < limit else reached
        except ErasureBeganError:
            pass  # The next step reads the erasures anew.

        if self._record and self._writer:
            self._writer.rest()
            task = task._replace(written=self._writer.written)
            # An earlier attempt, or a commit whose reply was lost, may have written some of them.
            for write in self._record.writes_between(work.job.id, self._export, keys.after, reached):
                self._counts.confirm(write.path, Result(write.action))
        if reached < keys.through:
            task = task._replace(after=reached)
        else:
            task = task._replace(piece=task.piece + task.writers, after=None)
        rest = [task._asdict()] if task.piece < task.pieces else []
        return Outcome(self._counts.total(compared).as_json(), rest, compared)

    def _restore(self, rows: list[History | WriteToUndo]) -> dict[str, Decision]:
        """Decides on each document, and writes those that are to change if the job may."""
        decisions, to_read = {}, {}
        for row in rows:
            path = split_name(row.document_name)[1]
            if isinstance(row, WriteToUndo) or self._is_ours(path):
                self._counts.by_actor += isinstance(row, History) and bool(row.by_actor)
                if decision := self._rules.without_reading(row):
                    decisions[path] = decision
                else:
                    to_read[path] = row

        documents, writes = self._read(to_read), []
        versions = decode_documents(list(documents.values()), typed=True) if documents else []
        live = {
            path: Live(Version(*version), create_time(document), update_time(document))
            for (path, document), version in zip(documents.items(), versions, strict=True)
        }
        for path, row in to_read.items():
            decisions[path] = decision = self._rules.decide(row, live.get(path))
            if self._writer and decision.result in WRITTEN:
                writes.append(self._write(path, decision, documents.get(path)))
            if isinstance(row, History) and len(self._counts.found_fields) < len(self._rules.options.fields):
                self._counts.found_fields.update(self._rules.fields_found(row, live.get(path)))
            if self._work.on_read:
                self._work.on_read()
        if self._writer and writes:
            decisions |= {path: Decision(reason) for path, reason in self._writer.commit(writes)}
        return decisions

    def _is_ours(self, path: str) -> bool:
        return can_exist(path) and is_first_to_cover(self._export, self._exports, path)

    def _read(self, paths: Iterable[str]) -> dict[str, Document]:
        found = self._firestore.get_all(paths, timeout=SCAN_TIMEOUT) if paths else ()
        return {each.path: each.document for each in found if each.document}

    def _write(self, path: str, decision: Decision, live: Document | None) -> tuple[Write, RecordedWrite]:
        fields, version = to_firestore(decision.document, self._export.root), live and live.update_time
        return (
            Write(path, fields, only_if_absent=live is None, only_if_version=version),
            RecordedWrite(path, decision.result.value, decision.replaced, decision.lost_hidden),
        )


def _chunks(rows: Iterable[History | WriteToUndo], most: int) -> Iterator[list[History | WriteToUndo]]:
    """Groups as many rows as are read in one request, and written in one commit."""
    chunk, size = [], 0
    for row in rows:
        chunk.append(row)
        size += sum(len(value) for value in row if isinstance(value, str))
        if len(chunk) >= min(most, GETS_AT_ONCE) or size > _CHUNK_CHARACTERS:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk
