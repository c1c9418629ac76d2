"""Reads one permission document."""

from __future__ import annotations

import copy
import json
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from firestore_relay.changelog.events import Document, split_name
from firestore_relay.changelog.forms import Json
from firestore_relay.changelog.values import document_data, scalar_at, value_at
from firestore_relay.claims.denials import is_denial, means_no
from firestore_relay.claims.end_dates import Expiry
from firestore_relay.claims.ids import Entry, entries_of, is_uid, kind_of, members_of, texts_of
from firestore_relay.claims.policy import NOTHING, Access
from firestore_relay.core.addresses import plain_address
from firestore_relay.settings.claims.model import Claims
from firestore_relay.settings.values import Condition, FieldPath

if TYPE_CHECKING:
    from firestore_relay.settings.conditions.expression import BoundExpression, Expression

# Gives the fields of a customer's document, or None if there is no such document.
CustomerLookup = Callable[[str], Json | None]


class PermissionDocument:
    """Works out what a document of SHOP_USERS_COLLECTION grants to each of its users at one time."""

    def __init__(
        self,
        document: Document,
        wildcards: Mapping[str, str],
        settings: Claims,
        customer: CustomerLookup,
        now: datetime,
    ) -> None:
        self._document = document
        self._wildcards = wildcards
        self._settings = settings
        self._customer = customer
        self._expiry = Expiry.of(document, settings.expiry_field, now)
        self.root, self.path = split_name(document.name)
        self.uids = dict.fromkeys(filter(is_uid, self._ids(settings.user_wildcard, settings.user_field)))
        self.customers = frozenset(self._customer_ids())
        # The address of an invitation. It grants nothing until `accepted_by` names an account.
        self.address = self._invited_address()

    @property
    def created(self) -> Any:
        """Returns the document's time of creation, as a protobuf Timestamp."""
        return self._document.create_time

    def accepted_by(self, uid: str) -> PermissionDocument:
        """Returns the invitation as a permission of this account."""
        accepted = copy.copy(self)
        accepted.uids = {uid: None}
        return accepted

    @property
    def flaw(self) -> str | None:
        """Returns what makes the document malformed, if anything does."""
        settings = self._settings
        if not (self.uids or self.address) and (flaw := self._flaw_of("user", settings.user_field, "uid")):
            return f"{flaw}, and it is no invitation to an address" if settings.email_field else flaw
        if not self.customers and (flaw := self._flaw_of("customer", settings.customer_field, "customerId")):
            return flaw
        return self._expiry.flaw

    def user_texts(self) -> Iterator[str]:
        """Yields whatever stands where a uid belongs, usable or not. A reference gives its path."""
        if wildcard := self._settings.user_wildcard:
            yield self._wildcards[wildcard]
            return
        value = value_at(self._document, self._settings.user_field)
        yield from entries_of(value)
        for member in members_of(value):
            if kind_of(member) == "reference_value":
                yield split_name(member.reference_value)[1]
            else:
                yield from texts_of(member)

    def refusal(self, uid: str) -> str | None:
        """Returns why the document grants this user nothing, or not all of its customers."""
        settings = self._settings
        if uid not in self.uids:
            if self._entries(settings.user_field).get(uid) is Entry.UNCLEAR:
                return _unclear_entry(settings.user_field, "uid")
            entry = (*settings.user_field, uid)
            return (
                self.flaw or f"{'.'.join(entry)} is {json.dumps(self.value(entry)):.100}, which never counts"
            )
        if not self.customers:
            return self.flaw or "it names no customer"
        reasons = [self._reason_against(uid, customer) for customer in sorted(self.customers)]
        entries = {} if settings.customer_wildcard else self._entries(settings.customer_field)
        if Entry.UNCLEAR in entries.values():
            reasons.append(_unclear_entry(settings.customer_field, "customerId"))
        return self._expiry.refusal or "; ".join(dict.fromkeys(filter(None, reasons))) or None

    def grant(self, uid: str) -> Access:
        """Returns what the document grants this user."""
        if uid not in self.uids or self._expiry.refusal:
            return NOTHING
        customers = frozenset(each for each in self.customers if self._counts(uid, each))
        admin_of = frozenset(each for each in customers if not self._admin_role.refusal(uid, each))
        named = ((each, role) for each in customers for role in self._roles(uid, each))
        roles = frozenset((each, role) for each, role in named if role.isdigit() or not means_no(role))
        return Access(False, customers, admin_of, roles).until(self._expiry.end)

    def grant_to_invitee(self) -> object:
        """Returns a value that changes whenever an invitation's grant does, whoever has its address."""
        if any("uid" in each.variables for each in self._settings.shop_conditions):
            return json.dumps([*map(self._customer, sorted(self.customers))], sort_keys=True)
        return self.accepted_by("invitee").grant("invitee")

    def granted_customers(self) -> dict[str, frozenset[str]]:
        """Returns the customers granted to each user. An invitation's user is called "invitee"."""
        permission = self.accepted_by("invitee") if self.address else self
        return {uid: found for uid in permission.uids if (found := permission.grant(uid).customers)}

    def value(self, field: FieldPath) -> Any:
        """Returns the value of a field as conditions see it, or None."""
        value: Any = self.data
        for key in field:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def may_grant(self, uid: str) -> bool:
        """Says whether the document grants this user something, or might once a customer changes."""
        return uid in self.uids if self._settings.customers else self.grant(uid) != NOTHING

    def basis(self, uid: str) -> object:
        """Returns a value that changes whenever an edit could alter the user's grant, for any customer."""
        if not (self._settings.customers and uid in self.uids):
            return self.grant(uid)
        return self._expiry, {
            each: (self._roles(uid, each), self._approval.basis(uid, each), self._admin_role.basis(uid, each))
            for each in self.customers
        }

    @cached_property
    def data(self) -> Json:
        """Returns the document's fields as conditions see them."""
        return document_data(self._document)

    @cached_property
    def _approval(self) -> BoundExpression | _FieldTest:
        return self._test(self._settings.approved_if, self._settings.approved_when)

    @cached_property
    def _admin_role(self) -> BoundExpression | _FieldTest:
        return self._test(self._settings.admin_if, self._settings.admin_when)

    def _test(self, expression: Expression | None, condition: Condition) -> BoundExpression | _FieldTest:
        if expression:
            return expression.on(self.data, self._wildcards, self._customer)
        return _FieldTest(condition, scalar_at(self._document, condition.field))

    def _exists(self, customer: str) -> bool:
        return not self._settings.customers or self._customer(customer) is not None

    def _counts(self, uid: str, customer: str) -> bool:
        approved = self._exists(customer) and not self._approval.refusal(uid, customer)
        return approved and not any(map(is_denial, self._roles(uid, customer)))

    def _reason_against(self, uid: str, customer: str) -> str | None:
        collection, expression = self._settings.customers, self._settings.approved_if
        if not self._exists(customer):
            return f"the customer {customer} has no document in {collection}"
        if not (reason := self._approval.refusal(uid, customer)):
            denial = next(filter(is_denial, self._roles(uid, customer)), None)
            return denial and f"its role is {json.dumps(denial)}, which never counts"
        if not expression:
            return f"SHOP_APPROVED_WHEN {reason}"
        # CEL finds `false && x` false without knowing x. Then the permission itself is the cause.
        alone = expression.on(self.data, self._wildcards)
        if collection and reason != alone.refusal(uid, customer):
            seen = json.dumps(self._customer(customer), ensure_ascii=False, sort_keys=True)
            return f"the customer {customer} is suspended: SHOP_APPROVED_IF {reason} for {seen:.200}"
        return f"SHOP_APPROVED_IF {alone.refusal_with_values(uid, customer)}"

    def _flaw_of(self, what: str, field: FieldPath, variable: str) -> str | None:
        """Returns why a field gives no id. An empty array or map is fine: the last member has left."""
        if not self._settings.rich_ids:
            return f"its {what} id is missing or not a usable string{' or integer' * (what == 'customer')}"
        value, entries = value_at(self._document, field), set(self._entries(field).values())
        if Entry.UNCLEAR in entries:
            return _unclear_entry(field, variable)
        vacant = entries <= {Entry.NO} if kind_of(value) == "map_value" else not members_of(value)
        return None if vacant else f"its {what} id is missing or not usable"

    def _invited_address(self) -> str | None:
        """Returns the invited address. A document with an unusable uid is ambiguous, and invites nobody."""
        if not (field := self._settings.email_field):
            return None
        uid = value_at(self._document, self._settings.user_field)
        if kind_of(uid) not in (None, "null_value", "string_value") or (uid and uid.string_value):
            return None
        wildcard = self._settings.email_wildcard
        text = self._wildcards[wildcard] if wildcard else scalar_at(self._document, field)
        return plain_address(text) if isinstance(text, str) else None

    def _customer_ids(self) -> list[str]:
        settings = self._settings
        if settings.customers and not settings.customer_wildcard:
            # No query for a customer's members would find a reference to a namesake in another collection.
            for member in members_of(value_at(self._document, settings.customer_field)):
                parent = kind_of(member) == "reference_value" and member.reference_value.rpartition("/")[0]
                if parent and parent != f"{self.root}/{settings.customers}":
                    return []
        return self._ids(settings.customer_wildcard, settings.customer_field)

    def _ids(self, wildcard: str | None, field: FieldPath) -> list[str]:
        if wildcard:
            return [self._wildcards[wildcard]]
        value = value_at(self._document, field)
        if not self._settings.rich_ids:
            # Customers are often numbered, and Auth's uids are not.
            numbered = field == self._settings.customer_field and kind_of(value) == "integer_value"
            return texts_of(value) if numbered or kind_of(value) == "string_value" else []
        return texts_of(value) or [key for key, entry in self._entries(field).items() if entry is Entry.YES]

    def _entries(self, field: FieldPath) -> dict[str, Entry]:
        """Returns what a map says of each id. SHOP_APPROVED_IF decides an unclear entry if it reads it."""
        if not self._settings.rich_ids:
            return {}
        entries, approval = entries_of(value_at(self._document, field)), self._settings.approved_if
        if entries and approval and approval.reads_entries_of(field):
            return {key: Entry.YES if entry is Entry.UNCLEAR else entry for key, entry in entries.items()}
        return entries

    def _roles(self, uid: str, customer: str) -> list[str]:
        if not (field := self._settings.role_field):
            return []
        value = value_at(self._document, field)
        if kind_of(value) == "map_value":
            # A map is keyed by user, unless it is the user's own map of customers.
            key = customer if field == self._settings.customer_field else uid
            value = value_at(self._document, (*field, key))
        return texts_of(value)


class _FieldTest(NamedTuple):
    """Tests SHOP_APPROVED_WHEN or SHOP_ADMIN_WHEN on one document, as a BoundExpression would."""

    condition: Condition
    value: object

    def refusal(self, uid: str, customer_id: str) -> str | None:
        field, wanted = self.condition
        if wanted.lower() in ("true", "false"):
            holds = self.value is (wanted.lower() == "true")
        else:
            holds = self.value is not None and str(self.value) == wanted
        return None if holds else f"wants {'.'.join(field)}={wanted}, but it is {self.value!r}"

    def basis(self, uid: str, customer_id: str) -> object:
        return self.refusal(uid, customer_id)


def _unclear_entry(field: FieldPath, variable: str) -> str:
    """Explains an unclear entry without naming a key of the map, so that the text is safe to log."""
    entry = f"data.{'.'.join(field)}[{variable}]"
    return f"{entry} is neither true nor a role, so SHOP_APPROVED_IF must read it, as in {entry}.active"
