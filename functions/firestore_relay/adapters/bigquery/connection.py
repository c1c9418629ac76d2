"""Wraps the client with limits on its calls, and pages through tables and query results."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

from google.cloud import bigquery

from firestore_relay.adapters.bigquery.failures import classified
from firestore_relay.adapters.endpoints import Endpoint
from firestore_relay.adapters.sessions import bound
from firestore_relay.core.deadline import Deadline
from firestore_relay.core.errors import ServiceError
from firestore_relay.settings.model import TableName

_REQUEST_TIMEOUT = 60
_RETRY_SECONDS = 30
FIRST_PAGE_ROWS = 8
_PAGE_BYTES = 4 << 20
_MAX_PAGE_ROWS = 2000
_PAGE_GROWTH = 16


class Connection:
    """Holds a BigQuery client, with the deadline and the cap on bytes billed that apply to its calls."""

    def __init__(self, client: bigquery.Client) -> None:
        self._client = client
        self._deadline: Deadline | None = None
        self._retries = True
        self._max_bytes_billed: int | None = None
        self._on_billed: Callable[[int], None] | None = None
        # The table whose encryption key this connection uses, and the key to use if that table has none.
        self._encrypted_like: tuple[TableName, str | None] | None = None
        # The encryption key of each table when it was last read. Copies share it.
        self._kms_keys: dict[TableName, str | None] = {}
        # Where each dataset was when it, or one of its tables, was last read. Copies share it.
        self._locations: dict[tuple[str, str], str] = {}

    @classmethod
    def connect(cls, endpoint: Endpoint, project: str) -> Self:
        """Returns a connection whose jobs run in that project."""
        client = bigquery.Client(
            project, endpoint.credentials(), client_options={"api_endpoint": endpoint.url}
        )
        # The client offers no other way to its session. Jobs have ids of ours, so none can start twice.
        session = bound(client._http, repeatable=True)
        # It has one host, and reading the environment anew would take a quarter of each call's time.
        found = session.merge_environment_settings(endpoint.url, {}, None, None, None)
        session.proxies, session.verify, session.trust_env = dict(found["proxies"]), found["verify"], False
        return cls(client)

    def within(self, deadline: Deadline) -> Self:
        """Returns the same connection for a caller that cannot wait: no retry, and a deadline."""
        limited = copy.copy(self)
        limited._deadline, limited._retries = deadline, False
        return limited

    def until(self, deadline: Deadline) -> Self:
        """Returns the same connection, on which a failed call is retried only while time is left."""
        limited = copy.copy(self)
        limited._deadline, limited._retries = deadline, True
        return limited

    def sparing(self, seconds: float) -> Self:
        """Returns the same connection with an earlier deadline, if it has one."""
        return self.until(Deadline(self.seconds_left() - seconds)) if self._deadline else self

    def seconds_left(self) -> float:
        """Returns the time until the deadline, which is infinite if there is none."""
        return self._deadline.remaining() if self._deadline else math.inf

    def metered(self, on_billed: Callable[[int], None]) -> Self:
        """Returns the same connection, which reports the bytes that each of its queries was billed for."""
        metered = copy.copy(self)
        metered._on_billed = on_billed
        return metered

    def capped(self, max_bytes_billed: int | None) -> Self:
        """Returns the same connection, on which a query that would cost more raises BytesCapError."""
        limited = copy.copy(self)
        limited._max_bytes_billed = max_bytes_billed
        return limited

    def encrypted_like(self, table: TableName, otherwise: str | None) -> Self:
        """Returns the same connection, whose results and new tables get that table's encryption key."""
        encrypted = copy.copy(self)
        encrypted._encrypted_like = table, otherwise
        return encrypted

    def _limits(self, timeout: float = _REQUEST_TIMEOUT) -> dict[str, Any]:
        retry = bigquery.DEFAULT_RETRY.with_timeout(min(_RETRY_SECONDS, self.seconds_left()))
        return {
            "retry": retry if self._retries else None,
            "timeout": self._deadline.timeout(timeout) if self._deadline else timeout,
        }

    def _pages(
        self,
        table: bigquery.TableReference,
        schema: Sequence[bigquery.SchemaField],
        start: int,
        stop: int,
        size: int = FIRST_PAGE_ROWS,
    ) -> Iterator[dict[str, Any]]:
        """Reads in pages sized by their bytes, so that memory stays flat. The first has `size` rows."""
        while start < stop:
            rows = self._page(table, schema, start, min(size, stop - start))
            start, size = start + len(rows), size_after(rows)
            yield from rows
            rows.clear()  # Before the next page arrives.

    def _page(
        self, table: bigquery.TableReference, schema: Sequence[bigquery.SchemaField], start: int, size: int
    ) -> list[dict[str, Any]]:
        """Takes one reply, which BigQuery ends at 10 MB: the rows may be far wider than those before."""
        with classified():
            found = self._client.list_rows(
                table, schema, max_results=size, start_index=start, **self._limits()
            )
            rows = [dict(row) for row in next(found.pages, ())]
        if not rows:
            raise ServiceError("BigQuery returned fewer rows than the query produced")
        return rows


def size_after(page: Sequence[dict[str, Any]]) -> int:
    """Returns how many rows to ask for after this page."""
    widest = max(sum(len(value) for value in row.values() if isinstance(value, str)) for row in page)
    return max(1, min(len(page) * _PAGE_GROWTH, _MAX_PAGE_ROWS, _PAGE_BYTES // (widest + 1)))


def dataset_reference(name: TableName) -> bigquery.DatasetReference:
    """Returns the client's name for the table's dataset."""
    return bigquery.DatasetReference(name.project, name.dataset)


def table_reference(name: TableName) -> bigquery.TableReference:
    """Returns the client's name for the table."""
    return bigquery.TableReference(dataset_reference(name), name.table)
