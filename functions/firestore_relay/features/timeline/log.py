"""Reads the versions of documents, newest first, each with the fields that it changed."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from firestore_relay.adapters.bigquery import BigQuery, Table
from firestore_relay.adapters.firestore.trees import UnreadableRowError, read_version, tree_of
from firestore_relay.changelog.events import split_name
from firestore_relay.changelog.forms import Json
from firestore_relay.changelog.partition import format_timestamp
from firestore_relay.features.timeline.differences import Difference, differences
from firestore_relay.features.timeline.fields import with_only
from firestore_relay.features.timeline.selection import Selection
from firestore_relay.features.timeline.versions import selected_versions, sql
from firestore_relay.settings.model import Export
from firestore_relay.settings.values import FieldPath
from firestore_relay.warehouse.names import require_known_database
from firestore_relay.warehouse.sqltext import literal, timestamp


class LogFilter(NamedTuple):
    """Holds the flags of `log`. The range includes both of its times."""

    since: datetime | None = None
    until: datetime | None = None
    by: str | None = None
    limit: int | None = None
    fields: Sequence[FieldPath] = ()


class LogEntry(NamedTuple):
    """Describes one version of one document."""

    path: str
    time: datetime
    operation: str
    event_id: str | None
    auth_type: str | None
    auth_id: str | None
    changes: list[Difference]
    note: str | None = None  # Why the changes are not all that they should be.

    def as_json(self) -> Json:
        """Returns the version as `--json` gives it."""
        changes = [change.as_json() for change in self.changes]
        return self._asdict() | {"time": format_timestamp(self.time), "changes": changes}


def log_query(export: Export, changelog: Table, selections: Sequence[Selection], wanted: LogFilter) -> str:
    """Returns the query for the versions. It reads rows before `since` too, to see what the first changed."""
    until = f"`timestamp` <= {timestamp(wanted.until)}" if wanted.until else "TRUE"
    since = f"`timestamp` >= {timestamp(wanted.since)}" if wanted.since else "TRUE"
    return sql(
        "log",
        versions=selected_versions(export, changelog, selections, export.own_roots, until),
        condition=f"{since} AND auth_id = {literal(wanted.by)}" if wanted.by else since,
        limit=f"LIMIT {wanted.limit}" if wanted.limit and not wanted.fields else "",
    )


def log_entries(
    bigquery: BigQuery, export: Export, selections: Sequence[Selection], wanted: LogFilter
) -> Iterator[LogEntry]:
    """Yields the versions in one export's changelog, the newest first."""
    if changelog := bigquery.table(export.changelog):
        require_known_database(bigquery, export, changelog)
        query = log_query(export, changelog, selections, wanted)
        for row in bigquery.select(query):
            changes, note = _changes(row, wanted.fields)
            if wanted.fields and not (changes or note):
                continue
            event = {column: row[column] for column in ("operation", "event_id", "auth_type", "auth_id")}
            yield LogEntry(
                split_name(row["document_name"])[1], row["timestamp"], **event, changes=changes, note=note
            )


def _changes(row: dict[str, Any], fields: Sequence[FieldPath]) -> tuple[list[Difference], str | None]:
    """Returns what a row changed, and a note if that is not known in full."""
    # old_data is what the write replaced, even if a row is missing. Only the row before has its types.
    old_data = None if row["operation"] == "CREATE" else row["old_data"] or row["previous_data"]
    try:
        before = read_version(old_data, row["previous_types"] if old_data == row["previous_data"] else None)
        after = read_version(row["data"], row["data_types"])
    except UnreadableRowError as error:
        return [], f"{error}."
    # A side without types takes those of the other, so that only real changes show.
    old = tree_of(before, like=tree_of(after))
    is_unknown = before is None and row["operation"] in ("UPDATE", "DELETE")
    note = "What it held before is not recorded." if is_unknown else None
    if row["follows_gap"] and not is_unknown:
        note = "The version before it is missing, so some of these changes may be that one's."
    sides = (old, tree_of(after, like=old))
    return differences(*(with_only(side, fields) if fields else side for side in sides)), note
