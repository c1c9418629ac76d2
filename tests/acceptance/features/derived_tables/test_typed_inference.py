import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from firestore_relay.adapters.bigquery import Table
from firestore_relay.core.errors import SettingsError
from firestore_relay.features.derived_tables.views.inference import infer
from firestore_relay.features.derived_tables.views.model import MAX_COLUMNS
from firestore_relay.features.derived_tables.views.source import sample_query
from tests.support import zetasql
from tests.support.changelogs import (
    by_name,
    evaluate,
    export_with,
    field,
    row,
    tables,
    views_of,
    write_schema,
)

EXPORT = export_with()
STAMP = {"_seconds": 1, "_nanoseconds": 0}
POINT = {"_latitude": 1, "_longitude": 2.5}


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["a", None], field("f", "string")),
        ([1, 2**63 - 1], field("f", "number")),
        ([1, 2.5, "NaN"], field("f", "number", float64=True)),
        ([10**30], field("f", "number", float64=True)),
        ([0.5, 2**63 - 1], field("f", "stringified_map")),
        ([True, "NaN"], field("f", "stringified_map")),
        ([{"a": 1, "": 2}], field("f", "stringified_map")),
        ([POINT | {"_latitude": 50.12345678901}], field("f", "geopoint", float64=True)),
        ([True], field("f", "boolean")),
        ([STAMP], field("f", "timestamp")),
        ([POINT], field("f", "geopoint")),
        ([[], ["a", 1]], field("f", "stringified_map")),
        ([{"a": 1}, {"b": STAMP}], field("f", "map", field("a", "number"), field("b", "timestamp"))),
        ([[{"a": 1}], []], field("f", "stringified_map")),
        ([None], field("f", "stringified_map")),
        ([{}], field("f", "stringified_map")),
        ([{"_values": [0.5]}], field("f", "stringified_map")),
        ([{f"user{n}": True} for n in range(51)], field("f", "stringified_map")),
    ],
)
def test_types(values, expected):
    assert infer({"f": value} for value in values) == (len(values), {"fields": [expected]}, [])


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([[], ["a", 1]], field("f", "array")),
        ([[{"a": 1}], []], field("f", "array_map", field("a", "number"), column_name="f")),
        ([[{"a": 1}, "b"]], field("f", "array")),
    ],
)
def test_an_array_gets_a_row_for_each_member_when_it_is_named(values, expected):
    assert infer(({"f": value} for value in values), ["f"]).content == {"fields": [expected]}


def test_only_an_array_can_be_unnested():
    with pytest.raises(SettingsError, match="--unnest n names no field that is always an array"):
        infer([{"n": 1}], ["n"])


@pytest.mark.parametrize("kind", [st.integers(-(2**63), 2**63 - 1), st.floats()], ids=["int", "double"])
@settings(max_examples=10)
@given(data=st.data())
def test_an_inferred_view_has_one_row_a_document_and_every_number(kind, tmp_path_factory, data):
    numbers = data.draw(st.lists(kind, min_size=1, max_size=8))
    spelt = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
    documents = [{"n": spelt.get(str(n), n), "a": [1, 2], "b": [{"c": 1}] * 2} for n in [*numbers, 1]]
    file = write_schema(tmp_path_factory.mktemp("numbers") / "post.json", *infer(documents).content["fields"])

    found = evaluate(views_of(file)[1].query, EXPORT, [row(str(i), d) for i, d in enumerate(documents)])

    assert [str(each["n"]) == "nan" or each["n"] for each in by_name(found)] == [
        str(n) == "nan" or n for n in [*numbers, 1]
    ]


def test_mixed_types_stay_json_text_with_a_warning():
    _, content, (warning,) = infer([{"m": {"f": 1}}, {"m": {"f": True}}, {"m": {"f": 2}}])
    assert content == {"fields": [field("m", "map", field("f", "stringified_map"))]}
    assert warning.startswith("'m.f' holds boolean (1), number (2)")


def test_warns_of_arrays_that_multiply_and_of_fields_out_of_reach():
    _, _, (unreachable, arrays) = infer([{"a": [1], "b": [2], "": 3}], ["a", "b"])
    assert unreachable.startswith("'' is left out")
    assert "every combination of members of 'a', 'b'" in arrays


def test_taken_names_get_a_column_name():
    _, content, _ = infer([{"timestamp": 1, "a b": 1, "A-B": 1, "名前": 1}])
    names = {entry["name"]: entry.get("column_name") for entry in content["fields"]}
    assert names == {"timestamp": "timestamp_2", "A-B": None, "a b": "a_b_2", "名前": "MingQian"}


def test_the_rarest_fields_give_way_to_the_column_limit(tmp_path):
    _, content, (warning,) = infer([{f"f{n}": 1, "usual": 1} for n in range(MAX_COLUMNS)])

    view, _ = views_of(write_schema(tmp_path / "wide.json", *content["fields"]))
    assert len(view.descriptions) == MAX_COLUMNS
    assert "usual" in view.descriptions
    assert "left out (5)" in warning


KEYS = st.sampled_from(
    ["a", "A", "a_a", "a_index", "a.a", "timestamp", "_table_", "1", "", "\\", '"', "é" * 400]
)
VALUES = st.recursive(
    st.sampled_from([None, True, 1, "s", STAMP, POINT]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=10,
)


def deep(levels):
    return {"k" * 100: deep(levels - 1) if levels else POINT}


@settings(max_examples=30)
@given(st.lists(st.dictionaries(KEYS, VALUES, max_size=6), min_size=1, max_size=3))
@example([deep(4)])
@example([deep(25)])
def test_whatever_is_inferred_makes_valid_views(tmp_path_factory, documents):
    file = write_schema(
        tmp_path_factory.mktemp("inferred") / "post.json", *infer(documents).content["fields"]
    )
    view, _ = views_of(file)
    assert list(zetasql.check(view.statement(replace=True), tables(EXPORT))) == list(view.descriptions)


def test_the_sample_holds_the_newest_data_of_live_documents():
    rows = [row(str(n), "old") for n in range(9)]
    rows += [row(str(n), n, "UPDATE", 1) if n < 5 else row(str(n), None, "DELETE", 1) for n in range(9)]

    def sample(size):
        return sorted(
            found["data"]
            for found in evaluate(sample_query(EXPORT, Table(EXPORT.changelog), size), EXPORT, rows)
        )

    assert sample(100) == ["0", "1", "2", "3", "4"]
    assert len(sample(4)) == 4
