"""Says what a refresh, `verify` and erasure need of the tables that are derived from a changelog."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple, Protocol

from firestore_relay.adapters.bigquery import Table
from firestore_relay.erasure.stores import ErasurePass, PrunedPast
from firestore_relay.features.derived_tables.changes import ChangelogReader


class RefreshRequest(NamedTuple):
    """Says what one refresh is asked to do."""

    rebuild: str | None = None  # This says why the whole changelog is to be read.
    only: Collection[str] = ()  # The full names of the tables to rebuild, if not all.
    reset: str | None = None  # The typed table whose columns are to be inferred afresh.
    reads_file: bool = False  # A repair or a redaction ignores tables.yml, so it changes no schema.
    # Upkeep's refresh runs this often. A table with a longer interval, or one that failed, may wait.
    pace: timedelta | None = None
    resumes: bool = False  # Upkeep takes up the queries that its last run left running.


class Refreshed(NamedTuple):
    """Says what a refresh did."""

    changed: int  # This counts rows.
    rebuilt: str | None  # This says why the whole changelog was read, if it was.
    through: datetime
    left_alone: Sequence[str] = ()  # A sentence on each table of somebody else's that is in the way.
    limits: Sequence[str] = ()  # A sentence on each limit that was reached.
    failed: Sequence[str] = ()  # A sentence on each table that is behind, with the reason.


class Target(Protocol):
    """A target is either the current table or the typed tables."""

    @property
    def title(self) -> str:
        """Names what users query."""

    def table(self) -> Table | None:
        """Returns the table whose label has the watermark. Raises if something else has its name."""

    def size(self) -> int:
        """Returns the most bytes of its own that a refresh reads."""

    def refresh(
        self, changelog: ChangelogReader, request: RefreshRequest, require_lock: Callable[[], None]
    ) -> Refreshed | None:
        """Brings it up to date, unless it is not due. It is safe to kill, and to repeat."""

    def count_differences(self, changelog: ChangelogReader) -> Mapping[str, int]:
        """Counts the documents whose row is wrong, by table, but for those that a refresh will write."""

    def erase(self, erasure: ErasurePass, table: Table) -> None:
        """Deletes the erased documents' rows, unless that is a dry run, and counts them."""

    def outliving(self, past: PrunedPast, table: Table) -> Iterable[str]:
        """Yields queries for the versions that it may hold although the changelog has lost them."""
