"""Tells the params of a deploy from the variables of the shell that started it.

The Firebase CLI's discovery gets both, but the deployed functions get only those in the .env files.
"""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from firestore_relay.core.errors import SettingsError
from firestore_relay.settings.codebase import Codebase, codebases, find_root
from firestore_relay.settings.params.definition import Param


def without_shell_params(
    environment: Mapping[str, str], source: Path, params: Sequence[Param[Any]]
) -> tuple[dict[str, str], list[str]]:
    """Removes the params that only the shell sets, and returns a warning for each that would matter.

    `source` is the folder of the main.py that is being discovered.
    """
    # The CLI does not say which files it read, but their entries win over the shell's.
    loaded = [entries for entries in _possible_entries(environment, source) if _has(environment, entries)]
    if not loaded:  # No CLI has read these files, as under `firebase --config`.
        return dict(environment), []
    _refuse_skipped_file(environment, source)
    defaults = {param.name: param.default for param in params}
    of_shell = {key for key in environment if key.rpartition("__")[2] in defaults}.difference(*loaded)
    warnings = [
        f"{key} is set in your shell, which a deploy ignores. To deploy with it, put it into .env."
        for key in sorted(of_shell)
        if environment[key] not in ("", defaults.get(key))
    ]
    return {key: value for key, value in environment.items() if key not in of_shell}, warnings


def _refuse_skipped_file(environment: Mapping[str, str], source: Path) -> None:
    """Stops a deploy that names the project by its id, since the CLI then skips the file of its alias."""
    for codebase in _codebases_in(source):
        project, alias = codebase.resolve_project(environment.get("GCLOUD_PROJECT"))
        has_file = alias and (codebase.env_folder / f".env.{alias}").is_file()
        if has_file and not _has(environment, codebase.read_params(project, alias)):
            raise SettingsError(
                f"This deploy would skip .env.{alias}, which the Firebase CLI reads only with --project "
                f"{alias}. Pass that, or rename the file to .env.{project}, which counts under every name."
            )


def _possible_entries(environment: Mapping[str, str], source: Path) -> Iterator[dict[str, str]]:
    """Yields what the .env files say under each name by which the project may have been chosen."""
    project = environment.get("GCLOUD_PROJECT")
    for codebase in _codebases_in(source):
        yield codebase.read_params(project, None)
        for alias, aliased in codebase.aliases.items():
            if aliased == project:
                yield codebase.read_params(None, alias)


def _codebases_in(source: Path) -> list[Codebase]:
    root = find_root(source)
    return [each for each in codebases(root) if each.source.resolve() == source.resolve()] if root else []


def _has(environment: Mapping[str, str], entries: Mapping[str, str]) -> bool:
    return bool(entries) and entries.items() <= environment.items()
