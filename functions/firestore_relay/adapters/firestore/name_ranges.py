"""Cuts the excluded collections out of the range of names that a scan reads."""

from typing import Any, NamedTuple

from firestore_relay.adapters.firestore.names import FIRST_ID, Position, name_order
from firestore_relay.adapters.firestore.requests import Reference, encode
from firestore_relay.settings.paths import Exclusions


class Cursor(NamedTuple):
    """Marks the place just after a document's path, or just `before` it."""

    path: str
    before: bool = False

    @property
    def place(self) -> tuple[Position, bool]:
        """Returns the key by which cursors sort."""
        return name_order(self.path), not self.before


class NameRange(NamedTuple):
    """Spans the names between two cursors. None is an open end."""

    start: Cursor | None
    end: Cursor | None

    @classmethod
    def of(cls, after: str | None, through: str | None) -> "NameRange":
        """Returns the names after one path, up to and including another."""
        return cls(Cursor(after) if after else None, Cursor(through) if through else None)

    @property
    def is_empty(self) -> bool:
        """Tells whether no name can lie in the range."""
        return bool(self.start and self.end and self.start.place >= self.end.place)

    def cursors(self, root: str) -> dict[str, Any]:
        """Returns the range's ends as the cursors of a query that is ordered by name."""
        return {
            key: {"values": [encode(Reference(f"{root}/{cursor.path}"))], "before": cursor.before}
            for key, cursor in (("start_at", self.start), ("end_at", self.end))
            if cursor
        }


def included_ranges(excluded: Exclusions, rest: NameRange) -> list[NameRange]:
    """Returns what is left of a range without the excluded collections, in order.

    A collection that a wildcard excludes is not known beforehand, and is cut out when the range starts in it.
    """
    met = excluded.around(rest.start.path) if rest.start else None
    found = []
    for collection in sorted([*excluded.literal, *filter(None, [met])], key=name_order):
        # The next possible name of a collection is its own with a null character, as in a recursive delete.
        first, beyond = (Cursor(f"{name}/{FIRST_ID}", True) for name in (collection, f"{collection}\0"))
        if rest.end and rest.end.place <= first.place:
            break
        found.append(NameRange(rest.start, first))
        if not rest.start or rest.start.place < beyond.place:
            rest = rest._replace(start=beyond)
    return [part for part in (*found, rest) if not part.is_empty]
