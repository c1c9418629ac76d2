"""Sends requests to one database over gRPC, and turns Firestore's errors into ours.

Replies stay bytes. Google's generated client would wrap each at thrice the cost, and takes long to import.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlencode

import grpc
from google.api_core import exceptions, grpc_helpers
from google.api_core.retry import Retry
from google.api_core.timeout import TimeToDeadlineTimeout
from grpc.experimental import ChannelOptions

from firestore_relay.adapters.endpoints import Endpoint
from firestore_relay.core.errors import ConflictError, MissingError, ServiceError

_SERVICE = "/google.firestore.v1.Firestore/"
_STREAMS = ("BatchGetDocuments", "RunQuery", "RunAggregationQuery")
_OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    ("grpc.max_send_message_length", -1),
    # Without pings, a connection that died in silence fails every call until TCP gives up, minutes later.
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.keepalive_timeout_ms", 5000),
    ("grpc.http2.ping_timeout_ms", 5000),
    # Otherwise each document of a scan is handed over from another thread, which doubles its cost.
    (ChannelOptions.SingleThreadedUnaryStream, 1),
]
_EMULATOR_OPTIONS = [
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.max_metadata_size", 8 << 20),  # A refusal cites every rule that was tried.
]
OWNER = "owner"  # On the emulator, this token bypasses security rules, as IAM does.


class InvalidRequestError(ServiceError):
    """Firestore will never take this request, as when a document is too large."""


class Channel:
    """Calls the methods of Firestore's API that we use."""

    def __init__(self, endpoint: Endpoint, database: str) -> None:
        host = endpoint.url.partition("://")[2]
        self._metadata = [("google-cloud-resource-prefix", database)]
        self._is_emulator = not endpoint.google
        if endpoint.google:
            channel = grpc_helpers.create_channel(
                host, endpoint.credentials(), default_host=host, options=_OPTIONS
            )
        else:
            channel = grpc.insecure_channel(host, [*_OPTIONS, *_EMULATOR_OPTIONS])
        stubs = dict.fromkeys(_STREAMS, channel.unary_stream) | {"Commit": channel.unary_unary}
        self._methods = {
            f"{name}Request": grpc_helpers.wrap_errors(stub(_SERVICE + name)) for name, stub in stubs.items()
        }

    def send(self, request: Any, timeout: float, retry: Retry, *, emulator_token: str = OWNER) -> Any:
        """Calls the method that takes this kind of request, and returns its reply or a stream of replies.

        All attempts share the `timeout`. A stream is retried only until its first reply.
        """
        method, message = self._methods[type(request).__name__], type(request).pb(request)
        field = "database" if hasattr(message, "database") else "parent"
        routing = "x-goog-request-params", urlencode({field: getattr(message, field)}, safe="/")
        call = retry(TimeToDeadlineTimeout(timeout)(method))
        login = [("authorization", f"Bearer {emulator_token}")] if self._is_emulator else []
        return call(message.SerializeToString(), metadata=[*self._metadata, *login, routing])


@contextmanager
def classified() -> Iterator[None]:
    """Raises our own errors in place of those of a call, or of its stream of replies."""
    try:
        yield
    except exceptions.RetryError as error:
        raise ServiceError(
            f"Firestore did not answer ({type(error.cause).__name__})", str(error.cause)
        ) from None
    except exceptions.GoogleAPICallError as error:
        message = f"Firestore refused the call ({type(error).__name__})"
        if isinstance(error, exceptions.PermissionDenied):
            message = "Firestore denied access (grant roles/datastore.user)"
        if isinstance(error, exceptions.FailedPrecondition) and " index" in error.message:
            raise MissingError(error.message) from None  # It links to the page that creates the index.
        if isinstance(error, exceptions.AlreadyExists | exceptions.FailedPrecondition):
            raise ConflictError(message, error.message) from None
        if isinstance(error, exceptions.InvalidArgument):
            raise InvalidRequestError(message, error.message) from None
        kind = MissingError if isinstance(error, exceptions.NotFound) else ServiceError
        raise kind(message, error.message) from None
