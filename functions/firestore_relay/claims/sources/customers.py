"""Reads the documents of SHOP_CUSTOMERS_COLLECTION, and finds a customer's permissions."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from firestore_relay.adapters.firestore.client import Firestore
from firestore_relay.adapters.firestore.requests import Filter, Order
from firestore_relay.changelog.events import Document
from firestore_relay.changelog.forms import Json
from firestore_relay.changelog.values import document_data
from firestore_relay.claims.batches import existing
from firestore_relay.settings.claims.model import Claims
from firestore_relay.settings.paths import CollectionPattern, is_legal_id
from firestore_relay.settings.values import FieldPath


class CustomerDocuments:
    """Looks customers up and reads each only once, so an instance must not outlive one computation."""

    def __init__(self, firestore: Firestore, settings: Claims) -> None:
        self._firestore = firestore
        self._settings = settings
        self._known: dict[str, Json | None] = {}

    def __call__(self, customer: str) -> Json | None:
        if customer not in self._known:
            self.load([customer])
        return self._known[customer]

    def load(self, customers: Iterable[str]) -> None:
        """Reads these customers together."""
        if not (collection := self._settings.customers):
            return
        unknown: dict[str, Json | None] = {each: None for each in customers if each not in self._known}
        paths = (f"{collection}/{each}" for each in unknown if is_legal_id(each))
        for document in existing(self._firestore, paths):
            unknown[document.name.rpartition("/")[2]] = customer_fields(document, self._settings)
        self._known |= unknown


def customer_fields(document: Document, settings: Claims) -> Json:
    """Returns the customer's fields that a condition reads."""
    names = {name for condition in settings.shop_conditions for name in condition.customer_fields}
    data = document_data(document) if names else {}
    return data if None in names else {name: value for name, value in data.items() if name in names}


def permissions_of(
    customer: str,
    firestore: Firestore,
    collection: CollectionPattern,
    fields: Sequence[FieldPath] | None,
    settings: Claims,
) -> Iterator[Document]:
    """Reads at least the documents that name this customer, some of them twice."""
    wildcard, field = settings.customer_wildcard, settings.customer_field
    if wildcard and collection.names == [wildcard] == [collection.document]:
        return existing(firestore, [f"{collection}/{customer}"])
    forms: list[object] = [customer]
    if re.fullmatch(r"0|-?[1-9][0-9]{0,18}", customer) and -(2**63) <= int(customer) < 2**63:
        forms.append(int(customer))
    if wildcard:
        # No query filters by a document's own id. Where that is the customer, this reads them all.
        scans = [firestore.scan(collection.bound({wildcard: customer}), fields=fields)]
    elif not settings.rich_ids:
        scans = [firestore.scan(collection, where=Filter(field, "in", forms), fields=fields)]
    else:
        if settings.customers:
            forms.append(firestore.reference(f"{settings.customers}/{customer}"))
        scans = [
            firestore.scan(collection, where=Filter(field, "in", forms), fields=fields),
            firestore.scan(collection, where=Filter(field, "array-contains-any", forms), fields=fields),
            # Sorting by a key of a map finds the maps that have it.
            firestore.scan(collection, order=Order((*field, customer)), fields=fields),
        ]
    return (document for document, _ in chain(*scans))
