"""Starts Google's Emulator Suite and local BigQuery, on loopback only."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from firestore_relay.emulator import tools
from firestore_relay.emulator.ports import HOST, reserve_port, reserve_ports
from firestore_relay.emulator.processes import Process, background

# The ports that the suite listens on, with firebase-tools' defaults.
SUITE_PORTS = {
    "auth": 9099,
    "firestore": 8080,
    "functions": 5001,
    "tasks": 9499,
    "eventarc": 9299,
    "hub": 4400,
    "logging": 4500,
}


@contextmanager
def local_bigquery(folder: Path, project: str, port: int) -> Iterator[Process]:
    """Starts local BigQuery without waiting. It is ready once its port listens."""
    home = tools.local_bigquery()
    options = {
        "HOME": home,
        "BIGQUERY_HOST": HOST,
        "BIGQUERY_PORT": port,
        "DEFAULT_PROJECT_ID": project,
        "DATA_DIR": folder / "bigquery",
    }
    with background(
        "Local BigQuery",
        [home / "bin" / "python", "-P", Path(__file__).with_name("bigquery_server.py")],
        log=folder / "bigquery.log",
        env={name: str(value) for name, value in options.items()},
    ) as process:
        yield process


@contextmanager
def emulator_suite(
    folder: Path,
    project: str,
    ports: Mapping[str, int],
    config: Mapping[str, Any] = {},
    env: Mapping[str, str] = {},
    preload: Path | None = None,
    java_options: str = "",
) -> Iterator[Process]:
    """Runs the emulators in `ports` in `folder`. Functions run if `config`, its firebase.json, lists any.

    `preload` is a script that Node runs before firebase-tools.
    """
    emulators: dict[str, Any] = {name: {"host": HOST, "port": port} for name, port in ports.items()}
    emulators["firestore"]["websocketPort"] = reserve_port()
    emulators |= {"ui": {**emulators.get("ui", {}), "enabled": "ui" in ports}, "singleProjectMode": False}
    (folder / "firebase.json").write_text(json.dumps({**config, "emulators": emulators}))

    others = (name for name in ports if name not in (*SUITE_PORTS, "ui"))
    only = ",".join(["auth", "firestore", *config.keys() & {"functions"}, *others])
    node = [tools.node_bin() / "node", *(["--require", preload] if preload else [])]
    firebase = [*node, tools.firebase_tools() / "lib/bin/firebase.js"]
    # Left alone, Java takes ever more memory for short-lived objects. Later options win over this one.
    java = {"JAVA_TOOL_OPTIONS": f"-Xmn64m {os.environ.get('JAVA_TOOL_OPTIONS', '')} {java_options}"}
    with background(
        "The Emulator Suite",
        [*firebase, "emulators:start", "--only", only, "--project", project],
        log=folder / "emulators.log",
        env={**firebase_env(folder), **tools.firestore_emulator_env(), **java, **env},
    ) as suite:
        suite.wait_until(lambda: "All emulators ready" in suite.output())
        yield suite


@contextmanager
def firestore_and_auth(folder: Path, project: str) -> Iterator[dict[str, str]]:
    """Runs Firestore and Auth on free ports, for any demo- project, and yields their variables."""
    ports = reserve_ports(SUITE_PORTS)
    # Firestore would log a stack trace for each request that the rules refuse, which nobody reads here.
    with emulator_suite(folder, project, ports, java_options=f"-Djava.util.logging.config.file={os.devnull}"):
        yield {
            "FIRESTORE_EMULATOR_HOST": f"{HOST}:{ports['firestore']}",
            "FIREBASE_AUTH_EMULATOR_HOST": f"{HOST}:{ports['auth']}",
        }


def firebase_env(folder: Path) -> dict[str, str]:
    """Returns variables under which firebase-tools asks nothing, uses no login and stays in `folder`."""
    return {
        "PATH": os.pathsep.join([str(tools.java_bin()), str(tools.node_bin()), os.environ["PATH"]]),
        "TMPDIR": str(folder),
        "XDG_CONFIG_HOME": str(folder),
        "CI": "true",
        "NO_UPDATE_NOTIFIER": "1",
        "FORCE_COLOR": "0",
        "NODE_COMPILE_CACHE": str(tools.cache_dir() / "node-bytecode"),  # Loading takes 1.6 s, not 2.7.
        "FUNCTIONS_DISCOVERY_TIMEOUT": "60",
        # Otherwise each concurrent task starts a Python process of its own.
        "FUNCTIONS_EMULATOR_PARALLEL": "2",
    }
