"""Registers the command `verify`, its params, its job and its line in `status`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from firestore_relay.services import Command, Feature, Services
from firestore_relay.settings import values
from firestore_relay.settings.model import Settings
from firestore_relay.settings.params.definition import Param, Section
from firestore_relay.settings.upkeep import check_interval
from firestore_relay.settings.values import integer, optional, or_none

if TYPE_CHECKING:
    from firestore_relay.jobs.plan import Plan
    from firestore_relay.jobs.scheduling import Chore, UpkeepRun
    from firestore_relay.jobs.status_store import Entry
    from firestore_relay.services.hooks import StatusPart


VERIFY_EVERY = Param(
    "VERIFY_EVERY",
    or_none(optional(values.duration)),
    "",
    "How often upkeep compares each changelog with Firestore, such as 12h or 7d. Empty means never. Each "
    "time costs up to MAX_READS_PER_JOB reads, and one scan of the changelog.",
    starter={"export": "7d"},
    section=Section.UPKEEP,
)
VERIFY_SETTLE_SECONDS = Param(
    "VERIFY_SETTLE_SECONDS",
    integer(0, 10**8),
    "300",
    "A scheduled check ignores writes newer than this: their rows may be on their way.",
    section=Section.UPKEEP,
)


class VerifyFeature(Feature):
    """Provides the command `verify`, and has upkeep run it every VERIFY_EVERY."""

    params = (VERIFY_EVERY, VERIFY_SETTLE_SECONDS)
    commands = (Command("verify", "The changelog's rows"),)

    def check_params(self, settings: Settings) -> None:
        check_interval(settings.reader, VERIFY_EVERY, "rows", lacks=None if settings.exports else "an export")

    def job_plans(self, services: Services) -> Iterable[Plan[Any]]:
        from firestore_relay.features.verify.plan import VerifyPlan

        return [VerifyPlan(services)]

    def chores(self, services: Services, run: UpkeepRun) -> Iterable[Chore]:
        from firestore_relay.features.verify.options import VerifyOptions
        from firestore_relay.features.verify.plan import VerifyPlan
        from firestore_relay.jobs.scheduling import Chore

        settings = services.settings

        def options(after: str | None) -> VerifyOptions:
            settle, repair = settings.get(VERIFY_SETTLE_SECONDS), "rows" in settings.upkeep.repairs
            return VerifyOptions(settle, repair, after=after, max_reads=settings.upkeep.max_reads)

        for export in run.reachable:
            if (every := settings.get(VERIFY_EVERY)) and export.timestamp_is_event_time:
                start = partial(run.start_when_due, VerifyPlan(services), export.name, every, options)
                yield Chore(f"verify {export.name}", start)

    def status(self, services: Services, entries: Mapping[str, Entry]) -> Iterable[StatusPart]:
        from firestore_relay.upkeep.lines import export_line, unrepaired

        for export in services.settings.exports.values():
            attention = unrepaired(export.name, entries.get(f"verify {export.name}"))
            yield export_line("verify", export, entries)._replace(attention=attention)
