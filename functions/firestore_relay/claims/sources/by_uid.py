"""Reads the collections in which a document's id is the uid: ERP users, and the mirrored fields."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from firestore_relay.adapters.firestore.client import Firestore
from firestore_relay.changelog.events import Document, split_name
from firestore_relay.changelog.values import document_data
from firestore_relay.claims.batches import existing
from firestore_relay.claims.end_dates import Clock, Expiry
from firestore_relay.claims.ids import is_uid
from firestore_relay.claims.policy import NOTHING, Access
from firestore_relay.settings.claims.model import Claims
from firestore_relay.settings.paths import CollectionPattern, is_legal_id
from firestore_relay.settings.values import FieldPath


class _Evaluation(NamedTuple):
    access: Access = NOTHING
    refusal: str | None = None
    flaw: str | None = None


class _UserDocument(NamedTuple):
    path: str
    id: str
    evaluation: _Evaluation
    address: None = None

    @property
    def uids(self) -> list[str]:
        return [self.id] if is_uid(self.id) else []

    @property
    def flaw(self) -> str | None:
        return self.evaluation.flaw if self.uids else "its id cannot be a uid"

    def user_texts(self) -> list[str]:
        return [self.id]

    def grant(self, uid: str) -> Access:
        return self.evaluation.access if uid in self.uids else NOTHING

    def may_grant(self, uid: str) -> bool:
        return self.grant(uid) != NOTHING

    def basis(self, uid: str) -> Access:
        return self.grant(uid)

    def refusal(self, uid: str) -> str | None:
        return self.evaluation.refusal


class UserDocuments:
    """Implements GrantSource for a collection with at most one document for each user."""

    syncs_unchanged = False

    def __init__(
        self,
        firestore: Firestore,
        collection: CollectionPattern,
        fields: Sequence[FieldPath] | None,
        evaluate: Callable[[Document, str], _Evaluation],
    ) -> None:
        self.collection = collection
        self.fields = fields
        self._firestore = firestore
        self._evaluate = evaluate

    def read(self, document: Document) -> _UserDocument | None:
        """Returns what the document grants, or None if it lies outside the collection."""
        path = split_name(document.name)[1]
        if self.collection.match(path) is None:
            return None
        uid = path.rpartition("/")[2]
        return _UserDocument(path, uid, self._evaluate(document, uid))

    def read_all(self, documents: Iterable[Document]) -> Iterator[_UserDocument]:
        """Returns what each of the documents in the collection grants."""
        return filter(None, map(self.read, documents))

    def documents_for(self, uids: Collection[str]) -> Iterator[_UserDocument]:
        """Reads these users' documents."""
        # A uid may hold a slash, and must not become a path to some other document.
        paths = (f"{self.collection}/{uid}" for uid in uids if is_legal_id(uid))
        return self.read_all(existing(self._firestore, paths))

    def uid_in(self, path: str) -> str | None:
        """Returns the document's id, if that can be a uid."""
        return uid if is_uid(uid := path.rpartition("/")[2]) else None


def erp_users(
    firestore: Firestore, collection: CollectionPattern, settings: Claims, now: Clock
) -> UserDocuments:
    """Builds the source that makes users staff."""
    fields = None if settings.erp_active_if else Expiry.fields(settings.expiry_field)
    return UserDocuments(firestore, collection, fields, partial(_erp_user, settings, now))


def profiles(firestore: Firestore, collection: CollectionPattern, names: Sequence[str]) -> UserDocuments:
    """Builds the source whose fields of these names become claims."""
    return UserDocuments(firestore, collection, [(name,) for name in names], partial(_profile, names))


def _erp_user(settings: Claims, now: Clock, document: Document, uid: str) -> _Evaluation:
    expiry, active_if = Expiry.of(document, settings.expiry_field, now()), settings.erp_active_if
    if expiry.refusal:
        return _Evaluation(refusal=expiry.refusal, flaw=expiry.flaw)
    if active_if and (refusal := active_if.on(document_data(document), {}).refusal_with_values(uid)):
        return _Evaluation(refusal=f"ERP_ACTIVE_IF {refusal}")
    return _Evaluation(Access(erp=True).until(expiry.end))


def _profile(names: Sequence[str], document: Document, uid: str) -> _Evaluation:
    data = document_data(document)
    found = frozenset((name, json.dumps(data[name], sort_keys=True)) for name in names if name in data)
    return _Evaluation(Access(mirrored=found), None if found else "it has none of USER_CLAIMS_FIELDS")
