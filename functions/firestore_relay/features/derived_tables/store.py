"""Makes the current table and the typed tables follow an erasure or a redaction."""

from collections.abc import Iterator
from contextlib import suppress

from firestore_relay.adapters.bigquery import Table
from firestore_relay.erasure.stores import ErasurePass, PrunedPast
from firestore_relay.features.derived_tables.changes import erased_entry
from firestore_relay.features.derived_tables.current.target import CurrentTarget
from firestore_relay.features.derived_tables.refresh import Refresh
from firestore_relay.features.derived_tables.target import Target
from firestore_relay.features.derived_tables.typed.target import TypedTarget, former_datasets
from firestore_relay.features.derived_tables.watermark import Watermark
from firestore_relay.services.needs import WarehouseServices
from firestore_relay.settings.model import Export
from firestore_relay.settings.params import TYPED_DATASET
from firestore_relay.warehouse.provision import LayoutError


class DerivedStore:
    """Erases from an export's derived tables and redacts them, even if their param is off by now."""

    def __init__(self, services: WarehouseServices, export: Export) -> None:
        self._services = services
        self._export = export

    def erase(self, erasure: ErasurePass) -> None:
        """Deletes the documents' rows, and keeps the next refresh from bringing them back."""
        services, export = self._services, self._export
        for target, table in self._existing():
            # A pass that was killed may have deleted rows that no refresh has read yet.
            watermark = Watermark.of(table, export)
            unread = watermark and any(
                watermark.through <= cutoff for cutoff in erasure.paths.cutoffs.values()
            )
            if not erasure.dry_run and (unread or erasure.people or erasure.touched(str(export.changelog))):
                now = services.firestore(services.settings.database).now()
                services.status_store().post(erased_entry(export), at=now)
            target.erase(erasure, table)

    def outliving(self, past: PrunedPast) -> Iterator[str]:
        """Yields queries for the kept deletions, and for the rows of tables that are no longer refreshed."""
        for target, table in self._existing() if past.export.name == self._export.name else ():
            yield from target.outliving(past, table)

    def redact(self, export: Export) -> list[str]:
        """Rebuilds the tables from the redacted changelog, and names them."""
        existing = list(self._existing()) if export.name == self._export.name else []
        for target, table in existing:
            if isinstance(target, TypedTarget):
                target.forget_hidden_fields(table)
        if targets := [target for target, _ in existing]:
            Refresh(self._services, export).rebuild(targets, "the changelog was redacted")
        return [target.title for target in targets]

    def _existing(self) -> Iterator[tuple[Target, Table]]:
        services, export = self._services, self._export
        datasets = dict.fromkeys(
            filter(None, [export.get(TYPED_DATASET), *former_datasets(services, export)])
        )
        typed = (TypedTarget(services, export, dataset) for dataset in datasets)
        targets: list[Target] = [CurrentTarget(services, export), *typed]
        for target in targets:
            table = None
            with suppress(LayoutError):  # It is not ours.
                table = target.table()
            if table:
                yield target, table
