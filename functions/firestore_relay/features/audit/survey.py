"""Where an audit gets what Firestore grants a user: from memory, or from Firestore again.

In a command, one process surveys the documents and compares the users, so it can remember what it read.
Only that is exact without writing the lists of candidates, which `--dry-run` and `doctor` must not do. The
steps of a deployed job share no memory, and look each user up.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from firestore_relay.adapters.auth import Account
from firestore_relay.changelog.events import Document
from firestore_relay.claims.comparison import UserFacts, look_up
from firestore_relay.claims.directory import Directory
from firestore_relay.claims.ids import is_uid
from firestore_relay.claims.policy import NOTHING, Access
from firestore_relay.claims.signals import Closed, SignalSummary, stored_signal
from firestore_relay.claims.sources.candidates import stored_list
from firestore_relay.claims.sources.source import GrantSource
from firestore_relay.features.audit.report import AuditOptions
from firestore_relay.services import Services

_USERS_AT_ONCE = 8


class Surveyed(NamedTuple):
    """What a stretch of documents shows that no user's own lookup would."""

    flaws: dict[str, str]  # By path.
    without_account: list[str]


class _GrantsByUser:
    """What many documents grant, by user. Each document is read once, however many users it names."""

    def __init__(self, directory: Directory) -> None:
        self.grants: dict[str, list[Access]] = defaultdict(list)
        self.candidates: dict[str, set[str]] = defaultdict(set)  # What the users' lists should hold.
        self.invitations: dict[str, set[str]] = defaultdict(set)  # The unbound ones, by address.
        self._listed = directory.shop if directory.candidates else None
        self._shared: dict[object, object] = {}  # Most users have the same as others, and it is kept once.

    def add(self, source: GrantSource, documents: Iterable[Document]) -> dict[str, str]:
        """Takes in these documents, and gives the flaws of the malformed ones by path."""
        flaws = {}
        for reading in source.read_all(documents):
            if flaw := reading.flaw:
                flaws[reading.path] = flaw
            if reading.address and not reading.uids:
                self.invitations[reading.address].add(reading.path)
            for uid in reading.uids:
                if (grant := reading.grant(uid)) != NOTHING:
                    self.grants[uid].append(Access._make(self._shared.setdefault(p, p) for p in grant))
                if source is self._listed and not reading.address and reading.may_grant(uid):
                    self.candidates[uid].add(reading.path)
        return flaws

    def take(self, uid: str) -> Access:
        """All that a user is granted. Those who are never taken stay in `grants`."""
        return Access.total(self.grants.pop(uid, ()))


class RememberedGrants:
    """Reads each document once. It holds what they grant, and only one page of Auth's users.

    Who has no account shows only after the last page, in `never_compared` and `deleted_accounts`.
    """

    documents_in_a_step = 50_000

    def __init__(self, services: Services) -> None:
        self._services = services
        self._directory = services.directory()
        self._surveyed = _GrantsByUser(self._directory)
        self._signals: dict[str, SignalSummary] = {}
        self._lists: dict[str, set[str]] = {}

    def survey(self, source: GrantSource, documents: Iterable[Document], options: AuditOptions) -> Surveyed:
        """Takes in the documents, and adds the invitations to the lists that lack them."""
        flaws = self._surveyed.add(source, documents)
        _keep_invitations(self._directory, self._surveyed, options)
        self._surveyed.invitations.clear()
        return Surveyed(flaws, [])

    def survey_signals(self, documents: Iterable[Document]) -> list[str]:
        """Takes in the signals."""
        self._signals.update(
            (each.uid, each.summary()) for each in filter(None, map(stored_signal, documents))
        )
        return []

    def survey_lists(self, documents: Iterable[Document]) -> list[str]:
        """Takes in the lists of candidates."""
        self._lists.update(filter(None, map(stored_list, documents)))
        return []

    def users(self, page: Mapping[str, Account], *, repair_lists: bool) -> Iterator[UserFacts]:
        """The facts for a page of accounts. All surveys must be over."""
        if lists := self._directory.candidates:
            lacking = {}
            for uid in page:
                listed, wanted = self._lists.pop(uid, set()), self._surveyed.candidates.pop(uid, set())
                if repair_lists and listed - wanted:
                    lists.prune(uid)
                if repair_lists and wanted - listed:
                    lacking[uid] = wanted - listed
            lists.add(lacking)
        unsignalled = SignalSummary() if self._services.signals() else None
        for uid, account in page.items():
            yield UserFacts(uid, account, self._surveyed.take(uid), self._signals.pop(uid, unsignalled))

    def never_compared(self) -> list[str]:
        """The uids that are granted something, and were on no page."""
        return list(self._surveyed.grants)

    def deleted_accounts(self) -> list[str]:
        """The uids on no page that have a signal, or a list that no document calls for."""
        unlocked = {uid for uid, signal in self._signals.items() if signal.closed is not Closed.LOCKED}
        return list(filter(is_uid, unlocked | (self._lists.keys() - self._surveyed.candidates.keys())))


class LookedUpGrants:
    """Remembers nothing between steps, at the price of a few reads for each user."""

    documents_in_a_step = 1000  # A step also asks Auth about all their users.

    def __init__(self, services: Services) -> None:
        self._services = services
        self._directory = services.directory()

    @property
    def reads_for_a_user(self) -> int:
        """About how many Firestore reads `users` makes for each."""
        directory, claims = self._directory, self._services.settings.claims
        others = (claims.signals, claims.customers, claims.email_field)
        return (
            len(directory.sources)
            + 3 * bool(directory.candidates)
            + sum(map(bool, others))
            + bool(claims.email_field)
        )

    def survey(self, source: GrantSource, documents: Iterable[Document], options: AuditOptions) -> Surveyed:
        """Judges the documents, and adds them to the lists that lack them."""
        directory, surveyed = self._directory, _GrantsByUser(self._directory)
        flaws = surveyed.add(source, documents)
        absent = set(without_account(self._services, surveyed.grants.keys() | surveyed.candidates.keys()))
        if not options.dry_run and directory.candidates:
            directory.candidates.complete(
                {uid: surveyed.candidates[uid] for uid in surveyed.candidates.keys() - absent}
            )
        _keep_invitations(directory, surveyed, options)
        return Surveyed(flaws, list(absent.intersection(surveyed.grants)))

    def survey_signals(self, documents: Iterable[Document]) -> list[str]:
        """The uids of the deleted accounts among these signals."""
        signals = filter(None, map(stored_signal, documents))
        return without_account(
            self._services, (each.uid for each in signals if each.closed is not Closed.LOCKED)
        )

    def survey_lists(self, documents: Iterable[Document]) -> list[str]:
        """The same for lists. One that a document calls for is kept for an account that is yet to be made."""
        listed, lists = dict(filter(None, map(stored_list, documents))), self._directory.candidates
        absent = without_account(self._services, listed)
        return [uid for uid in absent if lists and not lists.useful(uid, listed[uid])]

    def users(self, uids: Sequence[str], *, repair_lists: bool) -> Iterator[UserFacts]:
        """The facts for those of the users who still have an account."""
        directory = self._directory

        def with_repaired_list(user: UserFacts) -> UserFacts:
            if repair_lists and directory.candidates:
                directory.candidates.prune(user.uid)
                if directory.find_unlisted(user.uid, user.held, user.access):
                    return user._replace(access=directory.access(user.uid))
            return user

        users = look_up(directory, self._services.signals(), self._services.accounts(uids))
        with ThreadPoolExecutor(_USERS_AT_ONCE) as pool:
            yield from pool.map(with_repaired_list, users)


def without_account(services: Services, uids: Iterable[str]) -> list[str]:
    """Those of the uids for which Auth has no account now."""
    possible = set(filter(is_uid, uids))
    return sorted(possible.difference(services.accounts(possible)))


def _keep_invitations(directory: Directory, surveyed: _GrantsByUser, options: AuditOptions) -> None:
    """Lists the unbound invitations, and in a repair binds those that are in use."""
    if directory.invitations and not options.dry_run:
        directory.invitations.complete(surveyed.invitations)
        if options.repair:
            directory.invitations.accept_all(surveyed.invitations)
