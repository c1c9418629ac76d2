"""Connects the derived tables to the commands, upkeep, `status`, `verify` and erasure."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING

from firestore_relay.features.derived_tables import params as own
from firestore_relay.services import Command, Feature, Services
from firestore_relay.settings.exports import require_event_time
from firestore_relay.settings.model import Export, Settings
from firestore_relay.settings.params import TYPED_DATASET
from firestore_relay.settings.params.definition import declared_in
from firestore_relay.settings.upkeep import warn_without_schedule

if TYPE_CHECKING:
    from firestore_relay.adapters.bigquery import BigQuery, Table
    from firestore_relay.erasure.stores import Store
    from firestore_relay.features.derived_tables.typed.model import TableRule
    from firestore_relay.jobs.scheduling import Chore, UpkeepRun
    from firestore_relay.jobs.status_store import Entry
    from firestore_relay.services import TableCheck
    from firestore_relay.services.hooks import Alias, StatusPart
    from firestore_relay.warehouse.provision import ProvisionStep


_HEADING = "Tables and views"
_BILLED_DAYS, _DOLLARS_PER_TIB = 30, 6.25


class DerivedTablesFeature(Feature):
    """Provides the typed tables, the current table and typed views, with their commands and chores."""

    params = declared_in(own)
    commands = (
        Command("fields", _HEADING, "fields.command"),
        Command("refresh", _HEADING),
        Command("tables", _HEADING, "typed.command"),
        Command("views", _HEADING, "views.command"),
    )

    def check_params(self, settings: Settings) -> None:
        for export in settings.exports.values():
            for param in (own.CURRENT_TABLE, TYPED_DATASET):
                require_event_time(export, param)
            warn_without_schedule(export.reader, own.CURRENT_TABLE, "refresh")
        if typed := [export for export in settings.exports.values() if export.reader(TYPED_DATASET)]:
            from firestore_relay.features.derived_tables.typed.tables_file import check_file

            settings.reader.warnings += check_file(typed)
        elif settings.exports and (file := own.tables_file()) and file.is_file():
            settings.reader.warnings.append(f"{file.name} has no effect without TYPED_DATASET.")

    def upkeep_every(self, settings: Settings) -> timedelta | None:
        """Returns the shortest interval that was set. The default one leaves a slower schedule as it is."""
        default = own.REFRESH_EVERY.parse(own.REFRESH_EVERY.default)
        asked: list[timedelta] = []
        for export in filter(_is_refreshed, settings.exports.values()):
            asked += {export.get(own.REFRESH_EVERY)} - {default}
            asked += _intervals_in_file(export)
        return min(asked, default=None)

    def chores(self, services: Services, run: UpkeepRun) -> Iterable[Chore]:
        from firestore_relay.features.derived_tables.arrival import MEASURED_EVERY, measure_arrival
        from firestore_relay.features.derived_tables.long_queries import UnfinishedReadings
        from firestore_relay.features.derived_tables.refresh import scheduled_refresh
        from firestore_relay.features.derived_tables.typed.report import TablesEntry
        from firestore_relay.jobs.scheduling import Chore
        from firestore_relay.upkeep.billed_chores import billed_chore

        for export in run.reachable:
            if export.timestamp_is_event_time and run.is_due(key := f"arrival {export.name}", MEASURED_EVERY):
                bounded = services.bounded(export.max_bytes_billed, run.timeout)
                yield Chore(key, partial(measure_arrival, bounded, export, run.before.get(key, {})))
        for export in filter(_is_refreshed, run.reachable):
            pace = min([export.get(own.REFRESH_EVERY), *_intervals_in_file(export)])
            every = own.in_whole_runs(pace, services.settings)
            last = run.before.get(f"refresh {export.name}")
            retries = (each.retry_at for each in TablesEntry.of(export, run.before).failures)
            has_failed = run.before.get(f"tried refresh {export.name}", {}).get("error")
            is_unfinished = UnfinishedReadings.of(export, run.before).earlier
            if not has_failed and (is_unfinished or any(time <= run.began for time in retries)):
                every = timedelta(0)
            work = partial(scheduled_refresh, pace=pace if last else None)
            yield from billed_chore(services, run, "refresh", export, every, work)

    def status(self, services: Services, entries: Mapping[str, Entry]) -> Iterable[StatusPart]:
        from firestore_relay.features.derived_tables.arrival import arrival_line
        from firestore_relay.features.derived_tables.long_queries import UnfinishedReadings
        from firestore_relay.services.hooks import Attention, StatusPart
        from firestore_relay.upkeep.lines import export_line

        for export in services.settings.exports.values():
            yield arrival_line(export, entries.get(f"arrival {export.name}", {}))
        for export in filter(_is_refreshed, services.settings.exports.values()):
            line, entry = export_line("refresh", export, entries), entries.get(f"refresh {export.name}", {})
            command = f"firestore-relay refresh --export {export.name}"
            notes = [each.rstrip(".") for each in entry.get("limits", ())]
            if UnfinishedReadings.of(export, entries).earlier:
                notes.append("A long query is running, and upkeep's next run takes it up")
            yield line._replace(
                text=". ".join([str(line.text), *notes]),
                attention=[Attention(problem, command) for problem in entry.get("left_alone", ())],
            )
            if export.get(TYPED_DATASET):
                from firestore_relay.features.derived_tables.typed.report import TablesEntry, status_parts

                yield from status_parts(export, TablesEntry.of(export, entries), _rules_of(export))
        if services.settings.exports:
            size = services.billed_bytes().in_last(_BILLED_DAYS)
            price = f"${size / 2**40 * _DOLLARS_PER_TIB:,.2f} at the US list price"
            text = f"{size / 1e9:,.1f} GB for our queries in the last {_BILLED_DAYS} days: {price}"
            yield StatusPart(("bytes_billed_in_30_days",), size, "billed", text if size else None)

    def provisioning(
        self, bigquery: BigQuery, export: Export, changelog: Table | None, *, only_missing: bool
    ) -> Iterable[ProvisionStep]:
        if export.get(own.CURRENT_TABLE):
            from firestore_relay.features.derived_tables.current.provisioning import current_table_steps
            from firestore_relay.warehouse.layout import changelog_table

            changelog = changelog or changelog_table(export)
            yield from current_table_steps(bigquery, export, changelog, only_missing=only_missing)
        # A trigger adds what is missing too, and has no role on this dataset. A refresh creates it itself.
        if (dataset := export.get(TYPED_DATASET)) and not only_missing:
            from firestore_relay.features.derived_tables.typed.dataset import TypedDataset

            yield from TypedDataset(bigquery, export, dataset).dataset_steps()

    def check_tables(self, services: Services, export: Export, *, repair: bool) -> Iterable[TableCheck]:
        from firestore_relay.features.derived_tables.check import check_derived_tables

        return check_derived_tables(services, export, repair=repair)

    def aliases(self, export: Export) -> Iterable[Alias]:
        from firestore_relay.services.hooks import Alias

        for collection, rule in _rules_of(export).items():
            if rule.table:
                yield Alias(rule.table, collection)
            for field in rule.fields:
                for column in filter(None, (field.column, *dict(field.siblings))):
                    yield Alias(column, collection, (*(field.array or ()), *field.path))

    def stores(self, services: Services) -> Iterable[Store]:
        from firestore_relay.features.derived_tables.store import DerivedStore

        return [DerivedStore(services, export) for export in services.settings.exports.values()]


def _is_refreshed(export: Export) -> bool:
    return bool(export.get(own.CURRENT_TABLE) or export.get(TYPED_DATASET))


def _rules_of(export: Export) -> Mapping[str, TableRule]:
    if not export.get(TYPED_DATASET):
        return {}
    from firestore_relay.features.derived_tables.typed.tables_file import find_rules

    return find_rules(export) or {}


def _intervals_in_file(export: Export) -> list[timedelta]:
    return [rule.refresh_every for rule in _rules_of(export).values() if rule.refresh_every]
