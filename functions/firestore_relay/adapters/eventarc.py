"""Publishes custom events to an Eventarc channel."""

import os
from collections.abc import Mapping

import orjson

from firestore_relay.adapters.http import JsonHttp


class Channel:
    """Publishes the extension's events to one Eventarc channel."""

    def __init__(self, http: JsonHttp, name: str, *, emulated: bool, timeout: float) -> None:
        self._timeout = timeout
        self._http = http
        self._path = f"{'' if emulated else '/v1'}/{name}:publishEvents"

    def publish(
        self, event_id: str, event_type: str, time: str, subject: str | None, data: Mapping[str, object]
    ) -> None:
        """Sends one event, with `data` as JSON."""
        attributes = {"time": {"ceTimestamp": time}, "datacontenttype": {"ceString": "application/json"}}
        if subject is not None:
            attributes["subject"] = {"ceString": subject}
        event = {
            "@type": "type.googleapis.com/io.cloudevents.v1.CloudEvent",
            "id": event_id,
            "type": event_type,
            "specVersion": "1.0",
            # A deploy sets this to the function's resource name.
            "source": os.environ.get("EVENTARC_CLOUD_EVENT_SOURCE", "firestore-relay"),
            "attributes": attributes,
            "textData": orjson.dumps(data).decode(),
        }
        self._http.call("POST", self._path, {"events": [event]}, self._timeout)
