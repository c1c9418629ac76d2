"""Finds what a schema file's views lose: values of another type, rounded numbers, and unlisted fields."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from firestore_relay.adapters.bigquery import Table
from firestore_relay.features.derived_tables.mapping import parsed_data
from firestore_relay.features.derived_tables.views.collection import in_collection
from firestore_relay.features.derived_tables.views.model import CONTAINER_TYPES, Field, Schema
from firestore_relay.features.derived_tables.views.names import column_names
from firestore_relay.features.derived_tables.views.projection import FieldReader
from firestore_relay.settings.model import Export
from firestore_relay.warehouse.latest import live_documents_query

_JSON_TYPES = {"map": "object", "array": "array", "array_map": "array"}


def losses_query(export: Export, changelog: Table, schema: Schema, *, convert: bool) -> tuple[list[str], str]:
    """Returns the columns' names, and a query for the number of `documents` and each column's losses."""
    losses = list(_losses(schema.fields, FieldReader(convert=convert)))
    sums = [
        "COUNT(*) AS documents",
        *(f"IFNULL(SUM({sql}), 0) AS lost_{n}" for n, (_, sql) in enumerate(losses)),
    ]
    rows = live_documents_query(export, changelog, ["data"], in_collection(schema.collection))
    documents = f"SELECT {parsed_data()} AS data FROM (\n{rows}\n)"
    return [name for name, _ in losses], f"SELECT {', '.join(sums)}\nFROM ({documents})"


def unlisted_fields(schema: Schema, documents: Iterable[dict[str, Any]]) -> dict[str, int]:
    """Counts the documents that have each field that the file lacks, by its dotted path."""
    found = Counter(path for document in documents for path in set(_unlisted(schema.fields, document, "")))
    return dict(sorted(found.items(), key=lambda pair: (-pair[1], pair[0])))


def _losses(fields: Sequence[Field], outer: FieldReader) -> Iterator[tuple[str, str]]:
    """Yields for each field the SQL for how many of one document's values it loses."""
    for field in fields:
        at = outer.of(field)
        value = at.value
        if field.type in _JSON_TYPES:
            lost = f"NOT {value.has_type(_JSON_TYPES[field.type])}"
        elif field.type == "geopoint":
            latitude, longitude = value.at("_latitude"), value.at("_longitude")
            lost = (
                f"({at.number(latitude)} IS NULL OR {at.is_rounded(latitude)} OR {at.is_rounded(longitude)})"
            )
        elif field.type == "number":
            lost = f"({at.number(value)} IS NULL OR {at.is_rounded(value)})"
        else:
            lost = f"{at.scalar(field.type)} IS NULL"
        yield column_names(at.name_parts, field.type)[0], f"IF(NOT ({value.is_null}) AND {lost}, 1, 0)"
        if field.type == "map":
            yield from _losses(field.fields, at)
        elif field.type == "array_map":
            member = f"{at.source}_member"
            for name, sql in _losses(field.fields, at.in_member(field, member)):
                yield name, f"(SELECT IFNULL(SUM({sql}), 0) FROM UNNEST({value.members}) AS {member})"


def _unlisted(fields: Sequence[Field], value: object, prefix: str) -> Iterator[str]:
    if isinstance(value, list):
        yield from (path for member in value for path in _unlisted(fields, member, prefix))
    for key, inner in value.items() if isinstance(value, dict) else ():
        # A name such as a.b or a[0] reaches into a.
        named = [f for f in fields if f.name == key or f.name.startswith((f"{key}.", f"{key}["))]
        if not named:
            yield prefix + key
        elif all(field.name == key and field.type in CONTAINER_TYPES for field in named):
            yield from _unlisted([each for field in named for each in field.fields], inner, f"{prefix}{key}.")
