"""Serves HTTP on loopback with a function, and calls the emulators there."""

import json
import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple

import urllib3

from firestore_relay.core.errors import RelayError
from firestore_relay.emulator.ports import HOST


class Request(NamedTuple):
    """Holds an HTTP request with its whole body."""

    method: str
    path: str
    headers: Message
    body: bytes

    def json(self) -> Any:
        """Returns the parsed body."""
        return json.loads(self.body)


class Response(NamedTuple):
    """Holds the answer to an HTTP request."""

    status: int
    body: bytes = b""
    headers: Mapping[str, str] = {}

    @classmethod
    def of(cls, status: int, content: object) -> "Response":
        """Returns a response with a JSON body."""
        return cls(status, json.dumps(content).encode(), {"Content-Type": "application/json"})


# An answer of None closes the connection.
Answer = Callable[[Request], Response | None]


class _Server(ThreadingHTTPServer):
    answer: Answer
    is_closed = False

    def accept_until_closed(self) -> None:
        """Does what `serve_forever` does, which would have to poll to learn that it should stop."""
        while not self.is_closed:
            self.handle_request()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def handle(self) -> None:
        with suppress(ConnectionError):  # A client that times out or is killed hangs up.
            super().handle()

    def respond(self) -> None:
        length = int(self.headers.get("Content-Length", 0))
        request = Request(self.command, self.path, self.headers, self.rfile.read(length))
        response = self.server.answer(request) if len(request.body) == length else None
        if response is None:
            self.close_connection = True
            return
        self.send_response_only(response.status)
        for name, value in {**response.headers, "Content-Length": str(len(response.body))}.items():
            self.send_header(name, value)
        if self.close_connection:  # Otherwise the client may send its next request into the closing socket.
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(response.body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = respond  # noqa: N815


@contextmanager
def serve(answer: Answer, port: int | socket.socket = 0) -> Iterator[str]:
    """Serves in the background, on a port or on a socket that listens already, and yields the URL."""
    listener = socket.create_server((HOST, port), backlog=512) if isinstance(port, int) else port
    with _Server(listener.getsockname(), _Handler, bind_and_activate=False) as server:
        server.socket.close()
        server.socket, server.answer = listener, answer
        accepting = threading.Thread(target=server.accept_until_closed, daemon=True)
        accepting.start()
        try:
            yield f"http://{HOST}:{listener.getsockname()[1]}"
        finally:
            server.is_closed = True
            socket.create_connection(listener.getsockname()).close()  # This wakes the thread.
            accepting.join()


def call(method: str, url: str, body: Any = None, timeout: float = 60) -> bytes:
    """Sends a request to an emulator, as its owner, and returns the body of the reply."""
    headers = {"Authorization": "Bearer owner", "Connection": "close"}
    try:
        reply = urllib3.request(method, url, json=body, headers=headers, timeout=timeout, retries=False)
    except urllib3.exceptions.HTTPError as error:
        raise RelayError(
            f"{url} did not answer ({type(error).__name__}). Are the emulators still running?"
        ) from None
    if reply.status >= 400:
        raise RelayError(f"{url} answered HTTP {reply.status}: {reply.data.decode(errors='replace')[:3000]}")
    return reply.data
