from itertools import pairwise
from random import Random

import pytest

from firestore_relay.features.history.view import history_view
from tests.support.bigquery_rules import load
from tests.support.changelogs import OPERATIONS, any_history, evaluate, export_with, row, select


def model(rows):
    events = {each["event_id"]: each for each in rows}.values()
    order = ("document_id", "timestamp")
    events = sorted(
        events, key=lambda r: (*map(r.get, order), OPERATIONS.index(r["operation"]), r["event_id"])
    )
    return {
        (
            this["event_id"],
            this["timestamp"],
            then["timestamp"] if then.get(order[0]) == this[order[0]] else None,
        )
        for this, then in pairwise([*events, {}])
        if this["operation"] != "DELETE"
    }


def spans(rows):
    return sorted((each["event_id"], each["valid_from"], each["valid_to"]) for each in rows)


@pytest.mark.parametrize("seed", range(10))
def test_each_version_holds_until_the_next_row(seed):
    rows = any_history(Random(seed))

    assert spans(evaluate(history_view(export_with()).query, export_with(), rows)) == sorted(model(rows))


def test_an_import_of_what_was_known_is_no_version_and_a_deletion_ends_the_last(bq, configure, cli):
    export = configure(COLLECTION_PATH="posts", HISTORY_VIEW="yes").settings.exports["default"]
    cli("provision")
    rows = [row("a", {"n": 1}), row("a", {"n": 1}, "IMPORT", 1), row("a", None, "DELETE", 2)]
    load(bq, export.changelog, rows * 2)

    assert spans(select(bq, "firestore_export.posts_history")) == [
        (rows[0]["event_id"], rows[0]["timestamp"], rows[2]["timestamp"])
    ]


def test_imports_without_an_event_id_are_told_apart_by_time_and_data():
    rows = [row("a", {"n": n}, "IMPORT", micros, event_id="") for n, micros in ((1, 0), (2, 0), (3, 1))]

    found = evaluate(history_view(export_with()).query, export_with(), rows * 2)

    assert sorted((each["data"], each["valid_to"]) for each in found) == [
        (rows[0]["data"], rows[1]["timestamp"]),
        (rows[1]["data"], rows[2]["timestamp"]),
        (rows[2]["data"], None),
    ]


def test_an_import_that_only_sorts_the_keys_is_no_version():
    rows = [
        row("a", {"z": 1, "a": {"y": 1, "b": 2**53}}),
        row("a", {"a": {"b": 2**53, "y": 1}, "z": 1}, "IMPORT", 1),
        row("a", {"a": {"b": 2**53 + 1, "y": 1}, "z": 1}, "IMPORT", 2),
    ]

    found = evaluate(history_view(export_with()).query, export_with(), rows)

    assert sorted(each["event_id"] for each in found) == [rows[0]["event_id"], rows[2]["event_id"]]


def test_a_repeated_event_is_one_version_and_the_last_version_is_the_latest_row():
    first, second = row("a", {"n": 1}), row("a", {"n": 2}, "UPDATE", 5)
    repeat = row("a", {"n": 2}, "UPDATE", 7, event_id=second["event_id"])

    found = evaluate(history_view(export_with()).query, export_with(), [first, second, repeat])

    assert spans(found) == sorted(
        [
            (first["event_id"], first["timestamp"], repeat["timestamp"]),
            (second["event_id"], repeat["timestamp"], None),
        ]
    )


def test_two_readings_for_one_event_each_count_at_their_own_time():
    rows = [row("a", {"n": n}, "IMPORT", micros, event_id="e") for n, micros in ((1, 0), (1, 3), (2, 5))]

    found = evaluate(history_view(export_with()).query, export_with(), rows)

    assert spans(found) == [
        ("e", rows[0]["timestamp"], rows[2]["timestamp"]),
        ("e", rows[2]["timestamp"], None),
    ]
