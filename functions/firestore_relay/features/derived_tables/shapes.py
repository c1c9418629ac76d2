"""Counts the kinds of value that documents hold at each path.

Typed tables, `views infer` and `fields` all decide from these counts, so they agree on what a field holds.
"""

import re
from collections import Counter
from collections.abc import Collection
from typing import Any, Self

import orjson

from firestore_relay.changelog.data_types import GEOPOINT_KEYS, TIMESTAMP_KEYS, Hint, hint_at
from firestore_relay.features.derived_tables.keys import is_id, is_numbered
from firestore_relay.features.derived_tables.mapping import EXACT_IN_FLOAT64, MAX_SECONDS, MIN_SECONDS

MAX_MAP_KEYS = 200
MAX_DEPTH = 8
_MAX_TOP_LEVEL_KEYS = 20_000
# Among this many keys, those that are each in under a tenth of the maps are data.
_ENOUGH_TO_JUDGE, _SPARSE = 20, 0.1

# JSON has no such numbers, so `data` holds them as strings.
NOT_FINITE = ("NaN", "Infinity", "-Infinity")
HINTS_DOUBLE = '"double"|"-0[.]0"'  # A pattern for the JSON text of a hint from the column data_types.

# For each kind of array, the kinds of member that it can have. An array has the first kind that fits.
_ARRAYS = {
    "empty_array": set(),
    **{f"{kind}_array": {kind} for kind in ("boolean", "integer", "timestamp", "geopoint", "not_finite")},
    "long_integer_array": {"integer", "long_integer"},
    "double_array": {"integer", "double", "not_finite"},
    "string_array": {"string", "not_finite"},
}
ARRAY_KINDS = frozenset({*_ARRAYS, "array"})
KINDS = ARRAY_KINDS.union(*_ARRAYS.values(), {"vector", "map"})


def kind_of(value: Any, hint: Hint = None, *, has_hints: bool = False) -> str:
    """Returns "null" or one of KINDS. `has_hints` says that the row's data_types were recorded.

    A long integer is one that FLOAT64 could round. Without hints, "NaN" may be a double or a string, and has
    the kind not_finite.
    """
    text = orjson.dumps(hint).decode() if hint is not None else ""
    flags = bool(text and re.search(HINTS_DOUBLE, text)), "{" in text, has_hints
    if not isinstance(value, list):
        return _kind(value, *flags)
    members = {_kind(member, *flags) for member in value}
    return next((kind for kind, allowed in _ARRAYS.items() if members <= allowed), "array")


def _kind(value: Any, is_double: bool, is_map: bool, has_hints: bool) -> str:
    match value:
        case None:
            return "null"
        case bool():
            return "boolean"
        case str() if is_double:
            return "double" if value in NOT_FINITE else "mixed"  # The hint is that of another member.
        case str():
            return "not_finite" if value in NOT_FINITE and not has_hints else "string"
        case int() | float() if is_double or not is_integer(value):
            return "double"
        case int() | float():
            return "integer" if abs(value) <= EXACT_IN_FLOAT64 else "long_integer"
        case dict():
            return "map" if is_map else _encoded_kind(value)
    return "array"


def is_integer(value: object) -> bool:
    """Returns whether a JSON value is a whole number that INT64 holds."""
    return _is_between(value, -(2**63), 2**63 - 1) and value == int(value)  # type: ignore[call-overload]


def _is_between(value: object, lowest: int, highest: int) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and lowest <= value <= highest


def _encoded_kind(value: dict[str, Any]) -> str:
    """Tells a map from a timestamp, a geopoint or a vector, which the changelog also writes as objects."""
    if value.keys() == TIMESTAMP_KEYS and all(map(is_integer, value.values())):
        if MIN_SECONDS <= value["_seconds"] <= MAX_SECONDS and 0 <= value["_nanoseconds"] < 10**9:
            return "timestamp"
    elif value.keys() == GEOPOINT_KEYS:
        if _is_between(value["_latitude"], -90, 90) and _is_between(value["_longitude"], -180, 180):
            return "geopoint"
    elif value.keys() == {"_values"} and isinstance(numbers := value["_values"], list):
        return "vector" if numbers and all(type(each) in (int, float) for each in numbers) else "map"
    return "map"


class Shape:
    """Counts the kinds of value at one path of some documents, and below it."""

    def __init__(self, depth: int = 0) -> None:
        self.depth = depth
        self.kinds: Counter[str] = Counter()  # Null is not counted.
        self.keys: dict[str, Self] = {}
        self.members: Self | None = None  # This counts the members of arrays of maps or of mixed kinds.
        self.is_cut_off = False  # The maps here have more keys, or lie deeper, than is counted.

    def add(self: Self, value: Any, hint: Hint = None, *, has_hints: bool = False) -> None:
        """Counts a value, and what is in it. At depth 0, any JSON object is a map of fields."""
        is_document = self.depth == 0 and isinstance(value, dict)
        kind = "map" if is_document else kind_of(value, hint, has_hints=has_hints)
        if kind != "null":
            self.kinds[kind] += 1
        if kind == "map":
            self._add_fields(value, hint, has_hints)
        elif kind == "array":
            self.members = self.members or type(self)(max(1, self.depth))
            for member in value:
                self.members.add(member)

    def is_keyed_by_data(self, known: Collection[str] = ()) -> bool:
        """Returns whether the maps here are better kept whole than given a column for each key.

        `known` are the keys that have columns already. They count among the keys, and are not judged again.
        """
        new = self.keys.keys() - set(known)
        total = len(new) + len(known)
        if self.is_cut_off or total > MAX_MAP_KEYS:
            return True
        if any(map(is_id, new)) or sum(map(is_numbered, new)) * 2 > len(self.keys):
            return True
        # Keys that are data behave differently from fields: each map has a few of very many.
        maps, values = self.kinds["map"], sum(each.kinds.total() for each in self.keys.values())
        is_alike = len({kind for each in self.keys.values() for kind in each.kinds}) == 1
        is_evident = min(maps, len(new)) >= _ENOUGH_TO_JUDGE or (is_alike and len(new) == len(self.keys))
        return bool(new) and total >= _ENOUGH_TO_JUDGE and is_evident and values < _SPARSE * maps * total

    def _add_fields(self: Self, fields: dict[str, Any], hint: Hint, has_hints: bool) -> None:
        room = _MAX_TOP_LEVEL_KEYS if self.depth == 0 else MAX_MAP_KEYS if self.depth < MAX_DEPTH else 0
        for key, value in fields.items():
            if key not in self.keys and len(self.keys) >= room:
                self.is_cut_off = True
                continue
            if key not in self.keys:
                self.keys[key] = type(self)(self.depth + 1)
            self.keys[key].add(value, hint_at(hint, key), has_hints=has_hints)
