"""Fits an export to its existing changelog, which may have been made under other settings."""

from collections.abc import Sequence
from typing import Any

from firestore_relay.adapters.bigquery import BigQuery, Table
from firestore_relay.changelog.digest import content_digest
from firestore_relay.changelog.events import split_name
from firestore_relay.changelog.rows import path_params
from firestore_relay.core.errors import RelayError, SettingsError
from firestore_relay.services.needs import HasWarehouse
from firestore_relay.settings.columns import AUDIT_COLUMNS, COLLECTION_COLUMN, OLD_UPDATE_TIME
from firestore_relay.settings.model import Export
from firestore_relay.warehouse.hiding import require_hiding
from firestore_relay.warehouse.names import full_name
from firestore_relay.warehouse.provision import provision
from firestore_relay.warehouse.scope import whole_table
from firestore_relay.warehouse.sqltext import SqlFiles, identifier

_sql = SqlFiles(__package__)

PARTITION_PARAMS = (
    "TABLE_PARTITIONING, TIME_PARTITIONING_FIELD, TIME_PARTITIONING_FIRESTORE_FIELD and "
    "TIME_PARTITIONING_FIELD_TYPE"
)


def open_changelog(services: HasWarehouse, export: Export) -> Table:
    """Creates whatever the export lacks, and returns its changelog."""
    bigquery = services.bigquery(export)
    provision(bigquery, export, services.features(), only_missing=True)
    changelog = bigquery.table(export.changelog)
    if changelog is None:
        raise RelayError(f"{export.changelog} vanished just after it was created. Run the command again.")
    if export.kms_key and export.kms_key != changelog.kms_key:
        raise SettingsError(
            f"No row was written, because KMS_KEY_NAME would not protect it: {export.changelog} is encrypted "
            f"with {changelog.kms_key or 'a key of Google'}. Make the param match, or choose a new TABLE_ID."
        )
    return changelog


def fitted(services: HasWarehouse, export: Export, changelog: Table) -> Export:
    """Returns the export, changed so that its rows fill every column. Raises if the settings cannot."""
    require_hiding(export, changelog)
    if column := unknown_partition_column(export, changelog):
        raise SettingsError(
            f"No row was written, because it would lack {column}, by which {changelog.name} is partitioned. "
            f"Set {PARTITION_PARAMS} as in the deploy, or run this in your codebase."
        )
    known = {"path_params", *AUDIT_COLUMNS, *OLD_UPDATE_TIME, *map(str.lower, export.columns)}
    others = [
        column.name
        for column in changelog.columns
        if column.name.lower() not in known
        and not column.has_default
        and column.description != COLLECTION_COLUMN.description  # Left from COLLECTION_PATH=**.
    ]
    if others and not export.transform_url:
        bigquery = services.bigquery(export)
        for row in _newest(bigquery, changelog, others, "operation IN ('CREATE', 'UPDATE')", 1):
            if filled := [name for name in others if row[name] not in (None, [])]:
                raise SettingsError(
                    f"No row was written, because it would lack {', '.join(filled)}, which other rows "
                    "have. Set TRANSFORM_FUNCTION or TIME_PARTITIONING_FIELD as in the deploy. If something "
                    "else fills such a column, give it a default, if only NULL."
                )
    return with_path_params(services, export, changelog)


def unknown_partition_column(export: Export, changelog: Table) -> str | None:
    """Returns the column by which the table is partitioned, if the export's rows would lack it."""
    column = changelog.partition_column
    known = not column or export.transform_url or column.lower() in map(str.lower, export.columns)
    return None if known else column


def with_path_params(services: HasWarehouse, export: Export, changelog: Table) -> Export:
    """Returns the export with WILDCARD_IDS on if the table has that column, whatever the params say."""
    if export.wildcard_ids or not changelog.has("path_params"):
        return export
    check_wildcards(services, export, changelog)
    return export._replace(wildcard_ids=True)


def check_wildcards(services: HasWarehouse, export: Export, changelog: Table) -> None:
    """Raises unless the export's path names its wildcards as the table's newest rows do."""
    if not changelog.has("path_params"):
        return
    bigquery = services.bigquery(export)
    rows = _newest(bigquery, changelog, ["document_name", "path_params"], "path_params IS NOT NULL", 100)
    named = ((full_name(export, row["document_name"]), row["path_params"]) for row in rows)
    name, stored = next((each for each in named if export.covers(split_name(each[0])[1])), (None, None))
    if name:
        fits = content_digest(stored) == content_digest(path_params(export, name))
    else:
        fits = export.wildcard_ids or not export.collection.any_depth
    if not fits:
        raise SettingsError(
            f"No row was written, because the wildcards of {export.collection} are not those in the column "
            f"path_params of {changelog.name}. Give COLLECTION_PATH, or -s, exactly as in the deploy, which "
            "has WILDCARD_IDS on."
        )


def _newest(
    bigquery: BigQuery, changelog: Table, columns: Sequence[str], condition: str, limit: int
) -> list[dict[str, Any]]:
    query = _sql(
        "sample_newest",
        columns=", ".join(map(identifier, columns)),
        changelog=whole_table(changelog),
        condition=condition,
        limit=str(limit),
    )
    return list(bigquery.select(query))
