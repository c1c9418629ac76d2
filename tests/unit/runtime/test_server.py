"""The threads that serve an instance's requests."""

import os
import socket
import threading
import time
from contextlib import closing
from http.client import HTTPConnection

import pytest
from gunicorn import config, glogging
from gunicorn.workers.gthread import TConn

from firestore_relay.runtime import server

THREADS = 20


def configured(threads, monkeypatch):
    """gunicorn's settings, as functions-framework makes them once it has loaded main.py."""
    monkeypatch.setattr(config.WorkerClass, "default", "sync")
    monkeypatch.setattr(config.ControlSocketDisable, "default", False)
    server.configure(threads)
    settings = config.Config()
    settings.set("threads", threads)
    return settings


def echo(environ, respond):
    body = environ["wsgi.input"].read()
    respond("200 OK", [("Content-Length", str(len(body)))])
    return [body]


@pytest.fixture
def worker(monkeypatch):
    settings = configured(THREADS, monkeypatch)
    worker = settings.worker_class(1, os.getpid(), [], None, 30, settings, glogging.Logger(settings))
    worker.wsgi = echo
    with closing(worker.tmp):
        yield worker


@pytest.fixture
def pool(worker):
    with worker.get_thread_pool() as pool:
        yield pool


@pytest.fixture
def served(worker, pool):
    """A client, and what becomes of its connection in one thread. No main thread would pass it on."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        client = HTTPConnection(*listener.getsockname(), timeout=20)
        client.connect()
        accepted, peer = listener.accept()
        with accepted, closing(client):
            yield (
                client,
                pool.submit(worker.handle, TConn(worker.cfg, accepted, peer, listener.getsockname())),
            )


def answer(client, body):
    client.request("POST", "/", body)
    return client.getresponse().read()


def test_requests_that_follow_one_another_stay_with_their_thread(served, monkeypatch):
    monkeypatch.setattr(server, "_LINGER_MS", 60_000)
    client, kept_alive = served

    assert [answer(client, body) for body in (b"a", b"b", b"c")] == [b"a", b"b", b"c"]

    client.close()
    assert kept_alive.result(20) is False


def test_an_idle_connection_gives_its_thread_back_and_stays_open(served):
    client, kept_alive = served

    assert answer(client, b"a") == b"a"
    assert kept_alive.result(20) is True


def test_no_connection_keeps_a_thread_that_another_may_need(served, worker, monkeypatch):
    monkeypatch.setattr(server, "_LINGER_MS", 60_000)
    client, kept_alive = served
    worker.nr_conns = THREADS + 1

    assert answer(client, b"a") == b"a"
    assert kept_alive.result(20) is True


def test_after_a_burst_single_requests_stay_on_a_few_threads(pool):
    everyone = threading.Barrier(THREADS, timeout=20)
    assert sorted(pool.map(lambda _: everyone.wait(), range(THREADS))) == list(range(THREADS))

    used = []
    for _ in range(2 * THREADS):
        time.sleep(0.002)
        used.append(pool.submit(threading.get_ident).result(20))

    assert len(set(used[THREADS:])) <= THREADS / 2


def test_requests_beyond_the_threads_wait_in_order(pool):
    turns, order = threading.Semaphore(0), []
    for _ in range(THREADS):
        pool.submit(turns.acquire, timeout=20)
    waiting = [pool.submit(order.append, number) for number in range(100)]

    turns.release()
    waiting[-1].result(20)
    turns.release(THREADS)

    assert order == list(range(100))


def test_one_thread_keeps_the_worker_that_closes_each_connection(monkeypatch):
    settings = configured(1, monkeypatch)

    assert (settings.worker_class.__name__, settings.control_socket_disable) == ("SyncWorker", True)
