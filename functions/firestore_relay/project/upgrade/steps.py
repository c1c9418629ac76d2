"""What the user must do for an upgrade, beside running the command."""

from collections.abc import Collection
from typing import Literal

import msgspec
from packaging.version import Version

from firestore_relay.project.record import RELEASES


class UpgradeStep(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One entry of releases/steps.toml."""

    when: Literal["before", "after"]  # The deploy.
    text: str
    params: frozenset[str] = frozenset()


def steps_since(version: str, in_use: Collection[str]) -> list[UpgradeStep]:
    """Returns the steps of each later release that concern a codebase with these params."""
    releases = msgspec.toml.decode((RELEASES / "steps.toml").read_bytes(), type=dict[str, list[UpgradeStep]])
    return [
        step
        for release, steps in releases.items()
        for step in steps
        if Version(release) > Version(version) and not (step.params and step.params.isdisjoint(in_use))
    ]
