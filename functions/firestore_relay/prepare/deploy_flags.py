"""Finds out what the running `firebase deploy` includes. The CLI tells a hook nothing of its flags."""

import os
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import psutil


class DeployFlags(NamedTuple):
    """Holds the flags that choose what a deploy includes. Without any, it includes all of firebase.json."""

    only: Collection[str] = ()
    excepted: Collection[str] = ()
    config: str | None = None  # --config puts this file in the place of firebase.json.

    @classmethod
    def of(cls, arguments: Sequence[str]) -> "DeployFlags":
        """Reads the flags from a command line."""
        values = dict(pairwise(part for argument in arguments for part in argument.split("=", 1)))
        only, excepted = (
            values[flag].split(",") if flag in values else [] for flag in ("--only", "--except")
        )
        return cls(only, excepted, values.get("--config") or values.get("-c"))

    def include_codebase(self, name: str) -> bool:
        """Says whether the deploy may change a function of this codebase.

        For `--only functions:theirFunction`, the CLI runs the hooks of every codebase.
        """
        chosen = [each.split(":") for each in self.only]
        # A selector that names no codebase names a function of the default one.
        return (
            not chosen
            or name == "default"
            or any(parts[0] == "functions" and parts[1:2] in ([], [""], [name]) for parts in chosen)
        )

    def include_rules(self, name: str) -> bool:
        """Says whether the deploy releases the rules of the database, or deploy target, of this name."""
        if self.only:
            choices = {"firestore", "firestore:rules", f"firestore:{name}", f"firestore:{name}:rules"}
            return not choices.isdisjoint(self.only)
        return "firestore" not in self.excepted


def is_hook() -> bool:
    """Says whether the Firebase CLI runs this command."""
    return "RESOURCE_DIR" in os.environ


def running_deploy() -> DeployFlags | None:
    """Returns the flags of the deploy among this process's parents, or None if none shows them."""
    with suppress(psutil.Error):
        for parent in psutil.Process().parents():
            arguments = parent.cmdline()
            if "deploy" in arguments and any(
                "firebase" in each for each in arguments[: arguments.index("deploy")]
            ):
                return DeployFlags.of(arguments)
    return None
