"""Whatever Firestore can hold comes out as valid JSON from which it can be read back."""

import json
import math
from base64 import b64decode
from datetime import UTC, datetime, timedelta

from google.api_core.datetime_helpers import DatetimeWithNanoseconds
from google.events.cloud.firestore_v1 import DocumentEventData
from hypothesis import given, settings
from hypothesis import strategies as st

from firestore_relay.changelog.events import Change
from firestore_relay.changelog.partition import format_timestamp, partition_value
from firestore_relay.changelog.rows import change_rows
from firestore_relay.settings.load import load_settings
from firestore_relay.settings.model import Partitioning
from firestore_relay.settings.selectors import without_fields
from tests.support.any_document import ROOT, documents

EXPORT = load_settings({"COLLECTION_PATH": "posts"}).exports["default"]
NOW = datetime(2026, 3, 4, tzinfo=UTC)


def row_for(before, after):
    sides = {
        "old_value": {"name": f"{ROOT}/posts/p", "fields": before},
        "value": {"name": f"{ROOT}/posts/p", "fields": after},
    }
    data = DocumentEventData.pb()(**sides)
    return change_rows(EXPORT, Change("e", NOW, data.old_value, data.value)).rows[0]


def refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


def assert_holds(found, value):
    ((kind, given_value),) = value.items()
    match kind:
        case "null_value":
            assert found is None
        case "double_value":
            assert math.isnan(given_value) if found == "NaN" else float(found) == given_value
        case "bytes_value":
            assert b64decode(found) == given_value
        case "reference_value":
            assert given_value in (found, f"{ROOT}/{found}")
        case "timestamp_value":
            assert found == {"_seconds": given_value["seconds"], "_nanoseconds": given_value["nanos"]}
        case "geo_point_value":
            assert found == {"_latitude": given_value["latitude"], "_longitude": given_value["longitude"]}
        case "array_value":
            for item, given_item in zip(found, given_value["values"], strict=True):
                assert_holds(item, given_item)
        case "map_value":
            assert list(found) == sorted(given_value["fields"])
            for key, item in found.items():
                assert_holds(item, given_value["fields"][key])
        case _:
            assert (type(found), found) == (type(given_value), given_value)


@settings(max_examples=80)
@given(documents, documents, documents)
def test_nothing_is_lost_on_either_side(shared, only_before, only_after):
    before, after = shared | only_before, shared | only_after

    row = row_for(before, after)

    for column, fields in (("old_data", before), ("data", after)):
        assert_holds(json.loads(row[column], parse_constant=refuse), {"map_value": {"fields": fields}})


def test_values_that_only_look_equal_are_not_shared_between_the_sides():
    one = [{"integer_value": 1}, {"boolean_value": True}, {"string_value": "1"}, {"double_value": math.nan}]
    before, after = ({"a": {"array_value": {"values": items}}} for items in (one, one[::-1]))

    row = row_for(before, after)

    assert (row["old_data"], row["data"]) == ('{"a":[1,true,"1","NaN"]}', '{"a":["NaN","1",true,1]}')


plain = st.recursive(
    st.integers(0, 3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner),
    max_leaves=10,
)


def leaves(data, path=()):
    if isinstance(data, dict):
        return [leaf for key, item in data.items() for leaf in leaves(item, (*path, key))]
    return (
        [leaf for item in data for leaf in leaves(item, path)] if isinstance(data, list) else [(path, data)]
    )


@given(plain, st.lists(st.lists(st.sampled_from("abc"), min_size=1, max_size=3).map(tuple), max_size=3))
def test_exclusion_removes_what_lies_under_its_paths_and_nothing_else(data, paths):
    original = json.dumps(data)
    kept = [(at, leaf) for at, leaf in leaves(data) if not any(at[: len(path)] == path for path in paths)]

    assert leaves(without_fields(data, paths)) == kept
    assert json.dumps(data) == original


def test_exclusion_also_takes_a_key_that_holds_the_dot():
    assert without_fields({"a.b": 1, "a": {"b": 2, "c": 3}}, [("a", "b")]) == {"a": {"c": 3}}


@given(
    st.datetimes().map(datetime.isoformat)
    | st.text()
    | st.fixed_dictionaries({"_seconds": st.integers() | st.floats(), "_nanoseconds": st.integers()})
    | plain
)
def test_a_partition_value_is_null_or_one_that_bigquery_streams(value):
    found = partition_value(Partitioning("DAY", "pt", "TIMESTAMP", ("at",)), {"at": value}, NOW)

    assert found is None or timedelta(-3650) <= datetime.fromisoformat(found) - NOW <= timedelta(366)


@given(
    st.datetimes(timezones=st.just(UTC)), st.booleans(), st.sampled_from([datetime, DatetimeWithNanoseconds])
)
def test_a_time_always_has_six_decimals_and_a_z(time, is_whole, kind):
    time = time.replace(microsecond=0) if is_whole else time

    text = format_timestamp(kind.combine(time.date(), time.timetz()))

    assert text == time.isoformat(timespec="microseconds").replace("+00:00", "Z")
