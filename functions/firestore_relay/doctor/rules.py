"""Checks the security rules for `doctor` and for a deploy."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from firestore_relay.adapters import resources
from firestore_relay.core.errors import RelayError, SettingsError
from firestore_relay.doctor.findings import Finding, not_checked, ok, problem
from firestore_relay.emulator import servers
from firestore_relay.emulator.emulation.rules import RulesFile, rules_files
from firestore_relay.emulator.exposure.trial import Exposure, find_exposures
from firestore_relay.project.scaffold import DEMO_PROJECT
from firestore_relay.services import Services
from firestore_relay.settings.codebase import Codebase
from firestore_relay.settings.model import Settings


def check_rules(services: Services, codebase: Codebase | None) -> Iterator[Finding]:
    """Checks that no user can grant more than is theirs to give, or reach our collections."""
    settings = services.settings
    try:
        named = rules_files(codebase, settings.project).get(settings.database) if codebase else None
        rules = named or released_rules(services)
        exposures = try_rules(settings, rules)
    except SettingsError as error:
        yield problem(str(error), "Correct the rules, or their entry in firebase.json.")
        return
    for text, fix, proven in exposures:
        yield problem(text, fix) if proven else not_checked(f"{text} {fix}")
    if not exposures:
        yield ok(f"Under {rules.name}, a user could neither grant access nor reach our collections.")


def try_rules(settings: Settings, rules: RulesFile) -> list[Exposure]:
    """Tries the rules on a Firestore emulator, and returns what they allow and should not."""
    with _firestore_emulator() as host:
        return list(find_exposures(host, settings, rules))


def released_rules(services: Services) -> RulesFile:
    """Fetches the rules that are deployed, for a project whose firebase.json names none."""
    project, database = services.settings.project, services.settings.database
    unnamed = f"firebase.json names no rules for the database {database}"
    try:
        text = resources.released_rules(services.http(resources.RULES), project, database)
    except RelayError as error:
        raise RelayError(f"{unnamed}, and the deployed ones cannot be read. {error.in_full}") from None
    if text is None:
        raise RelayError(f"{unnamed}, and none are deployed.")
    return RulesFile("the deployed rules", text)


@contextmanager
def _firestore_emulator() -> Iterator[str]:
    """Gives the address of the Firestore emulator that runs, or starts one for the purpose."""
    if host := os.environ.get("FIRESTORE_EMULATOR_HOST"):
        yield host.removeprefix("http://")
        return
    with (
        tempfile.TemporaryDirectory(prefix="firestore-relay-") as folder,
        servers.firestore_and_auth(Path(folder), DEMO_PROJECT) as hosts,
    ):
        yield hosts["FIRESTORE_EMULATOR_HOST"]
