"""The column data_types, as the encoder fills it."""

import json
import math
import random
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import pytest

from firestore_relay.adapters.firestore.requests import GeoPoint, Reference, encode
from firestore_relay.adapters.firestore.trees import read_version, to_firestore, tree_of
from firestore_relay.changelog.data_types import read_hints
from firestore_relay.changelog.events import decode_change
from firestore_relay.changelog.rows import change_rows
from firestore_relay.core.errors import RelayError
from firestore_relay.features.timeline.restore.options import RestoreOptions
from tests.support import events, zetasql
from tests.support.any_document import random_fields
from tests.support.changelogs import export_with

ROOT = f"projects/{events.PROJECT}/databases/(default)/documents"
ADA = Reference(f"{ROOT}/users/ada")
TIME = datetime(2026, 1, 2, tzinfo=UTC)


def row_of(after, before=None, **params):
    event = events.write("posts/a", before, after).event
    export = export_with(**{"AUDIT_COLUMNS": "true", "HASH_KEY": "k" * 32, **params})
    return change_rows(export, decode_change(event, fields=False)).rows[0]


def spelt_out(fields):
    return json.dumps(encode(fields), sort_keys=True, default=repr)


def test_it_names_only_what_data_cannot_say():
    plain = {"n": 1, "x": 2.5, "s": "NaN", "t": TIME, "g": GeoPoint(1.0, 0.0), "l": [1, {"a": None}]}
    assert row_of(plain)["data_types"] == '{"v":1}'

    row = row_of(
        plain
        | {
            "whole": 2.0,
            "zero": -0.0,
            "odd": [math.nan, math.inf, 3.0] * 100,
            "mixed": [1, b"x", 2, 3],
            "deep": {"to": ADA},
            "vector": {"__type__": "__vector__", "value": [1.0, -0.0, -0.0]},
            "equator": GeoPoint(-0.0, 3.0),
            "no_time": {"_seconds": 1, "_nanoseconds": 0},
        }
    )

    assert json.loads(row["data_types"]) == {
        "v": 1,
        "fields": {
            "whole": "double",
            "zero": "-0.0",
            "odd": ["double"],
            "mixed": [None, "bytes", None],
            "deep": {"to": "reference"},
            "vector": "vector:1,2",
            "equator": "geopoint:0",
            "no_time": {},
        },
    }
    query = "SELECT JSON_VALUE(data_types, '$.fields.deep.to') AS kind FROM `p.d.t`"
    assert zetasql.evaluate(query, {"p.d.t": {"data_types": "STRING"}}, {"p.d.t": [row]}) == [
        {"kind": "reference"}
    ]


@pytest.mark.parametrize("ballast", ["", "x" * 100_000], ids=["by levels", "by values"])
def test_with_data_it_gives_back_any_document_and_data_stays_as_it_was(ballast):
    draw = random.Random(21)
    for _ in range(300):
        before = random_fields(draw, ROOT) | {"text": ballast}
        after = before | random_fields(draw, ROOT)

        row = row_of(after, before)

        restored = to_firestore(tree_of(read_version(row["data"], row["data_types"])), ROOT)
        assert spelt_out(restored) == spelt_out(after)
        off = row_of(after, before, AUDIT_COLUMNS="false")
        assert (off["data"], off["old_data"], "data_types" in off) == (row["data"], row["old_data"], False)


@pytest.mark.parametrize(
    ("params", "hints"),
    [
        (
            {"EXCLUDE_FIELDS": "secret, cards.pin, almost.x"},
            {"cards": ["double", {"fee": "double"}], "almost": {}},
        ),
        ({"HASH_FIELDS": "secret, cards.pin, almost"}, {"cards": ["double", {"fee": "double"}]}),
        ({"INCLUDE_FIELDS": "cards.fee"}, {"cards": [{"fee": "double"}]}),
        ({"EXCLUDE_FIELDS": "secret.*, cards.*, almost"}, {}),
    ],
)
def test_no_hidden_field_shows_through(params, hints):
    document = {
        "secret": {"ada@example.com": ADA},
        "cards": [1.0, {"pin": b"1234", "fee": 1.0}],
        "almost": {"_seconds": 1, "_nanoseconds": 2, "x": 1},
    }

    assert read_hints(row_of(document, **params)["data_types"]) == hints


def test_it_is_not_recorded_for_a_deletion_or_under_a_transform_that_may_remove_fields():
    assert "data_types" not in row_of(None, {"a": 1.0})
    assert "data_types" not in row_of({"a": 1.0}, TRANSFORM_FUNCTION="http://127.0.0.1:1")


def test_the_stored_sample_opens():
    stored = json.loads((Path(__file__).parents[2] / "fixtures/timeline_v1.json").read_text("utf-8"))

    restored = to_firestore(tree_of(read_version(stored["data"], stored["data_types"])), ROOT)

    assert spelt_out(restored) == spelt_out(
        {
            "at": TIME,
            "by": ADA,
            "like": {"_seconds": 1, "_nanoseconds": 0},
            "mixed": [1, b"x", 2, 3],
            "odd": [math.inf, 3.0, -0.0],
            "place": GeoPoint(-0.0, 3.0),
            "vector": {"__type__": "__vector__", "value": [1.0, -0.0]},
        }
    )
    options = stored["restore_options"]
    assert msgspec.to_builtins(msgspec.convert(options, RestoreOptions)).items() >= options.items()


@pytest.mark.parametrize(("column", "message"), [('{"v":2}', "Upgrade"), ("[", "damaged"), ("{}", "damaged")])
def test_a_newer_or_damaged_column_is_refused(column, message):
    with pytest.raises(RelayError, match=message):
        read_hints(column)


@pytest.mark.parametrize(
    ("fields", "hashed"),
    [
        ({"a": "0123456789abcdef" * 4}, 0),
        ({"a": [{"b": "f" * 64}]}, 0),
        ({"a": "f" * 63, "b": "f" * 65, "c": "F" * 64, "d": "g" * 64}, None),
        ({"f" * 64: 1}, None),
        ({"a": '"' + "f" * 64}, None),
    ],
)
def test_a_row_counts_its_hashes_only_if_a_value_looks_like_one(fields, hashed):
    assert json.loads(row_of(fields)["data_types"]).get("hashed") == hashed
