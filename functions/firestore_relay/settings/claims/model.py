"""Defines the settings of the claims."""

from __future__ import annotations

import hashlib
import json
import re
from typing import TYPE_CHECKING, NamedTuple

from firestore_relay.settings import params as p
from firestore_relay.settings.claim_names import ClaimNames
from firestore_relay.settings.paths import CollectionPattern
from firestore_relay.settings.selectors import Quoted
from firestore_relay.settings.upkeep import STATE_CANDIDATES
from firestore_relay.settings.values import Condition, FieldPath

if TYPE_CHECKING:
    from firestore_relay.settings.conditions.expression import Expression


class Claims(NamedTuple):
    """Holds the claims' parsed params, and derives the layout from them."""

    shop_users: CollectionPattern | None
    user_field: FieldPath
    customer_field: FieldPath
    approved_when: Condition
    admin_when: Condition
    erp_users: CollectionPattern | None
    settings_document: str | None
    signals: CollectionPattern | None
    revoke_on_loss: bool
    approved_if: Expression | None = None
    admin_if: Expression | None = None
    erp_active_if: Expression | None = None
    role_field: FieldPath | None = None
    names: ClaimNames = ClaimNames()
    overflow_claim: str | None = None
    profiles: CollectionPattern | None = None
    mirrored: tuple[str, ...] = ()
    callable: bool = False
    state: CollectionPattern | None = None
    customers: CollectionPattern | None = None
    email_field: FieldPath | None = None
    expiry_field: FieldPath | None = None
    follows_accounts: tuple[str, ...] = ()  # claims, erase

    @property
    def enabled(self) -> bool:
        """Says whether any claims are kept."""
        return any(self.watched.values())

    @property
    def watched(self) -> dict[str, CollectionPattern | None]:
        """Returns the collections whose documents fire a claims function, by param."""
        return {
            p.SHOP_USERS_COLLECTION.name: self.shop_users,
            p.ERP_USERS_COLLECTION.name: self.erp_users,
            p.USER_CLAIMS_COLLECTION.name: self.profiles,
            p.SHOP_CUSTOMERS_COLLECTION.name: self.customers,
        }

    @property
    def shop_conditions(self) -> list[Expression]:
        """Returns a permission's conditions that are written in CEL."""
        return [each for each in (self.approved_if, self.admin_if) if each]

    @property
    def rich_ids(self) -> bool:
        """Says whether an id may also be a reference, an array or a map, and a uid an integer."""
        return bool(self.shop_users and self.shop_users.document)

    @property
    def user_wildcard(self) -> str | None:
        """Returns the wildcard that holds the uid, if no field does."""
        return self._wildcard(in_braces(self.user_field))

    @property
    def customer_wildcard(self) -> str | None:
        """Returns the wildcard that holds the customer's id, if no field does."""
        return self._wildcard(in_braces(self.customer_field) or ".".join(self.customer_field))

    @property
    def email_wildcard(self) -> str | None:
        """Returns the wildcard that holds an invitation's address, if no field does."""
        return self._wildcard(in_braces(self.email_field or ()))

    @property
    def needs_candidates(self) -> bool:
        """Says whether no query finds a user's permissions, so that we must list them."""
        if self.shop_users and self.user_wildcard:
            return self.shop_users.names[0] != self.user_wildcard
        return self.rich_ids

    @property
    def bindings(self) -> CollectionPattern:
        """Returns the collection that records which account each invitation is bound to."""
        return CollectionPattern.parse(f"{self.state}/bindings/{STATE_CANDIDATES}")

    @property
    def fingerprint(self) -> str:
        """Returns a digest of the settings that decide who gets which claims."""
        conditions = [each and each.text for each in (self.approved_if, self.admin_if, self.erp_active_if)]
        fields = [
            self.user_field,
            self.customer_field,
            self.role_field,
            self.email_field,
            self.expiry_field,
            *self.approved_when,
            *self.admin_when,
        ]
        names = [*self.names, self.overflow_claim, *self.mirrored]
        text = json.dumps([*map(str, self.watched.values()), conditions, fields, names])
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def _wildcard(self, name: str | None) -> str | None:
        return name if self.shop_users and name in self.shop_users.names else None


def in_braces(field: FieldPath) -> str | None:
    """Returns the name in a param that is written as {name}, or None."""
    found = (
        len(field) == 1 and not isinstance(field[0], Quoted) and re.fullmatch(r"\{\s*(\w+)\s*\}", field[0])
    )
    return found[1] if found else None
