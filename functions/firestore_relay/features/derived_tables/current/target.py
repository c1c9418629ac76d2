"""Refreshes the current table, checks it for `verify`, and erases from it."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

from firestore_relay.adapters.bigquery import Table
from firestore_relay.core.errors import RelayError
from firestore_relay.core.logs import log
from firestore_relay.erasure.chosen_rows import ActorRows
from firestore_relay.erasure.records import erased_paths_of
from firestore_relay.erasure.rows import ErasedRows
from firestore_relay.erasure.stores import ErasurePass, PrunedPast
from firestore_relay.features.derived_tables.changes import Appended, AppendsError, ChangelogReader
from firestore_relay.features.derived_tables.current.table import (
    OUR_LABEL,
    CurrentTable,
    changes_query,
    current_table_name,
    current_view_name,
    is_ours,
)
from firestore_relay.features.derived_tables.locks import change_table
from firestore_relay.features.derived_tables.params import REFRESH_EVERY, is_due
from firestore_relay.features.derived_tables.target import Refreshed, RefreshRequest
from firestore_relay.features.derived_tables.watermark import UNFILLED, Watermark, watermark_label
from firestore_relay.importing.scrub import open_erasures
from firestore_relay.services.needs import WarehouseServices
from firestore_relay.settings.model import Export
from firestore_relay.warehouse.names import require_known_database
from firestore_relay.warehouse.provision import LayoutError, carry_out, in_the_way, view_steps
from firestore_relay.warehouse.sqltext import identifier


class CurrentTarget:
    """Implements `Target` for an export's current table."""

    def __init__(self, services: WarehouseServices, export: Export) -> None:
        self.title = str(current_view_name(export))
        self._services = services
        self._export = export
        self._bigquery = services.bigquery(export)

    def table(self) -> Table | None:
        table = self._bigquery.table(current_table_name(self._export))
        if table and not is_ours(table):
            raise LayoutError(in_the_way(table))
        return table

    def size(self) -> int:
        return table.size if (table := self.table()) else 0

    def refresh(
        self, changelog: ChangelogReader, request: RefreshRequest, require_lock: Callable[[], None]
    ) -> Refreshed | None:
        export, every = self._export, self._export.get(REFRESH_EVERY)
        if not (table := self.table()):
            raise RelayError(f"{current_table_name(export)} was just deleted. Run the refresh again.")
        last = Watermark.of(table, export)
        if (
            last
            and request.pace
            and every > request.pace
            and not is_due(last.through, every, self._services.settings)
        ):
            return None
        # A view in the way stops the refresh before it is billed.
        view_steps(self._bigquery, CurrentTable(export, changelog.table).view, changelog.table)

        def store_watermark(value: object) -> None:
            require_lock()
            self._bigquery.set_labels(table.name, {**OUR_LABEL, watermark_label(export): str(value)})

        why, now = request.rebuild or changelog.why_rebuild(last), changelog.watermark_now()
        if last and not why:
            try:
                changed, now = self._merge(
                    changelog, table, changelog.appended_after(last), now, require_lock
                )
            except AppendsError as error:
                why = str(error)
        elif last:
            store_watermark(UNFILLED)
        if why:
            require_known_database(self._bigquery, export, changelog.table)
            changed, now = self._merge(changelog, table, None, now, require_lock)
            log.warning("Current table rebuilt", extra={"export": export.name, "reason": why})
        store_watermark(now)
        return Refreshed(changed, why, now.through)

    def _merge(
        self,
        changelog: ChangelogReader,
        table: Table,
        appended: Appended | None,
        now: Watermark,
        require_lock: Callable[[], None],
    ) -> tuple[int, Watermark]:
        """Writes the appended rows, or else all. Returns the rows changed, and the table's new watermark."""
        current = CurrentTable(self._export, changelog.table)
        query = changes_query(self._export, changelog.table, appended)
        with (
            changelog.reading(f"{table.name} {table.created} {query}", now) as (reader, watermark),
            reader.staged(query, reads_appends=bool(appended)) as changes,
        ):
            if appended and not changes.rows:
                return 0, watermark  # The table is not read, and not billed.
            if not appended:
                self._bigquery.copy_columns(table.name, changes.name)
            require_lock()
            statement = current.merge_statement(changes.name, table, rebuild=not appended)
            changed = change_table(self._services, reader.bigquery, table.name, statement)
        if appended:
            return changed, watermark
        carry_out(lambda: view_steps(self._bigquery, current.view, changelog.table))
        return changes.rows, watermark

    def count_differences(self, changelog: ChangelogReader) -> Mapping[str, int]:
        table = self.table()
        last = Watermark.of(table, self._export) if table else None
        if not last or changelog.why_rebuild(last):
            return {}  # The next refresh rebuilds it.
        erased, roots = erased_paths_of(open_erasures(self._services)), self._export.own_roots

        def count(recent: str) -> int:
            query = CurrentTable(self._export, changelog.table).differences_query(recent)
            # An erased row stays in the changelog until BigQuery can delete it, and is rightly missing here.
            return sum(
                not (
                    row["missing_since"] and erased.covers(row["document_name"], row["missing_since"], roots)
                )
                for row in self._bigquery.select(query)
            )

        return {self.title: changelog.with_recent_rows(last, count)}

    def erase(self, erasure: ErasurePass, table: Table) -> None:
        place, change = str(table.name), partial(change_table, self._services, self._bigquery, table.name)
        rows = ErasedRows(self._bigquery, self._export, table, erasure.paths)
        actors = ActorRows(self._bigquery, self._export, table, erasure.people)
        if erasure.dry_run:
            erasure.removed[place] += rows.count()
            erasure.cleared[place] += actors.count()
            return
        # Even if the table has none of them yet, since a refresh may be adding them.
        in_changelog = erasure.paths.cutoffs and erasure.touched(str(self._export.changelog))
        if in_changelog or rows.count():
            erasure.removed[place] += change(rows.delete_statement(), rows.parameters)
        if actors.count():
            erasure.cleared[place] += change(actors.clear_statement(), actors.parameters)

    def outliving(self, past: PrunedPast, table: Table) -> Iterator[str]:
        last = Watermark.of(table, self._export)
        if not last or last.through < past.before:
            columns = "document_name, `timestamp`, TO_JSON_STRING(data) AS data"
            yield f"SELECT {columns} FROM {identifier(table.name)}"
