"""Iterates over a scan, and keeps track of how far it has come."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from datetime import datetime

from firestore_relay.changelog.events import Document, split_name
from firestore_relay.settings.paths import CollectionPattern

Found = tuple[Document, datetime]


class Scan(Iterator[Found]):
    """Yields each of the pattern's documents with its read time."""

    def __init__(
        self,
        found: Generator[Found, None, None],
        pattern: CollectionPattern,
        after: str | None,
        limit: int | None,
        until: Callable[[], bool] | None,
    ) -> None:
        self.reads = 0  # With namesakes and excluded documents, which are paid for and dropped.
        self.last = after  # The path of the last document read, after which the next scan goes on.
        self.finished = False  # Whether it came to the end of its range.
        self._matching = self._match(found, pattern, limit, until)

    def __iter__(self) -> Iterator[Found]:
        return self._matching  # This spares a loop one call for each document.

    def __next__(self) -> Found:
        return next(self._matching)

    def close(self) -> None:
        """Ends the stream, for a caller that wants no more documents."""
        self._matching.close()

    def _match(
        self,
        found: Generator[Found, None, None],
        pattern: CollectionPattern,
        limit: int | None,
        until: Callable[[], bool] | None,
    ) -> Generator[Found, None, None]:
        with closing(found):
            for each in found:
                self.reads += 1
                self.last = split_name(each[0].name)[1]
                if not pattern.wildcards or _is_in(pattern, self.last):
                    yield each
                if until and until():
                    return
        self.finished = self.reads != limit


def _is_in(pattern: CollectionPattern, path: str) -> bool:
    if pattern.is_whole_database:  # Matching it would take a tenth of a scan's time.
        return not pattern.excluded.around(path)
    return pattern.match(path) is not None
