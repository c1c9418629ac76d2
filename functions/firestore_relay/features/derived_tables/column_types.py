"""Defines the types of column: which values each one takes, and the SQL that reads them from JSON.

Typed tables, their views and the views of schema files all read values through these types.

Python sees a value's kind (see `shapes.kind_of`), and BigQuery tests the JSON value itself. A property test
holds the two together. No test and no reader can fail, whatever a document holds.
"""

import re
from collections.abc import Callable
from datetime import datetime
from typing import Any, NamedTuple

from firestore_relay.features.derived_tables.mapping import EXACT_IN_FLOAT64, MAX_SECONDS, MIN_SECONDS
from firestore_relay.features.derived_tables.shapes import (
    ARRAY_KINDS,
    HINTS_DOUBLE,
    KINDS,
    NOT_FINITE,
    is_integer,
)
from firestore_relay.warehouse.sqltext import literal


class SqlValue(NamedTuple):
    """Holds the SQL for a JSON value, and for its hint if the source has the column data_types."""

    json: str
    hint: str | None = None
    all_hints: str | None = None  # The whole document's hints, which are NULL if none were recorded.

    def at(self, *keys: str | int) -> "SqlValue":
        """Returns the value at these keys below this one. A number is a position in an array."""
        steps = "".join(f"[{literal(key) if isinstance(key, str) else key}]" for key in keys)
        return self._replace(json=self.json + steps, hint=self.hint and self.hint + steps)

    def has_type(self, json_type: str) -> str:
        """Returns the condition that JSON_TYPE gives this name."""
        return f"JSON_TYPE({self.json}) = '{json_type}'"

    @property
    def is_null(self) -> str:
        """Returns the condition that the value is absent or null."""
        return f"IFNULL(JSON_TYPE({self.json}), 'null') = 'null'"

    @property
    def members(self) -> str:
        """Returns the SQL for an array's members as JSON values. It gives NULL for anything but an array."""
        return f"JSON_QUERY_ARRAY({self.json})"

    @property
    def key_count(self) -> str:
        """Returns the SQL for a map's number of keys, however they are spelt."""
        return f"ARRAY_LENGTH(JSON_KEYS({self.json}, 1))"


class Conversion(NamedTuple):
    """Says how a field that tables.yml lists takes values of another type without loss."""

    applies: Callable[[Any], bool]
    test: Callable[[str], str]  # These two are given the SQL for a JSON value.
    read: Callable[[str], str]


class ColumnType(NamedTuple):
    """Describes a type of column. `read` gives the value where `test` holds. A test may give NULL."""

    bigquery: str
    takes: frozenset[str]
    test: Callable[[SqlValue], str]
    read: Callable[[SqlValue], str]
    repeated: bool = False
    conversion: Conversion | None = None

    def cases(self, value: SqlValue, *, converts: bool = False) -> str:
        """Returns the WHEN clause that reads a value of this type. `converts` adds its conversion."""
        cases = f"WHEN {self.test(value)} THEN {self.read(value)}"
        if converts and self.conversion:
            cases += f" WHEN {self.conversion.test(value.json)} THEN {self.conversion.read(value.json)}"
        return cases


def _is_double(value: SqlValue) -> str:
    return f"REGEXP_CONTAINS(TO_JSON_STRING({value.hint}), {literal(HINTS_DOUBLE)})"


def _unless_double(value: SqlValue, test: str) -> str:
    return f"{test} AND NOT {_is_double(value)}" if value.hint else test


def _encoded(value: SqlValue, keys: int, test: str) -> str:
    """Tests for a map that encodes another type. A hint that is an object marks a real map instead."""
    is_no_map = f" AND STRPOS(TO_JSON_STRING({value.hint}), '{{') = 0" if value.hint else ""
    return f"{test} AND {value.key_count} = {keys}{is_no_map}"


def _test_double(value: SqlValue) -> str:
    is_long = f"SAFE.INT64({value.json}) NOT BETWEEN -{EXACT_IN_FLOAT64} AND {EXACT_IN_FLOAT64}"
    is_number = f"{value.has_type('number')} AND ({_unless_double(value, is_long)}) IS NOT TRUE"
    is_not_finite = f"SAFE.STRING({value.json}) IN ({', '.join(map(literal, NOT_FINITE))})"
    if value.hint:
        is_not_finite += f" AND ({value.all_hints} IS NULL OR {_is_double(value)})"
    return f"({is_number} OR {is_not_finite})"


def _read_double(value: SqlValue) -> str:
    number = f"IFNULL(SAFE.FLOAT64({value.json}), SAFE_CAST(SAFE.STRING({value.json}) AS FLOAT64))"
    negative_zero = "CAST('-0.0' AS FLOAT64)"
    return f"IF(SAFE.STRING({value.hint}) = '-0.0', {negative_zero}, {number})" if value.hint else number


def _time_parts(value: SqlValue) -> list[str]:
    return [f"SAFE.INT64({value.at(key).json})" for key in ("_seconds", "_nanoseconds")]


def _test_timestamp(value: SqlValue) -> str:
    seconds, nanos = _time_parts(value)
    in_range = f"{seconds} BETWEEN {MIN_SECONDS} AND {MAX_SECONDS} AND {nanos} BETWEEN 0 AND 999999999"
    return _encoded(value, 2, in_range)


def _read_timestamp(value: SqlValue) -> str:
    seconds, nanos = _time_parts(value)
    return f"TIMESTAMP_MICROS({seconds} * 1000000 + DIV({nanos}, 1000))"


def _degrees(value: SqlValue) -> list[str]:
    return [f"SAFE.FLOAT64({value.at(key).json})" for key in ("_latitude", "_longitude")]


def _test_geopoint(value: SqlValue) -> str:
    latitude, longitude = _degrees(value)
    return _encoded(value, 2, f"{latitude} BETWEEN -90 AND 90 AND {longitude} BETWEEN -180 AND 180")


def _read_geopoint(value: SqlValue) -> str:
    latitude, longitude = _degrees(value)
    return f"ST_GEOGPOINT({longitude}, {latitude})"


def all_members(array: str, condition: str, alias: str = "member") -> str:
    """Returns the condition that no member of a JSON array fails another, which calls the member `alias`."""
    members = f"UNNEST(JSON_QUERY_ARRAY({array})) AS {alias}"
    return f"NOT EXISTS (SELECT 1 FROM {members} WHERE ({condition}) IS NOT TRUE)"


def each_member(array: str, read: str) -> str:
    """Returns the SQL for an ARRAY of what `read` makes of each `member` of a JSON array."""
    members = f"UNNEST(JSON_QUERY_ARRAY({array})) AS member WITH OFFSET AS place"
    return f"ARRAY(SELECT {read} FROM {members} ORDER BY place)"


def _test_vector(value: SqlValue) -> str:
    numbers = value.at("_values").json
    are_numbers = all_members(numbers, SqlValue("member").has_type("number"))
    return _encoded(value, 1, f"{numbers}[0] IS NOT NULL AND {are_numbers}")


def _test_map(value: SqlValue) -> str:
    encodings = " OR ".join(test(value) for test in (_test_timestamp, _test_geopoint, _test_vector))
    return f"{value.has_type('object')} AND ({encodings}) IS NOT TRUE"


def _array_of(member: ColumnType) -> ColumnType:
    """Returns the type for arrays of a type. The array's hint applies to each member."""

    def test(value: SqlValue) -> str:
        each = member.test(value._replace(json="member"))
        return f"{value.has_type('array')} AND {all_members(value.json, each)}"

    def read(value: SqlValue) -> str:
        return each_member(value.json, member.read(SqlValue("member")))

    takes = frozenset(f"{kind}_array" for kind in (*member.takes, "empty"))
    return ColumnType(member.bigquery, takes, test, read, repeated=True)


def _from_text(pattern: str, sql_type: str) -> Conversion:
    return Conversion(
        lambda value: isinstance(value, str) and bool(re.fullmatch(pattern, value, re.ASCII)),
        lambda json: f"REGEXP_CONTAINS(SAFE.STRING({json}), {literal(f'^(?:{pattern})$')})",
        lambda json: f"SAFE_CAST(SAFE.STRING({json}) AS {sql_type})",
    )


def _either(first: Conversion, second: Conversion) -> Conversion:
    return Conversion(
        lambda value: first.applies(value) or second.applies(value),
        lambda json: f"({first.test(json)} OR {second.test(json)})",
        lambda json: f"IF({first.test(json)}, {first.read(json)}, {second.read(json)})",
    )


def _is_real_date(text: str) -> bool:
    try:
        return bool(datetime.fromisoformat(text[:10]))
    except ValueError:
        return False


def _from_iso_text() -> Conversion:
    clock = r"[T ](?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d{1,9})?(?:Z|[+-](?:0\d|1[0-4]):[0-5]\d)?"
    form = _from_text(rf"[1-8]\d{{3}}-\d\d-\d\d(?:{clock})?", "TIMESTAMP")

    def read(json: str) -> str:
        """Cuts the text to six decimal places, since BigQuery refuses more."""
        cut = ", ".join(map(literal, (r"(\.\d{6})\d+", r"\1")))
        return f"SAFE_CAST(REGEXP_REPLACE(SAFE.STRING({json}), {cut}) AS TIMESTAMP)"

    return Conversion(
        lambda value: form.applies(value) and _is_real_date(value),
        lambda json: f"{form.test(json)} AND {read(json)} IS NOT NULL",
        read,
    )


def _from_epoch(micros: int) -> Conversion:
    """Converts numbers for the years 1685 to 2255, in which FLOAT64 holds each microsecond."""
    limit = EXACT_IN_FLOAT64 // micros
    return Conversion(
        lambda value: type(value) in (int, float) and abs(value) <= limit,
        lambda json: f"SAFE.FLOAT64({json}) BETWEEN -{limit} AND {limit}",
        lambda json: f"TIMESTAMP_MICROS(CAST(ROUND(SAFE.FLOAT64({json}) * {micros}) AS INT64))",
    )


_WHOLE_NUMBER = Conversion(
    is_integer, lambda json: f"SAFE.INT64({json}) IS NOT NULL", lambda json: f"SAFE.INT64({json})"
)
# FLOAT64 keeps any 15 digits. A leading zero, as in a postcode, would be lost.
_DECIMAL = "|".join(
    [
        r"-?0(?:\.\d{1,15})?",
        *(rf"-?[1-9]\d{{{n}}}(?:\.\d{{1,{14 - n}}})?" for n in range(14)),
        r"-?[1-9]\d{14}",
    ]
)

_SCALARS = {
    "boolean": ColumnType(
        "BOOLEAN",
        frozenset({"boolean"}),
        lambda value: value.has_type("boolean"),
        lambda value: f"SAFE.BOOL({value.json})",
        conversion=_from_text("true|false|True|False|TRUE|FALSE", "BOOL"),
    ),
    "integer": ColumnType(
        "INTEGER",
        frozenset({"integer", "long_integer"}),
        lambda value: _unless_double(value, _WHOLE_NUMBER.test(value.json)),
        lambda value: _WHOLE_NUMBER.read(value.json),
        conversion=_either(_WHOLE_NUMBER, _from_text(r"0|-?[1-9]\d{0,17}", "INT64")),
    ),
    "double": ColumnType(
        "FLOAT",
        frozenset({"double", "integer", "not_finite"}),
        _test_double,
        _read_double,
        conversion=_from_text(_DECIMAL, "FLOAT64"),
    ),
    "string": ColumnType(
        "STRING",
        frozenset({"string", "not_finite"}),
        lambda value: _unless_double(value, value.has_type("string")),
        lambda value: f"SAFE.STRING({value.json})",
        conversion=Conversion(
            lambda value: isinstance(value, bool | int | float | str),
            lambda json: f"JSON_TYPE({json}) IN ('boolean', 'number', 'string')",
            lambda json: f"JSON_VALUE({json}, '$')",
        ),
    ),
    "timestamp": ColumnType(
        "TIMESTAMP",
        frozenset({"timestamp"}),
        _test_timestamp,
        _read_timestamp,
        conversion=_from_iso_text(),
    ),
    "geopoint": ColumnType(
        "GEOGRAPHY",
        frozenset({"geopoint"}),
        _test_geopoint,
        _read_geopoint,
    ),
}
_ANY = ColumnType("JSON", KINDS, lambda value: f"JSON_TYPE({value.json}) != 'null'", lambda value: value.json)

TYPES = {
    **_SCALARS,
    **{f"{name}_array": _array_of(each) for name, each in _SCALARS.items()},
    **{
        f"timestamp_{unit}": _SCALARS["timestamp"]._replace(
            conversion=_either(_from_epoch(micros), _from_iso_text())
        )
        for unit, micros in (("seconds", 10**6), ("millis", 10**3))
    },
    "vector": ColumnType(
        "FLOAT",
        frozenset({"vector"}),
        _test_vector,
        lambda value: each_member(value.at("_values").json, "SAFE.FLOAT64(member)"),
        repeated=True,
    ),
    "array": _ANY._replace(takes=ARRAY_KINDS, test=lambda value: value.has_type("array")),
    "map": _ANY._replace(takes=frozenset({"map"}), test=_test_map),
    "json": _ANY,
}


def type_for(kind: str) -> str:
    """Returns the type of the column that is added for a value of this kind."""
    return kind.replace("not_finite", "string").removeprefix("long_")
