"""Writes the record of hidden fields onto the changelog."""

from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial

from firestore_relay.adapters.bigquery import BigQuery, Table
from firestore_relay.core.errors import SettingsError
from firestore_relay.services.needs import HasWarehouse
from firestore_relay.settings.model import Export
from firestore_relay.warehouse.hiding import HidingRecord, disclosure, next_record
from firestore_relay.warehouse.hiding_history import AppliedHiding, applied_label, hid_more_label
from firestore_relay.warehouse.provision import ProvisionStep


def recording_steps(
    bigquery: BigQuery, export: Export, changelog: Table | None, *, accepted: bool = False
) -> Iterator[ProvisionStep]:
    """Yields the step that records changed settings. Settings that hide less must be `accepted`."""
    recorded = HidingRecord.on(changelog) if changelog else HidingRecord()
    if (accepted or not disclosure(export, recorded)) and (record := next_record(export, recorded)):
        labels = dict.fromkeys(recorded.labels() if recorded.revision else ()) | record.labels()
        if not changelog:  # It has no rows yet, so all will meet the record.
            labels |= applied_label(export, AppliedHiding.of(record))
        elif accepted:
            labels |= hid_more_label(datetime.now(UTC)) | applied_label(export, None)
        yield ProvisionStep(
            f"record the hidden fields on {export.changelog}",
            partial(bigquery.set_labels, export.changelog, labels),
        )


def check_deploy(services: HasWarehouse, export: Export) -> None:
    """Raises if the deploy hides less than is on record.

    The trigger cannot check this, since it must take every row.
    """
    bigquery = services.bigquery(export)
    changelog = bigquery.table(export.changelog)
    if changelog and (cause := disclosure(export, HidingRecord.on(changelog))):
        if AppliedHiding.on(changelog, export):  # Its rows no longer all meet the record.
            bigquery.set_labels(changelog.name, applied_label(export, None))
        raise SettingsError(f"The deploy hides less than {changelog.name} has on record: {cause}")
