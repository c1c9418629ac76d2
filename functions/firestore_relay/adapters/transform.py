"""Calls the user's transform function."""

import orjson

from firestore_relay.adapters.http import JsonHttp
from firestore_relay.changelog.packed import Packed, are_entries
from firestore_relay.changelog.rows import EventRows
from firestore_relay.core.errors import ServiceError


class Transform:
    """Calls TRANSFORM_FUNCTION, which may rewrite, split or drop an event's row."""

    def __init__(self, http: JsonHttp, timeout: float) -> None:
        self._timeout = timeout
        self._http = http

    def apply(self, event_rows: EventRows) -> EventRows:
        """Returns the rows that the function answers with. There are none if it filters the event out."""
        body = self._http.call(
            "POST", "", {"data": orjson.Fragment(Packed.of(event_rows.entries).json)}, self._timeout
        )
        match body:
            # A callable function wraps its answer in "result".
            case {"result": {"data": entries}} | {"data": entries} if are_entries(entries):
                try:
                    return event_rows._replace(entries=Packed.of(entries), untransformed=False)
                except orjson.JSONEncodeError:
                    raise ServiceError("The transform function's answer is nested too deeply") from None
        raise ServiceError('The transform function must answer {"data": [{"insertId": …, "json": {…}}]}')
