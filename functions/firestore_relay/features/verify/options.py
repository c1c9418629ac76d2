"""Defines the options of a verify job."""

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
