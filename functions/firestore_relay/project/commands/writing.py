"""Writes a project's files and says which, for `init`, `migrate`, `upgrade` and `setup`."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

import click

from firestore_relay.cli import output
from firestore_relay.core.errors import SettingsError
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
    if warning := _gitignore_warning(root.absolute(), source, files):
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


def _gitignore_warning(root: Path, source: str, names: Iterable[str]) -> str | None:
    """Returns a warning if git would ignore any of these files of the project, which need not exist."""
    shared = [name for name in names if name.startswith(f"{source}/") and not name.endswith(".local")]
    hidden = [name.removeprefix(f"{source}/") for name in _ignored_by_git(root, shared)]
    if not hidden:
        return None
    some = ", ".join(f"{source}/{name}" for name in hidden[:4]) + (" and more" if hidden[4:] else "")
    return (
        f"Your .gitignore would hide {some}, so a deploy from another clone would lack that. The params hold "
        f"no secret: make an exception, such as the line !{hidden[0]} in {source}/.gitignore."
    )


def _ignored_by_git(root: Path, names: list[str]) -> list[str]:
    if not (shutil.which("git") and root.is_dir() and names):
        return []
    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)
    # Git is asked in a temporary repository, since the project may not be in one yet.
    with tempfile.TemporaryDirectory() as repository:
        subprocess.run(["git", "init", "--quiet", "--bare", repository], check=True)
        git = ["git", "--git-dir", repository, "--work-tree", str(top), "check-ignore", "--stdin", "-z"]
        found = subprocess.run(git, cwd=root, input="\0".join(names), capture_output=True, encoding="utf-8")
    return found.stdout.split("\0")[:-1]
