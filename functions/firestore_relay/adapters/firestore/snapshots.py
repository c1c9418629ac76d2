"""Reads documents by their paths, many at a time."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import islice

from firestore_relay.adapters.firestore.client import SCAN_TIMEOUT, Firestore, Snapshot
from firestore_relay.adapters.firestore.names import can_exist

# Each get is read to its end, since a merge may come before the next document is wanted.
GETS_AT_ONCE = 50


def snapshots(firestore: Firestore, paths: Iterable[str], at: datetime | None = None) -> Iterator[Snapshot]:
    """Yields a snapshot for each path, in any order, as of now or of `at`."""
    remaining = iter(paths)
    while chunk := list(islice(remaining, GETS_AT_ONCE)):
        # The extension may have garbled a name into one that Firestore refuses even to look up.
        legal = list(filter(can_exist, chunk))
        yield from (Snapshot(path, None, firestore.now()) for path in set(chunk).difference(legal))
        if legal:
            yield from list(firestore.get_all(legal, at=at, timeout=SCAN_TIMEOUT))
