"""Stands between a client and an emulator, and injects faults."""

import time
from collections.abc import Callable

import msgspec
import urllib3

from firestore_relay.emulator.loopback import Request, Response

CONTROL_PATH = "/__faults"
_NOT_FORWARDED = ("connection", "content-length", "transfer-encoding")


class Fault(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Says what the proxy does to a request."""

    path: str = ""  # The fault applies only to requests whose path contains this.
    delay: float = 0  # Seconds to wait first.
    status: int | None = None  # Answers this instead of forwarding.
    body: object = None  # JSON to answer with. The default is an error in Google's form.
    drop_reply: bool = False  # Forwards, then hangs up.


class FaultProxy:
    """Forwards the requests of `loopback.serve`. To inject a fault, set `rule` or PUT one to /__faults."""

    def __init__(self, upstream: str, *, keep_alive: bool = False) -> None:
        self.upstream = upstream
        self.rule: Callable[[Request], Fault | None] = lambda request: None
        # Most emulators close idle connections after seconds, and a request could meet one just then.
        headers = {} if keep_alive else {"Connection": "close"}
        self._pool = urllib3.PoolManager(maxsize=100, retries=False, headers=headers)

    def inject(self, fault: Fault | None) -> None:
        """Applies the fault to every request from now on. None ends that."""
        self.rule = lambda request: fault

    def __call__(self, request: Request) -> Response | None:
        """Forwards the request, unless a fault applies to it."""
        if request.path == CONTROL_PATH:
            return self._control(request)
        fault = self.rule(request)
        if fault is None or fault.path not in request.path:
            return self._forward(request)
        time.sleep(fault.delay)
        if fault.status:
            error = {"error": {"code": fault.status, "message": "An injected fault"}}
            return Response.of(fault.status, error if fault.body is None else fault.body)
        response = self._forward(request)
        return None if fault.drop_reply else response

    def _control(self, request: Request) -> Response:
        try:
            self.inject(None if request.method == "DELETE" else msgspec.json.decode(request.body, type=Fault))
        except msgspec.MsgspecError as error:
            return Response.of(400, {"error": str(error)})
        return Response.of(200, {})

    def _forward(self, request: Request) -> Response:
        # Host is passed on, so that the upload URLs that the emulator hands out lead back through us.
        headers = {
            name: value for name, value in request.headers.items() if name.lower() not in _NOT_FORWARDED
        }
        try:
            reply = self._pool.urlopen(
                request.method,
                self.upstream + request.path,
                body=request.body,
                headers={**headers, **self._pool.headers},
                redirect=False,
                decode_content=False,
            )
        except urllib3.exceptions.HTTPError as error:
            return Response.of(502, {"error": {"code": 502, "message": type(error).__name__}})
        kept = {name: value for name, value in reply.headers.items() if name.lower() not in _NOT_FORWARDED}
        return Response(reply.status, reply.data, kept)
