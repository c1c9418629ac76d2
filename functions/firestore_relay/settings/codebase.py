"""Finds the user's codebase, project and .env files, as the Firebase CLI does."""

import json
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from firestore_relay.core.errors import SettingsError
from firestore_relay.settings.envfile import read_env_file

CODEBASE = "firestore-relay"
# Only this release does not state its version in its package.
FIRST_VERSION = "0.1.0"

_STRING_OR_COMMENT = re.compile(r'("(?:[^"\\]|\\.)*")|//[^\r\n]*|/\*.*?\*/', re.DOTALL)


class Codebase(NamedTuple):
    """Describes one entry under "functions" in a project's firebase.json."""

    root: Path
    config: dict[str, Any]  # All of firebase.json.
    functions: dict[str, Any]  # Our entry under "functions".

    @property
    def source(self) -> Path:
        """Returns the folder of the codebase's main.py."""
        return self.root / str(self.functions.get("source", "functions"))

    @property
    def env_folder(self) -> Path:
        """Returns the folder of the codebase's .env files."""
        return self.root / self.functions["configDir"] if "configDir" in self.functions else self.source

    @property
    def version(self) -> str | None:
        """Returns the version of our package in the codebase, or None if it has none."""
        file = self.source / "firestore_relay/__init__.py"
        if not file.is_file():
            return None
        stated = re.search(r'^__version__ = "(.+)"', file.read_text("utf-8"), re.MULTILINE)
        return stated[1] if stated else FIRST_VERSION

    @property
    def bigquery_port(self) -> int:
        """Returns the port of local BigQuery and of the test endpoints."""
        return int(self.config.get("emulators", {}).get("bigquery", {}).get("port", 9050))

    @property
    def firebaserc(self) -> dict[str, Any]:
        """Returns the content of the project's .firebaserc, if it has one."""
        file = self.root / ".firebaserc"
        return read_json(file) if file.exists() else {}

    @property
    def aliases(self) -> dict[str, str]:
        """Returns the project id that each alias stands for."""
        return dict(self.firebaserc.get("projects", {}))

    def resolve_project(self, name: str | None) -> tuple[str | None, str | None]:
        """Returns the project id and the alias that `--project NAME`, or its absence, stands for.

        A project has one set of params, however it is named. So its id gives the alias that has an .env file,
        and a name under which the Firebase CLI would deploy other params than under another is refused.
        """
        aliases = self.aliases
        name = name or _project_in_use(self.root)
        if name is None and len(aliases) == 1:
            name = next(iter(aliases))
        alias = (name or "default") if (name or "default") in aliases else None
        project = aliases[alias] if alias else name
        with_file = [
            each
            for each, target in aliases.items()
            if target == project != each and (self.env_folder / f".env.{each}").is_file()
        ]
        if len(with_file) > 1 or (alias and with_file and alias not in with_file):
            names = " and ".join(dict.fromkeys(filter(None, (alias, *with_file))))
            files = " and ".join(f".env.{each}" for each in with_file)
            raise SettingsError(
                f"The aliases {names} stand for {project}, but would give it different params. In "
                f"{self.env_folder}, replace {files} by .env.{project}, which counts under every name."
            )
        return project, with_file[0] if with_file else alias

    def env_files(self, project: str | None, alias: str | None, *, emulator: bool = False) -> list[Path]:
        """Returns the .env files that count for this project. A later one wins."""
        folder = self.env_folder
        names = dict.fromkeys(f".env.{name}" for name in (project, alias) if name)
        overrides = [name for name in names if (folder / name).is_file()]
        if len(overrides) > 1:
            raise SettingsError(f"{folder} has both {' and '.join(overrides)}. The Firebase CLI allows one.")
        files = [folder / name for name in (".env", *overrides, *([".env.local"] if emulator else []))]
        return [file for file in files if file.is_file()]

    def read_params(
        self, project: str | None, alias: str | None, *, emulator: bool = False
    ) -> dict[str, str]:
        """Returns the params that the project's .env files set together."""
        files = self.env_files(project, alias, emulator=emulator)
        return {key: value for file in files for key, value in read_env_file(file).items()}

    def neighbours(self) -> list["Codebase"]:
        """Returns the project's other codebases."""
        return [other for other in codebases(self.root) if other.functions != self.functions]


def find_root(start: Path) -> Path | None:
    """Returns the nearest folder with a firebase.json, at or above `start`."""
    return next((folder for folder in (start, *start.parents) if (folder / "firebase.json").is_file()), None)


def find_codebase(start: Path) -> Codebase | None:
    """Returns our codebase in the project that holds this folder, if there is one."""
    root = find_root(start)
    for codebase in codebases(root) if root else ():
        if codebase.functions.get("codebase") == CODEBASE or (codebase.source / "firestore_relay").is_dir():
            return codebase
    return None


def require_codebase(start: Path) -> Codebase:
    """Returns our codebase in the project that holds this folder, or raises."""
    codebase = find_codebase(start)
    if codebase is None:
        raise SettingsError(
            f"No firebase.json in or above {start} lists our codebase. Add it with `firestore-relay init .`."
        )
    return codebase


def codebases(root: Path) -> list[Codebase]:
    """Returns all of a project's codebases, ours or not."""
    config = read_json(root / "firebase.json")
    return [Codebase(root, config, entry) for entry in section(root, config, "functions")]


def section(root: Path, config: dict[str, Any], key: str) -> list[dict[str, Any]]:
    """Returns the entries under a key of firebase.json, whose value is one entry, a list or a file's name."""
    value = config.get(key)
    if isinstance(value, str):
        value = _load(root / value)
        value = value.get(key, value) if isinstance(value, dict) else value
    entries = [] if value is None else value if isinstance(value, list) else [value]
    if not all(isinstance(entry, dict) for entry in entries):
        raise SettingsError(f'"{key}" in {root / "firebase.json"} must be an object, or a list of objects.')
    return entries


def database_entry(root: Path, database: str) -> dict[str, Any]:
    """Returns what firebase.json says of a Firestore database, such as its location and edition."""
    entries = section(root, read_json(root / "firebase.json"), "firestore")
    return next((entry for entry in entries if entry.get("database", "(default)") == database), {})


def read_json(path: Path) -> dict[str, Any]:
    """Returns the object in one of the Firebase CLI's files, which may have comments."""
    content = _load(path)
    if not isinstance(content, dict):
        raise SettingsError(f"{path} must hold a JSON object.")
    return content


def without_comments(text: str) -> str:
    """Replaces the comments in JSON text by spaces, so that every position stays the same."""
    return _STRING_OR_COMMENT.sub(lambda match: match[1] or re.sub(r"[^\r\n]", " ", match[0]), text)


def _load(path: Path) -> Any:
    try:
        return json.loads(without_comments(path.read_text("utf-8-sig")).rstrip() or "{}")
    except ValueError as error:
        raise SettingsError(f"{path} is not valid JSON: {error}.") from None


def _project_in_use(root: Path) -> str | None:
    """Returns the project that `firebase use` chose for this folder, or for one above it."""
    home = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    file = home / "configstore/firebase-tools.json"
    chosen = read_json(file).get("activeProjects", {}) if file.is_file() else {}
    return next(filter(None, (chosen.get(str(folder)) for folder in (root, *root.parents))), None)
