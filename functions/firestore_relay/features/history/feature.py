"""Declares the history view and its param."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from firestore_relay.services import Feature
from firestore_relay.settings.exports import require_event_time
from firestore_relay.settings.model import Export, Settings
from firestore_relay.settings.params.definition import Param, Section
from firestore_relay.settings.values import switch

if TYPE_CHECKING:
    from firestore_relay.adapters.bigquery import BigQuery, Table
    from firestore_relay.warehouse.provision import ProvisionStep

HISTORY_VIEW = Param(
    "HISTORY_VIEW",
    switch,
    "false",
    "Adds the view TABLE_ID_history, with each version of each document once, and valid_from and valid_to.",
    section=Section.WAREHOUSE,
)


class HistoryFeature(Feature):
    """Provisions the view TABLE_ID_history."""

    params = (HISTORY_VIEW,)

    def check_params(self, settings: Settings) -> None:
        for export in settings.exports.values():
            require_event_time(export, HISTORY_VIEW)

    def provisioning(
        self, bigquery: BigQuery, export: Export, changelog: Table | None, *, only_missing: bool
    ) -> Iterable[ProvisionStep]:
        from firestore_relay.features.history.view import history_view
        from firestore_relay.warehouse.provision import view_steps

        if export.get(HISTORY_VIEW):
            view = history_view(export, changelog)
            yield from view_steps(bigquery, view, changelog, only_missing=only_missing)
