"""Sends JSON over urllib3, for the calls that are too frequent or too simple for a vendor's client."""

import functools
from typing import Any, NamedTuple
from urllib.parse import unquote

import orjson
import urllib3

from firestore_relay.adapters.connections import POOLS, exchange
from firestore_relay.adapters.endpoints import Endpoint, is_on_cloud_run
from firestore_relay.core.errors import ServiceError
from firestore_relay.settings.params import CONCURRENCY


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
        url = urllib3.util.parse_url(endpoint.url)
        self._prefix = (url.path or "") + (f"?{url.query}" if url.query else "")
        self._pool = _pool(url)

    def request(
        self, method: str, path: str, body: bytes | None, timeout: float, *, repeatable: bool = True
    ) -> Reply:
        """Sends a request within `timeout`. A `repeatable` one is sent again if its connection was stale."""

        def send(seconds: float) -> urllib3.BaseHTTPResponse:
            return self._pool.urlopen(
                method,
                "/" + (self._prefix + path).removeprefix("/"),
                body=body,
                headers={"Content-Type": "application/json"} | self._authorization(method, seconds),
                timeout=seconds,
                redirect=False,
                assert_same_host=False,
            )

        try:
            response = exchange(send, timeout, repeatable=repeatable)
        except (urllib3.exceptions.HTTPError, TimeoutError) as error:
            raise ServiceError(f"{self.title} did not answer ({type(error).__name__})") from None
        if response.status == 401 and self._credentials:
            self._credentials.token = None  # The next request fetches a new one.
        try:
            return Reply(response.status, orjson.loads(response.data))
        except orjson.JSONDecodeError:
            return Reply(response.status, None)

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


def _pool(url: urllib3.util.Url) -> urllib3.HTTPConnectionPool:
    """Keeps a connection for each request that an instance serves at once."""
    options: dict[str, Any] = {"maxsize": CONCURRENCY, "retries": urllib3.Retry(False)}
    proxy = None
    if url.scheme == "https":
        from urllib.request import getproxies, proxy_bypass

        options["ssl_context"] = _tls_context()
        proxy = None if proxy_bypass(url.netloc or "") else getproxies().get("https")
    manager = _proxy_manager(proxy, options) if proxy else urllib3.PoolManager(**options)
    manager.pool_classes_by_scheme = POOLS
    return manager.connection_from_url(url.url)


@functools.cache
def _tls_context() -> Any:
    """Loads the certificates once. Left to itself, urllib3 spends 38 ms on them for each connection."""
    context = urllib3.util.create_urllib3_context()
    context.load_default_certs()
    if not is_on_cloud_run():  # python.org's build for macOS comes without any.
        import certifi

        context.load_verify_locations(certifi.where())
    return context


def _proxy_manager(address: str, options: dict[str, Any]) -> urllib3.PoolManager:
    proxy = urllib3.util.parse_url(address if "://" in address else f"http://{address}")
    login = urllib3.make_headers(proxy_basic_auth=unquote(proxy.auth)) if proxy.auth else None
    return urllib3.ProxyManager(proxy.url, proxy_headers=login, **options)
