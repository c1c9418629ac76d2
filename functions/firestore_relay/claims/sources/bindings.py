"""Records which account an invitation is bound to.

A binding is named after the invitation's path, address and time of creation, and is only ever created. So the
first account wins, and an invitation that is created again, or given another address, is a new one.

A path may hold an address, and a binding outlives its account. So it stores neither path nor uid in the
clear: each is encrypted with a key that follows from the other, and is found by a digest.
"""

import hashlib
from base64 import b64decode, b64encode
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

from firestore_relay.adapters.firestore.client import TIMEOUT, Firestore
from firestore_relay.adapters.firestore.requests import DELETE_FIELD, Filter, Write
from firestore_relay.changelog.events import Document, split_name
from firestore_relay.changelog.values import scalar_at
from firestore_relay.claims.batches import VALUES_IN_A_FILTER, batches, stored_for
from firestore_relay.claims.permissions import PermissionDocument
from firestore_relay.core.errors import ConflictError, refuse_newer
from firestore_relay.settings.claims.model import Claims

FORMAT_VERSION = 1


class Binding(NamedTuple):
    """Ties one invitation to an account."""

    location: str  # The path of the binding's own document.
    path: str  # The path of the invitation.
    uid: str | None  # None once the account is gone. The invitation then goes to nobody.


class Bindings:
    """Keeps the bindings under STATE_COLLECTION, and never calls Auth."""

    def __init__(self, firestore: Firestore, settings: Claims) -> None:
        self.collection = settings.bindings
        self._firestore = firestore

    def location(self, invitation: PermissionDocument) -> str:
        """Gives the path at which this invitation's binding is, or would be."""
        identity = f"{invitation.created.ToNanoseconds()} {invitation.address} {invitation.path}"
        return f"{self.collection}/{digest('binding', identity)}"

    def bind(self, invitation: PermissionDocument, uid: str) -> None:
        """Binds the invitation to the user, unless another account was first."""
        fields = {
            "format_version": FORMAT_VERSION,
            "invitation": digest("path", invitation.path),
            "holder": digest("uid", uid),
            "path": encrypt(uid, invitation.path),
            "uid": encrypt(invitation.path, uid),
        }
        with suppress(ConflictError):
            self._firestore.commit([Write(self.location(invitation), fields, only_if_absent=True)])

    def of_invitations(self, invitations: Iterable[PermissionDocument]) -> dict[str, Binding]:
        """Reads the bindings that these invitations have, by the invitation's path."""
        locations = {each.path: self.location(each) for each in invitations}
        stored = stored_for(self._firestore, locations, locations.__getitem__)
        return {path: _binding_of(path, document) for path, document in stored}

    def at_path(self, path: str) -> list[Binding]:
        """Finds the bindings of the invitation at this path, and of any that stood there before."""
        return [_binding_of(path, each) for each in self._matching("invitation", [digest("path", path)])]

    def of_users(self, uids: Collection[str]) -> Iterator[Binding]:
        """Finds these users' bindings. The invitation of one may have been withdrawn since."""
        by_digest = {digest("uid", uid): uid for uid in uids}
        for document in self._matching("holder", by_digest):
            uid = by_digest[_text(document, "holder")]
            if path := decrypt(uid, _text(document, "path")):
                yield Binding(split_name(document.name)[1], path, uid)

    def delete(self, bindings: Iterable[Binding]) -> None:
        """Deletes bindings whose invitations are gone."""
        for some in batches(bindings):
            self._firestore.commit([Write(each.location, None) for each in some])

    def deletions(self, uids: Collection[str]) -> Iterator[tuple[str, Write]]:
        """Gives the writes that take these users out of their bindings, which stay and grant nothing."""
        for each in self.of_users(uids):
            fields = dict.fromkeys(["holder", "path", "uid"], DELETE_FIELD)
            yield str(each.uid), Write(each.location, fields, merge=True, only_if_exists=True)

    def _matching(self, field: str, digests: Iterable[str]) -> Iterator[Document]:
        for some in batches(digests, VALUES_IN_A_FILTER):
            found = self._firestore.scan(self.collection, where=Filter((field,), "in", some), timeout=TIMEOUT)
            yield from (document for document, _ in found)


def digest(purpose: str, text: str) -> str:
    """Gives a hash of the text that differs for each purpose."""
    return hashlib.sha256(f"firestore-relay invitation {purpose} {text}".encode()).hexdigest()


def encrypt(secret: str, text: str) -> str:
    """Encrypts the text with a key that follows from `secret`. Equal texts give equal results."""
    return b64encode(_cipher(secret).encrypt(text.encode(), None)).decode()


def decrypt(secret: str, text: str) -> str | None:
    """Undoes `encrypt`. A damaged text gives None, since it must not hold up a revocation."""
    with suppress(InvalidTag, ValueError):
        return _cipher(secret).decrypt(b64decode(text), None).decode()
    return None


def _cipher(secret: str) -> AESSIV:
    return AESSIV(bytes.fromhex(digest("key", secret)))


def _binding_of(path: str, document: Document) -> Binding:
    return Binding(split_name(document.name)[1], path, decrypt(path, _text(document, "uid")))


def _text(document: Document, field: str) -> str:
    refuse_newer("An invitation's binding", scalar_at(document, ["format_version"]), FORMAT_VERSION)
    return str(scalar_at(document, [field]) or "")
