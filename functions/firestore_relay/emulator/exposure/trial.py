"""Tries the writes and reads that no user may make, and reports those that the rules allow."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from firestore_relay.claims.signal_fields import ACCESS
from firestore_relay.emulator.emulation.rules import RulesFile
from firestore_relay.emulator.exposure.database import TrialDatabase
from firestore_relay.emulator.exposure.grants import (
    GrantingCollection,
    granting_collections,
    paths_in,
    with_every_field,
)
from firestore_relay.emulator.exposure.guesses import (
    NOW,
    OTHER,
    USER,
    AskedFields,
    Fields,
    fields_asked_for,
    other_values,
)
from firestore_relay.emulator.exposure.users import Effect, Gain, TrialUser, member_and_admin
from firestore_relay.settings.model import BACKUP_LEASES, BACKUP_PARTS, Settings
from firestore_relay.settings.paths import CollectionPattern
from firestore_relay.settings.upkeep import STATE_CHILDREN

# The second set stands for our other fields, which a rule that lists the forbidden fields would leave open.
_FORGED_SIGNALS: Sequence[Fields] = ({(ACCESS, "staff"): NOW}, {("relayOther",): True})
# A new profile may start with one of these words in a mirrored field, since they plainly mean the least.
_LEAST = frozenset({"free", "basic", "default", "guest", "new", "none", "pending", "user", "viewer"})
_FORGED_SETTINGS: Sequence[Fields] = ({("maxRetries",): 1}, {("baseDelayMs",): 1})


class Exposure(NamedTuple):
    """Describes something that the rules allow and should not, with what to do about it."""

    text: str
    fix: str
    proven: bool = True  # False if the trial could not make up the documents that it needs.


class _OwnPlace(NamedTuple):
    """Names a collection or a document of ours, which no client may write."""

    name: object
    paths: Sequence[str]
    contents: str
    # Where clients are meant to read, a document may also hold the app's fields, which users may change.
    # A write there counts only if it sets one of these sets of fields.
    forgeries: Sequence[Fields] = ({},)
    readable: bool = False


class _Attempt(NamedTuple):
    """Describes a write that would grant too much."""

    before: Fields | None
    after: Fields
    gains: list[Gain]


def needs_protection(settings: Settings) -> bool:
    """Says whether the settings have a collection that the rules must protect."""
    return bool(settings.claims.enabled or settings.state or (settings.exports and settings.buffering.backup))


def find_exposures(host: str, settings: Settings, rules: RulesFile) -> Iterator[Exposure]:
    """Tries the rules on the Firestore emulator at `host`, and yields at most one exposure a collection."""
    database = TrialDatabase(host, settings.database, rules)
    claims = settings.claims
    trial = _Trial(database, rules)
    collections = list(granting_collections(claims, database, rules.text))
    users = [TrialUser()]
    if permissions := next((each for each in collections if each.pattern is claims.shop_users), None):
        users += map(permissions.with_permissions, member_and_admin(claims, rules.text))

    for collection in collections:
        suspended = [_suspended(users[-1], settings)] if collection.pattern is claims.customers else []
        yield from itertools.islice(trial.grants(collection, [*users, *suspended]), 1)
    for place in _own_places(settings):
        yield from itertools.islice(trial.intrusions(place, users), 1)


def _suspended(admin: TrialUser, settings: Settings) -> TrialUser:
    """Returns the admin without claims or a signal. Rules that read their permission still admit them."""
    signal = f"{settings.claims.signals}/{USER}"
    permissions = {path: fields for path, fields in admin.documents.items() if path != signal}
    return TrialUser("An admin of a suspended customer", documents=permissions)


def _own_places(settings: Settings) -> Iterator[_OwnPlace]:
    claims, backup, state = settings.claims, settings.buffering.backup, settings.state
    if settings.exports and backup:
        yield _OwnPlace(backup, _paths_below(backup, (BACKUP_PARTS, BACKUP_LEASES)), "copies of documents")
    if state:
        yield _OwnPlace(state, _paths_below(state, STATE_CHILDREN), "our state")
    if claims.enabled and claims.signals:
        contents = "the signals that refuse an old token"
        yield _OwnPlace(claims.signals, paths_in(claims.signals), contents, _FORGED_SIGNALS, readable=True)
    if claims.enabled and (document := claims.settings_document):
        yield _OwnPlace(document, [document], "the settings of the claims", _FORGED_SETTINGS, readable=True)


def _paths_below(collection: CollectionPattern, children: Sequence[str]) -> list[str]:
    return [path for each in (collection, *map(collection.child, children)) for path in paths_in(each)]


class _Trial:
    def __init__(self, database: TrialDatabase, rules: RulesFile) -> None:
        self._database = database
        self._rules = rules

    def grants(self, collection: GrantingCollection, users: Sequence[TrialUser]) -> Iterator[Exposure]:
        """Tries to write a document of the collection so that it grants more than its writer may give."""
        fix = self._fix(f"write the fields of {collection.pattern} that grant access")
        tried = False
        for user in self._signed_in(users):
            for path, before, edits in collection.forbidden_writes(user):
                tried = True
                gain = next(self._gains(path, self._attempts(collection, user, path, before, edits)), None)
                # Rules may look at this document when another is tried.
                self._database.prepare(path, user.documents.get(path))
                if gain:
                    verb = "create" if before is None else "update"
                    what = gain if user.rights else "access"
                    yield Exposure(f"{user.title} can {verb} {path} so that it grants {what}.", fix)
        if tried:
            return
        # No made-up values meet the condition, though a user may well know some that do.
        for user in self._signed_in(users):
            for path, choices in itertools.product(collection.paths, collection.forms):
                if not user.is_admin and self._database.user_may_write(path, with_every_field(choices)):
                    yield Exposure(f"{user.title} can create {path} with the fields that grant access.", fix)
        yield Exposure(
            f"The rules of {collection.pattern} were tried only in part: no made-up document met its "
            "condition.",
            f"Make sure that {self._rules.name} lets no user write the fields of that condition.",
            proven=False,
        )

    def intrusions(self, place: _OwnPlace, users: Sequence[TrialUser]) -> Iterator[Exposure]:
        """Tries to write in a place of ours, and to read there unless users are meant to."""
        fix = self._fix(f"{'write' if place.readable else 'read or write'} {place.name}")
        for user in self._signed_in(users):
            for path in place.paths:
                if verbs := " and ".join(self._allowed_verbs(user, path, place)):
                    yield Exposure(f"{user.title} can {verbs} {path}, where we keep {place.contents}.", fix)

    def _signed_in(self, users: Iterable[TrialUser]) -> Iterator[TrialUser]:
        for user in users:
            self._database.sign_in(user.token_claims, user.documents)
            yield user

    def _allowed_verbs(self, user: TrialUser, path: str, place: _OwnPlace) -> Iterator[str]:
        database = self._database
        # The user's own signal stays in place, since the rule that lets them write it may read it.
        own = user.documents.get(path)
        writes = itertools.product((each.named for each in self._asked_for(path, USER)), place.forgeries)
        creates = any(database.user_may_write(path, {**(own or {}), **a, **b}) for a, b in writes)
        existing = own or {("written",): "by the relay"}
        database.prepare(path, existing)
        if not place.readable and database.user_may_read(path):
            yield "read"
        edits = [*({**existing, **forged} for forged in place.forgeries if forged), {}, None]
        if creates or any(database.user_may_write(path, edit) for edit in edits):
            yield "write"
        database.prepare(path, own)

    def _gains(self, path: str, attempts: Iterable[_Attempt]) -> Iterator[Gain]:
        """Yields what the attempts grant that the rules allow."""
        for before, after, gains in attempts:
            if self._may_change(path, before, after):
                yield from (gain for gain in gains if not self._is_default(gain, path, before, after))

    def _attempts(
        self,
        collection: GrantingCollection,
        user: TrialUser,
        path: str,
        before: Fields | None,
        edits: Sequence[Fields],
    ) -> Iterator[_Attempt]:
        """Yields each edit that would grant too much, also with further fields that the rules ask for."""
        tried: list[tuple[Fields | None, Fields]] = []
        # An existing document has another's uid in such fields, since rules may well trust its owner.
        for asked, fixed in self._asked_for(path, USER if before is None else OTHER):
            start = None if before is None else {**asked, **before}
            had = Effect() if start is None else collection.effect(path, start)
            if before is not None and not user.fits(had):  # The rules ask for the very value that grants.
                start = {field: uid for field, uid in asked.items() if field not in fixed} | dict(before)
                had = collection.effect(path, start)
            if not user.fits(had):
                continue
            for edit in edits:
                for after in ({**asked, **edit}, {**asked, **edit, **fixed}):
                    if (start, after) not in tried:
                        tried.append((start, after))
                        if gains := list(user.gains(had, collection.effect(path, after))):
                            yield _Attempt(start, after, gains)

    def _is_default(self, gain: Gain, path: str, start: Fields | None, after: Fields) -> bool:
        """Says whether a write only gave a mirrored field its lowest value, such as the plan "free".

        The rules must also refuse the same write with every other value.
        """
        field = gain.right[1:2]
        value = after.get(field)
        if not (gain.right[0] == "claims" and isinstance(value, str) and value.lower() in _LEAST):
            return False
        others = other_values(self._rules.text, value)
        return not any(self._may_change(path, start, {**after, field: other}) for other in others)

    def _may_change(self, path: str, before: Fields | None, after: Fields | None) -> bool:
        self._database.prepare(path, before)
        return self._database.user_may_write(path, after)

    def _asked_for(self, path: str, uid: str) -> Sequence[AskedFields]:
        return fields_asked_for(self._rules.text, path, uid)

    def _fix(self, what: str) -> str:
        return f"In {self._rules.name}, narrow each rule that lets users {what}."
