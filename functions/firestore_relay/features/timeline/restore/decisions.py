"""Decides what becomes of one document, from its rows and its live state. It does no I/O."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from typing import NamedTuple

import orjson

from firestore_relay.adapters.firestore.trees import (
    Leaf,
    Tree,
    UnreadableRowError,
    Version,
    data_of,
    read_version,
    time_of,
)
from firestore_relay.adapters.firestore.ttl import TtlPolicy
from firestore_relay.changelog.data_types import hashed_values
from firestore_relay.changelog.events import split_name
from firestore_relay.erasure.paths import ErasedPaths
from firestore_relay.erasure.people import People
from firestore_relay.features.timeline.fields import (
    FieldConflictError,
    field_name,
    put_back,
    revert,
    value_at,
    with_only,
)
from firestore_relay.features.timeline.restore.hidden import (
    HiddenFieldLostError,
    LiveDocument,
    may_lack_fields,
)
from firestore_relay.features.timeline.restore.options import RestoreOptions
from firestore_relay.features.timeline.restore.past import ChangelogGaps, History, has_unknown_hashes
from firestore_relay.settings.model import Export
from firestore_relay.settings.privacy import Privacy
from firestore_relay.settings.values import field_path


class Result(StrEnum):
    """Says what is done with a document, or why it is left. The values are keys of the report."""

    REWRITTEN = "rewritten"
    CREATED = "created"
    DELETED = "deleted"
    UNCHANGED = "unchanged"
    OTHER_ACTOR = "other_actor"
    ABSENT = "absent"

    UNKNOWN_PAST = "unknown_past"
    UNVERIFIED_PAST = "unverified_past"
    ERASED = "erased"
    CHANGED_BY_OTHERS = "changed_by_others"
    CONFLICT = "conflict"
    TOO_MANY_VERSIONS = "too_many_versions"
    UNKNOWN_ACTOR = "unknown_actor"
    UNSEEN_CHANGE = "unseen_change"
    NO_TYPES = "no_types"
    HIDDEN_FIELDS = "hidden_fields"
    HASHED_FIELDS = "hashed_fields"
    HIDDEN_IN_CHANGED_VALUE = "hidden_in_changed_value"
    FORMERLY_HIDDEN = "formerly_hidden"
    UNKNOWN_HASHES = "unknown_hashes"
    POSSIBLE_HASHES = "possible_hashes"
    EXPIRED = "expired"
    REFUSED = "refused"


WRITTEN = (Result.REWRITTEN, Result.CREATED, Result.DELETED)


class Live(NamedTuple):
    """Holds a document as Firestore has it now."""

    version: Version
    created: datetime | None
    updated: datetime


class WriteToUndo(NamedTuple):
    """Holds a row of sql/undo.sql: a recorded write, with the row of the version that it replaced."""

    sort_key: str
    document_name: str
    written: datetime
    replaced: datetime | None
    deleted: bool
    lost_hidden: bool
    replaced_time: datetime | None
    replaced_data: str | None
    replaced_types: str | None
    existed_later: bool


class Decision(NamedTuple):
    """Holds a document's result, with what its write and the report need."""

    result: Result
    # The fields that the result is about. Beside a write, those are the hashed ones that still differ.
    fields: Sequence[str] = ()
    document: Tree = None  # The whole document that is to be written.
    before: Tree = None  # What may be shown of the document, before and after the write.
    after: Tree = None
    replaced: datetime | None = None  # The time of the version that the write replaces, for the record.
    lost_hidden: bool = False


class Erased(NamedTuple):
    """Knows which paths and people the erasures keep a restore from bringing back."""

    open: ErasedPaths = ErasedPaths({})  # Rows that are to go, though some may still be there.
    ever: ErasedPaths = ErasedPaths({})  # The open erasures, and the versions that living documents lost.
    parents: ErasedPaths = ErasedPaths({})  # Below these, an open erasure takes each deleted document.
    people: People | None = None  # The people whose erasure is open.

    def would_return(self, path: str, version: Tree, *, is_created: bool) -> bool:
        """Tells whether writing this version would bring back what an open erasure has yet to remove."""
        if is_created and self.parents.cutoffs and self.parents.keys_covering(path, None):
            return True
        return bool(version is not None and self.people and self.people.named_by(path, data_of(version)))


class _Target(NamedTuple):
    """Holds the row that a document is to go back to."""

    version: Version | None
    row_tree: Tree
    time: datetime | None
    data_types: str | None


@dataclass(frozen=True)
class RestoreRules:
    """Applies one restore's rules to the documents of one export."""

    export: Export
    options: RestoreOptions
    gaps: ChangelogGaps
    hiding: Privacy  # The export's hidden fields, as `as_meant` reads them.
    erased: Erased
    ttl: Mapping[str, TtlPolicy]  # By collection id.

    def without_reading(self, row: History | WriteToUndo) -> Decision | None:
        """Returns the decision that needs no look at the live document, if there is one."""
        if isinstance(row, WriteToUndo) or not self.options.by or row.by_actor or row.by_unknown:
            return None
        if self._covers(self.erased.ever, row.document_name, self.options.to):
            return Decision(Result.ERASED)
        return Decision(Result.UNKNOWN_ACTOR if self._lacks_a_write(row) else Result.OTHER_ACTOR)

    def decide(self, row: History | WriteToUndo, live: Live | None) -> Decision:
        """Decides on a document that has been read."""
        path = split_name(row.document_name)[1]
        now = LiveDocument(self.export, path, live.version if live else None)
        try:
            if isinstance(row, WriteToUndo):
                return self._undo(path, row, live, now)
            return self._restore(path, row, live, now)
        except UnreadableRowError:
            return Decision(Result.UNKNOWN_PAST)
        except HiddenFieldLostError:
            return Decision(Result.HIDDEN_IN_CHANGED_VALUE)
        except FieldConflictError as conflict:
            return Decision(Result.CONFLICT, conflict.names)

    def _lacks_a_write(self, history: History) -> bool:
        """Tells whether a write may be missing before the first row since that time, or after the last."""
        if history.lacks_last_write:
            return True
        if history.then_time is None:
            is_new = history.next_created and history.next_created > self.options.to
            return bool(is_new) and history.next_operation != "CREATE"
        absent = LiveDocument(self.export, split_name(history.document_name)[1], None)
        try:
            return self.gaps.knows_past(history, self.options.to, absent) is False
        except UnreadableRowError:
            return True

    def _restore(self, path: str, history: History, live: Live | None, now: LiveDocument) -> Decision:
        options = self.options
        if live and live.updated <= options.to:
            return Decision(Result.UNCHANGED)
        if self._covers(self.erased.ever, history.document_name, options.to):
            return Decision(Result.ERASED)
        if options.fields and not live:
            return Decision(Result.ABSENT)
        then = read_version(history.then_data, history.then_types)
        existed = live and live.created and live.created <= options.to
        is_known = self.gaps.knows_past(history, options.to, now)
        if is_known is False or (existed and then is None):
            return Decision(Result.UNKNOWN_PAST)
        if is_known is None and not options.guess:
            return Decision(Result.UNVERIFIED_PAST)
        if options.fields and then is None:
            return Decision(Result.ABSENT)
        if options.merge and (history.by_unknown or not history.later_versions):
            return Decision(Result.UNKNOWN_ACTOR if history.by_unknown else Result.TOO_MANY_VERSIONS)

        target = _Target(then, now.row_tree(then), history.then_time, history.then_types)
        return self._go_back(path, history, target, now)

    def fields_found(self, history: History, live: Live | None) -> Iterator[str]:
        """Yields each field of --field that the document has or had, so that a misspelt one shows."""
        now = LiveDocument(self.export, split_name(history.document_name)[1], live.version if live else None)
        trees = [now.as_row]
        with suppress(UnreadableRowError):
            trees.append(now.row_tree(read_version(history.then_data, None)))
        return (field_name(each) for each in self.options.fields if any(with_only(t, [each]) for t in trees))

    def _go_back(self, path: str, history: History, target: _Target, now: LiveDocument) -> Decision:
        """Decides on a document whose state at that time is known."""
        options = self.options
        wanted = self._wanted(history, target.row_tree, now)
        # This comes first: the rows of an earlier run's writes may not have arrived, and have another actor.
        if now.agrees_with(wanted) and not (history.changed and self._needs_guess(target)):
            hashed = self._hashed_fields(now, now.whole, wanted)
            return Decision(Result.HASHED_FIELDS if hashed else Result.UNCHANGED, hashed)
        if options.by and not history.by_actor:
            return Decision(Result.UNKNOWN_ACTOR)
        if options.by and history.by_others and not options.merge:
            return Decision(Result.CHANGED_BY_OTHERS)
        if objection := self._objection_to_row(target, wanted, now):
            return objection
        if not now.agrees_with(now.row_tree(read_version(history.latest_data, history.latest_types))):
            return Decision(Result.UNSEEN_CHANGE)
        if self._needs_guess(target):
            return Decision(Result.NO_TYPES)

        document = now.restored_to(wanted)
        # A hashed field is lost if it comes back with its document or with an array, and not by itself.
        loses_hashed = any(
            now.whole is None or "[" in each.field
            for each in now.hashed_differences(document, wanted)
            if each.before is None
        )
        if not options.partial and (
            loses_hashed or may_lack_fields(document, now.whole, self.hiding.at(path))
        ):
            return Decision(Result.HIDDEN_FIELDS)
        return self._write(path, now, wanted, history.latest_time, self._hashed_fields(now, document, wanted))

    def _undo(self, path: str, write: WriteToUndo, live: Live | None, now: LiveDocument) -> Decision:
        version = read_version(write.replaced_data, write.replaced_types)
        wanted = now.row_tree(version)
        target = _Target(version, wanted, write.replaced_time, write.replaced_types)
        is_known = bool(version) or write.replaced is None
        if is_known and now.agrees_with(wanted):
            return Decision(Result.UNCHANGED)
        if not (live.updated == write.written if live else write.deleted and not write.existed_later):
            return Decision(Result.UNSEEN_CHANGE)
        erased = self.erased.open if is_known else self.erased.ever
        if write.replaced and self._covers(erased, write.document_name, write.replaced):
            return Decision(Result.ERASED)
        if not is_known:
            return Decision(Result.UNKNOWN_PAST)
        if objection := self._objection_to_row(target, wanted, now):
            return objection
        if self._needs_guess(target):
            return Decision(Result.NO_TYPES)
        if write.lost_hidden and not self.options.partial:
            return Decision(Result.HIDDEN_FIELDS)
        return self._write(path, now, wanted, write.written)

    def _wanted(self, history: History, earlier: Tree, now: LiveDocument) -> Tree:
        """Returns the row tree that the document is to have: the earlier one, or a part of that."""
        if self.options.merge:
            return revert(earlier, _later_versions(history, now), self.options.fields)
        if self.options.fields and isinstance(now.as_row, dict):
            return put_back(now.as_row, earlier, self.options.fields)
        return earlier

    def _write(
        self,
        path: str,
        now: LiveDocument,
        wanted: Tree,
        replaced: datetime | None,
        hashed: Sequence[str] = (),
    ) -> Decision:
        """Decides to write, unless an erasure or a TTL policy would only remove the result again."""
        document = now.restored_to(wanted)
        if self.erased.would_return(path, wanted, is_created=now.whole is None):
            return Decision(Result.ERASED)
        policy = None if self.options.expired else self.ttl.get(path.split("/")[-2])
        if policy and self._has_expired(document, policy) and not self._has_expired(now.whole, policy):
            return Decision(Result.EXPIRED, [policy.field])
        if now.whole is None:
            return Decision(Result.CREATED, hashed, document, None, now.visible(wanted))
        result = Result.DELETED if wanted is None else Result.REWRITTEN
        lost_hidden = wanted is None and now.whole != now.shown
        return Decision(result, hashed, document, now.shown, now.visible(wanted), replaced, lost_hidden)

    def _objection_to_row(self, target: _Target, wanted: Tree, now: LiveDocument) -> Decision | None:
        """Leaves the document if its row was made, or may have been made, under params that hide more."""
        if target.version is None or target.time is None:
            return None
        if self.gaps.hid_more(target.time, target.version, now):
            return Decision(Result.FORMERLY_HIDDEN)
        if has_unknown_hashes(target.version, target.data_types, now):
            return Decision(Result.UNKNOWN_HASHES)
        is_certain = self.options.unhashed or hashed_values(target.data_types) is not None
        doubtful = [] if is_certain else now.new_lookalikes(wanted)
        return Decision(Result.POSSIBLE_HASHES, doubtful) if doubtful else None

    def _hashed_fields(self, now: LiveDocument, document: Tree, wanted: Tree) -> list[str]:
        """Names the hashed fields that stay damaged. --partial accepts that one is missing."""
        found = now.hashed_differences(document, wanted)
        return [each.field for each in found if each.before is not None or not self.options.partial]

    def _needs_guess(self, target: _Target) -> bool:
        return bool(target.version and target.version.hints is None and not self.options.guess)

    def _has_expired(self, document: Tree, policy: TtlPolicy) -> bool:
        value = value_at(document, field_path(policy.field))
        if not (isinstance(value, Leaf) and value.kind == "timestamp"):
            return False
        return time_of(value) <= self.options.began - timedelta(seconds=policy.offset)

    def _covers(self, erased: ErasedPaths, name: str, time: datetime) -> bool:
        return bool(erased.cutoffs) and erased.covers(name, time, self.export.own_roots)


def _later_versions(history: History, now: LiveDocument) -> Iterator[tuple[Tree, bool]]:
    for row in map(orjson.loads, (history.later_versions or "").split("\n")):
        yield now.row_tree(read_version(row["data"], row["types"])), row["by_actor"]
