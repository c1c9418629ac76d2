"""Reading and writing tables.yml, and what its intervals do to upkeep's schedule."""

import copy
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firestore_relay.core.errors import SettingsError
from firestore_relay.features.derived_tables.params import in_whole_runs
from firestore_relay.features.derived_tables.typed import edits
from firestore_relay.features.derived_tables.typed.model import FieldRule, TableRule, TypedField, TypedTable
from firestore_relay.features.derived_tables.typed.pinning import Unlisted, with_additions
from firestore_relay.features.derived_tables.typed.tables_file import find_rules, parse
from firestore_relay.registry import FEATURES
from firestore_relay.settings.load import load_settings

CLEAN = """\
users/*/orders:
  keep_deleted: true
  new_fields: hold
  fields:
    total: float
    tags: string_array
    buyer: {type: string, formerly: [client]}
logs: drop
"""


def rules_of(text):
    return parse(text.encode())


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        ("---\n# Ours\n" + CLEAN.replace("  ", "    ").replace("\n", "  \n\n")).encode(),
        CLEAN.replace("users/*/orders", "/users/{uid}/orders/").encode(),
        CLEAN.replace("true", "Yes").replace("hold", '"HOLD"').replace("drop", "Drop").encode(),
        CLEAN.replace("keep_deleted", "Keep-Deleted").replace("float", "FLOAT64").encode(),
        CLEAN.replace("string_array", "ARRAY<STRING>").replace("[client]", "client").encode(),
        CLEAN.replace("string_array", "string[]")
        .replace("keep_deleted: true", "<<: {keep_deleted: on}")
        .encode(),
    ],
)
def test_it_is_read_as_people_type_and_save_it(content):
    assert parse(content) == rules_of(CLEAN)


def test_a_name_that_yaml_would_take_for_something_else_is_a_name():
    words = ["on", "no", "null", "007", "1e3", "2026-01-05", "~", "drop", "first name"]
    (rule,) = rules_of("no:\n  fields:\n" + "".join(f"    {word}: int\n" for word in words)).values()

    assert [field.path for field in rule.fields] == [(word,) for word in words]


def test_an_empty_file_or_entry_decides_nothing():
    assert [rules_of(text) for text in ("", "# Later.\n", "a:\n")] == [
        {},
        {},
        {"a": TableRule(is_listed=True)},
    ]


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("a:\n  fields:\n    total: flaot", 3, "write float"),
        ("a:\n  fields:\n    total: money", 3, "use one of boolean"),
        ("a:\n  keep_delted: true", 2, "Write keep_deleted"),
        ("a:\n  total: float", 2, "goes under `fields:`"),
        ("a:\n  history: maybe", 2, "use true or false"),
        ("a:\n  refresh_every: 10s", 2, "5m or more"),
        ("a:\n  table: my-table", 2, "letters, digits and underscores"),
        ("a:\n\tfields: {}", 2, "Indent with spaces"),
        ("a:\n  fields:\n    total:float", 3, "such as `total: float`"),
        ("a:\n  fields:\n    - total", 3, "such as `total: float`"),
        ("a:\n  fields:\n    home:\n      city: string", 4, "write home.city"),
        ("a:\n  fields:\n    likes.*: json", 3, "name one field"),
        ("a:\n  fields:\n    x: int\n    x: float", 4, "listed twice"),
        ("a:\n  fields:\n    name: string\n    Name: string", 4, "another `column:`"),
        ("a:\n  fields:\n    x: {column: y}", 3, "a type too"),
        ("a:\n  fields:\n    x: {type: int, column: _id}", 3, "firestore-relay has the column _id"),
        ("a:\n  fields:\n    x: {type: int, siblings: {y: text, y: bool}}", 3, "x has the column y"),
        ("a:\n  fields:\n    x: {type: int, column: _table_x}", 3, "BigQuery reserves"),
        ("a:\n  fields:\n    x: drop\n    x.y: int", 4, "x is dropped"),
        ("a:\n  fields:\n    x: {type: int, formerly: y}\n    y: int", 4, "a former name"),
        ("a:\n  fields:\n    x: int\n    x[].y: int", 4, "the type array"),
        ("a: {table: b}\nb:", 2, "a has the table b already"),
        ("users/ada/orders:", 1, "users/*/orders"),
        ("a: yes", 1, "`drop`, or options"),
        ("- a", 1, "such as `orders:`"),
        ("a: " + "[" * 100_000, 1, "not valid YAML"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_is_named_with_its_line_and_the_fix(text, line, words):
    with pytest.raises(SettingsError, match=f"^tables.yml, line {line}: ") as error:
        rules_of(text)
    assert words in str(error.value)


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_writing_keeps_entries_and_comments(line_end):
    mine = "# Top.\nusers/{uid}/orders:  # Ours.\n    history: yes\n    fields:\n"
    mine += "        # Why.\n        on: INT  # Kept.\n        total: float\n\nlogs: drop\n"
    fields = [
        FieldRule(("total",), "double", siblings=(("total__v_string", "string"),)),
        FieldRule(("no",), "map"),
    ]
    additions = [Unlisted("users/*/orders", None, fields), Unlisted("a-b", "a_b_2", [])]

    written = with_additions(mine.replace("\n", line_end), additions)

    lines = written.split(line_end)
    assert [line for line in mine.splitlines() if line not in lines] == ["        total: float"]
    rules = rules_of(written)
    assert (rules["users/*/orders"].fields[1:], rules["a-b"].table) == (tuple(fields), "a_b_2")


@given(
    st.lists(
        st.text(min_size=0, max_size=5) | st.sampled_from(["<<", "on", "a.b", "x[]"]), min_size=1, max_size=3
    )
)
def test_any_field_that_is_written_is_read_back(path):
    fields = [FieldRule(tuple(path), "array", column="c"), FieldRule(tuple(path), "string", tuple(path), "d")]

    written = with_additions("# Only a comment.", [Unlisted("a", None, fields)])

    assert written.startswith("# Only a comment.\n")
    assert rules_of(written)["a"].fields == tuple(fields)


INFERRED = TypedTable(
    "a",
    "a",
    [
        TypedField(("n",), "integer", "n"),
        TypedField(("Größe",), "integer", "Grou00dfe"),
        TypedField(("m",), "record"),
        TypedField(("m", "k"), "string", "m__k"),
    ],
)


@pytest.mark.parametrize(
    ("entry", "columns", "rebuilds"),
    [
        ("{table: b, history: true, new_fields: hold, refresh_every: 1d}", "n Grou00dfe m__k", False),
        ("{fields: {n: integer, Größe: integer, m.k: string}}", "n Grou00dfe m__k", False),
        ("{fields: {n: float}}", "n Grou00dfe m__k", True),
        ("{fields: {m: json}}", "m n Grou00dfe", True),
        ("{fields: {m: drop}}", "n Grou00dfe", True),
        ("{fields: {x: {type: string, column: N, formerly: m.k}}}", "N Grou00dfe", True),
        ("{keep_deleted: true}", "n Grou00dfe m__k", True),
    ],
)
def test_an_edit_needs_the_older_rows_only_if_their_cells_change(entry, columns, rebuilds):
    table = copy.deepcopy(INFERRED)

    edits.apply_rule(table, rules_of(f"a: {entry}")["a"], None, ())

    assert ([field.column for field in table.columns], bool(table.rebuild)) == (columns.split(), rebuilds)


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    base = {"GCLOUD_PROJECT": "demo-x", "COLLECTION_PATH": "orders", "TYPED_DATASET": "app"}
    return lambda **params: load_settings(base | params, FEATURES)


def test_a_mistake_stops_the_deploy_and_what_has_no_effect_is_named(load, tmp_path):
    (tmp_path / "tables.yml").write_text("orders:\n  fields:\n    total: flaot\n")
    with pytest.raises(SettingsError, match="yml, line 3"):
        load()
    assert "tables.yml has no effect without TYPED_DATASET." in load(TYPED_DATASET="").warnings

    (tmp_path / "tables.yml").write_text("order:\n")
    assert any("lists order, which no export" in each for each in load().warnings)


@pytest.mark.parametrize(
    ("every", "schedule", "runs", "waits"),
    [
        ("5m", "every 15 minutes", "every 5 minutes", 5),
        ("20m", "every 15 minutes", "every 15 minutes", 15),
        ("1h", "every 15 minutes", "every 15 minutes", 60),
        ("6h", "every day 03:00", "every 360 minutes", 360),
        ("1h", "every day 03:00", "every day 03:00", 60),
    ],
)
def test_upkeep_runs_often_enough_for_the_refresh(load, every, schedule, runs, waits):
    settings = load(REFRESH_EVERY=every, UPKEEP_SCHEDULE=schedule)
    interval = timedelta(**{"minutes" if every[-1] == "m" else "hours": int(every[:-1])})

    assert (settings.upkeep.schedule.text, in_whole_runs(interval, settings)) == (
        runs,
        timedelta(minutes=waits),
    )


def test_in_a_codebase_the_file_lies_beside_main_py(load, tmp_path, monkeypatch):
    (tmp_path / "firebase.json").write_text(
        '{"functions": [{"source": "relay", "codebase": "firestore-relay"}]}'
    )
    (tmp_path / "relay/firestore_relay").mkdir(parents=True)
    (tmp_path / "relay/main.py").touch()
    (tmp_path / "tables.yml").write_text("orders: drop")
    assert any(f"Move it to {tmp_path / 'relay/tables.yml'}" in each for each in load().warnings)
    assert find_rules() == {}

    (tmp_path / "tables.yml").rename(tmp_path / "relay/tables.yml")
    assert find_rules()["orders"].drop

    # A deployed function has only that folder, and there the file's absence counts too.
    (tmp_path / "firebase.json").unlink()
    assert find_rules() is None
    monkeypatch.chdir(tmp_path / "relay")
    assert find_rules()["orders"].drop
    (tmp_path / "relay/tables.yml").unlink()
    assert find_rules() == {}
