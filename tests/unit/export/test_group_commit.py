"""Group commit, with a BigQuery that answers only when the test says so."""

import gc
import time
import weakref
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue

import pytest

from firestore_relay.adapters.insert_all import Encoded
from firestore_relay.core.deadline import Deadline
from firestore_relay.core.errors import RejectedError, ServiceError
from firestore_relay.export.group_commit import (
    LARGEST_SHARED,
    MAX_BYTES,
    MAX_ROWS,
    REQUEST_TIMEOUT,
    GroupCommit,
)

# A wait this long means a hang. Patience is longer still, so no test passes because a timer fired.
STUCK = 20
ENDLESS = 60


def unit(name, *, size=0, rows=1):
    return Encoded.of([{"insertId": str(name), "json": {"data": "x" * size}}] * rows)


class Call:
    def __init__(self, units, timeout):
        self.units, self.timeout, self.reply = units, timeout, Future()

    def accept(self):
        self.reply.set_result([None] * len(self.units))


class Scene:
    def __init__(self, pool, patience):
        self.pool = pool
        self.calls = SimpleQueue()
        self.group = GroupCommit(self._send, patience)

    def _send(self, units, timeout):
        self.calls.put(call := Call(list(units), timeout))
        return call.reply.result(STUCK)

    def insert(self, encoded, seconds=ENDLESS):
        return self.pool.submit(self.group.insert, encoded, Deadline(seconds))

    def next_call(self):
        return self.calls.get(timeout=STUCK)

    def busy(self):
        """Starts a request that is in flight."""
        self.insert(unit("first"))
        return self.next_call()

    def line_up(self, units, seconds=ENDLESS):
        """Inserts the units, in this order, behind the request in flight."""
        callers, deadline = [], Deadline(STUCK)
        for encoded in units:
            waiting = len(self.group._line)
            callers.append(self.insert(encoded, seconds))
            while len(self.group._line) == waiting:
                time.sleep(deadline.timeout(0.001))
        return callers


@pytest.fixture
def pool():
    with ThreadPoolExecutor(81) as pool:
        yield pool


@pytest.fixture
def scene(pool):
    return Scene(pool, ENDLESS)


def errors(callers):
    return [caller.exception(STUCK) for caller in callers]


def test_a_lone_row_is_sent_at_once(scene):
    for name in "ab":
        caller = scene.insert(unit(name))
        call = scene.next_call()
        call.accept()

        assert call.units == [unit(name)]
        assert errors([caller]) == [None]


def test_rows_that_arrive_during_a_request_share_the_next(scene):
    first, units = scene.busy(), [unit(number) for number in range(79)]
    callers = scene.line_up(units)
    first.accept()
    shared = scene.next_call()
    shared.accept()

    assert shared.units == units
    assert errors(callers) == [None] * 79
    assert scene.calls.empty()


def test_a_caller_waits_for_the_request_that_holds_its_own_row(scene):
    first = scene.busy()
    callers = scene.line_up([unit("a"), unit("b")])
    first.accept()
    shared = scene.next_call()
    assert not any(caller.done() for caller in callers)

    shared.reply.set_result([ServiceError("down"), ServiceError("down")])
    assert [str(error) for error in errors(callers)] == ["down", "down"]


def test_each_caller_gets_the_outcome_of_its_own_row(scene):
    first = scene.busy()
    callers = scene.line_up(map(unit, "abc"))
    first.accept()
    outcomes = [ServiceError("stopped"), RejectedError("invalid"), None]
    scene.next_call().reply.set_result(outcomes)

    assert errors(callers) == outcomes


def test_a_crash_while_sending_fails_the_batch_and_frees_the_line(scene):
    first = scene.busy()
    callers = scene.line_up(map(unit, "ab"))
    first.accept()
    doomed = scene.next_call()
    later = scene.line_up([unit("c")])
    doomed.reply.set_exception(KeyError("a secret"))
    scene.next_call().accept()

    assert [repr(error) for error in errors(callers)] == ["ServiceError('KeyError')"] * 2
    assert errors(later) == [None]


def test_a_request_holds_a_limited_number_of_rows_and_never_splits_an_event(scene):
    first, rows = scene.busy(), MAX_ROWS // 2
    callers = scene.line_up(unit(name, rows=rows) for name in "abcde")
    first.accept()
    sent = []
    for _ in range(3):
        call = scene.next_call()
        sent.append([encoded.rows for encoded in call.units])
        call.accept()

    assert sent == [[rows, rows], [rows, rows], [rows]]
    assert errors(callers) == [None] * 5


def test_a_full_request_goes_out_beside_the_one_in_flight(scene):
    first, size = scene.busy(), MAX_BYTES // 25
    callers = scene.line_up(unit(name, size=size) for name in range(24))
    callers.append(scene.insert(unit("e", size=size)))
    full = scene.next_call()
    full.accept()
    first.accept()
    rest = scene.next_call()
    rest.accept()

    assert (len(full.units), len(rest.units)) == (24, 1)
    assert sum(len(encoded.request) for encoded in full.units) <= MAX_BYTES
    assert errors(callers) == [None] * 25


def test_a_small_row_does_not_wait_for_a_large_ones_request(scene):
    scene.insert(unit("large", size=LARGEST_SHARED))
    slow = scene.next_call()
    caller = scene.insert(unit("small"))
    scene.next_call().accept()

    assert errors([caller]) == [None]
    slow.accept()


def test_a_large_row_goes_alone_and_at_once(scene):
    first, large = scene.busy(), unit("large", size=LARGEST_SHARED)
    caller = scene.insert(large)
    call = scene.next_call()
    call.accept()

    assert call.units == [large]
    assert errors([caller]) == [None]
    first.accept()


def test_a_hanging_request_does_not_hold_up_later_rows(pool):
    scene = Scene(pool, patience=0.01)
    hanging = scene.busy()
    caller = scene.insert(unit("a"))
    scene.next_call().accept()

    assert errors([caller]) == [None]
    hanging.accept()


def test_a_caller_whose_time_runs_out_in_anothers_request_fails(pool):
    scene = Scene(pool, patience=1)
    first = scene.busy()
    scene.line_up([unit("leader")])
    (follower,) = scene.line_up([unit("follower")], seconds=0)
    first.accept()
    shared = scene.next_call()

    assert isinstance(follower.exception(STUCK), ServiceError)
    shared.accept()


def test_a_request_gets_no_more_time_than_its_sender_has(scene):
    timeouts = []
    for seconds in (ENDLESS, REQUEST_TIMEOUT / 2):
        scene.insert(unit("a"), seconds)
        call = scene.next_call()
        timeouts.append(call.timeout)
        call.accept()

    assert timeouts[0] == REQUEST_TIMEOUT
    assert timeouts[1] <= REQUEST_TIMEOUT / 2


@pytest.mark.parametrize("method", ["insert", "insert_alone"])
def test_a_failure_frees_the_event_without_the_collector(method):
    group = GroupCommit(lambda units, timeout: [ServiceError("down")])

    def handle():
        event = Future()  # Any object that can be watched.
        try:
            getattr(group, method)(unit("a"), Deadline(ENDLESS))
        except ServiceError:
            return weakref.ref(event)

    gc.disable()
    try:
        assert handle()() is None
    finally:
        gc.enable()


def test_under_contention_every_row_is_sent_once_and_gets_its_own_outcome(pool):
    units, sent = [unit(number) for number in range(3000)], []
    bad = set(units[::7])

    def send(batch, timeout):
        sent.extend(batch)
        time.sleep(0.001)
        return [RejectedError(encoded.request.decode()) if encoded in bad else None for encoded in batch]

    group = GroupCommit(send, ENDLESS)
    outcomes = errors([pool.submit(group.insert, encoded, Deadline(ENDLESS)) for encoded in units])

    assert sorted(sent) == sorted(units)
    assert [error and str(error) for error in outcomes] == [
        encoded.request.decode() if encoded in bad else None for encoded in units
    ]
