"""Registers the command `prune`, its param, its chore and its line in `status`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import TYPE_CHECKING

from firestore_relay.services import Command, Feature, Services
from firestore_relay.settings.exports import require_event_time
from firestore_relay.settings.model import Settings
from firestore_relay.settings.params import retention as own
from firestore_relay.settings.params.definition import declared_in
from firestore_relay.settings.upkeep import warn_without_schedule

if TYPE_CHECKING:
    from firestore_relay.jobs.scheduling import Chore, UpkeepRun
    from firestore_relay.jobs.status_store import Entry
    from firestore_relay.services.hooks import StatusPart


class RetentionFeature(Feature):
    """Provides the command `prune`, and has upkeep run it daily."""

    params = declared_in(own)
    commands = (Command("prune", "Tables and views"),)

    def check_params(self, settings: Settings) -> None:
        for export in settings.exports.values():
            require_event_time(export, own.RETENTION_DAYS)
            warn_without_schedule(export.reader, own.RETENTION_DAYS, "prune")
            if export.reader(own.RETENTION_DAYS) and export.view.kind == "materialized_incremental":
                export.reader.warnings.append(
                    f"After each prune that deletes a row, BigQuery refreshes {export.latest.table} in full, "
                    "and bills a scan of the changelog for it. CURRENT_TABLE=true with VIEW_TYPE=view "
                    "avoids that."
                )

    def chores(self, services: Services, run: UpkeepRun) -> Iterable[Chore]:
        from firestore_relay.features.retention.prune import prune
        from firestore_relay.upkeep.billed_chores import billed_chore

        for export in run.reachable:
            if export.get(own.RETENTION_DAYS):
                yield from billed_chore(services, run, "prune", export, timedelta(days=1), prune)

    def status(self, services: Services, entries: Mapping[str, Entry]) -> Iterable[StatusPart]:
        from firestore_relay.upkeep.lines import export_line

        for export in services.settings.exports.values():
            if export.get(own.RETENTION_DAYS):
                yield export_line("prune", export, entries)
