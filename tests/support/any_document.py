"""Hypothesis strategies for whatever Firestore can hold."""

import math
from datetime import UTC, datetime, timedelta

from hypothesis import strategies as st

from firestore_relay.adapters.firestore.requests import GeoPoint, Reference

ROOT = "projects/demo-x/databases/(default)/documents"

keys = st.sampled_from(["a", "b", "a.b", "", "ä", "_seconds", "value"]) | st.text(max_size=4)
scalars = st.one_of(
    st.just({"null_value": 0}),
    st.booleans().map(lambda v: {"boolean_value": v}),
    st.integers(-(2**63), 2**63 - 1).map(lambda v: {"integer_value": v}),
    st.floats().map(lambda v: {"double_value": v}),
    st.text().map(lambda v: {"string_value": v}),
    st.binary().map(lambda v: {"bytes_value": v}),
    st.sampled_from([ROOT, "projects/other/databases/x/documents"]).map(
        lambda r: {"reference_value": f"{r}/a/1"}
    ),
    st.builds(
        lambda s, n: {"timestamp_value": {"seconds": s, "nanos": n}},
        st.integers(-62135596800, 253402300799),
        st.integers(0, 10**9 - 1),
    ),
    st.builds(
        lambda a, o: {"geo_point_value": {"latitude": a, "longitude": o}},
        st.floats(-90, 90),
        st.floats(-180, 180),
    ),
)
values = st.recursive(
    scalars,
    lambda inner: (
        st.lists(inner, max_size=4).map(lambda v: {"array_value": {"values": v}})
        | st.dictionaries(keys, inner, max_size=4).map(lambda v: {"map_value": {"fields": v}})
    ),
    max_leaves=12,
)
documents = st.dictionaries(keys, values, max_size=4)

_DOUBLES = (0.0, -0.0, 1.0, -7.0, 2.5, 1e15, 1e16, 2.0**63, 1e300, 5e-324, math.nan, math.inf, -math.inf)
_TEXTS = ("", "NaN", "Infinity", "users/ada", "YQ==", "grün 日本 \U0001f600", 'a"b\\\n\x00')


def random_fields(draw, root=ROOT, depth=0, vectors=True):
    """Draws the fields of a document that Firestore takes. Most of its values have a lookalike in JSON."""
    names = ["a", "b", "a.b", "ä", "`", "value", "_seconds", "_values"]
    return {
        name: _random_value(draw, root, depth + 1, vectors) for name in draw.sample(names, draw.randrange(5))
    }


def _random_value(draw, root, depth, vectors, in_array=False):
    def degrees():
        return draw.choice([0.0, -0.0, 50.0, 6.9])

    def member():
        return _random_value(draw, root, depth + 1, vectors=False, in_array=True)

    kinds = [
        lambda: draw.choice([None, True, False]),
        lambda: draw.choice([0, 1, -7, 2**53 + 1, 2**63 - 1, -(2**63)]),
        lambda: draw.choice(_DOUBLES),
        lambda: draw.choice(_TEXTS),
        lambda: draw.randbytes(draw.randrange(4)),
        lambda: Reference(draw.choice([root, "projects/other/databases/x/documents"]) + "/users/ada"),
        lambda: datetime(1, 1, 1, tzinfo=UTC) + timedelta(microseconds=draw.randrange(3 * 10**17)),
        lambda: GeoPoint(degrees(), degrees()),
        lambda: {"_seconds": draw.choice([5, 5.0]), "_nanoseconds": 0},
        lambda: {"_latitude": draw.choice([1.5, 2.0]), "_longitude": 2.5},
        lambda: {"_values": [0.5, degrees()]},
    ]
    if vectors:
        kinds.append(
            lambda: {"__type__": "__vector__", "value": [degrees() for _ in range(draw.randint(1, 4))]}
        )
    if depth < 4:
        kinds += [lambda: random_fields(draw, root, depth, vectors)] * 3
        if not in_array:
            kinds += [lambda: [member() for _ in range(draw.randrange(5))]] * 3
            kinds.append(lambda: [member()] * 3)
    return draw.choice(kinds)()
