"""Keeps the changelog's record of the settings that hide fields, in the table's labels.

It has a short digest of each entry of INCLUDE_FIELDS, EXCLUDE_FIELDS and HASH_FIELDS, so that settings
which hide more can be told from those which hide less. Where there is a HASH_KEY, all are keyed by it.
"""

import base64
import functools
import hashlib
import hmac
import json
from collections.abc import Callable, Iterable
from typing import NamedTuple

from firestore_relay.adapters.bigquery import Table
from firestore_relay.core.errors import RelayError, SettingsError
from firestore_relay.settings.model import Export
from firestore_relay.settings.privacy import HiddenFields, Privacy, Secret
from firestore_relay.settings.selectors import is_any_depth, is_wildcard
from firestore_relay.settings.values import FieldPath

FORMAT_VERSION = 2  # A record without entries for single collections is written as version 1.
LABEL = "firestore_relay_hiding"  # VERSION-REVISION-KEY. The entries follow in LABEL_0, LABEL_1 and so on.
# An entry is a letter and five characters. A label holds 63.
_ENTRY_LENGTH, _LABEL_LENGTH = 6, 60
_INCLUDED, _EXCLUDED, _HASHED = "i", "x", "h"
# The letters of the same for one collection, and that of a collection which has an allow-list.
_RESTRICTED = "r"
_IN_COLLECTION = {_INCLUDED: "j", _EXCLUDED: "y", _HASHED: "g", _RESTRICTED: _RESTRICTED}


class HidingRecord(NamedTuple):
    """Holds the record in a table's labels. A table without them has the revision 0, and hides nothing."""

    revision: int = 0  # Counts the changes.
    key: str = ""  # A digest of HASH_KEY.
    entries: frozenset[str] = frozenset()

    @classmethod
    def on(cls, table: Table) -> "HidingRecord":
        """Reads the table's labels. Raises if a newer release wrote them."""
        if LABEL not in table.labels:
            return cls()
        version, _, rest = table.labels[LABEL].partition("-")
        revision, _, key = rest.partition("-")
        if version not in ("1", str(FORMAT_VERSION)) or not revision.isdecimal():
            raise RelayError(f"A newer release wrote the label {LABEL} of {table.name}. Upgrade this one.")
        text = "".join(value for name, value in table.labels.items() if name.startswith(f"{LABEL}_"))
        return cls(int(revision), key, frozenset(_pieces(text, _ENTRY_LENGTH)))

    def of_kind(self, kind: str) -> set[str]:
        """Returns the entries with this letter, whether they are for all collections or for one."""
        return {entry for entry in self.entries if entry[0] in (kind, _IN_COLLECTION[kind])}

    def labels(self) -> dict[str, str]:
        """Returns the labels in which the table keeps the record."""
        version = FORMAT_VERSION if any(entry[0] in _IN_COLLECTION.values() for entry in self.entries) else 1
        entries = _pieces("".join(sorted(self.entries)), _LABEL_LENGTH)
        head = {LABEL: f"{version}-{self.revision}-{self.key}"}
        return head | {f"{LABEL}_{number}": text for number, text in enumerate(entries)}


def next_record(export: Export, recorded: HidingRecord) -> HidingRecord | None:
    """Returns the record of the export's settings, or None if that is the present one."""
    privacy, key = export.privacy, export.privacy.hash_key
    lists = {_INCLUDED: privacy.include, _EXCLUDED: privacy.exclude, _HASHED: privacy.hashed}
    entries = {
        _entry(key, kind, each.within or each.everywhere, each.collection)
        for kind, listed in lists.items()
        for each in listed
    }
    entries |= {_entry(key, _RESTRICTED, (), each.collection) for each in privacy.include if each.collection}
    record = HidingRecord(recorded.revision, _key_digest(key), frozenset(entries))
    return None if record == recorded else record._replace(revision=recorded.revision + 1)


def disclosure(export: Export, recorded: HidingRecord) -> str | None:
    """Returns how the export's settings show more than those on record, or None if they do not."""
    privacy, key = export.privacy, export.privacy.hash_key
    if not (recorded.key or recorded.entries):
        return None  # Nothing is hidden, so the slow digests are not needed.
    if recorded.key and recorded.key != _key_digest(key):
        if key:
            return "HASH_KEY is not the key that its rows are hashed with"
        return (
            f"its rows have hashed fields, and {'HASH_KEY' if privacy.hashed else 'HASH_FIELDS'} is not set"
        )
    key = key if recorded.key else Secret()

    def unmet(kind: str, paths: Callable[[HiddenFields], Iterable[FieldPath]]) -> set[str]:
        met = {
            _entry(key, kind, path, collection)
            for collection, fields in {"": privacy.elsewhere, **privacy.by_collection}.items()
            for path in paths(fields)
        }
        return recorded.of_kind(kind) - met

    if unmet(_EXCLUDED, lambda fields: fields.exclude):
        return "EXCLUDE_FIELDS lacks a field that its rows leave out"
    if unmet(_HASHED, lambda fields: (*fields.hashed, *fields.exclude)):
        return "HASH_FIELDS lacks a field that its rows have hashed"
    if _lets_in_more(privacy, key, recorded):
        return "INCLUDE_FIELDS lets in a field that its rows leave out"
    return None


def _lets_in_more(privacy: Privacy, key: bytes, recorded: HidingRecord) -> bool:
    """Returns whether an allow-list on record would be dropped, or would gain a field."""
    restricted = recorded.of_kind(_RESTRICTED)
    has_common_list = any(entry.startswith(_INCLUDED) for entry in recorded.entries)
    for collection, fields in {"": privacy.elsewhere, **privacy.by_collection}.items():
        marker = _entry(key, _RESTRICTED, (), collection)
        if marker in restricted or has_common_list:
            readings = (
                {_entry(key, _INCLUDED, path, each) for each in ("", collection)} for path in fields.include
            )
            if not fields.include or any(map(recorded.entries.isdisjoint, readings)):
                return True
        restricted.discard(marker)
    # Those that are left are no longer named. They are safe only under a common allow-list that has passed.
    return bool(restricted) and not has_common_list


def require_hiding(export: Export, changelog: Table) -> None:
    """Raises if rows made under these settings would show a hidden field, or be hashed with another key."""
    if cause := disclosure(export, HidingRecord.on(changelog)):
        raise SettingsError(
            f"No row was written to {changelog.name}, because {cause}. Use the params and the key of your "
            f"deploy. To change them, run `firestore-relay hiding --export {export.name} --accept`."
        )


def _entry(key: bytes, kind: str, path: FieldPath, collection: str) -> str:
    letter = _IN_COLLECTION[kind] if collection else kind
    # A wildcard must not have the digest of a key with the same spelling.
    keys = [None if is_wildcard(part) else [] if is_any_depth(part) else part for part in path]
    text = json.dumps(keys) + collection
    return letter + _digest(key, letter + text)[: _ENTRY_LENGTH - 1]


def _key_digest(key: bytes) -> str:
    return _digest(key, "key")[:16] if key else ""


def _digest(key: bytes, text: str) -> str:
    """Returns a keyed digest in the characters that a label may hold."""
    return base64.b32encode(hmac.digest(_stretched(key), text.encode(), "sha256")).decode().lower()


@functools.cache
def _stretched(key: bytes) -> bytes:
    """Derives a key slowly, so that guessing HASH_KEY from the labels is harder than from the hashed rows."""
    return hashlib.pbkdf2_hmac("sha256", key, LABEL.encode(), 100_000)


def _pieces(text: str, length: int) -> list[str]:
    return [text[start : start + length] for start in range(0, len(text), length)]
