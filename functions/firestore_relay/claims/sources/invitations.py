"""Finds the invitations to an address, and binds each to the first account that it grants something.

Only a bound invitation counts, so what a user is granted can be read without Auth.

No query ignores letter case and spaces, so each invited address has a list of its invitations' paths. As with
the lists of candidates, the documents decide. A list is named by a hash of its address. A path may hold the
address too, so the paths are encrypted, with a key that only the address gives.

Release 0.3.0 bound nothing, but noted on a list the `holders` who had its address. An invitation from that
time goes to the one of them who still holds its access.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from firestore_relay.adapters.auth import Account
from firestore_relay.adapters.firestore.client import Firestore
from firestore_relay.adapters.firestore.requests import SERVER_TIME, ArrayRemove, ArrayUnion, Filter, Write
from firestore_relay.changelog.events import Document, split_name
from firestore_relay.changelog.values import value_at
from firestore_relay.claims.addresses import AddressBook, verified_address
from firestore_relay.claims.batches import VALUES_IN_A_FILTER, batches, existing, stored_for
from firestore_relay.claims.ids import is_uid
from firestore_relay.claims.permissions import PermissionDocument
from firestore_relay.claims.policy import NOTHING, Access, Policy, Rights
from firestore_relay.claims.sources.bindings import Bindings, decrypt, digest, encrypt
from firestore_relay.claims.sources.candidates import FORMAT_VERSION, stored_texts
from firestore_relay.claims.sources.customers import permissions_of
from firestore_relay.core.errors import ConflictError, MissingError
from firestore_relay.settings.claims.model import Claims
from firestore_relay.settings.paths import CollectionPattern
from firestore_relay.settings.upkeep import STATE_CANDIDATES

Reader = Callable[[Iterable[Document]], Iterable[PermissionDocument]]


class _InvitationList(NamedTuple):
    address: str
    paths: list[str]
    holders: list[str]
    added: int  # When 0.3.0 last added a path, in nanoseconds.
    version: Any


class Invitations:
    """Keeps the addresses' lists and the bindings under STATE_COLLECTION."""

    def __init__(self, firestore: Firestore, settings: Claims, book: AddressBook, read: Reader) -> None:
        self.collection = CollectionPattern.parse(f"{settings.state}/invitations/{STATE_CANDIDATES}")
        self.address_book = book
        self.bindings = Bindings(firestore, settings)
        self._firestore = firestore
        self._settings = settings
        self._policy = Policy(settings)
        self._read_permissions = read

    def bound_to(self, uids: Collection[str]) -> Iterator[PermissionDocument]:
        """Reads the invitations that are bound to these users, each as a permission of its user."""
        bindings = {each.location: each for each in self.bindings.of_users(uids)}
        for invitation in self._at(each.path for each in bindings.values()):
            if (binding := bindings.get(self.bindings.location(invitation))) and binding.uid:
                yield invitation.accepted_by(binding.uid)

    def open_to(self, accounts: Mapping[str, Account]) -> Iterator[PermissionDocument]:
        """Reads the unbound invitations that a sync of these accounts would bind, as their permissions."""
        addresses = {uid: address for uid, each in accounts.items() if (address := verified_address(each))}
        unbound = self._unbound(self._read(set(addresses.values())))
        for uid, address in addresses.items():
            yield from (each.accepted_by(uid) for each in unbound.get(address, ()))

    def with_users(self, invitations: Sequence[PermissionDocument]) -> Iterator[PermissionDocument]:
        """Gives each invitation as a permission of its account. An unbound one also comes as it is."""
        bound = self.bindings.of_invitations(invitations)
        unbound = [each for each in invitations if each.path not in bound]
        users = self.address_book.users_at({str(each.address) for each in unbound}) if unbound else {}
        for each in invitations:
            if binding := bound.get(each.path):
                yield from [each.accepted_by(binding.uid)] if binding.uid else []
            else:
                yield from [each, *map(each.accepted_by, users.get(str(each.address), ()))]

    def accepted_but_unbound(
        self, signalled: Mapping[str, Rights], access: Mapping[str, Access]
    ) -> Iterator[PermissionDocument]:
        """Finds the invitations from 0.3.0 that explain rights which a signal has and `access` lacks.

        Binding one takes Auth, so until then it counts for a holder whose signal already shows its rights.
        """
        lost = {uid: rights.keys() - access[uid].rights().keys() for uid, rights in signalled.items()}
        noted = {uid for uid, _ in self._lists_noting([uid for uid in lost if lost[uid]])}
        customers = {right[1] for uid in noted for right in lost[uid] if right[1:]}
        invitations = {each.path: each for each in self._of_customers(customers) if each.address}
        bound = self.bindings.of_invitations(invitations.values())
        for listed in self._read({str(each.address) for each in invitations.values()}):
            for each in filter(None, map(invitations.get, set(listed.paths) - bound.keys())):
                if each.address == listed.address and each.created.ToNanoseconds() <= listed.added:
                    for uid in noted.intersection(listed.holders):
                        if each.accepted_by(uid).grant(uid).rights().keys() <= signalled[uid].keys():
                            yield each.accepted_by(uid)

    def holders(self, path: str | None, addresses: Collection[str]) -> set[str]:
        """Finds the users who may have access by an invitation at this path or to these addresses."""
        bound = (each.uid for each in self.bindings.at_path(path)) if path else ()
        return {*filter(None, bound), *(uid for each in self._read(addresses) for uid in each.holders)}

    def invitees(self, addresses: Collection[str]) -> list[str]:
        """Asks Auth for the accounts that have verified one of these addresses."""
        return [uid for uids in self.address_book.users_at(addresses).values() for uid in uids]

    def accept(self, uid: str, account: Account) -> None:
        """Binds the invitations that are this account's to take."""
        address = verified_address(account)
        noted_on = (
            [each for _, each in self._lists_noting([uid])] if self._policy.owned(account.claims) else []
        )
        moved_from = self._addresses_of(set(noted_on) - {address and self._path(address)})
        lists = list(self._read({*filter(None, [address]), *moved_from}))
        self._bind(lists, {address: [uid]} if address else {})
        if noted_on:
            self._firestore.commit([_without_holder(path, uid) for path in noted_on])

    def accept_all(self, addresses: Collection[str]) -> None:
        """Binds the invitations to these addresses for which there is an account."""
        for some in batches(addresses):
            self._bind(list(self._read(some)), self.address_book.users_at(some))

    def add(self, paths_by_address: Mapping[str, Iterable[str]]) -> None:
        """Adds paths to lists."""
        # The time makes each a real write, so that a `prune` that has read the list meets a conflict.
        fields = {"format_version": FORMAT_VERSION, "listed": SERVER_TIME}
        for some in batches(
            Write(self._path(address), fields | {"paths": ArrayUnion(_encrypted(address, paths))}, merge=True)
            for address, paths in paths_by_address.items()
        ):
            self._firestore.commit(some)

    def complete(self, paths_by_address: Mapping[str, set[str]]) -> None:
        """Adds the paths that the addresses' lists lack."""
        lacking = dict(paths_by_address)
        for each in self._read(paths_by_address):
            lacking[each.address] = lacking[each.address].difference(each.paths)
        self.add({address: paths for address, paths in lacking.items() if paths})

    def prune(self, path: str, addresses: Collection[str]) -> None:
        """Drops the bindings and entries that a change to the document at this path has left without use."""
        if bindings := self.bindings.at_path(path):
            in_use = [self.bindings.location(each) for each in self._at([path])]
            self.bindings.delete(each for each in bindings if each.location not in in_use)
        for each in self._read(addresses):
            useful = {found.path for found in self._at(each.paths) if found.address == each.address}
            if not useful or len(useful) < len(each.paths):
                fields = {"paths": _encrypted(each.address, useful)} if useful else None
                write = Write(self._path(each.address), fields, only_if_version=each.version, merge=True)
                with suppress(ConflictError):
                    self._firestore.commit([write])

    def deletions(self, uids: Collection[str]) -> Iterator[tuple[str, Write]]:
        """Gives the writes that take these users' uids out of all lists and bindings."""
        yield from ((uid, _without_holder(path, uid)) for uid, path in self._lists_noting(uids))
        yield from self.bindings.deletions(uids)

    def _bind(self, lists: Sequence[_InvitationList], users: Mapping[str, Sequence[str]]) -> None:
        """Binds each open invitation to its holder under 0.3.0, or else to a user who has its address."""
        unbound = self._unbound(lists)
        for each in lists:
            for invitation in unbound.get(each.address, ()):
                claimants = [*self._earlier_holders(each, invitation), *users.get(each.address, ())]
                granted = (uid for uid in claimants if invitation.accepted_by(uid).grant(uid) != NOTHING)
                if uid := next(granted, None):
                    self.bindings.bind(invitation, uid)

    def _earlier_holders(self, listed: _InvitationList, invitation: PermissionDocument) -> Iterator[str]:
        """Finds the list's holders whose claims have all that the invitation grants, the latest first."""
        if not listed.holders or invitation.created.ToNanoseconds() > listed.added:
            return
        accounts = self.address_book.accounts(listed.holders)
        for uid in filter(accounts.__contains__, reversed(listed.holders)):
            granted = self._policy.wanted({}, invitation.accepted_by(uid).grant(uid)).claims
            if not self._policy.loses_access(granted, accounts[uid].claims):
                yield uid

    def _lists_noting(self, uids: Collection[str]) -> Iterator[tuple[str, str]]:
        """Finds the lists that have one of these users among their holders: the uid, and the list's path."""
        for some in batches(uids, VALUES_IN_A_FILTER):
            where = Filter(("holders",), "array-contains-any", some)
            for document, _ in self._firestore.scan(self.collection, where=where):
                for uid in set(some).intersection(stored_texts(document, "holders")):
                    yield uid, split_name(document.name)[1]

    def _addresses_of(self, list_paths: Collection[str]) -> set[str]:
        """Finds the addresses of lists by reading all permissions, which happens once for a moved holder."""
        if not (list_paths and (collection := self._settings.shop_users)):
            return set()
        permissions = self._read_permissions(document for document, _ in self._firestore.scan(collection))
        return {
            each.address for each in permissions if each.address and self._path(each.address) in list_paths
        }

    def _of_customers(self, customers: Collection[str]) -> Iterator[PermissionDocument]:
        """Reads at least the permissions that name these customers."""
        if not (collection := self._settings.shop_users):
            return
        try:
            for customer in customers:
                found = permissions_of(customer, self._firestore, collection, None, self._settings)
                yield from self._read_permissions(found)
        except MissingError:  # A nested layout has this index only with SHOP_CUSTOMERS_COLLECTION.
            yield from self._read_permissions(document for document, _ in self._firestore.scan(collection))

    def _unbound(self, lists: Iterable[_InvitationList]) -> dict[str, list[PermissionDocument]]:
        """Reads the invitations on these lists that have no binding, by address."""
        invitations = list(self._at(path for each in lists for path in each.paths))
        bound = self.bindings.of_invitations(invitations)
        unbound: dict[str, list[PermissionDocument]] = {}
        for each in invitations:
            if each.path not in bound:
                unbound.setdefault(str(each.address), []).append(each)
        return unbound

    def _at(self, paths: Iterable[str]) -> Iterator[PermissionDocument]:
        return (each for each in self._read_permissions(existing(self._firestore, paths)) if each.address)

    def _read(self, addresses: Iterable[str]) -> Iterator[_InvitationList]:
        for address, document in stored_for(self._firestore, addresses, self._path):
            paths = filter(None, (decrypt(address, each) for each in stored_texts(document, "paths")))
            holders = filter(is_uid, stored_texts(document, "holders"))
            added = value.timestamp_value.ToNanoseconds() if (value := value_at(document, ["added"])) else 0
            yield _InvitationList(address, list(paths), list(holders), added, document.update_time)

    def _path(self, address: str) -> str:
        return f"{self.collection}/{digest('name', address)}"


def _encrypted(address: str, paths: Iterable[str]) -> list[str]:
    return [encrypt(address, path) for path in sorted(paths)]


def _without_holder(list_path: str, uid: str) -> Write:
    return Write(list_path, {"holders": ArrayRemove([uid])}, merge=True, only_if_exists=True)
