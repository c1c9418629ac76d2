"""Registers the review of access with the rest of the program."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from firestore_relay.services import Command, Feature, Services

if TYPE_CHECKING:
    from firestore_relay.erasure.stores import Store


class ReviewFeature(Feature):
    """Adds the command `claims who`."""

    commands = (Command("claims who", "Claims"),)

    def stores(self, services: Services) -> Iterable[Store]:
        return ()
