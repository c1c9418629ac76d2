"""Saves a query's result in a table that expires, and checks that all of it was read."""

from datetime import timedelta

from firestore_relay.adapters.bigquery import BigQuery, Table
from firestore_relay.changelog.digest import key_of
from firestore_relay.settings.model import Export, TableName
from firestore_relay.warehouse.sqltext import identifier, labels_option, literal
from firestore_relay.warehouse.staging_tables import staging_label

_LIFETIME = timedelta(days=1)
_CHECKSUM_DIGITS = 8  # In hex. The sum of two billion such numbers still fits into an INT64.


def into_table(
    bigquery: BigQuery,
    export: Export,
    name: TableName,
    query: str,
    lifetime: timedelta = _LIFETIME,
    cluster_by: str | None = None,
) -> str:
    """Returns the statement that saves a query's result in a staging table of the export.

    The table appears whole, with its expiry, its label and the connection's key, or not at all.
    """
    expiry = f"TIMESTAMP_ADD(CURRENT_TIMESTAMP(), INTERVAL {int(lifetime.total_seconds())} SECOND)"
    options = [f"expiration_timestamp = {expiry}", labels_option(staging_label(export))]
    if kms_key := bigquery.kms_key():
        options.append(f"kms_key_name = {literal(kms_key)}")
    table = identifier(name) + (f"\nCLUSTER BY {identifier(cluster_by)}" if cluster_by else "")
    return f"CREATE OR REPLACE TABLE {table}\nOPTIONS ({', '.join(options)})\nAS\n{query}"


def count_rows(bigquery: BigQuery, name: TableName) -> int:
    """Counts a table's rows by a query, which is free. The count in the metadata can lag behind a DELETE."""
    (row,) = bigquery.select(f"SELECT COUNT(*) AS n FROM {identifier(name)}")
    return int(row["n"])


def checksum(text: str) -> int:
    """Returns one row's share of `table_checksum`.

    BigQuery promises no order when it lists a table's rows. So whoever reads a table in slices adds these up,
    and has read each row exactly once if the sum is the table's.
    """
    return int(key_of(text)[:_CHECKSUM_DIGITS], 16)


def table_checksum(bigquery: BigQuery, table: Table, text: str) -> int:
    """Returns the sum of `checksum` over a table's rows. `text` is the SQL that identifies a row."""
    share = f"CAST(CONCAT('0x', SUBSTR(TO_HEX(SHA256({text})), 1, {_CHECKSUM_DIGITS})) AS INT64)"
    (row,) = bigquery.select(f"SELECT SUM({share}) AS total FROM {identifier(table.name)}")
    return int(row["total"] or 0)
