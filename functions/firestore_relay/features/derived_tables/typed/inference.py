"""Decides which columns a table needs for documents that do not fit it yet. It does no I/O.

Columns are added after those that a field has, so a row that was written earlier stays right. The exceptions
set `needs_older_rows`.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from firestore_relay.changelog.data_types import Hint
from firestore_relay.changelog.digest import key_of
from firestore_relay.features.derived_tables.column_types import TYPES, type_for
from firestore_relay.features.derived_tables.keys import is_id
from firestore_relay.features.derived_tables.shapes import MAX_MAP_KEYS, Shape
from firestore_relay.features.derived_tables.typed import names
from firestore_relay.features.derived_tables.typed.model import (
    DOCUMENT_COLUMN,
    DROP,
    EMPTY_ARRAY,
    MAX_FIELDS,
    NULL,
    RECORD,
    Path,
    TypedField,
    by_path,
)
from firestore_relay.features.derived_tables.typed.projection import known_keys, sql_size

# The changelog's JSON for a timestamp, a geopoint or a vector would pass for a map with such a key.
_ENCODING_KEYS = frozenset({"_seconds", "_latitude", "_values"})


class Constraints(NamedTuple):
    """Holds the limits and the reserved names that an inference must respect."""

    taken: Collection[str] = ()  # The names of columns that hold no field, ours and the users'.
    hold: bool = False
    erased_keys: Collection[str] = ()  # Digests of keys that must never name a column again.
    characters: int = 800_000  # The fields' SQL may be this long. A statement holds 1,024,000.
    can_widen: Callable[[TypedField], bool] = lambda field: True  # False if it holds a long integer.


class Inference:
    """Collects documents, and then extends the fields so that those documents fit."""

    def __init__(self, fields: Sequence[TypedField], constraints: Constraints) -> None:
        self.fields = list(fields)
        self.needs_older_rows = False
        self.widened: list[TypedField] = []  # These are the widened fields, with their former types.
        self._constraints = constraints
        self._before = frozenset(fields)
        self._at = by_path(fields)
        self._known = known_keys(fields)
        self._former = {path for field in fields for path in field.formerly}
        self._listed = [field for field in fields if field.converts]
        columns = (DOCUMENT_COLUMN, *constraints.taken, *(field.column or "" for field in fields))
        self._taken = {name.lower() for name in columns}
        self._characters = 0
        self._shape = Shape()
        self._keys_of_wide_documents: Counter[str] = Counter()

    def add(self, document: Any, hints: Hint = None) -> None:
        """Counts a document, which it may change. `hints` is None if data_types was not recorded."""
        if isinstance(document, dict):
            for field in self._listed:
                _apply_listing(field, document, hints)
            if len(new := document.keys() - self._known.get((), {}).keys()) > MAX_MAP_KEYS:
                self._keys_of_wide_documents.update(new)
        self._shape.add(document, hints, has_hints=hints is not None)

    def extend(self) -> bool:
        """Adds and widens fields for the documents, and returns whether it changed any."""
        self._characters = sum(map(sql_size, self.fields)) if self._shape.kinds else 0
        root = self._shape
        level: dict[Path, Shape] = {
            (key,): shape for key, shape in root.keys.items() if self._is_field(key, shape)
        }
        all_placed = root.kinds.keys() <= {"map"} and len(level) == len(root.keys) and not root.is_cut_off
        # Level by level, so that the shallower of two fields gets the name that both want.
        while level:
            ordered, level = sorted(level.items(), key=_priority), {}
            for path, shape in ordered:
                if path in self._former or self._has(path, DROP):
                    continue
                if is_record := self._is_record(path, shape):
                    level |= {(*path, key): inner for key, inner in shape.keys.items()}
                for field_type in self._lacking(path, shape, is_record):
                    all_placed &= self._add_within_limits(path, field_type)
        if () in self._at:  # The older rows have the new fields' values only in that JSON column.
            self.needs_older_rows |= any(field.column for field in set(self.fields) - self._before)
        elif not all_placed:
            self.keep_whole_documents()
        return set(self.fields) != self._before

    def keep_whole_documents(self) -> None:
        """Adds the JSON column that holds whatever has no place of its own."""
        hold = self._constraints.hold
        self._add(TypedField((), "json", None if hold else DOCUMENT_COLUMN))
        self.needs_older_rows |= not hold

    def _is_field(self, key: str, shape: Shape) -> bool:
        """Returns whether a top-level key gets a column. One document with hundreds of new keys gets none."""
        if key in self._known.get((), ()):
            return True
        is_stray = self._keys_of_wide_documents[key] == 1 and shape.kinds.total() <= 1
        return not (is_stray or is_id(key) or self._is_erased(key))

    def _is_erased(self, key: str) -> bool:
        return bool(self._constraints.erased_keys) and key_of(key) in self._constraints.erased_keys

    def _is_record(self, path: Path, shape: Shape) -> bool:
        """Returns whether the field is a map that gets a column for each key."""
        if not shape.kinds["map"] or self._takes(path, "map") or self._formerly(path):
            return False
        known = self._known.get(path, {})
        new = shape.keys.keys() - known.keys()
        return not (shape.is_keyed_by_data(known) or new & _ENCODING_KEYS or any(map(self._is_erased, new)))

    def _lacking(self, path: Path, shape: Shape, is_record: bool) -> Iterator[str]:
        """Yields each type that the field still lacks. The caller adds it before the next is decided."""
        for ending in ("", "_array"):
            if shape.kinds[f"double{ending}"] and not shape.kinds[f"long_integer{ending}"]:
                self._widen(path, f"integer{ending}", f"double{ending}")
        for kind in sorted(shape.kinds, key=lambda kind: _order(shape.kinds, kind)):
            if self._takes(path, kind):
                continue
            if kind == "empty_array" or (kind == "map" and is_record):
                if not self._has(path, note := RECORD if kind == "map" else EMPTY_ARRAY):
                    yield note
            else:
                yield type_for(kind)
        if not shape.kinds and path[-1] not in self._known.get(path[:-1], ()):
            yield NULL

    def _widen(self, path: Path, narrow: str, wide: str) -> None:
        fields = self._at.get(path, [])
        for field in [] if self._takes(path, wide) else fields:
            if field.type == narrow and not field.converts and self._constraints.can_widen(field):
                for each in (self.fields, fields):
                    each[each.index(field)] = replace(field, type=wide)
                self.widened.append(field)
                # BigQuery cannot change the type of an ARRAY column, so that is made anew.
                self.needs_older_rows |= TYPES[wide].repeated and bool(field.column)

    def _add_within_limits(self, path: Path, field_type: str) -> bool:
        column = None
        if field_type in TYPES and not self._constraints.hold:
            first = next((field.column for field in self._at.get(path, ()) if field.column), None)
            name = f"{first}__v_{field_type}" if first else names.column_name(path)
            column = names.unused(name, self._taken)
        field = TypedField(path, field_type, column, formerly=self._formerly(path))
        if (
            len(self.fields) >= MAX_FIELDS
            or self._characters + sql_size(field) > self._constraints.characters
        ):
            return False
        if column and field_type == "map":
            self.needs_older_rows |= path in self._known or TypedField(path, RECORD) in self._before
        elif column and field_type == "array" and not self._takes(path, "empty_array"):
            self.needs_older_rows |= self._has(path, EMPTY_ARRAY)
        self._add(field)
        return True

    def _add(self, field: TypedField) -> None:
        self.fields.append(field)
        self._at.setdefault(field.path, []).append(field)
        self._taken.add((field.column or "").lower())
        self._characters += sql_size(field)

    def _takes(self, path: Path, kind: str) -> bool:
        return any(field.takes(kind) for field in self._at.get(path, ()))

    def _has(self, path: Path, field_type: str) -> bool:
        return any(field.type == field_type for field in self._at.get(path, ()))

    def _formerly(self, path: Path) -> tuple[Path, ...]:
        return self._at[path][0].formerly if path in self._at else ()


def _apply_listing(field: TypedField, document: dict[str, Any], hints: Hint) -> None:
    """Moves a listed field's value from a former name, and leaves it out if its column converts it."""
    source = next(
        (path for path in (field.path, *field.formerly) if value_at(document, path) is not None), None
    )
    if source is None:
        return
    value, conversion = value_at(document, source), TYPES[field.type].conversion
    if conversion and conversion.applies(value):
        _put(document, source, None)
    elif source != field.path:
        _put(document, field.path, value)
        if isinstance(hints, dict):
            _put(hints, field.path, value_at(hints, source))


def value_at(value: Any, path: Path) -> Any:
    """Returns what a document holds at a path, or None."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _put(fields: Any, path: Path, value: object) -> None:
    for key in path[:-1]:
        if fields.get(key) is None:
            fields[key] = {}
        if not isinstance(fields := fields[key], dict):
            return
    fields[path[-1]] = value


def _priority(item: tuple[Path, Shape]) -> tuple[bool, int, Path]:
    """Orders fields for naming: first those whose name is legal as it stands, and then the commonest."""
    path, shape = item
    return names.column_name(path) != "__".join(path), -shape.kinds.total(), path


def _order(kinds: Counter[str], kind: str) -> tuple[bool, int, bool, str]:
    """Orders kinds so that the commonest gets the field's name. Numbers share it, so they count as one."""
    rows = sum(count for each, count in kinds.items() if _as_number(each) == _as_number(kind))
    # Alphabetically a double precedes an integer, which its column then takes too.
    return kind.startswith(("empty", "not_finite")), -rows, not kind.startswith("long_"), kind


def _as_number(kind: str) -> str:
    return type_for(kind).replace("integer", "double")
