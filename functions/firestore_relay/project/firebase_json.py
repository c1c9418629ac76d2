"""Adds our codebase, its hook and the emulators that it needs to a project's firebase.json."""

import json
from pathlib import Path
from typing import Any

from firestore_relay.core.errors import SettingsError
from firestore_relay.project.json_text import JsonPath, JsonText
from firestore_relay.settings.codebase import CODEBASE, Codebase

# Users commit this line, so the path must stay as it is.
HOOK = 'python3 "$RESOURCE_DIR/firestore_relay/prepare"'
# The CLI passes the params on by itself, so no .env file needs uploading.
_IGNORED = (
    *("venv", ".*", "__pycache__", "*.log", "*.local"),
    *(f"**/firestore_relay/{folder}" for folder in ("doctor", "emulator", "project", "prepare")),
)
_EMULATORS = {
    "auth": {"host": "127.0.0.1", "port": 9099},
    "firestore": {"host": "127.0.0.1", "port": 8080},
    "functions": {"host": "127.0.0.1", "port": 5001},
}


def new_config(source: str) -> dict[str, Any]:
    """Returns a new project's firebase.json. It names no rules, since a deploy would replace the user's."""
    return {"functions": [_entry(source)], "emulators": {**_EMULATORS, "ui": {"enabled": False}}}


def with_codebase(file: Path, source: str) -> bytes:
    """Returns the content of an existing firebase.json with our codebase added."""
    config = JsonText(file.read_bytes().decode())
    if isinstance(imported := config.get("functions"), str):
        raise SettingsError(
            f'{file} takes "functions" from the file {imported}. Put its content in place of that name first.'
        )
    config.append(("functions",), _entry(source))
    _add_emulators(config)
    return config.text.encode()


def brought_up_to_date(codebase: Codebase) -> bytes:
    """Returns the project's firebase.json with whatever this release needs there and it lacks."""
    config = JsonText((codebase.root / "firebase.json").read_bytes().decode())
    listed = config.get("functions")
    if isinstance(listed, str):
        raise SettingsError(
            f'firebase.json takes "functions" from the file {listed}. Give our codebase there the entry '
            f'"predeploy": {json.dumps([HOOK])}.'
        )
    entry: JsonPath = ("functions",)
    if isinstance(listed, list):
        entry = ("functions", listed.index(codebase.functions))
    for pattern in _IGNORED:
        # A user who has a list may have chosen to upload such files as logs, and never our local tools.
        is_wanted = "firestore_relay" in pattern or "ignore" not in codebase.functions
        if is_wanted and pattern not in codebase.functions.get("ignore", ()):
            config.append((*entry, "ignore"), pattern)
    if not has_hook(codebase):
        config.append((*entry, "predeploy"), HOOK)  # Ours runs last, and sees what the others generate.
    _add_emulators(config)
    return config.text.encode()


def has_hook(codebase: Codebase) -> bool:
    """Says whether a deploy runs `prepare`, however the user has spelt that command."""
    hooks = str(codebase.functions.get("predeploy", ""))
    return "firestore_relay/prepare" in hooks or "firestore-relay prepare" in hooks


def _entry(source: str) -> dict[str, Any]:
    return {
        "source": source,
        "codebase": CODEBASE,
        "runtime": "python313",
        "ignore": list(_IGNORED),
        "predeploy": [HOOK],
    }


def _add_emulators(config: JsonText) -> None:
    """Adds the emulators that the CLI would not start, since no key here or at the top names them."""
    if isinstance(config.get("emulators"), str):  # They are listed in a file of that name.
        return
    for name, address in _EMULATORS.items():
        if config.get(name) is None and config.get("emulators", name) is None:
            config.put(("emulators", name), address)
