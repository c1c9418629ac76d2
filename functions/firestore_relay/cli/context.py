"""Declares commands, and finds the codebase, the project and the settings that they act on."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial, wraps
from pathlib import Path
from typing import Any

import click

from firestore_relay.cli import output, suggestions
from firestore_relay.core import logs
from firestore_relay.core.errors import RelayError, SettingsError, describe
from firestore_relay.services import Feature, Services
from firestore_relay.settings.codebase import Codebase, find_codebase
from firestore_relay.settings.envfile import read_env_file
from firestore_relay.settings.load import all_params, load_settings, project_from
from firestore_relay.settings.model import Export, Settings, chosen_exports
from firestore_relay.settings.origins import Layers
from firestore_relay.settings.spelling import misspellings

project_option = click.option(
    "-P",
    "--project",
    help="A project id, or an alias from .firebaserc.",
    callback=lambda context, option, name: suggestions.name_project(name),
)
export_option = click.option("--export", "export_name", metavar="NAME", help="Only this export.")
dry_run_option = click.option("--dry-run", is_flag=True, help="Say what would be done, and write nothing.")
json_option = click.option("--json", "as_json", is_flag=True, help="Report as JSON.")
yes_option = click.option("--yes", is_flag=True, help="Allow a repair that removes many.")


def command(name: str | None = None, **settings: Any) -> Callable[[Callable[..., bool]], click.Command]:
    """Declares a command. Its function says whether all is well, and its errors become sentences."""

    def decorate(function: Callable[..., bool]) -> click.Command:
        @wraps(function)
        def run(*, verbose: bool, **options: Any) -> None:
            logs.configure("debug" if verbose else "silent", sys.stderr)
            try:
                sys.exit(0 if function(**options) else 1)
            except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
                raise
            except Exception as error:
                output.error(explain(error), with_traceback=verbose)
                sys.exit(2 if isinstance(error, SettingsError) else 1)

        verbose = click.option("--verbose", is_flag=True, help="Show log lines and tracebacks.")
        declared: click.Command = verbose(click.command(name, **settings)(run))
        return declared

    return decorate


def explain(error: Exception) -> str:
    """Returns an error as a sentence for the terminal."""
    if isinstance(error, RelayError):
        return error.in_full
    if isinstance(error, OSError):
        return str(error)
    return f"An unexpected {describe(error)}. Run the command again with --verbose to see where."


def features() -> Sequence[Feature]:
    """Returns the features that the root command was given."""
    found: Sequence[Feature] = click.get_current_context().obj
    return found


def read_settings(project: str | None, overrides: Mapping[str, str] = {}) -> Settings:
    """Returns the settings that a deploy would have, under the process environment and then `overrides`."""
    return settings_of(read_layers(project, overrides))


def read_layers(named: str | None, overrides: Mapping[str, str] = {}) -> Layers:
    """Returns the project and the sources of its params: its .env files, the environment and `overrides`."""
    codebase, from_files = find_codebase(Path.cwd()), {}
    project = given = named or project_from(os.environ) or None
    alias = None
    if codebase:
        _join_plain_emulators(codebase)
        project, alias = codebase.resolve_project(given)
        files = codebase.env_files(project, alias)
        from_files = {os.path.relpath(file, codebase.root): read_env_file(file) for file in files}
        if named and [file.name for file in files] == [".env"]:
            # The shipped .env turns the claims on, so nobody should get it for a project without knowing.
            [common] = from_files
            output.note(f"There is no {common}.{project}, so {project} gets the params in {common}.")
    if not project:
        raise SettingsError("Name the project with --project, or choose one with `firebase use`.")
    # Without a codebase the params come from the environment too, so a suggestion relies on it anyway.
    if named or (given and codebase):
        suggestions.name_project(alias or project)
    return Layers(project, {**from_files, "the environment": os.environ, "a flag": overrides})


def _join_plain_emulators(codebase: Codebase) -> None:
    """Gives a command inside `firebase emulators:exec` the variables that it would have inside `emulate`."""
    if "FIREBASE_EMULATOR_HUB" not in os.environ:
        return
    from firestore_relay.adapters.emulator_control import emulated_environment, is_in_plain_emulators

    if is_in_plain_emulators():
        for name, value in (emulated_environment(codebase.bigquery_port, timeout=600) or {}).items():
            os.environ.setdefault(name, value)


def settings_of(layers: Layers) -> Settings:
    """Returns the validated settings, with a warning for each key that looks misspelt."""
    settings = load_settings(layers.environment, features())
    return settings._replace(
        warnings=(*settings.warnings, *misspellings(layers.environment, settings, all_params(features())))
    )


def open_services(project: str | None, overrides: Mapping[str, str] = {}) -> Services:
    """Reads the settings, prints their warnings, and returns the services that use them."""
    settings = read_settings(project, overrides)
    for warning in settings.warnings:
        output.warn(warning)
    return Services(settings, features=partial(tuple, features()))


def warn_of_conflicts(services: Services, export: Export) -> None:
    """Says how the changelog differs from the params in ways that BigQuery cannot change."""
    from firestore_relay.warehouse.provision import find_conflicts

    for conflict in find_conflicts(services.bigquery(export), export):
        output.warn(str(conflict))


def one_export(settings: Settings, name: str | None) -> Export:
    """Returns the export of that name, or else the default export, or else the only one."""
    first, *others = chosen_exports(settings, name)
    if others and first.name != "default":
        raise SettingsError(f"Name an export with --export: {', '.join(settings.exports)}.")
    return first
