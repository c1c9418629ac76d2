"""Builds the services of the export."""

from __future__ import annotations

import functools
import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING

from firestore_relay.adapters import endpoints
from firestore_relay.core.deadline import Deadline
from firestore_relay.services.clients import Clients, once
from firestore_relay.settings.model import QUEUE_FUNCTION, Export

if TYPE_CHECKING:
    from firestore_relay.adapters.eventarc import Channel
    from firestore_relay.adapters.insert_all import Encoded, InsertAll
    from firestore_relay.adapters.transform import Transform
    from firestore_relay.core.errors import ServiceError
    from firestore_relay.erasure.records import Erasures
    from firestore_relay.export.attempt import Attempt
    from firestore_relay.export.backups import Backups
    from firestore_relay.export.emulated_events import EmulatedEvents
    from firestore_relay.export.enqueuer import RowEnqueuer
    from firestore_relay.export.failures import FailureHandler
    from firestore_relay.export.publisher import EventPublisher
    from firestore_relay.export.task import QueuedRows
    from firestore_relay.export.trigger import ExportTrigger
    from firestore_relay.settings.paths import CollectionPattern
    from firestore_relay.warehouse.provision import Provisioner


class ExportServices(Clients, ABC):
    """Wires the export's trigger and the handler of its queue."""

    @abstractmethod
    def features(self) -> Sequence[Provisioner]:
        """Returns the features, whose tables a failed insert may have to create."""

    @once
    def transform(self, url: str) -> Transform:
        """Returns the client of the user's transform function."""
        from firestore_relay.adapters.http import JsonHttp
        from firestore_relay.adapters.transform import Transform

        return Transform(
            JsonHttp(endpoints.locate_transform(url, allow_real=self.settings.allow_real_services)),
            self.budget.transform,
        )

    @once
    def backups(self) -> Backups:
        """Returns the store of the rows whose insert failed."""
        from firestore_relay.export.backups import Backups

        return Backups(self.firestore(self.settings.database))

    @once
    def export_trigger(self, name: str) -> ExportTrigger:
        """Returns the handler of the named export's events."""
        from firestore_relay.export.admission import RowAdmission
        from firestore_relay.export.trigger import ExportTrigger

        export = self.settings.exports[name]

        return ExportTrigger(
            self._attempt(export),
            self._publisher(export),
            self._enqueuer,
            functools.partial(self.firestore, export.database),
            RowAdmission(self.budget),
            self._emulated_events(export),
        )

    @once
    def queued_rows(self) -> QueuedRows:
        """Returns the handler of the queue's tasks."""
        from firestore_relay.export.task import QueuedRows

        exports = {name: (self._attempt(e), self._publisher(e)) for name, e in self.settings.exports.items()}
        erasures = functools.partial(self._erasures, state) if (state := self.settings.state) else None
        return QueuedRows(
            exports,
            self._failure_handler(),
            self.backups,
            self._enqueuer,
            lambda e: self._attempt(e, False),
            erasures,
        )

    def _emulated_events(self, export: Export) -> EmulatedEvents | None:
        if not (
            os.environ.get("FUNCTIONS_EMULATOR") == "true" and endpoints.is_emulated(endpoints.FIRESTORE)
        ):
            return None
        from firestore_relay.export.emulated_events import EmulatedEvents

        return EmulatedEvents(functools.partial(self.firestore, export.database))

    @once
    def _erasures(self, state: CollectionPattern) -> Erasures:
        from firestore_relay.erasure.records import Erasures

        return Erasures(self.firestore(self.settings.database), state)

    @once
    def _attempt(self, export: Export, provisions: bool = True) -> Attempt:
        from firestore_relay.export.attempt import Attempt
        from firestore_relay.export.group_commit import GroupCommit
        from firestore_relay.export.provisioner import OnDemandProvisioner

        # Clients are built inside the attempt, so that a row is backed up if building one fails.
        def send(units: Sequence[Encoded], timeout: float) -> list[ServiceError | None]:
            return self._insert_all(export).send(units, min(timeout, self.budget.insert_request))

        def create_missing(deadline: Deadline) -> list[str]:
            if not provisions:
                return []
            with self.building:  # Two threads that import Google's packages at once can deadlock.
                from firestore_relay.warehouse.provision import provision

                features = self.features()

            return provision(self.bigquery(export).within(deadline), export, features, only_missing=True)

        transform = functools.partial(self.transform, export.transform_url or "")
        return Attempt(
            export,
            GroupCommit(send),
            OnDemandProvisioner(create_missing),
            transform,
            self._failure_handler,
            self.budget.insert,
        )

    @once
    def _insert_all(self, export: Export) -> InsertAll:
        from firestore_relay.adapters.insert_all import InsertAll

        return InsertAll(self.http(endpoints.BIGQUERY), export.changelog)

    @once
    def _failure_handler(self) -> FailureHandler:
        from firestore_relay.export.failures import FailureHandler

        return FailureHandler(self.settings.buffering, self.backups)

    @once
    def _enqueuer(self) -> RowEnqueuer:
        from firestore_relay.export.enqueuer import RowEnqueuer

        return RowEnqueuer(self.task_queue(QUEUE_FUNCTION), self.settings.buffering, self.budget.enqueue)

    def _publisher(self, export: Export) -> EventPublisher:
        from firestore_relay.export.publisher import EventPublisher

        return EventPublisher(export, functools.partial(self._channel, export.channel or ""))

    @once
    def _channel(self, name: str) -> Channel:
        from firestore_relay.adapters.eventarc import Channel

        return Channel(
            self.http(endpoints.EVENTARC),
            name,
            emulated=endpoints.is_emulated(endpoints.EVENTARC),
            timeout=self.budget.publish,
        )
