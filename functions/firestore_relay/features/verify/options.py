"""Defines what a verify job stores: its options, and the results of its steps."""

from typing import Any

import msgspec


class VerifyOptions(msgspec.Struct, frozen=True):
    """Holds the flags of `verify`, and the part of the collection that a scheduled run covers."""

    settle: float = 300
    repair: bool = False
    approved: bool = False
    dry_run: bool = False
    limit: int = 100  # How many documents of each kind to name. 0 names all.
    after: str | None = None
    max_reads: int | None = None

    @property
    def writes(self) -> bool:
        """Returns whether the job appends rows."""
        return self.repair and not self.dry_run


class VerifyResults(msgspec.Struct, omit_defaults=True):
    """Holds what one step of `verify` has found, or the sum of all steps so far."""

    began: str = ""  # This time and `joined` are by Firestore's clock, in ISO form.
    no_changelog: bool = False
    disclosure: str | None = None  # How the settings would show a field that the rows hide.

    checked: int = 0
    unsettled: int = 0  # Documents that were written within the settle time.
    renamed: int = 0  # By the transform.
    transform_failed: int = 0
    through: str | None = None  # The last path that was read, if MAX_READS_PER_JOB ended the scan.

    joined: str = ""
    suspects: int = 0
    unknown_sources: dict[str, int] = {}  # Live rows, by root.
    without_database: int = 0
    excluded_rows: dict[str, int] = {}  # Live rows, by collection.

    missing: int = 0
    stale: int = 0
    orphaned: int = 0
    untraceable: int = 0
    unsettled_rows: int = 0
    documents: dict[str, list[str]] = {}  # The first paths of each finding.
    judge_checksum: int = 0  # Of the suspects that this phase has read.

    repair_checksum: int = 0
    tally: dict[str, Any] | None = None  # The sum of the repair's `ImportCounts`, if there was a repair.
    tables: list[dict[str, Any]] = []  # The `TableCheck` of each derived table that differs.

    @classmethod
    def of(cls, stored: dict[str, Any]) -> "VerifyResults":
        """Reads the results as a job stores them."""
        return msgspec.convert(stored, cls)

    def as_json(self) -> dict[str, Any]:
        """Returns the results as a step hands them to its job."""
        stored: dict[str, Any] = msgspec.to_builtins(self)
        return stored

    @property
    def findings(self) -> dict[str, int]:
        """Returns how many documents are missing, stale and orphaned."""
        return {"missing": self.missing, "stale": self.stale, "orphaned": self.orphaned}
