"""Deadlines, stale connections, proxies and ID tokens, against servers that misbehave on the socket."""

import socketserver
import threading
import time
from contextlib import suppress
from functools import partial

import pytest

from firestore_relay.adapters import endpoints, identity
from firestore_relay.adapters.auth import Auth
from firestore_relay.adapters.bigquery import BigQuery
from firestore_relay.adapters.http import JsonHttp
from firestore_relay.adapters.tasks import TaskQueue
from firestore_relay.core.deadline import Deadline
from firestore_relay.core.errors import ServiceError
from firestore_relay.emulator.loopback import Response
from firestore_relay.settings.model import TableName
from tests.support.stand_ins import StandIn

TIMEOUT = 0.3
CALLS = {
    "ours": lambda at: partial(JsonHttp(at).call, "POST", "/", {}, TIMEOUT),
    "Auth": lambda at: partial(Auth(at, "demo-x", TIMEOUT).account, "ann"),
    "Tasks": lambda at: partial(TaskQueue(at, "demo-x", "us-central1", "f", TIMEOUT).enqueue, {}),
}


@pytest.fixture
def connect(monkeypatch):
    def to(name, url):
        for service in (endpoints.AUTH, endpoints.TASKS):
            monkeypatch.setenv(service.variable, url.removeprefix("http://"))
        return CALLS[name](endpoints.Endpoint("It", url, google=False))

    return to


@pytest.fixture
def raw():
    """Serves `raw.talk(socket)`."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError):
                server.talk(self.request)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize(
    "start",
    [
        b"HTTP/1.1 200 OK\r\nX: ",
        b"HTTP/1.1 200 OK\r\nContent-Length: 999\r\n\r\n",
        b"HTTP/1.0 200 OK\r\n\r\n{}",
    ],
    ids=["headers", "body", "body without a length"],
)
def test_a_reply_that_trickles_in_meets_the_timeout(name, start, raw, connect):
    def trickle(sock):
        sock.recv(65536)
        sock.sendall(start)
        for _ in range(100):
            time.sleep(0.05)
            sock.sendall(b" ")

    raw.talk, call = trickle, connect(name, raw.url)
    began = time.monotonic()

    with pytest.raises(ServiceError, match=r"TimeoutError|DEADLINE_EXCEEDED"):
        call()

    assert time.monotonic() - began < 3


@pytest.mark.parametrize("name", ["ours", "Auth"])
def test_a_hang_up_is_retried_once_and_only_on_a_connection_that_was_idle(name, serve, connect):
    server = serve(StandIn())
    server.behave = lambda request: Response.of(200, {"users": [{"localId": "ann"}]})
    call = connect(name, server.url)
    call()

    server.script.append(None)
    call()
    assert len(server.requests) == 3

    server.script.extend([None] * 3)
    for requests in (5, 6):
        with pytest.raises(ServiceError):
            call()
        assert len(server.requests) == requests


def test_after_one_stale_connection_the_other_idle_ones_are_not_tried(serve):
    both, seen = threading.Barrier(2, timeout=10), []

    def answer_only_new_connections(request):
        if threading.current_thread() in seen:  # The server has a thread for each connection.
            return None
        seen.append(threading.current_thread())
        if len(seen) <= 2:
            both.wait()
        return Response.of(200, {})

    client = JsonHttp(endpoints.Endpoint("It", serve(answer_only_new_connections).url, google=False))
    other = threading.Thread(target=client.call, args=["GET", "/", None, 10])
    other.start()
    client.call("GET", "/", None, 10)
    other.join()

    with pytest.raises(ServiceError):
        client.request("GET", "/", None, 10, repeatable=False)
    assert client.request("GET", "/", None, 10, repeatable=False).ok


@pytest.mark.parametrize("name", ["ours", "BigQuery"])
@pytest.mark.parametrize(("no_proxy", "tunnels"), [("", 1), ("localhost", 0)])
def test_https_goes_through_the_proxy_of_the_environment(name, no_proxy, tunnels, raw, monkeypatch):
    heard = []
    raw.talk = lambda sock: heard.append(sock.recv(65536))
    port = raw.server_address[1]
    for key, value in {"https_proxy": f"http://ann:p%40ss@127.0.0.1:{port}", "no_proxy": no_proxy}.items():
        monkeypatch.delenv(key, raising=False)
        monkeypatch.setenv(key.upper(), value)
    at = endpoints.Endpoint("It", f"https://localhost:{port}", google=False)
    calls = {
        "ours": lambda: JsonHttp(at).call("GET", "/", None, 5),
        "BigQuery": lambda: BigQuery.connect(at, "demo-x").within(Deadline(5)).table(TableName(*"abc")),
    }

    with pytest.raises(ServiceError):
        calls[name]()

    connects = [words for words in heard if words.startswith(f"CONNECT localhost:{port} ".encode())]
    assert [b"Basic YW5uOnBAc3M=" in words for words in connects] == [True] * tunnels


@pytest.mark.parametrize(
    ("url", "audience"),
    [
        ("https://t-abc-uc.a.run.app/x?k=1", "https://t-abc-uc.a.run.app"),
        (
            "https://us-central1-demo-x.cloudfunctions.net/t/x",
            "https://us-central1-demo-x.cloudfunctions.net/t",
        ),
        ("http://t-abc-uc.a.run.app", None),
        ("https://t.run.app.example.com", None),
    ],
)
def test_only_googles_hosts_get_an_id_token(url, audience):
    assert endpoints.locate_transform(url, allow_real=True).audience == audience


def test_the_id_token_leaves_the_authorization_header_to_a_callable_function(serve, monkeypatch, tmp_path):
    issuer, transform = serve(StandIn()), serve(StandIn())
    issuer.behave = lambda request: Response.of(
        200, {"access_token": "a", "id_token": "id", "expires_in": 3600}
    )
    login = identity.credentials.Credentials(
        None, refresh_token="r", token_uri=issuer.url, client_id="c", client_secret="s"
    )
    monkeypatch.setattr(identity, "id_token_credentials", lambda audience: identity._LoginCredentials(login))
    client = JsonHttp(endpoints.Endpoint("It", transform.url, google=False, audience="https://t.run.app"))

    for _ in range(2):
        client.call("POST", "", {}, 5)

    headers = transform.requests[1].headers
    assert (headers["X-Serverless-Authorization"], headers["Authorization"]) == ("Bearer id", None)
    assert len(issuer.requests) == 1
