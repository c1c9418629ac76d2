"""Defines the receipt that an erasure returns."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Literal, NamedTuple

BEYOND_REACH = (
    "BigQuery's time travel and fail-safe, which keep deleted rows for up to 14 days",
    "Cached query results, for a day, and a materialized view until its next refresh",
    "Queued tasks, until their next attempt drops them",
    "Firestore's point-in-time recovery and backups",
    "Paths and uids, but no contents, in logs and in a backfill's checkpoint",
    "Tables of exports that are no longer set, and the extension's own backup collection",
    "Copies that others made: exports, snapshots, your transform, subscribers to events",
)
HASHED_ADDRESS = "A hash of the email address in an unusual letter case, such as fAy@, unless you gave that"


class Receipt(NamedTuple):
    """Says what an erasure removed, and what it left."""

    dry_run: bool
    erasures: list[str]  # The ids of its records under STATE_COLLECTION.
    removed: dict[str, int]  # By place.
    pending: dict[str, int]  # By place, the rows that BigQuery cannot change yet.
    unclassified: dict[str, int]  # By root, rows left because it is in neither list of sources.
    repeated_until: datetime | None
    unmatched: Mapping[str, str] = {}  # By entry, why nothing was erased for it.
    still_exist: Sequence[str] = ()  # They stop an erasure, unless they were created just as it began.
    beyond_reach: tuple[str, ...] = BEYOND_REACH
    cleared: Mapping[str, int] = {}  # By place, how often a row that stays lost its old_data or auth_id.
    # Living documents that name one of the people or lie below a deleted one that did, with their rows.
    still_named: Mapping[str, int] = {}
    unreadable: Sequence[str] = ()  # Backups, and documents with a row, that could not be searched.
    still_have_access: Sequence[str] = ()  # Their signal stays for the rules, or for a lock.
    # Typed columns and tables that were named after an erased id. Never log or store these names.
    dropped: Sequence[str] = ()

    @property
    def state(self) -> Literal["incomplete", "preview", "pending", "erased"]:
        """Returns the outcome. An incomplete erasure needs a person, and a pending one needs only time."""
        remains = (self.still_exist or self.still_named or self.still_have_access) and not self.dry_run
        if self.unmatched or self.unclassified or self.unreadable or remains:
            return "incomplete"
        return "preview" if self.dry_run else "pending" if self.pending else "erased"
