import gc
import queue
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import flask
import pytest

from firestore_relay.changelog.rows import EventRows
from firestore_relay.core.budget import BUDGET
from firestore_relay.core.errors import OverloadedError
from firestore_relay.export.admission import RowAdmission
from firestore_relay.runtime.memory import admitting


def test_past_the_limit_and_the_reserve_a_large_request_is_turned_away_unread_and_a_small_one_served(logs):
    app, inside, release = flask.Flask("test"), threading.Semaphore(0), threading.Event()

    @app.post("/<how>")
    def handle(how):
        if how == "slowly":
            inside.release()
            release.wait(20)
        return "OK"

    app.wsgi_app = admitting(app.wsgi_app, BUDGET._replace(admission=0.3))

    def post(how, size):
        return app.test_client().post(f"/{how}", data=bytes(size)).status_code

    with ThreadPoolExecutor() as pool:
        held = []
        for size in (48 << 20, 8 << 20):
            held.append(pool.submit(post, "slowly", size))
            assert inside.acquire(timeout=20)
        during = [post("quickly", size) for size in (1 << 20, 1000)]
        release.set()

    assert ([each.result() for each in held], during, post("quickly", 1 << 20)) == (
        [200] * 2,
        [500, 200],
        200,
    )
    assert len(logs("Turned a request away")) == 1


def test_a_row_is_weighed_once_it_is_built_and_its_room_is_given_back():
    admission = RowAdmission(BUDGET._replace(admission=1.5))

    def build():
        return EventRows("e", "t", "n", [{"insertId": "e", "json": {"data": "\x01" * 10_000_000}}], False)

    def admit():
        """Each event is a request of its own, and so has a thread of its own."""
        with admission.admit(build) as admitted:
            entered.put(admitted.is_late)
            release.wait(20)

    entered, release = queue.SimpleQueue(), threading.Event()
    with ThreadPoolExecutor() as pool:
        pool.submit(admit)
        entered.get(timeout=20)
        pool.submit(admit)
        assert entered.get(timeout=20) is True
        with pytest.raises(OverloadedError):
            admit()
        release.set()
    with admission.admit(build) as admitted:
        assert admitted.event_rows == build()


def test_threads_switch_sooner_and_the_collector_rests_only_while_a_large_row_is_built():
    usual, during = sys.getswitchinterval(), []

    def build():
        during.append((sys.getswitchinterval() < usual / 10, gc.isenabled()))
        raise ValueError

    with pytest.raises(ValueError), RowAdmission().admit(build):
        pass

    assert during == [(True, False)]
    assert (sys.getswitchinterval(), gc.isenabled()) == (usual, True)
