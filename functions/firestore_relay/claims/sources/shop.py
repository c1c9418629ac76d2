"""Reads the permission documents, in whichever layout."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING

from firestore_relay.adapters.firestore.client import TIMEOUT, Firestore
from firestore_relay.adapters.firestore.requests import Filter
from firestore_relay.changelog.events import Document, split_name
from firestore_relay.claims.addresses import AddressBook
from firestore_relay.claims.batches import VALUES_IN_A_FILTER, batches, existing
from firestore_relay.claims.end_dates import Clock, Expiry
from firestore_relay.claims.ids import is_uid
from firestore_relay.claims.permissions import CustomerLookup, PermissionDocument
from firestore_relay.claims.sources.candidates import Candidates
from firestore_relay.claims.sources.customers import CustomerDocuments, permissions_of
from firestore_relay.settings.claims.model import Claims
from firestore_relay.settings.paths import CollectionPattern, is_legal_id
from firestore_relay.settings.values import FieldPath

if TYPE_CHECKING:
    from firestore_relay.claims.sources.invitations import Invitations


class ShopUsers:
    """Implements GrantSource for SHOP_USERS_COLLECTION."""

    def __init__(
        self,
        firestore: Firestore,
        collection: CollectionPattern,
        settings: Claims,
        address_book: AddressBook | None,
        now: Clock,
    ) -> None:
        self.collection = collection
        self.fields = _fields(settings)
        # A permission of its own is written when it changes. An organisation is written all the time.
        self.syncs_unchanged = not settings.rich_ids
        self.candidates = Candidates(firestore, self, settings) if settings.needs_candidates else None
        self.invitations: Invitations | None = None
        if settings.email_field and address_book:
            from firestore_relay.claims.sources import invitations

            self.invitations = invitations.Invitations(firestore, settings, address_book, self.read_together)
        self._firestore = firestore
        self._settings = settings
        self._now = now

    def read(self, document: Document, customer: CustomerLookup | None = None) -> PermissionDocument | None:
        """Returns what the document grants, or None if it lies outside the collection.

        Without `customer`, it reads a customer's document when it first needs it.
        """
        wildcards = self.collection.match(split_name(document.name)[1])
        if wildcards is None:
            return None
        customer = customer or CustomerDocuments(self._firestore, self._settings)
        return PermissionDocument(document, wildcards, self._settings, customer, self._now())

    def at(self, path: str) -> PermissionDocument | None:
        """Reads the permission that is at this path now, if there is one."""
        return next(map(self.read, existing(self._firestore, [path])), None)

    def read_all(self, documents: Iterable[Document]) -> Iterator[PermissionDocument]:
        """Reads the collection's documents, each invitation as a permission of the account that it means."""
        for some in self._in_batches(documents):
            invitations = [each for each in some if each.address] if self.invitations else []
            yield from (each for each in some if not (invitations and each.address))
            if self.invitations and invitations:
                yield from self.invitations.with_users(invitations)

    def documents_for(self, uids: Collection[str]) -> Iterator[PermissionDocument]:
        """Reads these users' permissions, and the invitations that are bound to them."""
        yield from self.read_together(self._naming(uids))
        if self.invitations:
            yield from self.invitations.bound_to(uids)

    def read_together(self, documents: Iterable[Document]) -> Iterator[PermissionDocument]:
        """Reads the collection's documents, and their customers in batches. Invitations name no user."""
        return chain.from_iterable(self._in_batches(documents))

    def naming_customer(self, customer: str) -> Iterator[Document]:
        """Reads at least the documents that name this customer."""
        return permissions_of(customer, self._firestore, self.collection, self.fields, self._settings)

    def uid_in(self, path: str) -> str | None:
        """Returns the uid in the path, where the layout has it there."""
        uid = (self.collection.match(path) or {}).get(self._settings.user_wildcard or "", "")
        return uid if is_uid(uid) else None

    def _in_batches(self, documents: Iterable[Document]) -> Iterator[list[PermissionDocument]]:
        customers = CustomerDocuments(self._firestore, self._settings)
        # A batch saves requests for customers and addresses. Without those it would only hold memory.
        for some in batches(documents, 100 if self._settings.customers or self.invitations else 1):
            permissions = list(filter(None, (self.read(document, customers) for document in some)))
            customers.load(customer for permission in permissions for customer in permission.customers)
            yield permissions

    def _naming(self, uids: Collection[str]) -> Iterable[Document]:
        """Finds the users' permissions in the cheapest way that the layout allows."""
        wildcard, field = self._settings.user_wildcard, self._settings.user_field
        if self.candidates:
            return self.candidates.documents(uids)
        if wildcard and wildcard == self.collection.document:
            return existing(self._firestore, (f"{self.collection}/{uid}" for uid in uids if is_legal_id(uid)))
        queries: list[tuple[CollectionPattern, Filter | None]]
        if wildcard:
            queries = [(self.collection.bound({wildcard: uid}), None) for uid in uids if is_legal_id(uid)]
        else:
            queries = [
                (self.collection, Filter(field, "in", some)) for some in batches(uids, VALUES_IN_A_FILTER)
            ]
        return (
            document
            for pattern, where in queries
            for document, _ in self._firestore.scan(pattern, where=where, fields=self.fields, timeout=TIMEOUT)
        )


def _fields(settings: Claims) -> Sequence[FieldPath] | None:
    if settings.shop_conditions:
        return None
    return [
        settings.user_field,
        settings.customer_field,
        settings.approved_when.field,
        settings.admin_when.field,
        *filter(None, [settings.role_field, None if settings.email_wildcard else settings.email_field]),
        *Expiry.fields(settings.expiry_field),
    ]
