"""Lists the paths of the documents that may grant each user something, where no query finds them.

The list is only a hint. The documents decide, so a wrong entry grants nothing. A missing entry would take
access away, so before a user loses a customer, `find_unlisted` looks beyond the list.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from firestore_relay.adapters.firestore.client import Firestore
from firestore_relay.adapters.firestore.names import can_exist
from firestore_relay.adapters.firestore.requests import SERVER_TIME, ArrayRemove, ArrayUnion, Write
from firestore_relay.changelog.events import Document
from firestore_relay.changelog.values import scalar_at, value_at
from firestore_relay.claims.batches import batches, existing, stored_for
from firestore_relay.claims.ids import members_of
from firestore_relay.claims.signals import signal_id
from firestore_relay.claims.sources.source import GrantDocument, GrantSource
from firestore_relay.core.errors import ConflictError, refuse_newer
from firestore_relay.settings.claims.model import Claims
from firestore_relay.settings.paths import CollectionPattern, is_legal_id
from firestore_relay.settings.upkeep import STATE_CANDIDATES

FORMAT_VERSION = 1


class _CandidateList(NamedTuple):
    paths: list[str]
    searched: bool  # Whether the whole collection has been searched for this user.
    version: Any


class Candidates:
    """Keeps the users' lists of candidates under STATE_COLLECTION."""

    def __init__(self, firestore: Firestore, source: GrantSource, settings: Claims) -> None:
        self._firestore = firestore
        self._source = source
        self._wildcards = settings.user_wildcard, settings.customer_wildcard
        self.collection = CollectionPattern.parse(f"{settings.state}/candidates/{STATE_CANDIDATES}")

    def documents(self, uids: Iterable[str]) -> Iterator[Document]:
        """Reads the existing documents on these users' lists."""
        lists = existing(self._firestore, map(self._path, uids))
        return self._get(path for each in lists for path in _parse(each).paths)

    def add(self, paths_by_uid: Mapping[str, Collection[str]], *, searched: bool = False) -> None:
        """Adds paths to lists. `searched` records that the lists are then complete."""
        # The time makes each a real write, so that a `prune` that has read the list meets a conflict.
        fields = {"format_version": FORMAT_VERSION, "added": SERVER_TIME}
        if searched:
            fields["searched"] = True
        for some in batches(
            Write(self._path(uid), fields | {"uid": uid, "paths": ArrayUnion(list(paths))}, merge=True)
            for uid, paths in paths_by_uid.items()
        ):
            self._firestore.commit(some)

    def complete(self, paths_by_uid: Mapping[str, set[str]]) -> None:
        """Adds the paths that the lists lack. It reads them first, since a read costs a third of a write."""
        lacking = dict(paths_by_uid)
        for uid, document in stored_for(self._firestore, paths_by_uid, self._path):
            lacking[uid] = lacking[uid].difference(_parse(document).paths)
        self.add({uid: paths for uid, paths in lacking.items() if paths})

    def prune(self, uid: str) -> None:
        """Drops the entries that cannot grant anything."""
        paths, _, version = self._read(uid)
        if idle := set(paths).difference(self.useful(uid, paths)):
            with suppress(ConflictError):
                fields = {"paths": ArrayRemove(sorted(idle))}
                self._firestore.commit([Write(self._path(uid), fields, only_if_version=version, merge=True)])

    def useful(self, uid: str, paths: Iterable[str]) -> list[str]:
        """Returns the paths, among these, that belong on the user's list."""
        return [each.path for each in self._permissions_at(paths) if each.may_grant(uid)]

    def deletions(self, uids: Iterable[str]) -> Iterator[tuple[str, Write]]:
        """Yields the write that removes each of these users' lists."""
        for uid, document in stored_for(self._firestore, uids, self._path):
            yield uid, Write(self._path(uid), None, only_if_version=document.update_time)

    def find_unlisted(self, uid: str, lost: Collection[str], *, unlisted: bool) -> bool:
        """Looks for documents that grant the `lost` customers, or `unlisted` ones. Says if it found any."""
        user, customer = self._wildcards
        pattern = self._source.collection
        if not unlisted and customer and set(pattern.names) <= {user, customer}:
            values = ({user or "": uid, customer: each} for each in lost if is_legal_id(each))
            paths = [f"{pattern.bound(each)}/{each[pattern.document or customer]}" for each in values]
            if found := self._granting(uid, paths, lost):
                self.add({uid: found})
            return bool(found)
        known = self._read(uid)
        if not known.searched:
            self._search(uid)
            return True
        # Someone may have searched since the caller read the list.
        return bool(self._granting(uid, known.paths, lost))

    def _path(self, uid: str) -> str:
        return f"{self.collection}/{signal_id(uid)}"

    def _search(self, uid: str) -> None:
        """Completes the user's list, at one read for each document of the collection."""
        found = self._firestore.scan(self._source.collection, fields=self._source.fields)
        permissions = (self._source.read(document) for document, _ in found)
        self.add({uid: [each.path for each in permissions if each and each.may_grant(uid)]}, searched=True)

    def _granting(self, uid: str, paths: Iterable[str], customers: Collection[str]) -> list[str]:
        return [
            each.path for each in self._permissions_at(paths) if each.grant(uid).customers & set(customers)
        ]

    def _permissions_at(self, paths: Iterable[str]) -> Iterator[GrantDocument]:
        return filter(None, map(self._source.read, self._get(paths)))

    def _get(self, paths: Iterable[str]) -> Iterator[Document]:
        ours = (path for path in paths if can_exist(path) and self._source.collection.match(path) is not None)
        return existing(self._firestore, ours)

    def _read(self, uid: str) -> _CandidateList:
        document = self._firestore.get(self._path(uid)).document
        return _parse(document) if document else _CandidateList([], False, None)


def stored_list(document: Document) -> tuple[str, set[str]] | None:
    """Returns a stored list's uid and paths, or None if it has no uid."""
    paths, uid = stored_texts(document, "paths"), scalar_at(document, ["uid"])
    return (uid, set(paths)) if isinstance(uid, str) else None


def stored_texts(document: Document, field: str) -> list[str]:
    """Returns the strings in an array of a stored list, however damaged. Refuses a newer format."""
    refuse_newer("A list of candidates", scalar_at(document, ["format_version"]), FORMAT_VERSION)
    members = members_of(value_at(document, [field]))
    return [each.string_value for each in members if each is not None and each.string_value]


def _parse(document: Document) -> _CandidateList:
    searched = scalar_at(document, ["searched"]) is True
    return _CandidateList(stored_texts(document, "paths"), searched, document.update_time)
