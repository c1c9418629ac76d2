"""Stores what each part of upkeep found last, in the one document that `status` reads."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec

from firestore_relay.adapters.firestore.client import Firestore
from firestore_relay.adapters.firestore.requests import Write
from firestore_relay.changelog.values import document_data
from firestore_relay.core.errors import ConflictError, refuse_newer
from firestore_relay.settings.paths import CollectionPattern

FORMAT_VERSION = 1
_SOURCE = "source_id"
Entry = dict[str, Any]


class StatusStore:
    """Reads and writes the entries of the status document.

    Each entry is a field of JSON text, so that writers of different entries leave each other's alone.
    An entry whose key ends in a space and a subject, such as "verify default", belongs to what `sources`
    says of that subject. Once that changes, the entry is no longer seen, and its work is due again.
    """

    def __init__(
        self, firestore: Firestore, state: CollectionPattern, sources: Mapping[str, str] = {}
    ) -> None:
        self._path = f"{state}/status"
        self._firestore = firestore
        self._sources = sources

    def read(self, *, migrate: bool = False) -> dict[str, Entry]:
        """Returns the entries by key. `migrate` ties those that do not name a source to the present one."""
        document = self._firestore.get(self._path).document
        fields = document_data(document) if document else {}
        refuse_newer(self._path, fields.pop("format_version", FORMAT_VERSION), FORMAT_VERSION)
        entries, untied = {}, []
        for key, text in fields.items():
            entry, source = msgspec.json.decode(text), self._source(key)
            if source and _SOURCE not in entry:
                untied.append(key)
            if entry.pop(_SOURCE, source) == source:
                entries[key] = entry
        if migrate and document and untied:
            tied = {key: self._text(key, entries[key]) for key in untied}
            with suppress(ConflictError):  # The next run does it.
                self._firestore.commit(
                    [Write(self._path, tied, only_if_version=document.update_time, merge=True)]
                )
        return entries

    def entry(self, key: str, /, **content: object) -> Write:
        """Returns the write that replaces an entry. It says `at` what time, unless the content does."""
        text = self._text(key, {"at": datetime.now(UTC), **content})
        return Write(self._path, {"format_version": FORMAT_VERSION, key: text}, merge=True)

    def post(self, key: str, /, **content: object) -> None:
        """Replaces an entry."""
        self._firestore.commit([self.entry(key, **content)])

    def _text(self, key: str, entry: Entry) -> str:
        source = self._source(key)
        return msgspec.json.encode(entry | {_SOURCE: source} if source else entry).decode()

    def _source(self, key: str) -> str | None:
        return self.source_of(key.rpartition(" ")[2]) if " " in key else None

    def source_of(self, subject: str) -> str | None:
        """Returns a digest of the project and the settings that a subject's results depend on."""
        source = self._sources.get(subject)
        return source and hashlib.sha256(source.encode()).hexdigest()[:16]


def age(entry: Entry | None, field: str = "at") -> timedelta:
    """Returns how long ago an entry was written. A missing one is infinitely old."""
    return (
        datetime.now(UTC) - datetime.fromisoformat(entry[field])
        if entry and entry.get(field)
        else timedelta.max
    )
