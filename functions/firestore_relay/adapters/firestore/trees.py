"""Turns a document into a tree of typed values. Two trees are equal only if their documents are."""

import re
from base64 import b64decode
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple, TypeAlias

import orjson
from google.cloud.firestore_v1 import types

from firestore_relay.adapters.firestore.names import can_exist
from firestore_relay.adapters.firestore.requests import GeoPoint, Reference, encode
from firestore_relay.changelog.data_types import (
    NEGATIVE_ZERO,
    Hint,
    hint_at,
    kind_of,
    negative_zeros,
    read_hints,
)
from firestore_relay.changelog.events import Document
from firestore_relay.changelog.forms import Json
from firestore_relay.core.errors import RelayError

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SECONDS = range(-62_135_596_800, 253_402_300_800)  # The years 1 to 9999.
_FULL_NAME = re.compile(r"projects/[^/]+/databases/[^/]+/documents(/[^/]+/[^/]+)+")
_BASE64 = re.compile(r"[A-Za-z0-9+/]*={0,2}")


class UnreadableRowError(RelayError):
    """A row's data is no document."""


class Version(NamedTuple):
    """Holds a document's fields, with their hints if the row has data_types."""

    data: Json
    hints: Json | None


def read_version(data: str | None, data_types: str | None) -> Version | None:
    """Returns the version in these two columns of a row, or None if they hold no document."""
    if not data:
        return None
    try:
        fields = orjson.loads(data)
    except orjson.JSONDecodeError:
        raise UnreadableRowError("Its data is not JSON") from None
    if not isinstance(fields, dict | None):
        raise UnreadableRowError("Its data is not a JSON object")
    return None if fields is None else Version(fields, read_hints(data_types) if data_types else None)


class Leaf(NamedTuple):
    """Holds a value that is no map or array."""

    kind: str
    form: Any  # As `data` holds it.
    negative_zeros: frozenset[int] = frozenset()  # Which of its numbers are -0.0.


# None is a field or a document that does not exist. A null is a leaf.
Tree: TypeAlias = dict[str, Any] | list[Any] | Leaf | None


def tree_of(version: Version | None, like: Tree = None) -> Tree:
    """Returns the version as a tree. Without data_types, each value gets its type in `like` if that fits."""
    if version is None:
        return None
    if version.hints is None:
        return _guessed_fields(version.data, like)
    return _exact(version.data, version.hints)


def to_firestore(tree: Tree, root: str) -> Any:
    """Returns the tree as the values that a Write takes. References get this `root`."""
    if isinstance(tree, dict):
        return {key: to_firestore(member, root) for key, member in tree.items()}
    if isinstance(tree, list):
        return [to_firestore(member, root) for member in tree]
    if tree is None:
        return None
    match tree.kind:
        case "double":
            return numbers_of(tree)[0]
        case "geopoint":
            return GeoPoint(*numbers_of(tree))
        case "vector":
            return {"__type__": "__vector__", "value": numbers_of(tree)}
        case "timestamp":
            return time_of(tree)
        case "bytes":
            return b64decode(tree.form)
        case "reference":
            return Reference(tree.form if _FULL_NAME.fullmatch(tree.form) else f"{root}/{tree.form}")
    return tree.form


def to_document(tree: Tree, root: str, path: str) -> Document:
    """Returns the tree as Firestore would give it back at that path."""
    return types.Document.pb()(name=f"{root}/{path}", **encode(to_firestore(tree, root))["map_value"])


def data_of(tree: Any) -> Any:
    """Returns the tree as the column `data` holds it."""
    if isinstance(tree, dict):
        return {key: data_of(member) for key, member in tree.items()}
    return list(map(data_of, tree)) if isinstance(tree, list) else tree.form


def numbers_of(leaf: Leaf) -> list[float]:
    """Returns the numbers of a double, a geopoint or a vector."""
    if leaf.kind == "geopoint":
        forms = [leaf.form["_latitude"], leaf.form["_longitude"]]
    else:
        forms = leaf.form["_values"] if leaf.kind == "vector" else [leaf.form]
    return [-0.0 if n in leaf.negative_zeros else float(form) for n, form in enumerate(forms)]


def time_of(leaf: Leaf) -> datetime:
    """Returns the time of a timestamp. Firestore keeps microseconds."""
    return _EPOCH + timedelta(0, leaf.form["_seconds"], leaf.form["_nanoseconds"] // 1000)


def _exact(value: Any, hint: Hint) -> Tree:
    if hint is None and not isinstance(value, dict | list):
        return Leaf(kind_of(value, None), value)
    match kind := kind_of(value, hint):
        case "map":
            return {key: _exact(member, hint_at(hint, key)) for key, member in value.items()}
        case "array":
            return [_exact(member, hint_at(hint, n)) for n, member in enumerate(value)]
    return Leaf(kind, value, frozenset([0] if hint == NEGATIVE_ZERO else negative_zeros(hint)))


def _guessed_fields(data: dict[str, Any], like: Tree) -> Tree:
    fields = like if isinstance(like, dict) else {}
    return {key: _guessed(value, fields.get(key)) for key, value in data.items()}


def _guessed(value: Any, like: Tree) -> Tree:
    if isinstance(value, list):
        members = like if like and isinstance(like, list) else [None]
        return [_guessed(member, members[min(n, len(members) - 1)]) for n, member in enumerate(value)]
    if isinstance(like, Leaf) and _can_be(like.kind, value):
        return like if like.form == value else Leaf(like.kind, value)
    if not isinstance(value, dict):
        is_too_large = type(value) is int and not _can_be("integer", value)
        return Leaf("double" if is_too_large else kind_of(value, None), value)
    kinds = () if isinstance(like, dict) else ("timestamp", "geopoint", "vector")
    kind = next((kind for kind in kinds if _can_be(kind, value)), None)
    return Leaf(kind, value) if kind else _guessed_fields(value, like)


def _can_be(kind: str, value: Any) -> bool:
    """Tells whether a value of that type can have this form, for the types that share their forms."""
    match kind, value:
        case "integer", int():
            return type(value) is int and -(2**63) <= value < 2**63
        case "double", _:
            return type(value) in (int, float) or value in ("NaN", "Infinity", "-Infinity")
        case "reference", str():
            return can_exist(value) or bool(_FULL_NAME.fullmatch(value))
        case "bytes", str():
            return len(value) % 4 == 0 and bool(_BASE64.fullmatch(value))
        case "timestamp", {"_seconds": int(seconds), "_nanoseconds": int(nanoseconds), **rest}:
            return not rest and seconds in _SECONDS and 0 <= nanoseconds < 10**9
        case "geopoint", {
            "_latitude": int() | float() as north,
            "_longitude": int() | float() as east,
            **rest,
        }:
            return not rest and abs(north) <= 90 and abs(east) <= 180
        case "vector", {"_values": [_, *_] as members, **rest}:
            return not rest and all(_can_be("double", member) for member in members)
    return False
