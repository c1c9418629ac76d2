"""Registers the command `erase`, its param, its chore and its line in `status`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING

from firestore_relay.features.erase import checks
from firestore_relay.services import Command, Feature, Services
from firestore_relay.settings.model import Settings
from firestore_relay.settings.person_data import PERSON_DATA

if TYPE_CHECKING:
    from firestore_relay.erasure.stores import Store
    from firestore_relay.jobs.scheduling import Chore, UpkeepRun
    from firestore_relay.jobs.status_store import Entry
    from firestore_relay.services.hooks import StatusPart


class EraseFeature(Feature):
    """Provides the command `erase`, and has upkeep repeat the open erasures."""

    params = (PERSON_DATA,)
    commands = (Command("erase", "The changelog's rows"),)

    def check_params(self, settings: Settings) -> None:
        settings.reader.warnings.extend(checks.warnings(settings))

    def chores(self, services: Services, run: UpkeepRun) -> Iterable[Chore]:
        from firestore_relay.features.erase.erasure import repeat_on_schedule
        from firestore_relay.jobs.scheduling import Chore

        if run.reachable:
            yield Chore("erase", partial(repeat_on_schedule, services, run), "erase --resume")

    def status(self, services: Services, entries: Mapping[str, Entry]) -> Iterable[StatusPart]:
        from firestore_relay.importing.scrub import open_erasures
        from firestore_relay.services.hooks import Attention, StatusPart
        from firestore_relay.warehouse.names import unknown_source_advice

        erasures = open_erasures(services)
        pending = sum(not erasure.repeated for erasure in erasures)
        text = f"{len(erasures):,} being repeated, {pending:,} with rows pending" if erasures else None
        attention = []
        if erasures and not services.settings.upkeep.schedule:
            problem = "Without UPKEEP_SCHEDULE, nothing repeats the open erasures."
            attention.append(Attention(problem, "firestore-relay erase --resume"))
        for root in sorted({root for erasure in erasures for root in erasure.unclassified}):
            problem = f"An erasure left rows of an unknown source. {unknown_source_advice(root)}"
            attention.append(Attention(problem, "firestore-relay erase --resume"))
        if any(erasure.still_named for erasure in erasures):
            problem = "Documents still name a person who is being erased. Delete or anonymise them."
            attention.append(Attention(problem, "firestore-relay erase --resume"))
        yield StatusPart(
            ("erasures",), {"open": len(erasures), "pending": pending}, "erasures", text, attention
        )

    def stores(self, services: Services) -> Iterable[Store]:
        from firestore_relay.features.erase.job_store import StoredJobs

        # The erasures' own records hold only digests.
        return [StoredJobs(services.jobs().store)] if services.settings.state else []
