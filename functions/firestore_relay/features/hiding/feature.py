"""Registers the commands `hiding` and `redact`, their chores and their line in `status`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from firestore_relay.services import Command, Feature, Services
from firestore_relay.settings.model import Export

if TYPE_CHECKING:
    from firestore_relay.adapters.bigquery import BigQuery, Table
    from firestore_relay.jobs.plan import Plan
    from firestore_relay.jobs.scheduling import Chore, UpkeepRun
    from firestore_relay.jobs.status_store import Entry
    from firestore_relay.services.hooks import StatusPart
    from firestore_relay.warehouse.provision import ProvisionStep


class HidingFeature(Feature):
    """Provides `hiding` and `redact`, and has upkeep check that the deploy hides what it should."""

    commands = (Command("hiding", "The changelog's rows"), Command("redact", "The changelog's rows"))

    def provisioning(
        self, bigquery: BigQuery, export: Export, changelog: Table | None, *, only_missing: bool
    ) -> Iterable[ProvisionStep]:
        from firestore_relay.features.hiding.record import recording_steps

        return recording_steps(bigquery, export, changelog)

    def job_plans(self, services: Services) -> Iterable[Plan[Any]]:
        from firestore_relay.features.hiding.plan import RedactPlan

        return [RedactPlan(services)]

    def chores(self, services: Services, run: UpkeepRun) -> Iterable[Chore]:
        from firestore_relay.changelog.redaction import redacts
        from firestore_relay.features.hiding.record import check_deploy
        from firestore_relay.features.hiding.upkeep import check_spelling_when_due, repeat_redact
        from firestore_relay.jobs.scheduling import Chore

        for export in run.reachable:
            check = partial(check_deploy, services, export)
            yield Chore(f"hiding {export.name}", check, f"hiding --export {export.name}")
            if redacts(export):
                spelling = partial(check_spelling_when_due, services, run, export)
                yield Chore(f"spelling {export.name}", spelling, f"hiding --export {export.name}")
            if run.before.get(f"redact {export.name}", {}).get("needs_repeating"):
                repeat = partial(repeat_redact, services, run, export)
                yield Chore(f"redact {export.name}", repeat, f"redact --export {export.name} --yes")

    def status(self, services: Services, entries: Mapping[str, Entry]) -> Iterable[StatusPart]:
        from firestore_relay.changelog.redaction import redacts
        from firestore_relay.features.hiding.upkeep import stored_rows_line

        for export in filter(redacts, services.settings.exports.values()):
            yield stored_rows_line(services, export, entries)
