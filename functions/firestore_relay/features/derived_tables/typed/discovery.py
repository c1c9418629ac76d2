"""Finds every new field without reading the rows out.

BigQuery returns a page of the documents that do not fit the known fields. Python extends the fields from
those, and asks again. On most refreshes the first page is empty.
"""

import json
from collections.abc import Collection, Iterator
from typing import Any

from firestore_relay.adapters.bigquery import BigQuery, Table
from firestore_relay.features.derived_tables.column_types import TYPES
from firestore_relay.features.derived_tables.mapping import EXACT_IN_FLOAT64, MAX_VIEW_CHARACTERS
from firestore_relay.features.derived_tables.typed.edits import retire, users_columns
from firestore_relay.features.derived_tables.typed.inference import Constraints, Inference, value_at
from firestore_relay.features.derived_tables.typed.model import ArrayView, TypedField, TypedTable
from firestore_relay.features.derived_tables.typed.projection import (
    MEMBER,
    Projection,
    document_value,
    sql_size,
)
from firestore_relay.features.derived_tables.typed.statements import members_of
from firestore_relay.warehouse.sqltext import SqlFiles, identifier

_sql = SqlFiles(__package__)

PAGE_ROWS = 500
_PAGE_CHARACTERS = 16 << 20
_SQL_AROUND_COLUMNS = 5000  # Characters.
_OLDER_ROWS = "a new column needed the rows from before it was added"


def misfits_query(table: TypedTable, documents: str, *, has_hints: bool) -> str:
    """Selects a page of the staged documents that hold something for which the table has no place.

    Those with only a new top-level key come last, since in a table with `_data` some of them never fit.
    """
    value = document_value(has_hints=has_hints)
    projection = Projection(table.fields, value)
    return _sql(
        "misfits",
        value=value.json,
        hints="IF(hints IS NULL, NULL, TO_JSON_STRING(hints))",
        fits=projection.fits(table.arrays),
        source=documents,
        is_new=f"NOT ({value.is_null}) AND (values_fit AND {projection.has_known_keys()}) IS NOT TRUE",
        limit=str(PAGE_ROWS),
    )


class Discovery:
    """Extends one table's entry in the catalog. It changes nothing in BigQuery."""

    def __init__(
        self, bigquery: BigQuery, table: TypedTable, existing: Table | None, erased_keys: Collection[str]
    ) -> None:
        self._bigquery = bigquery
        self._table = table
        self._existing = existing
        self._erased_keys = erased_keys

    def fit_documents(self, documents: str, *, has_hints: bool) -> None:
        """Extends the fields until all staged documents fit, and notes if older rows must be read again."""
        table = self._table
        while True:
            fields = Inference(table.fields, self._constraints())
            members = [(array, Inference(array.fields, self._constraints(array))) for array in table.arrays]
            page = self._page(misfits_query(table, documents, has_hints=has_hints))
            found = False
            for document, hints in page:
                found = True
                fields.add(document, hints)
                for array, inference in members:
                    _add_members(inference, value_at(document, array.path))
            if not found:
                return
            changed = [fields.extend(), *(self._extend(array, inference) for array, inference in members)]
            if not any(changed):
                if any(field.path == () for field in table.fields):
                    return
                fields.keep_whole_documents()  # Whatever keeps them from fitting, nothing is lost then.
            self._adopt(fields)

    def fit_stored_members(self, existing: Table) -> None:
        """Extends the fields of the array views that may lack some of what the table holds already."""
        stored = {field.path for field in self._table.columns if field.takes("array")}
        for array in (each for each in self._table.arrays if each.is_behind and each.path in stored):
            while array.is_behind:
                query = _sql(
                    "misfits",
                    value=MEMBER.json,
                    hints="CAST(NULL AS STRING)",
                    fits=Projection(array.fields, MEMBER).fits_as_member(),
                    source=members_of(self._table, existing.name, array),
                    is_new="NOT values_fit",
                    limit=str(PAGE_ROWS),
                )
                inference = Inference(array.fields, self._constraints(array))
                _add_members(inference, [member for member, _ in self._page(query)])
                array.is_behind = self._extend(array, inference)

    def _page(self, query: str) -> Iterator[tuple[Any, Any]]:
        size = 0
        for row in self._bigquery.select(query):
            yield json.loads(row["document"]), json.loads(row["hint_text"] or "null")
            if (size := size + len(row["document"])) > _PAGE_CHARACTERS:
                return

    def _adopt(self, inference: Inference) -> None:
        table = self._table
        table.fields = inference.fields
        table.follow_arrays()
        retire(table, [field for field in inference.widened if TYPES[field.type].repeated], self._existing)
        if inference.needs_older_rows and self._existing:
            table.rebuild = table.rebuild or _OLDER_ROWS

    def _extend(self, array: ArrayView, inference: Inference) -> bool:
        changed = inference.extend()
        array.fields = inference.fields
        array.is_behind |= bool(inference.widened)  # A stored member may be too long for FLOAT64.
        return changed

    def _constraints(self, array: ArrayView | None = None) -> Constraints:
        """Returns the limits on new fields. A table and its arrays share the size of one query."""
        table, rule = self._table, self._table.rule
        others = [each.fields for each in table.arrays if each is not array] + [table.fields] * bool(array)
        room = Constraints().characters - sum(sql_size(field) for fields in others for field in fields)
        if array:
            room = min(room, MAX_VIEW_CHARACTERS - _SQL_AROUND_COLUMNS)
            return Constraints(rule.member_columns, rule.hold, self._erased_keys, room)
        taken = [*rule.own_columns, *users_columns(table, self._existing)]
        return Constraints(taken, rule.hold, self._erased_keys, room, self._can_widen)

    def _can_widen(self, field: TypedField) -> bool:
        existing = self._existing
        if not (existing and field.column and existing.has(field.column)):
            return True
        if any(each.column == field.column for each in self._table.retired):
            return True  # Its values are about to be replaced.
        numbers = f"(SELECT {identifier(field.column)} AS number FROM {identifier(existing.name)})"
        if TYPES[field.type].repeated:
            numbers = f"(SELECT member AS number FROM {numbers} CROSS JOIN UNNEST(number) AS member)"
        is_long = f"number NOT BETWEEN -{EXACT_IN_FLOAT64} AND {EXACT_IN_FLOAT64}"
        query = f"SELECT COUNT(*) AS found FROM {numbers} WHERE {is_long}"
        (row,) = self._bigquery.select(query)
        return not row["found"]


def _add_members(inference: Inference, array: object) -> None:
    for member in array if isinstance(array, list) else ():
        if isinstance(member, dict):
            inference.add(member)
