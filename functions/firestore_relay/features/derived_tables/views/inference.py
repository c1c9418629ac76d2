"""Proposes a schema file for a sample of documents."""

from collections import Counter
from collections.abc import Collection, Iterable
from itertools import count
from typing import Any, NamedTuple

from anyascii import anyascii

from firestore_relay.changelog.data_types import DOUBLE, Hint
from firestore_relay.core.errors import SettingsError
from firestore_relay.features.derived_tables.shapes import ARRAY_KINDS, Shape, kind_of
from firestore_relay.features.derived_tables.views.model import CONTAINER_TYPES, MAX_COLUMNS, NUMBER_TYPES
from firestore_relay.features.derived_tables.views.names import FIXED_COLUMNS, column_names, plain

Entry = dict[str, Any]

# Together these keep a column's name within BigQuery's limit.
_MAX_NAME_PART, _MAX_MAP_DEPTH = 50, 4
_MAX_MAP_KEYS = 50  # A file is edited by hand.
_NUMERIC_PLACES = 9
_SCALARS = ("string", "number", "boolean", "timestamp", "geopoint")


class Inferred(NamedTuple):
    """Holds a proposed schema file, and how many documents it was made from."""

    documents: int
    content: Entry
    warnings: list[str]


class TextShape(Shape):
    """Extends `Shape` for typed views, which read a number as NUMERIC where that is exact."""

    has_fine_degrees = False  # A geopoint has more decimal places than NUMERIC.

    def add(self, value: Any, hint: Hint = None, *, has_hints: bool = False) -> None:
        super().add(value, DOUBLE if isinstance(value, float) else None)
        if isinstance(value, dict) and kind_of(value) == "geopoint":
            self.has_fine_degrees |= any(round(each, _NUMERIC_PLACES) != each for each in value.values())


def infer(documents: Iterable[dict[str, Any]], unnest: Collection[str] = ()) -> Inferred:
    """Proposes a schema with one row a document, or one for each member of the arrays in `unnest`."""
    shape = TextShape()
    for document in documents:
        shape.add(document)
    draft = _Draft(unnest)
    fields = draft.entries(shape, (), ())
    if shape.kinds and (unknown := [path for path in unnest if path not in draft.arrays]):
        raise SettingsError(
            f"--unnest {unknown[0]} names no field that is always an array in the sample. Give its path with "
            "dots, as in cart.items, and unnest the arrays around it too."
        )
    if draft.left_out:
        draft.warnings.append(
            f"A view holds {MAX_COLUMNS:,} columns, so rarer fields are left out ({draft.left_out:,})."
        )
    if len(draft.arrays) > 1:
        draft.warnings.append(
            f"The views will have a row for every combination of members of "
            f"{', '.join(map(repr, draft.arrays))}. Sums over other columns count each document that often."
        )
    return Inferred(shape.kinds.total(), {"fields": fields}, draft.warnings)


class _Draft:
    def __init__(self, unnest: Collection[str]) -> None:
        self.unnest = unnest
        self.taken = set(FIXED_COLUMNS)
        self.arrays: list[str] = []
        self.left_out = 0
        self.warnings: list[str] = []

    def entries(self, shape: TextShape, path: tuple[str, ...], prefix: tuple[str, ...]) -> list[Entry]:
        # The commonest fields get their columns first.
        names = sorted(shape.keys, key=lambda name: (-shape.keys[name].kinds.total(), name))
        entries = (self._entry(shape.keys[name], (*path, name), prefix) for name in names)
        return sorted(filter(None, entries), key=lambda entry: entry["name"])

    def _entry(self, shape: TextShape, path: tuple[str, ...], prefix: tuple[str, ...]) -> Entry | None:
        name, dotted = path[-1], ".".join(path)
        kind, shown = _field_type(shape, unnest=dotted in self.unnest), repr(dotted)
        if not name:
            self.warnings.append(f"{shown} is left out: a schema file cannot name a field without a name.")
            return None
        part = plain(anyascii(name)).strip("_")[:_MAX_NAME_PART] or "field"
        if len(self.taken) + len(column_names([part], kind)) > MAX_COLUMNS:
            self.left_out += 1
            return None
        if len(counts := _counts(shape)) > 1:
            kinds = ", ".join(f"{kind} ({times})" for kind, times in sorted(counts.items()))
            self.warnings.append(f"{shown} holds {kinds}, so it stays JSON text, as a stringified_map.")
        if kind in ("array", "array_map"):
            self.arrays.append(dotted)
        if kind not in CONTAINER_TYPES:
            part = self._claim(prefix, part, kind)

        entry: Entry = {"name": name, "type": kind}
        # Without a column_name, an array_map's columns would not start with its name.
        if part != plain(name) or kind == "array_map":
            entry["column_name"] = part
        if kind in NUMBER_TYPES and (shape.has_fine_degrees or _has_doubles(shape)):
            entry["float64"] = True
        if kind in CONTAINER_TYPES:
            entry["fields"] = self.entries(shape.members or shape, path, (*prefix, part))
        return entry

    def _claim(self, prefix: tuple[str, ...], wanted: str, kind: str) -> str:
        """Returns `wanted`, with a number if that is needed to give its columns names of their own."""
        part, numbers = wanted, count(2)
        while self.taken & (names := {name.lower() for name in column_names([*prefix, part], kind)}):
            part = f"{wanted}_{next(numbers)}"
        self.taken |= names
        return part


def _field_type(shape: TextShape, *, unnest: bool) -> str:
    """Chooses a field's type. JSON text holds whatever no other type would hold whole."""
    kinds = list(_counts(shape))
    if shape.kinds["not_finite"] and kinds not in (["number"], ["string"]):
        return "stringified_map"
    if _has_doubles(shape) and shape.kinds["long_integer"]:
        return "stringified_map"
    if kinds == ["array"] and unnest:
        only_maps = shape.kinds.keys() <= {"array", "empty_array"}
        return "array_map" if only_maps and shape.members and _is_record(shape.members) else "array"
    if len(kinds) == 1 and kinds[0] in _SCALARS:
        return kinds[0]
    return "map" if _is_record(shape) else "stringified_map"


def _counts(shape: TextShape) -> Counter[str]:
    """Counts the values by the types of a schema file. "NaN" can stand among numbers or among strings."""
    counts: Counter[str] = Counter()
    for kind, times in shape.kinds.items():
        if kind != "not_finite":
            is_number = kind in ("integer", "long_integer", "double")
            counts["number" if is_number else "array" if kind in ARRAY_KINDS else kind] += times
    return counts


def _has_doubles(shape: TextShape) -> bool:
    return bool(shape.kinds["double"] or shape.kinds["not_finite"])


def _is_record(shape: TextShape) -> bool:
    """Returns whether the value is always a map whose keys are worth a column each."""
    has_room = 0 < len(shape.keys) <= _MAX_MAP_KEYS and shape.depth <= _MAX_MAP_DEPTH
    is_map = shape.kinds.keys() == {"map"} and not shape.is_keyed_by_data()
    return has_room and is_map and "" not in shape.keys
