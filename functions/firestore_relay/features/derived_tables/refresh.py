"""Brings an export's current table and typed tables up to date, one refresh at a time."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta

from firestore_relay.core.errors import RelayError, ServiceError, SettingsError
from firestore_relay.core.logs import log
from firestore_relay.features.derived_tables.changes import (
    NEVER_FILLED,
    AppendsError,
    ChangelogReader,
    reading_appends,
)
from firestore_relay.features.derived_tables.current.table import changes_query
from firestore_relay.features.derived_tables.current.target import CurrentTarget
from firestore_relay.features.derived_tables.locks import PATIENCE, BusyError, refresh_lock
from firestore_relay.features.derived_tables.long_queries import (
    LAST_SECONDS,
    REFRESH_STAGING,
    UnfinishedReadings,
    unfinished_entry,
)
from firestore_relay.features.derived_tables.params import CURRENT_TABLE
from firestore_relay.features.derived_tables.target import Refreshed, RefreshRequest, Target
from firestore_relay.features.derived_tables.typed.target import TypedTarget
from firestore_relay.features.derived_tables.watermark import Watermark
from firestore_relay.importing.target import open_changelog
from firestore_relay.services.needs import WarehouseServices
from firestore_relay.settings.model import Export
from firestore_relay.settings.params import TYPED_DATASET
from firestore_relay.upkeep.findings import note_run
from firestore_relay.warehouse.staging_tables import drop_staging

_ASKED = "you asked for it"
_SECONDS_TO_SAVE = 20  # Queries end so long before upkeep's deadline, so that their progress can be recorded.


class StillRunningError(RelayError):
    """A query has outlasted this run of upkeep, and the next run takes it up."""


def targets_of(services: WarehouseServices, export: Export) -> Iterator[Target]:
    """Yields what the export's params turn on."""
    if export.get(CURRENT_TABLE):
        yield CurrentTarget(services, export)
    if dataset := export.get(TYPED_DATASET):
        yield TypedTarget(services, export, dataset)


class Refresh:
    """Refreshes one export, for the command, upkeep, a repair and a redaction alike."""

    def __init__(self, services: WarehouseServices, export: Export) -> None:
        self._services = services
        self._export = export
        self._bigquery = services.bigquery(export)

    def targets(self) -> list[Target]:
        """Returns the export's targets, and raises if it has none."""
        if targets := list(targets_of(self._services, self._export)):
            return targets
        raise SettingsError(
            f"The export {self._export.name} has nothing to refresh. Set TYPED_DATASET or CURRENT_TABLE=true."
        )

    def run(
        self,
        *,
        rebuild: bool = False,
        reset: str | None = None,
        pace: timedelta | None = None,
        patience: timedelta = PATIENCE,
        resumes: bool = False,
    ) -> Refreshed:
        """Refreshes all targets, and records that for `status`.

        If another refresh is running, waits for it for up to `patience`. With `resumes`, takes up the queries
        that the last run left running.
        """
        began = datetime.now(UTC)
        request = RefreshRequest(
            _ASKED if rebuild else None, reset=reset, reads_file=True, pace=pace, resumes=resumes
        )
        done = self._locked(self.targets(), request, patience)
        # The reasons for failures are in the typed tables' own entry.
        note_run(
            self._services, f"refresh {self._export.name}", at=began, **done._replace(failed=())._asdict()
        )
        return done

    def rebuild(self, targets: Sequence[Target], why: str, only: Collection[str] = ()) -> None:
        """Makes those targets equal to the changelog, whatever they hold, or else raises."""
        if failed := self._locked(targets, RefreshRequest(why, only), PATIENCE).failed:
            raise RelayError(
                f"{len(failed)} of the typed tables could not be rebuilt. `firestore-relay status` says why."
            )

    def estimate(self, *, rebuild: bool = False) -> tuple[str | None, int]:
        """Returns why it would rebuild, if so, and the most bytes that it would read outside staging."""
        if (table := self._bigquery.table(self._export.changelog)) is None:
            return NEVER_FILLED, 0
        changelog = ChangelogReader(self._services, self._export, table)
        estimates = [self._estimate(changelog, each, _ASKED if rebuild else None) for each in self.targets()]
        return next((why for why, _ in estimates if why), None), sum(size for _, size in estimates)

    def _estimate(
        self, changelog: ChangelogReader, target: Target, why: str | None
    ) -> tuple[str | None, int]:
        existing = target.table()
        last = Watermark.of(existing, self._export) if existing else None
        why = why or changelog.why_rebuild(last, may_query=False)
        if last and not why:
            query = changes_query(self._export, changelog.table, changelog.appended_after(last))
            try:
                with reading_appends():
                    return None, target.size() + self._bigquery.dry_run(query)
            except AppendsError as error:
                why = str(error)
        return why, target.size() + self._bigquery.dry_run(changes_query(self._export, changelog.table, None))

    def _locked(self, targets: Sequence[Target], request: RefreshRequest, patience: timedelta) -> Refreshed:
        """Refreshes the targets under the export's lock. One that fails does not hold up the next."""
        services, export = self._services, self._export
        table, bigquery = open_changelog(services, export), self._bigquery.sparing(_SECONDS_TO_SAVE)
        results, failures = [], []
        with (
            refresh_lock(services, export, patience) as require_lock,
            self._unfinished(request) as unfinished,
        ):
            changelog = ChangelogReader(services, export, table, bigquery, unfinished)
            for target in targets:
                try:
                    results.append(target.refresh(changelog, request, require_lock))
                except RelayError as error:
                    if unfinished.left and bigquery.seconds_left() <= LAST_SECONDS:
                        raise StillRunningError(
                            "A query is still running. The next run takes it up."
                        ) from error
                    failures.append(error)
        if failures:
            raise failures[0]
        done = list(filter(None, results))
        return done[-1]._replace(
            changed=sum(each.changed for each in done),
            rebuilt=next((each.rebuilt for each in done if each.rebuilt), None),
        )

    @contextmanager
    def _unfinished(self, request: RefreshRequest) -> Iterator[UnfinishedReadings]:
        """Takes the unfinished readings out of the status document, and records those that are left.

        Only upkeep resumes them. Any other refresh must see all that has happened since they began.
        """
        services, export, key = self._services, self._export, unfinished_entry(self._export)
        entries = services.status_store().read() if services.settings.state else {}
        unfinished = UnfinishedReadings.of(export, entries if request.resumes else {})
        if entries.get(key, {}).get("readings"):
            services.status_store().post(key)
        if not unfinished.earlier:  # A refresh that was killed may have left some.
            drop_staging(self._bigquery, export, REFRESH_STAGING)
        try:
            yield unfinished
        finally:
            if unfinished.left:
                note_run(services, key, readings=unfinished.left)
            elif unfinished.earlier:
                with suppress(ServiceError):  # The next refresh deletes them.
                    drop_staging(self._bigquery, export, REFRESH_STAGING)


def scheduled_refresh(services: WarehouseServices, export: Export, pace: timedelta | None = None) -> None:
    """Runs upkeep's refresh, or leaves the work to one that is running."""
    try:
        Refresh(services, export).run(pace=pace, patience=timedelta(0), resumes=True)
    except BusyError:
        log.info("Refresh already running", extra={"export": export.name})
    except StillRunningError:
        log.info("Refresh goes on in the next run", extra={"export": export.name})
