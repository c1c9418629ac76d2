"""Sends JSON over HTTP, for the calls that are too frequent or too simple for a vendor's client."""

import functools
from http.client import HTTPException
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

import orjson

from firestore_relay.adapters.connections import exchange
from firestore_relay.adapters.endpoints import Endpoint
from firestore_relay.adapters.pool import Pool
from firestore_relay.core.errors import ServiceError

# Some firewalls in front of a transform refuse a request without a User-Agent.
_HEADERS = {"Content-Type": "application/json", "User-Agent": "firestore-relay"}
_KEPT_IN_URLS = "%/?:@!$&'()*+,;="


class Reply(NamedTuple):
    """Holds an HTTP status and its body."""

    status: int
    body: Any  # This is None unless the reply is JSON, which a proxy's error page is not.

    @property
    def ok(self) -> bool:
        """Says whether the status is 2xx."""
        return 200 <= self.status < 300

    @property
    def error(self) -> dict[str, Any]:
        """Returns the error object of a Google API's reply, or an empty one."""
        error = self.body.get("error") if isinstance(self.body, dict) else None
        return error if isinstance(error, dict) else {}


class JsonHttp:
    """Calls one service's JSON API, with its credentials and a pool of connections."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.title = endpoint.title
        self._url = endpoint.url
        self._credentials = endpoint.credentials() if endpoint.google else endpoint.identity()
        # A callable function would take an ID token in Authorization for its user's, and refuse it.
        self._token_header = "Authorization" if endpoint.google else "X-Serverless-Authorization"
        url = urlsplit(endpoint.url)
        self._prefix = url.path + (f"?{url.query}" if url.query else "")
        self._pool = Pool(url)

    def request(
        self, method: str, path: str, body: bytes | None, timeout: float, *, repeatable: bool = True
    ) -> Reply:
        """Sends a request within `timeout`. A `repeatable` one is sent again if its connection was stale."""
        target = quote("/" + (self._prefix + path).removeprefix("/"), safe=_KEPT_IN_URLS)

        def send(seconds: float) -> tuple[int, bytes]:
            headers = _HEADERS | self._authorization(method, seconds)
            return self._pool.request(method, target, body, headers, seconds)

        try:
            status, content = exchange(send, timeout, repeatable=repeatable)
        except (OSError, HTTPException, UnicodeError) as error:  # The last is for a malformed host name.
            raise ServiceError(f"{self.title} did not answer ({type(error).__name__})") from None
        if status == 401 and self._credentials:
            self._credentials.token = None  # The next request fetches a new one.
        try:
            return Reply(status, orjson.loads(content))
        except orjson.JSONDecodeError:
            return Reply(status, None)

    def call(self, method: str, path: str, body: object, timeout: float) -> Any:
        """Sends JSON and returns the body of the reply. Raises unless its status is 2xx."""
        reply = self.request(method, path, None if body is None else orjson.dumps(body), timeout)
        if not reply.ok:
            raise self.failure(reply)
        return reply.body

    def failure(self, reply: Reply) -> ServiceError:
        """Returns the error to raise for a reply."""
        return ServiceError(f"{self.title} answered HTTP {reply.status}", str(reply.error.get("message", "")))

    @functools.cached_property
    def _token_transport(self) -> Any:
        # Looking for the default credentials has loaded this one already. Unlike urllib3's, it can be
        # copied, which google-auth tries on every request until its background lookups have run.
        import requests
        from google.auth.transport.requests import Request

        from firestore_relay.adapters.sessions import bound

        return Request(bound(requests.Session(), repeatable=True))

    def _authorization(self, method: str, timeout: float) -> dict[str, str]:
        if not self._credentials:
            return {}
        from google.auth.exceptions import GoogleAuthError

        headers: dict[str, str] = {}
        transport = functools.partial(self._token_transport, timeout=timeout)
        try:
            self._credentials.before_request(transport, method, self._url, headers)
        except GoogleAuthError as error:
            raise ServiceError(
                f"No access token for {self.title} ({type(error).__name__})", str(error)
            ) from None
        return {self._token_header: headers.pop("authorization"), **headers}
