"""Builds the SQL that finds and deletes the rows which were already superseded at a cut-off.

A document keeps the version that it had at the cut-off, and all later ones.
"""

from datetime import datetime

from firestore_relay.adapters.bigquery import Table
from firestore_relay.settings.model import Export
from firestore_relay.warehouse.latest import rank_of
from firestore_relay.warehouse.names import full_name_sql
from firestore_relay.warehouse.scope import any_partition, own_rows, whole_table
from firestore_relay.warehouse.sqltext import SqlFiles, column_list, identifier, timestamp

_sql = SqlFiles(__package__)

_FIXED_BYTES = 8  # Of a TIMESTAMP, DATE or number. A STRING counts its length and two more.


def survey_query(export: Export, changelog: Table, cutoff: datetime) -> str:
    """Returns a query for each `period`'s rows to be `deleted` or `emptied`, and their `bytes`."""
    sizes = [
        f"IFNULL(BYTE_LENGTH({identifier(column.name)}) + 2, 0)" if column.type == "STRING" else _FIXED_BYTES
        for column in changelog.columns
    ]
    return _sql(
        "survey",
        marked=_marked_rows(export, changelog, cutoff),
        unit=changelog.granularity or "YEAR",
        size=" + ".join(map(str, sizes)),
    )


def prune_statement(export: Export, changelog: Table, cutoff: datetime, before: datetime) -> str:
    """Returns the statement that prunes the rows older than `before`, which is at most the cut-off.

    No condition tells a row from its copies. So all of those go, and one is inserted again.
    An old DELETE loses its old_data in the same way.
    """
    columns = [column.name for column in changelog.columns]
    values = [
        "IF(oldest.operation = 'DELETE', NULL, oldest.old_data)"
        if name.lower() == "old_data"
        else f"oldest.{identifier(name)}"
        for name in columns
    ]
    keys = zip(_version_key(export, "changelog"), _version_key(export, "oldest"), strict=True)
    return _sql(
        "prune",
        changelog=identifier(changelog.name),
        marked=_marked_rows(export, changelog, cutoff),
        document=full_name_sql(export, "changelog.document_name"),
        before=timestamp(before),
        any_partition=any_partition(changelog, "changelog"),
        another_version=" OR ".join(f"{row} != {kept}" for row, kept in keys),
        columns=column_list(columns),
        values=", ".join(values),
    )


def _marked_rows(export: Export, changelog: Table, cutoff: datetime) -> str:
    """Returns a query for the rows from before the cut-off, marked as superseded, repeated or emptied."""
    # A masked name does not say whose row it is, so it is left alone in a table that others write to.
    or_rootless = bool(export.transform_url and not export.other_roots)
    return _sql(
        "marked",
        columns=column_list(column.name for column in changelog.columns),
        order=", ".join(f"{part} DESC" for part in _version_key(export, "old")),
        changelog=f"{whole_table(changelog)} AS old",
        document=full_name_sql(export),
        cutoff=timestamp(cutoff),
        ours=own_rows(export, or_rootless=or_rootless),
    )


def _version_key(export: Export, alias: str) -> list[str]:
    """Returns the expressions that order a document's versions.

    A transform may give one event's rows different ids.
    """
    key = [f"{alias}.`timestamp`", rank_of(alias)]
    return key if export.transform_url else [*key, f"{alias}.event_id"]
