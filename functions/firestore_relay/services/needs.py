"""Names what each kind of operation needs. `Services` has all of it, and a test can hand in less."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:  # Importing the Admin SDK for Auth would slow down every command that needs none.
    from firestore_relay.adapters.auth import Auth
    from firestore_relay.adapters.bigquery import BigQuery
    from firestore_relay.adapters.firestore.client import Firestore
    from firestore_relay.adapters.transform import Transform
    from firestore_relay.claims.directory import Directory
    from firestore_relay.claims.retry import Retry
    from firestore_relay.claims.signals import Signals
    from firestore_relay.claims.sync import ClaimsSync
    from firestore_relay.export.backups import Backups
    from firestore_relay.jobs.status_store import StatusStore
    from firestore_relay.settings.model import Export, Settings
    from firestore_relay.warehouse.provision import Provisioner


class HasWarehouse(Protocol):
    """Gives what it takes to create and query tables."""

    def bigquery(self, export: Export) -> BigQuery: ...

    def features(self) -> Sequence[Provisioner]: ...


class HasTransform(Protocol):
    """Gives the client of the user's transform."""

    def transform(self, url: str) -> Transform: ...


class HasDocuments(Protocol):
    """Gives Firestore and the status document."""

    @property
    def settings(self) -> Settings: ...

    def firestore(self, database: str) -> Firestore: ...

    def status_store(self) -> StatusStore: ...


class HasBackups(HasDocuments, Protocol):
    """Gives the backups, to read and delete."""

    def backups(self) -> Backups: ...


class WarehouseServices(HasDocuments, HasWarehouse, Protocol):
    """Serves work inside BigQuery that keeps its state in Firestore."""


class ImportServices(WarehouseServices, HasTransform, Protocol):
    """Serves the work that turns documents into rows."""


class RecoveryServices(ImportServices, HasBackups, Protocol):
    """Serves the work that turns backups into rows."""


class AuditServices(HasDocuments, Protocol):
    """Serves the work that compares and corrects claims."""

    def auth(self) -> Auth: ...

    def auth_retry(self) -> Retry: ...

    def claims_sync(self) -> ClaimsSync: ...

    def directory(self) -> Directory: ...

    def signals(self) -> Signals | None: ...
