"""Putting single fields back, and taking back one actor's changes."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firestore_relay.adapters.firestore.trees import Version, data_of, tree_of
from firestore_relay.features.timeline.fields import (
    FieldConflictError,
    field_name,
    parse_field,
    put_back,
    revert,
)

_VALUES = st.recursive(
    st.integers(0, 2) | st.lists(st.integers(0, 1), max_size=2),
    lambda inner: st.dictionaries(st.sampled_from("xy"), inner),
    max_leaves=4,
)


def tree(data):
    return tree_of(None if data is None else Version(data, {}))


def outcome(function, *arguments):
    try:
        result = function(*arguments)
    except FieldConflictError as conflict:
        return conflict.names
    return result and data_of(result)


@given(st.lists(st.text(min_size=1), min_size=1, max_size=3))
def test_a_printed_field_reads_back_as_itself(keys):
    assert parse_field(field_name(keys)) == tuple(keys)


@pytest.mark.parametrize(
    ("now", "then", "expected"),
    [
        ({"a": {"b": 2, "c": 2}}, {"a": {"b": 1, "c": 1}}, {"a": {"b": 1, "c": 2}}),
        ({}, {"a": {"b": 1, "c": 1}}, {"a": {"b": 1}}),
        ({"a": {"b": 2}, "n": 1}, {}, {"n": 1}),
        ({"a": {"b": 2}}, {"a": {}}, {"a": {}}),
        ({"a": "text"}, {"a": {"c": 1}}, {"a": "text"}),
        ({"a": "text"}, {"a": {"b": 1}}, ["a"]),
        ({"a": [{"b": 2}]}, {"a": [{"b": 1}]}, ["a"]),
    ],
)
def test_a_nested_field_is_put_back_without_touching_its_neighbours(now, then, expected):
    assert outcome(put_back, tree(now), tree(then), [("a", "b")]) == expected


@pytest.mark.parametrize(
    ("earlier", "writes", "expected"),
    [
        ({"a": 0}, [("script", {"a": 1}), ("ada", {"a": 2})], ["a"]),
        ({"a": 0}, [("ada", {"a": 1}), ("script", {"a": 0})], ["a"]),
        ({"m": {"a": 0}}, [("script", {"m": {"a": 1}}), ("ada", {"m": 5})], ["m.a"]),
        ({"a": 0}, [("script", {"a": 1}), ("restore", {"a": 0}), ("script", {"a": 2})], {"a": 0}),
        ({"a": 0}, [("script", {"a": 1}), ("restore", {"a": 0}), ("ada", {"a": 2})], {"a": 2}),
        ({"a": 0}, [("script", {"a": 1}), ("ada", None)], ["a"]),
        ({"a": 0, "b": 0}, [("ada", {"a": 0}), ("script", None)], ["b"]),
        ({"a": 0}, [("ada", None), ("script", {"b": 1})], ["a"]),
        ({"a": 0}, [("script", None), ("script", {"b": 1})], {"a": 0}),
        (None, [("script", {"a": 1}), ("ada", {"a": 1, "b": 1})], ["b"]),
        (None, [("ada", {"a": 1}), ("script", {"a": 1, "b": 1})], {"a": 1}),
        (None, [("script", {})], None),
    ],
)
def test_a_revert_keeps_what_others_changed_or_names_the_conflict(earlier, writes, expected):
    versions = [(tree(data), actor == "script") for actor, data in writes]

    assert outcome(revert, tree(earlier), versions) == expected


@given(st.lists(st.tuples(st.booleans(), _VALUES), min_size=1), _VALUES, _VALUES)
def test_where_each_keeps_to_its_own_field_a_revert_undoes_just_the_actors(writes, actors, others):
    earlier = data = {"shared": {"actors": actors, "others": others}}
    versions = []
    for by_actor, value in writes:
        data = {"shared": data["shared"] | {"actors" if by_actor else "others": value}}
        versions.append((tree(data), by_actor))

    assert outcome(revert, tree(earlier), versions) == {"shared": data["shared"] | {"actors": actors}}
