"""Compares documents with their latest rows, in three stages that any process can take up.

`digest` loads a digest of each document into BigQuery, `join_statement` keeps the few that differ from
their row's, and `classify` clears those that differ only in spelling or because of a write in flight.
"""

from collections.abc import Iterable, Iterator
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, Literal, NamedTuple

from firestore_relay.adapters.bigquery import Table
from firestore_relay.adapters.firestore.client import Firestore, Snapshot
from firestore_relay.adapters.firestore.scan import Scan
from firestore_relay.adapters.firestore.scan_range import ScanRange
from firestore_relay.adapters.firestore.snapshots import GETS_AT_ONCE, snapshots
from firestore_relay.changelog.digest import content_digest, own_digest
from firestore_relay.changelog.events import Document, split_name, update_time
from firestore_relay.changelog.partition import is_in_range
from firestore_relay.changelog.rows import EventRows, Row, deletion_rows, import_rows, records_types
from firestore_relay.changelog.values import with_data
from firestore_relay.core.errors import RelayError, SettingsError
from firestore_relay.features.verify.report import VerifyResults
from firestore_relay.features.verify.suspects import suspects_query
from firestore_relay.importing.importer import derived_event_id
from firestore_relay.importing.transforming import transformed
from firestore_relay.jobs.records import Json
from firestore_relay.services.needs import ImportServices
from firestore_relay.settings.model import Export, TableName
from firestore_relay.warehouse.names import full_name
from firestore_relay.warehouse.results import checksum, into_table
from firestore_relay.warehouse.shards import LIFETIME, Shards
from firestore_relay.warehouse.staging_tables import staging_name

Verdict = Literal["missing", "stale", "orphaned", "untraceable", "unsettled_rows"]

# Firestore can read as of any time in the last hour.
FURTHEST_BACK = timedelta(minutes=55)
# The least time that a deletion's row gets to arrive, unless the settle time is shorter.
_GRACE = timedelta(minutes=5)
# The extension rounds a partition value to milliseconds.
_ROUNDING = timedelta(milliseconds=1)


class Discrepancy(NamedTuple):
    """Describes a document, or a row without one, that differs or could not be compared."""

    verdict: Verdict
    path: str
    former_root: str | None = None  # Where the row is named after a former project or database.

    @property
    def shown(self) -> str:
        """Returns the name under which a report lists the document."""
        return f"{self.former_root}/{self.path}" if self.former_root else self.path


def suspects_table(export: Export, job_id: str) -> TableName:
    """Returns the table in which a job's join leaves its result."""
    return staging_name(export, f"{job_id}_suspects")


def require_comparable(export: Export) -> None:
    """Raises if the changelog's rows have no order."""
    if not export.timestamp_is_event_time:
        raise SettingsError(
            f"A document field fills the column timestamp of {export.changelog}, so there is no telling "
            "which row is the latest. Partition a new table by a column of another name."
        )


class Comparison:
    """Compares one export's documents with their latest rows, for one job."""

    def __init__(
        self,
        services: ImportServices,
        export: Export,
        changelog: Table,
        name: str,
        began: datetime,
        settle: timedelta,
    ) -> None:
        """Prepares the comparison.

        `name` goes into the names of its tables, and `began` is by Firestore's clock.
        """
        self._suspects = suspects_table(export, name)
        self.checksum_read = 0  # Of the suspects that `classify` has read.
        self._services = services
        self._export = export._replace(audit_columns=False)  # Older rows lack them, and are right.
        self._changelog = changelog
        self._cutoff, self._grace = began - settle, min(settle, _GRACE)
        self._firestore = services.firestore(export.database)
        self._bigquery = services.bigquery(export)
        self._digests = Shards(self._bigquery, export, changelog, f"{name}_digests")
        # A transform may give other content at each call, so under one only presence counts.
        of_the_event = ("timestamp", "event_id", "document_name", "operation", "old_data")
        # The latest view fills in a missing collection.
        ignored = (*of_the_event, "collection") if export.collection.is_whole_database else of_the_event
        derived = [] if export.transform_url else [c for c in self._export.columns if c not in ignored]
        self._columns = list(filter(changelog.has, derived))

    def digest(self, part: ScanRange, step: str, attempt: str) -> tuple[Json, Scan]:
        """Loads a digest of each document under the name that its row has, and counts them."""
        export, staging, counts = self._export, self._digests.staging(step, attempt), VerifyResults()
        kept = ("timestamp", "event_id", "document_name", "operation", *self._columns)
        scan = part.scan(self._firestore, export.collection, parsed=False)

        def imports() -> Iterator[tuple[tuple[str, Row], Export, EventRows]]:
            for document, read_time, data in with_data(scan):
                event_rows = import_rows(export, "digest", read_time, document, data)
                (whole,) = event_rows.rows
                row = {column: whole.get(column) for column in kept}
                settled = update_time(document) <= self._cutoff
                row["data"] = own_digest(whole["data"]).hex() if settled else None
                counts.checked += 1
                counts.unsettled += not settled
                yield (split_name(document.name)[1], row), export, event_rows

        if export.transform_url:
            for (path, row), _, outcome in transformed(self._services, imports()):
                if isinstance(outcome, RelayError):
                    counts.transform_failed += 1
                    continue
                names = {full_name(export, str(each.get("document_name"))) for each in outcome.rows}
                counts.renamed += bool(names - {row["document_name"]})
                staging.add(path, [row | {"document_name": name} for name in names], fresh=True)
        else:
            for (path, row), _, _ in imports():
                staging.add(path, [row], fresh=True)
        staging.flush()
        if staging.rejected:
            raise SettingsError(
                f"{self._changelog.name} does not fit the params. See `firestore-relay doctor`."
            )
        return counts.as_json(), scan

    def join_statement(self, part: ScanRange) -> str:
        """Returns the statement that reads the changelog once and fills the table of suspects."""
        query = suspects_query(self._export, self._changelog, self._digests.rows(), self._columns, part)
        return into_table(self._bigquery, self._export, self._suspects, query, LIFETIME)

    def classify(self, part: ScanRange, joined: datetime, start: int, stop: int) -> Iterator[Discrepancy]:
        """Yields the real differences in a slice of the suspects. `joined` is when the join began."""
        export = self._export
        alone: list[str] = []
        for suspect in self._bigquery.rows(self._suspects, start, stop):
            self.checksum_read += checksum(suspect["document_name"])
            root, path = split_name(suspect["document_name"])
            if export.transform_url and suspect.get("path"):
                root, path = export.root, suspect["path"]
            if root not in export.own_roots or not export.covers(path):
                if export.transform_url and not export.other_roots:  # Or it may be another source's.
                    yield Discrepancy("untraceable", suspect["document_name"])
            elif not part.holds(path):
                continue
            elif suspect["row_time"] and suspect["row_time"] > (suspect["read_time"] or self._cutoff):
                yield Discrepancy("unsettled_rows", path)
            elif root != export.root:
                yield Discrepancy("orphaned", path, root)
            elif suspect["read_time"] is None:
                alone.append(path)
            elif suspect["operation"] in (None, "DELETE"):
                yield Discrepancy("missing", path)
            elif not all(self._agrees(suspect, n) for n in range(len(self._columns))):
                yield Discrepancy("stale", path)
            if len(alone) == GETS_AT_ONCE:
                yield from self._orphans(alone, joined)
                alone = []
        yield from self._orphans(alone, joined) if alone else ()

    def _agrees(self, suspect: dict[str, Any], n: int) -> bool:
        column, wanted, found = self._columns[n], suspect[f"wanted_{n}"], suspect[f"found_{n}"]
        if column == "data":
            return bool(content_digest(found).hex() == wanted)
        if column == "path_params":
            return content_digest(found or "{}") == content_digest(wanted)
        if isinstance(found, date):
            if wanted is None:  # Or it has grown too old for a new row to have it.
                return not is_in_range(_instant(found), suspect["read_time"])
            return abs(_instant(found) - _instant(wanted)) < _ROUNDING
        return bool(found == wanted)

    def _orphans(self, paths: list[str], joined: datetime) -> Iterator[Discrepancy]:
        """Classifies rows without a document.

        One is an orphan only if its document was gone well before the join.
        """
        instant = max(self._cutoff, self._firestore.now() - FURTHEST_BACK)
        for path, document, _ in snapshots(self._firestore, paths, instant):
            is_orphan = document is None and instant <= joined - self._grace
            yield Discrepancy("orphaned" if is_orphan else "unsettled_rows", path)


def repair_rows(
    firestore: Firestore, export: Export, wrong: Iterable[Discrepancy]
) -> Iterator[tuple[str, EventRows]]:
    """Yields a row for each difference, stamped with the time of a fresh read, so that any later write wins.

    A row under a former root is marked as deleted: its document, if any, has another name now.
    """
    former_names = []
    gone: list[Snapshot] = []

    def paths() -> Iterator[str]:
        for each in wrong:
            if each.former_root:
                former_names.append(each.shown)
            else:
                yield each.path

    def living() -> Iterator[tuple[Document, Snapshot]]:
        for each in snapshots(firestore, paths()):
            if each.document is None:
                gone.append(each)
            else:
                yield each.document, each

    for document, (path, _, read_time), data in with_data(living(), typed=records_types(export)):
        event_id = derived_event_id("repair", document.name, read_time)
        yield path, import_rows(export, event_id, read_time, document, data)
    for path, _, read_time in gone:
        name = f"{firestore.root}/{path}"
        yield path, deletion_rows(export, derived_event_id("repair", name, read_time), read_time, name)
    if former_names:
        now = firestore.now()
        for name in former_names:
            yield name, deletion_rows(export, derived_event_id("repair", name, now), now, name)


def _instant(value: date) -> datetime:
    moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
