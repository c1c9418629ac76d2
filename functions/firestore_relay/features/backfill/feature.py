"""Registers the backfill with the rest of the program."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from firestore_relay.services import Command, Feature, Services

if TYPE_CHECKING:
    from firestore_relay.jobs.plan import Plan


class BackfillFeature(Feature):
    """Offers the command `backfill` and its job."""

    commands = (Command("backfill", "The changelog's rows"),)

    def job_plans(self, services: Services) -> Iterable[Plan[Any]]:
        from firestore_relay.features.backfill.plan import BackfillPlan

        return [BackfillPlan(services)]
