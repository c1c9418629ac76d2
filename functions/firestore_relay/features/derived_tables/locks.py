"""Lets one refresh of an export run at a time, and one statement change a table at a time.

Both are kept in Firestore. With neither STATE_COLLECTION nor a backup there is no upkeep to run into.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any

import tenacity

from firestore_relay.adapters.bigquery import BigQuery, Parameters
from firestore_relay.adapters.firestore.client import Firestore
from firestore_relay.adapters.firestore.requests import Write
from firestore_relay.changelog.events import update_time
from firestore_relay.changelog.values import scalar_at
from firestore_relay.core.errors import ConflictError, NewerFormatError, RelayError, ServiceError
from firestore_relay.services.needs import WarehouseServices
from firestore_relay.settings.model import BACKUP_LEASES, Export, TableName
from firestore_relay.warehouse.merge_lease import merge_under_lease
from firestore_relay.warehouse.staging_tables import source_id

FORMAT_VERSION = 1
# The holder renews the lock four times in this time, so a killed one holds up the next for no longer.
LIFETIME = timedelta(seconds=40)
PATIENCE = timedelta(minutes=10)  # A command waits this long for the lock. Upkeep's refresh is over by then.


class BusyError(RelayError):
    """Another refresh of the export is running."""


def change_table(
    services: WarehouseServices,
    bigquery: BigQuery,
    table: TableName,
    statement: str,
    parameters: Parameters | None = None,
) -> int:
    """Runs a statement once no other on that table is running, not even one of a process that was killed."""
    settings = services.settings
    if not (leases := settings.state or settings.buffering.backup):
        return bigquery.execute(statement, parameters=parameters)
    return merge_under_lease(
        services.firestore(settings.database), leases, bigquery, table, statement, parameters
    )


@contextmanager
def refresh_lock(
    services: WarehouseServices, export: Export, patience: timedelta
) -> Iterator[Callable[[], None]]:
    """Holds the export's lock. The function that it gives raises once the lock is lost."""
    settings = services.settings
    if not (leases := settings.state or settings.buffering.backup):
        yield lambda: None
        return
    path = f"{leases}/recover/{BACKUP_LEASES}/refresh-{source_id(export, export.root)}"
    lock = _Lock(services.firestore(settings.database), path)
    tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(BusyError),
        stop=tenacity.stop_after_delay(patience),
        wait=tenacity.wait_exponential(0.2, max=5),
        reraise=True,
    )(lock.take)
    renewing = threading.Thread(target=lock.renew_until_done, daemon=True)
    renewing.start()
    try:
        yield lock.require
    finally:
        lock.done.set()
        renewing.join()
        lock.release()


class _Lock:
    def __init__(self, firestore: Firestore, path: str) -> None:
        self.done = threading.Event()
        self._firestore = firestore
        self._path = path
        self._version: Any = None
        self._renewed = 0.0

    def take(self) -> None:
        found = self._firestore.get(self._path)
        lock = found.document
        if lock is not None and scalar_at(lock, ["format_version"]) != FORMAT_VERSION:
            raise NewerFormatError(self._path)
        if lock is None or found.read_time > update_time(lock) + LIFETIME:
            self._version = None if lock is None else lock.update_time
            with suppress(ConflictError):
                self._write()
                return
        raise BusyError("Another refresh of this export is running. Try again when it has finished.")

    def renew_until_done(self) -> None:
        while not self.done.wait(LIFETIME.total_seconds() / 4):
            with suppress(ServiceError):  # `require` notices.
                self._write()

    def require(self) -> None:
        if time.monotonic() - self._renewed > LIFETIME.total_seconds():
            raise RelayError(
                "The refresh stopped, since it could not renew its lock in Firestore. Run it again."
            )

    def release(self) -> None:
        with suppress(ServiceError):  # It expires anyway.
            self._firestore.commit([Write(self._path, None, only_if_version=self._version)])

    def _write(self) -> None:
        began = time.monotonic()
        content = {"format_version": FORMAT_VERSION, "renewed": time.time()}
        self._version = self._firestore.commit(
            [Write(self._path, content, self._version is None, self._version)]
        )
        self._renewed = began
