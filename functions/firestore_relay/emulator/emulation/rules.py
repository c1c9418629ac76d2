"""Gives each emulated database its security rules. firebase-tools loads none if there are several."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import urllib3

from firestore_relay.core.errors import SettingsError
from firestore_relay.settings.codebase import Codebase, section


class RulesFile(NamedTuple):
    """Holds the security rules of one database."""

    name: str
    text: str


def rules_files(codebase: Codebase, project: str) -> dict[str, RulesFile]:
    """Returns the file that firebase.json names for each database."""
    targets = codebase.firebaserc.get("targets", {}).get(project, {}).get("firestore", {})
    files: dict[str, RulesFile] = {}
    for entry in section(codebase.root, codebase.config, "firestore"):
        if "rules" not in entry:
            continue
        file = codebase.root / entry["rules"]
        if not file.is_file():
            raise SettingsError(f"firebase.json names the rules {file}, and there is no such file.")
        databases = (
            targets.get(entry["target"]) if "target" in entry else [entry.get("database", "(default)")]
        )
        if not databases:
            raise SettingsError(
                f"The rules in {file} are for the target {entry['target']}, which has no database in "
                f"{project}. Run `firebase target:apply firestore {entry['target']} DATABASE`."
            )
        files |= dict.fromkeys(databases, RulesFile(entry["rules"], file.read_text("utf-8-sig")))
    return files


def rules_paths(codebase: Codebase) -> list[Path]:
    """Returns where firebase.json says that Firestore's rules are."""
    entries = section(codebase.root, codebase.config, "firestore")
    return [codebase.root / entry["rules"] for entry in entries if "rules" in entry]


def load_rules(host: str, project: str, files: Mapping[str, RulesFile]) -> None:
    """Puts the rules into force on the emulator at `host`."""
    for database, file in files.items():
        reply = urllib3.request(
            "PUT",
            f"http://{host}/emulator/v1/projects/{project}/databases/{database}:securityRules",
            json={"rules": {"files": [{"name": file.name, "content": file.text}]}},
            timeout=60,
        )
        if reply.status != 200:
            raise SettingsError(f"The emulator refuses {file.name}. {reply.json()['error']['message']}")
