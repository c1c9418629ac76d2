"""Makes BigQuery's streaming insert, and classifies its replies.

This is the one call on every event's path. It calls the REST API directly, because importing
google-cloud-bigquery costs more than the rest of a cold start.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import orjson

from firestore_relay.adapters.http import JsonHttp, Reply
from firestore_relay.changelog.packed import Packed
from firestore_relay.core.errors import (
    MissingError,
    PartitionRangeError,
    RejectedError,
    ServiceError,
    TooLargeError,
)
from firestore_relay.settings.model import TableName

MAX_REQUEST_BYTES = 10_000_000
_HEAD, _TAIL = b'{"rows":[', b"]}"


class Encoded(NamedTuple):
    """Holds one event's entries as JSON, ready to be sent alone or spliced into a shared request."""

    request: bytes
    rows: int

    @classmethod
    def of(cls, entries: Sequence[Mapping[str, Any]]) -> "Encoded":
        """Encodes a request that holds only these entries."""
        # Joining makes a copy of the exact size. orjson's own buffer is several times its content.
        json = entries.json if isinstance(entries, Packed) else orjson.dumps(entries)
        return cls(_request([memoryview(json)[1:-1]]), len(entries))

    @property
    def json(self) -> memoryview:
        """Returns the entries, separated by commas, without the request around them."""
        return memoryview(self.request)[len(_HEAD) : -len(_TAIL)]


class InsertAll:
    """Streams rows into one table."""

    def __init__(self, http: JsonHttp, table: TableName) -> None:
        self._http = http
        self._path = "/bigquery/v2/projects/{}/datasets/{}/tables/{}/insertAll".format(*table)

    def send(self, units: Sequence[Encoded], timeout: float) -> list[ServiceError | None]:
        """Makes one request, and gives each unit's outcome: None if BigQuery accepted it."""
        # Large rows travel alone, and a copy of each would be held for as long as BigQuery takes.
        body = units[0].request if len(units) == 1 else _request([unit.json for unit in units])
        try:
            # The attempt makes the second request, and counts it.
            reply = self._http.request("POST", self._path, body, timeout, repeatable=False)
        except ServiceError as error:
            return [ServiceError(str(error), error.detail) for _ in units]
        if not reply.ok or not isinstance(reply.body, dict):
            return [_request_error(reply) for _ in units]
        if not reply.body.get("insertErrors"):
            return [None] * len(units)

        owners = [index for index, unit in enumerate(units) for _ in range(unit.rows)]
        errors: dict[int, list[dict[str, str]]] = defaultdict(list)
        for entry in reply.body["insertErrors"]:
            errors[owners[entry.get("index", 0)]] += entry.get("errors") or [{}]
        return [_row_error(errors[index]) if index in errors else None for index in range(len(units))]


def _request(entries: Sequence[memoryview]) -> bytes:
    separated = [piece for entry in entries for piece in (b",", entry)]
    return b"".join([_HEAD, *separated[1:], _TAIL])


def _request_error(reply: Reply) -> ServiceError:
    detail = str(reply.error.get("message", ""))
    reason = (reply.error.get("errors") or [{}])[0].get("reason")
    message = f"BigQuery answered HTTP {reply.status}" + (f" ({reason})" if reason else "")
    if reply.status == 404:
        return MissingError(message, detail)
    if reply.status == 413 or "payload size exceeds" in detail:
        return TooLargeError(message, detail)
    # Even a 403 may pass: it is also how a rate limit looks, and IAM changes take minutes to spread.
    return ServiceError(message, detail)


def _row_error(errors: list[dict[str, str]]) -> ServiceError:
    detail = "; ".join(" ".join(filter(None, map(e.get, ("reason", "location", "message")))) for e in errors)
    invalid = [error.get("message", "").lower() for error in errors if error.get("reason") == "invalid"]
    if any(message.startswith("no such field") for message in invalid):
        return MissingError("The changelog lacks a column of the row", detail)
    if any("outside the allowed bounds" in message for message in invalid):
        return PartitionRangeError("The row's partition value is out of BigQuery's range", detail)
    if invalid:
        return RejectedError("BigQuery rejected the row as invalid", detail)
    return ServiceError(f"BigQuery did not take the row ({errors[0].get('reason')})", detail)
