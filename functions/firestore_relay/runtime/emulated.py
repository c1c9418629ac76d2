"""Makes the functions work under the Firebase CLI's own `emulators:start` and `emulators:exec`.

The CLI has no BigQuery emulator and runs no hook. But it loads main.py to discover the functions, and that
starts the companion process in emulator/companion.py. Each function then sends its rows there.
"""

import importlib.util
import os
import signal
import socket
import stat
import subprocess
import sys
import threading
from collections.abc import Mapping
from pathlib import Path

from firestore_relay.adapters.emulator_control import (
    HUB_VARIABLE,
    emulated_environment,
    is_in_plain_emulators,
)
from firestore_relay.core.errors import SettingsError
from firestore_relay.settings.codebase import find_codebase
from firestore_relay.settings.model import Settings

# The CLI gives discovery 10 s, and a function 30 s to start.
_DISCOVERY_PATIENCE, _START_PATIENCE = 5, 20
# A venv that was made by hand from requirements.txt lacks these.
_NEEDED_BY_COMPANION = ("filelock", "platformdirs", "psutil", "uv")


def join_emulators(settings: Settings, *, serving: bool) -> None:
    """Starts the companion during discovery, and points a function that is `serving` at it."""
    if HUB_VARIABLE not in os.environ or sys.platform == "win32":
        return
    if serving:
        _end_with_the_cli()
    codebase = find_codebase(Path.cwd())
    if not (codebase and is_in_plain_emulators()) or settings.allow_real_services:
        return
    port = codebase.bigquery_port
    if not all(map(importlib.util.find_spec, _NEEDED_BY_COMPANION)):
        print("firestore-relay: warning: To get local BigQuery, run `firestore-relay prepare`.", flush=True)
    elif serving:
        # This waits for BigQuery to start. If the first insert did, it would time out and go to the queue.
        emulated_environment(port, _START_PATIENCE)
        os.environ["BIGQUERY_EMULATOR_HOST"] = f"http://127.0.0.1:{port}"
    else:
        _start_companion(port, codebase.root / "firestore-relay-debug.log")


def params_in(environment: Mapping[str, str]) -> dict[str, str]:
    """Returns the variables that are params, with or without an export's prefix."""
    from firestore_relay.registry import PARAMS

    names = {param.name for param in PARAMS}
    return {key: value for key, value in environment.items() if key.rpartition("__")[2] in names}


def _start_companion(port: int, log: Path) -> None:
    """Binds the port here and hands it over, so that no request can come before the companion listens."""
    try:
        listener = socket.create_server(("127.0.0.1", port), backlog=512)
    except OSError:
        # The CLI discovers the functions again after each edit of the code.
        if emulated_environment(port, _DISCOVERY_PATIENCE, params_in(os.environ)) is None:
            raise SettingsError(
                f"Port {port} (bigquery) is taken. Stop what is using it, or set emulators.bigquery.port in "
                "firebase.json."
            ) from None
        return
    with listener, log.open("wb") as output:
        subprocess.Popen(
            [sys.executable, "-m", "firestore_relay.emulator.companion", str(listener.fileno())],
            pass_fds=[listener.fileno()],
            # The CLI closes discovery's pipes, and may kill its process group.
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    print(
        f"firestore-relay: Local BigQuery and the test endpoints are at http://127.0.0.1:{port}", flush=True
    )


def _end_with_the_cli() -> None:
    """Ends this function's server when stdin closes. The CLI itself kills only the shell in between."""

    def watch() -> None:
        while os.read(0, 1024):
            pass
        os.kill(os.getpid(), signal.SIGINT)

    if stat.S_ISSOCK(os.fstat(0).st_mode):  # Node's pipes to a child are sockets.
        threading.Thread(target=watch, daemon=True).start()
