"""Gives Google's libraries, which use requests, the deadlines of connections.py."""

from typing import Any

import requests
from requests.adapters import HTTPAdapter
from urllib3 import HTTPConnectionPool, HTTPSConnectionPool
from urllib3.connection import HTTPConnection, HTTPSConnection

from firestore_relay.adapters.connections import Watched, exchange
from firestore_relay.settings.params import CONCURRENCY


def bound(session: requests.Session, *, repeatable: bool) -> requests.Session:
    """Makes each call's timeout a deadline, and takes the session's own retries away."""
    for scheme in ("http://", "https://"):
        session.mount(scheme, _Adapter(repeatable))
    return session


class _Connection(Watched, HTTPConnection):
    """Gives urllib3's connection the deadline, and keeps its pool from reusing a stale one."""

    @property
    def is_connected(self) -> bool:
        return self.is_recent and super().is_connected


class _TlsConnection(_Connection, HTTPSConnection):
    pass


class _Pool(HTTPConnectionPool):
    ConnectionCls = _Connection


class _TlsPool(HTTPSConnectionPool):
    ConnectionCls = _TlsConnection


# A PoolManager's `pool_classes_by_scheme` is the only way to choose the class of its connections.
_POOLS = {"http": _Pool, "https": _TlsPool}


class _Adapter(HTTPAdapter):
    # google-auth deep-copies its transport, and a copy of an HTTPAdapter keeps only these attributes.
    __attrs__ = [*HTTPAdapter.__attrs__, "_repeatable"]  # noqa: RUF012

    def __init__(self, repeatable: bool) -> None:
        self._repeatable = repeatable
        super().__init__(max_retries=0, pool_maxsize=CONCURRENCY)

    def init_poolmanager(self, *arguments: Any, **options: Any) -> None:
        super().init_poolmanager(*arguments, **options)
        self.poolmanager.pool_classes_by_scheme = _POOLS

    def proxy_manager_for(self, proxy: str, **options: Any) -> Any:
        manager = super().proxy_manager_for(proxy, **options)
        if proxy.startswith("http"):
            manager.pool_classes_by_scheme = _POOLS
        return manager

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:  # type: ignore[override]
        timeout = options.pop("timeout", None)
        if not isinstance(timeout, int | float):
            return super().send(request, timeout=timeout, **options)

        def whole(seconds: float) -> requests.Response:
            response = HTTPAdapter.send(self, request, timeout=seconds, **options)
            _ = response.content
            return response

        try:
            return exchange(whole, timeout, repeatable=self._repeatable)
        except TimeoutError:
            raise requests.ReadTimeout(request=request) from None
