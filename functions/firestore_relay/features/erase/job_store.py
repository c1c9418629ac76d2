"""Erases paths and people from the stored jobs, whose options and results name documents and users."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

import msgspec

from firestore_relay.changelog.digest import key_of
from firestore_relay.changelog.events import split_name
from firestore_relay.erasure.stores import ErasurePass
from firestore_relay.jobs.store import JobStore
from firestore_relay.settings.model import Export

OPEN_JOB = "the open job "
_PLACE, _ERASED = "the reports of jobs", "(erased)"


class StoredJobs:
    """Replaces each erased name in the jobs that have ended. An open job still needs its names."""

    def __init__(self, store: JobStore) -> None:
        self._store = store

    def erase(self, erasure: ErasurePass) -> None:
        for job in self._store.newest(None) if erasure.paths.cutoffs or erasure.people else ():
            names = _Names(erasure, job.created)
            options, results = names.without(msgspec.to_builtins(job.options)), names.without(job.results)
            if not names.found:
                continue
            if job.state in ("running", "failed"):
                erasure.leave_pending(f"{OPEN_JOB}{job.id}", 1, names.found)
                continue
            erasure.cleared[_PLACE] += 1
            if not erasure.dry_run:
                self._store.replace_names(job, options, results)

    def redact(self, export: Export) -> Iterable[str]:
        return ()  # A job stores no contents.


class _Names:
    """Finds the erased names in one job, and collects their keys in `found`."""

    def __init__(self, erasure: ErasurePass, started: datetime) -> None:
        self.found: set[str] = set()
        self._paths, self._people, self._started = erasure.paths, set(erasure.people), started

    def without(self, value: Any) -> Any:
        """Returns a JSON value with a placeholder for each erased name."""
        if isinstance(value, list | tuple):
            return list(map(self.without, value))
        if isinstance(value, dict):
            # Any key but a path is one of ours, even where a uid has the same spelling.
            return {self.without(k) if "/" in k else k: self.without(each) for k, each in value.items()}
        keys = self._keys(value) if isinstance(value, str) else []
        self.found.update(keys)
        return _ERASED if keys else value

    def _keys(self, text: str) -> list[str]:
        keys = [key_of(text)] if key_of(text) in self._people else []
        path = split_name(text)[1] if text.startswith("projects/") and "/documents/" in text else text
        return keys + (self._paths.keys_covering(path, self._started) if "/" in path else [])
