"""Keeps a serving instance within its memory."""

from __future__ import annotations

import ctypes
import gc
import platform
from collections.abc import Iterable
from typing import TYPE_CHECKING

from firestore_relay.core.budget import Budget
from firestore_relay.core.errors import OverloadedError
from firestore_relay.core.gate import Gate, waiting
from firestore_relay.core.logs import log

if TYPE_CHECKING:
    from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

# Eighty requests of this size fit into any instance, so they never wait behind larger ones.
_SMALL = 64 << 10
_BYTES_IN_FLIGHT, _RESERVE = 48 << 20, 8 << 20
_M_ARENA_MAX = -8  # A parameter of glibc's mallopt.


def admitting(app: WSGIApplication, budget: Budget) -> WSGIApplication:
    """Wraps the app to limit the bytes of the requests in flight. A request waits before its body is read."""
    gate = Gate(_BYTES_IN_FLIGHT, _RESERVE)

    def serve(environ: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        size = int(environ.get("CONTENT_LENGTH") or 0)
        if size <= _SMALL:
            return app(environ, respond)
        try:
            with waiting(budget) as wait, gate.holding(size, wait):
                return app(environ, respond)
        except OverloadedError:
            log.warning("Turned a request away", extra={"event_id": environ.get("HTTP_CE_ID"), "bytes": size})
            while environ["wsgi.input"].read(_SMALL):
                pass
            respond("500 Busy", [("Content-Length", "0")])
            return []

    return serve


def tune_allocation() -> None:
    """Lowers the instance's peak memory. Call it after all imports, before gunicorn forks its worker.

    The figures are for 80 events of 1 MB, 40 at a time.
    """
    # Were the collector to go on visiting what is loaded by now, the worker would copy the pages that it
    # shares with its master: 91 MiB for both, against 79.
    gc.freeze()
    if platform.libc_ver()[0] == "glibc":
        # By default threads get heaps of their own, and each keeps the room that its largest event took:
        # a peak of 200 MiB, against 99.
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
