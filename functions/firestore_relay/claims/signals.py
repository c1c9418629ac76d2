"""Reads and writes a user's signal document, which holds their access for security rules, tells their clients
to refresh their token, and records what it last told them.

An older reading of Firestore never overwrites a newer one. A writer reads the signal first and the grants
afterwards, and writes only if the signal is still the same. Whoever handles a change writes even if the
signal is right, so that a writer who still has the former grants fails. A new signal grants nothing.

The signal of an account that is disabled, gone or locked is closed: it grants nothing, whatever Firestore
holds. Any writer may close one, and only a sync opens it, since that has asked Auth.
"""

import hashlib
import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, NamedTuple

import msgspec
import tenacity

from firestore_relay.adapters.auth import CustomClaims
from firestore_relay.adapters.firestore.client import Firestore
from firestore_relay.adapters.firestore.requests import DELETE_FIELD, SERVER_TIME, Write
from firestore_relay.changelog.events import Document
from firestore_relay.changelog.values import scalar_at, value_at
from firestore_relay.claims.batches import batches, stored_for
from firestore_relay.claims.policy import Access, Right, Rights, same, sorted_json
from firestore_relay.claims.signal_fields import ACCESS, CHECKED, FORMAT, FORMAT_VERSION
from firestore_relay.core.errors import ConflictError, is_newer
from firestore_relay.core.logs import Alert, alert
from firestore_relay.settings.paths import CollectionPattern, is_legal_id

_SIGNALLED, _UID, _CLOSED, _DISABLED_BY_LOCK = "signalled", "relayUid", "relayClosed", "relayDisabledByLock"
_FIELDS = (FORMAT, ACCESS, _SIGNALLED, CHECKED, _UID, _CLOSED, _DISABLED_BY_LOCK, "refreshTime")
# A document holds 1 MiB and 40,000 index entries, and a field's path 1,500 bytes.
MAX_RIGHTS, _MAX_BYTES, _MAX_RIGHT_BYTES = 8000, 600_000, 700

# A scan must select these fields for `stored_signal`.
SELECTED = [(name,) for name in _FIELDS]


# This decorates a function that reads signals, and writes them only if they are still the same.
retry_conflicts = tenacity.retry(
    retry=tenacity.retry_if_exception_type(ConflictError),
    stop=tenacity.stop_after_attempt(25),
    wait=tenacity.wait_random_exponential(0.01, max=1),
    reraise=True,
)


class Closed(StrEnum):
    """Names the reasons for which a signal grants nothing, whatever Firestore holds."""

    DISABLED = "disabled"
    DELETED = "deleted"
    LOCKED = "locked"  # Only `claims unlock` lifts this one.


class SignalSummary(NamedTuple):
    """Holds what an audit keeps of a signal. Its digest is valid only within one process."""

    claims_digest: int | None = None  # Covers the claims on record, if there are any.
    rights: tuple[tuple[Right, datetime], ...] | None = ()
    closed: Closed | None = None
    checked: float | None = None  # When it was last written, in Unix time. None while there is no document.

    def closed_for(self, disabled: bool) -> Closed | None:
        """Says why the signal of an account that exists should be closed, if it should."""
        return Closed.LOCKED if self.closed is Closed.LOCKED else Closed.DISABLED if disabled else None

    def shows(self, access: Access, disabled: bool) -> bool:
        """Says whether the signal is right for an account with this access."""
        if self.checked is None:
            return not access.rights()
        closed = self.closed_for(disabled)
        rights = {} if closed else signalled_rights(access)
        return self.closed is closed and self.rights is not None and dict(self.rights) == rights

    def has_announced(self, claims: CustomClaims) -> bool:
        """Says whether clients have heard of these claims."""
        return self.claims_digest in (None, _digest([claims]))

    def exceeds(self, access: Access) -> bool:
        """Says whether security rules see a right that this access lacks."""
        rightful = access.rights()
        return any(right not in rightful or end > rightful[right] for right, end in self.rights or ())


class SignalRecord(NamedTuple):
    """Holds a user's signal document as it was read."""

    uid: str
    # The claims that clients were last told of, then any that Auth was seen to hold since.
    claims: Sequence[CustomClaims] = ()
    rights: Rights | None = {}  # noqa: RUF012  None in a signal of another format.
    version: Any = None  # None while there is no document.
    closed: Closed | None = None
    disabled_by_lock: bool = False  # Whether an unlock is to enable the account.

    def summary(self) -> SignalSummary:
        """Returns what it takes to check the signal, in less memory."""
        rights = None if self.rights is None else tuple(self.rights.items())
        checked = None if self.version is None else self.version.seconds
        return SignalSummary(_digest(self.claims) if self.claims else None, rights, self.closed, checked)

    def rights_for(self, access: Access) -> Rights:
        """Returns the rights that this signal holds once the access is published in it."""
        return {} if self.closed else signalled_rights(access)


class Signals:
    """Reads and writes signals. A write raises ConflictError if the record changed since it was read."""

    def __init__(self, firestore: Firestore, collection: CollectionPattern) -> None:
        self.collection = collection
        self._firestore = firestore

    def read(self, uid: str) -> SignalRecord:
        """Reads the user's record, which is empty while there is no document."""
        return self.read_all([uid])[uid]

    def read_all(self, uids: Collection[str]) -> dict[str, SignalRecord]:
        """Reads these users' records, by uid."""
        found = {
            uid: _record(uid, document) for uid, document in stored_for(self._firestore, uids, self._path)
        }
        return {uid: SignalRecord(uid) for uid in uids} | found

    def remember(self, record: SignalRecord, claims: CustomClaims) -> SignalRecord:
        """Notes claims that are about to be overwritten, so that the change still shows after a crash."""
        if any(same(claims, each) for each in record.claims):
            return record
        # If other claims are on record, then a change has happened already, and clients may hear of it.
        return self._commit(record._replace(claims=[*record.claims, claims]), refresh=bool(record.claims))

    def send(self, record: SignalRecord, claims: CustomClaims) -> None:
        """Tells the user's clients to refresh their token, and records the claims that they will get."""
        self._commit(record._replace(claims=[claims]), refresh=True)

    def publish(self, record: SignalRecord, access: Access) -> SignalRecord:
        """Lets rules see this access, which must have been read after the record."""
        return self._commit(_with_access(record, access), refresh=False)

    def publish_all(self, changes: Iterable[tuple[SignalRecord, Access]]) -> None:
        """Lets rules see many users' access, in one commit."""
        if writes := [self._write(_with_access(*each), refresh=False) for each in changes]:
            self._firestore.commit(writes)

    def close(self, uids: Iterable[str], reason: Closed) -> bool:
        """Closes the open signals of these users, and says whether there were any."""
        return any([self._close(some, reason) for some in batches(uids)])  # noqa: C419

    @retry_conflicts
    def amend(self, uid: str, *, refresh: bool = False, **changes: Any) -> SignalRecord:
        """Changes fields of a user's record, creating it if need be, and gives the record as it was."""
        former = self.read(uid)
        self._commit(former._replace(**changes), refresh=refresh)
        return former

    @retry_conflicts
    def delete(self, uid: str) -> None:
        """Deletes a user's signal."""
        if writes := [write for _, write in self.deletions([uid])]:
            self._firestore.commit(writes)

    def deletions(self, uids: Iterable[str]) -> Iterator[tuple[str, Write]]:
        """Yields the write that removes each of these users' signals, and keeps others' fields beside it."""
        for uid, document in stored_for(self._firestore, uids, self._path):
            if _is_signal(document):
                fields = dict.fromkeys(_FIELDS, DELETE_FIELD) if set(document.fields) - {*_FIELDS} else None
                yield uid, Write(self._path(uid), fields, only_if_version=document.update_time, merge=True)

    @retry_conflicts
    def _close(self, uids: Collection[str], reason: Closed) -> bool:
        stored = (stored_signal(document) for _, document in stored_for(self._firestore, uids, self._path))
        records = [each._replace(closed=reason) for each in stored if each and not each.closed]
        if records:
            self._firestore.commit([self._write(each, refresh=False) for each in records])
        return bool(records)

    def _path(self, uid: str) -> str:
        return f"{self.collection}/{signal_id(uid)}"

    def _commit(self, record: SignalRecord, *, refresh: bool) -> SignalRecord:
        return record._replace(version=self._firestore.commit([self._write(record, refresh=refresh)]))

    def _write(self, record: SignalRecord, *, refresh: bool) -> Write:
        data: dict[str, object] = {
            FORMAT: FORMAT_VERSION,
            ACCESS: {} if record.closed else _nested(record.rights or {}),
            _CLOSED: record.closed.value if record.closed else DELETE_FIELD,
            _DISABLED_BY_LOCK: record.disabled_by_lock or DELETE_FIELD,
            _SIGNALLED: json.dumps(record.claims),
            CHECKED: SERVER_TIME,  # A write that changes nothing would keep the document's version.
        }
        if refresh:
            data["refreshTime"] = SERVER_TIME
        if signal_id(record.uid) != record.uid:
            data[_UID] = record.uid
        return Write(
            self._path(record.uid),
            data,
            only_if_absent=record.version is None,
            only_if_version=record.version,
            merge=True,  # The collection may be one that holds the users' own data.
        )


def signal_id(uid: str) -> str:
    """Returns the id of a user's signal. A uid that is no legal id gets a hash, too long to be a uid."""
    return uid if is_legal_id(uid) else f"sha512-{hashlib.sha512(uid.encode()).hexdigest()}"


def stored_signal(document: Document) -> SignalRecord | None:
    """Reads a document of the collection as a record, or returns None if it holds only others' fields."""
    name, uid = document.name.rpartition("/")[2], str(scalar_at(document, [_UID]))
    # Rules go by the document's id, so a field must not pass it off as another user's.
    return _record(uid if signal_id(uid) == name else name, document) if _is_signal(document) else None


def signalled_rights(access: Access) -> Rights:
    """Returns the rights that fit into a signal. Staff comes first, then the customers in sorted order."""
    rights: dict[Right, datetime] = {}
    room = _MAX_BYTES
    for right, end in sorted(access.rights().items(), key=lambda each: _rank(each[0])):
        size = sum(len(key.encode()) + 1 for key in right)
        # Firestore would refuse the whole write for one such key, and so hold up a revocation.
        if size <= _MAX_RIGHT_BYTES and not any(key.startswith("__") and key.endswith("__") for key in right):
            room -= size + 8
            if room < 0 or len(rights) == MAX_RIGHTS:
                break
            rights[right] = end
    return rights


def _rank(right: Right) -> tuple[Right, bool]:
    return right[1:], right[0] == "admins"  # Nobody is an admin without being a member.


def _with_access(record: SignalRecord, access: Access) -> SignalRecord:
    rights = record.rights_for(access)
    if not record.closed and len(rights) < len(access.rights()):
        alert(Alert.CLAIMS_TOO_LARGE, uid=record.uid, where="signal")
    return record._replace(rights=rights)


def _is_signal(document: Document) -> bool:
    return FORMAT in document.fields or _SIGNALLED in document.fields


def _record(uid: str, document: Document) -> SignalRecord:
    version = scalar_at(document, [FORMAT])
    reason = scalar_at(document, [_CLOSED])
    closed = next((each for each in Closed if each == reason), None) if reason else None
    common = (document.update_time, closed, scalar_at(document, [_DISABLED_BY_LOCK]) is True)
    if is_newer(version, FORMAT_VERSION):
        # It is not ours to read, and refusing it would hold up a revocation.
        return SignalRecord(uid, [], None, *common)
    if version == FORMAT_VERSION:
        rights: Rights | None = dict(_flat(value_at(document, [ACCESS])))
    else:
        rights = None if _is_signal(document) else {}
    try:
        claims = msgspec.convert(json.loads(str(scalar_at(document, [_SIGNALLED]))), list[CustomClaims])
    except (ValueError, msgspec.ValidationError):
        claims = []  # A damaged record must not hold up a revocation.
    return SignalRecord(uid, claims, rights, *common)


def _nested(rights: Rights) -> dict[str, Any]:
    access: dict[str, Any] = {}
    for (*parents, last), end in rights.items():
        level = access
        for key in parents:
            level = level.setdefault(key, {})
        level[last] = end
    return access


def _flat(value: Any, right: Right = ()) -> Iterator[tuple[Right, datetime]]:
    if value is not None and value.HasField("timestamp_value"):
        yield right, value.timestamp_value.ToDatetime(UTC)
    elif value is not None:
        for key, inner in value.map_value.fields.items():
            yield from _flat(inner, (*right, key))


def _digest(claims: Sequence[CustomClaims]) -> int:
    return hash(sorted_json(claims))
