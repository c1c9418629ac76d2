"""Runs local BigQuery for one emulation, and provisions, queries and empties its tables."""

import threading
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any

from google.api_core.exceptions import GoogleAPICallError
from google.auth.credentials import AnonymousCredentials
from google.cloud import bigquery

from firestore_relay.adapters.bigquery import BigQuery
from firestore_relay.adapters.endpoints import Endpoint
from firestore_relay.core.errors import RelayError, SettingsError
from firestore_relay.emulator import servers
from firestore_relay.emulator.ports import HOST, is_listening, reserve_port
from firestore_relay.emulator.processes import Process
from firestore_relay.features.derived_tables.typed.dataset import OWNER_LABEL
from firestore_relay.registry import FEATURES
from firestore_relay.settings.model import Settings
from firestore_relay.settings.params import TYPED_DATASET
from firestore_relay.warehouse.provision import provision
from firestore_relay.warehouse.sqltext import identifier


class LocalBigQuery:
    """Starts local BigQuery when it is first needed, and ends it with `stack`."""

    def __init__(self, stack: ExitStack, folder: Path, project: str) -> None:
        self._stack = stack.enter_context(ExitStack())
        self._folder, self._project, self._port = folder, project, reserve_port()
        self._starting = threading.Lock()
        self._process: Process | None = None
        self._is_ready = False
        self._provisioned: Settings | None = None
        self.url = f"http://{HOST}:{self._port}"

    def start(self) -> Process:
        """Installs and starts the server unless that is done, and returns without waiting for it."""
        with self._starting:
            if not self._process:
                server = servers.local_bigquery(self._folder, self._project, self._port)
                self._process = self._stack.enter_context(server)
            return self._process

    def wait_until_ready(self) -> None:
        """Starts the server if need be, and returns once it takes requests."""
        if not self._is_ready:
            self.start().wait_until(lambda: is_listening(self._port))
            self._is_ready = True

    def provision(self, settings: Settings) -> None:
        """Makes the tables and views of these settings, once, so that a test can query them at any time."""
        if settings is self._provisioned:
            return
        for export in settings.exports.values():
            self.wait_until_ready()
            endpoint = Endpoint("Local BigQuery", self.url, google=False)
            provision(BigQuery.connect(endpoint, export.table.project), export, FEATURES)
        self._provisioned = settings

    def query(self, sql: str) -> list[dict[str, Any]]:
        """Returns the rows of a query."""
        try:
            return [dict(row) for row in self._client.query_and_wait(sql)]
        except GoogleAPICallError as error:
            refusal = SettingsError if 400 <= (error.code or 500) < 500 else RelayError
            raise refusal(error.errors[0]["message"] if error.errors else error.message) from None

    def empty(self, settings: Settings) -> None:
        """Removes all rows from the exports' datasets, and drops the typed tables."""
        exports = settings.exports.values()
        for dataset in {f"{export.table.project}.{export.table.dataset}" for export in exports}:
            for table in self._client.list_tables(dataset):
                if table.table_type == "TABLE":
                    self.query(f"TRUNCATE TABLE {identifier(table.reference)}")
        for export in exports:
            if typed := export.get(TYPED_DATASET):  # Their columns come from the documents, so they go too.
                for table in self._client.list_tables(f"{export.table.project}.{typed}"):
                    if OWNER_LABEL in self._client.get_table(table).labels:
                        self._client.delete_table(table)

    @cached_property
    def _client(self) -> bigquery.Client:
        self.wait_until_ready()
        return bigquery.Client(
            self._project, AnonymousCredentials(), client_options={"api_endpoint": self.url}
        )
