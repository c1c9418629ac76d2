"""Writes and reads the column data_types, which with the JSON in `data` gives back the exact document.

    {"v":1}                                          nothing is ambiguous; NULL means not recorded
    {"fields":{"items":[{"price":"double"}]},"v":1}

`fields` mirrors `data`, but leads only to the values that would be misread. A hint is one of:

- "double" for a whole double, a NaN or an infinity, "-0.0", "reference", "bytes" or "vector". A colon lists
  the positions of a vector's or a geopoint's negative zeros: "vector:3,7", "geopoint:0".
- An object, for a map, with the hints of its fields. Even an empty one says that this is a map.
- A list, for an array, with the hint or null of each member. Its last entry holds for all further members.

Without a hint, a number with neither fraction nor exponent is an integer, and an object with exactly the
keys of a timestamp or a geopoint is one.

`hashed` counts the values that HASH_FIELDS replaced, since nothing else tells a hash from text. It is there
if any value has the form of a hash, so it can be 0. Rows of release 0.3.0 never have it.
"""

import math
import re
from collections.abc import Sequence
from itertools import accumulate, compress, count, islice, repeat
from operator import is_not, ne, not_
from typing import Any, TypeAlias

import orjson

from firestore_relay.changelog.forms import Json, is_vector
from firestore_relay.core.errors import NewerFormatError, RelayError, is_newer

FORMAT_VERSION = 1

Hint: TypeAlias = str | dict[str, Any] | list[Any] | None

DOUBLE, NEGATIVE_ZERO = "double", "-0.0"
REFERENCE, BYTES, VECTOR, GEOPOINT = "reference", "bytes", "vector", "geopoint"
TIMESTAMP_KEYS = frozenset({"_seconds", "_nanoseconds"})
GEOPOINT_KEYS = frozenset({"_latitude", "_longitude"})
# A map without one of these keys is neither a vector nor like a timestamp or a geopoint.
TELLING_KEYS = frozenset({"__type__", "_seconds", "_latitude"})
# By the kinds' field numbers in a Value.
_DOUBLES, _GEOPOINTS, _ALWAYS_HINTED = 3, 8, {5: REFERENCE, 18: BYTES}
# A double that `data` holds as one of these types.
_MISREAD_FORMS = {int: DOUBLE, str: DOUBLE}

_HASH_IN_JSON = re.compile(rb'"(?<!\\")[0-9a-f]{64}"(?!:)')
_HEX_TO_ZEROS = bytes.maketrans(b"123456789abcdef", b"0" * 15)
_NOTHING_AMBIGUOUS = f'{{"v":{FORMAT_VERSION}}}'
_PLAIN_KINDS = {
    type(None): "null",
    bool: "boolean",
    int: "integer",
    float: DOUBLE,
    str: "string",
    list: "array",
}


def types_column(hints: Json, hashed: int | None = None) -> str:
    """Returns the column for a document whose fields have these hints, and that has so many hashes."""
    if not hints and hashed is None:
        return _NOTHING_AMBIGUOUS
    content = {"fields": hints or None, "hashed": hashed, "v": FORMAT_VERSION}
    present = {key: value for key, value in content.items() if value is not None}
    return orjson.dumps(present, option=orjson.OPT_SORT_KEYS).decode()


def hashed_values(column: str | None) -> int | None:
    """Returns how many hashes a row says that its data has, or None if it does not say."""
    return orjson.loads(column).get("hashed") if column and '"hashed"' in column else None


def hash_lookalikes(data: bytes) -> list[bytes]:
    """Returns the values in a JSON text that have the form of a hash, whether or not they are hashes."""
    # Most rows have none, so a quick test comes first: every fourth byte of a hash gives 16 hex digits.
    return _HASH_IN_JSON.findall(data) if b"0" * 16 in data[::4].translate(_HEX_TO_ZEROS) else []


def read_hints(column: str) -> Json:
    """Returns the hints of a document's fields. Raises if the column is damaged, or of a newer release."""
    try:
        content = orjson.loads(column)
    except orjson.JSONDecodeError:
        content = None
    match content:
        case {"v": version} if is_newer(version, FORMAT_VERSION):
            raise NewerFormatError("The column data_types")
        case {"v": int()} if isinstance(hints := content.get("fields", {}), dict):
            return hints
    raise RelayError("data_types is damaged")


def hint_at(hint: Hint, key: str | int) -> Hint:
    """Returns the hint of a map's field, or of an array's member."""
    if isinstance(key, str):
        return hint.get(key) if isinstance(hint, dict) else None
    return hint[min(key, len(hint) - 1)] if hint and isinstance(hint, list) else None


def kind_of(value: Any, hint: Hint) -> str:
    """Returns the name of a value's Firestore type.

    The names are null, boolean, integer, double, string, bytes, reference, timestamp, geopoint, vector, array
    and map.
    """
    if isinstance(hint, str):
        return DOUBLE if hint == NEGATIVE_ZERO else hint.partition(":")[0]
    if not isinstance(value, dict):
        return _PLAIN_KINDS[type(value)]
    if hint is None and value.keys() == TIMESTAMP_KEYS:
        return "timestamp"
    return GEOPOINT if hint is None and value.keys() == GEOPOINT_KEYS else "map"


def negative_zeros(hint: Hint) -> set[int]:
    """Returns the positions of -0.0 among a vector's or a geopoint's numbers."""
    positions = hint.partition(":")[2] if isinstance(hint, str) else ""
    return set(map(int, filter(None, positions.split(","))))


def scalar_hints(field: int, values: Sequence[Any], forms: Sequence[Any]) -> Sequence[Hint]:
    """Returns the hint of each value of one kind, or () if none has one. `forms` is what `data` holds."""
    if field == _DOUBLES and forms is not values:
        hints = list(map(_MISREAD_FORMS.get, map(type, forms)))
        for position in () if all(values) else _negative_zeros_in(values):
            hints[position] = NEGATIVE_ZERO
        return hints
    if field == _GEOPOINTS:
        zeros = [_negative_zeros_in((point.latitude, point.longitude)) for point in values]
        return [_with_zeros(GEOPOINT, found) if found else None for found in zeros] if any(zeros) else ()
    return [_ALWAYS_HINTED[field]] * len(values) if field in _ALWAYS_HINTED else ()


def _negative_zeros_in(numbers: Sequence[float]) -> list[int]:
    return [n for n in compress(count(), map(not_, numbers)) if math.copysign(1, numbers[n]) < 0]


def _with_zeros(kind: str, positions: Sequence[int]) -> str:
    return f"{kind}:{','.join(map(str, positions))}" if positions else kind


def field_hints(keys: Sequence[str], hints: Sequence[Hint], sizes: Sequence[int]) -> list[Json | None]:
    """Groups the hints of consecutive maps' fields by map. `sizes` has each map's number of fields."""
    is_hinted = bytes(map(is_not, hints, repeat(None)))
    bounds = list(accumulate(sizes, initial=0))
    pairs = zip(compress(keys, is_hinted), compress(hints, is_hinted), strict=True)
    counts = map(is_hinted.count, repeat(True), bounds, bounds[1:])
    return [dict(islice(pairs, hinted)) if hinted else None for hinted in counts]


def map_hint(data: Json, hints: Json | None) -> Hint:
    """Returns the hint of a map as Firestore sends it, given the hints of its fields."""
    hints = hints or {}
    if is_vector(data):
        members = hints.get("value") or []
        size = len(data["value"]) if NEGATIVE_ZERO in members else 0
        return _with_zeros(VECTOR, [n for n in range(size) if hint_at(members, n) == NEGATIVE_ZERO])
    return hints if hints or data.keys() in (TIMESTAMP_KEYS, GEOPOINT_KEYS) else None


def array_hint(hints: list[Hint]) -> list[Hint] | None:
    """Returns the hint of an array, given the hint of each member."""
    if not hints or hints.count(hints[-1]) == len(hints):
        return hints[:1] if hints and hints[0] is not None else None
    end = next(compress(count(len(hints), -1), map(ne, reversed(hints), repeat(hints[-1]))))
    return hints[: end + 1]


def after_hiding(hints: Json, data: Json, shown: Json) -> Json:
    """Returns the hints of `shown`, which is `data` with fields left out or hashed."""
    kept = hints if shown is data else _after_hiding(hints, data, shown)
    return kept if isinstance(kept, dict) else {}


def _after_hiding(hint: Hint, value: Any, shown: Any) -> Hint:
    if shown is value or shown == value:
        return hint
    if isinstance(shown, dict):
        pairs = ((key, _after_hiding(hint_at(hint, key), value[key], shown[key])) for key in shown)
        return map_hint(shown, {key: kept for key, kept in pairs if kept is not None})
    if isinstance(shown, list):
        members = [(hint_at(hint, index), member) for index, member in enumerate(value)]
        if len(shown) < len(value):  # An array loses all its members, or all but its maps and arrays.
            members = [pair for pair in members if isinstance(pair[1], dict | list)]
        return array_hint([_after_hiding(*pair, kept) for pair, kept in zip(members, shown, strict=False)])
    return None
