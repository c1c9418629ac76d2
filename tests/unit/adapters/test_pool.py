"""What our own HTTP client does with its connections, with and without TLS."""

import socket
import ssl
import threading
from contextlib import ExitStack, suppress

import pytest

from firestore_relay.adapters import pool
from firestore_relay.adapters.endpoints import Endpoint
from firestore_relay.adapters.http import JsonHttp
from firestore_relay.core.errors import ServiceError, SettingsError
from firestore_relay.emulator import loopback
from firestore_relay.emulator.ports import HOST
from tests.support.stand_ins import StandIn
from tests.support.tls import key_and_certificate

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}"
both_schemes = pytest.mark.parametrize("scheme", ["http", "https"])


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    path = tmp_path_factory.mktemp("tls") / "server.pem"
    path.write_bytes(b"".join(key_and_certificate()))
    return path


@pytest.fixture
def listen(certificate, monkeypatch):
    """Opens a port, and returns its socket and URL. Clients trust its certificate."""
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    monkeypatch.setattr(pool, "_tls_context", pool._tls_context.__wrapped__)
    for variable in ("https_proxy", "HTTPS_PROXY", "no_proxy", "NO_PROXY"):
        monkeypatch.delenv(variable, raising=False)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    with ExitStack() as stack:

        def start(scheme):
            listener = socket.create_server((HOST, 0))
            if scheme == "https":
                listener = context.wrap_socket(listener, server_side=True)
            return stack.enter_context(listener), f"{scheme}://{HOST}:{listener.getsockname()[1]}"

        yield start


def client(url):
    return JsonHttp(Endpoint("It", url, google=False))


def answer_once(listener, reply, hang_up=None):
    """Answers the next connection's first bytes in the background, and then closes it."""

    def talk():
        with listener.accept()[0] as connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection.recv(65536)
            connection.sendall(reply)
            if hang_up:
                hang_up(connection)

    (thread := threading.Thread(target=talk, daemon=True)).start()
    return thread


@both_schemes
def test_requests_that_follow_one_another_share_a_connection(scheme, listen):
    def answer(request):
        threads.append(threading.current_thread())  # The server has one for each connection.
        return loopback.Response.of(200, len(request.body))

    threads, (listener, url) = [], listen(scheme)
    with loopback.serve(answer, listener):
        api = client(url)
        sizes = [api.request("POST", "/", b"x" * size, 10).body for size in (1, 3_000_000, 0)]

    assert (sizes, len(set(threads))) == ([1, 3_000_000, 0], 1)


@both_schemes
@pytest.mark.parametrize("last_words", [b"", b"HTTP/1.1 408 Request Timeout\r\n\r\n"])
def test_a_connection_that_was_closed_while_idle_costs_no_attempt(scheme, last_words, listen):
    def hang_up(connection):
        assert answered.wait(10)
        connection.sendall(last_words)

    answered, (listener, url) = threading.Event(), listen(scheme)
    api, first = client(url), answer_once(listener, OK, hang_up)
    api.call("GET", "/", None, 10)
    answered.set()
    first.join()
    answer_once(listener, OK)

    assert api.request("GET", "/", None, 10, repeatable=False) == (200, {})


@both_schemes
def test_a_refusal_is_heard_although_the_body_could_not_be_sent(scheme, listen):
    listener, url = listen(scheme)
    answer_once(listener, b"HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n")

    assert client(url).request("POST", "/", bytes(30_000_000), 10).status == 413


@pytest.mark.parametrize(
    "reply",
    [
        b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{}",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n",
        b"SSH-2.0\r\n",
    ],
)
def test_a_reply_that_is_cut_off_or_no_http_is_no_answer(reply, listen):
    listener, url = listen("http")
    answer_once(listener, reply)

    with pytest.raises(ServiceError, match="It did not answer"):
        client(url).request("GET", "/", None, 10)


def test_a_reply_that_comes_too_late_is_not_taken_for_the_next(serve):
    def answer(request):
        if request.path == "/slow":
            asked_again.wait(10)
        asked_again.set()
        return loopback.Response.of(200, request.path)

    asked_again, api = threading.Event(), client(serve(answer).url)
    with pytest.raises(ServiceError, match="TimeoutError"):
        api.call("GET", "/slow", None, 0.1)

    assert api.call("GET", "/quick", None, 10) == "/quick"


@pytest.mark.parametrize(("host", "is_trusted"), [("localhost", True), (HOST, False)])
def test_a_certificate_must_be_trusted_and_name_the_host(host, is_trusted, listen, monkeypatch):
    server, (listener, url) = StandIn(), listen("https")
    if not is_trusted:
        monkeypatch.delenv("SSL_CERT_FILE")

    with loopback.serve(server, listener), pytest.raises(ServiceError, match="SSLCertVerificationError"):
        client(url.replace(HOST, host)).call("GET", "/", None, 10)

    assert not server.requests


def test_a_proxy_carries_tls_to_the_host_and_keeps_its_login(listen, monkeypatch):
    def copy(source, target):
        with suppress(OSError):
            while data := source.recv(65536):
                target.sendall(data)

    def tunnel(near):
        with socket.create_connection(listener.getsockname()) as far:
            threading.Thread(target=copy, args=[far, near], daemon=True).start()
            copy(near, far)

    server, (listener, url), (proxy, proxy_url) = StandIn(), listen("https"), listen("http")
    monkeypatch.setenv("HTTPS_PROXY", proxy_url.replace("http://", "ann:secret@"))
    tunnelling = answer_once(proxy, b"HTTP/1.1 200 Connection established\r\n\r\n", tunnel)

    with loopback.serve(server, listener):
        api = client(url)
        for _ in range(2):
            api.call("GET", "/", None, 10)
        del api
        tunnelling.join(10)

    heard = [(each.headers["Host"], each.headers["Proxy-Authorization"]) for each in server.requests]
    assert (heard, tunnelling.is_alive()) == ([(url.removeprefix("https://"), None)] * 2, False)


@pytest.mark.parametrize(
    "proxy", ["https://ann:secret@localhost:1", "socks5://localhost:1", "localhost:secret", "http://"]
)
def test_a_proxy_that_cannot_be_used_is_refused_without_showing_its_login(proxy, listen, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", proxy)

    with pytest.raises(SettingsError, match="HTTPS_PROXY must have the form") as refusal:
        client(listen("https")[1])

    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("prefix", "path", "sent"),
    [
        ("", "", "/"),
        ("?key=a%20b&c=d", "", "/?key=a%20b&c=d"),
        ("/v1", "/databases/(default):get", "/v1/databases/(default):get"),
        ("", "/tables/é #\r\nX", "/tables/%C3%A9%20%23%0D%0AX"),
    ],
)
def test_a_path_stays_text(prefix, path, sent, serve):
    server = serve(StandIn())

    client(server.url + prefix).call("GET", path, None, 10)

    assert server.requests[0].path == sent


def test_a_name_that_no_host_can_have_is_no_answer():
    with pytest.raises(ServiceError, match="It did not answer"):
        client("http://a..localhost").call("GET", "/", None, 10)


def test_a_python_without_certificates_still_trusts_googles(monkeypatch, tmp_path):
    for variable in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.setenv(variable, str(tmp_path / "absent"))

    trusted = pool._tls_context.__wrapped__().get_ca_certs()

    assert any("GTS Root R1" in str(certificate["subject"]) for certificate in trusted)
