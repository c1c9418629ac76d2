"""Reads the changelog for a refresh: what was appended since a watermark, or else all of it."""

import hashlib
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple, TypeVar

from firestore_relay.adapters.bigquery import (
    AccessDeniedError,
    BigQuery,
    BytesCapError,
    InvalidQueryError,
    Table,
)
from firestore_relay.core.errors import RejectedError, RelayError, ServiceError
from firestore_relay.features.derived_tables.long_queries import REFRESH_STAGING, Reading, UnfinishedReadings
from firestore_relay.features.derived_tables.watermark import FORMAT_VERSION, Watermark
from firestore_relay.importing.scrub import scrub
from firestore_relay.services.needs import WarehouseServices
from firestore_relay.settings.model import Export, TableName
from firestore_relay.warehouse.latest import rank_of
from firestore_relay.warehouse.names import with_full_names
from firestore_relay.warehouse.results import into_table
from firestore_relay.warehouse.scope import is_bare_path, own_rows, whole_table
from firestore_relay.warehouse.sqltext import SqlFiles, identifier, timestamp
from firestore_relay.warehouse.staging_tables import staging_name

T = TypeVar("T")
_sql = SqlFiles(__package__)

# A streamed row takes a few seconds to show, so each refresh reads a little of the last one's again.
OVERLAP = timedelta(minutes=2)
NEVER_FILLED = "it has never been filled"

_ERASED_ANYWHERE = "erased"  # The one entry for all exports that a status document may still hold.
_TOO_OLD = "BigQuery does not say what was appended, as when that is older than its time travel"
# These are the reasons why APPENDS can fail where reading the whole changelog does not.
_APPENDS_FAILURES: dict[type[ServiceError], str] = {
    InvalidQueryError: _TOO_OLD,
    RejectedError: _TOO_OLD,
    AccessDeniedError: (
        "this account may not read what was appended. Once a changelog has had row access policies, that "
        "takes bigquery.rowAccessPolicies.overrideTimeTravelRestrictions"
    ),
    BytesCapError: "reading what was appended, which is billed for deletions too, exceeds MAX_BYTES_BILLED",
}


class Appended(NamedTuple):
    """Stands for the rows that have arrived in the changelog since a time."""

    since: datetime
    some_erased: bool = False  # APPENDS still gives rows that were deleted, so each is looked up.

    def rows(self, changelog: Table) -> str:
        """Returns what follows FROM to read them."""
        appends = f"APPENDS(TABLE {identifier(changelog.name)}, {timestamp(self.since)}, NULL)"
        if not self.some_erased:
            return appends
        # An erasure also clears auth_id in rows that it keeps.
        has_actors = changelog.has("auth_id")
        return _sql(
            "still_there",
            appends=appends,
            changelog=whole_table(changelog),
            actor=", MAX(auth_id) AS auth_id" * has_actors,
            replace=" REPLACE (present.auth_id AS auth_id)" * has_actors,
        )


class AppendsError(RelayError):
    """BigQuery will not give the appended rows. The message is the reason."""


@contextmanager
def reading_appends() -> Iterator[None]:
    """Raises AppendsError for those failures of a query on APPENDS that a rebuild would not meet."""
    try:
        yield
    except tuple(_APPENDS_FAILURES) as error:
        raise AppendsError(_APPENDS_FAILURES[type(error)]) from error


class ChangelogReader:
    """Reads an export's changelog for one refresh or one check."""

    def __init__(
        self,
        services: WarehouseServices,
        export: Export,
        table: Table,
        bigquery: BigQuery | None = None,
        unfinished: UnfinishedReadings | None = None,
    ) -> None:
        self.services = services
        self.export = export
        self.table = table
        self.bigquery = bigquery or services.bigquery(export)
        self._unfinished = unfinished or UnfinishedReadings()
        self._reading: Reading | None = None

    @contextmanager
    def reading(self, subject: str, now: Watermark) -> Iterator[tuple["ChangelogReader", Watermark]]:
        """Gives a reader whose long queries the next run can take up, and the watermark that its rows have.

        `subject` says what is read for whom. The watermark is `now`, unless an earlier run began the reading.
        """
        with self._unfinished.reading(subject, now, self.bigquery) as reading:
            reader = ChangelogReader(
                self.services, self.export, self.table, self.bigquery.resuming(reading.jobs)
            )
            reader._reading = reading
            yield reader, Watermark.parse(reading.watermark)

    def forget_long_jobs(self, table: TableName) -> None:
        """Has this reading's statements on a table run again, since its columns were made anew."""
        jobs = self._reading.jobs if self._reading else {}
        for key in [key for key, job in jobs.items() if job.table == str(table)]:
            del jobs[key]

    def watermark_now(self) -> Watermark:
        """Returns the watermark of a reading that begins now. APPENDS goes by BigQuery's clock."""
        location = self.bigquery.dataset_location(self.table.name)
        query = "SELECT CURRENT_TIMESTAMP() AS now"
        (row,) = self.bigquery.select(query, location=location)
        return self._watermark_at(row["now"])

    def why_rebuild(self, last: Watermark | None, *, may_query: bool = True) -> str | None:
        """Returns why the rows that were appended after a watermark are not enough, if they are not."""
        if last is None:
            return NEVER_FILLED
        unchanged = self._watermark_at(last.through)
        if last.changelog_created != unchanged.changelog_created:
            return "the changelog was created anew"
        if last.columns != unchanged.columns:
            return "the changelog's columns changed"
        if last.roots != unchanged.roots:
            return "FORMER_SOURCES changed"
        if may_query and last.version < FORMAT_VERSION and self._has_bare_paths:
            return "an earlier release skipped the rows whose document_name has no root"
        return None

    def appended_after(self, last: Watermark) -> Appended:
        """Returns the rows that a table with this watermark may lack."""
        since = last.through - OVERLAP
        return Appended(max(since, self.table.created or since), any(at >= since for at in self._erasures))

    def with_recent_rows(self, last: Watermark, work: Callable[[str], T]) -> T:
        """Calls `work` with those rows, for FROM. Without APPENDS, their own times stand in for arrival."""
        appended = self.appended_after(last)
        with suppress(AppendsError), reading_appends():
            return work(appended.rows(self.table))
        return work(
            f"(SELECT * FROM {whole_table(self.table)} WHERE `timestamp` >= {timestamp(appended.since)})"
        )

    @contextmanager
    def staged(
        self,
        query: str,
        *,
        reads_appends: bool = False,
        cluster_by: str | None = None,
        purpose: str = REFRESH_STAGING,
    ) -> Iterator[Table]:
        """Gives a table of the query's rows, without the documents that are being erased, and deletes it.

        The rows must have the changelog's document_name, timestamp, operation and event_id. In a reading with
        a long job the table stays, and the refresh deletes it once no reading is left unfinished.
        """
        bigquery, export = self.bigquery, self.export
        stem = self._reading.staging if self._reading else f"{purpose}_{uuid.uuid4().hex}"
        name = staging_name(export, f"{stem}_{hashlib.sha256(query.encode()).hexdigest()[:8]}")
        statement = into_table(bigquery, export, name, query, cluster_by=cluster_by)
        jobs = self._reading.jobs if self._reading else {}
        try:
            # An earlier run may have made the table. If that took long, its job is joined to count its bytes.
            if not jobs or any(job.table == str(name) for job in jobs.values()) or not bigquery.table(name):
                with reading_appends() if reads_appends else nullcontext():
                    bigquery.execute(statement)
            if not (table := bigquery.table(name)):
                raise RelayError(f"{name} vanished just after it was created. Run the command again.")
            if table.rows:
                # An erasure that begins after this finds the table, and waits for whoever merges it.
                scrub(self.services, bigquery, export, lambda: [name])
            yield table
        finally:
            with suppress(ServiceError):  # The next refresh deletes it, and it expires anyway.
                if not jobs:
                    bigquery.delete_table(name)

    def _watermark_at(self, time: datetime) -> Watermark:
        return Watermark.at(time, self.table.created, kept_columns(self.table), self.export)

    @cached_property
    def _has_bare_paths(self) -> bool:
        query = f"SELECT COUNT(*) AS found FROM {whole_table(self.table)} WHERE {is_bare_path()}"
        (row,) = self.bigquery.select(query)
        return bool(row["found"])

    @property
    def _erasures(self) -> list[datetime]:
        entries = self.services.status_store().read() if self.services.settings.state else {}
        found = filter(None, map(entries.get, (erased_entry(self.export), _ERASED_ANYWHERE)))
        return [datetime.fromisoformat(entry["at"]) for entry in found]


def erased_entry(export: Export) -> str:
    """Names the entry of the status document that says when rows were last erased from the changelog."""
    return f"erased {export.changelog}"


def kept_columns(changelog: Table) -> list[str]:
    """Returns the changelog's columns that describe a document's present state."""
    return [column.name for column in changelog.columns if column.name.lower() != "old_data"]


def refreshed_rows(export: Export, alias: str = "") -> str:
    """Returns the condition on the rows that this export refreshes. Another source refreshes its own."""
    return own_rows(export, alias, or_rootless=bool(export.transform_url))


def named_in_full(export: Export, rows: str) -> str:
    """Completes the names that lack a root, unless a transform may have left it out on purpose."""
    return rows if export.transform_url else with_full_names(export, rows)


def is_newer(row: str, other: str) -> str:
    """Returns the condition that the row with the first alias is a later version than the other."""
    return _sql("is_newer", row=row, other=other, rank=rank_of(row), other_rank=rank_of(other))
