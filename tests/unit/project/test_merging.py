"""`setup --write` and `init`, which merge our rules and indexes into the user's files."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firestore_relay.project.setup.markers import merge_indexes, merge_rules
from firestore_relay.settings.codebase import read_json, without_comments
from tests.support.extension_project import contents

RULES = """\
rules_version = '2';
// match /databases/{old}/documents {
service cloud.firestore {
  match /databases/{db}/documents { // Ours.
    match /posts/{id} {
      allow read: if resource.data.url == 'https://example.com/*';
    }
  }
}
"""
STORAGE = "rules_version = '2';\nservice firebase.storage {\n  match /b/{bucket}/o {\n  }\n}\n"
THEIRS = {"collectionGroup": "posts", "fieldPath": "body", "indexes": []}
OURS = {"collectionGroup": "backups", "fieldPath": "*", "indexes": []}
FILES = {
    "firestore.rules": RULES,
    "storage.rules": STORAGE,
    "indexes.json": "// Mine.\n" + json.dumps({"indexes": [], "fieldOverrides": [THEIRS]}, indent=2),
    "other.rules": RULES,
}
CONFIG = {
    "firestore": [
        {"database": "logs", "rules": "other.rules"},
        {"database": "(default)", "rules": "firestore.rules", "indexes": "indexes.json"},
    ],
    "storage": {"rules": "storage.rules"},
}


def without_ours(content):
    return re.sub(
        rb"[ \t]*// firestore-relay: begin.*?firestore-relay: end\r?\n", b"", content, flags=re.DOTALL
    )


@pytest.fixture
def shop(cli, tmp_path):
    (tmp_path / "firebase.json").write_text(json.dumps(CONFIG))
    (tmp_path / ".firebaserc").write_text(json.dumps({"projects": {"default": "demo-shop"}}))
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    return tmp_path


@pytest.mark.parametrize(("mark", "line_end"), [("", "\n"), ("\ufeff", "\r\n")])
def test_init_merges_and_setup_follows_the_params_and_no_other_line_changes(mark, line_end, shop, cli):
    before = {name: (mark + text.replace("\n", line_end)).encode() for name, text in FILES.items()}
    for name, content in before.items():
        (shop / name).write_bytes(content)

    cli("init", ".", "--with-claims")

    after = contents(shop)
    assert {name: without_ours(after[name]) for name in FILES} == before
    assert [name for name in FILES if after[name] == before[name]] == ["other.rules"]
    assert all(after[name].count(b"\n") == after[name].count(line_end.encode()) for name in FILES)
    assert re.search(
        r"// Ours.\n    // firestore-relay: begin.*/databases/\$\(db\)/",
        (shop / "firestore.rules").read_text(),
        re.DOTALL,
    )
    assert b"function relayIsMember" in after["storage.rules"]
    overrides = read_json(shop / "indexes.json")["fieldOverrides"]
    assert (overrides[0]["collectionGroup"], overrides[-1]) == ("firestoreRelayBackups", THEIRS)
    assert "up to date" in cli("setup", "--write").stdout

    (shop / "functions/.env").write_text("COLLECTION_PATH=posts\nBACKUP_COLLECTION=spare\n")
    assert "Would merge" in cli("setup", "--write", "--dry-run").stdout
    assert contents(shop)["firestore.rules"] == after["firestore.rules"]
    cli("setup", "--write")
    rules = (shop / "firestore.rules").read_bytes()
    assert b"match /spare/" in rules and b"relayIsMember" not in rules
    assert (without_ours(rules), (shop / "storage.rules").read_bytes()) == (
        before["firestore.rules"],
        before["storage.rules"],
    )


def test_what_was_pasted_from_an_earlier_setup_is_not_repeated(shop, cli):
    cli("init", ".", "--with-claims")
    cli("setup", "out")
    pasted = (shop / "out/relay.rules").read_text().replace("\n", "\n    ")
    mine = RULES.replace("{db}", "{database}").replace("// Ours.\n", f"\n{pasted}\n")
    (shop / "firestore.rules").write_text(mine)
    (shop / "indexes.json").write_text((shop / "out/relay.indexes.json").read_text())

    assert "up to date" in cli("setup", "--write").stdout

    (shop / "firestore.rules").write_text(edited := mine.replace("['staff']", "['boss']"))
    assert "defines relayIsStaff otherwise" in cli("setup", "--write", status=1).stderr
    assert (shop / "firestore.rules").read_text() == edited


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("firestore.rules", RULES.replace("// Ours.", "\n// firestore-relay: begin").encode(), "no partner"),
        ("firestore.rules", b"service cloud.firestore { }", "has no `match /databases/"),
        ("firestore.rules", RULES.encode("utf-16"), "not UTF-8"),
        ("indexes.json", b'{"indexes": [}', "not valid JSON: Expecting value: line 1 column 14"),
        ("indexes.json", b"[]", "does not hold indexes"),
        ("firebase.json", b'{"functions": {"codebase": "firestore-relay"}}', "`firebase init firestore"),
    ],
)
def test_a_file_that_cannot_take_ours_is_named_and_left_alone(name, content, cause, shop, cli):
    cli("init", ".")
    (shop / name).write_bytes(content)

    assert cause in cli("setup", "--write", status=1).stderr
    assert (shop / name).read_bytes() == content


@given(
    st.fixed_dictionaries(
        {},
        optional={
            key: st.lists(st.sampled_from([THEIRS, OURS]), unique_by=str)
            for key in ("indexes", "fieldOverrides")
        },
    ),
    st.sampled_from([None, 2, "\t"]),
    st.sampled_from(["", " // [{\n", " /* a\nb */"]),
)
def test_indexes_in_any_layout_end_up_with_each_entry_once(theirs, indent, comment):
    text = json.dumps(theirs, indent=indent).replace("{", "{" + comment, 1)
    ours = {"indexes": [OURS], "fieldOverrides": [OURS]}

    merged = merge_indexes(text, ours)

    found = json.loads(without_comments(merged))
    for key in ours:
        assert sorted(map(str, found[key])) == sorted({str(OURS), *map(str, theirs.get(key, ()))})
    assert merge_indexes(merged, ours) == merged
    assert json.loads(without_comments(merge_indexes(merged, {}))) == theirs


@pytest.mark.parametrize("step", ["\t", "    "])
def test_our_rules_line_up_with_the_users(step):
    merged = merge_rules(RULES.replace("  ", step), "match /x/{y} {\n}\n", "firestore")

    assert f"\n{step * 2}match /x/" in merged


def test_rules_on_one_line_are_split_once():
    text = "service cloud.firestore { match /databases/{d}/documents { match /a/{b} { allow read; } } }"

    merged = merge_rules(text, "match /x/{y} {\n}\n", "firestore")

    assert merge_rules(merged, "match /x/{y} {\n}\n", "firestore") == merged
    assert without_ours(merged.encode()).decode().split() == text.split()
