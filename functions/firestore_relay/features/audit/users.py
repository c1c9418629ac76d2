"""Explains and corrects the claims of single users."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

from firestore_relay.adapters.auth import Account, CustomClaims, encode_claims
from firestore_relay.claims.addresses import verified_address
from firestore_relay.claims.directory import Directory
from firestore_relay.claims.permissions import PermissionDocument
from firestore_relay.claims.policy import NOTHING, Access, same
from firestore_relay.claims.signals import SignalRecord
from firestore_relay.claims.sources.source import GrantDocument
from firestore_relay.claims.users import find_account, find_uid, require_claims
from firestore_relay.core.addresses import plain_address
from firestore_relay.core.approval import Removals
from firestore_relay.core.errors import ApprovalError
from firestore_relay.services.needs import AuditServices

if TYPE_CHECKING:  # They load a cipher, which only invitations need.
    from firestore_relay.claims.sources.bindings import Binding
    from firestore_relay.claims.sources.invitations import Invitations

LIKELY_CAUSES = "A wrong project, collection or condition would cause that, as would a restore under way."
# No query finds a reference into an unknown collection, or another letter case, so `near_misses` reads up
# to this many documents.
MAX_SEARCHED = 10_000


class Mention(NamedTuple):
    """Describes a document that names a user, and what it grants them."""

    path: str
    grant: Access
    why_not: str | None  # Why it grants nothing, or not all that it names.
    address: str | None = None  # If it is an invitation.


class Explanation(NamedTuple):
    """Shows what a user holds, what they should hold, and the documents that decide it."""

    uid: str
    account: Account | None
    wanted: CustomClaims
    complete: bool  # False if something rightful does not fit.
    mentions: list[Mention]
    access: Access
    signal: SignalRecord | None  # None while signals are off.

    @property
    def current(self) -> CustomClaims | None:
        """Returns the claims in Auth, or None without an account."""
        return self.account and self.account.claims

    @property
    def claims_differ(self) -> bool:
        """Says whether the current claims differ from the wanted ones."""
        return not same(self.current, self.wanted)

    @property
    def rules_differ(self) -> bool:
        """Says whether the signal shows security rules something other than it should."""
        if not (self.signal and self.account):
            return bool(self.signal and self.signal.rights)
        return not self.signal.summary().shows(self.access, self.account.disabled)

    @property
    def differs(self) -> bool:
        """Says whether a sync would correct the claims or the signal."""
        return self.claims_differ or self.rules_differ

    @property
    def size(self) -> int:
        """Counts the bytes that the wanted claims take in Auth."""
        return len(encode_claims(self.wanted))


def approval_advice(removals: Removals, cause: str = LIKELY_CAUSES) -> str:
    """Returns the advice for a person whose repair was held back."""
    return (
        f"No access was taken away, since {removals.share} of the users with claims would lose some. "
        f"{cause} If they should lose it, add --yes."
    )


def uid_of(services: AuditServices, name: str) -> str:
    """Gives the uid of the user with this uid or address."""
    return find_uid(services.auth(), services.auth_retry(), name)


def explain(services: AuditServices, uids: Collection[str]) -> list[Explanation]:
    """Works out these users' claims. It writes nothing, and does not rely on our lists."""
    require_claims(services.settings.claims)
    accounts = {uid: find_account(services.auth(), services.auth_retry(), uid) for uid in uids}
    records = signals.read_all(uids) if (signals := services.signals()) else {}
    mentions: dict[str, list[Mention]] = {uid: [] for uid in uids}
    for uid, mention in _mentions(services.directory(), accounts):
        mentions[uid].append(mention)

    explanations = []
    for uid, found in mentions.items():
        account, access = accounts[uid], Access.total(each.grant for each in found)
        wanted = services.directory().policy.wanted(account.claims if account else {}, access)
        found.sort(key=lambda each: each.path)
        explanations.append(Explanation(uid, account, *wanted, found, access, records.get(uid)))
    return explanations


def sync_users(
    services: AuditServices, users: Collection[Explanation], *, approved: bool = False
) -> dict[str, bool]:
    """Corrects these users' claims, and says for each whether they changed."""
    directory = services.directory()
    losing = sum(directory.policy.removes(user.current or {}, user.wanted) for user in users)
    if (removals := Removals(losing, len(users))).need_approval and not approved:
        raise ApprovalError(approval_advice(removals), losing)
    permissions, invitations = defaultdict(list), defaultdict(list)
    for user in users:
        for mention in user.mentions:
            if mention.address:
                invitations[mention.address].append(mention.path)
            elif directory.shop and directory.shop.collection.match(mention.path) is not None:
                permissions[user.uid].append(mention.path)
    if directory.candidates:
        directory.candidates.add(permissions, searched=True)
    if directory.invitations:
        directory.invitations.add(invitations)
    return {user.uid: services.claims_sync().sync(user.uid) for user in users}


def sync_user(services: AuditServices, name: str) -> bool:
    """Corrects the claims of the user with this uid or address, and says whether they changed."""
    return any(sync_users(services, explain(services, [uid_of(services, name)])).values())


def near_misses(directory: Directory, uid: str, email: str | None) -> list[Mention]:
    """Finds the documents that were meant for a user, but do not name them in a form that counts."""
    usual = [f"{uid} ", f" {uid}", f"{uid}\n", *filter(None, [email])]
    reasons = {}
    documents: Iterable[GrantDocument | None]
    for source in directory.sources:
        if source is directory.shop and directory.candidates:
            documents = map(source.read, directory.scan(source))
        else:
            documents = chain(
                source.documents_for(usual), map(source.read, directory.scan(source, MAX_SEARCHED))
            )
        for document in documents:
            if document and uid not in document.uids and (reason := _mistake(document, uid, email)):
                reasons[document.path] = reason
    return [Mention(path, NOTHING, reason) for path, reason in sorted(reasons.items())]


def _mistake(document: GrantDocument, uid: str, email: str | None) -> str | None:
    for text in document.user_texts():
        bare = text.strip()
        if text == uid:
            return document.refusal(uid)
        if bare == uid:
            return f"it has {text!r}, with white space around the uid"
        if bare.lower() == uid.lower():
            return f"it has {text!r}, in another letter case than the uid"
        if email and bare.lower() == email.lower():
            return f"it has the address {text!r} where the uid belongs"
        if bare.endswith(f"/{uid}"):
            return f"it has a reference or path to {bare} where the uid belongs"
    return None


def _mentions(directory: Directory, accounts: Mapping[str, Account | None]) -> Iterator[tuple[str, Mention]]:
    """Finds each document that names one of the users, once for each of them."""
    invitations = []
    for source in directory.sources:
        whole = source is directory.shop and (directory.candidates or directory.invitations)
        documents = map(source.read, directory.scan(source)) if whole else source.documents_for(accounts)
        for document in filter(None, documents):
            for uid in accounts.keys() & document.uids:
                yield uid, Mention(document.path, document.grant(uid), document.refusal(uid))
            if isinstance(document, PermissionDocument) and document.address:
                invitations.append(document)
    if directory.invitations:
        yield from _invitation_mentions(directory.invitations, invitations, accounts)


def _invitation_mentions(
    store: Invitations, invitations: list[PermissionDocument], accounts: Mapping[str, Account | None]
) -> Iterator[tuple[str, Mention]]:
    """Finds the invitations for these users. A user who has no account yet is named by their address."""
    invited = defaultdict(list)
    for uid, account in accounts.items():
        invited[plain_address((account.email or "") if account else uid)].append(uid)
    bound = {each.path for each in store.bindings.of_users(accounts)}
    invitations = [each for each in invitations if each.address in invited or each.path in bound]
    bindings = store.bindings.of_invitations(invitations)
    for each in invitations:
        binding = bindings.get(each.path)
        for uid in accounts.keys() & {*invited[each.address], binding and binding.uid}:
            accepted, obstacle = each.accepted_by(uid), _obstacle(each.address, binding, uid, accounts[uid])
            if obstacle:
                reason = ", and ".join(filter(None, [obstacle, accepted.refusal(uid)]))
                yield uid, Mention(each.path, NOTHING, reason, each.address)
            else:
                yield uid, Mention(each.path, accepted.grant(uid), accepted.refusal(uid), each.address)


def _obstacle(address: str | None, binding: Binding | None, uid: str, account: Account | None) -> str | None:
    """Says why an invitation does not go to this user."""
    if binding:
        holder = f"the account {binding.uid}" if binding.uid else "an account that is gone"
        fix = "delete it and create it again to offer it anew"
        return None if binding.uid == uid else f"the invitation is bound to {holder}; {fix}"
    if not account:
        return f"the invitation waits for an account that has verified {address}"
    return None if verified_address(account) else f"the address {address} is not verified"
