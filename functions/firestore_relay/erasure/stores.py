"""Describes one pass of an erasure, and the stores that it asks to erase."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple, Protocol, runtime_checkable

from firestore_relay.erasure.paths import ErasedMatch, ErasedPaths
from firestore_relay.settings.model import Export
from firestore_relay.settings.values import FieldPath


@dataclass(frozen=True)
class ErasurePass:
    """Holds what the stores are to erase in one pass, and what they report.

    A place is a table or a collection. Only the changelog and the backups, which rows enter first, need
    `sort_out` and `leave_pending`. A feature's store adds to `removed` and `cleared`.
    """

    # A row goes if it is no later than its path's cut-off. A document that loses only its past is here too.
    paths: ErasedPaths
    dry_run: bool
    people: Sequence[str] = ()  # Digests of the people whose auth_id is to be cleared.
    uids: Sequence[str] = ()  # Only in the first pass of their erasure, since no record holds them.
    found_uids: set[str] = field(default_factory=set)
    kept_uids: set[str] = field(default_factory=set)  # People who still have access, so their signal stays.
    removed: Counter[str] = field(default_factory=Counter)  # By place.
    cleared: Counter[str] = field(default_factory=Counter)  # By place: rows' old_data and auth_id.
    pending: Counter[str] = field(default_factory=Counter)  # By place: what cannot be deleted yet.
    dropped: set[str] = field(default_factory=set)  # Typed tables, views and columns that go too.
    found_keys: set[str] = field(default_factory=set)
    pending_keys: set[str] = field(default_factory=set)
    unclassified: list[ErasedMatch] = field(default_factory=list)

    def sort_out(
        self, matches: Iterable[ErasedMatch], own_roots: Collection[str], other_roots: Collection[str]
    ) -> int:
        """Notes what a store holds of the paths, and says how many of those rows are ours to remove."""
        own_rows = 0
        for match in matches:
            if match.root in own_roots:
                own_rows += match.rows
            elif match.root in other_roots:
                continue
            else:
                self.unclassified.append(match)
            self.found_keys.update(match.keys)
        return own_rows

    def touched(self, place: str) -> bool:
        """Says whether the pass has found anything to change in that place so far."""
        return bool(self.removed[place] or self.cleared[place] or self.pending[place])

    def leave_pending(self, place: str, rows: int, keys: Iterable[str]) -> None:
        """Notes rows that cannot be deleted yet. The erasures with those keys are repeated soon."""
        self.pending[place] += rows
        self.pending_keys.update(keys)


class Store(Protocol):
    """A feature's place for documents' names or contents.

    Stores are asked in the order of the features, after the backups and the changelogs have been dealt with.
    """

    def erase(self, erasure: ErasurePass) -> None:
        """Removes what it holds of the pass's paths, unless that is a dry run, and counts it.

        It touches only what we made, and only rows under an export's `own_roots`. It is safe to repeat.
        """

    def redact(self, export: Export) -> Iterable[str]:
        """Rebuilds what it derives from this export's changelog, whose rows were changed in place.

        It gives the names of those tables. It is safe to repeat.
        """


class PrunedPast(NamedTuple):
    """Says which versions RETENTION_DAYS may have taken from a changelog, and where they name people."""

    export: Export
    before: datetime
    fields_at: Callable[[str], Sequence[FieldPath]]  # By a document's path.


@runtime_checkable
class LongerLived(Protocol):
    """A store that can hold a version for longer than the changelog, and so must be searched for people."""

    def outliving(self, past: PrunedPast) -> Iterable[str]:
        """Yields queries for at least those versions: their document_name, timestamp and data as text."""
