"""The Firestore adapter, against the emulator."""

import os
import random
import time
from datetime import UTC, datetime

import grpc
import pytest

from firestore_relay.adapters.firestore import client
from firestore_relay.adapters.firestore.names import name_order
from firestore_relay.adapters.firestore.requests import (
    DELETE_FIELD,
    SERVER_TIME,
    ArrayRemove,
    ArrayUnion,
    Filter,
    Increment,
    Order,
    Write,
)
from firestore_relay.core.errors import MissingError, ServiceError, TooLargeError
from firestore_relay.settings.paths import CollectionPattern
from tests.support.emulators import firestore_client
from tests.support.grpc_proxy import firestore_proxy

parse = CollectionPattern.parse
ROUTING_HEADERS = ("x-goog-request-params", "google-cloud-resource-prefix")
END = "\U0010ffff"


@pytest.fixture
def firestore(db, configure):
    return configure().firestore("(default)")


def paths(scan):
    return [document.name.split("/", 5)[5] for document, _ in scan]


def test_a_range_is_read_in_steps_and_namesakes_count_as_reads(firestore):
    ours = [f"users/u{n:02}/posts/p" for n in range(30)]
    namesakes = [f"users/u{n:02}/drafts/d/posts/p" for n in range(30)]
    firestore.commit(Write(path, {}) for path in [*ours, *namesakes, "other/o/posts/p"])
    pattern, after, found, reads = parse("users/{uid}/posts"), ours[2], [], []

    assert firestore.count(pattern, after=after, through=ours[27]) == 50
    assert firestore.count(pattern, limit=7) == 7
    while True:
        scan = firestore.scan(pattern, after=after, through=ours[27], limit=21)
        found += paths(scan)
        after, reads = scan.last, [*reads, scan.reads]
        if scan.finished:
            break

    assert (found, reads) == (ours[3:28], [21, 21, 8])
    stopped = firestore.scan(pattern, until=lambda: True)
    assert (paths(stopped), stopped.last, stopped.finished) == ([], namesakes[0], False)


def test_filters_and_orders(firestore):
    def data(n):
        day = datetime(2030, 1, 1 + n // 2, tzinfo=UTC)
        return {
            "n": n,
            "at": {"time": day},
            "tags": [n, "x"],
            "to": firestore.reference(f"u/{n}"),
            "o": n or None,
        }

    firestore.commit(Write(f"c/{99 - n}", data(n)) for n in range(40))

    def numbers(**query):
        return [99 - int(path[2:]) for path in paths(firestore.scan(parse("c"), **query))]

    assert numbers(where=(("n",), 3)) == [3]
    assert numbers(where=(("o",), None)) == [0]
    assert numbers(where=Filter(("to",), "==", firestore.reference("u/4"))) == [4]
    assert numbers(where=Filter(("n",), "in", [1, 2, "3"])) == [2, 1]
    assert numbers(where=Filter(("tags",), "array-contains-any", [5, 6])) == [6, 5]
    assert numbers(where=[Filter(("tags",), "array-contains", "x"), Filter(("n",), "==", 7)]) == [7]
    early = Filter(("at", "time"), "<", datetime(2030, 1, 3, tzinfo=UTC))
    assert (numbers(where=early), firestore.count(parse("c"), where=early)) == ([1, 0, 3, 2], 4)
    assert numbers(order=Order(("n",), descending=True), limit=3) == [39, 38, 37]
    assert numbers(order=Order(("at", "time")), fields=[]) == [n ^ 1 for n in range(40)]  # Over two pages.


def test_writes_change_single_fields(firestore, db):
    firestore.commit([Write("c/d", {"a": {"n": 1, "x": 1, "y": 1}, "in": [1], "out": [1, 2], "kept": 1})])
    changes = {
        ("a", "x"): DELETE_FIELD,
        ("a", "b.c", "d"): 2,
        "in": ArrayUnion([1, 2]),
        "out": ArrayRemove([1]),
    }
    firestore.commit([Write("c/d", changes, merge=True, only_if_exists=True)])
    firestore.commit([Write("c/d", {("a", "n"): Increment(2), "a b": SERVER_TIME}, merge=True)])

    stored = db.document("c/d").get().to_dict()
    assert isinstance(stored.pop("a b"), datetime)
    assert stored == {"a": {"n": 3, "y": 1, "b.c": {"d": 2}}, "in": [1, 2], "out": [2], "kept": 1}
    with pytest.raises(MissingError):
        firestore.commit([Write("c/absent", {"n": Increment(1)}, merge=True, only_if_exists=True)])


@pytest.mark.parametrize("pattern", ["m", "m/a/s", "m/{id}/s", "m/a/{sub}", "{path=**}/s"])
def test_the_first_name_after_any_text(firestore, pattern):
    ids = ["__id7__", "__id10__", "-", "a", "a-b", "ab", "é", "😀", "x" * 1500]
    tops = [f"{top}/{each}" for top in ("l", "m", "m-n") for each in ids]
    firestore.commit(Write(f"{top}{sub}", {}) for top in tops for sub in ("", "/s/a", "/s/b"))
    everything = firestore.scan(parse(pattern))
    names = [everything.last for _ in everything]
    assert names == sorted(names, key=name_order)

    chance = random.Random(1)
    cuts = [f"{top}/s/a"[: chance.randint(0, 12)] for top in chance.choices(tops, k=25)]
    odd = ["", "m/", "m/.", "m/__a__", "m/a/", "m/" + "x" * 1499 + END, "z", "m/a/s/a/deeper/d"]
    for text in [*cuts, *(cut + END for cut in cuts), *odd]:
        expected = next((name for name in names if name_order(name) > name_order(text)), None)
        assert firestore.first_after(parse(pattern), text) == expected, text
    assert firestore.first_after(parse(pattern), names[0], through=names[0]) is None


def test_documents_that_are_larger_than_a_page_are_read_one_at_a_time(firestore, monkeypatch):
    monkeypatch.setattr(client, "_PAGE_BYTES", 10)  # A million empty strings take 5 MB on the wire.
    written = [f"c/{n:02}" for n in range(20)]
    firestore.commit(Write(path, {}) for path in written)
    assert paths(firestore.scan(parse("c"))) == written


def test_a_scan_can_read_the_past(firestore):
    firestore.commit([Write("c/old", {})])
    then = firestore.now()
    firestore.commit([Write("c/old", None), Write("c/new", {})])
    assert paths(firestore.scan(parse("c"), at=then)) == ["c/old"]


def test_names_alone_come_in_one_page_and_contents_begin_with_a_small_one(db, configure, monkeypatch):
    with firestore_proxy(os.environ["FIRESTORE_EMULATOR_HOST"]) as proxy:
        monkeypatch.setenv("FIRESTORE_EMULATOR_HOST", proxy.host)
        firestore, calls = configure().firestore("(default)"), []
        firestore.commit(Write(f"c/{n:02}", {}) for n in range(20))
        proxy.refuses = lambda method, request: calls.append(method)

        assert (len(list(firestore.scan(parse("c"), fields=[]))), len(calls)) == (20, 1)
        assert (len(list(firestore.scan(parse("c")))), len(calls)) == (20, 3)


def test_what_is_sent_again_after_an_outage(db, configure, monkeypatch):
    with firestore_proxy(os.environ["FIRESTORE_EMULATOR_HOST"]) as proxy:
        monkeypatch.setenv("FIRESTORE_EMULATOR_HOST", proxy.host)
        firestore = configure().firestore("(default)")
        proxy.refusal = grpc.StatusCode.UNAVAILABLE, "An injected fault"
        refusals = [True]
        proxy.refuses = lambda method, request: refusals and refusals.pop()
        firestore.commit(Write(f"c/{n:02}", {}) for n in range(20))

        refusals.append(True)
        with pytest.raises(ServiceError):
            firestore.commit([Write("c/00", {"n": Increment(1)}, merge=True)])

        scan = firestore.scan(parse("c"))
        next(scan)
        back = time.monotonic() + 2.5  # Longer than a single call waits.
        proxy.refuses = lambda method, request: time.monotonic() < back
        assert len(list(scan)) == 19

        proxy.refuses, proxy.refusal = (lambda *_: True), (grpc.StatusCode.DEADLINE_EXCEEDED, "Too slow")
        with pytest.raises(TooLargeError):
            firestore.count(parse("c"))


def test_requests_are_routed_as_by_googles_own_client(db, project, configure, monkeypatch):
    """The emulator ignores these headers, and Firestore needs them to find a named database."""
    seen = []

    def note(method, request, metadata):
        seen.append((method, [dict(metadata)[key] for key in ROUTING_HEADERS]))

    with firestore_proxy(os.environ["FIRESTORE_EMULATOR_HOST"]) as proxy:
        monkeypatch.setenv("FIRESTORE_EMULATOR_HOST", proxy.host)
        proxy.answers = note
        for database in ("(default)", "named"):
            ours, pattern = configure().firestore(database), parse("shops/ü &=/posts")
            ours.commit([Write("shops/ü &=/posts/p", {})])
            assert ours.get("shops/ü &=/posts/p").document
            assert (len(list(ours.scan(pattern))), ours.count(pattern)) == (1, 1)
            posts = firestore_client(project, database).collection("shops/ü &=/posts")
            posts.document("p").set({})
            for each in (posts.document("p"), posts, posts.count()):
                each.get()

            assert len(seen) == 8 and seen[:4] == seen[4:]
            seen.clear()
