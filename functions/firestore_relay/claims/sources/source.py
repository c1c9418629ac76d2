"""Describes a collection that grants access, as the rest of the claims code sees it."""

from collections.abc import Collection, Iterable, Sequence
from typing import Protocol

from firestore_relay.changelog.events import Document
from firestore_relay.claims.policy import Access
from firestore_relay.settings.paths import CollectionPattern
from firestore_relay.settings.values import FieldPath


class GrantDocument(Protocol):
    """Tells what one document grants, and to whom."""

    @property
    def path(self) -> str:
        """Returns the document's path."""

    @property
    def address(self) -> str | None:
        """Returns the invited address, if the document names its user that way."""

    @property
    def uids(self) -> Collection[str]:
        """Returns the users that the document names."""

    @property
    def flaw(self) -> str | None:
        """Returns what makes the document malformed, in words that are safe to log."""

    def user_texts(self) -> Iterable[str]:
        """Returns whatever stands where a uid belongs, usable or not."""

    def grant(self, uid: str) -> Access:
        """Returns what the document grants that user."""

    def may_grant(self, uid: str) -> bool:
        """Says whether a lookup of that user has to find this document."""

    def basis(self, uid: str) -> object:
        """Returns the value that an edit must change in order to matter to that user."""

    def refusal(self, uid: str) -> str | None:
        """Returns why that user gets nothing, or not all that the document names. It may quote values."""


class GrantSource(Protocol):
    """Reads a collection whose documents grant access."""

    collection: CollectionPattern
    fields: Sequence[FieldPath] | None  # All that `read` looks at.
    # Whether a user whose grant an event leaves as it was is recomputed all the same.
    syncs_unchanged: bool

    def read(self, document: Document) -> GrantDocument | None:
        """Returns None for a document outside the collection, since clients may write such namesakes."""

    def read_all(self, documents: Iterable[Document]) -> Iterable[GrantDocument]:
        """Reads the collection's documents, each invitation as a permission of the account that it means."""

    def documents_for(self, uids: Collection[str]) -> Iterable[GrantDocument]:
        """Reads at least the documents that grant one of these users something."""

    def uid_in(self, path: str) -> str | None:
        """Returns the user whom a document's path alone names, if it names one."""
