"""Writes a deployable codebase, with a copy of this package inside it."""

import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from firestore_relay.core.errors import SettingsError
from firestore_relay.project.firebase_json import new_config, with_codebase
from firestore_relay.project.record import RECORD, Record
from firestore_relay.project.reference import EXPORT_AND_CLAIMS, render_env, starters
from firestore_relay.settings.codebase import codebases, find_codebase, read_json, section
from firestore_relay.settings.params.definition import Part

DEMO_PROJECT = "demo-firestore-relay"
PACKAGE = Path(__file__).parents[1]

_DEFAULT_DATABASE = "(default)"
_GITIGNORE = "venv\n__pycache__/\n*-debug.log\n.env.local\n.secret.local\n"


class Scaffold(NamedTuple):
    """A scaffold holds what `init` adds to a project. Its paths are relative to the project."""

    source: str  # The codebase goes into this folder.
    files: dict[str, bytes]  # Files that are already there are left out.


def template(name: str) -> Path:
    """Finds main.py or requirements.txt: beside the package in a checkout, and apart from it in a wheel."""
    installed = PACKAGE.with_name("firestore_relay_template")
    return (installed if installed.is_dir() else PACKAGE.parent) / name


def program_files() -> dict[str, bytes]:
    """Returns the files that each release replaces, relative to the codebase's folder."""
    files = {name: template(name).read_bytes() for name in ("main.py", "requirements.txt")}
    for path in sorted(PACKAGE.rglob("*")):
        if path.is_file() and "__pycache__" not in path.parts:
            files[path.relative_to(PACKAGE.parent).as_posix()] = path.read_bytes()
    return files


def codebase_files(
    parts: Collection[Part] = EXPORT_AND_CLAIMS, source: str = "functions", more: Mapping[str, str] = {}
) -> dict[str, bytes]:
    """Returns the files of a whole new project. Its .env has `more` beside the usual params."""
    return {
        **_source_files(source, {**starters(parts), **more}),
        ".firebaserc": _json({"projects": {"default": DEMO_PROJECT}}),
        "firebase.json": _json(new_config(source)),
    }


def plan_codebase(
    folder: Path,
    parts: Collection[Part] = EXPORT_AND_CLAIMS,
    source: str | None = None,
    more: Mapping[str, str] = {},
) -> Scaffold:
    """Returns what it takes to give the folder our codebase. It overwrites nothing but firebase.json."""
    folder = folder.absolute()
    source = _inside(folder, source) if source else None
    config = folder / "firebase.json"
    if not config.is_file():
        source = source or "functions"
        return Scaffold(source, _missing(folder, codebase_files(parts, source, more)))
    params = {**starters(parts), **more, **database_params(folder, parts)}
    if present := find_codebase(folder):
        listed = _inside(folder, str(present.source))
        if source not in (None, listed):
            raise SettingsError(f"{config} already lists our codebase, in {listed}.")
        return Scaffold(listed, _missing(folder, _source_files(listed, params)))
    source = source or ("relay" if _is_taken(folder, "functions") else "functions")
    if _is_taken(folder, source):
        raise SettingsError(f"{folder / source} is taken. Name a new folder with --source.")
    # firebase.json is written last, so that an interrupted run lists nothing that is half written.
    listing = {config.name: with_codebase(config, source)}
    return Scaffold(source, _missing(folder, _source_files(source, params)) | listing)


def database_params(root: Path, parts: Collection[Part]) -> dict[str, str]:
    """Returns the params that follow from firebase.json's default database, or from its only one."""
    entries = section(root, read_json(root / "firebase.json"), "firestore")
    by_name = {str(entry.get("database", _DEFAULT_DATABASE)): entry for entry in entries}
    name = next(iter(by_name)) if len(by_name) == 1 else _DEFAULT_DATABASE
    params = {} if name == _DEFAULT_DATABASE else {"DATABASE": name}
    if location := str(by_name.get(name, {}).get("location") or "").strip().lower():
        params["DATABASE_REGION"] = location
        # A dataset cannot be moved, and its default location is the US.
        if "export" in parts and not location.startswith(("nam", "us-")):
            params["DATASET_LOCATION"] = "eu" if location == "eur3" else location
    return params


def write_codebase(folder: Path) -> None:
    """Writes a codebase with export and claims on. If any file would be overwritten, it writes none."""
    write_files(folder, plan_codebase(folder).files)


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """Writes the files in order, and creates their folders."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def _source_files(source: str, params: Mapping[str, str]) -> dict[str, bytes]:
    program = program_files()
    files = {
        ".env": render_env(params).encode(),
        ".gitignore": _GITIGNORE.encode(),
        RECORD: Record.of(program).encode(),
        **program,
    }
    return {f"{source}/{name}": content for name, content in files.items()}


def _inside(folder: Path, source: str) -> str:
    path = (folder / source).resolve()
    if folder.resolve() not in path.parents:
        raise SettingsError(f"The codebase needs a folder of its own inside {folder}, which {source} is not.")
    return path.relative_to(folder.resolve()).as_posix()


def _is_taken(folder: Path, source: str) -> bool:
    path = (folder / source).resolve()
    if any(other.source.resolve() == path for other in codebases(folder)):
        return True
    return path.is_file() or (path.is_dir() and any(path.iterdir()) and not (path / RECORD).exists())


def _missing(folder: Path, files: Mapping[str, bytes]) -> dict[str, bytes]:
    missing, clashes = {}, set()
    for name, content in files.items():
        path = folder / name
        clashes |= {parent for parent in path.parents if parent.is_file()}
        if not (path.exists() or path.is_symlink()):
            missing[name] = content
        elif name != ".firebaserc" and (not path.is_file() or path.read_bytes() != content):
            clashes.add(path)
    if clashes:
        names = ", ".join(sorted(map(str, clashes))[:5])
        raise SettingsError(
            f"Nothing was written, because init would overwrite {names}. Choose a new folder. To bring a "
            "codebase of ours up to date, run `firestore-relay upgrade` in it."
        )
    return missing


def _json(content: object) -> bytes:
    return (json.dumps(content, indent=2) + "\n").encode()
