"""Events that share an insertAll request keep every promise of the failure model."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from firestore_relay.core.deadline import Deadline
from firestore_relay.core.errors import RelayError
from firestore_relay.emulator.loopback import Response
from firestore_relay.export import group_commit
from tests.support import events
from tests.support.stand_ins import Sink

# A wait this long means a hang. Patience is longer still, so no test passes because a timer fired.
STUCK = 20
ENDLESS = 60
BIGQUERY_MAX_BYTES = 10_000_000


class StrictSink(Sink):
    """Answers only while `open` is set. As in BigQuery, one bad row stops the rest of its request."""

    def __init__(self):
        super().__init__()
        self.open = threading.Event()
        self.open.set()
        self.outage = False
        self.holding = threading.Event()

    def behave(self, request):
        gate = self.open
        self.holding.set()
        gate.wait(STUCK)
        names = _names(request)
        if self.outage:
            return Response.of(503, {})
        if "bad" not in names:
            return super().behave(request)
        errors = [
            {"index": index, "errors": [{"reason": "invalid" if name == "bad" else "stopped"}]}
            for index, name in enumerate(names)
        ]
        return Response.of(200, {"insertErrors": errors[::-1]})

    @property
    def batches(self):
        return [_names(request) for request in self.requests]

    @property
    def accepted(self):
        return sorted(row["event_id"] for row in self.rows)


def _names(request):
    return [entry["insertId"] for entry in request.json()["rows"]]


def _until(condition):
    deadline = Deadline(STUCK)
    while not condition():
        time.sleep(deadline.timeout(0.001))


class Instance:
    def __init__(self, trigger, group, sink, pool):
        self._trigger, self._group, self._sink, self._pool = trigger, group, sink, pool

    def handle(self, name, text=""):
        event = events.write(f"posts/{name}", None, {"text": text}, event_id=name).event
        return self._pool.submit(self._trigger.handle, event)

    def gather(self, names):
        """Lines the events up behind the request of an event named "first", which the sink is holding."""
        self._sink.open.clear()
        handlers = [self.handle("first")]
        _until(self._sink.holding.is_set)
        for name in names:
            handlers.append(self.handle(name))
            _until(lambda: len(self._group._line) == len(handlers) - 1)
        return handlers


@pytest.fixture
def sink(serve):
    return serve(StrictSink(), "BIGQUERY_EMULATOR_HOST")


@pytest.fixture
def start(configure, sink, queue, monkeypatch):
    groups = []

    class Patient(group_commit.GroupCommit):
        def __init__(self, send):
            super().__init__(send, ENDLESS)
            groups.append(self)

    monkeypatch.setattr(group_commit, "GroupCommit", Patient)
    with ThreadPoolExecutor(80) as pool:

        def start(**params):
            trigger = configure(COLLECTION_PATH="posts", **params).export_trigger("default")
            return Instance(trigger, groups[-1], sink, pool)

        yield start
        sink.open.set()


def errors(handlers):
    """Returns each event's outcome, where None stands for an acknowledged event."""
    return [handler.exception(STUCK) for handler in handlers]


def queued(queue):
    return sorted(task["event_id"] for task in queue.tasks)


def test_a_lone_event_is_inserted_without_waiting_for_company(start, sink):
    instance = start()
    for name in "abc":
        assert errors([instance.handle(name)]) == [None]

    assert sink.batches == [["a"], ["b"], ["c"]]


def test_eighty_events_take_two_requests_and_none_is_acknowledged_early(start, sink, queue):
    names = [f"e{number:02}" for number in range(79)]
    handlers = start().gather(names)
    first, sink.open = sink.open, threading.Event()
    first.set()
    _until(lambda: len(sink.requests) == 2)

    assert errors(handlers[:1]) == [None]
    assert not any(handler.done() for handler in handlers[1:])

    sink.open.set()
    assert errors(handlers) == [None] * 80
    assert sink.batches == [["first"], names]
    assert sink.accepted == [*names, "first"]
    assert not queue.requests


def test_a_bad_row_fails_alone_and_the_rows_that_it_stopped_are_resent(start, sink, queue):
    handlers = start().gather(["a", "bad", "b", "c"])
    sink.open.set()

    assert errors(handlers) == [None] * 5
    assert sink.batches[1] == ["a", "bad", "b", "c"]
    assert sorted(sink.batches[2:]) == [["a"], ["b"], ["c"]]
    assert sink.accepted == ["a", "b", "c", "first"]
    assert queued(queue) == ["bad"]


def test_only_the_bad_row_is_backed_up_and_parked(db, start, sink, queue):
    handlers = start(BACKUP_COLLECTION="backups", PARK_PERMANENT_FAILURES="on").gather(["a", "bad", "b"])
    sink.open.set()

    assert errors(handlers) == [None] * 4
    assert sink.accepted == ["a", "b", "first"]
    assert [backup.id for backup in db.collection("backups").stream()] == ["bad"]
    assert not queue.requests


@pytest.mark.parametrize(
    "reply",
    [
        pytest.param(None, id="hang-up"),
        pytest.param(Response.of(503, {}), id="unavailable"),
        pytest.param(Response.of(413, {}), id="too large"),
        pytest.param(Response(200, b"<html>"), id="not JSON"),
        pytest.param(Response.of(200, {"insertErrors": [{"index": 9}]}), id="error of no row"),
    ],
)
def test_the_rows_of_a_failed_request_are_resent_one_by_one(start, sink, queue, reply):
    handlers = start().gather("abc")
    sink.script.append(reply)
    sink.open.set()

    assert errors(handlers) == [None] * 4
    assert sorted(sink.batches[2:]) == [["a"], ["b"], ["c"]]
    assert sink.accepted == ["a", "b", "c", "first"]
    assert not queue.requests


def test_in_an_outage_each_row_is_tried_twice_and_then_queued(start, sink, queue):
    handlers = start().gather("abc")
    sink.outage = True
    sink.open.set()

    assert errors(handlers) == [None] * 4
    assert sorted(name for batch in sink.batches for name in batch) == sorted(["a", "b", "c", "first"] * 2)
    assert queued(queue) == ["a", "b", "c", "first"]


def test_a_row_that_is_neither_accepted_nor_queued_fails_its_own_event_only(start, sink, queue):
    queue.script.append(Response.of(403, {}))
    handlers = start(MAX_ENQUEUE_ATTEMPTS="1").gather(["a", "bad", "b"])
    sink.open.set()

    assert [type(error) for error in errors(handlers)] == [type(None), type(None), RelayError, type(None)]
    assert sink.accepted == ["a", "b", "first"]


def test_the_rows_of_a_transformed_event_share_its_outcome(start, sink, queue, serve):
    def double(request):
        (entry,) = request.json()["data"]
        extra = "bad" if entry["insertId"] == "b" else f"{entry['insertId']}-extra"
        return Response.of(200, {"data": [entry, entry | {"insertId": extra}]})

    handlers = start(TRANSFORM_FUNCTION=serve(double).url).gather("abc")
    sink.open.set()

    assert errors(handlers) == [None] * 4
    assert sink.batches[1] == ["a", "a-extra", "b", "bad", "c", "c-extra"]
    assert sink.accepted == ["a", "a", "c", "c", "first", "first"]
    assert queued(queue) == ["b"]


def test_requests_stay_under_bigquerys_size_limit(start, sink):
    instance, names, text = start(), [f"e{number:02}" for number in range(79)], "x" * 90_000
    handlers = instance.gather([])
    handlers += [instance.handle(name, text) for name in names]
    _until(lambda: sum(len(request.body) for request in sink.requests) > 2 * group_commit.MAX_BYTES)
    sink.open.set()

    assert errors(handlers) == [None] * 80
    assert sink.accepted == [*names, "first"]
    assert max(map(len, sink.batches)) > 1
    assert max(len(request.body) for request in sink.requests) <= group_commit.MAX_BYTES < BIGQUERY_MAX_BYTES
