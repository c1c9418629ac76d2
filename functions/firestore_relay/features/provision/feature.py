"""Registers provisioning with the rest of the program."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING

from firestore_relay.services import Command, Feature, Services

if TYPE_CHECKING:
    from firestore_relay.jobs.scheduling import Chore, UpkeepRun


class ProvisionFeature(Feature):
    """Offers the command `provision`, and the first chore of upkeep."""

    commands = (Command("provision", "Tables and views"),)

    def chores(self, services: Services, run: UpkeepRun) -> Iterable[Chore]:
        from firestore_relay.features.provision.chore import create_missing
        from firestore_relay.jobs.scheduling import Chore

        for export in services.settings.exports.values():
            yield Chore(f"provision {export.name}", partial(create_missing, services, run, export))
