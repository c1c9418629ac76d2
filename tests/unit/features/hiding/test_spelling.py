import pytest

from firestore_relay.features.hiding.spelling import SpellingCheck
from firestore_relay.services.hooks import Alias
from firestore_relay.settings.load import load_settings

DOCUMENTS = {
    "users/ada": {
        "email": 1,
        "firstName": 1,
        "größe": 1,
        "a.b": 1,
        "home": {"street": 1},
        "cards": [{"number": 1}],
        "friends": {"bob@example.com": {"phone": 1}},
        "scores": {"x": {"best": 1}, "y": {"best": 1}},
    },
    "users/ada/invoices/1": {"customer_email": 1},
    "notes/1": {"text": 1},
}
FROM_TABLES_YML = [Alias("people", "users"), Alias("road", "users", ("home", "street"))]


def suggestions(param, entries, **params):
    settings = load_settings({"COLLECTION_PATH": "**", "TABLE_ID": "all", param: entries, **params})
    export = settings.exports["default"]
    check = SpellingCheck(settings, export, FROM_TABLES_YML)
    for path in filter(export.covers, DOCUMENTS):
        check.add(path, DOCUMENTS[path])
    return [text for each in check.misspellings() for text in each.suggestions]


@pytest.mark.parametrize("param", ["EXCLUDE_FIELDS", "HASH_FIELDS", "INCLUDE_FIELDS"])
@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ("Email", "email"),
        ("users:Email", "users:email"),
        ("Users:email", "users:email"),
        ("users.email", "users:email"),
        ("first_name", "firstName"),
        ("GRÖSSE", "größe"),
        ("a_b", "`a.b`"),
        ("users:home__street", "users:home.street"),
        ("Home.*", "home.*"),
        ("scores.*.Best", "scores.*.best"),
        ("**.Street", "home.street **.street"),
        ("users__invoices:customer_email", "users/*/invoices:customer_email"),
        ("invoices:customerEmail", "users/*/invoices:customer_email"),
        ("users:number", "users:cards.number users:**.number"),
        ("data.email", "email **.email"),
        ("friends.phone", "friends.*.phone **.phone"),
        ("best", "**.best"),
        ("people:email", "users:email"),
        ("people.road", "users:home.street"),
        ("road", "home.street"),
        ("users:road__v_integer", "users:home.street"),
        ("users:email__v_string", "users:email"),
        ("people__history:email", "users:email"),
        ("users__cards_array:number", "users:cards.number users:**.number"),
    ],
)
def test_the_right_spelling_is_offered_and_passes(param, entry, expected):
    assert suggestions(param, entry) == expected.split()
    for offered in expected.split():
        assert suggestions(param, offered) == []


@pytest.mark.parametrize(
    "entries",
    [
        "password",
        "notes:email",
        "notes:road",
        "work.street",
        "mail",
        "Email, email",
        "street, home",
        "`street`",
        "cards.*.number",
    ],
)
def test_an_entry_is_no_problem_unless_a_shown_field_resembles_it(entries):
    assert suggestions("EXCLUDE_FIELDS", entries) == []


def test_a_single_collection_may_have_been_named_by_its_table():
    params = {"COLLECTION_PATH": "users/{uid}/invoices", "TABLE_ID": "bills"}

    for name in ("bills", "users__invoices", "invoices"):
        found = suggestions("EXCLUDE_FIELDS", f"{name}:customer_email", **params)
        assert found == ["users/*/invoices:customer_email"]

    another = {"ADDITIONAL_EXPORTS": "top", "TOP__COLLECTION_PATH": "invoices", "TOP__TABLE_ID": "top"}
    assert suggestions("EXCLUDE_FIELDS", "invoices:customer_email", **params, **another) == []
