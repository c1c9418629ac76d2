"""What the rest of the claims code knows of a collection that grants something."""

from collections.abc import Collection, Iterable, Sequence
from typing import Protocol

from firestore_relay.changelog.events import Document
from firestore_relay.claims.policy import Access
from firestore_relay.settings.paths import CollectionPattern
from firestore_relay.settings.values import FieldPath


class GrantDocument(Protocol):
    """What one document says."""

    @property
    def path(self) -> str:
        """Where the document is."""

    @property
    def address(self) -> str | None:
        """Whom it invites, if it names its user by email address."""

    @property
    def uids(self) -> Collection[str]:
        """The users that it mentions."""

    @property
    def flaw(self) -> str | None:
        """What makes it malformed, in words that are safe to log."""

    def user_texts(self) -> Iterable[str]:
        """Whatever stands where a uid belongs, usable or not."""

    def grant(self, uid: str) -> Access:
        """What it grants that user."""

    def may_grant(self, uid: str) -> bool:
        """Whether a lookup of that user has to find it."""

    def basis(self, uid: str) -> object:
        """What an edit must change in order to matter to that user."""

    def refusal(self, uid: str) -> str | None:
        """Why it grants that user nothing, or not all that it names, in words that may quote it."""


class GrantSource(Protocol):
    """A collection whose documents grant something."""

    collection: CollectionPattern
    fields: Sequence[FieldPath] | None  # All that `read` looks at.
    # Whether a user whose grant an event leaves as it was is recomputed all the same.
    syncs_unchanged: bool

    def read(self, document: Document) -> GrantDocument | None:
        """None for a document outside the collection: clients may be able to write such namesakes."""

    def read_all(self, documents: Iterable[Document]) -> Iterable[GrantDocument]:
        """Reads those in the collection. An invitation comes as a permission of the account that it means."""

    def readings(self, uids: Collection[str]) -> Iterable[GrantDocument]:
        """At least the documents that grant one of these users something."""

    def uid_in(self, path: str) -> str | None:
        """The user that a document's path alone names."""
