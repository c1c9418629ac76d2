"""Recognises people in documents by digests of their uids, since no record may hold a uid itself."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from firestore_relay.changelog.digest import key_of
from firestore_relay.changelog.redaction import keyed_hash
from firestore_relay.core.addresses import plain_address
from firestore_relay.core.errors import SettingsError
from firestore_relay.erasure.records import Erasure
from firestore_relay.settings.model import Settings
from firestore_relay.settings.paths import ANY_ID
from firestore_relay.settings.person_data import PERSON_DATA, PersonPlace
from firestore_relay.settings.selectors import values_at
from firestore_relay.settings.values import FieldPath

MAX_PEOPLE = 10_000
_MAX_UID_CHARACTERS = 1500


class People:
    """Recognises the people of some erasures. Each is identified by the digest of their uid."""

    def __init__(self, places: Sequence[PersonPlace], recorded: Iterable[str]) -> None:
        entries = [person.split(",") for person in recorded]
        self.by_key = {key: keys[0] for keys in entries for key in keys}
        self._places = [(re.compile(place.regex), place.field) for place in places]

    @classmethod
    def of(cls, settings: Settings, erasures: Iterable[Erasure]) -> "People":
        """Returns the people whom these erasures are about."""
        return cls(settings.get(PERSON_DATA), (person for each in erasures for person in each.people))

    def named_by(self, path: str, data: Any) -> set[str]:
        """Returns the people to whom this version of a document belongs, by its path or by a field."""
        return self.owning(path) | self.named_in(path, data)

    def owning(self, path: str) -> set[str]:
        """Returns the people whose own document, such as users/ada, is at or above this path."""
        starts = [0, *(found.end() for found in re.finditer("/", path))][1::2]
        ids = (
            path[start:].partition("/")[0]
            for collection, field in self._places
            for start in starts
            if field is None and collection.fullmatch(path, 0, start)
        )
        return self.among(ids)

    def fields_at(self, path: str) -> list[FieldPath]:
        """Returns the fields of this document that can hold a uid."""
        end = path.rfind("/") + 1
        return [
            field
            for collection, field in self._places
            if field is not None and collection.fullmatch(path, 0, end)
        ]

    def named_in(self, path: str, data: Any) -> set[str]:
        """Returns the people whom a field of this version of the document names."""
        fields = self.fields_at(path)
        values = [value for field in fields for value in (values_at(data, [field]) if field else [data])]
        return self.among(text for value in values for text in _uids_in(value))

    def among(self, texts: Iterable[str]) -> set[str]:
        """Returns the people whose uid or email address is one of these texts."""
        keys = (key_of(spelling) for text in texts for spelling in {text, plain_uid(text)})
        return {self.by_key[key] for key in keys if key in self.by_key}


def plain_uid(text: str) -> str:
    """Returns an email address in the spelling by which it grants access, and any other text unchanged."""
    return ("@" in text and plain_address(text)) or text


def checked_uids(uids: Iterable[str]) -> list[str]:
    """Returns each uid once.

    Raises SettingsError for a text that cannot be a uid, before anyone is erased.
    """
    checked = list(dict.fromkeys(uid.strip() for uid in uids))
    if not checked:
        raise SettingsError("Name the uid of a person to erase.")
    if len(checked) > MAX_PEOPLE:
        raise SettingsError(f"One erasure takes at most {MAX_PEOPLE:,} people. Split them up.")
    for uid in checked:
        if "/" in uid or not uid.isprintable() or not 0 < len(uid) <= _MAX_UID_CHARACTERS:
            raise SettingsError(f"{uid[:200]!a} is no uid. Give the uid alone, without a collection.")
    return checked


def recorded_person(settings: Settings, uid: str) -> str:
    """Returns the digests of each form that a row can hold the uid in: plain, escaped and hashed."""
    uids = list(dict.fromkeys([plain_uid(uid), uid]))
    escaped = [
        json.dumps(each, ensure_ascii=only_ascii)[1:-1] for each in uids for only_ascii in (False, True)
    ]
    homes = [each.collection for each in settings.get(PERSON_DATA) if each.field is None]
    references = [f"{home}/{each}" for home in ("users", *homes) if ANY_ID not in home for each in uids]
    numbers = [int(uid)] if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", uid) else []
    forms = [*uids, *([each] for each in uids), *references, *numbers, *_usual_spellings(uid)]
    keys = {export.privacy.hash_key for export in settings.exports.values() if export.privacy.hash_key}
    hashes = [str(keyed_hash(key, form)) for key in keys for form in forms]
    return ",".join(map(key_of, dict.fromkeys([*uids, *escaped, *hashes])))


def _usual_spellings(address: str) -> list[str]:
    """Returns an email address in the letter cases that people and keyboards give it. A hash has only one."""
    name, at, domain = plain_uid(address).rpartition("@")
    cases = (str.lower, str.capitalize, str.title, str.upper)
    domains = [case(domain) for case in cases[:3]]
    mixed = [f"{case(name)}@{each}" for case in cases for each in domains]
    return [*mixed, f"{name}@{domain}".upper()] if at else []


def _uids_in(value: Any) -> Iterator[str]:
    """Yields what may be a uid: the value, an array's members, a reference's id, or a map's keys."""
    if isinstance(value, dict):
        yield from value
    for member in value if isinstance(value, list) else [value]:
        if type(member) in (str, int):
            yield str(member).rpartition("/")[2]
