"""Builds Admin SDK clients whose every call is one request with a short timeout.

Left alone, the SDK retries 500 and 503 four times and waits 120 s for each, which would carry a
call past the function's own timeout. It has no setting for that, so this module, and no other,
reaches into its internals. pyproject.toml pins the version.
"""

import uuid
from types import SimpleNamespace
from typing import Any

import firebase_admin
from google.auth.credentials import TokenState

from firestore_relay.adapters.endpoints import Endpoint, is_on_cloud_run
from firestore_relay.adapters.sessions import bound


def auth_client(endpoint: Endpoint, project: str, timeout: float) -> Any:
    """Returns the SDK's client for Auth."""
    from firebase_admin import auth

    client = auth.Client(_app(endpoint, project))
    _bound(client._user_manager.http_client, timeout, repeatable=True)
    return client


def task_queue(endpoint: Endpoint, project: str, function: str, timeout: float) -> Any:
    """Returns the SDK's client for a task function's queue."""
    from firebase_admin import functions

    queue = functions.task_queue(function, app=_app(endpoint, project))
    _bound(queue._http_client, timeout, repeatable=False)  # The caller counts its attempts.
    return queue


def has_account(queue: Any) -> bool:
    """Says whether the caller is deployed code, whose own account can call the task function."""
    return is_on_cloud_run() and hasattr(queue._credential, "service_account_email")


def send_as(queue: Any, account: str) -> None:
    """Gives the queue's tasks a token of this account. The SDK would always name the caller's."""
    # The SDK reads only these attributes. Its HTTP client keeps the caller's credentials.
    queue._credential = SimpleNamespace(service_account_email=account, token_state=TokenState.FRESH)


def ensure_default_app(endpoint: Endpoint, project: str) -> None:
    """Makes the default app if there is none, since the Functions SDK checks callers' tokens with it."""
    try:
        firebase_admin.get_app()
    except ValueError:
        firebase_admin.initialize_app(endpoint.credentials(), {"projectId": project})


def _app(endpoint: Endpoint, project: str) -> Any:
    # We use an app of our own, so that the user's code can set up the default one as it likes.
    name = f"firestore-relay-{uuid.uuid4()}"
    return firebase_admin.initialize_app(endpoint.credentials(), {"projectId": project}, name)


def _bound(http_client: Any, timeout: float, *, repeatable: bool) -> None:
    http_client._timeout = timeout
    bound(http_client.session, repeatable=repeatable)
