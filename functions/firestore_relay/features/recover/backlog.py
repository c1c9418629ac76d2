"""Remembers the backups that no attempt can load, so that upkeep skips them."""

from datetime import UTC, datetime, timedelta
from itertools import islice

from firestore_relay.adapters.firestore.requests import Write
from firestore_relay.core.logs import log
from firestore_relay.jobs.status_store import Entry, age
from firestore_relay.services.needs import HasDocuments

KEY = "backlog"
# A skipped backup is tried again after this time, since someone may have mended it or the table.
RETRY_AFTER = timedelta(days=1)
_MAX_REMEMBERED = 500


def brief(reason: str) -> str:
    """Shortens the reason for a failure, and drops BigQuery's own words, which may quote the document."""
    return reason.partition(": ")[0][:200]


class Backlog:
    """Reads and updates the backups' entry in the status document. An entry counts for one day."""

    def __init__(self, services: HasDocuments, entry: Entry | None = None) -> None:
        self._status = services.status_store()
        self._entry = entry if entry and age(entry) < RETRY_AFTER else {}
        self.set_aside: dict[str, str] = self._entry.get("set_aside", {})

    def has_untried(self, count: int) -> bool:
        """Says whether a backlog of `count` documents must hold some that have not been tried."""
        return count not in (0, self._entry.get("left"))

    def record(self, stuck: dict[str, str], left: int | None) -> Write:
        """Returns the write that records a recovery, and logs a warning if any backups are `stuck`.

        `left` is the number of documents that stay, or None if some of them are worth another try at once.
        """
        if stuck:
            fields = {"backups": len(stuck), "fix": "firestore-relay recover"}
            log.warning("Backups cannot be recovered", extra=fields)
        set_aside = dict(islice((self.set_aside | stuck).items(), _MAX_REMEMBERED))
        return self._status.entry(
            KEY, at=self._entry.get("at", datetime.now(UTC)), set_aside=set_aside, left=left
        )
