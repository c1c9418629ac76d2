import hmac
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firestore_relay.changelog.events import decode_change
from firestore_relay.changelog.rows import change_rows
from firestore_relay.core.errors import SettingsError
from firestore_relay.settings.load import load_settings
from firestore_relay.settings.selectors import without_fields
from tests.support import events

DOCUMENT = {
    "attrs": {"home": {"iban": "DE1", "city": "Köln"}, "work": {"iban": "DE2"}},
    "cards": [{"number": 1, "brand": "x"}, "loose"],
    "a.b": 1,
    "*": 2,
    "x,y": 3,
    "none": None,
}
BY_FIELD = {
    "TABLE_PARTITIONING": "DAY",
    "TIME_PARTITIONING_FIELD": "born",
    "TIME_PARTITIONING_FIRESTORE_FIELD": "person.born",
    "TIME_PARTITIONING_FIELD_TYPE": "DATE",
}


def settings_with(**params):
    return load_settings({"COLLECTION_PATH": "posts", "HASH_KEY": "k3y\n", **params})


def exported(**params):
    change = decode_change(events.write("posts/a", DOCUMENT, DOCUMENT).event)
    (row,) = change_rows(settings_with(**params).exports["default"], change).rows
    assert row["old_data"] == row["data"]
    return json.loads(row["data"])


def digest(text):
    return hmac.new(b"k3y", text.encode(), "sha256").hexdigest()


@pytest.mark.parametrize(
    ("paths", "changed", "gone"),
    [
        ("attrs.*.iban", {"attrs": {"home": {"city": "Köln"}, "work": {}}}, ""),
        ("cards.*.number", {"cards": [{"brand": "x"}, "loose"]}, ""),
        ("`a.b`, `*`, `x,y`", {}, "a.b * x,y"),
        (" attrs . `home` ", {"attrs": {"work": {"iban": "DE2"}}}, ""),
    ],
)
def test_exclusion(paths, changed, gone):
    expected = {key: value for key, value in (DOCUMENT | changed).items() if key not in gone.split()}

    assert exported(EXCLUDE_FIELDS=paths) == expected


def test_an_allow_list_keeps_only_what_it_names_and_exclusion_still_wins():
    assert exported(INCLUDE_FIELDS="attrs.*.city, cards.brand, none, a.b") == {
        "attrs": {"home": {"city": "Köln"}},
        "cards": [{"brand": "x"}],
        "none": None,
    }
    assert exported(INCLUDE_FIELDS="attrs.home", EXCLUDE_FIELDS="attrs.*.iban") == {
        "attrs": {"home": {"city": "Köln"}}
    }


def test_a_hash_is_of_the_text_or_of_compact_json_and_null_stays():
    found = exported(HASH_FIELDS="attrs.home, attrs.*.iban, cards.number, none")

    assert found == DOCUMENT | {
        "attrs": {"home": digest('{"city":"Köln","iban":"DE1"}'), "work": {"iban": digest("DE2")}},
        "cards": [{"number": digest("1"), "brand": "x"}, "loose"],
    }
    assert "k3y" not in repr(settings_with(HASH_FIELDS="a"))


def test_without_the_key_the_event_fails_and_nothing_leaves(sink, queue, configure):
    trigger = configure(COLLECTION_PATH="posts", HASH_FIELDS="attrs").export_trigger("default")

    with pytest.raises(SettingsError, match="HASH_KEY"):
        trigger.handle(events.write("posts/a", None, DOCUMENT).event)

    assert sink.requests == queue.requests == []


@pytest.mark.parametrize(
    "hiding", [{"EXCLUDE_FIELDS": "*.born"}, {"HASH_FIELDS": "person"}, {"INCLUDE_FIELDS": "person.name"}]
)
def test_a_partition_column_cannot_show_a_hidden_field(hiding):
    with pytest.raises(SettingsError, match=f"{next(iter(hiding))}.*fills the partition column"):
        settings_with(**BY_FIELD, **hiding)
    settings_with(**BY_FIELD, INCLUDE_FIELDS="person", HASH_FIELDS="person.name")


@pytest.mark.parametrize("param", ["EXCLUDE_FIELDS", "INCLUDE_FIELDS", "HASH_FIELDS"])
@pytest.mark.parametrize(
    "path", ["card*", "cards[0].number", "attrs.{id}.iban", "posts:attrs.$id", "attrs.**", "**.a.**.b"]
)
def test_a_wildcard_that_cannot_work_is_refused(param, path):
    with pytest.raises(SettingsError, match=f"{param}.*[Ww]rite \\*"):
        settings_with(**{param: path})


def test_backticks_make_a_name_of_a_wildcard_and_the_partition_field_takes_none():
    assert not settings_with(EXCLUDE_FIELDS="`card*`, `{id}`.a, a.`**`").warnings
    with pytest.raises(SettingsError, match="without wildcards"):
        settings_with(**BY_FIELD | {"TIME_PARTITIONING_FIRESTORE_FIELD": "people.*.born"})


def test_two_stars_find_a_key_at_any_depth():
    hashed = {"home": {"iban": digest("DE1"), "city": "Köln"}, "work": {"iban": digest("DE2")}}

    assert exported(HASH_FIELDS="attrs.**.iban") == DOCUMENT | {"attrs": hashed}
    assert exported(INCLUDE_FIELDS="**.city, **.none") == {"attrs": {"home": {"city": "Köln"}}, "none": None}
    assert exported(INCLUDE_FIELDS="**.brand") == {"cards": [{"brand": "x"}]}
    with pytest.raises(SettingsError, match="fills the partition column"):
        settings_with(**BY_FIELD, EXCLUDE_FIELDS="**.born")


NESTED = st.recursive(
    st.integers(0, 1),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["a", "email", "**"]), inner),
)


@given(NESTED)
def test_two_stars_remove_the_key_everywhere_and_nothing_else(data):
    def model(value):
        if isinstance(value, dict):
            return {key: model(inner) for key, inner in value.items() if key != "email"}
        return list(map(model, value)) if isinstance(value, list) else value

    assert without_fields(data, [("**", "email")]) == model(data)
