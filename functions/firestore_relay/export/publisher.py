"""Publishes the extension's Eventarc events. They are built from the row, so they hold no hidden field."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import orjson

from firestore_relay.changelog.events import split_name
from firestore_relay.changelog.partition import format_timestamp
from firestore_relay.changelog.rows import EventRows
from firestore_relay.core.errors import describe
from firestore_relay.core.logs import log
from firestore_relay.settings.model import Export
from firestore_relay.settings.paths import DOCUMENT_WILDCARD
from firestore_relay.settings.values import EVENT_PREFIX

if TYPE_CHECKING:
    from firestore_relay.adapters.eventarc import Channel

_CHANGE_TYPES = {"CREATE": 0, "DELETE": 1, "UPDATE": 2, "IMPORT": 3}
_CONTEXT = ("specversion", "id", "time", "type", "source", "database", "namespace", "project", "location")


class EventPublisher:
    """Publishes an export's onStart, onSuccess and onError events, if it has a channel."""

    def __init__(self, export: Export, channel: Callable[[], "Channel"]) -> None:
        self._export = export
        self._channel = channel

    def started(self, event_rows: EventRows, attributes: Mapping[str, Any]) -> None:
        """Publishes onStart for a change. `attributes` are those of its CloudEvent."""

        def data() -> dict[str, object]:
            row, path = event_rows.rows[0], split_name(event_rows.document_name)[1]
            context = {key: attributes[key] for key in _CONTEXT if key in attributes}
            return {
                "documentId": _document_id(event_rows),
                "changeType": _CHANGE_TYPES[row["operation"]],
                "before": _embedded(row, {"data": "old_data"}),
                "after": _embedded(row, {"data": "data"}),
                "context": context
                | {"subject": f"documents/{path}", "document": path, "params": self._params(event_rows)},
            }

        self._publish("onStart", event_rows, None, data)

    def succeeded(self, event_rows: EventRows) -> None:
        """Publishes onSuccess for a row that the queue has inserted."""

        def data() -> dict[str, object]:
            row = event_rows.rows[0]
            return {
                "timestamp": event_rows.time,
                "operation": _CHANGE_TYPES.get(row.get("operation", "")),
                "documentName": event_rows.document_name,
                "documentId": _document_id(event_rows),
                "pathParams": self._params(event_rows) if self._export.wildcard_ids else None,
                "eventId": event_rows.event_id,
                **_embedded(row, {"data": "data", "oldData": "old_data"}),
            }

        self._publish("onSuccess", event_rows, _document_id(event_rows), data)

    def failed(self, event_rows: EventRows, reason: str) -> None:
        """Publishes onError for a row that could be neither inserted nor queued."""
        self._publish("onError", event_rows, None, lambda: {"message": reason})

    def _params(self, event_rows: EventRows) -> dict[str, str]:
        wildcards = self._export.collection.match(split_name(event_rows.document_name)[1]) or {}
        return wildcards | {DOCUMENT_WILDCARD: _document_id(event_rows)}

    def _publish(
        self, name: str, event_rows: EventRows, subject: str | None, data: Callable[[], Mapping[str, object]]
    ) -> None:
        if not self._export.channel or name not in self._export.events:
            return
        types = [kind for kind in self._export.event_types if kind.endswith(name)] or [EVENT_PREFIX + name]
        for kind in types:
            # The id is the same on a redelivery, so that subscribers can drop the repeat.
            event_id = f"{event_rows.event_id}-{self._export.name}-{kind.removeprefix(EVENT_PREFIX)}"
            try:
                self._channel().publish(event_id, kind, format_timestamp(datetime.now(UTC)), subject, data())
            except Exception as error:  # A failed publish never holds up a row.
                fields = {"event_id": event_rows.event_id, "type": name, "reason": describe(error)}
                log.warning("Failed to publish event", extra=fields)
                return


def _document_id(event_rows: EventRows) -> str:
    return event_rows.document_name.rpartition("/")[2]


def _embedded(row: Mapping[str, Any], columns: Mapping[str, str]) -> dict[str, orjson.Fragment]:
    return {key: orjson.Fragment(row[column]) for key, column in columns.items() if row.get(column)}
