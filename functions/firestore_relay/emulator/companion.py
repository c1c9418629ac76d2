"""Runs the control server and upkeep's clock beside a plain `firebase emulators:start`, and ends with it.

runtime/emulated.py starts this process in the codebase's folder, with the environment of the functions and
the descriptor of a listening socket.
"""

import json
import os
import signal
import socket
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import urlsplit

from firestore_relay.adapters.emulator_control import HUB_VARIABLE
from firestore_relay.core.errors import RelayError
from firestore_relay.emulator import loopback
from firestore_relay.emulator.emulation.control import Control, control_variables
from firestore_relay.emulator.emulation.debug_log import LoggedSuite, open_debug_log
from firestore_relay.emulator.emulation.stage import codebase_name, loaded_functions, read_secrets
from firestore_relay.emulator.emulation.tables import LocalBigQuery
from firestore_relay.emulator.ports import HOST
from firestore_relay.runtime.emulated import params_in
from firestore_relay.settings.codebase import Codebase, require_codebase

_POLL_SECONDS = 0.1


def accompany(listener: socket.socket) -> None:
    """Serves until the Functions emulator stops, which is the first thing that the CLI ends."""
    codebase, hub = require_codebase(Path.cwd()), f"http://{os.environ[HUB_VARIABLE]}"
    hosts = _hosts(hub, listener.getsockname()[1])
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="firestore-relay-")))
        log = open_debug_log(json.loads(loopback.call("GET", hub))["pid"])
        bigquery = LocalBigQuery(stack, folder, hosts["GCLOUD_PROJECT"])
        suite = LoggedSuite(log, hosts["CLOUD_TASKS_EMULATOR_HOST"])
        control = Control(hosts, params_in(os.environ) | read_secrets(codebase), suite, bigquery)
        control.log = Path(log.name) if log else None
        stack.enter_context(loopback.serve(control, listener))
        threading.Thread(target=_start_up, args=(codebase, control, bigquery), daemon=True).start()
        while _is_listening(hosts["FUNCTIONS_EMULATOR_HOST"]):
            time.sleep(_POLL_SECONDS)


def _hosts(hub: str, port: int) -> dict[str, str]:
    functions = json.loads(loopback.call("GET", f"{hub}/emulators"))["functions"]
    host = {"0.0.0.0": HOST, "::": "[::1]", "::1": "[::1]"}.get(functions["host"], functions["host"])
    given = {name: value for name, value in os.environ.items() if name.endswith("_EMULATOR_HOST")}
    return {
        **given,
        **control_variables(os.environ["GCLOUD_PROJECT"], port),
        "FUNCTIONS_EMULATOR_HOST": f"{host}:{functions['port']}",
        HUB_VARIABLE: os.environ[HUB_VARIABLE],
    }


def _start_up(codebase: Codebase, control: Control, bigquery: LocalBigQuery) -> None:
    """Starts BigQuery, waits for our functions to load, and then keeps the clock going."""
    with suppress(RelayError):  # Each request for BigQuery tries again, and reports the failure.
        if control.settings.exports:
            bigquery.wait_until_ready()
    while not loaded_functions(control.hosts["FUNCTIONS_EMULATOR_HOST"])[codebase_name(codebase)]:
        time.sleep(_POLL_SECONDS)
    with control.opened():
        threading.Event().wait()


def _is_listening(host: str) -> bool:
    url = urlsplit(f"//{host}")
    try:
        socket.create_connection((url.hostname, url.port or 80), timeout=5).close()
    except ConnectionRefusedError:
        return False
    except OSError:  # The emulator is too busy to answer.
        pass
    return True


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    accompany(socket.socket(fileno=int(sys.argv[1])))
