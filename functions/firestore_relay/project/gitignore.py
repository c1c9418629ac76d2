"""Finds the files of ours that the user's .gitignore would keep out of their repository."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path


def hidden_warning(root: Path, source: str, names: Iterable[str]) -> str | None:
    """Returns a warning if git would ignore any of these files of the project, which need not exist."""
    shared = [name for name in names if name.startswith(f"{source}/") and not name.endswith(".local")]
    hidden = [name.removeprefix(f"{source}/") for name in _ignored(root, shared)]
    if not hidden:
        return None
    some = ", ".join(f"{source}/{name}" for name in hidden[:4]) + (" and more" if hidden[4:] else "")
    return (
        f"Your .gitignore would hide {some}, so a deploy from another clone would lack that. The params hold "
        f"no secret: make an exception, such as the line !{hidden[0]} in {source}/.gitignore."
    )


def _ignored(root: Path, names: list[str]) -> list[str]:
    if not (shutil.which("git") and root.is_dir() and names):
        return []
    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)
    # In a repository of our own, since the project may not be in one yet.
    with tempfile.TemporaryDirectory() as repository:
        subprocess.run(["git", "init", "--quiet", "--bare", repository], check=True)
        git = ["git", "--git-dir", repository, "--work-tree", str(top), "check-ignore", "--stdin", "-z"]
        found = subprocess.run(git, cwd=root, input="\0".join(names), capture_output=True, encoding="utf-8")
    return found.stdout.split("\0")[:-1]
