"""Moves rows into the changelog by load jobs and a MERGE that skips the events it already holds."""

import io
import uuid
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import orjson

from firestore_relay.adapters.bigquery import BigQuery, Table
from firestore_relay.changelog.partition import format_timestamp, parse_instant
from firestore_relay.changelog.rows import Row
from firestore_relay.core.errors import ConflictError, RejectedError, ServiceError
from firestore_relay.settings.model import Export
from firestore_relay.warehouse.partition_ranges import MAX_PARTITIONS
from firestore_relay.warehouse.scope import any_partition, whole_table
from firestore_relay.warehouse.sqltext import column_list, identifier, render, timestamp
from firestore_relay.warehouse.staging_tables import staging_label, staging_name

# The client holds one upload in memory.
LOAD_BYTES = 16 << 20
LOAD_UNITS = 50_000
MAX_LOADS = 1400  # BigQuery allows 1,500 load jobs per table a day.
# The table removes itself if we are killed. A batch counts as full long before.
_LIFETIME = timedelta(days=1)
_MAX_AGE = timedelta(hours=1)
# The extension's row for an event may be stamped a little differently from ours.
_MARGIN = timedelta(hours=1)
_EARLIEST, _LATEST = datetime.min.replace(tzinfo=UTC) + _MARGIN, datetime.max.replace(tzinfo=UTC) - _MARGIN
_PARTITION_PREFIX = {"HOUR": 13, "DAY": 10, "MONTH": 7, "YEAR": 4}


# A unit's key, and where its lines start and end among the pending ones.
_Unit = tuple[str, int, int]


class _RowChecker:
    """Checks rows against a table before a load job does, since one bad row fails the whole job."""

    def __init__(self, table: Table) -> None:
        self._columns = {column.name.lower(): column for column in table.columns}
        self._required = {"event_id", "timestamp"} | {
            column.name for column in table.columns if column.required
        }

    def __call__(self, row: Row) -> Row:
        """Returns the row with the table's column names and without nulls.

        Raises if the table cannot take it.
        """
        loadable = {}
        for name, value in row.items():
            if value is None:
                continue
            column = self._columns.get(name.lower())
            if column is None:
                raise RejectedError(f"The changelog has no column {name}. Add it to the table")
            # The extension's rows can carry nanoseconds, which a load job refuses.
            if column.type == "TIMESTAMP" and (time := parse_instant(value)):
                value = format_timestamp(time)
            elif column.name == "timestamp":
                raise RejectedError("Its timestamp is not an ISO 8601 time")
            loadable[column.name] = value
        if absent := sorted(name for name in self._required if loadable.get(name) in (None, "")):
            raise RejectedError(f"It has no {' and no '.join(absent)}")
        if not isinstance(loadable["event_id"], str):
            raise RejectedError("Its event_id is not a string")
        return loadable


class SharedTable(NamedTuple):
    """Names a table that other batches load into as well. Each row is marked with its key and with `load`."""

    table: Table
    load: str


class Staging:
    """Loads one batch into a staging table. The rows under one key are staged together or not at all."""

    def __init__(
        self, bigquery: BigQuery, export: Export, changelog: Table, share: SharedTable | None = None
    ) -> None:
        self.name = share.table.name if share else staging_name(export, uuid.uuid4().hex)
        self._labels = staging_label(export)
        self._share = share
        self.units = 0
        self.rejected: dict[str, str] = {}
        self._bigquery = bigquery
        self._changelog = changelog
        self._checked = _RowChecker(changelog)
        self._began = datetime.now(UTC)
        self._pending: list[_Unit] = []
        # One buffer for all: each result of orjson holds on to several times its length.
        self._lines = io.BytesIO()
        self._loads = 0
        self._partitions: set[str] = set()
        self._window: tuple[datetime, datetime] | None = None

    def __enter__(self) -> None:
        pass

    def __exit__(self, *error: object) -> None:
        if self._loads and not self._share:
            with suppress(ServiceError):  # It expires anyway.
                self._bigquery.delete_table(self.name)

    @property
    def full(self) -> bool:
        """Returns whether it is time to merge the batch, before it meets one of BigQuery's limits."""
        return (
            len(self._partitions) >= MAX_PARTITIONS
            or self._loads >= MAX_LOADS // 2
            or datetime.now(UTC) - self._began > _MAX_AGE
        )

    def add(self, key: str, rows: Sequence[Row], *, fresh: bool = False) -> None:
        """Adds the rows of one key.

        `fresh` rows come from our encoder, so they are not checked and set no time window.
        """
        self.units += 1
        try:
            rows = rows if fresh else [self._checked(row) for row in rows]
        except RejectedError as error:
            self.rejected[key] = str(error)
            return
        start = self._lines.tell()
        for row in rows:
            if not fresh:
                self._note_time(row)
            self._note_partition(row)
            if self._share:
                row = row | {"relay_key": key, "relay_load": self._share.load}
            self._lines.write(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE))
        if (end := self._lines.tell()) > start:
            self._pending.append((key, start, end))
        if end >= LOAD_BYTES or len(self._pending) >= LOAD_UNITS:
            self.flush()

    def flush(self) -> bool:
        """Loads what is pending, and says whether the batch has a table to merge."""
        if self._pending:
            if not self._loads:
                self._create_table()
            self._load(self._pending)
            self._pending, self._lines = [], io.BytesIO()
        return self._loads > 0

    def merge_statement(self, *, pruned: bool) -> str:
        """Returns the MERGE for this batch.

        `pruned` says that an event's row has the same timestamp everywhere.
        """
        return merge_statement(self._changelog, identifier(self.name), self._window_condition(pruned))

    def absent_events(self, *, pruned: bool) -> set[str]:
        """Returns the ids of the staged events of which the changelog lacks a row."""
        query = render(
            "absent_events",
            changelog=whole_table(self._changelog),
            staging=identifier(self.name),
            window=self._window_condition(pruned),
        )
        return {row["event_id"] for row in self._bigquery.select(query)}

    def _create_table(self) -> None:
        own = Table(self.name, labels=self._labels, expires=self._began + _LIFETIME)
        if not (self._share and self._bigquery.table(self.name)):
            with suppress(ConflictError):
                self._bigquery.create_table(
                    self._share.table if self._share else own, schema_of=self._changelog.name
                )

    def _load(self, units: Sequence[_Unit]) -> None:
        """Loads the rows.

        One bad row fails a whole job, so a rejected job is halved until that row is alone.
        """
        self._loads += 1
        (_, start, _), (_, _, end) = units[0], units[-1]
        lines = self._lines.getvalue()[start:end]  # A whole batch is not copied.
        try:
            self._bigquery.load(self.name, io.BytesIO(lines), len(lines))
        except RejectedError as error:
            if len(units) == 1 or self._loads >= MAX_LOADS:
                reason = f"BigQuery rejected its load job: {error.detail}"
                self.rejected |= {key: reason for key, _, _ in units}
            else:
                self._load(units[: len(units) // 2])
                self._load(units[len(units) // 2 :])

    def _note_time(self, row: Row) -> None:
        time = min(max(datetime.fromisoformat(row["timestamp"]), _EARLIEST), _LATEST)
        first, last = self._window or (time, time)
        self._window = min(first, time), max(last, time)

    def _note_partition(self, row: Row) -> None:
        granularity, column = self._changelog.granularity, self._changelog.partition_column
        if granularity and column:
            self._partitions.add(str(row.get(column))[: _PARTITION_PREFIX[granularity]])

    def _window_condition(self, pruned: bool) -> str:
        if not (pruned and self._window):
            return "TRUE"
        first, last = timestamp(self._window[0] - _MARGIN), timestamp(self._window[1] + _MARGIN)
        return f"changelog.`timestamp` BETWEEN {first} AND {last}"


def merge_statement(changelog: Table, source: str, window: str = "TRUE") -> str:
    """Returns the MERGE that adds a source's rows, except for the events that the changelog already holds."""
    columns = [column.name for column in changelog.columns]
    return render(
        "merge_new_events",
        changelog=identifier(changelog.name),
        staging=source,
        window=f"{window} AND {any_partition(changelog, 'changelog')}",
        columns=column_list(columns),
        values=column_list(columns, "staged."),
    )
