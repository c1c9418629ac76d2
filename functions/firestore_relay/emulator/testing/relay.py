"""Implements the fixture `relay`: it finds or starts the emulators, and calls their control server."""

import json
import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

from google.auth.credentials import AnonymousCredentials
from google.cloud import bigquery, firestore

from firestore_relay.adapters.emulator_control import (
    HUB_VARIABLE,
    emulated_environment,
    is_in_plain_emulators,
)
from firestore_relay.core.errors import RelayError
from firestore_relay.emulator.emulate import any_ports, client_variables, emulate
from firestore_relay.emulator.emulation.control import SETTLE_SECONDS, VARIABLE
from firestore_relay.emulator.emulation.stage import emulated_project
from firestore_relay.emulator.loopback import call
from firestore_relay.emulator.processes import OFFLINE
from firestore_relay.registry import FEATURES
from firestore_relay.settings.codebase import require_codebase
from firestore_relay.settings.load import load_settings

_LONGEST_REQUEST_SECONDS = 3600


@contextmanager
def redirected(root: Path, project: str | None) -> Iterator[Mapping[str, int]]:
    """Points Google's clients at ports on which the emulators are yet to start, and yields the ports."""
    codebase = require_codebase(root)
    ports, emulated = any_ports(codebase), emulated_project(codebase.resolve_project(project)[0])
    variables = client_variables(emulated, ports)
    del variables[HUB_VARIABLE], variables[VARIABLE]  # These would say that emulators are running.
    with mock.patch.dict(os.environ, variables | OFFLINE):
        yield ports


def plain_emulators(root: Path) -> dict[str, str]:
    """Returns the variables of the `firebase emulators:exec` around this process, if it has BigQuery."""
    if not is_in_plain_emulators():
        return {}
    return dict(emulated_environment(require_codebase(root).bigquery_port, _LONGEST_REQUEST_SECONDS) or {})


@contextmanager
def running(root: Path, project: str | None, ports: Mapping[str, int] | None) -> Iterator["Emulators"]:
    """Joins the emulators that the environment names, or starts some, and points Google's clients at them."""
    with ExitStack() as stack:
        host = os.environ.get(VARIABLE) or plain_emulators(root).get(VARIABLE)
        if not host:
            codebase = require_codebase(root)
            emulation = stack.enter_context(
                emulate(codebase, project, ports=ports or any_ports(codebase), clock=False)
            )
            host = emulation.hosts[VARIABLE]
            for warning in emulation.warnings:
                warnings.warn(warning, stacklevel=1)
        description = json.loads(
            call("GET", f"http://{host}/__description", timeout=_LONGEST_REQUEST_SECONDS)
        )
        stack.enter_context(mock.patch.dict(os.environ, description["environment"]))
        yield Emulators(description["environment"], description["log"])


class Emulators:
    """Lets a test wait for the emulators, reset them and read their results."""

    def __init__(self, environment: Mapping[str, str], log: str | None) -> None:
        self._hosts, self._log = environment, log
        settings = load_settings(environment, FEATURES)
        self.project = settings.project
        self.firestore = firestore.Client(self.project, AnonymousCredentials(), settings.database)
        options = {"api_endpoint": environment["BIGQUERY_EMULATOR_HOST"]}
        self._bigquery = bigquery.Client(self.project, AnonymousCredentials(), client_options=options)
        self.settle()  # The first such request provisions the tables.

    def settle(self, timeout: float = SETTLE_SECONDS) -> None:
        """Returns when every pending event and task is done, and those that they caused."""
        self._post(f"settle?timeout={timeout:f}")

    def reset(self) -> None:
        """Removes all documents, users, rows, typed tables and injected faults."""
        self._post("reset")

    def query(self, sql: str) -> list[dict[str, Any]]:
        """Returns the rows of a query on local BigQuery."""
        return [dict(row) for row in self._bigquery.query_and_wait(sql)]

    def claims(self, uid: str) -> dict[str, Any]:
        """Returns all of the user's custom claims."""
        api = f"http://{self._hosts['FIREBASE_AUTH_EMULATOR_HOST']}/identitytoolkit.googleapis.com/v1"
        reply = call("POST", f"{api}/projects/{self.project}/accounts:lookup", {"localId": [uid]})
        users = json.loads(reply).get("users")
        if not users:
            raise RelayError(f"The Auth emulator has no user {uid}.")
        return dict(json.loads(users[0].get("customAttributes") or "{}"))

    def upkeep(self) -> None:
        """Settles, runs the scheduled function with a refresh, and waits for the jobs that it starts."""
        self._post("upkeep")

    def log(self) -> str:
        """Returns what the emulators and the functions have printed."""
        return Path(self._log).read_text("utf-8", errors="replace") if self._log else ""

    def _post(self, endpoint: str) -> None:
        call("POST", f"http://{self._hosts[VARIABLE]}/__{endpoint}", timeout=_LONGEST_REQUEST_SECONDS)
