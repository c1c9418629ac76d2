"""Builds the clients that the export and the claims share, each when it is first used."""

from __future__ import annotations

import copy
import functools
import threading
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast

from firestore_relay.adapters import endpoints
from firestore_relay.core.budget import BUDGET, Budget
from firestore_relay.core.deadline import Deadline
from firestore_relay.settings.model import Export, Settings, require_state

if TYPE_CHECKING:
    from firestore_relay.adapters.bigquery import BigQuery
    from firestore_relay.adapters.firestore.client import Firestore
    from firestore_relay.adapters.http import JsonHttp
    from firestore_relay.adapters.tasks import TaskQueue
    from firestore_relay.services.billing import BilledBytes

Builder = TypeVar("Builder", bound=Callable[..., Any])


def once(build: Builder) -> Builder:
    """Keeps a method's result for its arguments. Concurrent first callers wait for one build."""

    @functools.wraps(build)
    def built(clients: Clients, *arguments: Hashable) -> Any:
        key = (build.__name__, *arguments)
        if key not in clients.built:
            with clients.building:
                if key not in clients.built:
                    clients.built[key] = build(clients, *arguments)
        return clients.built[key]

    return cast(Builder, built)


class Clients:
    """Holds the settings, and builds the clients of Google's services."""

    def __init__(self, settings: Settings, budget: Budget = BUDGET) -> None:
        self.settings = settings
        self.budget = budget
        self.built: dict[Hashable, Any] = {}
        self.building = threading.RLock()
        self._query_limits: tuple[int | None, Deadline] | None = None

    def bounded(self, max_bytes_billed: int | None, deadline: Deadline) -> Self:
        """Returns a copy whose queries bill at most `max_bytes_billed` and end by the deadline."""
        bounded = copy.copy(self)
        bounded.built, bounded._query_limits = dict(self.built), (max_bytes_billed, deadline)
        return bounded

    def endpoint(self, service: endpoints.Service) -> endpoints.Endpoint:
        """Returns the service's emulator, or the real one where that is allowed."""
        return endpoints.locate(service, self.settings.project, allow_real=self.settings.allow_real_services)

    @once
    def http(self, service: endpoints.Service) -> JsonHttp:
        """Returns the JSON client of a service."""
        from firestore_relay.adapters.http import JsonHttp

        return JsonHttp(self.endpoint(service))

    @once
    def firestore(self, database: str) -> Firestore:
        """Returns the client of one of the project's databases."""
        from firestore_relay.adapters.firestore.client import Firestore

        return Firestore(self.endpoint(endpoints.FIRESTORE), self.settings.project, database)

    def bigquery(self, export: Export) -> BigQuery:
        """Returns the client for an export's tables. What it writes has the changelog's encryption key."""
        return self.bigquery_in(export.table.project).encrypted_like(export.changelog, export.kms_key)

    def bigquery_in(self, project: str) -> BigQuery:
        """Returns the BigQuery client whose jobs run in this project, within the limits of `bounded`."""
        if self._query_limits:
            max_bytes_billed, deadline = self._query_limits
            return self._bigquery(project).capped(max_bytes_billed).until(deadline)
        return self._bigquery(project)

    @once
    def _bigquery(self, project: str) -> BigQuery:
        from firestore_relay.adapters.bigquery import BigQuery

        client = BigQuery.connect(self.endpoint(endpoints.BIGQUERY), project)
        return client.metered(lambda size: self.billed_bytes().add(size)) if self.settings.state else client

    def billed_bytes(self) -> BilledBytes:
        """Returns the record of what BigQuery billed for our queries."""
        from firestore_relay.services.billing import BilledBytes

        return BilledBytes(self.firestore(self.settings.database), require_state(self.settings))

    @once
    def task_queue(self, function: str) -> TaskQueue:
        """Returns the queue of the task function of this name."""
        from firestore_relay.adapters.tasks import TaskQueue

        project, region = self.settings.project, self.settings.region

        def account() -> str | None:
            from firestore_relay.adapters.iam import runtime_account

            return runtime_account(self.http(endpoints.FUNCTIONS), project, region, function)

        endpoint = self.endpoint(endpoints.TASKS)
        return TaskQueue(endpoint, project, region, function, self.budget.enqueue_request, account)
