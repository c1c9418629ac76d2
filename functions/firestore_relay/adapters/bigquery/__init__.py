"""Gives access to BigQuery's datasets, tables and jobs."""

from firestore_relay.adapters.bigquery.failures import (
    AccessDeniedError,
    BytesCapError,
    InvalidQueryError,
    StreamingBufferError,
    TransientJobError,
)
from firestore_relay.adapters.bigquery.jobs import BigQuery, LongJob, Parameters
from firestore_relay.adapters.bigquery.tables import Column, Dataset, Table

__all__ = [
    "AccessDeniedError",
    "BigQuery",
    "BytesCapError",
    "Column",
    "Dataset",
    "InvalidQueryError",
    "LongJob",
    "Parameters",
    "StreamingBufferError",
    "Table",
    "TransientJobError",
]
