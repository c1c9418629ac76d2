"""Changes the rows inside backups, for erasure and for `redact`."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from firestore_relay.adapters.firestore.client import Firestore
from firestore_relay.adapters.firestore.requests import Write
from firestore_relay.changelog.events import Document, split_name
from firestore_relay.changelog.packed import Entry
from firestore_relay.core.errors import ConflictError, MissingError
from firestore_relay.export.backup_format import (
    Backup,
    UnreadableBackupError,
    backup_writes,
    part_paths,
    read_backup,
)
from firestore_relay.export.backups import Backups
from firestore_relay.settings.model import Settings
from firestore_relay.warehouse.names import split_stored_name

# It takes the place of the insert's error, which may quote the row.
_REWRITTEN = "Rewritten by erase or redact"


class OpenedBackup(NamedTuple):
    """Holds a backup with all its rows, and the version of its document that they were read from."""

    backup: Backup
    version: Any


class BackupEditor:
    """Reads whole backups, and replaces their rows unless someone else has written them meanwhile."""

    def __init__(self, firestore: Firestore, settings: Settings) -> None:
        self.unreadable: set[str] = set()  # The paths of those that `opened` passed over.
        self._firestore = firestore
        self._settings = settings

    def opened(self, documents: Iterable[tuple[Document, object]]) -> Iterator[OpenedBackup]:
        """Yields the backups among the documents of a scan, with their rows."""
        for document, _ in documents:
            path = split_name(document.name)[1]
            try:
                backup = read_backup(path, document)
                if backup and backup.parts:
                    backup = Backups(self._firestore).load(path)
            except UnreadableBackupError:
                self.unreadable.add(path)
                continue
            if backup:
                yield OpenedBackup(with_full_name(self._settings, backup), document.update_time)

    def replace(self, opened: OpenedBackup, entries: list[Entry], destination: str | None) -> bool:
        """Replaces a backup's rows, or deletes it if none is left.

        Returns False if it has changed since it was read. A backup of the extension becomes one of ours if it
        is given a destination.
        """
        backup = opened.backup
        if not entries:
            head, parts = Write(backup.path, None), []
        elif destination:
            event_rows = backup.event_rows._replace(entries=entries)
            head, *parts = backup_writes(backup.path, event_rows, destination, _REWRITTEN)
        else:
            before, after = backup.event_rows.rows[0], entries[0]["json"]
            columns = {("json", name): value for name, value in after.items() if value != before.get(name)}
            head, parts = Write(backup.path, {**columns, "error_details": _REWRITTEN}, merge=True), []
        unused = [Write(path, None) for path in part_paths(backup.path, backup.parts)[len(parts) :]]
        try:
            self._firestore.commit([head._replace(only_if_version=opened.version), *parts, *unused])
        except (ConflictError, MissingError):
            return False
        return True


def full_backup_name(settings: Settings, name: str) -> str:
    """Completes the document name in a backup, to which extension 0.2.0 to 0.2.2 gave no root.

    The backup lies in our own database, so it belongs to the export that covers its path.
    """
    if split_stored_name(name)[0]:
        return name
    exports = list(settings.exports.values())
    return f"{next((each for each in exports if each.covers(name)), exports[0]).root}/{name}"


def with_full_name(settings: Settings, backup: Backup) -> Backup:
    """Returns a backup of the extension with a full document name, in its row too. Ours always have one."""
    if backup.destination:
        return backup
    name = full_backup_name(settings, backup.event_rows.document_name)
    entries = [each | {"json": each["json"] | {"document_name": name}} for each in backup.event_rows.entries]
    return backup._replace(event_rows=backup.event_rows._replace(document_name=name, entries=entries))
