"""How typed tables' columns are inferred and filled. ZetaSQL evaluates the SQL."""

import json
import math
import re
import string
from datetime import UTC, datetime
from random import Random
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firestore_relay.adapters.bigquery import Table
from firestore_relay.features.derived_tables import keys
from firestore_relay.features.derived_tables.column_types import TYPES
from firestore_relay.features.derived_tables.shapes import KINDS, MAX_DEPTH, MAX_MAP_KEYS, kind_of
from firestore_relay.features.derived_tables.typed import names
from firestore_relay.features.derived_tables.typed.discovery import Discovery, misfits_query
from firestore_relay.features.derived_tables.typed.inference import Constraints, Inference
from firestore_relay.features.derived_tables.typed.model import (
    FIXED_COLUMNS,
    MAX_FIELDS,
    TypedField,
    TypedTable,
)
from firestore_relay.features.derived_tables.typed.projection import Projection, document_value
from firestore_relay.features.derived_tables.typed.statements import TableStatements
from firestore_relay.settings.model import TableName
from tests.support import typed_model, zetasql
from tests.support.typed_model import point, time_value

TABLES = {"p.d.staged": dict.fromkeys(("document_path", "text", "types"), "STRING")}
STAGED = (
    "(SELECT document_path, PARSE_JSON(text, wide_number_mode => 'round') AS data, "
    "PARSE_JSON(types) AS hints FROM `p.d.staged`)"
)
DOCUMENT = document_value(has_hints=True)
UID = "x7Kq2LmZp9RtB4vNw8YcD3aF5gH1"

VALUES = {
    "boolean": [True],
    "integer": [0, -(2**53), 2**53, 4.0],
    "long_integer": [2**53 + 1, -(2**63), 2**63 - 1],
    "double": [0.5, 1e300, 2**63],
    "not_finite": ["NaN", "-Infinity"],
    "string": ["", "12"],
    "timestamp": [time_value(-62135596800), time_value(253402300799, 999999999)],
    "geopoint": [point(-90, 180), point(89.5, 1e-7)],
    "vector": [{"_values": [1, 0.5]}],
    "map": [
        *({}, {"_values": ["a"]}, {"_values": []}, time_value(1) | {"x": 1}),
        *(time_value(253402300800), time_value(0, -1), time_value(0.5), point(90.5, 0), point(0, True)),
    ],
    "empty_array": [[]],
    "boolean_array": [[True, False]],
    "integer_array": [[1, -2]],
    "long_integer_array": [[1, 2**60]],
    "double_array": [[1, 0.5], [1, "NaN"]],
    "not_finite_array": [["NaN"]],
    "string_array": [["a", '"]', "NaN"]],
    "timestamp_array": [[time_value(1)]],
    "geopoint_array": [[point(1, 2)]],
    "array": [[1, "a"], [1, None], [{"a": 1}], [0.5, 2**60], [[1]]],
}
HINTED = [
    (10, "double", "double"),
    (0, "-0.0", "double"),
    (2**60, "double", "double"),
    ("NaN", "double", "double"),
    ("NaN", None, "string"),
    ("users/a", "reference", "string"),
    (time_value(1), {}, "map"),
    (point(0, 1), "geopoint:0", "geopoint"),
    ([1, "NaN"], ["double"], "double_array"),
    (["a", "NaN"], [None, "double"], "array"),
    ([time_value(1)], [{}], "array"),
]


def evaluate(sql, documents, hints=None):
    rows = [
        {
            "document_path": f"c/{n:04}",
            "text": json.dumps(document),
            "types": each if each is None else json.dumps(each),
        }
        for n, (document, each) in enumerate(zip(documents, hints or [None] * len(documents), strict=True))
    ]
    return zetasql.evaluate(sql, TABLES, {"p.d.staged": rows})


def select(expressions, documents, hints=None):
    selected = ", ".join(f"{sql} AS `{name}`" for name, sql in expressions.items())
    return evaluate(f"SELECT {selected} FROM {STAGED} ORDER BY document_path", documents, hints)


def rows_of(fields, documents, hints=None):
    projection = Projection(fields, DOCUMENT)
    return select({each.column: projection.column(each) for each in fields if each.column}, documents, hints)


def discover(table, documents, hints=None):
    """Runs the real loop of queries, and returns how many it took."""
    queries = []
    bigquery = SimpleNamespace(select=lambda sql: queries.append(sql) or evaluate(sql, documents, hints))
    Discovery(bigquery, table, None, ()).fit_documents(STAGED, has_hints=True)
    return len(queries)


def infer(*documents, fields=(), **constraints):
    inference = Inference(fields, Constraints(FIXED_COLUMNS, **constraints))
    for document in documents:
        inference.add(document)
    inference.extend()
    return inference


def columns(fields):
    return {field.column: field.type for field in fields if field.column}


def test_python_and_bigquery_agree_on_what_each_type_takes():
    cases = [(value, None, kind) for kind, values in VALUES.items() for value in values]
    hints = [None] * len(cases) + [{"f": hint} if hint is not None else {} for _, hint, _ in HINTED]
    cases += HINTED
    tests = {name: f"({each.test(DOCUMENT.at('f'))}) IS TRUE" for name, each in TYPES.items()}

    rows = select(tests, [{"f": value} for value, _, _ in cases], hints)

    assert VALUES.keys() == KINDS
    for (value, hint, kind), recorded, row in zip(cases, hints, rows, strict=True):
        assert kind_of(value, hint, has_hints=recorded is not None) == kind
        assert row == {name: kind in each.takes for name, each in TYPES.items()}, (value, hint)


def test_data_types_decide_where_they_are_recorded():
    document = {
        "price": 10,
        "zero": 0,
        "nan": "NaN",
        "word": "NaN",
        "m": {"t": time_value(1), "l": [1, "NaN"]},
    }
    hints = {"price": "double", "zero": "-0.0", "nan": "double", "m": {"t": {}, "l": ["double"]}}
    table = TypedTable("c", "c")

    discover(table, [document], [hints])

    (row,) = rows_of(table.fields, [document], [hints])
    wanted = {"price": 10.0, "zero": -0.0, "nan": math.nan, "word": "NaN", "m__l": [1.0, math.nan]}
    assert row.pop("m__t") == time_value(1)
    assert repr(sorted(row.items())) == repr(sorted(wanted.items()))


def when(*parts):
    return datetime(*parts, tzinfo=UTC)


@pytest.mark.parametrize(
    ("kind", "converted", "refused"),
    [
        ("string", [(12, "12"), (0.1, "0.1"), (True, "true"), (2**63 - 1, str(2**63 - 1))], [[1], {}]),
        (
            "integer",
            [("12", 12), ("-5", -5), ("0", 0)],
            ["007", "1.5", "12\n", " 1", "0x1F", "9" * 19, 0.5, True],
        ),
        (
            "double",
            [("12.50", 12.5), ("-0.25", -0.25), ("7", 7), ("123456789012.345", 123456789012.345)],
            ["01.5", "1,5", "1e3", "", "1234567890123.456", "9007199254740993", 2**53 + 1, "١"],  # noqa: RUF001
        ),
        ("boolean", [("true", True), ("FALSE", False)], ["yes", 1]),
        (
            "timestamp",
            [
                ("2026-01-05", when(2026, 1, 5)),
                ("2026-01-05 09:30:00", when(2026, 1, 5, 9, 30)),
                ("2026-01-05T09:30:00.123456789+01:00", when(2026, 1, 5, 8, 30, 0, 123456)),
                (time_value(1), when(1970, 1, 1, 0, 0, 1)),
            ],
            ["2026-02-30", "01/05/2026", "2026-01-05T24:00:00Z", 1767225600],
        ),
        (
            "timestamp_seconds",
            [(1767225600.5, when(2026, 1, 1, 0, 0, 0, 500000))],
            [1767225600000, 1e300, "1"],
        ),
        ("timestamp_millis", [(1767225600001, when(2026, 1, 1, 0, 0, 0, 1000))], [1767225600001000, True]),
    ],
)
def test_a_listed_field_converts_what_it_can_without_loss_and_the_rest_gets_a_sibling(
    kind, converted, refused
):
    documents = [{"f": value} for value in (*(value for value, _ in converted), *refused)]
    table = TypedTable("c", "c", [TypedField(("f",), kind, "f", converts=True)])

    assert discover(table, documents[: len(converted)]) == 1
    assert infer(*({"f": value} for value, _ in converted), fields=table.fields).fields == table.fields
    discover(table, documents)

    rows = rows_of(table.fields, documents)
    assert [row["f"] for row in rows] == [cell for _, cell in converted] + [None] * len(refused)
    assert "_data" not in rows[0]
    for row, value in zip(rows[len(converted) :], refused, strict=True):
        typed_model.assert_holds(row, {"f": value}, {each.column: each.path for each in table.columns})


def test_a_former_name_fills_the_field_and_its_siblings():
    documents = [{"buyer": "a", "old": {"client": "b"}}, {"buyer": None, "old": {"client": 5}}, {"who": [1]}]
    table = TypedTable("c", "c", [TypedField(("buyer",), "string", "c", True, (("old", "client"), ("who",)))])

    discover(table, documents)

    assert [tuple(row.values()) for row in rows_of(table.fields, documents)] == [
        ("a", None),
        ("5", None),
        (None, [1]),
    ]


def test_no_value_is_lost_and_earlier_rows_stay_right():
    random, table, documents, rows = Random(2), TypedTable("c", "c"), [], []
    for _ in range(3):
        new = [typed_model.any_document(random, geography=False) for _ in range(8)]
        inference = infer(*new, fields=table.fields, can_widen=lambda field: False)
        assert inference.fields[: len(table.fields)] == table.fields
        table.fields, documents, before = inference.fields, documents + new, rows
        assert evaluate(misfits_query(table, STAGED, has_hints=True), documents) == []
        rows = rows_of(table.fields, documents)

        paths = {field.column: field.path for field in table.columns}
        for row, document in zip(rows, documents, strict=True):
            typed_model.assert_holds(row, document, paths)
        for row, old in zip(rows, () if inference.needs_older_rows else before, strict=False):
            assert all(repr(row[c] or None) == repr(old.get(c) or None) for c in paths)


@pytest.mark.parametrize(
    "rare",
    [
        {"new": None},
        {"n": "x"},
        {"m": {"k": 1, 'q"\\': 1}},
        {"m": 1},
        {"l": [{"k": 1}, {"deep": {"x": 1}}]},
        "no map",
    ],
)
def test_one_document_among_many_is_found(rare):
    table, usual = TypedTable("c", "c"), [{"n": n, "m": {"k": 1}, "l": [{"k": 1}, 2]} for n in range(30)]
    assert discover(table, usual) == 3  # The document's fields, its members' fields, and then nothing.
    before = repr(table)
    assert discover(table, usual) == 1

    discover(table, [*usual, rare])

    assert repr(table) != before
    assert ("_data" in columns(table.fields)) == (rare == "no map")


def test_maps_keyed_by_data_are_one_json_column():
    deep = {"leaf": 1}
    for _ in range(MAX_DEPTH):
        deep = {"d": deep}
    data_keys = [
        UID,
        "user_2NNEqL2nrIRdJ194ndJqAHwEfxC",
        "auth0|5f7c",
        "cus_QXg1o8vcGmoR32",
        "q_1773628362638",
    ]
    data_keys += ["INV-2026-0042", "U02ABCD9XYZ", "https://example.com/a"]
    data_keys += ["CUST-017", "2026-01-05", "2026-01", "42", "ada@example.com", "-NxK3f_9ZqT0bWc7LmPa"]
    maps = {f"m{n}": {key: 1} for n, key in enumerate(data_keys)}
    document = {
        "home": {"city": "Bern", "2fa": True},
        "crowd": {f"key{n}": 1 for n in range(MAX_MAP_KEYS + 1)},
    }

    found = infer(document, maps, deep, *({"handles": {f"user{n}": 1}} for n in range(25)))

    whole = dict.fromkeys([*maps, "handles", "crowd", "__".join("d" * MAX_DEPTH)], "map")
    assert columns(found.fields) == {"home__city": "string", "home__2fa": "boolean"} | whole


def test_keys_that_come_one_by_one_turn_out_to_be_data_and_keep_their_columns():
    steps = [infer()]
    for name in string.ascii_lowercase:
        steps.append(infer({"likes": {name: True}}, fields=steps[-1].fields))

    assert list(columns(steps[-1].fields)) == [
        *(f"likes__{name}" for name in string.ascii_lowercase[:19]),
        "likes",
    ]
    assert [number for number, step in enumerate(steps) if step.needs_older_rows] == [20]


@pytest.mark.parametrize(
    ("batches", "long_integers", "wanted"),
    [
        ([[1, 0.5]], False, {"x": "double"}),
        ([[1], [0.5]], False, {"x": "double"}),
        ([[1], [0.5]], True, {"x": "integer", "x__v_double": "double"}),
        ([[0.5, 2**60, 1]], False, {"x": "integer", "x__v_double": "double"}),
        ([[0.5], [1], [2**60]], False, {"x": "double", "x__v_integer": "integer"}),
        ([[0.5], ["NaN"], ["a"]], False, {"x": "double", "x__v_string": "string"}),
        ([["a", "b", 1]], False, {"x": "string", "x__v_integer": "integer"}),
        ([[[]], [["a"]], [[1, "a"]]], False, {"x": "string_array", "x__v_array": "array"}),
        ([[[1, "a"]], [["a"]]], False, {"x": "array"}),
        ([[[1]], [[0.5]]], False, {"x": "double_array"}),
        ([[[1]], [[0.5]]], True, {"x": "integer_array", "x__v_double_array": "double_array"}),
    ],
)
def test_a_column_widens_or_gets_a_sibling(batches, long_integers, wanted):
    fields = []
    for values in batches:
        found = infer(*({"x": each} for each in values), fields=fields, can_widen=lambda _: not long_integers)
        fields = found.fields
    assert columns(fields) == wanted
    assert found.needs_older_rows == (wanted == {"x": "double_array"})


@given(
    st.lists(
        st.dictionaries(
            st.text("aA_ é名1.", max_size=4) | st.sampled_from(["_table", "_TABLE", "_file"]),
            st.sampled_from([values[0] for values in VALUES.values()]),
        )
    )
)
def test_names_are_legal_distinct_and_never_change(documents):
    fields = []
    for document in documents:
        before, fields = fields, infer(document, fields=fields).fields
        assert [f.column for f in fields[: len(before)]] == [f.column for f in before]
        assert infer(document, fields=fields).fields == fields
    taken = [name.lower() for name in (*FIXED_COLUMNS, *(field.column for field in fields if field.column))]
    assert len(set(taken)) == len(taken)
    assert not [name for name in taken if name.startswith(("_table_", "_file_"))]


@given(
    st.lists(st.text(), min_size=1, max_size=3), st.sampled_from(["", "_TABLE_", "_partition", "x" * 1500])
)
def test_any_key_gives_a_legal_name(path, start):
    column = names.column_name([start + key for key in path])

    assert re.fullmatch(r"(?!(?i:_TABLE_|_PARTITION))[A-Za-z_]\w{0,200}", column, re.ASCII)
    assert re.fullmatch(r"[A-Za-z]\w{0,200}", names.table_name("/*/".join(path)), re.ASCII)


def test_names_are_readable_and_clashing_ones_are_numbered():
    fields = infer(dict.fromkeys(["first name", "first_name", "_id", "Größe", "👍", "名前"], "x")).fields
    fields = infer({"First_Name": "x"}, fields=fields).fields

    assert {field.path[0]: field.column for field in fields} == {
        "first_name": "first_name",
        "first name": "first_name_2",
        "First_Name": "First_Name_3",
        "_id": "_id_2",
        "Größe": "Grosse",
        "👍": "thumbsup",
        "名前": "MingQian",
    }


@pytest.mark.parametrize(
    ("alphabet", "length", "share"),
    [
        (string.ascii_letters + string.digits, 14, 0.97),  # Stripe's, after their prefix.
        (string.ascii_letters + string.digits, 20, 0.99),  # Firestore's.
        (string.ascii_letters + string.digits, 28, 0.995),  # Auth's.
        (string.ascii_letters + string.digits + "-_", 21, 0.98),
        (string.ascii_lowercase + string.digits, 24, 0.98),
        ("0123456789abcdef", 24, 0.995),
    ],
)
def test_generated_ids_are_recognised(alphabet, length, share):
    random = Random(0)
    assert sum(keys.is_id("".join(random.choices(alphabet, k=length))) for _ in range(2000)) >= share * 2000


def test_long_names_are_not_taken_for_ids():
    fields = """totalQuestionsInQuiz isB2BCustomerWithVATId lastLoginAttemptTimestamp addressLine1PostalCode2
    isOAuth2TokenRefreshed sha256OfPdfAttachment rechnungsAdressePLZ KUNDENNUMMER2024 utm_campaign_2024_spring
    p95LatencyMs7d x509CertSHA256 is2FAEnabledViaSMS revenueQ1FY2024 Billing_Address_Line_2
    szczegolyZamowienia"""

    assert list(filter(keys.is_id, fields.split())) == []


def test_one_wide_document_takes_no_columns_from_the_rest():
    wide = {f"junk{n}": 1 for n in range(1100)} | {"name": "x"}

    first = infer(wide, {"name": "y", "age": 1})

    assert columns(first.fields) == {"name": "string", "age": "integer", "_data": "json"}
    assert "next" in columns(infer({"next": 1}, fields=first.fields).fields)
    assert len(columns(infer(wide, wide).fields)) == MAX_FIELDS + 1


@pytest.mark.parametrize("key_length", [12, 1500])
@pytest.mark.parametrize("value", [1, [time_value(1)]])
def test_past_the_limits_the_rest_is_json_and_the_statements_fit(key_length, value):
    document = {f"f{n}_".ljust(key_length, "x"): value for n in range(MAX_FIELDS + 1)}

    table = TypedTable("c", "c", infer(document, document).fields)

    assert table.fields[-1].column == "_data"
    statements = TableStatements(table, Table(TableName("p", "d", "c")), STAGED, None, has_hints=True)
    sql = [
        statements.rebuild(),
        statements.count_differences(),
        misfits_query(table, STAGED, has_hints=True),
    ]
    assert max(map(len, sql)) < 1_000_000


def test_a_wide_table_gives_valid_sql():
    document = {f"field{n}": True for n in range(700)}
    table = TypedTable("c", "c", infer(document, document).fields)

    assert len(columns(table.fields)) == 700
    zetasql.check(misfits_query(table, STAGED, has_hints=True), TABLES)
