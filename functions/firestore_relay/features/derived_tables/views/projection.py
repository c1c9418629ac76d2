"""Lays out a schema file's fields as the columns that fs-bq-schema-views gives them.

Values are read as in typed tables. Only NUMERIC, and that tool's looser conversions, are added here.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from firestore_relay.features.derived_tables.column_types import TYPES, SqlValue, each_member
from firestore_relay.features.derived_tables.mapping import EXACT_IN_FLOAT64
from firestore_relay.features.derived_tables.views.model import Field
from firestore_relay.features.derived_tables.views.names import column_names

_DOCUMENT = "data"
_STEPS = re.compile(r'(?:[^.\[\]\\"]+(?:\[[0-9]{1,9}\])*(?:\.(?=.)|\Z))+')
_STEP = re.compile(r"\[(\d+)\]|([^.\[]+)")


class FieldReader(NamedTuple):
    """Writes the SQL that reads one field of a schema file."""

    source: str = _DOCUMENT  # The JSON column that holds the document, or a member of an array.
    keys: tuple[str, ...] = ()
    name_parts: tuple[str, ...] = ()
    convert: bool = False
    float64: bool = False

    def of(self, field: Field) -> "FieldReader":
        """Returns the reader for a field of this map."""
        name_parts = (*self.name_parts, field.column_name or field.name)
        return self._replace(keys=(*self.keys, field.name), name_parts=name_parts, float64=field.float64)

    def in_member(self, field: Field, member: str) -> "FieldReader":
        """Returns the reader for one member of this array_map."""
        name_parts = self.name_parts if field.column_name else self.name_parts[:-1]
        return FieldReader(member, (), name_parts, self.convert)

    @property
    def value(self) -> SqlValue:
        """Returns the field's value.

        A name such as a.b or a[0] means the field of exactly that name. Where there is none, it reaches
        into a map or an array, as it does in fs-bq-schema-views.
        """
        source = SqlValue(self.source)
        exact, inside = source.at(*self.keys), source.at(*(s for key in self.keys for s in _steps(key)))
        return exact if exact == inside else SqlValue(f"COALESCE({exact.json}, {inside.json})")

    def scalar(self, field_type: str) -> str:
        """Returns the SQL that reads the field as this type, and gives NULL for a value of another."""
        value = self.value
        match field_type:
            case "number":
                return self.number(value)
            case "string" | "reference":
                return f"CASE {TYPES['string'].cases(value, converts=self.convert)} END"
            case "boolean" if self.convert:
                return f"CASE LOWER({_text(value)}) WHEN 'true' THEN TRUE WHEN 'false' THEN FALSE END"
            case "boolean" | "timestamp":
                return f"CASE {TYPES[field_type].cases(value)} END"
            case "stringified_map":
                return f"NULLIF(TO_JSON_STRING({value.json}), 'null')"
            case _:
                return "SAFE_CAST(NULL AS STRING)"

    def number(self, value: SqlValue) -> str:
        """Returns the SQL that reads a value as NUMERIC, or as FLOAT64 if the field asks for that."""
        if self.float64 and not self.convert:  # A view has no sibling column for a long integer.
            return f"CASE {TYPES['double'].cases(value)} ELSE SAFE.FLOAT64({value.json}) END"
        return f"SAFE_CAST({self._digits(value)} AS {'FLOAT64' if self.float64 else 'NUMERIC'})"

    def is_rounded(self, value: SqlValue) -> str:
        """Returns the condition that `number` differs from the number in the document."""
        digits = self._digits(value)
        if self.float64:
            return f"SAFE_CAST({digits} AS INT64) NOT BETWEEN -{EXACT_IN_FLOAT64} AND {EXACT_IN_FLOAT64}"
        rounded = f"CAST(SAFE_CAST({digits} AS NUMERIC) AS STRING)"
        return f"SAFE_CAST({rounded} AS FLOAT64) != SAFE_CAST({digits} AS FLOAT64)"

    def _digits(self, value: SqlValue) -> str:
        """Returns a number's text. TO_JSON_STRING keeps a string's quotes, so "12" is then no number."""
        return _text(value) if self.convert else f"TO_JSON_STRING({value.json})"


def _text(value: SqlValue) -> str:
    return f"JSON_VALUE({value.json}, '$')"


def _steps(name: str) -> list[str | int]:
    return [key or int(index) for index, key in _STEP.findall(name)] if _STEPS.fullmatch(name) else [name]


class ViewColumn(NamedTuple):
    """Describes a column of a typed view, with the SQL that gives it."""

    name: str
    sql: str
    field: Field
    description: str | None = None
    changelog_only: bool = False  # The latest view of fs-bq-schema-views has no ARRAY and no GEOGRAPHY.
    alias: bool = False  # A second name, which is left out if it is taken.


class ViewProjection:
    """Builds a view's columns. `extracts` are computed once a row, and `joins` then unnest the arrays."""

    def __init__(self, fields: Iterable[Field], *, convert: bool = False) -> None:
        self.extracts: list[str] = []
        self.joins: list[str] = []
        self.columns: list[ViewColumn] = []
        self._last_columns: list[ViewColumn] = []
        self._add_all(fields, FieldReader(convert=convert))
        self.columns += self._last_columns

    def _add_all(self, fields: Iterable[Field], outer: FieldReader) -> None:
        for field in fields:
            at = outer.of(field)
            if field.type == "map":
                self._add_all(field.fields, at)
            elif field.type == "array_map":
                member, _ = self._unnest(self._extract(at.value.members, at))
                self._add_all(field.fields, at.in_member(field, member))
            elif field.type == "array":
                self._add_array(field, at)
            elif field.type == "geopoint":
                self._add_geopoint(field, at)
            else:
                self._add_scalar(field, at)

    def _add_scalar(self, field: Field, at: FieldReader) -> None:
        (name,) = column_names(at.name_parts, field.type)
        column = ViewColumn(name, self._extract(at.scalar(field.type), at), field, field.description)
        if field.column_name and at.source != _DOCUMENT and len(at.keys) == 1:
            # fs-bq-schema-views ignores column_name on an array_map's fields, so queries use this name.
            (own_name,) = column_names([*at.name_parts[:-1], field.name], field.type)
            self.columns.append(column._replace(name=own_name, alias=True))
        self.columns.append(column)

    def _add_array(self, field: Field, at: FieldReader) -> None:
        name, member_name, index_name = column_names(at.name_parts, field.type)
        array = self._extract(
            each_member(at.value.json, "IFNULL(SAFE.STRING(member), TO_JSON_STRING(member))"), at
        )
        member, index = self._unnest(array)
        self.columns.append(ViewColumn(name, array, field, field.description, changelog_only=True))
        self._last_columns += [
            ViewColumn(member_name, member, field, field.description),
            ViewColumn(index_name, index, field),
        ]

    def _add_geopoint(self, field: Field, at: FieldReader) -> None:
        name, latitude_name, longitude_name = column_names(at.name_parts, field.type)
        latitude = self._extract(at.number(at.value.at("_latitude")), at)
        longitude = self._extract(at.number(at.value.at("_longitude")), at)
        point = f"SAFE.ST_GEOGPOINT({longitude}, {latitude})"
        self.columns += [
            ViewColumn(name, point, field, field.description, changelog_only=True),
            ViewColumn(latitude_name, latitude, field, field.description),
            ViewColumn(longitude_name, longitude, field, field.description),
        ]

    def _extract(self, sql: str, at: FieldReader) -> str:
        """Moves what reads the document ahead of the joins, which would repeat it for every member."""
        if at.source != _DOCUMENT:
            return sql
        name = f"value_{len(self.extracts) + 1}"
        self.extracts.append(f"{sql} AS {name}")
        return name

    def _unnest(self, array: str) -> tuple[str, str]:
        member, index = f"member_{len(self.joins) + 1}", f"index_{len(self.joins) + 1}"
        self.joins.append(f"LEFT JOIN UNNEST({array}) AS {member} WITH OFFSET AS {index} ON TRUE")
        return member, index
