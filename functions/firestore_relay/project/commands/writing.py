"""Writes a project's files and says which, for `init`, `migrate`, `upgrade` and `setup`."""

from collections.abc import Mapping
from pathlib import Path

import click

from firestore_relay.cli import output
from firestore_relay.core.errors import SettingsError
from firestore_relay.project.gitignore import hidden_warning
from firestore_relay.project.scaffold import DEMO_PROJECT, PACKAGE, write_files
from firestore_relay.project.setup.merging import Merge, plan_merge
from firestore_relay.registry import FEATURES
from firestore_relay.settings.codebase import Codebase, find_codebase
from firestore_relay.settings.deployment import deployed_functions
from firestore_relay.settings.load import load_settings
from firestore_relay.settings.model import Settings

source_option = click.option(
    "--source", metavar="FOLDER", help="The codebase's folder. The default is functions, or else relay."
)


def write_and_tell(root: Path, source: str, files: Mapping[str, bytes], dry_run: bool) -> None:
    """Writes the files, unless it is a dry run, and names them."""
    adding = (root / "firebase.json").exists()
    if not dry_run:
        write_files(root, files)
    package = f"{source}/{PACKAGE.name}"
    for name in dict.fromkeys(package if name.startswith(f"{package}/") else name for name in files):
        if adding and name == "firebase.json":
            output.say(f"{'Would add' if dry_run else 'Added'} the codebase to {name}")
        else:
            output.say(f"{'Would write' if dry_run else 'Wrote'} {name}")
    if warning := hidden_warning(root.absolute(), source, files):
        output.warn(warning)


def merge_and_tell(root: Path, dry_run: bool) -> None:
    """Merges our rules and indexes into the project's, for the params of its default project."""
    codebase = find_codebase(root.absolute())
    if codebase is None:  # A dry run has not written it.
        output.say("Would merge our rules and indexes into the files that firebase.json names")
        return
    try:
        if settings := _default_settings(codebase):
            write_merge(codebase.root, plan_merge(codebase, settings), dry_run)
    except SettingsError as error:
        output.warn(f"{error}\nThen merge our rules and indexes with `firestore-relay setup --write`.")


def write_merge(root: Path, merge: Merge, dry_run: bool) -> None:
    """Writes the merged rules and indexes, unless it is a dry run, and warns of those that stay behind."""
    if not dry_run:
        write_files(root, merge.files)
    for name in merge.files:
        output.say(f"{'Would merge' if dry_run else 'Merged'} our part into {name}")
    for problem in merge.problems:
        output.warn(problem)


def _default_settings(codebase: Codebase) -> Settings | None:
    """Returns the settings of the default project, or else of the first one that deploys any function."""
    for name in (None, *codebase.aliases):
        project, alias = codebase.resolve_project(name)
        params = codebase.read_params(project, alias)
        settings = load_settings({**params, "GCLOUD_PROJECT": project or DEMO_PROJECT}, FEATURES)
        if deployed_functions(settings):
            return settings
    return None
