import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firestore_relay.core.errors import SettingsError
from firestore_relay.features.erase.lists import MAX_LINES, read_path_list
from firestore_relay.features.erase.targets import MAX_PATHS, is_exported, targets_of
from firestore_relay.registry import FEATURES
from firestore_relay.settings.load import load_settings


def exports(**params):
    environment = {"GCLOUD_PROJECT": "demo-p", "COLLECTION_PATH": "users", **params}
    return list(load_settings(environment, FEATURES).exports.values())


USERS = exports()


def read(text, encoding="utf-8"):
    content = io.BytesIO(text.encode(encoding))
    content.name = "list.csv"
    return read_path_list(io.TextIOWrapper(content, "utf-8-sig"), USERS)


@pytest.mark.parametrize(
    "text",
    [
        "users/ada\nusers/bob",
        "\ufeff users/ada \r\n\r\n\tusers/bob\r\n",
        "users/ada\rusers/bob\r",
        "\"users/ada\"\n'users/bob' ",
        "\u201cusers/ada\u201d\n\u2018users/bob\u2019",
        "users/ada,2026-01-05\nusers/bob , 2026-01-06\n,\n",
        "users/ada;1,5\nusers/bob;2,5",
        "users/ada|x\nusers/bob|y",
        "users\nusers/ada\nusers/bob",
        "Requests of 01/05/2026\n\npath,asked\nusers/ada,2026-01-05\nusers/bob",
        "asked\tpath\tnote\n01/05/2026\tusers/ada\tn/a\n\tusers/bob\tn/a",
        'sep=;\n"path";"note"\n"users/ada";"two\nlines"\n"users/bob";"a ""b"", c"',
    ],
)
def test_a_list_as_people_save_it(text):
    assert read(text).entries == ["users/ada", "users/bob"]


def test_an_id_keeps_a_separator_that_other_lines_lack_and_a_space_in_quotes():
    text = 'users/ada\nusers/Smith,John\n"users/bob "'

    assert read(text) == ([], ["users/ada", "users/Smith,John", "users/bob "])


def test_only_lines_above_the_first_path_are_headings():
    assert read("users\nusers/ada\nbob\nusers") == (["users"], ["users/ada", "bob", "users"])
    assert read("ada\nbob") == ([], ["ada", "bob"])


@pytest.mark.parametrize(
    ("text", "headings", "entry"),
    [
        ("ada\nusers/bob", [], "ada"),
        ("Ada King\nusers/bob", [], "Ada King"),
        ("ada,id\nusers/bob,passport", [], "ada,id"),
        ("Requests\nDocument Path\nada\nusers/bob", ["Requests", "Document Path"], "ada"),
    ],
)
def test_an_id_above_the_first_path_is_no_heading(text, headings, entry):
    assert read(text) == (headings, [entry, "users/bob"])


@given(
    ids=st.lists(st.text("a,;|\t\"' é", min_size=1, max_size=6), min_size=1, max_size=4),
    separator=st.sampled_from(",;\t|"),
)
def test_whatever_a_spreadsheet_quotes_comes_back(ids, separator):
    paths, file = [f"users/{each}" for each in ids], io.StringIO()
    csv.writer(file, delimiter=separator, quoting=csv.QUOTE_ALL).writerows([path, "x"] for path in paths)

    assert read(file.getvalue()).entries == paths


@pytest.mark.parametrize(
    ("text", "encoding", "words"),
    [
        ("users/ada,users/admin", "utf-8", "more than one column"),
        ('users/ada,"open\nusers/bob,x', "utf-8", "Line 1 of list.csv"),
        ("users/ada", "utf-16", "not UTF-8"),
        ("users/a\n" * (MAX_LINES + 1), "utf-8", "too long"),
    ],
    ids=["two columns", "open quote", "utf-16", "endless"],
)
def test_what_cannot_be_read_for_certain_is_refused(text, encoding, words):
    with pytest.raises(SettingsError, match=words):
        read(text, encoding)


def test_a_collection_is_a_target_only_as_an_argument():
    targets = targets_of(USERS, ["orders"], ["users", "users/ada/posts", "users/ada"], recursive=True)

    assert (list(targets.paths), list(targets.refused)) == (
        ["orders", "users/ada"],
        ["users", "users/ada/posts"],
    )


def test_too_many_paths_are_refused():
    with pytest.raises(SettingsError, match="at most 100,000 paths"):
        targets_of(USERS, [], (f"users/{n}" for n in range(MAX_PATHS + 1)), recursive=False)


def test_a_full_name_does_not_erase_its_namesake_in_another_database():
    (first,) = USERS
    second = first._replace(root="projects/demo-p/databases/second/documents")
    name = f"{second.root}/users/ada"

    assert "namesake" in targets_of([first, second], [name], [], recursive=False).refused[name]


@pytest.mark.parametrize(
    ("pattern", "path", "expected"),
    [
        ("users/{uid}/posts", "users/ada", True),
        ("users/{uid}/posts", "users/ada/posts", True),
        ("users/{uid}/posts", "users/ada/likes", False),
        ("users", "users/ada/posts/1", False),
        ("orgs/{rest=**}/posts", "orgs/o/x/y", True),
        ("orgs/{rest=**}/posts", "users/ada", False),
    ],
)
def test_what_a_recursive_erasure_reaches(pattern, path, expected):
    assert is_exported(exports(COLLECTION_PATH=pattern), path, recursive=True) == expected
