"""Recomputes a caller's own claims, for the account that was created after its permission."""

import threading
import time
from collections import deque
from collections.abc import Callable

from firestore_relay.claims.sync import ClaimsSync
from firestore_relay.core.deadline import Deadline
from firestore_relay.core.errors import OverloadedError

# Each instance allows each user so many calls in so many seconds.
CALLS, SECONDS = 5, 60
_BUDGET = 30  # A client waits 70 s.


class ClaimsRefresher:
    """Syncs the caller of `refresh_claims`, and limits how often each user may ask."""

    def __init__(self, sync: ClaimsSync, clock: Callable[[], float] = time.monotonic) -> None:
        self._sync = sync
        self._clock = clock
        self._lock = threading.Lock()
        self._recent: deque[tuple[float, str]] = deque()

    def __call__(self, uid: str) -> bool:
        """Says whether the claims changed. Raises OverloadedError for a user who asks too often."""
        with self._lock:
            now = self._clock()
            while self._recent and self._recent[0][0] <= now - SECONDS:
                self._recent.popleft()
            if sum(caller == uid for _, caller in self._recent) >= CALLS:
                raise OverloadedError(f"Claims can be refreshed {CALLS} times in {SECONDS} seconds.")
            self._recent.append((now, uid))
        return self._sync.sync(uid, Deadline(_BUDGET))
