"""Prints the CPU (ms) and memory (MiB) that credentials and TLS add to a start, and loopback spares it.

It runs on the deployed Python. It only loads what a token needs: it asks nobody for one.
"""

import importlib
import json
import os
import time
from contextlib import suppress
from pathlib import Path

from firestore_relay.adapters.endpoints import BIGQUERY, Endpoint
from firestore_relay.adapters.http import JsonHttp

_LOADED_ANYWAY = ("functions_framework._cli", "functions_framework._http.gunicorn")
_FOR_A_TOKEN = ("google.auth", "google.auth.transport.requests", "google.auth.compute_engine")


def _used():
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return time.process_time() * 1000, pages * os.sysconf("SC_PAGE_SIZE") / 2**20


if __name__ == "__main__":
    for name in _LOADED_ANYWAY:
        importlib.import_module(name)
    with suppress(ImportError):  # As an instance does, unless it is of release 0.3.0.
        from firestore_relay.core.late_imports import SELDOM_USED, run_on_first_use

        run_on_first_use(*SELDOM_USED)
    os.environ["K_SERVICE"] = "export-to-bigquery"  # Outside Cloud Run, a client also loads certifi.
    cpu, memory = _used()
    for name in _FOR_A_TOKEN:
        importlib.import_module(name)
    # Building a client for HTTPS reads the system's certificates, and opens no connection.
    client = JsonHttp(Endpoint(BIGQUERY.title, "https://127.0.0.1", google=False))
    print(json.dumps({"start": _used()[0] - cpu, "memory": _used()[1] - memory}))
