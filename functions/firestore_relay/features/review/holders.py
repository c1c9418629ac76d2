"""Lists who holds access, by the code that decides the claims."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

from firestore_relay.changelog.events import Document
from firestore_relay.claims.batches import batches
from firestore_relay.claims.directory import Directory
from firestore_relay.claims.permissions import PermissionDocument
from firestore_relay.claims.policy import NEVER
from firestore_relay.claims.signals import Closed
from firestore_relay.claims.sources.source import GrantDocument, GrantSource
from firestore_relay.core.errors import SettingsError
from firestore_relay.services import Services
from firestore_relay.settings.claims.model import Claims
from firestore_relay.settings.paths import is_legal_id

# This uid stands for whichever account has, or will verify, an invitation's address.
_INVITEE = "invitee"


class Holder(NamedTuple):
    """Records what one document grants one user, or one invited address."""

    uid: str | None
    email: str | None
    # Today's status is active, locked, disabled, no account or invited. A past one is granted or invited.
    status: str
    rights: str  # This is member, admin or staff.
    roles: tuple[str, ...]
    until: datetime | None
    document: str


def holders_now(services: Services, customer: str | None) -> list[Holder]:
    """Lists the users who have access to the customer, or the staff if `customer` is None."""
    directory = services.directory()
    documents = documents_about(directory, services.settings.claims, customer)
    parsed = source_of(directory, customer).read_all(documents)
    holders = {holder for document in parsed for holder in holders_in(document, customer)}
    # An invitation is read once for its address, and again for the account that holds it.
    accepted = {holder.document for holder in holders if holder.uid}
    waiting = [holder for holder in holders if not holder.uid and holder.document not in accepted]
    return in_order([*waiting, *_with_accounts(services, [holder for holder in holders if holder.uid])])


def holders_in(document: GrantDocument, customer: str | None) -> Iterator[Holder]:
    """Yields the users whom one document gives access to the customer, or makes staff if that is None."""
    address = None if document.uids else document.address
    if address and isinstance(document, PermissionDocument):
        document = document.accepted_by(_INVITEE)
    for uid in document.uids:
        grant = document.grant(uid)
        if end := grant.rights().get(("staff",) if customer is None else ("members", customer)):
            yield Holder(
                uid=None if address else uid,
                email=address,
                status="invited" if address else "granted",
                rights="staff" if customer is None else "admin" if customer in grant.admin_of else "member",
                roles=tuple(sorted(role for at, role in grant.roles if at == customer)),
                until=end if end < NEVER else None,
                document=document.path,
            )


def in_order(holders: Iterable[Holder]) -> list[Holder]:
    """Sorts users by their uid, and puts the invited addresses after them."""
    return sorted(holders, key=lambda each: (not each.uid, each.uid or each.email, each.document))


def source_of(directory: Directory, customer: str | None) -> GrantSource:
    """Returns the collection that grants a customer, or staff access. Raises if none is set."""
    if source := directory.erp if customer is None else directory.shop:
        return source
    param = "ERP_USERS_COLLECTION" if customer is None else "SHOP_USERS_COLLECTION"
    raise SettingsError(f"No document grants that access, because {param} is empty.")


def documents_about(directory: Directory, claims: Claims, customer: str | None) -> Iterable[Document]:
    """Reads at least the documents that name the customer, or all that can make a user staff."""
    source = source_of(directory, customer)
    if customer is not None and directory.shop:
        if claims.customer_wildcard:
            return directory.shop.naming_customer(customer) if is_legal_id(customer) else ()
        # Without SHOP_CUSTOMERS_COLLECTION, a reference can point anywhere, and a nested field has no index.
        if claims.customers or not (claims.rich_ids or source.collection.wildcards):
            return directory.shop.naming_customer(customer)
    return directory.scan(source)


def _with_accounts(services: Services, holders: list[Holder]) -> Iterator[Holder]:
    signals = services.signals()
    for some in batches(holders, 100):
        uids = {holder.uid for holder in some if holder.uid}
        accounts = services.accounts(uids)
        records = signals.read_all(uids) if signals else {}
        locked = {uid for uid, record in records.items() if record.closed is Closed.LOCKED}
        for holder in some:
            if account := accounts.get(holder.uid or ""):
                status = "locked" if holder.uid in locked else "disabled" if account.disabled else "active"
                yield holder._replace(email=account.email, status=status)
            else:
                yield holder._replace(status="no account")
