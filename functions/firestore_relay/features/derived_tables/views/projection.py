"""The SQL that turns a document's JSON into columns."""

from collections.abc import Iterable
from typing import NamedTuple

from firestore_relay.features.derived_tables.mapping import as_geography
from firestore_relay.features.derived_tables.views.model import Field
from firestore_relay.features.derived_tables.views.names import column_names
from firestore_relay.features.derived_tables.views.values import DOCUMENT, JsonValue
from firestore_relay.warehouse.sqltext import SqlFiles

_sql = SqlFiles(__package__)


class ViewColumn(NamedTuple):
    """A column of a typed view, and the SQL that gives it."""

    name: str
    sql: str
    field: Field
    description: str | None = None
    changelog_only: bool = False  # The latest view of fs-bq-schema-views has no ARRAY and no GEOGRAPHY.
    alias: bool = False  # A second name, which is left out if it is taken.


class ViewProjection:
    """`extracts` are computed once a row. `joins` then give a row for each member of each array."""

    def __init__(self, fields: Iterable[Field], *, convert: bool = False) -> None:
        self.extracts: list[str] = []
        self.joins: list[str] = []
        self.columns: list[ViewColumn] = []
        self._last_columns: list[ViewColumn] = []
        self._add_all(fields, JsonValue(convert=convert))
        self.columns += self._last_columns

    def _add_all(self, fields: Iterable[Field], outer: JsonValue) -> None:
        for field in fields:
            at = outer.of(field)
            if field.type == "map":
                self._add_all(field.fields, at)
            elif field.type == "array_map":
                member, _ = self._unnest(self._extract(at.members(), at))
                self._add_all(field.fields, at.in_member(field, member))
            elif field.type == "array":
                self._add_array(field, at)
            elif field.type == "geopoint":
                self._add_geopoint(field, at)
            else:
                self._add_scalar(field, at)

    def _add_scalar(self, field: Field, at: JsonValue) -> None:
        (name,) = column_names(at.name_parts, field.type)
        column = ViewColumn(name, self._extract(at.scalar(field.type), at), field, field.description)
        if field.column_name and at.source != DOCUMENT and len(at.keys) == 1:
            # fs-bq-schema-views ignores column_name on an array_map's fields, so queries use this name.
            (own_name,) = column_names([*at.name_parts[:-1], field.name], field.type)
            self.columns.append(column._replace(name=own_name, alias=True))
        self.columns.append(column)

    def _add_array(self, field: Field, at: JsonValue) -> None:
        name, member_name, index_name = column_names(at.name_parts, field.type)
        array = self._extract(_sql("array", members=at.members()), at)
        member, index = self._unnest(array)
        self.columns.append(ViewColumn(name, array, field, field.description, changelog_only=True))
        self._last_columns += [
            ViewColumn(member_name, member, field, field.description),
            ViewColumn(index_name, index, field),
        ]

    def _add_geopoint(self, field: Field, at: JsonValue) -> None:
        name, latitude_name, longitude_name = column_names(at.name_parts, field.type)
        latitude = self._extract(at.number("_latitude"), at)
        longitude = self._extract(at.number("_longitude"), at)
        point = f"SAFE.{as_geography(latitude, longitude)}"
        self.columns += [
            ViewColumn(name, point, field, field.description, changelog_only=True),
            ViewColumn(latitude_name, latitude, field, field.description),
            ViewColumn(longitude_name, longitude, field, field.description),
        ]

    def _extract(self, sql: str, at: JsonValue) -> str:
        """Moves what reads the document ahead of the joins, which would repeat it for every member."""
        if at.source != DOCUMENT:
            return sql
        name = f"value_{len(self.extracts) + 1}"
        self.extracts.append(f"{sql} AS {name}")
        return name

    def _unnest(self, array: str) -> tuple[str, str]:
        member, index = f"member_{len(self.joins) + 1}", f"index_{len(self.joins) + 1}"
        self.joins.append(f"LEFT JOIN UNNEST({array}) AS {member} WITH OFFSET AS {index} ON TRUE")
        return member, index
