"""Reads the ids in a field of a permission: one id, an array of ids, or the keys of a map."""

from enum import Enum, auto
from typing import Annotated, Any

import msgspec

from firestore_relay.claims.denials import means_no

_MAX_UID_LENGTH = 128
Uid = Annotated[str, msgspec.Meta(min_length=1, max_length=_MAX_UID_LENGTH)]


class Entry(Enum):
    """Tells whether the value under an id in a map lets that id count."""

    YES = auto()  # True, a positive number, a role or a list of roles.
    NO = auto()  # False, null, 0, anything empty, or a word such as "no" or "removed".
    # {active: false}, {disabled: true} or a date: only the app knows whether its user is in or out.
    UNCLEAR = auto()


def is_uid(text: str) -> bool:
    """Says whether Auth could have an account with this uid."""
    return 0 < len(text) <= _MAX_UID_LENGTH


def kind_of(value: Any) -> str | None:
    """Returns the type of a Firestore value, or None for a missing field."""
    return None if value is None else value.WhichOneof("value_type")


def members_of(value: Any) -> Any:
    """Returns an array's values, or any other value as a list of one."""
    return value.array_value.values if kind_of(value) == "array_value" else [value]


def texts_of(value: Any) -> list[str]:
    """Returns the strings, integers and last segments of references in a value or an array."""
    return list(filter(None, map(_text, members_of(value))))


def entries_of(value: Any) -> dict[str, Entry]:
    """Returns what a map says of each of its keys, in sorted order. Any other value has no entries."""
    fields = value.map_value.fields if kind_of(value) == "map_value" else {}
    return {key: _entry(fields[key]) for key in sorted(fields) if key}


def _text(value: Any) -> str | None:
    match kind_of(value):
        case "string_value" | "integer_value" as kind:
            return str(getattr(value, kind))
        case "reference_value":
            return str(value.reference_value.rpartition("/")[2])
    return None


def _entry(value: Any) -> Entry:
    match kind_of(value):
        case "boolean_value" | "integer_value" | "double_value" | "null_value" as kind:
            number = getattr(value, kind)
            return Entry.YES if number > 0 else Entry.NO if number == 0 else Entry.UNCLEAR
        case "string_value":
            return Entry.NO if means_no(value.string_value) else Entry.YES
        case "map_value" if not value.map_value.fields:
            return Entry.NO
        case "array_value":
            entries = set(map(_entry, value.array_value.values)) or {Entry.NO}
            return entries.pop() if len(entries) == 1 else Entry.UNCLEAR
    return Entry.UNCLEAR
