"""The typed tables' part in a refresh, in `verify` and in an erasure."""

from collections.abc import Callable, Mapping

from firestore_relay.adapters.bigquery import Table
from firestore_relay.features.derived_tables.changes import ChangelogReader
from firestore_relay.features.derived_tables.target import Refreshed, RefreshRequest
from firestore_relay.features.derived_tables.typed.check import count_differences
from firestore_relay.features.derived_tables.typed.dataset import TypedDataset
from firestore_relay.features.derived_tables.typed.erasing import TypedEraser
from firestore_relay.features.derived_tables.typed.refresh import TypedRefresh
from firestore_relay.services.hooks import ErasurePass
from firestore_relay.services.needs import Querying
from firestore_relay.settings.model import Export


def former_datasets(services: Querying, export: Export) -> list[str]:
    """Returns every typed dataset that the export has had. Erasure must reach those too."""
    entries = services.status_store().read() if services.settings.state else {}
    return list(entries.get(_datasets_entry(export), {}).get("datasets", ()))


def _datasets_entry(export: Export) -> str:
    return f"typed_datasets:{export.name}"


class TypedTarget:
    """An export's typed tables, as a `Target`."""

    def __init__(self, services: Querying, export: Export, dataset: str) -> None:
        self._services = services
        self._export = export
        self._dataset_id = dataset
        self.dataset = TypedDataset(services.bigquery(export.table.project), export, dataset)
        self.title = self.dataset.title

    def table(self) -> Table | None:
        return self.dataset.helper(self.dataset.versions)

    def size(self) -> int:
        tables = [self.table(), *self.dataset.look_up(self.dataset.read_catalog().tables.values()).values()]
        return sum(table.size for table in tables if table)

    def refresh(
        self, changelog: ChangelogReader, request: RefreshRequest, require_lock: Callable[[], None]
    ) -> Refreshed:
        services, export = self._services, self._export
        if services.settings.state and self._dataset_id not in (known := former_datasets(services, export)):
            services.status_store().post(_datasets_entry(export), datasets=[*known, self._dataset_id])
        return TypedRefresh(changelog, self.dataset, request, require_lock).run()

    def count_differences(self, changelog: ChangelogReader) -> Mapping[str, int]:
        return count_differences(changelog, self.dataset)

    def erase(self, erasure: ErasurePass, table: Table) -> None:
        TypedEraser(self._services, self._export, self.dataset, table).erase(erasure)

    def forget_hidden_fields(self, table: Table) -> None:
        """Removes the columns that are named after a field that rows no longer hold."""
        TypedEraser(self._services, self._export, self.dataset, table).forget_hidden_fields()
