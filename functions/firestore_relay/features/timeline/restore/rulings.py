"""Decides what becomes of one document, from its rows and its live state. It does no I/O."""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from enum import StrEnum
from typing import NamedTuple

import orjson

from firestore_relay.adapters.bigquery import Table
from firestore_relay.adapters.firestore.trees import Tree, UnreadableRowError, Version, read_version, tree_of
from firestore_relay.changelog.erased_paths import ErasedPaths
from firestore_relay.changelog.events import split_name
from firestore_relay.features.timeline.restore.hidden import (
    EntangledError,
    LiveDocument,
    may_lack_fields,
    visible,
)
from firestore_relay.features.timeline.restore.options import RestoreOptions
from firestore_relay.settings.model import Export
from firestore_relay.settings.params.retention import RETENTION_DAYS
from firestore_relay.settings.privacy import HiddenFields, Privacy
from firestore_relay.settings.selectors import without_fields

_HASH = re.compile(rb'"[0-9a-f]{64}"')
# For so long after the params came to show more, a deploy with the former ones may have gone on hashing.
_DEPLOY_LAG = timedelta(days=7)


class Ruling(StrEnum):
    """What is done with a document, or why it is left. The values are keys of the report."""

    REWRITTEN = "rewritten"
    CREATED = "created"
    DELETED = "deleted"
    UNCHANGED = "unchanged"
    OTHER_ACTOR = "other_actor"

    UNKNOWN_PAST = "unknown_past"
    ERASED = "erased"
    SHARED = "changed_by_others"
    UNKNOWN_ACTOR = "unknown_actor"
    UNSEEN = "unseen_change"
    UNTYPED = "no_types"
    PARTIAL = "hidden_fields"
    ENTANGLED = "hidden_in_changed_value"
    HID_MORE = "formerly_hidden"
    REFUSED = "refused"


WRITTEN = (Ruling.REWRITTEN, Ruling.CREATED, Ruling.DELETED)


class History(NamedTuple):
    """A row of sql/then_and_now.sql: a document's last row up to that time, the next one, and its latest."""

    document_name: str
    then_time: datetime | None
    then_data: str | None
    then_types: str | None
    next_time: datetime | None
    next_operation: str | None
    next_event_id: str | None
    next_old_data: str | None
    next_imported: str | None
    next_created: datetime | None
    latest_time: datetime
    latest_data: str | None
    latest_types: str | None
    changed: bool
    by_actor: bool
    by_others: bool
    by_unknown: bool
    has_former_rows: bool
    is_unpruned: bool  # Whether the table's rows show that no prune has reached that time.

    @property
    def path(self) -> str:
        """The document's."""
        return split_name(self.document_name)[1]


class ChangelogGaps(NamedTuple):
    """What a changelog is known to lack."""

    created: datetime | None
    pruned_before: datetime | None
    hid_more_until: datetime | None
    erased: ErasedPaths
    hiding: Privacy
    whole_since: datetime | None


def whole_since(export: Export, changelog: Table, now: datetime) -> datetime | None:
    """Before this time, a document may have existed and been deleted without leaving a row.

    RETENTION_DAYS counts even without a prune's label, which release 0.2.0 did not write.
    """
    lifetimes = (changelog.partition_expiry, timedelta(export.get(RETENTION_DAYS) or 0))
    limits = [changelog.created, *(now - lifetime for lifetime in lifetimes if lifetime)]
    return max(filter(None, limits), default=None)


class Decision(NamedTuple):
    """A ruling. For a write, also the whole document, and what may be shown of it before and after."""

    ruling: Ruling
    document: Tree = None
    before: Tree = None
    after: Tree = None


class Judge:
    """For the documents of one export."""

    def __init__(self, export: Export, options: RestoreOptions, gaps: ChangelogGaps) -> None:
        self._export = export
        self._options = options
        self._gaps = gaps

    def from_rows(self, history: History) -> Ruling | None:
        """The ruling that needs no look at the live document, if there is one."""
        options = self._options
        if options.by and not (history.by_actor or history.by_unknown):
            return Ruling.OTHER_ACTOR
        if self._gaps.erased.covers(history.document_name, options.to, self._export.own_roots):
            return Ruling.ERASED
        with suppress(UnreadableRowError):
            if self._knows_past(history):
                return None
        return Ruling.UNKNOWN_PAST

    def decide(self, history: History, live: Version | None) -> Decision:
        """For a document whose past is known."""
        options, hidden = self._options, self._export.privacy.at(history.path)
        try:
            target = read_version(history.then_data, history.then_types)
            expected, time = read_version(history.latest_data, history.latest_types), history.then_time
        except UnreadableRowError:
            return Decision(Ruling.UNKNOWN_PAST)
        if options.undoes:
            target, expected, time = expected, target, history.latest_time

        now = LiveDocument(live, hidden)
        needs_guess = bool(target and target.hints is None and not options.guess)
        # This comes first: the rows of an earlier run's writes may not have arrived, and have another actor.
        if now.agrees_with(target) and not (needs_guess and history.changed and not options.undoes):
            return Decision(Ruling.UNCHANGED)
        objections = {
            Ruling.UNKNOWN_ACTOR: options.by and not history.by_actor,
            Ruling.SHARED: options.by and history.by_others,
            Ruling.HID_MORE: target and time and self._hid_more(time, target, hidden),
            Ruling.UNSEEN: not now.agrees_with(expected),
            Ruling.UNTYPED: needs_guess,
            Ruling.PARTIAL: not (live or options.partial)
            and may_lack_fields(target, self._gaps.hiding.at(history.path)),
        }
        if ruling := next(filter(objections.get, objections), None):
            return Decision(ruling)
        try:
            document = now.restored_to(target)
        except EntangledError:
            return Decision(Ruling.ENTANGLED)
        ruling = Ruling.DELETED if target is None else Ruling.REWRITTEN if live else Ruling.CREATED
        return Decision(ruling, document, now.shown, now.visible_tree(target))

    def _knows_past(self, history: History) -> bool:
        """The last row up to that time counts only if the next one shows that no write is missing between."""
        to, pruned = self._options.to, self._gaps.pruned_before
        if history.then_time is None:
            # A prune keeps each document's last row before its cut-off, and drops the earlier ones.
            may_be_pruned = pruned and history.next_time and history.next_time < pruned
            is_too_early = self._gaps.whole_since and to < self._gaps.whole_since
            # Release 0.2.0 kept no record of its prunes. A row with a create_time came after all of those.
            may_be_pruned = may_be_pruned or not (history.next_created or history.is_unpruned)
            may_have_existed = may_be_pruned or is_too_early or history.has_former_rows
            return history.next_operation == "CREATE" and not may_have_existed
        # The extension gives its imports the time 0. They say nothing of a time before it recorded writes.
        if not history.then_time.timestamp() and self._gaps.created and to < self._gaps.created:
            return False
        if history.next_time is None or history.then_time == to:
            return True

        then = read_version(history.then_data, None)
        if then is None:
            return history.next_operation == "CREATE" or bool(
                history.next_created and history.next_created > to
            )
        if history.next_operation == "CREATE" or (history.next_created and history.next_created > to):
            return False
        # An import tells what a read found. But for an event without a payload, the read is of its write.
        was_found = (history.next_event_id or "import-").startswith(("import-", "repair-"))
        if not (was_found or history.next_old_data):
            return True
        hidden = self._export.privacy.at(history.path)
        replaced = read_version(history.next_old_data or history.next_imported, None)
        return tree_of(visible(replaced, hidden)) == tree_of(visible(then, hidden))

    def _hid_more(self, time: datetime, version: Version, hidden: HiddenFields) -> bool:
        until = self._gaps.hid_more_until
        if until is None or time > until + _DEPLOY_LAG:
            return False
        return time <= until or bool(_HASH.search(orjson.dumps(without_fields(version.data, hidden.hashed))))
