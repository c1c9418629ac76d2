"""Declares the command, job, chore and status line of recovery."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from firestore_relay.services import Command, Feature, Services

if TYPE_CHECKING:
    from firestore_relay.jobs.plan import Plan
    from firestore_relay.jobs.scheduling import Chore, UpkeepRun
    from firestore_relay.jobs.status_store import Entry
    from firestore_relay.services.hooks import StatusPart


class RecoverFeature(Feature):
    """Offers the command `recover`, and lets upkeep recover the backlog."""

    commands = (Command("recover", "The changelog's rows"),)

    def job_plans(self, services: Services) -> Iterable[Plan[Any]]:
        from firestore_relay.features.recover.plan import RecoverPlan

        return [RecoverPlan(services)]

    def chores(self, services: Services, run: UpkeepRun) -> Iterable[Chore]:
        from firestore_relay.features.recover.chore import recover_backlog
        from firestore_relay.jobs.scheduling import Chore

        if run.reachable and services.settings.buffering.backup:
            yield Chore("recover", partial(recover_backlog, services, run))

    def status(self, services: Services, entries: Mapping[str, Entry]) -> Iterable[StatusPart]:
        from firestore_relay.features.recover.backlog import KEY
        from firestore_relay.features.recover.status import backlog_line

        yield backlog_line(services, entries.get(KEY, {}))
