"""Decides when a repair removes so much that a person must agree to it first."""

from typing import NamedTuple

MOST_REMOVALS = 100
# Up to this many always pass, since in a small collection any one deletion is a large share.
_FEW = 5


class Removals(NamedTuple):
    """Counts the documents or users that a repair would remove, and those that it looked at."""

    number: int
    checked: int  # This includes those that it would remove.

    @property
    def need_approval(self) -> bool:
        """Says whether the removals are over 100, or over both 5 and a tenth of those checked."""
        return self.number > MOST_REMOVALS or (self.number > _FEW and 10 * self.number > self.checked)

    @property
    def share(self) -> str:
        """Returns the counts as text, such as "30 of 120 (25%)"."""
        return f"{self.number:,} of {self.checked:,} ({self.number / max(1, self.checked):.0%})"
