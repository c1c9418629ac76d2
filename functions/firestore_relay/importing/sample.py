"""Reads some documents of each collection, for checks and reports that need to know which fields exist."""

from collections import Counter
from collections.abc import Iterator
from itertools import accumulate

from firestore_relay.adapters.firestore.client import Firestore
from firestore_relay.changelog.events import Document, split_name
from firestore_relay.settings.paths import CollectionPattern

_LAST_ID = "\U0010ffff" * 2


def sample_collections(
    firestore: Firestore, pattern: CollectionPattern, *, per_collection: int = 200, max_reads: int = 20_000
) -> Iterator[Document]:
    """Yields documents in the order of their names, and skips a collection once it has had its share.

    A top-level collection's share is about `per_collection`, including the documents below it. A single
    subcollection gets a quarter of that.
    """
    page = max(per_collection // 4, 1)
    seen, after = Counter[str](), None
    for _ in range(max(max_reads // page, 1)):
        scan = firestore.scan(pattern, after=after, limit=page)
        for document, _ in scan:
            seen.update(_collections_above(split_name(document.name)[1]))
            yield document
        if scan.finished or not scan.last:
            return
        top, *nested = _collections_above(scan.last)
        if not pattern.wildcards and seen[top] >= per_collection:
            return
        full = [top] if seen[top] >= per_collection else [each for each in nested if seen[each] >= page]
        after = f"{full[0]}/{_LAST_ID}" if full and pattern.wildcards else scan.last


def _collections_above(path: str) -> list[str]:
    return list(accumulate(path.split("/"), "{}/{}".format))[::2]
