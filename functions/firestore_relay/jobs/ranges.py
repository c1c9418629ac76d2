"""Cuts the rest of a key range into pieces that can be read side by side.

Halving a range blindly finds no documents in one half when ids are sequential or share a prefix. So
this asks Firestore where the names branch. Cuts affect only the balance: the pieces always cover all.
"""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import islice, pairwise
from typing import NamedTuple

from firestore_relay.adapters.firestore.client import Firestore
from firestore_relay.adapters.firestore.names import name_order
from firestore_relay.settings.paths import CollectionPattern

_LAST_CHARACTER = "\U0010ffff"
# Each branch costs two reads, and one more for every thousand documents that are counted.
_MAX_BRANCHES = 100


class KeyRange(NamedTuple):
    """Spans the documents after one path, up to and including another."""

    after: str
    through: str | None  # None is the end of the collection.


def split(
    firestore: Firestore, pattern: CollectionPattern, rest: KeyRange, *, size: int, pieces: int
) -> list[KeyRange]:
    """Returns at most so many pieces. Small branches are packed together, up to `size` documents."""

    def count(after: str, through: str | None) -> int:
        return firestore.count(pattern, after=after, through=through, limit=size + 1)

    if pieces < 2 or count(*rest) <= size:
        return [rest]
    cuts: list[str] = []
    packed = 0
    edges = _from_to(rest, islice(_branches(firestore, pattern, rest), _MAX_BRANCHES))
    for after, through in pairwise(edges):
        assert after is not None
        documents = count(after, through)
        if packed and documents and packed + documents > size:
            cuts.append(after)
            packed = 0
        if len(cuts) == pieces - 1:
            break
        packed += documents
    return list(map(KeyRange, [rest.after, *cuts], [*cuts, rest.through]))


def _from_to(rest: KeyRange, names: Iterator[str]) -> Iterator[str | None]:
    yield rest.after
    yield from names
    yield rest.through


def _branches(firestore: Firestore, pattern: CollectionPattern, rest: KeyRange) -> Iterator[str]:
    """Returns the first name of each branch, at the first place where the names in the range differ."""

    def beyond(name: str, length: int) -> str | None:
        found = firestore.first_after(pattern, name[:length] + _LAST_CHARACTER, through=rest.through)
        # Numeric ids do not sort as their text does.
        return found if found and found != rest.through and name_order(found) > name_order(name) else None

    length = bisect_left(range(len(rest.after)), True, key=lambda n: bool(beyond(rest.after, n)))
    name = rest.after
    while found := beyond(name, length):
        yield (name := found)
