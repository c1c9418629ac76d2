"""Parses the entries of EXCLUDE_FIELDS, INCLUDE_FIELDS and HASH_FIELDS, which may name a collection."""

import re
from contextlib import suppress
from typing import NamedTuple

from firestore_relay.settings.collections import collection_name
from firestore_relay.settings.selectors import check_wildcards, looks_like_wildcard
from firestore_relay.settings.values import FieldPath, field_path

NO_COLLECTION = (
    "put an exported collection before the colon and a field after it, as in users/*/orders:card.number, "
    "or backticks around a key that holds a colon"
)
_WITH_COLLECTION = re.compile(r"(?:`(?P<quoted>[^`]+)`\s*|(?P<bare>[^`:]+)):(?P<field>.*)", re.DOTALL)


class FieldEntry(NamedTuple):
    """Holds the readings of one entry. A key can hold a colon too, so og:image has two."""

    text: str
    everywhere: FieldPath  # All of the text as a path, or empty if it is not read so.
    collection: str = ""  # What stands before the colon, or empty if it is not read so.
    within: FieldPath = ()  # What follows the colon.

    @property
    def prefix(self) -> str:
        """Returns what stands before an unquoted colon, whether or not that names a collection."""
        found = _WITH_COLLECTION.fullmatch(self.text)
        return found["quoted"] or found["bare"] if found else ""


def field_entry(text: str) -> FieldEntry:
    """Reads password, cards.number or users/*/orders:card.number in each way that it can be read."""
    entry = FieldEntry(text, ())
    if found := _WITH_COLLECTION.fullmatch(text):
        with suppress(ValueError):
            entry = FieldEntry(text, (), collection_name(entry.prefix), field_path(found["field"]))
    try:
        entry = entry._replace(everywhere=field_path(text))
    except ValueError:
        if not entry.collection:
            raise
    if not entry.collection and looks_like_wildcard(entry.prefix):
        raise ValueError(NO_COLLECTION)
    check_wildcards(entry.within or entry.everywhere)
    return entry


def single_field(text: str) -> FieldPath:
    """Reads the path of one field, in which a wildcard would have no meaning."""
    path = field_path(text)
    if key := next(filter(looks_like_wildcard, path), None):
        raise ValueError(
            f"name one field, without wildcards, or put backticks around {key} if that is its name"
        )
    return path
