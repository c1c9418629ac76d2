"""Registers `log` and `restore`, the job of a restore, and its records for erasure."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from firestore_relay.services import Command, Feature, Services

if TYPE_CHECKING:
    from firestore_relay.erasure.stores import Store
    from firestore_relay.jobs.plan import Plan


class TimelineFeature(Feature):
    """Provides the commands `log` and `restore`."""

    commands = (
        Command("log", "A document's past", "commands.log"),
        Command("restore", "A document's past", "commands.restore"),
    )

    def job_plans(self, services: Services) -> Iterable[Plan[Any]]:
        from firestore_relay.features.timeline.restore.plan import RestorePlan

        return [RestorePlan(services)]

    def stores(self, services: Services) -> Iterable[Store]:
        from firestore_relay.features.timeline.restore.record import RestoreRecords

        return [RestoreRecords(services)]  # Its staging tables are erased with the changelog.
