"""Moves backed-up rows into the changelog. A backup is deleted only once its rows were seen there."""

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from firestore_relay.adapters import endpoints
from firestore_relay.adapters.bigquery import Table
from firestore_relay.adapters.firestore.scan_range import ScanRange
from firestore_relay.changelog.partition import parse_instant
from firestore_relay.changelog.rows import EventRows, with_derived_columns
from firestore_relay.core.errors import OutageError, RelayError, ServiceError, SettingsError
from firestore_relay.core.progress import Failed
from firestore_relay.erasure.records import erased_paths_of
from firestore_relay.features.recover.backup_scan import BackupScan
from firestore_relay.importing.scrub import open_erasures, scrub
from firestore_relay.importing.target import (
    PARTITION_PARAMS,
    open_changelog,
    unknown_partition_column,
    with_path_params,
)
from firestore_relay.importing.transforming import transformed
from firestore_relay.services.needs import RecoveryServices
from firestore_relay.settings.model import Export, Settings
from firestore_relay.settings.paths import CollectionPattern
from firestore_relay.warehouse.hiding import require_hiding
from firestore_relay.warehouse.merge_lease import merge_under_lease
from firestore_relay.warehouse.staging import Staging

# We remember the backups of one batch for each export.
BATCH = 25_000


@dataclass
class Report:
    """Says what a recovery did."""

    found: int = 0  # Backups of the chosen exports.
    inserted: int = 0  # Rows that the changelog lacked.
    cleared: int = 0  # Backups deleted.
    failed: list[Failed] = field(default_factory=list)
    left_alone: Mapping[str, int] = field(default_factory=dict)


class StagedBackup(NamedTuple):
    """Identifies a backup in the way that `Backups.delete` needs."""

    path: str
    parts: int
    size: int


class _Batch:
    """Holds an export's staged events by id, since both the extension and we may have backed one up."""

    def __init__(self, staging: Staging) -> None:
        self.staging = staging
        self.sources: dict[str, list[StagedBackup]] = defaultdict(list)
        self.row_ids: dict[str, list[str]] = {}  # A transform may give the rows other event ids.

    def add(self, source: StagedBackup, event_rows: EventRows) -> None:
        if event_rows.event_id not in self.sources:
            self.row_ids[event_rows.event_id] = [str(row.get("event_id")) for row in event_rows.rows]
            self.staging.add(event_rows.event_id, event_rows.rows)
        self.sources[event_rows.event_id].append(source)


def backup_collection(settings: Settings, other: str | None) -> CollectionPattern:
    """Returns the collection to recover from: `other`, or else BACKUP_COLLECTION.

    Raises where that is unsafe.
    """
    if endpoints.is_emulated(endpoints.BIGQUERY) and not endpoints.is_emulated(endpoints.FIRESTORE):
        raise SettingsError(
            "BigQuery is emulated but Firestore is real, so real backups would be deleted for rows that "
            "only an emulator holds. Unset BIGQUERY_EMULATOR_HOST."
        )
    if collection := CollectionPattern.parse(other) if other else settings.buffering.backup:
        return collection
    raise SettingsError("BACKUP_COLLECTION is NONE, so there is nothing to recover from. See --from.")


class Recovery:
    """Recovers one part of a collection of backups, except for the paths in `skip`.

    `owners` gives the export for each table that is to be recovered. `capped` applies MAX_BYTES_BILLED.
    """

    def __init__(
        self,
        services: RecoveryServices,
        owners: Mapping[str, Export],
        collection: CollectionPattern,
        part: ScanRange,
        skip: Container[str],
        *,
        capped: bool,
    ) -> None:
        self.scan = BackupScan(services, collection, owners, part, skip)
        self.may_pass: set[str] = set()  # The failed backups that only met a failing transform.
        self._services = services
        # All recoveries of a table must look for its lease in the same place.
        self._leases = services.settings.buffering.backup or collection
        self._capped = capped
        self._hiding_checked: set[Export] = set()
        self._targets: dict[Export, tuple[Export, Table]] = {}
        self._report = Report(failed=self.scan.unreadable, left_alone=self.scan.left_alone)

    def survey(self) -> Report:
        """Counts the backups that `run` would recover, and changes nothing."""
        for _ in self._backups(skip_transform=False, loading=False):
            pass
        return self._report

    def run(self, *, skip_transform: bool = False) -> Report:
        """Merges the backups' rows, and deletes the backups whose rows have arrived."""
        batches: dict[Export, _Batch] = {}
        outage = None
        try:
            for source, export, event_rows in self._rows_by_event(skip_transform):
                if export not in batches:
                    bigquery = self._services.bigquery(export)
                    batches[export] = _Batch(Staging(bigquery, export, self._target(export)[1]))
                batches[export].add(source, event_rows)
                if batches[export].staging.full or batches[export].staging.units >= BATCH:
                    self._finish(export, batches.pop(export))
        except OutageError as error:
            outage = error
        for export, batch in batches.items():
            self._finish(export, batch)
        if outage:
            raise OutageError(
                f"{outage}. Their backups stay, and {self._report.cleared:,} others were cleared"
            )
        return self._report

    def _rows_by_event(self, skip_transform: bool) -> Iterator[tuple[StagedBackup, Export, EventRows]]:
        backups = self._backups(skip_transform)
        for source, export, outcome in transformed(self._services, backups, only_if_slow=True):
            if isinstance(outcome, ServiceError):
                self.may_pass.add(source.path)
            elif isinstance(outcome, EventRows):
                outcome = _completed(*self._target(export), outcome)
            if isinstance(outcome, RelayError):
                self._report.failed.append(Failed(source.path, str(outcome)))
            else:
                yield source, export, outcome

    def _backups(
        self, skip_transform: bool, *, loading: bool = True
    ) -> Iterator[tuple[StagedBackup, Export, EventRows]]:
        erased = erased_paths_of(open_erasures(self._services))
        for export, backup in self.scan:
            self._report.found += 1
            if loading and not backup.destination and export not in self._hiding_checked:
                # The extension's rows are redacted here, under settings that may not be the deploy's.
                require_hiding(export, self._target(export)[1])
                self._hiding_checked.add(export)
            event_rows = (
                backup.event_rows._replace(untransformed=False) if skip_transform else backup.event_rows
            )
            if erased.covers(event_rows.document_name, parse_instant(event_rows.time), export.own_roots):
                # Without rows, its backup is just cleared.
                event_rows = event_rows._replace(entries=[], untransformed=False)
            yield StagedBackup(backup.path, backup.parts, backup.size), export, event_rows

    def _target(self, export: Export) -> tuple[Export, Table]:
        if export not in self._targets:
            changelog = open_changelog(self._services, export)
            self._targets[export] = with_path_params(self._services, export, changelog), changelog
        return self._targets[export]

    def _clear(self, sources: list[StagedBackup]) -> None:
        self._services.backups().delete(sources)
        self._report.cleared += len(sources)

    def _finish(self, export: Export, batch: _Batch) -> None:
        absent = self._merge(export, batch.staging)
        arrived = []
        for event_id, sources in batch.sources.items():
            reason = batch.staging.rejected.get(event_id)
            if not reason and absent.intersection(batch.row_ids[event_id]):
                reason = "After the merge, the changelog still lacks one of its rows"
            if reason:
                self._report.failed += [Failed(source.path, reason) for source in sources]
            else:
                arrived += sources
        self._clear(arrived)

    def _merge(self, export: Export, staging: Staging) -> set[str]:
        """Merges a batch, and returns the event ids that are still absent afterwards."""
        # A transform or a document field may stamp each attempt's row differently.
        pruned = export.timestamp_is_event_time and not export.transform_url
        firestore = self._services.firestore(self._services.settings.database)
        cap = export.max_bytes_billed if self._capped else None
        bigquery = self._services.bigquery(export).capped(cap)
        with staging:
            if not staging.flush():
                return set()
            scrub(self._services, bigquery, export, lambda: [staging.name])
            statement = staging.merge_statement(pruned=pruned)
            self._report.inserted += merge_under_lease(
                firestore, self._leases, bigquery, export.changelog, statement
            )
            return staging.absent_events(pruned=pruned)


def _completed(export: Export, changelog: Table, event_rows: EventRows) -> EventRows | RelayError:
    """Fills in the columns that the table has gained since the backup was written."""
    column = unknown_partition_column(export, changelog)
    if column and any(column.lower() not in map(str.lower, row) for row in event_rows.rows):
        return RelayError(f"It lacks {column}, by which the changelog is partitioned. Set {PARTITION_PARAMS}")
    return event_rows if export.transform_url else with_derived_columns(export, event_rows)
