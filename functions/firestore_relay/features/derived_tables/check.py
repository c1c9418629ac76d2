"""Compares the current table and the typed tables with the changelog, for `verify`."""

from collections.abc import Iterator

from firestore_relay.features.derived_tables.changes import ChangelogReader
from firestore_relay.features.derived_tables.refresh import Refresh, targets_of
from firestore_relay.services import TableCheck
from firestore_relay.services.needs import WarehouseServices
from firestore_relay.settings.model import Export


def check_derived_tables(
    services: WarehouseServices, export: Export, *, repair: bool
) -> Iterator[TableCheck]:
    """Counts the documents whose row is wrong, apart from those that the next refresh will write."""
    command = f"firestore-relay refresh --rebuild --export {export.name}"
    targets = list(targets_of(services, export))
    if not (changelog := targets and services.bigquery(export).table(export.changelog)):
        return
    for target in targets:
        differences = target.count_differences(ChangelogReader(services, export, changelog))
        wrong = [table for table, number in differences.items() if number]
        if repair and wrong:
            Refresh(services, export).rebuild([target], "it differed from the changelog", wrong)
        for table, number in differences.items():
            yield TableCheck(table, number, repair and bool(number), command)
