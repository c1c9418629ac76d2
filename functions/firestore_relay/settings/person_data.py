"""Defines the param that says where a person's data is."""

import re
from itertools import takewhile
from typing import NamedTuple

from firestore_relay.settings.collections import collection_name
from firestore_relay.settings.params.definition import Param, Section
from firestore_relay.settings.paths import ANY_DEPTH, Exclusions
from firestore_relay.settings.selectors import Quoted, check_wildcards
from firestore_relay.settings.values import FieldPath, field_path, list_of, or_none

_PERSON = re.compile(r"\{\s*(uid|email)\s*\}", re.IGNORECASE)
_FIELD = re.compile(r"(?P<collection>(?:[^`]*/)?[^`/.:]+)[.:](?P<field>(?:[^/`]|`(?:[^`\\]|\\.)*`)+)")
_FIX = "use a document such as users/{uid}, or a collection and a field such as posts/*/comments.author.id"


class PersonPlace(NamedTuple):
    """Holds an entry of PERSON_DATA: a collection in which a field, or a document's id, is someone's uid."""

    text: str
    collection: str  # Such as posts/*/comments. It may begin with **/.
    # None means the document's id, which also makes everything below the document the person's.
    # The empty path means the keys of the document itself, as in rooms.{uid}.
    field: FieldPath | None
    is_map: bool = False  # Whether the entry says that the uid is one of the field's keys.

    @property
    def regex(self) -> str:
        """Returns the pattern for its documents' paths up to their id. BigQuery reads it too."""
        return Exclusions([self.collection.split("/")]).regex


def _place(text: str) -> PersonPlace:
    collection, _, last = text.rstrip("/").rpartition("/")
    field, is_map = None, False
    if not _PERSON.fullmatch(last.strip()):
        if not (found := _FIELD.fullmatch(text)):
            raise ValueError(_FIX)
        collection, path = found["collection"], field_path(found["field"])
        field = _holder(path)
        is_map = field != path
    below = collection.lstrip("/").removeprefix(f"{ANY_DEPTH}/")
    any_depth = f"{ANY_DEPTH}/" if below != collection.lstrip("/") else ""
    return PersonPlace(text, any_depth + collection_name(below), field, is_map)


def _holder(path: FieldPath) -> FieldPath:
    """Shortens members.{uid}.role to members: a map's keys are searched, so the rest says nothing more."""
    holder = tuple(takewhile(lambda key: isinstance(key, Quoted) or not _PERSON.fullmatch(key), path))
    check_wildcards(holder)
    return holder


PERSON_DATA = Param(
    "PERSON_DATA",
    or_none(list_of(_place)),
    "",
    "Where `erase --person` finds a person's data, separated by commas. users/{uid} is that document and all "
    "below it. orders.userId is each document whose field held the uid, and rooms.members.{uid} each whose "
    "map had the uid as a key.",
    section=Section.ALL_EXPORTS,
)
