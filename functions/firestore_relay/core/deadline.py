"""Lets a series of calls share one time limit."""

import time

from firestore_relay.core.errors import ServiceError


class Deadline:
    """Marks a moment so many seconds from now, by the monotonic clock."""

    def __init__(self, seconds: float) -> None:
        self._end = time.monotonic() + seconds

    def remaining(self) -> float:
        """Returns the seconds that are left, or 0 once the deadline has passed."""
        return max(0.0, self._end - time.monotonic())

    def check(self) -> None:
        """Raises ServiceError if no time is left."""
        if not self.remaining():
            raise ServiceError("The time for this attempt ran out")

    def timeout(self, at_most: float) -> float:
        """Returns the timeout for the next call. Raises ServiceError if no time is left."""
        self.check()
        return max(0.001, min(at_most, self.remaining()))
