"""Gives a server one user's access, as the security rules see it."""

import time
from datetime import datetime, timedelta

from firestore_relay.adapters.firestore.client import Firestore
from firestore_relay.claims.policy import Right, Rights
from firestore_relay.claims.signals import stored_signal
from firestore_relay.core.errors import SettingsError
from firestore_relay.settings.claims.model import Claims
from firestore_relay.settings.paths import is_legal_id


class UserAccess:
    """Answers from one read of a user's signal. It sees an end date pass, but not a later removal."""

    def __init__(self, rights: Rights, read_time: datetime | None = None) -> None:
        self._rights = rights
        self._read_time = read_time
        self._read_at = time.monotonic()

    def is_member(self, customer: str | int) -> bool:
        """Says whether the user has an approved permission for the customer, like `relayIsMember`."""
        return self._holds(("members", _id(customer)))

    def is_admin(self, customer: str | int) -> bool:
        """Says whether the user is an admin of the customer, like `relayIsAdmin`."""
        return self._holds(("admins", _id(customer)))

    def has_role(self, customer: str | int, role: str) -> bool:
        """Says whether the user has that role in the customer, like `relayHasRole`."""
        return self._holds(("roles", _id(customer), role))

    @property
    def is_staff(self) -> bool:
        """Says whether the user is staff, like `relayIsStaff`."""
        return self._holds(("staff",))

    def __bool__(self) -> bool:
        raise TypeError("Ask for a right, as in relay.access(uid).is_member(customer).")

    def _holds(self, right: Right) -> bool:
        if not (self._read_time and right in self._rights):
            return False
        # The rules compare an end with Firestore's clock, so this machine's clock must not decide.
        return self._rights[right] > self._read_time + timedelta(seconds=time.monotonic() - self._read_at)


def read_access(firestore: Firestore, claims: Claims, uid: str | None) -> UserAccess:
    """Reads the user's signal once. A caller who is not signed in, and so has no uid, has no access."""
    if not (claims.enabled and claims.signals):
        raise SettingsError(
            "access() reads the user's signal. Set CLAIMS_SIGNAL_COLLECTION and the claims' collections, "
            "as in your deploy."
        )
    # The rules cannot read the signal of a uid that is no document id, and a slash must not lead elsewhere.
    if not (uid and is_legal_id(uid)):
        return UserAccess({})
    _, document, read_time = firestore.get(f"{claims.signals}/{uid}")
    signal = stored_signal(document) if document else None
    return UserAccess((signal and signal.rights) or {}, read_time)


def _id(customer: object) -> str:
    """Spells a customer's id. Anything but text or an integer, such as a missing field, names no customer."""
    return str(customer) if type(customer) is int or isinstance(customer, str) else ""
