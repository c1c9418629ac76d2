"""Splits a statement that would change more partitions than BigQuery allows to one job."""

from itertools import pairwise

from firestore_relay.adapters.bigquery import BigQuery, Parameters, Table
from firestore_relay.warehouse.sqltext import identifier, timestamp

MAX_PARTITIONS = 3900  # BigQuery allows 4,000.


def partition_ranges(
    bigquery: BigQuery, table: Table, rows: str, parameters: Parameters, *, are_new: bool = False
) -> list[str]:
    """Returns conditions that each cover few enough partitions for one job.

    `rows` is a FROM with any WHERE.
    """
    if are_new:
        may_be_too_many = table.partition_column and table.granularity in ("HOUR", "DAY")
    else:
        may_be_too_many = (table.partitions or 0) > MAX_PARTITIONS
    if not may_be_too_many:
        return ["TRUE"]
    column = identifier(table.partition_column) if table.partition_column else "_PARTITIONTIME"
    start = f"TIMESTAMP_TRUNC(CAST({column} AS TIMESTAMP), {table.granularity})"
    query = f"SELECT DISTINCT {start} AS start {rows}"
    found = bigquery.select(query, parameters=parameters)
    starts = sorted(filter(None, (row["start"] for row in found)))
    cuts = map(timestamp, starts[MAX_PARTITIONS::MAX_PARTITIONS])
    conditions = []
    for low, high in pairwise(["", *cuts, ""]):
        above = f"{start} >= {low}" if low else "TRUE"
        below = f"COALESCE({start} < {high}, TRUE)" if high else "TRUE"  # The first takes the NULLs too.
        conditions.append(f"{above} AND {below}")
    return conditions
