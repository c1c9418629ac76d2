"""Helps statements that change stored rows to work around BigQuery's streaming buffer."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from firestore_relay.adapters.bigquery import StreamingBufferError, Table
from firestore_relay.warehouse.sqltext import timestamp

# The longest that BigQuery is known to keep a row in its streaming buffer.
BUFFERED = timedelta(minutes=90)


class ChangedRows(NamedTuple):
    """Says how many rows a statement changed, and whether the streaming buffer kept it from others."""

    rows: int
    blocked: bool


def around_buffer(change: Callable[[str], int]) -> ChangedRows:
    """Changes all rows, or else those too old to be in the buffer. `change` gets a condition on `stored`."""
    with suppress(StreamingBufferError):
        return ChangedRows(change("TRUE"), blocked=False)
    with suppress(StreamingBufferError):  # A row can be streamed long after its time.
        return ChangedRows(change(settled_rows()), blocked=True)
    return ChangedRows(0, blocked=True)


def settled_rows() -> str:
    """Returns the condition that the row `stored` is too old to be in the streaming buffer."""
    return f"stored.`timestamp` < {timestamp(datetime.now(UTC) - BUFFERED)}"


def holds_versions(table: Table) -> bool:
    """Returns whether a table has whole rows of a changelog, and not only something derived from them."""
    return all(map(table.has, ("document_name", "timestamp", "event_id", "operation", "data", "old_data")))
