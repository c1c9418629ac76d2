"""Lets a deployed trigger record that it has had an event, which is the only proof that it works."""

import functools
import hashlib
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from firestore_relay.adapters import endpoints
from firestore_relay.core.errors import ConflictError, RelayError, refuse_newer
from firestore_relay.services import Services
from firestore_relay.settings.deployment import Function, deployed_functions
from firestore_relay.settings.model import Settings, require_state
from firestore_relay.settings.params import MIGRATED_FROM
from firestore_relay.settings.values import documents_root

FORMAT_VERSION = 1
_TIMEOUT = 1
_ATTEMPTS = 3  # An instance tries this often, once after each event.


def leaves_receipts(function: Function) -> bool:
    """Says whether the function is a trigger whose deliveries nothing else shows.

    An export's rows show them, unless an old exporter writes the same rows, or they lack the event's time.
    """
    shown = any(each.timestamp_is_event_time and not each.get(MIGRATED_FROM) for each in function.exports)
    return function.kind == "trigger" and not shown


def trigger_id(function: Function, settings: Settings) -> str:
    """Returns a digest that changes when a deploy makes the trigger anew, or sends its rows elsewhere."""
    trigger = function.trigger
    listens = (trigger.event, trigger.collection.documents, trigger.database) if trigger else ()
    parts = (function.name, settings.region, *listens, *(str(each.changelog) for each in function.exports))
    return "t" + hashlib.sha256(" ".join(parts).encode()).hexdigest()[:16]


def with_receipt(services: Services, name: str, serve: Callable[..., Any]) -> Callable[..., Any]:
    """Returns the function of this name, wrapped to write a receipt after an instance's first event."""
    function = next((each for each in deployed_functions(services.settings) if each.name == name), None)
    if not (function and services.settings.state and leaves_receipts(function)):
        return serve
    writing, attempts = threading.Lock(), _ATTEMPTS

    @functools.wraps(serve)
    def serve_and_record(request: object) -> Any:
        nonlocal attempts
        reply = serve(request)
        if attempts and reply.status_code == 200 and writing.acquire(blocking=False):
            attempts = 0 if _write(services, function) else max(attempts - 1, 0)
            writing.release()
        return reply

    return serve_and_record


def read_receipts(services: Services) -> dict[str, datetime]:
    """Returns when each trigger first had an event, by `trigger_id`."""
    fields, _ = _read(services)
    return {key: datetime.fromtimestamp(seconds, UTC) for key, seconds in fields.items()}


def drop_former_receipts(services: Services) -> None:
    """Deletes the receipts of triggers that are gone, since one that comes back must prove itself again."""
    from firestore_relay.adapters.firestore.requests import Write

    settings = services.settings
    fields, version = _read(services)
    if fields.keys() - (present := {trigger_id(each, settings) for each in deployed_functions(settings)}):
        kept = {"format_version": FORMAT_VERSION, **{key: fields[key] for key in present & fields.keys()}}
        with suppress(ConflictError):  # The next step of the run tries again.
            services.firestore(settings.database).commit(
                [Write(_path(settings), kept, only_if_version=version)]
            )


def _write(services: Services, function: Function) -> bool:
    """Writes over REST, since an export trigger does not load Firestore's client. The earliest time stays."""
    settings = services.settings
    root = documents_root(settings.project, settings.database)
    write = {
        "update": {"name": f"{root}/{_path(settings)}"},
        "updateMask": {"fieldPaths": []},
        "updateTransforms": [
            {"fieldPath": "format_version", "maximum": {"integerValue": FORMAT_VERSION}},
            {"fieldPath": trigger_id(function, settings), "minimum": {"integerValue": int(time.time())}},
        ],
    }
    try:
        services.http(endpoints.FIRESTORE).call("POST", f"/v1/{root}:commit", {"writes": [write]}, _TIMEOUT)
    except RelayError:  # The event is handled, and must not fail for this.
        return False
    return True


def _read(services: Services) -> tuple[dict[str, Any], Any]:
    from firestore_relay.changelog.values import document_data

    path = _path(services.settings)
    document = services.firestore(services.settings.database).get(path).document
    fields = document_data(document) if document else {}
    refuse_newer(path, fields.pop("format_version", 1), FORMAT_VERSION)
    return fields, document and document.update_time


def _path(settings: Settings) -> str:
    return f"{require_state(settings)}/triggers"
