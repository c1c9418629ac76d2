"""Writes the SQL that turns a JSON document into typed columns, and that tells whether those hold all of it.

Tables, history views and array views all use it. It reaches each key with the subscript operator, which
takes any key that Firestore allows.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from firestore_relay.features.derived_tables.column_types import TYPES, SqlValue, all_members
from firestore_relay.features.derived_tables.typed.model import (
    DROP,
    EMPTY_ARRAY,
    RECORD,
    ArrayView,
    Path,
    TypedField,
    by_path,
    is_within,
)
from firestore_relay.features.derived_tables.typed.names import json_path
from firestore_relay.warehouse.sqltext import literal

MEMBER = SqlValue("item")  # A member of an array, which has no hints.
_TERMS_IN_A_ROW = 25


def document_value(*, has_hints: bool) -> SqlValue:
    """Returns the whole document, for a source with the JSON columns `data` and `hints`."""
    return SqlValue("data", "hints", "hints") if has_hints else SqlValue("data")


@lru_cache(maxsize=4096)
def sql_size(field: TypedField) -> int:
    """Returns the most characters that a field adds to any statement."""
    value = document_value(has_hints=True).at(*field.path)
    column = TYPES.get(field.type)
    # A later sibling repeats the test, and a MERGE repeats the name.
    own = 2 * len(column.test(value)) + len(column.read(value)) + 8 * len(field.column or "") if column else 0
    return own + 4 * len(value.json) + 100


class Projection:
    """Reads some fields from one JSON value."""

    def __init__(self, fields: Sequence[TypedField], document: SqlValue) -> None:
        self._fields = by_path(fields)
        self._document = document
        self._dropped = [field.path for field in fields if field.type == DROP]
        self._former = {path for field in fields for path in field.formerly}
        self._keys = known_keys(fields)

    def column(self, field: TypedField) -> str:
        """Returns the SQL for one field's column."""
        value, others = self._value(field.path), self._fields[field.path]
        column_type = TYPES[field.type]
        if removed := self._dropped_below(field):
            column_type = column_type._replace(read=lambda whole: f"JSON_REMOVE({whole.json}, {removed})")
        earlier = [self._test(each) for each in others[: others.index(field)] if each.type in TYPES]
        cases = [f"WHEN {' OR '.join(earlier)} THEN NULL"] if earlier else []
        cases.append(column_type.cases(value, converts=field.converts))
        return f"CASE {' '.join(cases)} END"

    def fits(self, arrays: Iterable[ArrayView] = ()) -> str:
        """Returns the condition that each value below the document's known keys has a place."""
        conditions = [each for key in self._keys.get((), ()) for each in self._conditions((key,))]
        for array in arrays:
            members = Projection(array.fields, MEMBER).fits_as_member()
            conditions.append(all_members(self._value(array.path).json, members, MEMBER.json))
        return _joined("AND", conditions) if conditions else "TRUE"

    def has_known_keys(self, path: Path = ()) -> str:
        """Returns the condition that the value is a map without a new key."""
        value = self._document.at(*path)
        present = [f"IF({value.at(key).json} IS NULL, 0, 1)" for key in self._keys.get(path, ())]
        return f"{value.has_type('object')} AND {value.key_count} = {_joined('+', present or ['0'])}"

    def fits_as_member(self) -> str:
        """Returns `fits` for a member of an array. One that is no map has no fields, and always fits."""
        keys = "TRUE" if () in self._fields else self.has_known_keys()
        return f"JSON_TYPE({self._document.json}) != 'object' OR {keys} AND {self.fits()}"

    def _conditions(self, path: Path) -> Iterator[str]:
        fields, value = self._fields.get(path, []), self._value(path)
        if path in self._former or any(field.type == DROP for field in fields):
            return
        places = [value.is_null, *(self._test(field) for field in fields if field.type in TYPES)]
        if any(field.type == EMPTY_ARRAY for field in fields):
            places.append(f"ARRAY_LENGTH(JSON_QUERY_ARRAY({value.json})) = 0")
        is_record = path in self._keys or any(field.type == RECORD for field in fields)
        if is_record and not any(field.takes("map") for field in fields):
            places.append(self.has_known_keys(path))
            for key in self._keys.get(path, ()):
                yield from self._conditions((*path, key))
        yield f"({' OR '.join(places)})"

    def _test(self, field: TypedField) -> str:
        value, column_type = self._value(field.path), TYPES[field.type]
        conversion = column_type.conversion if field.converts else None
        return column_type.test(value) + (f" OR {conversion.test(value.json)}" if conversion else "")

    def _dropped_below(self, field: TypedField) -> str:
        """Returns the JSONPaths, as arguments, of the dropped fields that a JSON column must leave out."""
        below = [path[len(field.path) :] for path in self._dropped if is_within(path, field.path)]
        return ", ".join(literal(json_path(path)) for path in below) if field.takes("map") else ""

    def _value(self, path: Path) -> SqlValue:
        """Returns a field's value. A renamed field has the first value that is not null among its names."""
        formerly = self._fields[path][0].formerly if path in self._fields else ()
        *newer, value = (self._document.at(*each) for each in (path, *formerly))
        for other in reversed(newer):
            hint = value.hint and f"IF({other.is_null}, {value.hint}, {other.hint})"
            value = value._replace(json=f"IF({other.is_null}, {value.json}, {other.json})", hint=hint)
        return value


def known_keys(fields: Iterable[TypedField]) -> dict[Path, dict[str, None]]:
    """Returns the keys that these fields name in each map, in order, by the map's path."""
    keys: dict[Path, dict[str, None]] = {}
    for path in (path for field in fields for path in (field.path, *field.formerly)):
        for depth, key in enumerate(path):
            keys.setdefault(path[:depth], {})[key] = None
    return keys


def _joined(operator: str, terms: Sequence[str]) -> str:
    """Joins terms in bracketed groups, since a parser nests a long row of them as deep as it is long."""
    if len(terms) <= _TERMS_IN_A_ROW:
        return f" {operator} ".join(terms)
    groups = (terms[start : start + _TERMS_IN_A_ROW] for start in range(0, len(terms), _TERMS_IN_A_ROW))
    return _joined(operator, [f"({_joined(operator, group)})" for group in groups])
