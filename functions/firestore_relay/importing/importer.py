"""Stages rows that no event announced: those of backfill, and of a repair."""

import hashlib
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from firestore_relay.changelog.rows import EventRows
from firestore_relay.core.errors import OutageError, RelayError
from firestore_relay.core.progress import Failed, ignore
from firestore_relay.importing.transforming import Transformed, transformed
from firestore_relay.services.needs import HasTransform
from firestore_relay.settings.model import Export
from firestore_relay.warehouse.staging import Staging

# A transform that is down fails every document, so only so many failures are kept by name.
_MAX_NAMED = 1000


class ImportFailure(msgspec.Struct):
    """Names a document that got no row, with the reason. Unlike `Failed`, it is stored as a JSON object."""

    path: str
    reason: str


class ImportCounts(msgspec.Struct):
    """Counts what became of the documents of an import or a repair. Steps hand it back as `tally`."""

    read: int = 0
    inserted: int = 0
    filtered: int = 0  # The transform dropped these.
    failed: int = 0
    failures: list[ImportFailure] = []

    def as_json(self) -> dict[str, Any]:
        """Returns the counts as a report shows them, with only the first failures of all steps."""
        counts: dict[str, Any] = msgspec.to_builtins(self)
        return counts | {"failures": counts["failures"][:_MAX_NAMED]}


def derived_event_id(kind: str, *parts: object) -> str:
    """Returns an event id that depends only on the arguments, so that a repeated step adds no row."""
    return f"{kind}-{hashlib.sha256(chr(0).join(map(str, parts)).encode()).hexdigest()[:32]}"


class Importer:
    """Takes one step's rows through the transform into a staging table, and counts them."""

    def __init__(
        self, services: HasTransform, export: Export, on_failure: Callable[[Failed], object] = ignore
    ) -> None:
        self.tally = ImportCounts()
        self.export = export
        self._services = services
        self._on_failure = on_failure
        self._recent: deque[str] = deque(maxlen=2)

    @property
    def second_last_path(self) -> str | None:
        """Returns the path of the second last document that was staged, if there have been two."""
        return self._recent[0] if len(self._recent) == 2 else None

    def stage(self, rows_by_path: Iterable[tuple[str, EventRows]], staging: Staging) -> ImportCounts:
        """Loads the rows. If the transform goes down, it loads those that passed and raises OutageError."""
        try:
            for path, outcome in self._outcomes(rows_by_path):
                self._add(staging, path, outcome)
                self._recent.append(path)
        except OutageError:
            self._flush(staging)
            raise
        self._flush(staging)
        return self.tally

    def _outcomes(self, rows_by_event: Iterable[tuple[str, EventRows]]) -> Iterable[tuple[str, Transformed]]:
        if not self.export.transform_url:
            return rows_by_event
        items = ((path, self.export, event_rows) for path, event_rows in rows_by_event)
        return ((path, outcome) for path, _, outcome in transformed(self._services, items))

    def _add(self, staging: Staging, path: str, outcome: Transformed) -> None:
        self.tally.read += 1
        if isinstance(outcome, RelayError):
            self._fail(Failed(path, str(outcome)))
        elif outcome.entries:
            staging.add(path, outcome.rows, fresh=not self.export.transform_url)
        else:
            self.tally.filtered += 1

    def _flush(self, staging: Staging) -> None:
        staging.flush()
        for path, reason in staging.rejected.items():
            self._fail(Failed(path, reason))

    def _fail(self, failure: Failed) -> None:
        self.tally.failed += 1
        self._on_failure(failure)
        if len(self.tally.failures) < _MAX_NAMED:
            self.tally.failures.append(ImportFailure(*failure))
