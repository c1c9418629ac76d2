"""Keeps connections to one host open, on the standard library's HTTP client.

urllib3 is built on the same client, and what it adds costs a tenth of a small event's CPU.
"""

import base64
import functools
import ssl
import weakref
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from http.client import HTTP_PORT, HTTPS_PORT, HTTPSConnection
from urllib.parse import SplitResult, unquote, urlsplit

from firestore_relay.adapters.connections import Watched
from firestore_relay.adapters.endpoints import is_on_cloud_run
from firestore_relay.core.errors import SettingsError


class _WatchedTls(Watched, HTTPSConnection):
    pass


class Pool:
    """Sends each request on the connection that was used last, or on a new one if all are busy."""

    def __init__(self, url: SplitResult) -> None:
        secure = url.scheme == "https"
        self._address = url.hostname or "", url.port or (HTTPS_PORT if secure else HTTP_PORT)
        self._context = _tls_context() if secure else None
        self._proxy = _proxy_for(url) if secure else None
        self._idle: deque[Watched] = deque()
        weakref.finalize(self, _close, self._idle)

    def request(
        self, method: str, target: str, body: bytes | None, headers: Mapping[str, str], timeout: float
    ) -> tuple[int, bytes]:
        """Returns the status and body of the reply. Raises OSError or HTTPException if there is none."""
        connection = self._reusable() or self._new_connection(timeout)
        try:
            if not connection.sock:
                connection.connect()
            connection.sock.settimeout(timeout)
            # A server may refuse a large body and hang up before all of it is sent. Its reply says why.
            with suppress(ConnectionError, ssl.SSLEOFError):
                connection.request(method, target, body, headers)
            with connection.getresponse() as response:
                reply = response.status, response.read()
        except BaseException:
            connection.close()
            raise
        self._idle.append(connection)
        return reply

    def _reusable(self) -> Watched | None:
        """Returns the newest idle connection that still works, and closes the stale ones on the way."""
        with suppress(IndexError):  # Another thread may take the last one between a check and `pop`.
            while True:
                connection = self._idle.pop()
                if connection.is_recent and _is_still_open(connection):
                    return connection
                connection.close()
        return None

    def _new_connection(self, timeout: float) -> Watched:
        if not self._context:
            return Watched(*self._address, timeout=timeout)
        if not self._proxy:
            return _WatchedTls(*self._address, timeout=timeout, context=self._context)
        proxy = self._proxy
        connection = _WatchedTls(
            proxy.hostname or "", proxy.port or HTTP_PORT, timeout=timeout, context=self._context
        )
        login = base64.b64encode(unquote(proxy.netloc.rpartition("@")[0]).encode()).decode()
        connection.set_tunnel(*self._address, {"Proxy-Authorization": f"Basic {login}"} if login else None)
        return connection


def _is_still_open(connection: Watched) -> bool:
    """Says whether the server has neither closed an idle connection nor sent anything on it.

    A read that would block shows that. Bytes that nobody asked for are an error reply before a close.
    """
    connection.sock.settimeout(0)
    try:
        connection.sock.recv(1)
    except OSError as error:
        return isinstance(error, BlockingIOError | ssl.SSLWantReadError)
    return False


def _close(connections: deque[Watched]) -> None:
    while connections:
        connections.pop().close()


def _proxy_for(url: SplitResult) -> SplitResult | None:
    from urllib.request import getproxies, proxy_bypass

    address = getproxies().get("https")
    if not address or proxy_bypass(url.netloc):
        return None
    with suppress(ValueError):
        proxy = urlsplit(address if "://" in address else f"http://{address}")
        # http.client speaks no TLS to a proxy, and would send an https:// proxy's login in the clear.
        if proxy.scheme == "http" and proxy.hostname and proxy.port != 0:
            return proxy
    raise SettingsError("HTTPS_PROXY must have the form http://HOST:PORT, or http://USER:PASSWORD@HOST:PORT.")


@functools.cache
def _tls_context() -> ssl.SSLContext:
    """Loads the certificates once, since that takes 38 ms."""
    context = ssl.create_default_context()
    if not is_on_cloud_run():  # python.org's build for macOS comes without any.
        import certifi

        context.load_verify_locations(certifi.where())
    return context
