"""Sends tasks to Cloud Tasks."""

import json
from collections.abc import Callable, Mapping
from datetime import UTC, datetime

from firebase_admin.exceptions import FirebaseError
from firebase_admin.functions import TaskOptions

from firestore_relay.adapters import admin_sdk
from firestore_relay.adapters.endpoints import Endpoint
from firestore_relay.core.errors import MissingError, ServiceError, TooLargeError

# A task holds 1 MiB, which includes its URL, headers and token.
MAX_BODY_BYTES = 1_000_000


class TaskQueue:
    """Sends tasks to the queue of one task function.

    `account` returns the function's service account, in whose name a person's tasks are sent.
    """

    def __init__(
        self,
        endpoint: Endpoint,
        project: str,
        region: str,
        function: str,
        timeout: float,
        account: Callable[[], str | None] = lambda: None,
    ) -> None:
        self._queue = admin_sdk.task_queue(
            endpoint, project, f"locations/{region}/functions/{function}", timeout
        )
        self._emulated = not endpoint.google
        if endpoint.google and not admin_sdk.has_account(self._queue):
            if not (email := account()):
                raise MissingError(f"{function} is not deployed in {region}. Run `firebase deploy` first.")
            admin_sdk.send_as(self._queue, email)

    def enqueue(
        self, data: Mapping[str, object], *, at: datetime | None = None, name: str | None = None
    ) -> None:
        """Sends a task that runs no earlier than `at`. The queue drops it if it has seen its `name`."""
        body = {"data": data}
        # Measured as the SDK will encode it, which escapes all non-ASCII text.
        if len(json.dumps(body)) > MAX_BODY_BYTES:
            raise TooLargeError("The row is too large for a task")
        try:
            self._queue.enqueue(body, TaskOptions(schedule_time=at and at.astimezone(UTC), task_id=name))
        except ValueError:
            # The emulator has taken a task with a name, but the SDK cannot read its answer.
            if not (name and self._emulated):
                raise
        except FirebaseError as error:
            status = getattr(error.http_response, "status_code", None)
            if name and status == 409:
                return
            if status == 413 or (status == 400 and "too large" in str(error).lower()):
                raise TooLargeError("The row is too large for a task") from None
            raise ServiceError(f"Cloud Tasks did not take the task ({error.code})", str(error)) from None
