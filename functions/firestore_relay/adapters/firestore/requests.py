"""Builds the queries and writes of Firestore's API."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple

from firestore_relay.adapters.firestore.names import FIRST_ID
from firestore_relay.changelog.events import Document
from firestore_relay.settings.paths import CollectionPattern, Wildcard
from firestore_relay.settings.values import FieldPath

SERVER_TIME = object()
DELETE_FIELD = object()  # Needs `merge`.

_OPERATORS = {
    "==": "EQUAL",
    "<": "LESS_THAN",
    "in": "IN",
    "array-contains": "ARRAY_CONTAINS",
    "array-contains-any": "ARRAY_CONTAINS_ANY",
}


@dataclass(frozen=True)
class Reference:
    """Points at a document, as the value of a field."""

    name: str  # In full: projects/…/documents/path.


@dataclass(frozen=True)
class GeoPoint:
    """Holds a place on the globe, as the value of a field."""

    latitude: float
    longitude: float


@dataclass(frozen=True)
class Increment:
    """Adds to a field when it is written."""

    by: int | float


@dataclass(frozen=True)
class ArrayUnion:
    """Adds the values that an array lacks when it is written."""

    values: Sequence[object]


@dataclass(frozen=True)
class ArrayRemove:
    """Takes values out of an array when it is written."""

    values: Sequence[object]


class Filter(NamedTuple):
    """States one of a query's conditions."""

    field: FieldPath
    operator: Literal["==", "<", "in", "array-contains", "array-contains-any"]
    value: object


class Order(NamedTuple):
    """Names the field by which a query sorts, before the name."""

    field: FieldPath
    descending: bool = False


# A pair asks for equality, and a list for all of its filters.
Where = tuple[FieldPath, object] | Filter | list[Filter] | None


class Write(NamedTuple):
    """Describes one document's part in a commit, with its precondition."""

    path: str
    # None deletes the document. A key is a field's name, or the FieldPath of a nested field.
    data: Mapping[Any, object] | None
    only_if_absent: bool = False
    only_if_version: Any = None  # The document's update_time.
    merge: bool = False  # Keeps the document's other fields.
    only_if_exists: bool = False


def is_repeatable(writes: Sequence[Write]) -> bool:
    """Tells whether sending this commit twice is harmless. An increment needs a precondition for that."""
    guarded = any(write.only_if_absent or write.only_if_version is not None for write in writes)
    values = (value for write in writes for value in (write.data or {}).values())
    return guarded or not any(isinstance(value, Increment) for value in values)


def write_request(root: str, write: Write) -> dict[str, Any]:
    """Returns a write as the API takes it."""
    name = f"{root}/{write.path}"
    request: dict[str, Any] = (
        {"delete": name} if write.data is None else _update(name, write.data, write.merge)
    )
    if write.only_if_version is not None and not write.only_if_absent:
        request["current_document"] = {"update_time": write.only_if_version}
    elif write.only_if_absent or write.only_if_exists:
        request["current_document"] = {"exists": write.only_if_exists}
    return request


def _update(name: str, data: Mapping[Any, object], merge: bool) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    mask, transforms = [], []
    for key, value in data.items():
        path = (key,) if isinstance(key, str) else key
        if transform := _transform(value):
            transforms.append({"field_path": _field(path)} | transform)
            continue
        mask.append(_field(path))
        if value is not DELETE_FIELD:
            level = fields
            for part in path[:-1]:
                level = level.setdefault(part, encode({}))["map_value"]["fields"]
            level[path[-1]] = encode(value)
    request = {"update": {"name": name, "fields": fields}, "update_transforms": transforms}
    return request | ({"update_mask": {"field_paths": mask}} if merge else {})


def _transform(value: object) -> dict[str, Any] | None:
    match value:
        case Increment(by):
            return {"increment": encode(by)}
        case ArrayUnion(values):
            return {"append_missing_elements": {"values": list(map(encode, values))}}
        case ArrayRemove(values):
            return {"remove_all_from_array": {"values": list(map(encode, values))}}
    return {"set_to_server_value": "REQUEST_TIME"} if value is SERVER_TIME else None


def encode(value: object) -> dict[str, Any]:
    """Returns a Python value as a Firestore value."""
    match value:
        case None:
            return {"null_value": 0}
        case bool():
            return {"boolean_value": value}
        case int():
            return {"integer_value": value}
        case float():
            return {"double_value": value}
        case str():
            return {"string_value": value}
        case bytes():
            return {"bytes_value": value}
        case datetime():
            return {"timestamp_value": value}
        case Reference(name):
            return {"reference_value": name}
        case GeoPoint(latitude, longitude):
            return {"geo_point_value": {"latitude": latitude, "longitude": longitude}}
        case list() | tuple():
            return {"array_value": {"values": [encode(item) for item in value]}}
        case Mapping():
            return {"map_value": {"fields": {key: encode(item) for key, item in value.items()}}}
    raise TypeError(f"Firestore cannot store a {type(value).__name__}")


def filters(where: Where) -> list[Filter]:
    """Returns any form of `Where` as a list."""
    if where is None or isinstance(where, list):
        return where or []
    return [where if isinstance(where, Filter) else Filter(where[0], "==", where[1])]


def collection_query(
    root: str,
    pattern: CollectionPattern,
    where: Where = None,
    fields: Sequence[FieldPath] | None = None,
    order: Order | None = None,
) -> dict[str, Any]:
    """Returns the narrowest query that finds every document of the pattern, in `order` and then by name.

    With wildcards it can also find namesakes elsewhere under the literal prefix, which the caller drops.
    """
    prefix, last = pattern.literal_prefix, pattern.segments[-1]
    parent = prefix[: len(prefix) // 2 * 2]
    if pattern.wildcards and (where or order):
        parent = parent[:0]  # Only at the root does a query on all descendants take a field's filter.
    source: dict[str, Any] = {"all_descendants": bool(pattern.wildcards)}
    if not isinstance(last, Wildcard):
        source["collection_id"] = last

    conditions = [_filter(_field(field), _OPERATORS[op], value) for field, op, value in filters(where)]
    if pattern.wildcards and len(prefix) > len(parent):
        start = "/".join([root, *prefix])
        ends = [f"{start}/{FIRST_ID}", f"{start}\0/{FIRST_ID}"] if len(prefix) % 2 else [start, f"{start}\0"]
        for operator, end in zip(("GREATER_THAN_OR_EQUAL", "LESS_THAN"), ends, strict=True):
            conditions.append(_filter("__name__", operator, Reference(end)))

    keys = [_field(order.field), "__name__"] if order else ["__name__"]
    direction = "DESCENDING" if order and order.descending else "ASCENDING"
    query: dict[str, Any] = {
        "from_": [source],
        "order_by": [{"field": {"field_path": key}, "direction": direction} for key in keys],
    }
    if conditions:
        query["where"] = {"composite_filter": {"op": "AND", "filters": conditions}}
    if fields is not None:
        # A page begins at the last document's value of the ordering field.
        paths = dict.fromkeys([*map(_field, fields), *keys[:-1]]) or ["__name__"]
        query["select"] = {"fields": [{"field_path": path} for path in paths]}
    return {"parent": "/".join([root, *parent]), "structured_query": query}


def cursor_after(document: Document, order: Order) -> dict[str, Any]:
    """Returns where the page after this document begins, in a query that is ordered by a field."""
    fields = document.fields
    for part in order.field[:-1]:
        fields = fields[part].map_value.fields
    return {"values": [fields[order.field[-1]], encode(Reference(document.name))], "before": False}


def _filter(field: str, operator: str, value: object) -> dict[str, Any]:
    if value is None and operator == "EQUAL":
        return {"unary_filter": {"field": {"field_path": field}, "op": "IS_NULL"}}
    return {"field_filter": {"field": {"field_path": field}, "op": operator, "value": encode(value)}}


def _field(path: FieldPath) -> str:
    return ".".join("`" + part.replace("\\", "\\\\").replace("`", "\\`") + "`" for part in path)
