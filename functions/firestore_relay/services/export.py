"""The services of the export."""

from __future__ import annotations

import functools
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from firestore_relay.adapters import endpoints
from firestore_relay.core.deadline import Deadline
from firestore_relay.services.clients import Clients, once
from firestore_relay.settings.model import QUEUE_FUNCTION, Export

if TYPE_CHECKING:
    from firestore_relay.adapters.eventarc import Channel
    from firestore_relay.adapters.insert_all import Encoded, InsertAll
    from firestore_relay.adapters.transform import Transform
    from firestore_relay.changelog.events import Change, Event
    from firestore_relay.changelog.rows import EventRows
    from firestore_relay.core.errors import ServiceError
    from firestore_relay.export.announcer import Announcer
    from firestore_relay.export.attempt import Attempt
    from firestore_relay.export.backups import Backups
    from firestore_relay.export.enqueuer import RowEnqueuer
    from firestore_relay.export.erasures import Erasures
    from firestore_relay.export.safety_net import SafetyNet
    from firestore_relay.export.task import QueuedRows
    from firestore_relay.export.trigger import ExportTrigger
    from firestore_relay.settings.paths import CollectionPattern
    from firestore_relay.warehouse.provision import Provisioner


class ExportServices(Clients, ABC):
    """Wires the export's trigger and the handler of its queue."""

    @abstractmethod
    def features(self) -> Sequence[Provisioner]:
        """The features, whose tables a failed insert may have to create."""

    @once
    def transform(self, url: str) -> Transform:
        """The client of the user's transform function."""
        from firestore_relay.adapters.http import JsonHttp
        from firestore_relay.adapters.transform import Transform

        return Transform(
            JsonHttp(endpoints.locate_transform(url, allow_real=self.settings.allow_real_services)),
            self.budget.transform,
        )

    @once
    def backups(self) -> Backups:
        """The store of the rows whose insert failed."""
        from firestore_relay.export.backups import Backups

        return Backups(self.firestore(self.settings.database))

    @once
    def export_trigger(self, name: str) -> ExportTrigger:
        """The handler of the events of the export of this name."""
        from firestore_relay.export.intake import Intake
        from firestore_relay.export.trigger import ExportTrigger

        export = self.settings.exports[name]

        def read_document(event: Event) -> Iterable[EventRows]:
            firestore = self.firestore(export.database)
            from firestore_relay.export.without_payload import rows_from_firestore

            return rows_from_firestore(export, firestore, event)

        return ExportTrigger(
            self._attempt(export),
            self._announcer(export),
            self._enqueuer,
            read_document,
            Intake(self.budget),
            self._as_committed(export),
        )

    @once
    def queued_rows(self) -> QueuedRows:
        """The handler of the queue's tasks."""
        from firestore_relay.export.task import QueuedRows

        exports = {name: (self._attempt(e), self._announcer(e)) for name, e in self.settings.exports.items()}
        erasures = functools.partial(self._erasures, state) if (state := self.settings.state) else None
        return QueuedRows(
            exports,
            self._safety_net(),
            self.backups,
            self._enqueuer,
            lambda e: self._attempt(e, False),
            erasures,
        )

    def _as_committed(self, export: Export) -> Callable[[Change], Change]:
        if not (
            os.environ.get("FUNCTIONS_EMULATOR") == "true" and endpoints.is_emulated(endpoints.FIRESTORE)
        ):
            return lambda change: change
        from firestore_relay.export.emulated_times import EmulatedTimes

        return EmulatedTimes(functools.partial(self.firestore, export.database)).as_committed

    @once
    def _erasures(self, state: CollectionPattern) -> Erasures:
        from firestore_relay.export.erasures import Erasures

        return Erasures(self.firestore(self.settings.database), state)

    @once
    def _attempt(self, export: Export, heals: bool = True) -> Attempt:
        from firestore_relay.export.attempt import Attempt
        from firestore_relay.export.group_commit import GroupCommit
        from firestore_relay.export.heal import Healer

        # Clients are built inside the attempt, so that a row is backed up if building one fails.
        def send(units: Sequence[Encoded], timeout: float) -> list[ServiceError | None]:
            return self._insert_all(export).send(units, min(timeout, self.budget.insert_request))

        def heal(deadline: Deadline) -> list[str]:
            if not heals:
                return []
            with self.building:  # Two threads that import Google's packages at once can deadlock.
                from firestore_relay.warehouse.provision import provision

                features = self.features()

            return provision(
                self.bigquery(export.table.project).within(deadline), export, features, only_missing=True
            )

        transform = functools.partial(self.transform, export.transform_url or "")
        return Attempt(
            export, GroupCommit(send), Healer(heal), transform, self._safety_net, self.budget.insert
        )

    @once
    def _insert_all(self, export: Export) -> InsertAll:
        from firestore_relay.adapters.insert_all import InsertAll

        return InsertAll(self.http(endpoints.BIGQUERY), export.changelog)

    @once
    def _safety_net(self) -> SafetyNet:
        from firestore_relay.export.safety_net import SafetyNet

        return SafetyNet(self.settings.buffering, self.backups)

    @once
    def _enqueuer(self) -> RowEnqueuer:
        from firestore_relay.export.enqueuer import RowEnqueuer

        return RowEnqueuer(
            self.task_queue(QUEUE_FUNCTION), self.settings.buffering, budget=self.budget.enqueue
        )

    def _announcer(self, export: Export) -> Announcer:
        from firestore_relay.export.announcer import Announcer

        return Announcer(export, functools.partial(self._channel, export.channel or ""))

    @once
    def _channel(self, name: str) -> Channel:
        from firestore_relay.adapters.eventarc import Channel

        return Channel(
            self.http(endpoints.EVENTARC),
            name,
            emulated=endpoints.is_emulated(endpoints.EVENTARC),
            timeout=self.budget.publish,
        )
