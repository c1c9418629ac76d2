"""Reads a collection's documents as they were at an earlier time, and refuses where that is in doubt.

A missing row would give a wrong answer. So each document's last row before that time is checked against the
next thing that is known of it: the old data of a later row, a later import, or Firestore itself.
"""

import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from typing import Any, NamedTuple, TypeVar

from firestore_relay.adapters.bigquery import Table
from firestore_relay.adapters.firestore.trees import Tree, read_version, to_document, tree_of
from firestore_relay.changelog.events import Document, split_name
from firestore_relay.changelog.partition import format_timestamp
from firestore_relay.core.errors import RelayError
from firestore_relay.services.needs import WarehouseServices
from firestore_relay.settings.collections import collection_of
from firestore_relay.settings.model import Export
from firestore_relay.settings.paths import CollectionPattern
from firestore_relay.warehouse.hiding_history import hid_more_until
from firestore_relay.warehouse.labels import pruned_before
from firestore_relay.warehouse.names import require_known_database
from firestore_relay.warehouse.scope import ROOT, own_rows, whole_table
from firestore_relay.warehouse.sqltext import SqlFiles, literal, timestamp
from firestore_relay.warehouse.versions import audit_column_list, versions_clause

T = TypeVar("T")
sql = SqlFiles(__package__)

_PATH = f"REGEXP_REPLACE(document_name, {literal(f'^{ROOT}/')}, '')"


class _Row(NamedTuple):
    """Holds a row of around.sql."""

    document_name: str  # The name lacks the root.
    timestamp: datetime
    operation: str
    data: str | None
    old_data: str | None
    data_types: str | None
    auth_type: str | None
    create_time: datetime | None
    old_update_time: datetime | None


class PastCollection:
    """Reads a collection's documents as of one time. Raises if the changelog does not reach back so far."""

    def __init__(
        self, services: WarehouseServices, export: Export, collection: CollectionPattern, time: datetime
    ) -> None:
        self._bigquery = services.bigquery(export)
        self._export = export
        self._collection = collection
        self._time = time
        self._backfill = f"`firestore-relay backfill --export {export.name}`"
        changelog = self._bigquery.table(export.changelog)
        if changelog is None:
            raise self._refusal(f"there is no {export.changelog}. Deploy, and run {self._backfill}")
        self._changelog: Table = changelog
        require_known_database(self._bigquery, export, changelog)
        self._require_reach()

    def evaluate(
        self,
        condition: str,
        read_live: Callable[[], Iterable[Document]],
        meaning: Callable[[Document], T | None],
        check_untyped: Callable[[Document], None] | None = None,
    ) -> dict[str, T]:
        """Returns `meaning` of each document by path, unless it is None. Raises if a result is in doubt.

        `condition` picks the documents' rows, and `read_live` reads at least the same documents.
        `check_untyped` sees each document whose row has no data_types.
        """
        last: dict[str, _Row] = {}
        following: dict[str, _Row] = {}
        for row in self._select(self._around(condition)):
            (last if row["timestamp"] <= self._time else following)[row["document_name"]] = _Row(**row)
        old_enough = (each for each in read_live() if each.create_time.ToDatetime(UTC) <= self._time)
        today = {
            split_name(each.name)[1]: found for each in old_enough if (found := meaning(each)) is not None
        }

        def meaning_of(path: str, tree: Tree) -> T | None:
            return None if tree is None else meaning(to_document(tree, self._export.root, path))

        meanings: dict[str, T] = {}
        doubtful: list[str] = []
        for path in sorted({*last, *following, *today}):
            before, after = last.get(path), following.get(path)
            tree = tree_of(read_version(before.data, before.data_types)) if before else None
            then = meaning_of(path, tree)
            if check_untyped and before and tree and not before.data_types:
                check_untyped(to_document(tree, self._export.root, path))
            if after:
                replaced = self._replaced(tree, after)
                is_known = self._follows(before, after) and then == meaning_of(path, replaced)
            else:
                is_known = then == today.get(path)
            if not is_known:
                doubtful.append(path)
            elif then is not None:
                meanings[path] = then
        if doubtful:
            raise self._doubt(doubtful, following)
        return meanings

    def _follows(self, before: _Row | None, after: _Row) -> bool:
        """Says whether the later row could be the next after the earlier one, going by their times."""
        if before is None:
            return self._is_creation(after)
        return not (after.old_update_time and after.old_update_time > before.timestamp)

    def _replaced(self, then: Tree, after: _Row) -> Tree:
        """Returns what the document was just before a later row, or `then` if that row does not say."""
        if self._is_creation(after):
            return None
        if after.operation == "IMPORT":
            return tree_of(read_version(after.data, after.data_types), like=then)
        if after.old_data:
            return tree_of(read_version(after.old_data, None), like=then)
        # A repair's DELETE has neither old data nor a writer, and does not say when the document went.
        would_show = self._export.audit_columns or not self._export.exclude_old_data
        return None if after.operation == "DELETE" and would_show and not after.auth_type else then

    def _is_creation(self, after: _Row) -> bool:
        return after.operation == "CREATE" or bool(after.create_time and after.create_time > self._time)

    def _require_reach(self) -> None:
        changelog, export = self._changelog, self._export
        # The extension's imports have the time 0, which says nothing of when they were made.
        rows = f"{whole_table(changelog)} WHERE {self._in_collection()} AND UNIX_MICROS(`timestamp`) != 0"
        (found,) = self._select(f"SELECT MIN(`timestamp`) AS earliest FROM {rows}")
        if not found["earliest"]:
            raise self._refusal(f"{changelog.name} has no row of it. Run {self._backfill}")
        limits = {
            "has its first row from": found["earliest"],
            "was pruned up to": pruned_before(changelog, export),
            "hid further fields until": hid_more_until(changelog),
        }
        start, cause = max((limit, cause) for cause, limit in limits.items() if limit)
        if self._time < start:
            raise self._refusal(f"{changelog.name} {cause} {format_timestamp(start)}. Ask for a later time")

    def _around(self, condition: str) -> str:
        rows = sql(
            "rows_about",
            path=_PATH,
            audit_columns=audit_column_list(self._changelog),
            changelog=whole_table(self._changelog),
            in_collection=self._in_collection(),
            mentions=condition,
        )
        return sql("around", versions=versions_clause(rows, has_types=True), time=timestamp(self._time))

    def _in_collection(self) -> str:
        parents = "".join(
            f"{re.escape(part)}/" if isinstance(part, str) else "(.+/)?" if part.many else "[^/]+/"
            for part in self._collection.segments
        )
        tests = [own_rows(self._export), f"REGEXP_CONTAINS({_PATH}, {literal(f'^{parents}[^/]+$')})"]
        is_clustered = self._export.collection.is_whole_database and self._changelog.has("collection")
        name = collection_of(f"{self._collection}/id")
        if is_clustered and "{" not in name and not self._collection.any_depth:
            tests.append(f"(collection = {literal(name)} OR collection IS NULL)")
        return " AND ".join(tests)

    def _select(self, query: str) -> Iterable[dict[str, Any]]:
        return self._bigquery.select(query)

    def _doubt(self, paths: list[str], following: dict[str, _Row]) -> RelayError:
        named = ", ".join(paths[:5]) + (f" and {len(paths) - 5:,} more" if paths[5:] else "")
        if all(path in following for path in paths):
            known = format_timestamp(max(following[path].timestamp for path in paths))
            fix = f"It has them again from {known}, so ask for that time or a later one"
        else:
            export = f"--export {self._export.name}"
            fix = (
                f"Rows that wait in the backup come with `firestore-relay recover {export}`. Otherwise "
                f"`firestore-relay verify --repair {export}` makes it complete from now on"
            )
        return self._refusal(f"{self._changelog.name} lacks rows of {named}. {fix}")

    def _refusal(self, cause: str) -> RelayError:
        time = format_timestamp(self._time)
        return RelayError(f"What {self._collection} held at {time} is not known, because {cause}.")
