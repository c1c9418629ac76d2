"""Looks up in Firestore what users are granted now."""

from collections.abc import Collection, Iterable, Iterator
from itertools import chain

from firestore_relay.adapters.auth import CustomClaims
from firestore_relay.adapters.firestore.client import Firestore
from firestore_relay.changelog.events import Document
from firestore_relay.claims.addresses import AddressBook
from firestore_relay.claims.batches import existing
from firestore_relay.claims.end_dates import Clock, utc_now
from firestore_relay.claims.policy import Access, Policy
from firestore_relay.claims.sources import by_uid
from firestore_relay.claims.sources.shop import ShopUsers
from firestore_relay.claims.sources.source import GrantDocument, GrantSource
from firestore_relay.settings.claims.model import Claims
from firestore_relay.settings.paths import is_legal_id


class Directory:
    """Reads the sources that the settings turn on, and adds up what they grant.

    Invitations count only with an `address_book`.
    """

    def __init__(
        self,
        firestore: Firestore,
        settings: Claims,
        address_book: AddressBook | None = None,
        now: Clock = utc_now,
    ) -> None:
        self.policy = Policy(settings)
        erp, profiles, shop = settings.erp_users, settings.profiles, settings.shop_users
        self.erp = by_uid.erp_users(firestore, erp, settings, now) if erp else None
        self.profiles = by_uid.profiles(firestore, profiles, settings.mirrored) if profiles else None
        self.shop = ShopUsers(firestore, shop, settings, address_book, now) if shop else None
        self.sources: list[GrantSource] = [
            source for source in (self.erp, self.profiles, self.shop) if source
        ]
        self.candidates = self.shop.candidates if self.shop else None
        self.invitations = self.shop.invitations if self.shop else None
        self._firestore = firestore
        self._customers = settings.customers

    def access(self, uid: str) -> Access:
        """Reads all that Firestore grants this user at this moment."""
        return self.access_of([uid])[uid]

    def access_of(self, uids: Collection[str], more: Iterable[GrantDocument] = ()) -> dict[str, Access]:
        """Reads what Firestore grants many users, and adds what the documents in `more` grant."""
        grants: dict[str, list[Access]] = {uid: [] for uid in uids}
        for document in chain(self.documents_for(uids), more):
            for uid in grants.keys() & document.uids:
                grants[uid].append(document.grant(uid))
        return {uid: Access.total(parts) for uid, parts in grants.items()}

    def documents_for(self, uids: Collection[str]) -> Iterator[GrantDocument]:
        """Reads at least the documents that grant one of these users something, without calling Auth."""
        return (document for source in self.sources for document in source.documents_for(uids))

    def find_unlisted(
        self, uid: str, current: CustomClaims, access: Access, listed_customer: str | None = None
    ) -> bool:
        """Says whether `access` may have missed something that the user holds, and is worth reading again.

        All permissions of `listed_customer` are known to be on their users' lists.
        """
        if not self.candidates:
            return False
        lost = set(self.policy.customers(current)) - access.customers - {listed_customer}
        unlisted = self.policy.overflows(current)
        return bool(lost or unlisted) and self.candidates.find_unlisted(uid, lost, unlisted=unlisted)

    def scan(
        self, source: GrantSource, limit: int | None = None, *, whole: bool = False
    ) -> Iterator[Document]:
        """Reads a source's documents, or the first so many: `whole`, or only the fields that it looks at."""
        found = self._firestore.scan(source.collection, fields=None if whole else source.fields, limit=limit)
        return (document for document, _ in found)

    def customer_documents(self, customers: Iterable[str]) -> Iterator[Document]:
        """Reads these customers' documents, if SHOP_CUSTOMERS_COLLECTION is set."""
        collection = self._customers
        paths = (f"{collection}/{each}" for each in customers if collection and is_legal_id(each))
        return existing(self._firestore, paths)
