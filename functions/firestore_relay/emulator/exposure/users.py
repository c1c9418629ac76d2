"""Makes up the users as whom the rules are tried, and decides which rights each of them may give out."""

import json
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import NamedTuple

from firestore_relay.adapters.auth import CustomClaims
from firestore_relay.claims.permissions import PermissionDocument
from firestore_relay.claims.policy import NEVER, Access, Policy, Right, Rights
from firestore_relay.claims.signal_fields import ACCESS, FORMAT, FORMAT_VERSION
from firestore_relay.claims.sources.source import GrantDocument
from firestore_relay.emulator.exposure.guesses import (
    ADDRESS,
    OTHER,
    OWN_CUSTOMER,
    PLAIN_ROLE,
    USER,
    Fields,
    roles_named_in,
)
from firestore_relay.settings.claims.model import Claims

# Where access can end, a member's does, so that a write which puts off the end counts as a gain.
MEMBERSHIP_END = datetime(2050, 1, 1, tzinfo=UTC)
_NOT_GRANTED = datetime.min.replace(tzinfo=UTC)
_IN_WORDS = {
    "staff": "staff access",
    "members": "access to {}",
    "admins": "an admin's rights in {}",
    "roles": "a role in {}",
    "claims": "the claim {}",
}


class Effect(NamedTuple):
    """Records what one document grants the user, and what it grants another user."""

    own: Rights = {}  # noqa: RUF012
    others: Rights = {}  # noqa: RUF012
    # Rules often go by whom a document names, even if it grants nothing.
    names_user: bool = False
    customers: frozenset[str] = frozenset()

    @classmethod
    def of(cls, document: GrantDocument | None) -> "Effect":
        """Asks the claims code what the document grants."""
        if document is None:
            return cls()
        customers: frozenset[str] = frozenset()
        if isinstance(document, PermissionDocument):
            customers = document.customers
            if document.address:
                document = document.accepted_by(USER if document.address == ADDRESS else OTHER)
        own, others = (_rights(document.grant(uid)) for uid in (USER, OTHER))
        return cls(own, others, USER in document.uids, customers)


class Gain(NamedTuple):
    """Names a right that a write gives to its writer, or to another user."""

    right: Right
    for_writer: bool

    def __str__(self) -> str:
        kind, *names = self.right
        return f"{'them' if self.for_writer else 'another user'} {_IN_WORDS[kind].format(*names)}"


class TrialUser(NamedTuple):
    """Describes a signed-in user with a confirmed address, and the token and documents of their access."""

    title: str = "Any signed-in user"
    rights: Rights = {}  # noqa: RUF012
    token_claims: CustomClaims = {}  # noqa: RUF012
    documents: Mapping[str, Fields] = {}  # These are their signal and their permissions, by path.

    @property
    def is_admin(self) -> bool:
        """Says whether the user is an admin of OWN_CUSTOMER."""
        return ("admins", OWN_CUSTOMER) in self.rights

    def fits(self, effect: Effect) -> bool:
        """Says whether the user has all the rights that a document with this effect gives them."""
        return effect.own.keys() <= self.rights.keys()

    def gains(self, before: Effect, after: Effect) -> Iterator[Gain]:
        """Yields the rights that this change of a document grants, and that are not the user's to give.

        A member may pass on the rights that they hold. An admin may grant anything in their own customer.
        """
        for right, end in after.own.items():
            granted_until = max(self.rights.get(right, _NOT_GRANTED), before.own.get(right, _NOT_GRANTED))
            if end > granted_until and not self._manages(right):
                yield Gain(right, for_writer=True)
        for right, end in after.others.items():
            if end > before.others.get(right, _NOT_GRANTED) and not (
                right in self.rights or self._manages(right)
            ):
                yield Gain(right, for_writer=False)

    def _manages(self, right: Right) -> bool:
        return self.is_admin and right[0] != "claims" and right[1:2] == (OWN_CUSTOMER,)


def member_and_admin(claims: Claims, rules: str) -> list[TrialUser]:
    """Makes up a plain member of OWN_CUSTOMER, and an admin of it who has every role that the rules name."""
    own = frozenset([OWN_CUSTOMER])

    def user(title: str, admin_of: frozenset[str], roles: list[str]) -> TrialUser:
        own_roles = frozenset((OWN_CUSTOMER, role) for role in roles if claims.role_field)
        access = Access(customers=own, admin_of=admin_of, roles=own_roles)
        rights = access.until(MEMBERSHIP_END if claims.expiry_field else NEVER).rights()
        signal: Fields = {
            (FORMAT,): FORMAT_VERSION,
            **{(ACCESS, *right): end for right, end in rights.items()},
        }
        documents = {f"{claims.signals}/{USER}": signal} if claims.signals else {}
        return TrialUser(
            f"{title} of {OWN_CUSTOMER}", rights, Policy(claims).wanted({}, access).claims, documents
        )

    named = roles_named_in(rules, claims.names.roles)
    return [user("A member", frozenset(), [PLAIN_ROLE]), user("An admin", own, [PLAIN_ROLE, "admin", *named])]


def _rights(access: Access) -> Rights:
    """Counts a mirrored field as a right too, unless it is false, null, 0 or empty."""
    mirrored: Rights = {("claims", name, text): NEVER for name, text in access.mirrored if json.loads(text)}
    return {**access.rights(), **mirrored}
