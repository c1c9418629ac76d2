"""Finds the instances of Google's extension and kit, and reads their files as the Firebase CLI does."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from firestore_relay.core.errors import SettingsError
from firestore_relay.settings.codebase import codebases, read_json
from firestore_relay.settings.envfile import read_env_file, read_extension_file

EXPORTER = "firestore-bigquery-export"
LOCAL = "local"

Kind = Literal["extension", "kit"]

_KIT_PACKAGE = f"@firebase-function-kits/{EXPORTER}"
_NOT_A_PROJECT = re.compile(r"example|sample|template|dist|bak|backup|old|orig|swp|.*[^\w-].*")


class Instance(NamedTuple):
    """Describes one installed copy of the extension or of the kit."""

    kind: Kind
    id: str
    files: dict[str, dict[str, str]]  # The entries of its .env under "", and of its .env.X under X.
    skipped: tuple[str, ...] = ()  # The files that only look like those, relative to the project.

    @property
    def title(self) -> str:
        """Returns the name for messages. After `firebase ext:migrate`, both kinds have the same id."""
        return f"{self.id} (kit)" if self.kind == "kit" else self.id

    def params(self, variants: Sequence[str]) -> dict[str, str]:
        """Returns the params of its common file and of the variants' files, of which a later one wins."""
        return {key: value for name in ("", *variants) for key, value in self.files.get(name, {}).items()}


def find_instances(root: Path, aliases: Sequence[str]) -> list[Instance]:
    """Returns the instances that firebase.json lists, those of the extension first. There must be one."""
    instances = [_read(root, kind, name, file, aliases) for kind, name, file in _listed(root)]
    if not instances:
        raise SettingsError(
            f"{root / 'firebase.json'} lists no instance of the extension or the kit {EXPORTER}. "
            "`firebase ext:export` adds those of the extension until 31 March 2027, and docs/migration.md "
            "says what to do after that. To start without one, run `firestore-relay init .`."
        )
    return instances


def _listed(root: Path) -> Iterator[tuple[Kind, str, Path]]:
    """Yields each instance's kind and id, and the path of its common file, which may not exist."""
    extensions = read_json(root / "firebase.json").get("extensions") or {}
    if not isinstance(extensions, dict):
        raise SettingsError('"extensions" in firebase.json must map each instance to its extension.')
    for name, ref in extensions.items():
        if _is_exporter(root, str(ref)):
            yield "extension", name, root / "extensions" / f"{name}.env"
    for entry in (codebase.functions for codebase in codebases(root)):
        package = entry.get("sourcePackage")  # The user chooses a kit's id when installing it.
        if entry.get("kit") == EXPORTER or (
            isinstance(package, dict) and package.get("name") == _KIT_PACKAGE
        ):
            if not isinstance(entry.get("instances"), dict):
                raise SettingsError('"instances" of the kit in firebase.json must map each id to its folder.')
            for name, folder in entry["instances"].items():
                yield "kit", name, root / str(folder) / ".env"


def _is_exporter(root: Path, ref: str) -> bool:
    """Says whether `ref`, which is publisher/name@version or a local folder, is Google's exporter."""
    if (spec := root / ref / "extension.yaml").is_file():
        return bool(
            re.search(rf"""^name:\s*["']?{EXPORTER}["']?\s*$""", spec.read_text("utf-8"), re.MULTILINE)
        )
    return ref.partition("@")[0].rpartition("/")[2] == EXPORTER


def _read(root: Path, kind: Kind, name: str, common: Path, aliases: Sequence[str]) -> Instance:
    files, skipped = {}, []
    for file in sorted(common.parent.glob("*")):
        if not (file.is_file() and f"{file.name}.".startswith(f"{common.name}.")):
            continue
        variant = file.name.removeprefix(common.name).removeprefix(".")
        if variant.isdigit() and variant not in aliases:
            raise SettingsError(
                f"{file} is named after a project's number. Rename it to {common.name}.PROJECT_ID."
            )
        if variant not in aliases and _NOT_A_PROJECT.fullmatch(variant):
            skipped.append(os.path.relpath(file, root))
        else:
            files[variant] = read_env_file(file) if kind == "kit" else read_extension_file(file)
    if not any(entries.get("COLLECTION_PATH") for variant, entries in files.items() if variant != LOCAL):
        fix = "Add it there." if kind == "kit" else "`firebase ext:export` writes that file."
        raise SettingsError(f"No {common} sets COLLECTION_PATH for the instance {name}. {fix}")
    return Instance(kind, name, files, tuple(skipped))
