"""Recognises the rows of erased documents, without holding their paths: an id can be an email address.

A key is the digest of a document's path, or of that path with a slash for everything below it.
"""

from collections.abc import Collection
from datetime import datetime
from itertools import accumulate
from typing import NamedTuple

from firestore_relay.changelog.digest import key_of
from firestore_relay.changelog.events import split_name


class ErasedPaths(NamedTuple):
    """Holds the keys of erased paths, each with the time at which its document was seen to be gone."""

    cutoffs: dict[str, datetime]  # By key. A later row is of a document that was created anew.
    depths: frozenset[int] = frozenset()  # How many segments the paths with a slash have.

    def keys_covering(self, path: str, time: datetime | None) -> list[str]:
        """Returns the keys that erase a row of this path and time. Without a time, any row counts."""
        keys = filter(self.cutoffs.__contains__, keys_over(path))
        return [key for key in keys if time is None or time <= self.cutoffs[key]]

    def covers(self, document_name: str, time: datetime | None, own_roots: Collection[str]) -> bool:
        """Returns whether a row is to be dropped. The same path in another database is another document."""
        root, path = split_name(document_name)
        return root in own_roots and bool(self.keys_covering(path, time))


class ErasedMatch(NamedTuple):
    """Counts a store's rows of erased paths that lie under one root and are covered by the same keys."""

    root: str
    keys: Collection[str]
    rows: int


def keys_to_erase(path: str, *, recursive: bool) -> list[str]:
    """Returns the keys that an erasure of this path records."""
    return [key_of(path), key_of(f"{path}/")] if recursive else [key_of(path)]


def keys_over(path: str) -> list[str]:
    """Returns the keys that would cover this document: its own, and then its ancestors' from the top down."""
    return [key_of(text) for text in (path, *accumulate(f"{segment}/" for segment in path.split("/")[:-1]))]
