"""The command `prepare`."""

import os
from pathlib import Path

from firestore_relay.cli import context, output, suggestions
from firestore_relay.core.errors import RelayError
from firestore_relay.prepare import checks
from firestore_relay.prepare.deploy_flags import DeployFlags, is_hook, running_deploy
from firestore_relay.prepare.environment import Venv
from firestore_relay.project.scaffold import DEMO_PROJECT
from firestore_relay.project.setup.merging import plan_merge
from firestore_relay.settings.codebase import Codebase, read_json, require_codebase
from firestore_relay.settings.load import load_settings, project_from
from firestore_relay.settings.model import Settings


@context.command()
@context.project_option
def prepare(project: str | None) -> bool:
    """Make the venv, and check the params, region and rules. `firebase deploy` runs this by itself."""
    codebase = require_codebase(Path.cwd())
    flags = running_deploy() if is_hook() else DeployFlags()
    if flags and not flags.include_codebase(codebase.functions.get("codebase", "default")):
        return True
    if flags and flags.config:  # The CLI runs its hooks in that file's folder.
        codebase = codebase._replace(config=read_json(Path(Path(flags.config).name)))
    venv = Venv(codebase)
    venv.update()
    settings = _deployed_settings(codebase, project)
    merge = plan_merge(codebase, settings)
    if stale := " and ".join(merge.files):
        output.warn(f"Our part of {stale} is out of date. Run `firestore-relay setup --write`.")
    checks.check_region(codebase, settings, venv)
    try:
        checks.check_rules(codebase, settings, venv, flags)
    except checks.UnseenRulesError as error:
        # Someone who has chosen no project yet prepares for the emulators.
        if settings.claims.enabled and (is_hook() or settings.project != DEMO_PROJECT):
            raise RelayError(f"Claims are on, so a deploy needs rules that we have tried. {error}") from None
        output.warn(f"The rules were not tried. {error}")
    else:
        for problem in merge.problems:
            output.warn(problem)

    if not is_hook():
        _prepare_emulators(settings)
        output.say(f"{codebase.source} is prepared for {settings.project}.")
    return True


def _deployed_settings(codebase: Codebase, named: str | None) -> Settings:
    """Returns the settings of the .env files alone, since no function gets the shell's variables."""
    project, alias = codebase.resolve_project(named or project_from(os.environ) or None)
    if project:
        suggestions.name_project(alias or project)
    params = codebase.read_params(project, alias)
    settings = load_settings(
        {**params, "GCLOUD_PROJECT": project or DEMO_PROJECT}, context.features(), deploying=True
    )
    for warning in () if is_hook() else settings.warnings:  # In a deploy, discovery prints them.
        output.warn(warning)
    return settings


def _prepare_emulators(settings: Settings) -> None:
    """Installs local BigQuery now, so that the first test does not wait for that."""
    if settings.exports:
        from firestore_relay.emulator import tools

        tools.local_bigquery()
