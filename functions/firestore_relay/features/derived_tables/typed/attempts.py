"""Runs work for typed tables so that a table that fails, or finds no time, holds up no other."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import partial

from firestore_relay.adapters.bigquery import BigQuery
from firestore_relay.core.errors import RelayError, describe
from firestore_relay.core.logs import Alert, alert
from firestore_relay.features.derived_tables.long_queries import LAST_SECONDS
from firestore_relay.features.derived_tables.typed.dataset import AT_ONCE
from firestore_relay.features.derived_tables.typed.model import TableFailure, TypedTable
from firestore_relay.settings.model import Export

_OUT_OF_TIME = "the run's time was up, and the next run goes on with it"
_MAX_REASON = 500


class TableAttempts:
    """Records each failure in the table's entry, and remembers which tables this refresh has given up."""

    def __init__(self, bigquery: BigQuery, export: Export) -> None:
        self.stopped: set[str] = set()  # The collections whose table is left for a later refresh.
        self._bigquery = bigquery
        self._export = export

    def has_time(self) -> bool:
        """Returns whether it is worth beginning more work before the deadline."""
        return self._bigquery.seconds_left() > LAST_SECONDS

    def each(self, tables: Sequence[TypedTable], work: Callable[[TypedTable], None]) -> None:
        """Does the work for each table, several at a time."""
        with ThreadPoolExecutor(AT_ONCE) as pool:
            list(pool.map(lambda table: self.together([table], partial(work, table)), tables))

    def together(self, tables: Sequence[TypedTable], work: Callable[[], object]) -> None:
        """Does one piece of work for some tables, if there is time. If it fails, they all have failed."""
        now = datetime.now(UTC)
        if not self.has_time():
            for table in tables:
                table.failure = table.failure or TableFailure(now, 0, _OUT_OF_TIME)
                self.stopped.add(table.collection)
            return
        try:
            work()
        except Exception as error:
            # BigQuery's own words may quote a document, so they go to the catalog and not to the log.
            reason = (error.in_full if isinstance(error, RelayError) else describe(error))[:_MAX_REASON]
            for table in (each for each in tables if each.collection not in self.stopped):
                count = (table.failure.count + 1 if table.failure else 1) if self.has_time() else 0
                table.failure = TableFailure(now, count, reason if count else _OUT_OF_TIME)
                self.stopped.add(table.collection)
                if count:
                    part = f"refresh {self._export.name}"
                    alert(Alert.UPKEEP_PART_FAILED, part=part, table=table.name, error=describe(error))
