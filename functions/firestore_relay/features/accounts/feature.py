"""Registers the commands and checks for accounts."""

from __future__ import annotations

from typing import TYPE_CHECKING

from firestore_relay.services import Command, Feature
from firestore_relay.settings import params as p
from firestore_relay.settings.model import Settings
from firestore_relay.settings.person_data import PERSON_DATA

if TYPE_CHECKING:
    pass


class AccountsFeature(Feature):
    """Adds `claims lock` and `claims unlock`, and checks FOLLOW_ACCOUNTS."""

    commands = (Command("claims lock", "Claims"), Command("claims unlock", "Claims"))

    def check_params(self, settings: Settings) -> None:
        read, follows = settings.reader, settings.claims.follows_accounts
        if "claims" in follows and not settings.claims.enabled:
            read.refuse(p.FOLLOW_ACCOUNTS, "to follow accounts with claims, set a claims collection")
        if "erase" in follows and not (
            settings.exports and read.is_set(PERSON_DATA) and settings.upkeep.schedule
        ):
            read.refuse(
                p.FOLLOW_ACCOUNTS,
                "to erase a deleted account's data, set COLLECTION_PATH, PERSON_DATA and UPKEEP_SCHEDULE",
            )
