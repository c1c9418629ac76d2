"""What the typed views hold, as ZetaSQL evaluates them."""

from datetime import UTC, datetime
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import zetasql
from tests.support.changelogs import evaluate, export_with, field, row, tables, views_of, write_schema

EXPORT = export_with()


def stamp(seconds, nanos=0):
    return {"_seconds": seconds, "_nanoseconds": nanos}


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("schemas") / "post.json"


def latest(file, fields, *documents):
    """Returns each row of the latest view, as the document's position followed by the typed columns."""
    _, view = views_of(write_schema(file, *fields))
    rows = evaluate(view.query, EXPORT, [row(str(number), data) for number, data in enumerate(documents)])
    return sorted(((int(r["document_id"]), *list(r.values())[4:]) for r in rows), key=lambda r: r[0])


SAMPLES = {
    "string": 'a "b"\n\\ é😀',
    "digits": "12",
    "word": "true",
    "iso": "2026-01-01T00:00:00Z",
    "number": 1,
    "boolean": False,
    "timestamp": stamp(86400),
    "geopoint": {"_latitude": 51.5, "_longitude": -0.25},
    "array": ["x"],
    "map": {"k": "v"},
    "null": None,
}
STRINGS = {name: (value,) for name, value in SAMPLES.items() if isinstance(value, str)}


@pytest.mark.parametrize(
    ("kind", "readable"),
    [
        ("string", STRINGS),
        ("reference", STRINGS),
        ("number", {"number": (1,)}),
        ("boolean", {"boolean": (False,)}),
        ("timestamp", {"timestamp": (datetime(1970, 1, 2, tzinfo=UTC),)}),
        ("geopoint", {"geopoint": (Decimal("51.5"), Decimal("-0.25"))}),
        ("array", {"array": ("x", 0)}),
        ("null", {}),
    ],
)
def test_a_value_of_the_wrong_type_or_none_gives_null(file, kind, readable):
    found = latest(file, [field("f", kind)], *({"f": value} for value in SAMPLES.values()), {})

    nulls = (None, None) if kind in ("geopoint", "array") else (None,)
    assert [r[1:] for r in found] == [readable.get(name, nulls) for name in [*SAMPLES, "absent"]]


@pytest.mark.parametrize(
    ("kind", "pairs"),
    [
        (
            "number",
            [
                (2**63 - 1, 2**63 - 1),
                (-0.1, Decimal("-0.1")),
                (1e21, 10**21),
                (0.12345678951, Decimal("0.12345679")),
                (1e29, None),
                ("NaN", None),
            ],
        ),
        (
            "timestamp",
            [
                (stamp(1, 123_456_789), datetime(1970, 1, 1, 0, 0, 1, 123_456, UTC)),
                (stamp(-1, 500_000_000), datetime(1969, 12, 31, 23, 59, 59, 500_000, UTC)),
                (stamp(-62135596800), datetime.min.replace(tzinfo=UTC)),
                (stamp(253402300799, 999_999_999), datetime.max.replace(tzinfo=UTC)),
                (stamp(253402300800), None),
                (stamp(2**63 - 1), None),
                (stamp(1, 2**63 - 1), None),
                (stamp("1"), None),
                ({"_seconds": 1}, None),
            ],
        ),
        (
            "stringified_map",
            [({"a": [1, 'x"']}, r'{"a":[1,"x\""]}'), ([1], "[1]"), ("s", '"s"'), (None, None)],
        ),
    ],
)
def test_values_at_the_edges(file, kind, pairs):
    found = latest(file, [field("f", kind)], *({"f": value} for value, _ in pairs))
    assert [value for _, value in found] == [expected for _, expected in pairs]


def test_every_array_member_survives_and_an_empty_array_keeps_its_document(file):
    members = ["a", "a", "", 'q"', 2**53 + 1, 1.5, True, None, {"k": [1]}]
    texts = ["a", "a", "", 'q"', "9007199254740993", "1.5", "true", "null", '{"k":[1]}']
    changelog, _ = views_of(write_schema(file, field("tags", "array")))

    rows = evaluate(changelog.query, EXPORT, [row("full", {"tags": members}), row("empty", {"tags": []})])

    found = [(r["document_id"], r["tags_index"], r["tags_member"], r["tags"]) for r in rows]
    assert sorted(found) == [("empty", None, None, []), *(("full", i, t, texts) for i, t in enumerate(texts))]


def test_two_arrays_give_every_combination(file):
    fields = [field("a", "array"), field("b", "array")]
    found = latest(file, fields, {"a": ["x", "y"], "b": ["p", "q"]}, {"a": [], "b": ["p"]})
    assert sorted(found) == [
        (0, "x", 0, "p", 0),
        (0, "x", 0, "q", 1),
        (0, "y", 1, "p", 0),
        (0, "y", 1, "q", 1),
        (1, None, None, "p", 0),
    ]


def test_an_array_of_maps_gives_a_row_for_each_member_even_for_equal_ones(file):
    members = [field("sku", "string"), field("box", "map", field("width", "number")), field("tags", "array")]
    fields = [field("title", "string"), field("cart", "map", field("lines", "array_map", *members))]
    line = {"sku": "s", "box": {"width": 2}}
    full = {"title": "t", "cart": {"lines": [line, line, "no map", {"tags": ["x", "y"]}]}}

    found = latest(file, fields, full, {"title": "u", "cart": {"lines": []}})

    expected = [
        *[(0, "t", "s", 2, None, None)] * 2,
        (0, "t", None, None, None, None),
        (0, "t", None, None, "x", 0),
        (0, "t", None, None, "y", 1),
        (1, "u", None, None, None, None),
    ]
    assert (len(found), set(found), found.count(expected[0])) == (len(expected), set(expected), 2)


def test_renamed_members_of_two_arrays_do_not_collide(file):
    fields = [
        field("lines", "array_map", field("id", "string", column_name="line")),
        field("payments", "array_map", field("id", "string", column_name="payment")),
        field("id", "string"),
    ]
    document = {"id": "d", "lines": [{"id": "l"}], "payments": [{"id": "p"}]}
    assert latest(file, fields, document) == [(0, "l", "p", "d")]


def test_a_dotted_name_means_that_field_or_else_a_path(file):
    fields = [field("a.b", "string"), field("list[1].n", "number")]
    documents = {"a.b": "flat", "a": {"b": "deep"}}, {"a": {"b": "deep"}, "list": [{"n": 1}, {"n": 2}]}
    assert latest(file, fields, *documents) == [(0, "flat", None), (1, "deep", 2)]


def test_awkward_names_stay_names(file):
    names = ["order", "select", "data", "value_1", "member_1", "it's", 'a "b"', "b`c", "c\\d", "{e}", "f\ng"]
    names += ["*", "größe", "h -- i", "j') AS x, ('"]
    fields = [field(name, "string", description=name) for name in names]
    assert latest(file, fields, {name: name for name in names}) == [(0, *names)]
    for view in views_of(file):
        assert len(zetasql.check(view.statement(replace=False), tables(EXPORT))) == 4 + len(names)


@settings(max_examples=25)
@given(
    st.lists(
        st.text("a.[]0\"'`\\\n\x00 $é😀{}", min_size=1, max_size=6),
        min_size=2,
        max_size=2,
    )
)
def test_any_name_reaches_its_value(file, names):
    outer, inner = names
    fields = [field(outer, "map", field(inner, "number", column_name="n"), column_name="m")]
    assert latest(file, fields, {outer: {inner: 7}}) == [(0, 7)]


def test_latest_has_the_newest_live_row_and_changelog_has_all(file):
    rows = [
        row("a", {"n": 2}, "UPDATE", 5),
        row("a", {"n": 2}, "UPDATE", 5),
        row("a", {"n": 1}, "CREATE", 5),
        row("b", {"n": 3}),
        row("b", None, "DELETE", 1),
        row("c", None) | {"data": "not JSON"},
    ]
    changelog, view = views_of(write_schema(file, field("n", "number")))

    assert {(r["document_id"], r["n"]) for r in evaluate(view.query, EXPORT, rows)} == {("a", 2), ("c", None)}
    assert len(evaluate(view.query, EXPORT, rows)) == 2
    assert sorted(r["n"] or 0 for r in evaluate(changelog.query, EXPORT, rows)) == [0, 0, 1, 2, 2, 3]


def test_200_fields_need_one_window(file):
    fields = [field(f"f{n}", ("string", "number", "timestamp", "geopoint")[n % 4]) for n in range(200)]
    _, view = views_of(write_schema(file, *fields))

    assert len(zetasql.check(view.statement(replace=True), tables(EXPORT))) == 4 + 250
    assert view.query.count(" OVER ") == 1
