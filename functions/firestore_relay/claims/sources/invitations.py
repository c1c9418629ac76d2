"""For each invited address, the paths of its invitations, since no query ignores letter case and spaces.

As with the lists of candidates, the documents decide. A list is named by a hash of its address. A path may
hold the address too, so the paths are encrypted, with a key that only the address gives.

A list also names the accounts that have used it. One that has changed its address since would otherwise
not be found when the invitation is withdrawn.
"""

import hashlib
from base64 import b64decode, b64encode
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

from firestore_relay.adapters.firestore.client import Firestore
from firestore_relay.adapters.firestore.requests import SERVER_TIME, ArrayRemove, ArrayUnion, Filter, Write
from firestore_relay.changelog.events import Document, split_name
from firestore_relay.claims.addresses import AddressBook
from firestore_relay.claims.batches import VALUES_IN_A_FILTER, batches, existing, stored_for
from firestore_relay.claims.ids import is_uid
from firestore_relay.claims.sources.candidates import FORMAT_VERSION, stored_texts
from firestore_relay.claims.sources.source import GrantSource
from firestore_relay.core.errors import ConflictError
from firestore_relay.settings.claims.model import Claims
from firestore_relay.settings.paths import CollectionPattern
from firestore_relay.settings.upkeep import STATE_CANDIDATES


class _InvitationList(NamedTuple):
    address: str
    paths: list[str]
    holders: list[str]
    version: Any


class Invitations:
    """The addresses' lists, kept under STATE_COLLECTION."""

    def __init__(
        self, firestore: Firestore, source: GrantSource, settings: Claims, book: AddressBook
    ) -> None:
        self.collection = CollectionPattern.parse(f"{settings.state}/invitations/{STATE_CANDIDATES}")
        self.address_book = book
        self._firestore = firestore
        self._source = source

    def documents(self, addresses: Iterable[str]) -> Iterator[Document]:
        """The existing documents on these addresses' lists."""
        return existing(self._firestore, (path for each in self._read(addresses) for path in each.paths))

    def holders(self, addresses: Collection[str]) -> set[str]:
        """Finds the accounts that have used the invitations to these addresses."""
        return {uid for each in self._read(addresses) for uid in each.holders}

    def users(self, addresses: Collection[str]) -> list[str]:
        """Those who have verified one of the addresses, and those who had when they got its access."""
        present = (uid for uids in self.address_book.users_at(addresses).values() for uid in uids)
        return sorted({*present, *self.holders(addresses)})

    def add(self, paths_by_address: Mapping[str, Iterable[str]]) -> None:
        """Adds paths to lists."""
        # The time makes each a real write, so that a `prune` that has read the list meets a conflict.
        fields = {"format_version": FORMAT_VERSION, "added": SERVER_TIME}
        for some in batches(
            Write(self._path(address), fields | {"paths": ArrayUnion(_encrypt(address, paths))}, merge=True)
            for address, paths in paths_by_address.items()
        ):
            self._firestore.commit(some)

    def complete(self, paths_by_address: Mapping[str, set[str]]) -> None:
        """Adds what the lists lack of these."""
        lacking = dict(paths_by_address)
        for each in self._read(paths_by_address):
            lacking[each.address] = lacking[each.address].difference(each.paths)
        self.add({address: paths for address, paths in lacking.items() if paths})

    def note_holder(self, uid: str) -> None:
        """Adds the user to the list of their verified address, if that has one."""
        for each in self._read(self.address_book.of_users([uid])):
            if uid not in each.holders:
                self._amend(each.address, {"holders": ArrayUnion([uid])}, each.version)

    def prune(self, address: str) -> None:
        """Drops the entries that no longer invite the address, and with the last of them the list."""
        for each in self._read([address]):
            readings = map(self._source.read, existing(self._firestore, each.paths))
            useful = {reading.path for reading in readings if reading and reading.address == address}
            if not useful or len(useful) < len(each.paths):
                with suppress(ConflictError):
                    self._amend(
                        address, {"paths": _encrypt(address, useful)} if useful else None, each.version
                    )

    def deletions(self, uids: Collection[str]) -> Iterator[tuple[str, Write]]:
        """The writes that take these users' uids out of all lists."""
        for some in batches(uids, VALUES_IN_A_FILTER):
            where = Filter(("holders",), "array-contains-any", some)
            for document, _ in self._firestore.scan(self.collection, where=where):
                path = split_name(document.name)[1]
                for uid in set(some).intersection(stored_texts(document, "holders")):
                    yield uid, Write(path, {"holders": ArrayRemove([uid])}, merge=True, only_if_exists=True)

    def _amend(self, address: str, fields: Mapping[str, object] | None, version: Any) -> None:
        self._firestore.commit([Write(self._path(address), fields, only_if_version=version, merge=True)])

    def _read(self, addresses: Iterable[str]) -> Iterator[_InvitationList]:
        for address, document in stored_for(self._firestore, addresses, self._path):
            paths = _decrypt(address, stored_texts(document, "paths"))
            holders = stored_texts(document, "holders")
            yield _InvitationList(address, list(paths), list(filter(is_uid, holders)), document.update_time)

    def _path(self, address: str) -> str:
        return f"{self.collection}/{_digest('name', address).hex()}"


def _digest(purpose: str, address: str) -> bytes:
    return hashlib.sha256(f"firestore-relay invitation {purpose} {address}".encode()).digest()


def _encrypt(address: str, paths: Iterable[str]) -> list[str]:
    """AES-SIV always gives the same text for a path, so a list holds each once."""
    cipher = AESSIV(_digest("key", address))
    return [b64encode(cipher.encrypt(path.encode(), None)).decode() for path in sorted(paths)]


def _decrypt(address: str, entries: Iterable[str]) -> Iterator[str]:
    cipher = AESSIV(_digest("key", address))
    for entry in entries:
        with suppress(InvalidTag, ValueError):  # A damaged entry must not hold up a revocation.
            yield cipher.decrypt(b64decode(entry), None).decode()
