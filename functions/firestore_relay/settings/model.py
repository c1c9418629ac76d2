"""Defines the validated settings, as the rest of the code sees them."""

from collections.abc import Mapping
from typing import NamedTuple, TypeVar

from firestore_relay.core.errors import SettingsError
from firestore_relay.settings.claims.model import Claims
from firestore_relay.settings.columns import (
    AUDIT_COLUMNS,
    COLLECTION_COLUMN,
    COLUMNS,
    OLD_UPDATE_TIME,
    PARTITION_COLUMN,
    Definition,
)
from firestore_relay.settings.hosting import Hosting
from firestore_relay.settings.params.definition import Param
from firestore_relay.settings.params.export import EXCLUDE_COLLECTIONS
from firestore_relay.settings.paths import CollectionPattern
from firestore_relay.settings.privacy import Privacy
from firestore_relay.settings.reader import DEFAULT_EXPORT, Reader
from firestore_relay.settings.upkeep import Upkeep
from firestore_relay.settings.values import FieldPath

T = TypeVar("T")
BASE_COLUMNS = tuple(name for name in COLUMNS if name != "path_params")

QUEUE_FUNCTION = "syncBigQuery"
QUEUE_ATTEMPTS = 5
# Cloud Tasks gives a task up only when its attempts and this time are both spent, and keeps none for more
# than 31 days. So a row outlasts attempts that never reach our code, and our code ends the retries itself.
QUEUE_RETRY_SECONDS = 30 * 24 * 3600
JOBS_FUNCTION = "relayJobs"
EXPIRY_FUNCTION = "relayExpiry"
CLAIMS_FUNCTION = "relayClaims"
UPKEEP_FUNCTION = "upkeep"

# We write these subcollections under documents of the backup collection.
BACKUP_PARTS = "relay_parts"
BACKUP_LEASES = "relay_leases"


class TableName(NamedTuple):
    """Names a BigQuery table or view in full."""

    project: str
    dataset: str
    table: str

    def __str__(self) -> str:
        return ".".join(self)


class Partitioning(NamedTuple):
    """Says how a changelog is partitioned."""

    granularity: str
    column: str | None = None  # None means ingestion time.
    column_type: str = "TIMESTAMP"
    source: FieldPath | None = None  # The document field that fills the column.


class ViewOptions(NamedTuple):
    """Says which kind of latest view an export has, and how a materialized one is refreshed."""

    kind: str
    max_staleness: str | None
    refresh_minutes: int | None


class Export(NamedTuple):
    """Describes one export: a collection pattern, its changelog, and the params of both."""

    name: str
    collection: CollectionPattern
    database: str
    table: TableName  # The names of its tables start with this one.
    location: str
    wildcard_ids: bool
    exclude_old_data: bool
    audit_columns: bool
    partitioning: Partitioning | None
    clustering: tuple[str, ...]
    view: ViewOptions
    transform_url: str | None
    kms_key: str | None
    channel: str | None
    events: tuple[str, ...]  # These are short names, such as onStart.
    event_types: tuple[str, ...]
    privacy: Privacy
    max_bytes_billed: int | None
    # A root is the prefix of documents' full names. FORMER_SOURCES and OTHER_SOURCES give the further ones.
    root: str
    former_roots: tuple[str, ...]
    other_roots: tuple[str, ...]
    reader: Reader

    def get(self, param: Param[T]) -> T:
        """Returns this export's value of a feature's param."""
        return self.reader.require(param)

    def covers(self, document_path: str) -> bool:
        """Says whether the document at this path matches the pattern, and is not excluded."""
        return self.collection.match(document_path) is not None

    @property
    def extent(self) -> str:
        """Returns the pattern with the user's exclusions. A job's findings are void once this changes."""
        excluded = sorted(map("/".join, self.get(EXCLUDE_COLLECTIONS)))
        return f"{self.collection} without {', '.join(excluded)}" if excluded else str(self.collection)

    @property
    def function(self) -> str:
        """Returns the name of the export's trigger."""
        return "export_to_bigquery" if self.name == DEFAULT_EXPORT else f"export_{self.name}_to_bigquery"

    @property
    def own_roots(self) -> tuple[str, ...]:
        """Returns the roots of the names of this export's documents. No other row is ours to change."""
        return (self.root, *self.former_roots)

    def table_named(self, suffix: str) -> TableName:
        """Returns the name of the export's table or view with this suffix, such as raw_latest."""
        return self.table._replace(table=f"{self.table.table}_{suffix}")

    @property
    def changelog(self) -> TableName:
        """Returns the name of the table with a row for each change."""
        return self.table_named("raw_changelog")

    @property
    def latest(self) -> TableName:
        """Returns the name of the view with each document's latest row."""
        return self.table_named("raw_latest")

    @property
    def timestamp_is_event_time(self) -> bool:
        """Says whether `timestamp` orders the writes. It does not if a document field fills that column."""
        return not (
            self.partitioning and self.partitioning.source and self.partitioning.column == "timestamp"
        )

    @property
    def definitions(self) -> dict[str, Definition]:
        """Returns the definitions of the changelog's columns, in order."""
        columns = {name: COLUMNS[name] for name in (COLUMNS if self.wildcard_ids else BASE_COLUMNS)}
        if self.collection.is_whole_database:
            columns["collection"] = COLLECTION_COLUMN
        if (partitioning := self.partitioning) and partitioning.column:
            columns.setdefault(partitioning.column, PARTITION_COLUMN._replace(type=partitioning.column_type))
        if self.audit_columns:
            columns |= AUDIT_COLUMNS | (OLD_UPDATE_TIME if self.exclude_old_data else {})
        return columns

    @property
    def columns(self) -> dict[str, str]:
        """Returns the types of the changelog's columns by name, in order."""
        return {name: definition.type for name, definition in self.definitions.items()}


class Buffering(NamedTuple):
    """Says where a row is backed up when its insert fails, and how fast the queue retries it."""

    backup: CollectionPattern | None
    park_permanent_failures: bool
    dispatches_per_second: int
    enqueue_attempts: int
    min_backoff_seconds: int


class Settings(NamedTuple):
    """Holds the validated params of one deploy."""

    project: str
    database: str
    region: str
    exports: Mapping[str, Export]
    buffering: Buffering
    claims: Claims
    max_instances: int
    threads: int
    log_level: str
    allow_real_services: bool
    warnings: tuple[str, ...]
    state: CollectionPattern | None
    upkeep: Upkeep
    hosting: Hosting
    reader: Reader

    def get(self, param: Param[T]) -> T:
        """Returns the value of a feature's param that all exports share."""
        return self.reader.require(param)


def chosen_exports(settings: Settings, name: str | None) -> list[Export]:
    """Returns the export of that name, or all exports if the name is None."""
    if not settings.exports:
        raise SettingsError("There is no export. Set COLLECTION_PATH, or run this in your codebase.")
    if name is None:
        return list(settings.exports.values())
    if name.lower() not in settings.exports:
        raise SettingsError(f"There is no export {name}. Choose among: {', '.join(settings.exports)}.")
    return [settings.exports[name.lower()]]


def require_state(settings: Settings) -> CollectionPattern:
    """Returns STATE_COLLECTION, and raises SettingsError if it is not set."""
    if settings.state is None:
        raise SettingsError("This needs STATE_COLLECTION. Set it to relayState, say, and deploy.")
    return settings.state
