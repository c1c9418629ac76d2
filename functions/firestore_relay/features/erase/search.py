"""Searches rows' contents for what the erasure of a person, or of a document's past, must change."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal, NamedTuple

import orjson

from firestore_relay.adapters.firestore.names import can_exist
from firestore_relay.adapters.firestore.snapshots import snapshots
from firestore_relay.changelog.digest import key_of
from firestore_relay.changelog.events import update_time
from firestore_relay.changelog.rows import Row
from firestore_relay.changelog.values import document_data
from firestore_relay.erasure.paths import ErasedMatch, ErasedPaths
from firestore_relay.erasure.people import People
from firestore_relay.erasure.records import Erasure, erased_paths_of
from firestore_relay.services.needs import HasDocuments
from firestore_relay.settings.person_data import PERSON_DATA
from firestore_relay.warehouse.names import split_stored_name

RowAction = Literal["remove", "clear"]  # To clear a row is to drop its old_data.

_BEFORE_ANY_ROW = datetime(1970, 1, 1, tzinfo=UTC)


class StoredRow(NamedTuple):
    """Holds one row of a table or of a backup."""

    document_name: str
    time: datetime | None
    columns: Row
    version: str | None = None  # The digest by which a statement finds it in a table.
    is_copy: bool = False  # It is from a derived table, and the changelog may have it too.


class _Mention(NamedTuple):
    time: datetime | None
    version: str | None
    in_data: tuple[str, ...]  # People.
    in_old_data: tuple[str, ...]
    has_erased_old_data: bool  # It is the version that --history-only keeps.
    is_copy: bool


@dataclass
class SearchResult:
    """Holds what a search has decided. Documents are given by their paths' keys, unless noted."""

    deleted: list[str] = field(default_factory=list)  # They lose every row.
    # By path, the deleted documents in which a field named someone, with those people.
    parents: dict[str, set[str]] = field(default_factory=dict)
    deleted_descendants: list[str] = field(default_factory=list)  # They lose every row too.
    gaps: set[str] = field(default_factory=set)  # They lose versions, all from before `kept_from`.
    kept_from: datetime | None = None
    # For tables that keep one version of each: the time of the last that it lost.
    last_lost: dict[str, datetime] = field(default_factory=dict)
    versions: dict[RowAction, list[str]] = field(default_factory=lambda: defaultdict(list))
    still_named: Counter[str] = field(default_factory=Counter)  # By path, its rows that name them and stay.
    still_naming: Counter[str] = field(default_factory=Counter)  # By person, those documents.
    found: set[str] = field(default_factory=set)  # People.
    unclassified: list[ErasedMatch] = field(default_factory=list)
    unreadable: set[str] = field(default_factory=set)


class Search:
    """Decides what to erase, from the candidate rows and from their documents' present state in Firestore."""

    def __init__(self, services: HasDocuments, erasures: Sequence[Erasure]) -> None:
        settings = services.settings
        self.places = settings.get(PERSON_DATA)
        self.people = People.of(settings, erasures)
        self.pasts = ErasedPaths({key: e.cutoff for e in erasures if e.kept_from for key in e.keys})
        # The erasures that wait if one of the changes is pending.
        self.owners = [key for e in erasures if e.needs_search for key in e.all_keys]
        self.findings = SearchResult()
        self._services = services
        self._erased = erased_paths_of(erasures)
        self._exports = settings.exports.values()
        self._databases = {root: export.database for export in self._exports for root in export.own_roots}
        # By database and path, for the documents that are not erased whole: whom they name now.
        self._named_now: dict[tuple[str, str], set[str]] = {}

    def decide(self, rows: Iterable[StoredRow]) -> SearchResult:
        """Decides about each document of these rows. It keeps no contents in memory."""
        mentions = self._mentions(rows)
        for database, by_path in mentions.items():
            for each in snapshots(self._services.firestore(database), by_path):
                if each.document:
                    data, written = document_data(each.document), update_time(each.document)
                    named = self.people.named_by(each.path, data)
                    self._keep(database, each.path, by_path[each.path], named, written)
                else:
                    self._lose(database, each.path, by_path[each.path], each.read_time)
        return self.findings

    def decide_descendants(self, documents: Iterable[tuple[str, int]], parents: ErasedPaths) -> None:
        """Sorts the documents below a person's deleted ones into those to erase and those to list.

        `documents` are their full names, each with a number of rows.
        """
        rows: dict[str, Counter[str]] = defaultdict(Counter)
        for name, count in documents:
            if not self._erased.covers(name, None, self._databases):
                root, path = split_stored_name(name)
                rows[self._databases[root]][path] += count
        findings = self.findings
        for database, by_path in rows.items():
            for path, document, _ in snapshots(
                self._services.firestore(database), filter(can_exist, by_path)
            ):
                if document or self._has_namesake(database, path):
                    findings.still_named[path] = max(by_path[path], findings.still_named[path])
                    findings.still_naming.update(parents.keys_covering(path, None))
                else:
                    findings.deleted_descendants.append(key_of(path))

    def action(self, row: StoredRow) -> RowAction | None:
        """Returns what `decide` has settled for a row of a document that is not erased whole."""
        root, path = split_stored_name(row.document_name)
        named = self._named_now.get((self._databases.get(root, ""), path))
        mention = None if named is None else self._mention(row)
        return _action(mention, named or set()) if mention else None

    def _mentions(self, rows: Iterable[StoredRow]) -> dict[str, dict[str, list[_Mention]]]:
        mentions: dict[str, dict[str, list[_Mention]]] = defaultdict(lambda: defaultdict(list))
        other_roots = {root for export in self._exports for root in export.other_roots}
        unclassified: Counter[tuple[str, tuple[str, ...]]] = Counter()
        for row in rows:
            root, path = split_stored_name(row.document_name)
            if (root in self._databases or root not in other_roots) and (mention := self._mention(row)):
                people = (*mention.in_data, *mention.in_old_data)
                self.findings.found.update(people)
                if root in self._databases:
                    mentions[self._databases[root]][path].append(mention)
                elif people:
                    unclassified[root, people] += 1
        self.findings.unclassified = [ErasedMatch(*match, count) for match, count in unclassified.items()]
        return mentions

    def _mention(self, row: StoredRow) -> _Mention | None:
        if self._erased.covers(row.document_name, row.time, self._databases):
            return None
        path = split_stored_name(row.document_name)[1]
        in_data = self.people.owning(path) | self._named_in(path, row.columns.get("data"))
        in_old_data = self._named_in(path, old_data := row.columns.get("old_data"))
        is_kept = bool(old_data and self.pasts.keys_covering(path, row.time))
        if not (in_data or in_old_data or is_kept):
            return None
        return _Mention(row.time, row.version, tuple(in_data), tuple(in_old_data), is_kept, row.is_copy)

    def _named_in(self, path: str, text: object) -> set[str]:
        if not (text and isinstance(text, str) and self.people.by_key and self.people.fields_at(path)):
            return set()
        try:
            return self.people.named_in(path, orjson.loads(text))
        except (orjson.JSONDecodeError, RecursionError):
            self.findings.unreadable.add(path)
            return set()

    def _lose(self, database: str, path: str, mentions: Sequence[_Mention], read_time: datetime) -> None:
        """Decides about a deleted document. Its path's key would erase a namesake in another database too."""
        people = {person for each in mentions for person in (*each.in_data, *each.in_old_data)}
        # Whatever lies below a person's own document is found by its path.
        if named_by_field := people - self.people.owning(path):
            self.findings.parents.setdefault(path, set()).update(named_by_field)
        if people and not self._has_namesake(database, path):
            self.findings.deleted.append(key_of(path))
        else:
            self._keep(database, path, mentions, set(), read_time)

    def _has_namesake(self, database: str, path: str) -> bool:
        return any(export.database != database and export.covers(path) for export in self._exports)

    def _keep(
        self, database: str, path: str, mentions: Sequence[_Mention], named: set[str], written: datetime
    ) -> None:
        findings, key = self.findings, key_of(path)
        self._named_now[database, path] = named
        findings.still_naming.update(named)
        if named:
            findings.still_named[path] += sum(not (each.is_copy or _action(each, named)) for each in mentions)
        for mention in mentions:
            if not (action := _action(mention, named)):
                continue
            if mention.version:
                findings.versions[action].append(mention.version)
            if mention.has_erased_old_data:
                continue  # Its erasure has recorded the gap, and has a cut-off for the rest.
            findings.gaps.add(key)
            findings.kept_from = max(written, findings.kept_from or written)
            if not self._has_namesake(database, path):
                lost = (mention.time if action == "remove" else None) or _BEFORE_ANY_ROW
                findings.last_lost[key] = max(lost, findings.last_lost.get(key, lost))


def _action(mention: _Mention, named_now: set[str]) -> RowAction | None:
    """Returns what happens to a row. Versions that name someone stay while the document still names them."""
    if not named_now.issuperset(mention.in_data):
        return "remove"
    if mention.has_erased_old_data or not named_now.issuperset(mention.in_old_data):
        return "clear"
    return None
