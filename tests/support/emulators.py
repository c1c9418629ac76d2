"""The emulators without functions, for tests, the soak and the benchmark."""

import json
import os
import signal
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psutil
from google.auth.credentials import AnonymousCredentials
from google.cloud import bigquery, firestore

from firestore_relay.emulator import servers
from firestore_relay.emulator.ports import HOST, is_listening, reserve_port
from tests.support.events import PROJECT

_KEPT = Path(__file__).parents[2] / ".venv/emulators.json"


def firestore_and_auth(folder):
    return servers.firestore_and_auth(folder, PROJECT)


@contextmanager
def local_bigquery(folder):
    """Gives its URL. It serves any project."""
    port = reserve_port()
    with servers.local_bigquery(folder, PROJECT, port) as process:
        process.wait_until(lambda: is_listening(port))
        yield f"http://{HOST}:{port}"


def firestore_client(project, database=None):
    """Google's ordinary client, for the emulator in FIRESTORE_EMULATOR_HOST."""
    return firestore.Client(project, AnonymousCredentials(), database)


def bigquery_client(project, url):
    return bigquery.Client(project, AnonymousCredentials(), client_options={"api_endpoint": url})


def kept():
    """Finds the emulators of `scripts/emulators`, if it runs. Parallel workers cannot share them."""
    if "PYTEST_XDIST_WORKER" in os.environ or not _KEPT.exists():
        return None
    addresses = json.loads(_KEPT.read_text())
    return addresses if psutil.pid_exists(addresses["pid"]) else None


def keep():
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        tempfile.TemporaryDirectory() as folder,
        firestore_and_auth(Path(folder)) as hosts,
        local_bigquery(Path(folder)) as url,
    ):
        _KEPT.write_text(json.dumps({"pid": os.getpid(), "firebase": hosts, "bigquery": url}))
        print(f"pytest now uses these emulators, until Ctrl-C or `kill {os.getpid()}`.", flush=True)
        try:
            signal.pause()
        except KeyboardInterrupt:
            _KEPT.unlink()


if __name__ == "__main__":
    keep()
