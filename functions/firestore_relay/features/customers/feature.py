"""Registers the job for a customer's members."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from firestore_relay.services import Feature, Services

if TYPE_CHECKING:
    from firestore_relay.jobs.plan import Plan


class CustomersFeature(Feature):
    """Adds the job that `on_customer_document_changed` starts for a customer with many members."""

    def job_plans(self, services: Services) -> Iterable[Plan[Any]]:
        from firestore_relay.features.customers.plan import MembersPlan

        return [MembersPlan(services)]
