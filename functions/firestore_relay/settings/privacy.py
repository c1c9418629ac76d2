"""Reads the params that say what an export keeps out of its rows."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from firestore_relay.settings import params as p
from firestore_relay.settings.collections import collection_of
from firestore_relay.settings.field_entries import NO_COLLECTION, FieldEntry
from firestore_relay.settings.paths import CollectionPattern
from firestore_relay.settings.reader import Reader
from firestore_relay.settings.selectors import only_fields, without_fields
from firestore_relay.settings.values import FieldPath

HASH_KEY = "HASH_KEY"
# The changelog records ten in each of its labels, and a table has 64.
MAX_ENTRIES = 500

Entries = tuple[FieldEntry, ...]
_LISTS = (p.INCLUDE_FIELDS, p.EXCLUDE_FIELDS, p.HASH_FIELDS)


class Secret(bytes):
    """Holds bytes that no traceback or log shows."""

    def __repr__(self) -> str:
        return "<secret>"


class HiddenFields(NamedTuple):
    """Holds the field paths that apply to one collection. An empty `include` lets every field in."""

    include: tuple[FieldPath, ...]
    exclude: tuple[FieldPath, ...]
    hashed: tuple[FieldPath, ...]


@dataclass(frozen=True)
class Privacy:
    """Holds an export's INCLUDE_FIELDS, EXCLUDE_FIELDS and HASH_FIELDS, and the key."""

    include: Entries
    exclude: Entries
    hashed: Entries
    hash_key: Secret  # Empty at discovery, which sees no secret.

    @cached_property
    def by_collection(self) -> dict[str, HiddenFields]:
        """Returns the hidden fields of each collection that an entry names."""
        named = {entry.collection for entry in (*self.include, *self.exclude, *self.hashed)} - {""}
        return {collection: self._fields_in(collection) for collection in sorted(named)}

    @cached_property
    def elsewhere(self) -> HiddenFields:
        """Returns the hidden fields of every collection that no entry names."""
        return self._fields_in(None)

    @property
    def digest(self) -> str:
        """Returns a short digest of the three lists, which changes whenever an entry does."""
        lists = [sorted(entry.text for entry in each) for each in (self.include, self.exclude, self.hashed)]
        text = json.dumps(lists, separators=(",", ":"), ensure_ascii=False)
        return hashlib.sha256(text.encode()).hexdigest()[:8]

    def at(self, document_path: str) -> HiddenFields:
        """Returns the hidden fields of the document at this path."""
        if not self.by_collection:
            return self.elsewhere
        return self.by_collection.get(collection_of(document_path), self.elsewhere)

    def _fields_in(self, collection: str | None) -> HiddenFields:
        def paths(entries: Entries) -> tuple[FieldPath, ...]:
            within = (entry.within for entry in entries if entry.collection == collection)
            return (*(entry.everywhere for entry in entries if entry.everywhere), *within)

        return HiddenFields(paths(self.include), paths(self.exclude), paths(self.hashed))


def read_privacy(read: Reader, exported: Sequence[CollectionPattern]) -> Privacy:
    """Reads an export's three lists.

    `exported` has all exports' collections, since an entry may be meant for another.
    """
    include, exclude, hashed = lists = [
        tuple(_settled(read, param, entry, exported) for entry in read(param)) for param in _LISTS
    ]
    allow_lists = {entry.collection for entry in include if entry.collection}
    if sum(map(len, lists)) + len(allow_lists) > MAX_ENTRIES:
        longest = max(_LISTS, key=lambda param: len(read(param)))
        read.refuse(longest, f"list at most {MAX_ENTRIES} fields to include, exclude and hash; * is any key")
    # A secret that was piped into Secret Manager often ends in a line break.
    key = Secret(read.environment.get(HASH_KEY, "").strip().encode() if hashed else b"")
    return Privacy(include, exclude, hashed, key)


def refuse_leak(read: Reader, privacy: Privacy, source: Sequence[str]) -> None:
    """Refuses settings that hide the field which fills the partition column, since the column shows it."""
    document: Any = {"_seconds": 0, "_nanoseconds": 0}
    for key in reversed(source):
        document = {key: document}
    cause = f"{'.'.join(source)} fills the partition column, so it"
    for include, exclude, hashed in (privacy.elsewhere, *privacy.by_collection.values()):
        if without_fields(document, exclude) != document:
            read.refuse(p.EXCLUDE_FIELDS, f"{cause} cannot be excluded")
        if without_fields(document, hashed) != document:
            read.refuse(p.HASH_FIELDS, f"{cause} cannot be hashed")
        if include and only_fields(document, include) != document:
            read.refuse(p.INCLUDE_FIELDS, f"{cause} must be included")


def _settled(
    read: Reader, param: p.Param[Entries], entry: FieldEntry, exported: Sequence[CollectionPattern]
) -> FieldEntry:
    """Returns the entry with the readings that apply.

    Excluding or hashing under both errs on the side of privacy. An allow-list has no such side, so there a
    prefix is a collection only if it plainly is one.
    """
    if not entry.prefix:
        return entry
    if not read.inherits(param):  # Adding an export of the whole database must not change its meaning.
        exported = [
            *filter(None, [read(p.COLLECTION_PATH)]),
            *(each for each in exported if not each.any_depth),
        ]
    whole = any(pattern.is_whole_database for pattern in exported)
    holders = [each for each in exported if entry.collection and each.can_hold(entry.collection)]
    if holders and param is not p.INCLUDE_FIELDS:
        return entry
    is_plain = "/" in entry.prefix or any(each.is_whole_database or not each.wildcards for each in holders)
    if holders and (is_plain or not entry.everywhere):
        return entry._replace(everywhere=())

    if whole or not entry.everywhere:
        read.refuse(param, f'at "{entry.text[:200]}", {NO_COLLECTION}')
    elif not read.inherits(param):
        other_way = f", or write /{entry.text} to name the collection" if holders else ""
        read.warnings.append(
            f"In {read.key(param)}, {entry.text} is read as a key with a colon, not as a field of the "
            f"collection {entry.prefix}. Put backticks around the key if you mean that{other_way}."
        )
    return FieldEntry(entry.text, entry.everywhere)
