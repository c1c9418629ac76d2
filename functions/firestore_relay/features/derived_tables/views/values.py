"""A place in a document's JSON, and the SQL that reads the value there."""

from typing import NamedTuple

from firestore_relay.features.derived_tables import json_paths, mapping
from firestore_relay.features.derived_tables.shapes import NOT_FINITE
from firestore_relay.features.derived_tables.views.model import Field
from firestore_relay.warehouse.sqltext import literal

DOCUMENT = "data"


class JsonValue(NamedTuple):
    """The value at one path of a document."""

    source: str = DOCUMENT  # The column that holds the JSON: the document, or a member of an array.
    keys: tuple[str, ...] = ()
    name_parts: tuple[str, ...] = ()
    convert: bool = False
    float64: bool = False

    def of(self, field: Field) -> "JsonValue":
        """Returns the value of a field of the map that is here."""
        name_parts = (*self.name_parts, field.column_name or field.name)
        return self._replace(keys=(*self.keys, field.name), name_parts=name_parts, float64=field.float64)

    def in_member(self, field: Field, member: str) -> "JsonValue":
        """Inside one member of the array_map that is here."""
        return JsonValue(
            member, (), self.name_parts if field.column_name else self.name_parts[:-1], self.convert
        )

    def scalar(self, field_type: str) -> str:
        """Returns the SQL that reads it as that type, and gives NULL for a value of another."""
        match field_type:
            case "string" | "reference":
                # JSON_VALUE also turns a number or a boolean into text.
                return self._call("JSON_VALUE") if self.convert else self._if_starts_with('"', "JSON_VALUE")
            case "number":
                return self.number()
            case "boolean":
                text = f"LOWER({self._call('JSON_VALUE')})" if self.convert else self.json()
                return f"CASE {text} WHEN 'true' THEN TRUE WHEN 'false' THEN FALSE END"
            case "timestamp":
                parts = [f"SAFE_CAST({self.json(key)} AS INT64)" for key in ("_seconds", "_nanoseconds")]
                return f"IF({mapping.is_timestamp(*parts)}, {mapping.as_timestamp(*parts)}, NULL)"
            case "stringified_map":
                return f"NULLIF({self.json()}, 'null')"
            case _:
                return "SAFE_CAST(NULL AS STRING)"

    def json(self, *further_keys: str) -> str:
        """Returns the SQL for its JSON text, or that of a value further inside."""
        return self._call("JSON_QUERY", *further_keys)

    def number(self, *further_keys: str) -> str:
        """Returns the SQL that reads it, or a value further inside, as a number."""
        text = self._number_text(*further_keys)
        return f"SAFE_CAST({text} AS {'FLOAT64' if self.float64 else 'NUMERIC'})"

    def is_rounded(self, *further_keys: str) -> str:
        """Returns the condition that `number` differs from the number in the document."""
        text = self._number_text(*further_keys)
        if self.float64:
            whole = f"SAFE_CAST({text} AS NUMERIC)"
            return f"{whole} BETWEEN {-(2**63)} AND {2**63 - 1} AND ABS({whole}) > {mapping.EXACT_IN_FLOAT64}"
        rounded = f"CAST(SAFE_CAST({text} AS NUMERIC) AS STRING)"
        return f"SAFE_CAST({rounded} AS FLOAT64) != SAFE_CAST({text} AS FLOAT64)"

    def members(self) -> str:
        """Returns the SQL for the JSON text of each member, if it is an array."""
        # Alone, JSON_QUERY_ARRAY fails in local BigQuery on anything but an array.
        return self._if_starts_with("[", "JSON_QUERY_ARRAY")

    def _number_text(self, *further_keys: str) -> str:
        if self.convert:
            return self._call("JSON_VALUE", *further_keys)
        # JSON_QUERY keeps a string's quotes, so "12" does not pass for a number.
        json = self.json(*further_keys)
        not_finite = ", ".join(literal(f'"{word}"') for word in NOT_FINITE)
        return f"""IF({json} IN ({not_finite}), TRIM({json}, '"'), {json})""" if self.float64 else json

    def _if_starts_with(self, start: str, function: str) -> str:
        return f"IF(STARTS_WITH({self.json()}, {literal(start)}), {self._call(function)}, NULL)"

    def _call(self, function: str, *further_keys: str) -> str:
        paths = json_paths.readings([*self.keys, *further_keys])
        calls = [f"{function}({self.source}, {literal(path)})" for path in paths]
        return calls[0] if len(calls) == 1 else f"COALESCE({', '.join(calls)})"
