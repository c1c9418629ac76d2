import io

import pytest

from firestore_relay.changelog.digest import key_of
from firestore_relay.changelog.redaction import keyed_hash
from firestore_relay.core.errors import SettingsError
from firestore_relay.erasure.people import People, recorded_person
from firestore_relay.features.erase.lists import read_uid_list
from firestore_relay.registry import FEATURES
from firestore_relay.settings.load import load_settings
from firestore_relay.settings.person_data import PERSON_DATA


def settings_with(places, **params):
    common = {"GCLOUD_PROJECT": "demo-x", "COLLECTION_PATH": "**", "PERSON_DATA": places}
    return load_settings(common | params, FEATURES)


@pytest.mark.parametrize(
    ("entry", "path", "data", "is_named"),
    [
        ("users/{uid}", "users/ada/orders/1", {}, True),
        (" /users/{ UID }/ ", "users/ada", {}, True),
        ("users/{uid}", "users/bob/users/ada", {}, False),
        ("**/users/{uid}", "users/bob/users/ada/x/1", {}, True),
        ("orgs/{org}/members/{uid}", "orgs/ada/members/bob", {}, False),
        ("orgs/*/members/{uid}", "orgs/1/members/ada", {}, True),
        ("orders.userId", "orders/1", {"userId": "users/ada"}, True),
        ("orders:userId", "orders/1", {"userId": ["bob", "ada"]}, True),
        ("orders.userId", "orders/1", {"userId": "ada2", "other": "ada"}, False),
        ("orders.userId", "users/1/orders/1", {"userId": "ada"}, False),
        ("**/orders.items.by", "users/1/orders/1", {"items": [{"by": "bob"}, {"by": "ada"}]}, True),
        ("rooms.members.{uid}", "rooms/1", {"members": {"ada": False}}, True),
        ("rooms.members.{uid}.role", "rooms/1", {"members": {"ada": {"role": 1}}}, True),
        ("rooms.members.{uid}", "rooms/1", {"members": {"bob": "ada"}}, False),
        ("rooms.{uid}", "rooms/1", {"ada": 1}, True),
        ("rooms.{uid}", "rooms/ada", {"bob": 1}, False),
        ("rooms.teams.*.{uid}", "rooms/1", {"teams": {"red": {"ada": 1}}}, True),
        ("rooms.**.author", "rooms/1", {"replies": [{"quote": {"author": "ada"}}]}, True),
        ("v1.0/*/a+b.`x/y.z`", "v1.0/1/a+b/1", {"x/y.z": "ada"}, True),
    ],
)
def test_what_an_entry_takes_in(entry, path, data, is_named):
    people = People(settings_with(entry).get(PERSON_DATA), [key_of("ada")])

    assert bool(people.named_by(path, data)) == is_named


@pytest.mark.parametrize(
    "entry",
    [
        "users",
        "users/{id}",
        "{uid}",
        "orders.",
        "users/ada.name",
        "a.b/{uid}/c",
        "a.b.{id}",
        "a.b[0]",
        "a.by*",
    ],
)
def test_an_entry_that_says_too_little_is_refused(entry):
    with pytest.raises(SettingsError, match="PERSON_DATA"):
        settings_with(entry)


@pytest.mark.parametrize(
    ("params", "words"),
    [
        ({"COLLECTION_PATH": "posts"}, "no exported collection"),
        ({"EXCLUDE_FIELDS": "orders:buyer.id"}, "cannot find people"),
        ({"INCLUDE_FIELDS": "total"}, "cannot find people"),
        ({"HASH_FIELDS": "buyer"}, "cannot find people"),
        ({"HASH_FIELDS": "buyer.id"}, None),
    ],
)
def test_an_entry_that_can_find_nobody_is_a_warning(params, words):
    said = [each for each in settings_with("orders.buyer.id", **params).warnings if "orders.buyer.id" in each]

    assert [words in each for each in said] == [True] * bool(words)


@pytest.mark.parametrize(
    ("params", "warns"),
    [
        ({"HASH_FIELDS": "members"}, True),
        ({"HASH_FIELDS": "members.*"}, False),
        ({"INCLUDE_FIELDS": "members.*"}, False),
    ],
)
def test_the_keys_of_a_map_that_is_hashed_whole_cannot_be_found(params, warns):
    said = settings_with("rooms.members.{uid}", **params).warnings

    assert any("cannot find people" in each for each in said) == warns


@pytest.mark.parametrize(
    "stored",
    [
        "fay.li@example.com",
        "Fay.li@example.com",
        "Fay.Li@Example.com",
        "FAY.LI@EXAMPLE.COM",
        "fAy.li@example.com",
    ],
)
def test_a_hashed_address_is_found_as_typed_and_in_the_usual_letter_cases(stored):
    settings = settings_with("orders.email", HASH_FIELDS="email", HASH_KEY="the key")
    people = People(settings.get(PERSON_DATA), [recorded_person(settings, "fAy.li@example.com")])

    assert people.named_in("orders/1", {"email": keyed_hash(b"the key", stored)})


def uids_in(text):
    file = io.StringIO(text, newline=None)
    file.name = "people.csv"
    return read_uid_list(file)


@pytest.mark.parametrize(
    "text",
    [
        "ada\nbob",
        ' ada \r\n\r\n"bob"\r\n',
        "UID\rada\rbob\r",
        "Requests\nas of 2026-01-05,\nuid,asked\nada,1\nbob,2",
        "ada,\nbob,\n,\n",
        "'ada'\n\u201cbob\u201d",
        "name,E-Mail\nAda,ada\nBob,bob",
        "Requests, January\nuid;asked\nada;1\nbob;2",
        "sep=;\nuid;asked\nada;1,5\nbob;2",
        "uid,asked\nada,1\nuid,asked\nbob,2",
        "id;Email;User UID\n1;a@example.com;ada\n2;;bob\n",
        "email\tlocalId\n\tada\nb@example.com\tbob",
    ],
)
def test_a_list_as_people_save_it(text):
    assert uids_in(text) == ["ada", "bob"]


@pytest.mark.parametrize(
    "text",
    [
        "ada,a@example.com",
        "uid,user_id\nada,bob",
        "uid\nada;bob",
        "id,email\n1,ada@example.com",
        '"ada\nbob',
        "ada,passport\nbob,ID\ncem,passport",
        "uid,email\nada,a@example.com\n,b@example.com",
        "name,uid\nAda,ada\nBob",
    ],
)
def test_a_list_that_is_ambiguous_or_has_a_row_without_a_uid_is_refused(text):
    with pytest.raises(SettingsError, match=r"people\.csv"):
        uids_in(text)
