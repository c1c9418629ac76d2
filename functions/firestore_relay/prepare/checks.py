"""Checks the region and the security rules, and raises to stop a deploy."""

import json
import os
from contextlib import suppress
from pathlib import Path

from firestore_relay import __version__
from firestore_relay.adapters import resources
from firestore_relay.cli import output
from firestore_relay.core.errors import RelayError, SettingsError
from firestore_relay.emulator.emulation.rules import RulesFile, rules_files
from firestore_relay.prepare.deploy_flags import DeployFlags
from firestore_relay.prepare.environment import Venv
from firestore_relay.project.setup import database
from firestore_relay.project.setup.merging import HOW_TO_NAME_FILES, firestore_entry
from firestore_relay.registry import services_for
from firestore_relay.settings import values
from firestore_relay.settings.codebase import CODEBASE, Codebase
from firestore_relay.settings.hosting import can_host
from firestore_relay.settings.model import Settings

_LOGIN = "`gcloud auth application-default login`"


class UnseenRulesError(RelayError):
    """The rules that will hold after the deploy are neither part of it, nor readable."""


def check_region(codebase: Codebase, settings: Settings, venv: Venv) -> None:
    """Raises if the database is known to be in another region, which could host the functions too."""
    location, known_from = firestore_entry(codebase, settings).get("location"), "firebase.json"

    def ask() -> str:
        api = services_for(settings).http(resources.FIRESTORE_ADMIN)
        return resources.database_location(api, settings.project, settings.database)

    def is_elsewhere(location: object) -> bool:
        with suppress(ValueError):  # The Firebase CLI reports a misspelt location.
            region = values.region(str(location).strip()) if location else settings.region
            return region != settings.region and can_host(region)
        return False

    if _has_credentials():
        with suppress(RelayError):
            # A database may have been deleted and created in another place, so no old answer stops a deploy.
            location = venv.remembered(f"location {settings.project} {settings.database}", ask, is_elsewhere)
            known_from = "Firestore"
    if is_elsewhere(location):
        raise SettingsError(
            f"The functions would run in {settings.region}, but {known_from} says that the database "
            f"{settings.database} is in {location}. Set DATABASE_REGION={location}, and before a first "
            "deploy check DATASET_LOCATION too, since a dataset cannot move."
        )


def check_rules(codebase: Codebase, settings: Settings, venv: Venv, flags: DeployFlags | None) -> None:
    """Raises if, after the deploy, a user could grant access or reach our collections.

    `flags` is None if it is not known what the deploy includes.
    """
    if not database.rules(settings):
        return
    rules = _rules_after(codebase, settings, flags)

    def trial() -> str:
        from firestore_relay.doctor.rules import try_rules

        output.note(f"Trying {rules.name} on the Firestore emulator")
        exposures = try_rules(settings, rules)
        if proven := [f"{each.text} {each.fix}" for each in exposures if each.proven]:
            raise RelayError(
                "\n  ".join(["Your security rules are too open to deploy these functions:", *proven])
            )
        return "\n".join(f"{each.text} {each.fix}" for each in exposures)

    question = json.dumps([__version__, rules, settings.reader.environment], sort_keys=True)
    for doubt in venv.remembered(question, trial).splitlines():
        output.warn(doubt)


def _rules_after(codebase: Codebase, settings: Settings, flags: DeployFlags | None) -> RulesFile:
    """Returns the project's file if the deploy releases it, and otherwise the rules that are in force."""
    named = rules_files(codebase, settings.project).get(settings.database)
    name = firestore_entry(codebase, settings).get("target", settings.database)
    if named and flags and flags.include_rules(name):
        return named
    why = "there are no credentials"
    # Without a file of credentials, Google's clients take seconds to find that there are none.
    if _has_credentials() or settings.claims.enabled:
        try:
            if text := resources.released_rules(
                services_for(settings).http(resources.RULES), settings.project, settings.database
            ):
                return RulesFile("the deployed rules", text)
            why = "none are deployed"
        except RelayError as error:
            why = error.in_full.partition(". ")[0].rstrip(".")
    unread = f"and the deployed ones cannot be read ({why})"
    if named:
        raise UnseenRulesError(
            f"This deploy is not known to release {named.name}, {unread}. Deploy with "
            f"`firebase deploy --only functions:{CODEBASE},firestore:rules`, or let us read them with "
            f"{_LOGIN}."
        )
    raise UnseenRulesError(
        f"firebase.json names no security rules for the database {settings.database}, {unread}. "
        f"{HOW_TO_NAME_FILES} Or let us read them with {_LOGIN}."
    )


def _has_credentials() -> bool:
    """Says whether a file holds application default credentials."""
    gcloud = Path(os.environ.get("CLOUDSDK_CONFIG") or Path.home() / ".config/gcloud")
    named = os.environ.get("GOOGLE_APPLICATION_CREDENTIALS")
    return bool(named) or (gcloud / "application_default_credentials.json").is_file()
