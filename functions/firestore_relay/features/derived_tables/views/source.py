"""Reads the changelog and the existing views for the `views` commands."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from firestore_relay.adapters.bigquery import BigQuery, Table
from firestore_relay.core.errors import RelayError
from firestore_relay.features.derived_tables.views.collection import in_collection
from firestore_relay.features.derived_tables.views.definitions import SOURCE_COLUMNS, view_names
from firestore_relay.features.derived_tables.views.losses import losses_query, unlisted_fields
from firestore_relay.features.derived_tables.views.model import Schema
from firestore_relay.features.derived_tables.views.styles import Style, kept_style
from firestore_relay.settings.model import Export
from firestore_relay.warehouse.latest import live_documents_query
from firestore_relay.warehouse.sqltext import SqlFiles

_sql = SqlFiles(__package__)


class LossReport(NamedTuple):
    """Holds what `views check` found for one schema file."""

    mode: str
    documents: int
    lost: dict[str, int]  # Values, by column.
    unlisted: dict[str, int]  # Documents of the sample, by field.


def require_changelog(bigquery: BigQuery, export: Export) -> Table:
    """Returns the changelog, which must exist and have the columns that typed views read."""
    table = bigquery.table(export.changelog)
    if table is None:
        raise RelayError(f"{export.changelog} does not exist. Run `firestore-relay provision` first.")
    if missing := [name for name in SOURCE_COLUMNS if not table.has(name)]:
        raise RelayError(
            f"{export.changelog} lacks {', '.join(missing)}. Run `firestore-relay provision` first."
        )
    return table


def sample_query(export: Export, changelog: Table, size: int, collection: str | None = None) -> str:
    """Picks by a hash of the name, so that the sample is spread out and the same each time."""
    names = live_documents_query(export, changelog, ["document_name"], in_collection(collection))
    return live_documents_query(export, changelog, ["data"], _sql("sampled", names=names, size=str(size)))


def sample_documents(
    bigquery: BigQuery, export: Export, changelog: Table, size: int, collection: str | None
) -> Iterator[dict[str, Any]]:
    """Returns the data of up to that many live documents."""
    for row in bigquery.select(sample_query(export, changelog, size, collection)):
        # A transform can leave any text in the column.
        with suppress(ValueError):
            if isinstance(document := json.loads(row["data"] or "null"), dict):
                yield document


def style_of(
    bigquery: BigQuery,
    export: Export,
    schema: Schema,
    convert: bool | None,
    extra_columns: bool | None = None,
) -> Style:
    """Returns the style of the file's existing views, changed by the flags that were given."""
    return kept_style(
        list(filter(None, map(bigquery.table, view_names(export, schema)))), convert, extra_columns
    )


def check(
    bigquery: BigQuery, export: Export, schema: Schema, convert: bool | None, sample: int
) -> LossReport:
    """Counts what the file's views lose in all live documents, and the fields that it lacks in a sample."""
    convert = style_of(bigquery, export, schema, convert).convert
    changelog = require_changelog(bigquery, export)
    columns, query = losses_query(export, changelog, schema, convert=convert)
    (row,) = bigquery.select(query)
    lost = dict.fromkeys(columns, 0)
    for number, column in enumerate(columns):
        lost[column] += row[f"lost_{number}"]
    unlisted = unlisted_fields(
        schema, sample_documents(bigquery, export, changelog, sample, schema.collection)
    )
    return LossReport("converting" if convert else "strict", row["documents"], lost, unlisted)
