"""Decides whether the changelog knows a document's past well enough to go back to it."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from firestore_relay.adapters.bigquery import Table
from firestore_relay.adapters.firestore.trees import Version, read_version
from firestore_relay.changelog.data_types import hashed_values
from firestore_relay.features.timeline.restore.hidden import LiveDocument, count_hashes
from firestore_relay.settings.model import Export
from firestore_relay.settings.params.retention import RETENTION_DAYS
from firestore_relay.warehouse.hiding_history import hid_more_until
from firestore_relay.warehouse.labels import pruned_before

# For so long after the params came to show more, a deploy with the former ones may have gone on hashing.
_DEPLOY_LAG = timedelta(days=7)


class History(NamedTuple):
    """Holds a row of sql/histories.sql: a document's last row up to that time, the next one, and its latest.

    A live document without any row has None in each column that comes from the changelog.
    """

    sort_key: str
    document_name: str
    then_time: datetime | None
    then_data: str | None
    then_types: str | None
    next_time: datetime | None
    next_operation: str | None
    next_event_id: str | None
    next_old_data: str | None
    next_old_update_time: datetime | None
    next_imported: str | None
    next_created: datetime | None
    latest_time: datetime | None
    latest_data: str | None
    latest_types: str | None
    later_versions: str | None  # For --merge: a line of JSON for each change since that time.
    changed: bool | None
    by_actor: bool | None
    by_others: bool | None
    by_unknown: bool | None
    lacks_last_write: bool  # Firestore has a later version, or a deletion, than the latest row shows.
    has_former_rows: bool
    is_unpruned: bool  # Whether the table's rows show that no prune has reached that time.


@dataclass(frozen=True)
class ChangelogGaps:
    """Records which rows a changelog is known to lack."""

    created: datetime | None
    pruned_before: datetime | None
    hid_more_until: datetime | None
    # Before this time, a document may have existed and been deleted without leaving a row.
    whole_since: datetime | None

    @classmethod
    def of(cls, export: Export, changelog: Table, now: datetime) -> "ChangelogGaps":
        """Reads the table's labels. RETENTION_DAYS counts even without one, which 0.2.0 did not write."""
        lifetimes = (changelog.partition_expiry, timedelta(export.get(RETENTION_DAYS) or 0))
        limits = [changelog.created, *(now - lifetime for lifetime in lifetimes if lifetime)]
        whole_since = max(filter(None, limits), default=None)
        return cls(
            changelog.created, pruned_before(changelog, export), hid_more_until(changelog), whole_since
        )

    def knows_past(self, history: History, to: datetime, live: LiveDocument) -> bool | None:
        """Tells whether the last row up to `to` is the document's state at that time.

        It is, unless the next row shows that a write is missing between the two. The answer is None if the
        next row says nothing of the version that it replaced.
        """
        then, created = read_version(history.then_data, None), history.next_created
        if then is None and created and created <= to:
            return False
        if history.then_time is None:
            return history.next_operation == "CREATE" and not self._may_have_existed(history, to)
        # The extension gives its imports the time 0. They say nothing of a time before it recorded writes.
        if not history.then_time.timestamp() and self.created and to < self.created:
            return False
        if history.next_time is None or history.then_time == to:
            return True

        is_new = history.next_operation == "CREATE" or bool(created and created > to)
        if then is None or is_new:
            return then is None and is_new
        if history.next_old_update_time:
            return history.next_old_update_time <= history.then_time
        # An import tells what a read found. But for an event without a payload, the read is of its write.
        was_found = (history.next_event_id or "import-").startswith(("import-", "repair-"))
        if not (was_found or history.next_old_data):
            return None
        if (text := history.next_old_data or history.next_imported) == history.then_data:
            return True
        return live.visible(live.row_tree(read_version(text, None))) == live.visible(live.row_tree(then))

    def hid_more(self, time: datetime, version: Version, live: LiveDocument) -> bool:
        """Tells whether a row of that time may hide fields that today's params show."""
        until = self.hid_more_until
        if until is None or time > until + _DEPLOY_LAG:
            return False
        return time <= until or live.count_visible_hashes(version) > 0

    def _may_have_existed(self, history: History, to: datetime) -> bool:
        """Tells whether a document whose first row is a CREATE may have had an earlier life."""
        # A prune keeps each document's last row before its cut-off, and drops the earlier ones.
        may_be_pruned = self.pruned_before and history.next_time and history.next_time < self.pruned_before
        # Release 0.2.0 kept no record of its prunes. A row with a create_time came after all of those.
        may_be_pruned = may_be_pruned or not (history.next_created or history.is_unpruned)
        is_too_early = self.whole_since and to < self.whole_since
        return bool(may_be_pruned or is_too_early or history.has_former_rows)


def has_unknown_hashes(version: Version, data_types: str | None, live: LiveDocument) -> bool:
    """Tells whether a row says that it holds more hashes than the params account for."""
    hashed = hashed_values(data_types) or 0
    return hashed > 0 and hashed > count_hashes(version.data) - live.count_visible_hashes(version)
