"""Reads what an audit compares: the documents that grant access, the signals and the lists of candidates.

The steps of a deployed job share no memory, so they complete the users' lists and later look each user up.
A command runs the same steps with a cache. That saves those reads, and keeps `--dry-run` and `doctor` exact
although they must not write the lists.
"""

import pickle
import sqlite3
import weakref
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from typing import Generic, TypeVar

from firestore_relay.adapters import endpoints
from firestore_relay.adapters.auth import Account
from firestore_relay.changelog.events import Document
from firestore_relay.claims.addresses import without_addresses
from firestore_relay.claims.comparison import UserFacts, look_up
from firestore_relay.claims.ids import is_uid
from firestore_relay.claims.policy import NOTHING, Access
from firestore_relay.claims.signals import Closed, SignalSummary, stored_signal
from firestore_relay.claims.sources.candidates import stored_list
from firestore_relay.claims.sources.source import GrantSource
from firestore_relay.features.audit.report import AuditOptions, AuditResults
from firestore_relay.services import Services

T = TypeVar("T")

_USERS_AT_ONCE = 8


class _ByUser(Generic[T]):
    """Keeps values by uid in a temporary file, so that memory does not grow with the number of users."""

    def __init__(self) -> None:
        self._file = sqlite3.connect("", check_same_thread=False)  # No other process can open it.
        weakref.finalize(self, self._file.close)
        self._file.executescript("CREATE TABLE kept (uid, value); CREATE INDEX by_uid ON kept (uid)")

    def add(self, pairs: Iterable[tuple[str, T]]) -> None:
        rows = ((ascii(uid), pickle.dumps(value)) for uid, value in pairs)
        self._file.executemany("INSERT INTO kept VALUES (?, ?)", rows)

    def of(self, uid: str) -> list[T]:
        rows = self._file.execute("SELECT value FROM kept WHERE uid = ?", [ascii(uid)])
        return [pickle.loads(value) for (value,) in rows]


class _Cache:
    """Holds what a command's audit has read, until each user is compared."""

    def __init__(self, services: Services) -> None:
        self.grants = _ByUser[Access]()
        self.signals = _ByUser[SignalSummary]()
        self.candidates = _ByUser[str]()  # The paths that belong on each user's list.
        self.stale_lists: set[str] = set()  # The users whose list has other paths too.
        self._services = services

    @cached_property
    def accounts(self) -> _ByUser[None]:
        """Lists the uids of all accounts, which takes a tenth of the calls that looking them up would."""
        accounts, token = _ByUser[None](), None
        while True:
            page, token = self._services.auth_retry()(partial(self._services.auth().page, token))
            accounts.add((uid, None) for uid in page)
            if not token:
                return accounts

    def facts(self, accounts: Mapping[str, Account]) -> Iterator[UserFacts]:
        absent = SignalSummary() if self._services.signals() else None
        for uid, account in accounts.items():
            signal = next(iter(self.signals.of(uid)), absent)
            yield UserFacts(uid, account, Access.total(self.grants.of(uid)), signal)


class Survey:
    """Reads the documents of one audit, and then gives the facts about each user."""

    def __init__(self, services: Services, *, cached: bool) -> None:
        self._services = services
        self._directory = services.directory()
        self._cache = _Cache(services) if cached else None

    @property
    def reads_for_a_user(self) -> int:
        """Estimates how many Firestore reads `users` makes for each user without a cache."""
        directory, claims = self._directory, self._services.settings.claims
        lists = 3 * bool(directory.candidates) + 2 * bool(directory.invitations)
        return len(directory.sources) + lists + bool(claims.signals) + bool(claims.customers)

    def read_grants(
        self, source: GrantSource, documents: Iterable[Document], options: AuditOptions
    ) -> AuditResults:
        """Finds malformed documents and grants without an account, and adds what the lists lack."""
        directory, flaws, grants = self._directory, {}, []
        lists = directory.candidates if source is directory.shop else None
        candidates, unbound = defaultdict(set), defaultdict(set)
        for document in source.read_all(documents):
            if flaw := document.flaw:
                flaws[document.path] = flaw
            if document.address and not document.uids:
                unbound[document.address].add(document.path)
            for uid in document.uids:
                if (grant := document.grant(uid)) != NOTHING:
                    grants.append((uid, grant))
                if lists and not document.address and document.may_grant(uid):
                    candidates[uid].add(document.path)

        granted = {uid for uid, _ in grants}
        absent = self._without_account(granted | candidates.keys())
        if self._cache:
            self._cache.grants.add(grants)
            self._cache.candidates.add((uid, path) for uid, paths in candidates.items() for path in paths)
        if lists and not options.dry_run:
            lists.complete({uid: candidates[uid] for uid in candidates.keys() - absent})
        if directory.invitations and not options.dry_run:
            directory.invitations.complete(unbound)
            if options.repair:
                directory.invitations.accept_all(unbound)
        # A deployed job stores its results, and our state must hold no address.
        shown = without_addresses if directory.invitations and not self._cache else str
        return AuditResults(
            malformed_permissions=len(flaws),
            malformed_documents=[{"path": shown(path), "reason": flaw} for path, flaw in flaws.items()],
            without_account=sorted(absent & granted),
        )

    def read_signals(self, documents: Iterable[Document], options: AuditOptions) -> AuditResults:
        """Finds the signals of deleted accounts. A repair closes them at once, however many they are."""
        signals = {each.uid: each.summary() for each in filter(None, map(stored_signal, documents))}
        if self._cache:
            self._cache.signals.add(signals.items())
        gone = self._without_account(uid for uid, each in signals.items() if each.closed is not Closed.LOCKED)
        # The Auth emulator says nothing about the accounts that belong to a real database.
        is_own_auth = endpoints.is_emulated(endpoints.FIRESTORE) or not endpoints.is_emulated(endpoints.AUTH)
        if options.repair and not options.dry_run and is_own_auth:
            self._services.claims_sync().close_deleted([uid for uid in gone if not signals[uid].closed])
        return AuditResults(deleted_accounts=sorted(gone))

    def read_lists(self, documents: Iterable[Document], options: AuditOptions) -> AuditResults:
        """Finds the lists of deleted accounts. A list that is still useful may be for a future account."""
        listed, lists = dict(filter(None, map(stored_list, documents))), self._directory.candidates
        if cache := self._cache:
            cache.stale_lists.update(uid for uid in listed if listed[uid] - set(cache.candidates.of(uid)))
        gone = (uid for uid in self._without_account(listed) if lists and not lists.useful(uid, listed[uid]))
        return AuditResults(deleted_accounts=sorted(gone))

    def users(self, accounts: Mapping[str, Account], options: AuditOptions) -> Iterator[UserFacts]:
        """Yields the facts about these accounts, and repairs their lists. Call it after all reading."""
        directory, cache = self._directory, self._cache
        users = cache.facts(accounts) if cache else look_up(directory, self._services.signals(), accounts)
        if options.dry_run or not (lists := directory.candidates):
            yield from users
            return

        def with_repaired_list(user: UserFacts) -> UserFacts:
            if not cache or user.uid in cache.stale_lists:
                lists.prune(user.uid)
            if not cache and directory.find_unlisted(user.uid, user.current, user.access):
                return user._replace(access=directory.access(user.uid))
            return user

        with ThreadPoolExecutor(_USERS_AT_ONCE) as pool:
            yield from pool.map(with_repaired_list, users)

    def _without_account(self, uids: Iterable[str]) -> set[str]:
        unknown = set(uids)
        if cache := self._cache:
            unknown = {uid for uid in unknown if not cache.accounts.of(uid)}
        return without_account(self._services, unknown)


def without_account(services: Services, uids: Collection[str]) -> set[str]:
    """Returns the uids for which Auth has no account now."""
    possible = set(filter(is_uid, uids))
    return possible.difference(services.accounts(possible))
