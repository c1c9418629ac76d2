"""Registers the review of access with the rest of the program."""

from __future__ import annotations

from typing import TYPE_CHECKING

from firestore_relay.services import Command, Feature

if TYPE_CHECKING:
    pass


class ReviewFeature(Feature):
    """Adds the command `claims who`."""

    commands = (Command("claims who", "Claims"),)
