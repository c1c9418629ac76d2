"""Turns the handlers in main.py into the HTTP functions that functions-framework serves.

The Firebase SDK's own wrappers are left out: its decoder takes 12 ms for a 20 KB update, against 0.2 ms for
the protobuf parse, and raises on a reference into another database.
"""

import base64
import functools
import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

import flask
import functions_framework
from cloudevents.exceptions import GenericException
from cloudevents.http import CloudEvent, from_http

from firestore_relay.core.logs import Alert, alert, log_failure

if TYPE_CHECKING:
    from wsgiref.types import StartResponse, WSGIEnvironment

# Eventarc stops redelivering after 24 hours.
_EXPIRY_WARNING = timedelta(hours=20)
_REQUIRED = {"id", "source", "specversion", "type"}


class _Acknowledgement(flask.Response):
    """Answers an empty 200. Building and sending a general reply takes 5% of a small event's CPU."""

    def __call__(self, environ: "WSGIEnvironment", respond: "StartResponse") -> list[bytes]:
        respond("200 OK", [("Content-Length", "0")])
        return []


_ACKNOWLEDGED = _Acknowledgement()


class Event(CloudEvent):
    """Carries a CloudEvent. For Firestore, `event["document"]` is the path, and `data` the protobuf."""

    export: str = ""  # The export whose trigger received it, if one did.


EventHandler = Callable[[Event], None]
TaskHandler = Callable[[bytes, int], bool]
HttpFunction = Callable[[flask.Request], Any]


def event_function(
    name: str, handler: EventHandler, export: str = "", ignores: Callable[[Event], bool] | None = None
) -> HttpFunction:
    """Serves a trigger. If the handler raises, Eventarc delivers the event again."""

    def serve(delivery: flask.Request | CloudEvent) -> flask.Response:
        event = _copy(delivery) if isinstance(delivery, CloudEvent) else _event_in(delivery)
        if event is None:
            return flask.Response("This is no CloudEvent", 400)
        if ignores and ignores(event):
            return _ACKNOWLEDGED
        event.export = export
        try:
            with _failures_logged(name):
                handler(event)
        except Exception:
            if datetime.now(UTC) - datetime.fromisoformat(event["time"]) > _EXPIRY_WARNING:
                alert(Alert.EVENT_EXPIRING, event_id=event["id"])
            raise
        return _ACKNOWLEDGED

    serve.__name__ = name
    # As an HTTP function it gets the request itself, whatever signature type the platform names.
    return functions_framework.http(serve)


def task_function(name: str, handler: TaskHandler) -> HttpFunction:
    """Serves a task queue. The handler takes the body and the retry count, and says if the task is done."""

    @functools.wraps(handler)
    def serve(request: flask.Request) -> tuple[str, int]:
        if request.method != "POST":
            return "OK", 200  # A health check.
        retry_count = request.headers.get("X-CloudTasks-TaskRetryCount", 0, int)
        with _failures_logged(name):
            done = handler(request.get_data(), retry_count)
        # 500, since Cloud Tasks slows the whole queue down when it sees 429 or 503.
        return ("OK", 200) if done else ("The task is not done", 500)

    return serve


def scheduled_function(handler: Callable[[], object]) -> HttpFunction:
    """Serves the calls of Cloud Scheduler."""

    @functools.wraps(handler)
    def serve(request: flask.Request) -> tuple[str, int]:
        if request.method == "POST":  # Anything else is a health check.
            with _failures_logged(handler.__name__):
                handler()
        return "OK", 200

    return serve


@contextmanager
def _failures_logged(function: str) -> Iterator[None]:
    """Logs what a handler raises as one line with a severity, and lets it fail the request."""
    try:
        yield
    except Exception as error:
        log_failure(function, error)
        if os.environ.get("FUNCTION_TARGET") == function:
            # Flask's logger would print it again as plain text, with a message that may quote a document.
            logging.getLogger(function).disabled = True
        raise


def _event_in(request: flask.Request) -> Event | None:
    """Reads a request's event. Binary ones bypass the library, which takes a tenth of a small one's CPU."""
    attributes = {
        key[8:].lower(): value for key, value in request.environ.items() if key.startswith("HTTP_CE_")
    }
    if attributes.keys() >= _REQUIRED:
        return Event(attributes, request.get_data())
    try:
        return _pushed_event(request) or _copy(from_http(request.headers, request.get_data()))
    except (GenericException, ValueError, TypeError):
        return None


def _pushed_event(request: flask.Request) -> Event | None:
    """Reads a plain Pub/Sub push, as an event arrives whose id ends in a space, which no header can."""
    match request.get_json(force=True, silent=True):
        case {"message": {"attributes": dict(given)} as message}:
            attributes = {key[3:]: value for key, value in given.items() if key.startswith("ce-")}
            if attributes.keys() >= _REQUIRED:
                return Event(attributes, base64.b64decode(message.get("data") or "", validate=True))
    return None


def _copy(event: CloudEvent) -> Event:
    return Event(event.get_attributes(), event.data or b"")
