"""Lays out a project for the Emulator Suite in a temporary folder, leaving the user's files alone."""

import json
import os
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from firestore_relay.core.errors import SettingsError
from firestore_relay.emulator import tools
from firestore_relay.emulator.loopback import call
from firestore_relay.project.scaffold import DEMO_PROJECT
from firestore_relay.registry import FEATURES, PARAMS
from firestore_relay.runtime.emulated import params_in
from firestore_relay.settings.codebase import Codebase
from firestore_relay.settings.envfile import env_line, read_env_file
from firestore_relay.settings.load import load_settings
from firestore_relay.settings.privacy import HASH_KEY

SECRETS = ".secret.local"
_OUR_FOLDER = "firestore-relay-functions"


class StagedProject:
    """Fills the Emulator Suite's folder with links to the user's code and copies of their params."""

    def __init__(self, folder: Path, codebase: Codebase, project: str | None, *, neighbours: bool) -> None:
        """Takes a project id or alias. With `neighbours`, the project's other codebases run too."""
        self.folder = folder
        self.codebase = codebase
        self.others = codebase.neighbours() if neighbours else []
        self.real_project, self._alias = codebase.resolve_project(project)
        self.project = emulated_project(self.real_project)

    def write_params(self, added: Mapping[str, str]) -> dict[str, str]:
        """Checks and stages each codebase's params, with `added`. Returns ours, with the secrets."""
        # Every param is written, since the Firebase CLI would prompt for an absent one.
        defaults = {param.name: param.default for param in PARAMS}
        entries = defaults | self._params_of(self.codebase) | params_in(os.environ)
        settings = load_settings({**entries, "GCLOUD_PROJECT": self.project}, FEATURES)
        secrets = read_secrets(self.codebase)
        # The emulator would ask the real Secret Manager for a secret that it is not given.
        if any(export.privacy.hashed for export in settings.exports.values()):
            secrets[HASH_KEY] = os.environ.get(HASH_KEY) or entries.get(HASH_KEY) or secrets.get(HASH_KEY, "")
            if not secrets[HASH_KEY]:
                file = self.codebase.source / SECRETS
                raise SettingsError(f"HASH_FIELDS needs a key. Put {HASH_KEY}=any-text into {file}.")
        files = {f"{_OUR_FOLDER}/.env": {**entries, **added}, f"{_OUR_FOLDER}/{SECRETS}": secrets}
        for other in filter(is_stageable, self.others):
            files[f"params-{codebase_name(other)}/.env"] = {**self._params_of(other), **added}
        for name, content in files.items():
            (self.folder / name).parent.mkdir(exist_ok=True)
            (self.folder / name).write_text(
                "".join(f"{env_line(*each)}\n" for each in content.items()), "utf-8"
            )
        return entries | secrets

    def param_files(self) -> list[Path]:
        """Returns the user's files from which `write_params` may read."""
        codebases = [self.codebase, *filter(is_stageable, self.others)]
        found = [file for each in codebases for file in sorted(each.env_folder.glob(".env*"))]
        return [*found, self.codebase.source / SECRETS]

    def link_codebases(self) -> list[dict[str, Any]]:
        """Links the code in, ours with the deployed requirements. Returns the entries for firebase.json."""
        source, ours = self.codebase.source, self.folder / _OUR_FOLDER
        requirements = source / "requirements.txt"
        if not requirements.is_file():
            raise SettingsError(
                f"{requirements} is missing. `firestore-relay init .` writes a whole codebase."
            )
        for entry in source.iterdir():
            if entry.name not in ("venv", "__pycache__", SECRETS) and not entry.name.startswith(".env"):
                (ours / entry.name).symlink_to(entry.absolute())
        (ours / "venv").symlink_to(tools.functions_venv(requirements))
        entries = [{"source": ours.name, "codebase": codebase_name(self.codebase), "runtime": "python313"}]
        for other in filter(is_stageable, self.others):
            name = codebase_name(other)
            (self.folder / f"source-{name}").symlink_to(other.source.absolute())
            entries.append(other.functions | {"source": f"source-{name}", "configDir": f"params-{name}"})
        return entries

    def link_project(self) -> None:
        """Links the project's other files in, so that the paths and targets in firebase.json hold here."""
        for entry in self.codebase.root.iterdir():
            link = self.folder / entry.name
            is_written_here = entry.name == "firebase.json" or entry.suffix == ".log" or entry.name[0] == "."
            if not (is_written_here or link.exists()):
                link.symlink_to(entry.absolute())
        targets = self.codebase.firebaserc.get("targets", {}).get(self.real_project, {})
        (self.folder / ".firebaserc").write_text(json.dumps({"targets": {self.project: targets}}))

    def _params_of(self, codebase: Codebase) -> dict[str, str]:
        return codebase.read_params(self.real_project, self._alias, emulator=True)


def emulated_project(project: str | None) -> str:
    """Returns the id under which a project is emulated. Its prefix keeps the CLI away from the real one."""
    project = project or DEMO_PROJECT
    return project if project.startswith("demo-") else f"demo-{project}"


def read_secrets(codebase: Codebase) -> dict[str, str]:
    """Returns the secrets that the emulated functions get."""
    file = codebase.source / SECRETS
    return read_env_file(file) if file.is_file() else {}


def codebase_name(codebase: Codebase) -> str:
    """Returns the name by which the Firebase CLI knows a codebase."""
    return str(codebase.functions.get("codebase") or codebase.functions.get("kit") or "default")


def is_stageable(codebase: Codebase) -> bool:
    """Says whether a codebase can run here. A kit's instances and a remote source cannot."""
    return not codebase.functions.keys() & {"kit", "remoteSource"} and codebase.source.is_dir()


def loaded_functions(functions_host: str) -> dict[str, set[str]]:
    """Returns the functions of each codebase. The suite reports itself ready even if a codebase raised."""
    loaded = defaultdict(set)
    for backend in json.loads(call("GET", f"http://{functions_host}/backends"))["backends"]:
        for trigger in backend["functionTriggers"]:
            loaded[trigger["codebase"]].add(trigger["entryPoint"])
    return loaded
