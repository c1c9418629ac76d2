"""Finds the control server that runs beside a plain `firebase emulators:start`."""

import os
from typing import Any

import orjson
import urllib3

from firestore_relay.adapters import endpoints

HUB_VARIABLE = "FIREBASE_EMULATOR_HUB"


def is_in_plain_emulators() -> bool:
    """Says whether the Firebase CLI's emulators started this process, and nothing has named a BigQuery."""
    return (
        HUB_VARIABLE in os.environ
        and endpoints.is_emulated(endpoints.FIRESTORE)
        and not endpoints.is_emulated(endpoints.BIGQUERY)
    )


def emulated_environment(port: int, timeout: float, params: dict[str, str] | None = None) -> Any:
    """Returns the variables and params of this process's emulators, or None if no server of theirs answers.

    Without `params`, the answer waits for local BigQuery to start. With them, they replace the server's.
    """
    method, path = ("GET", "description") if params is None else ("PUT", "params")
    try:
        reply = urllib3.request(
            method,
            f"http://127.0.0.1:{port}/__{path}",
            json=params,
            # The server of another project's emulators refuses this.
            headers={"X-Emulator-Hub": os.environ[HUB_VARIABLE], "Connection": "close"},
            timeout=timeout,
            retries=False,
        )
        return orjson.loads(reply.data)["environment"] if reply.status == 200 else None
    except (urllib3.exceptions.HTTPError, ValueError, KeyError):
        return None
