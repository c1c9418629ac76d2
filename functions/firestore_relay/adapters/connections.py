"""Makes a timeout bound a whole HTTP exchange, and tells a stale connection from an outage.

A socket's own timeout starts anew with each byte, so a reply that trickles in would never meet it: with
a total timeout of 0.5 s, urllib3 waited 4.8 s for 25 bytes that came 0.2 s apart. So one thread for the whole
process shuts the socket of an exchange whose time is up. urllib3 and requests hand no argument down to a
connection, which is why the exchanges are kept in this module, by thread.
"""

import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from http.client import HTTPConnection
from typing import Any, TypeVar

T = TypeVar("T")

_TICK = 0.1


class _Exchange:
    __slots__ = ("connection", "end", "overdue", "reused", "socket")

    def __init__(self, end: float) -> None:
        self.end = end
        self.connection: Watched | None = None
        self.socket: socket.socket | None = None
        self.reused = self.overdue = False


_exchanges: dict[int, _Exchange] = {}  # By thread.
# This holds when each host last closed a connection. Those that were idle then are not reused.
_hung_up: dict[str, float] = {}
_watching = threading.Lock()


def exchange(send: Callable[[float], T], timeout: float, *, repeatable: bool) -> T:
    """Calls `send` with the time that is left, and raises TimeoutError if it runs out.

    If the server hangs up on a connection that was idle, a `repeatable` request goes out once more, on a
    fresh one. Either way the caller's next request does not meet another of that age.
    """
    end, thread = time.monotonic() + timeout, threading.get_ident()
    outer = _exchanges.get(thread)  # A request may first fetch its token.
    current = _exchanges[thread] = _Exchange(min(end, outer.end) if outer else end)
    if _watching.acquire(blocking=False):
        threading.Thread(target=_watch, daemon=True).start()
    try:
        answer = send(timeout)
    except Exception:
        if current.overdue or time.monotonic() >= current.end:
            raise TimeoutError from None
        if not (current.connection and current.reused):
            raise
        _hung_up[current.connection.host] = time.monotonic()
        if not repeatable:
            raise
        return exchange(send, max(0.001, end - time.monotonic()), repeatable=False)
    finally:
        if outer:
            _exchanges[thread] = outer
        else:
            del _exchanges[thread]
    if current.overdue:  # A reply without a length looks complete when it is cut off.
        raise TimeoutError
    return answer


def _watch() -> None:
    while True:
        time.sleep(_TICK)
        for each in list(_exchanges.values()):
            if time.monotonic() > each.end and (
                sock := each.socket or getattr(each.connection, "sock", None)
            ):
                each.overdue = True
                with suppress(OSError, TypeError):
                    socket.socket.shutdown(sock, socket.SHUT_RDWR)  # This bypasses TLS, which is in use.


class Watched(HTTPConnection):
    """Registers with its thread's `exchange`, so that its socket is shut when the timeout has passed."""

    _answered_at = 0.0

    @property
    def is_recent(self) -> bool:
        """Says whether this connection got a reply after its host last hung up on an idle one."""
        return self._answered_at > _hung_up.get(self.host, 0)

    def request(self, *arguments: Any, **options: Any) -> None:
        if current := _exchanges.get(threading.get_ident()):
            current.connection, current.reused = self, bool(self._answered_at)
        super().request(*arguments, **options)

    def getresponse(self) -> Any:
        current = _exchanges.get(threading.get_ident())
        if current:
            current.socket = self.sock  # A reply that closes the connection takes the socket with it.
        response = super().getresponse()
        self._answered_at = time.monotonic() if self.sock else 0
        if current:
            current.reused = False
        return response

    def close(self) -> None:
        self._answered_at = 0
        super().close()
