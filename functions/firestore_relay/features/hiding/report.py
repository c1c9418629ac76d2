"""Defines what the steps of `redact` find, and the receipt that is made from it."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal, NamedTuple

from firestore_relay.core.wording import count
from firestore_relay.features.hiding.sample import MISSPELT_FIX
from firestore_relay.jobs.results import StepResults
from firestore_relay.warehouse.names import unknown_source_advice

BEYOND_REACH = (
    "BigQuery's time travel and fail-safe, which keep rows as they were for up to 14 days",
    "Cached query results, for a day, and a materialized view until its next refresh",
    "Document ids and paths, and columns that your transform fills",
    "A plain value of 64 hex digits in a deleted document's rows, which nothing tells from a hash",
    "Tables and backups of exports that are no longer set, and the extension's own backup collection",
    "Copies that others made: exports, snapshots, your transform, subscribers to events",
)
_MAX_LISTED = 20


class RedactResults(StepResults):
    """Holds what one step of `redact` has found, or the sum of all steps so far."""

    no_changelog: bool = False
    hashed_before: bool = False  # An earlier run has hashed the same fields with the same key.
    key_on_record: bool = False
    confirmed: int = 0  # Stored hashes that the key gives for their living documents.
    unconfirmed: int = 0
    copied: int = 0  # The rows of the copy, each of which stands for all rows with its contents.
    checksum: int | None = None  # Of the copy.
    checksum_read: int = 0  # Of the rows that the steps have read from the copy.
    read: int = 0
    found: dict[str, int] = {}  # By place, the rows that show a hidden field.
    changed: dict[str, int] = {}
    overtaken: bool = False  # A row may have got past this run.
    unclassified: dict[str, int] = {}
    unreadable: list[str] = []
    unsure: list[str] = []
    misspelt: list[str] = []
    rebuilt: list[str] = []
    dropped: list[str] = []


class RedactionReceipt(NamedTuple):
    """Says what `redact` changed, and what it left."""

    dry_run: bool
    read: int  # Rows and backups.
    redacted: dict[str, int]  # By place.
    pending: dict[str, int]  # By place, the rows that could not be changed yet.
    rebuilt: list[str]  # Tables that are derived from a changelog.
    needs_repeating: bool  # A row may have got past it.
    unclassified: dict[str, int]  # By root, rows left because it is in neither list of sources.
    unreadable: list[str]  # Backups, and documents with a row, that hold no JSON.
    unsure: list[str]  # Documents with a past value that may or may not be a hash.
    misspelt: list[str]  # A sentence for each entry that misses a field which it resembles.
    dropped: list[str]  # Staging tables of other work, which cannot be edited.
    beyond_reach: tuple[str, ...] = BEYOND_REACH

    @classmethod
    def of(cls, results: RedactResults, *, dry_run: bool) -> "RedactionReceipt":
        """Builds the receipt from the results of one export, or from their sum."""
        found, changed = Counter(results.found), Counter(results.changed)
        pending = {} if dry_run else dict(found - changed)
        return cls(
            dry_run=dry_run,
            read=results.read,
            redacted=dict(found) if dry_run else dict.fromkeys(found, 0) | changed,
            pending=pending,
            rebuilt=sorted(set(results.rebuilt)),
            needs_repeating=not dry_run and bool(pending or results.overtaken),
            unclassified=results.unclassified,
            unreadable=sorted(set(results.unreadable)),
            unsure=sorted(set(results.unsure)),
            misspelt=sorted(set(results.misspelt)),
            dropped=sorted(set(results.dropped)),
        )

    @property
    def state(self) -> Literal["incomplete", "preview", "pending", "redacted"]:
        """Returns the outcome. An incomplete run needs a person, and a pending one needs only time."""
        if self.unclassified or self.unreadable or self.unsure or self.misspelt:
            return "incomplete"
        return "preview" if self.dry_run else "pending" if self.needs_repeating else "redacted"

    def lines(self) -> Iterator[str]:
        """Yields the receipt as lines of text."""
        for place, rows in self.redacted.items():
            pending = f", and {self.pending[place]:,} pending" if place in self.pending else ""
            yield f"{place}: {count(rows, 'row')} {'to redact' if self.dry_run else 'redacted'}{pending}."
        yield from (f"{table}: rebuilt." for table in self.rebuilt)
        outcome = "to delete" if self.dry_run else "deleted"
        yield from (
            f"{table}: {outcome}. If its job is still open, start that again." for table in self.dropped
        )
        if self.pending:
            yield "BigQuery cannot change rows for about 30 minutes after they were streamed."
        yield from ("", "Beyond its reach:", *(f"- {place}" for place in self.beyond_reach))

    def problems(self) -> Iterator[str]:
        """Yields a sentence for each thing that a person has to settle."""
        yield from (f"{sentence} {MISSPELT_FIX}" for sentence in self.misspelt)
        for root, rows in self.unclassified.items():
            yield f"It left {count(rows, 'row')} of an unknown source. {unknown_source_advice(root)}"
        if self.unreadable:
            yield f"These have a row that is damaged, so it stays as it is: {_some(self.unreadable)}."
        if self.unsure:
            yield (
                "In these, a hashed field's plain values have the form of a hash, so a past value may be "
                f"either. It stays, unless you erase their past with --history-only: {_some(self.unsure)}."
            )


def _some(paths: list[str]) -> str:
    return ", ".join(paths[:_MAX_LISTED]) + (" and more" if paths[_MAX_LISTED:] else "")
