"""Finds the entries of INCLUDE_FIELDS, EXCLUDE_FIELDS and HASH_FIELDS that miss their field.

An entry that matches nothing is no fault in itself, since people list fields that may appear one day. It is
one if a field resembles it: in letter case, as the name of a column or table, or at another depth.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from firestore_relay.services.hooks import Alias
from firestore_relay.settings.collections import collection_of
from firestore_relay.settings.field_entries import FieldEntry, field_entry
from firestore_relay.settings.model import Export, Settings
from firestore_relay.settings.paths import ANY_ID
from firestore_relay.settings.selectors import (
    Quoted,
    is_any_depth,
    is_wildcard,
    looks_like_wildcard,
    values_at,
    without_fields,
)
from firestore_relay.settings.values import FieldPath

# Any other key of a map may be a uid or an address, which a message must not repeat.
_FIELD_NAME = re.compile(r"[^\W\d]\w{0,18}")
_MAX_SUGGESTIONS = 3
# The endings that typed tables give to a sibling column, and to a table's views.
_SIBLING, _VIEW = re.compile(r"__v_[a-z_]+$"), re.compile(r"__(history|[^\W_]+(_[^\W_]+)*_array)$")


class Misspelling(NamedTuple):
    """Describes an entry that matches no field, with the entries that would match the fields it resembles."""

    param: str
    entry: str
    suggestions: list[str]

    def __str__(self) -> str:
        effect = "is of no use" if self.param == "INCLUDE_FIELDS" else "hides nothing"
        return (
            f"In {self.param}, {self.entry} matches no field, so it {effect}. "
            f"Did you mean {' or '.join(self.suggestions)}?"
        )


class _Resemblance(NamedTuple):
    """Names a field that an entry may have been meant for."""

    collection: str  # Empty if the entry is for all collections.
    path: FieldPath
    at_other_depth: bool


class SpellingCheck:
    """Compares an export's entries with the documents that it is shown."""

    def __init__(self, settings: Settings, export: Export, aliases: Iterable[Alias] = ()) -> None:
        privacy = export.privacy
        lists = {
            "INCLUDE_FIELDS": privacy.include,
            "EXCLUDE_FIELDS": privacy.exclude,
            "HASH_FIELDS": privacy.hashed,
        }
        self.unmatched = [
            (param, entry)
            for param, entries in lists.items()
            for entry in entries
            if not (_is_confirmed(entry) or _is_for_another_export(settings, export, entry))
        ]
        self._export = export
        self._aliases = list(aliases)
        # By collection: the fields that rows show in plain, and those that INCLUDE_FIELDS does not list.
        self._shown: dict[str, set[FieldPath]] = defaultdict(set)
        self._unlisted: dict[str, set[FieldPath]] = defaultdict(set)

    def named_collections(self) -> set[str]:
        """Returns the collections that the unmatched entries name, and those whose typed tables they name."""
        named = {field_entry(entry.text).collection for _, entry in self.unmatched} - {""}
        tables = {_VIEW.sub("", name).replace("__", f"/{ANY_ID}/") for name in named}
        return named | tables | {alias.collection for alias in self._aliases}

    def add(self, path: str, data: Any) -> None:
        """Takes in a document as Firestore or a stored row has it."""
        collection = collection_of(path)
        if _any_matches((entry for _, entry in self.unmatched), collection, data):  # One walk, mostly.
            self.unmatched = [
                each for each in self.unmatched if not _any_matches([each[1]], collection, data)
            ]
        include, exclude, hashed = self._export.privacy.at(path)
        unlisted = set(_fields(without_fields(data, include)))
        plain = set(_fields(without_fields(data, [*exclude, *hashed])))
        self._unlisted[collection] |= unlisted
        self._shown[collection] |= plain - unlisted if include else plain

    def misspellings(self) -> Iterator[Misspelling]:
        """Yields the unmatched entries that resemble a field with which no other entry deals."""
        for param, entry in self.unmatched:
            fields = self._unlisted if param == "INCLUDE_FIELDS" else self._shown
            if suggestions := _suggestions(entry, set(self._resemblances(entry, fields))):
                yield Misspelling(param, entry.text, suggestions)

    def _resemblances(self, entry: FieldEntry, fields: dict[str, set[FieldPath]]) -> Iterator[_Resemblance]:
        written = field_entry(entry.text)  # With the collection that it names, even if no export has that.
        for collection, paths in fields.items():
            if whole := written.everywhere:
                is_dotted = len(whole) > 1 and self._is_name_for(whole[0], collection)  # As in users.email.
                for path in self._readings(collection, whole[1:] if is_dotted else whole):
                    yield from _resembling(collection if is_dotted else "", path, paths)
            if written.collection in fields:
                is_meant = collection == written.collection
            else:
                is_meant = bool(written.collection) and self._is_name_for(written.collection, collection)
            for path in self._readings(collection, written.within) if is_meant else ():
                yield from _resembling(collection, path, paths)

    def _readings(self, collection: str, path: FieldPath) -> Iterator[FieldPath]:
        """Yields an entry's path, and the fields whose typed column it names."""
        yield path
        if len(path) == 1:
            columns = {path[0], _SIBLING.sub("", path[0])}
            yield from ((column,) for column in columns - {path[0], ""})
            for alias in self._aliases:
                if (
                    alias.field
                    and alias.collection == collection
                    and _folded(alias.name) in map(_folded, columns)
                ):
                    yield alias.field

    def _is_name_for(self, name: str, collection: str) -> bool:
        """Returns whether a name is a table's, or the collection's in another spelling or depth."""
        export = self._export
        chosen = (each.name for each in self._aliases if each.collection == collection and not each.field)
        known = (collection, export.table.table, export.changelog.table, export.latest.table, *chosen)
        if {_folded(name), _folded(_VIEW.sub("", name))}.intersection(map(_folded, known)):
            return True
        return _folded(name.rpartition("/")[2]) == _folded(collection.rpartition("/")[2])


def _is_confirmed(entry: FieldEntry) -> bool:
    """Returns whether an entry's last key has needless backticks, which say that it is meant as written."""
    last = (entry.within or entry.everywhere)[-1]
    return isinstance(last, Quoted) and _written((str(last),)) == last


def _is_for_another_export(settings: Settings, export: Export, entry: FieldEntry) -> bool:
    def holds(each: Export) -> bool:
        return each.collection.can_hold(entry.collection)

    others = (each for each in settings.exports.values() if not each.collection.any_depth)
    return bool(entry.collection) and not holds(export) and any(map(holds, others))


def _any_matches(entries: Iterable[FieldEntry], collection: str, data: Any) -> bool:
    readings = ((each.everywhere, each.within if each.collection == collection else ()) for each in entries)
    return bool(values_at(data, [path for paths in readings for path in paths if path]))


def _fields(data: Any, above: FieldPath = ()) -> Iterator[FieldPath]:
    """Yields the path of each field at every depth. Paths run through arrays."""
    if isinstance(data, list):
        for member in data:
            yield from _fields(member, above)
    elif isinstance(data, dict):
        for key, value in data.items():
            yield (*above, key)
            yield from _fields(value, (*above, key))


def _resembling(collection: str, wanted: FieldPath, fields: Iterable[FieldPath]) -> Iterator[_Resemblance]:
    """Yields the fields that an entry's path may have been meant for."""
    below: FieldPath = ()
    while wanted and is_wildcard(wanted[-1]):  # Home.* is judged as Home.
        wanted, below = wanted[:-1], (*below, wanted[-1])
    names = [_folded(key) for key in wanted if not (is_wildcard(key) or is_any_depth(key))]
    column = "".join(names)
    for field in fields:
        last = _folded(field[-1])
        if not (names and (column.endswith(last) or last.endswith(column))):
            continue
        found = list(map(_folded, field))
        pairs = list(zip(wanted, field, strict=False))
        if len(wanted) == len(field) and all(is_wildcard(a) or _folded(a) == _folded(b) for a, b in pairs):
            yield _Resemblance(collection, (*(a if is_wildcard(a) else b for a, b in pairs), *below), False)
        elif column == "".join(found) and not is_any_depth(wanted[0]):
            yield _Resemblance(collection, (*field, *below), False)
        elif names[-1] == last and (_is_within(names, found) or _is_within(found, names)):
            above = (key if _FIELD_NAME.fullmatch(key) else "*" for key in field[:-1])
            yield _Resemblance(collection, (*above, field[-1], *below), True)


def _suggestions(entry: FieldEntry, found: set[_Resemblance]) -> list[str]:
    """Returns the entries to offer. A field at the same depth is likelier to be meant than any other."""
    fields = {(each.collection, each.path) for each in found if not each.at_other_depth}
    if not fields:
        fields = {(each.collection, ("**", each.path[-1])) for each in found if each.path[-1] != "*"}
        if len(found) == 1 or not fields:
            fields |= {(each.collection, each.path) for each in found}
    texts = (f"{collection}:{_written(path)}".removeprefix(":") for collection, path in fields)
    # In INCLUDE_FIELDS, a prefix may need a slash to be read as a collection.
    distinct = (f"/{text}" if text == entry.text else text for text in texts)
    return sorted(distinct, key=lambda text: ("**" in text, text))[:_MAX_SUGGESTIONS]


def _written(path: FieldPath) -> str:
    def key_text(key: str) -> str:
        needs_quotes = re.search(r"[.:,`]|^\s|\s$", key) or (
            looks_like_wildcard(key) and key not in ("*", "**")
        )
        return "`" + re.sub(r"[`\\]", r"\\\g<0>", key) + "`" if needs_quotes else key

    return ".".join(map(key_text, path))


def _is_within(some: Sequence[str], others: Sequence[str]) -> bool:
    """Returns whether `others` has all of `some` in the same order."""
    remaining = iter(others)
    return all(key in remaining for key in some)


@lru_cache(maxsize=65536)
def _folded(name: str) -> str:
    """Returns a name without its letter case, accents and punctuation, which columns and tables change."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", name).casefold())) or name
