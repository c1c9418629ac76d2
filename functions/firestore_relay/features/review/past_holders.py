"""Lists who held access at an earlier time, by applying today's conditions to the changelog's documents."""

import re
from datetime import datetime

from firestore_relay.changelog.events import Document
from firestore_relay.changelog.forms import Json
from firestore_relay.claims.batches import existing
from firestore_relay.claims.directory import Directory
from firestore_relay.claims.sources.customers import customer_fields
from firestore_relay.claims.sources.source import GrantDocument
from firestore_relay.core.errors import RelayError
from firestore_relay.features.review import coverage
from firestore_relay.features.review.holders import Holder, documents_about, holders_in, in_order, source_of
from firestore_relay.features.review.past_documents import PastCollection
from firestore_relay.services.needs import WarehouseServices
from firestore_relay.settings.paths import is_legal_id
from firestore_relay.warehouse.sqltext import literal


def holders_at(services: WarehouseServices, customer: str | None, time: datetime) -> list[Holder]:
    """Lists the users who had access to the customer at that time, or the staff if `customer` is None."""
    settings, claims = services.settings, services.settings.claims
    directory = Directory(services.firestore(settings.database), claims, now=lambda: time)
    source, shop = source_of(directory, customer), None if customer is None else directory.shop
    fields = coverage.permission_fields(claims) if shop else coverage.staff_fields(claims)
    export = coverage.export_of(settings, source.collection, fields)
    customers = {} if customer is None else {customer: _customer_at(services, customer, time)}

    def read(document: Document) -> GrantDocument | None:
        return shop.read(document, customers.get) if shop else source.read(document)

    def holders(document: Document) -> list[Holder] | None:
        parsed = read(document)
        return (parsed and in_order(holders_in(parsed, customer))) or None

    def refuse_references(document: Document) -> None:
        """Raises if an id looks like a reference, which a row without data_types stores as text."""
        parsed = shop.read(document, customers.get) if shop else None
        if parsed and any("/" in id_ for id_ in (*parsed.uids, *parsed.customers)):
            raise RelayError(
                f"{parsed.path} seems to name its user or customer by a reference, which its row in "
                f"{export.changelog} does not tell from text. To record that from now on, turn AUDIT_COLUMNS "
                f"on, deploy, and run `firestore-relay backfill --export {export.name}`."
            )

    # Without old data, a document may have named the customer only in a row that is missing.
    is_searchable = claims.customer_wildcard or not export.exclude_old_data
    found = PastCollection(services, export, source.collection, time).evaluate(
        _mentioning(customer) if customer and is_searchable else "TRUE",
        lambda: documents_about(directory, claims, customer),
        holders,
        refuse_references,
    )
    return in_order(holder for each in found.values() for holder in each)


def _customer_at(services: WarehouseServices, customer: str, time: datetime) -> Json | None:
    """Returns the fields that the conditions read in the customer's document, if it had one then."""
    settings, claims = services.settings, services.settings.claims
    if not (claims.customers and is_legal_id(customer)):
        return None
    path = f"{claims.customers}/{customer}"
    export = coverage.export_of(settings, claims.customers, coverage.fields_of_customers(claims))
    found = PastCollection(services, export, claims.customers, time).evaluate(
        f"document_name = {literal(path)}",
        lambda: existing(services.firestore(settings.database), [path]),
        lambda document: customer_fields(document, claims),
    )
    return found.get(path)


def _mentioning(customer: str) -> str:
    """Writes a SQL condition that is true for every row that names the customer, and maybe for others."""
    # JSON escapes some characters, so the longest run of text without one of them is searched for.
    text = literal(max(re.split(r'[^ -~]|["\\]', customer), key=len))
    return " OR ".join(f"STRPOS({column}, {text}) > 0" for column in ("document_name", "data", "old_data"))
