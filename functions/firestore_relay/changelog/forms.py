"""Defines the JSON form of each kind of Firestore value, as the extension writes it."""

import math
from base64 import b64encode
from collections.abc import Callable
from typing import Any

Json = dict[str, Any]

_NON_FINITE = {math.inf: "Infinity", -math.inf: "-Infinity"}
# From here on a double is written with an exponent, so it has no fraction to drop.
_EXPONENT_FROM = 1e16


def is_vector(data: Json) -> bool:
    """Says whether a decoded map is a vector, which Firestore sends as a map with two reserved keys."""
    return data.get("__type__") == "__vector__"


def map_or_vector(data: Json) -> Json:
    """Returns the exported form of a decoded map, which differs only if it is a vector."""
    return {"_values": data.get("value", [])} if is_vector(data) else data


def _double(number: float) -> float | int | str:
    if number.is_integer():
        return int(number) if abs(number) < _EXPONENT_FROM else number
    return number if math.isfinite(number) else _NON_FINITE.get(number, "NaN")


def _doubles(numbers: list[float]) -> list[Any]:
    """Converts many doubles. Mostly all or none of them are whole, which needs no Python call for each."""
    whole = sum(map(float.is_integer, numbers))
    if not whole and math.isfinite(sum(numbers)):
        return numbers
    if whole == len(numbers) and sum(map(abs, numbers)) < _EXPONENT_FROM:
        return list(map(math.trunc, numbers))
    return list(map(_double, numbers))


# The keys are field numbers in a Value. Each converter takes a list of values, and the documents' root.
SCALARS: dict[int, Callable[[list[Any], str], list[Any]]] = {
    1: lambda booleans, root: booleans,
    2: lambda integers, root: integers,
    3: lambda doubles, root: _doubles(doubles),
    5: lambda references, root: [name.removeprefix(root) for name in references],
    8: lambda points, root: [
        {"_latitude": _double(point.latitude), "_longitude": _double(point.longitude)} for point in points
    ],
    10: lambda times, root: [{"_seconds": time.seconds, "_nanoseconds": time.nanos} for time in times],
    11: lambda nulls, root: [None] * len(nulls),
    17: lambda strings, root: strings,
    18: lambda blobs, root: [b64encode(blob).decode() for blob in blobs],
}
