"""Reads and writes many documents in few requests."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TypeVar

from firestore_relay.adapters.firestore.client import Firestore
from firestore_relay.changelog.events import Document, split_name

T = TypeVar("T")

VALUES_IN_A_FILTER = 30  # Firestore's limit for `in` and `array-contains-any`.


def batches(items: Iterable[T], size: int = 200) -> Iterator[list[T]]:
    """Yields the items in lists of that size, of which the last may be shorter."""
    rest = iter(items)
    while batch := list(islice(rest, size)):
        yield batch


def existing(firestore: Firestore, paths: Iterable[str]) -> Iterator[Document]:
    """Reads the documents that exist at these paths, each once and in any order."""
    for some in batches(dict.fromkeys(paths)):
        yield from (found.document for found in firestore.get_all(some) if found.document)


def stored_for(
    firestore: Firestore, keys: Iterable[str], path_of: Callable[[str], str]
) -> Iterator[tuple[str, Document]]:
    """Yields each key, such as a uid, that has a document, together with that document."""
    by_path = {path_of(key): key for key in keys}
    return ((by_path[split_name(document.name)[1]], document) for document in existing(firestore, by_path))
