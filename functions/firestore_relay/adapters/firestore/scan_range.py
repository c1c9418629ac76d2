"""Describes the part of a collection that one step reads."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from firestore_relay.adapters.firestore.client import Firestore
from firestore_relay.adapters.firestore.names import name_order
from firestore_relay.adapters.firestore.scan import Scan
from firestore_relay.core.deadline import Deadline
from firestore_relay.settings.paths import CollectionPattern
from firestore_relay.settings.values import FieldPath


class ScanRange(NamedTuple):
    """Spans the documents after one path and up to another, and says when to stop short of that."""

    after: str | None = None
    through: str | None = None
    limit: int | None = None  # Of reads.
    deadline: Deadline | None = None
    on_read: Callable[[], object] | None = None  # For a progress bar.

    def scan(
        self,
        firestore: Firestore,
        pattern: CollectionPattern,
        fields: Sequence[FieldPath] | None = None,
        *,
        parsed: bool = True,
    ) -> Scan:
        """Scans the range. Afterwards the scan says whether it finished, or where it stopped."""
        after, through, limit, deadline, on_read = self

        def until() -> bool:
            if on_read:
                on_read()
            return bool(deadline and not deadline.remaining())

        return firestore.scan(
            pattern, fields=fields, after=after, through=through, limit=limit, until=until, parsed=parsed
        )

    def holds(self, path: str) -> bool:
        """Tells whether the path lies in the range."""
        return not (self.after and name_order(path) <= name_order(self.after)) and not (
            self.through and name_order(path) > name_order(self.through)
        )


EVERYTHING = ScanRange()
