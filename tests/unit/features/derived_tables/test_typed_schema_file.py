"""Schema files as people save them, and what they are told about a bad one."""

import json

import pytest

from firestore_relay.features.derived_tables.views import schema_file
from firestore_relay.features.derived_tables.views.definitions import typed_views
from firestore_relay.features.derived_tables.views.model import (
    MAX_COLUMNS,
    MAX_DEPTH,
    MAX_FILE_BYTES,
    SchemaError,
)
from tests.support.changelogs import export_with, field, views_of, write_schema

TEXT = json.dumps(
    {"fields": [field("größe", "number"), field("by", "map", field("name", "string"))]},
    indent=2,
    ensure_ascii=False,
)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "post.json"


def refusal(file):
    with pytest.raises(SchemaError) as caught:
        views_of(file)
    assert str(caught.value).startswith(f"{file}: ")
    return str(caught.value).removeprefix(f"{file}: ")


def nested(depth):
    return field("leaf", "string") if depth == 1 else field("m", "map", nested(depth - 1))


@pytest.mark.parametrize(
    "saved",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace('"number"', '"NUMBER"').replace('"map"', '" Map "').encode(),
        TEXT.replace('"number"', '"number", "column_name": "", "description": null').encode(),
        TEXT.replace('"fields"', '"$schema": "x", "fields"', 1).encode(),
    ],
    ids=["BOM", "UTF-16", "CRLF", "letter case", "blank keys", "other top-level key"],
)
def test_the_way_of_saving_makes_no_difference(file, saved):
    file.write_text(TEXT, "utf-8")
    expected = views_of(file)
    file.write_bytes(saved)
    assert views_of(file) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "line 1, column 1: this is not valid JSON (Expecting value, at the end of the file)"),
        (b"// Posts\n{}", "line 1, column 1: this is not valid JSON (Expecting value, at '// Posts')"),
        (b'{\r\n"fields": [\r\n  {"name" "a"}]}', "line 3, column 11: this is not valid JSON (Expecting ':'"),
        (TEXT.encode("cp1252"), "line 4: this is not UTF-8 text"),
        (b"[]", "this must be an object such as"),
        (b'{"Fields": []}', 'give it a list such as "fields"'),
        (b'{"fields": [{"name": "a", "name": "b"}]}', "fields[0]: the key 'name' is there twice"),
        (b'{"fields": [{"name": "\\ud800"}]}', 'fields[0]: "name" must be a string'),
        pytest.param(b"[" * 100_000, "fields nest at most 20 deep", id="brackets"),
        pytest.param(b" " * (MAX_FILE_BYTES + 1), "a schema file holds at most 1,048,576", id="size"),
    ],
)
def test_a_malformed_file_gets_the_place_and_the_cause(file, content, message):
    file.write_bytes(content)
    assert refusal(file).startswith(message)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ("title", "fields[1]: this must be an object"),
        ({"type": "string"}, 'fields[1]: give it a "name"'),
        ({"name": 5, "type": "string"}, 'fields[1]: "name" must be a string'),
        ({"name": "b"}, "fields[1]: 'b' has no \"type\". Use one of string, number,"),
        (field("b", "map", field("c", "int")), "fields[1].fields[0]: 'c' has the unknown type 'int'"),
        (field("b", "map"), 'fields[1]: give it a list such as "fields"'),
        (field("b", "string", description="x" * 1025), "fields[1]: a description holds at most 1,024"),
        (field("A", "number"), "fields[1]: fields[0] already gives the column A"),
        (field("a_index", "number"), "fields[0]: fields[1] already gives the column a_index"),
        (field("Timestamp", "number"), "fields[1]: the changelog already gives the column Timestamp"),
        (field("_partitiontime", "number"), "fields[1]: BigQuery reserves column names"),
        (field("b" * 301, "number"), "fields[1]: a column name holds at most 300"),
    ],
)
def test_a_bad_field_gets_the_place_and_the_cause(file, bad, message):
    assert refusal(write_schema(file, field("a", "array"), bad)).startswith(message)


def test_nesting_is_limited(file):
    assert "m_" * (MAX_DEPTH - 1) + "leaf" in views_of(write_schema(file, nested(MAX_DEPTH)))[0].descriptions
    assert "nest at most 20 deep" in refusal(write_schema(file, nested(MAX_DEPTH + 1)))


def test_columns_are_limited(file):
    fields = [field(f"f{n}", "string") for n in range(MAX_COLUMNS - 3)]
    assert len(views_of(write_schema(file, *fields[1:]))[0].descriptions) == MAX_COLUMNS
    assert refusal(write_schema(file, *fields)).startswith("this gives 1,001 columns")


def test_the_length_of_the_sql_is_limited(file):
    fields = [field(f"f{n}", "timestamp") for n in range(900)]
    assert "characters of SQL, and a view holds 256,000" in refusal(write_schema(file, *fields))


def test_the_length_of_a_view_name_is_limited(tmp_path):
    schema = schema_file.read(write_schema(tmp_path / f"{'s' * 200}.json"))
    with pytest.raises(SchemaError, match="a view's name holds at most 1,024 bytes"):
        typed_views(export_with(TABLE_ID="t" * 900), [schema])


def test_a_key_without_effect_gets_a_warning(file):
    write_schema(file, field("a", "string", columnName="b"), field("c", "array", field("d", "string")))
    assert [warning.split(" is ignored")[0] for warning in schema_file.read(file).warnings] == [
        f"{file}: fields[0]: 'columnName'",
        f"{file}: fields[1]: 'fields'",
    ]


def test_a_folder_stands_for_its_json_files(tmp_path):
    for name in ("b.JSON", "a.json", "._a.json", "README.md"):
        (tmp_path / name).touch()
    (tmp_path / "empty").mkdir()

    assert schema_file.find([tmp_path, tmp_path / "a.json"]) == [tmp_path / "a.json", tmp_path / "b.JSON"]
    with pytest.raises(SchemaError, match=r"empty: this folder holds no \.json file"):
        schema_file.find([tmp_path / "empty"])


def test_two_files_cannot_give_one_view(tmp_path):
    schemas = [schema_file.read(write_schema(tmp_path / name)) for name in ("a-b.json", "a_b.json")]
    with pytest.raises(SchemaError, match=r"a_b\.json: .*a-b\.json also gives posts_schema_a_b_changelog"):
        typed_views(export_with(), schemas)
