"""Refuses a restore or an undo whose past is not known well enough."""

from collections.abc import Iterator, Sequence

import msgspec

from firestore_relay.changelog.events import split_name
from firestore_relay.changelog.partition import format_timestamp
from firestore_relay.changelog.redaction import require_key
from firestore_relay.changelog.values import scalar_at
from firestore_relay.core.errors import RelayError, SettingsError
from firestore_relay.features.timeline.restore.options import RestoreOptions
from firestore_relay.features.timeline.restore.record import KEEP_RECORDS
from firestore_relay.features.timeline.selection import Selection
from firestore_relay.services.needs import WarehouseServices
from firestore_relay.settings.model import Export
from firestore_relay.settings.paths import CollectionPattern
from firestore_relay.warehouse.hiding import HidingRecord, disclosure
from firestore_relay.warehouse.names import full_name, require_known_database


def no_such_restore(restore_id: str) -> SettingsError:
    """Returns the error for an id that no record has."""
    return SettingsError(
        f"There is no restore {restore_id}. `firestore-relay restore --list` names them. A record is kept "
        f"for {KEEP_RECORDS.days} days."
    )


def no_record(options: RestoreOptions, project: str) -> SettingsError:
    """Returns the error for undoing a restore that began at `options.began` and has no record."""
    plan = msgspec.structs.replace(options, to=options.began, by=None, undoes=False, writes=False)
    cause = (
        f"No restore with a record began at {format_timestamp(options.began)}. `firestore-relay restore "
        "--list` names those that have one. Release 0.3.0 kept no record, so nothing says which documents "
        "its restores wrote."
    )
    if not options.paths:
        return SettingsError(f"{cause} Give that restore's paths too, to see the safe way back.")
    return SettingsError(
        f"{cause} The safe way back is a restore of only what its account has changed. Find that account "
        f"with `{plan.log_command()}`, add it with --by to `{plan.command(project)}`, and read the plan."
    )


def require_restorable(export: Export) -> None:
    """Raises if the export's rows are not its documents, or have no order."""
    if export.transform_url:
        raise SettingsError(
            f"The export {export.name} has a transform, so its rows may not be what its documents were. If "
            "another export holds them too, name that with --export."
        )
    if not export.timestamp_is_event_time:
        raise SettingsError(
            f"A document field fills the column timestamp of {export.changelog}, so no row is known to be "
            "the one of that time."
        )


def require_whole_past(
    services: WarehouseServices,
    exports: Sequence[Export],
    selections: Sequence[Selection],
) -> None:
    """Raises if selected rows are known to be missing, or were made under settings that hide more."""
    for export in exports:
        require_restorable(export)
        bigquery = services.bigquery(export)
        changelog = bigquery.table(export.changelog)
        if changelog is None:
            raise SettingsError(f"There is no {export.changelog}, so there is no past to restore.")
        if cause := disclosure(export, HidingRecord.on(changelog)):
            raise SettingsError(
                f"Nothing was restored from {changelog.name}, because {cause}. Use the params and the key "
                "of your deploy."
            )
        require_key(export)
        require_known_database(bigquery, export, changelog)
    if (backups := services.settings.buffering.backup) and any(
        path is None or any(each.holds(path) for each in selections)
        for path in _backed_up_paths(services, backups, exports)
    ):
        raise RelayError(
            f"Nothing was restored, because rows of those documents wait in {backups}, and their past is "
            "incomplete without them. Run `firestore-relay recover` first."
        )


def _backed_up_paths(
    services: WarehouseServices, backups: CollectionPattern, exports: Sequence[Export]
) -> Iterator[str | None]:
    """Yields the document of each backup for these exports, or None where a backup does not say."""
    # The extension's backups name no destination, and have the document's name only in their row.
    ours = {None, *(str(export.changelog) for export in exports)}
    names = [("document_name",), ("json", "document_name")]
    firestore = services.firestore(services.settings.database)
    for backup, _ in firestore.scan(backups, fields=[("destination",), ("insertId",), *names]):
        if scalar_at(backup, ["insertId"]) and scalar_at(backup, ["destination"]) in ours:
            name = next(filter(None, (scalar_at(backup, field) for field in names)), "")
            yield split_name(full_name(exports[0], str(name)))[1] or None
