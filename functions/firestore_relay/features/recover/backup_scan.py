"""Pages through the backup collection, and tells which export each document belongs to."""

from collections import Counter
from collections.abc import Container, Iterator, Mapping

import orjson

from firestore_relay.adapters.firestore.scan import Scan
from firestore_relay.adapters.firestore.scan_range import ScanRange
from firestore_relay.changelog.events import split_name
from firestore_relay.changelog.redaction import redacts
from firestore_relay.changelog.rows import data_column
from firestore_relay.core.progress import Failed
from firestore_relay.export.backup_editor import with_full_name
from firestore_relay.export.backup_format import Backup, UnreadableBackupError, read_backup
from firestore_relay.services.needs import HasBackups
from firestore_relay.settings.model import Export
from firestore_relay.settings.paths import CollectionPattern


class BackupScan:
    """Gives each backup that is to be recovered, with its export, and counts the other documents."""

    def __init__(
        self,
        services: HasBackups,
        collection: CollectionPattern,
        owners: Mapping[str, Export],
        part: ScanRange,
        skip: Container[str],
    ) -> None:
        """Prepares the scan.

        `owners` maps each destination to recover to its export, and `skip` holds backups' paths.
        """
        self.read = 0
        self.documents: Scan | None = None  # Says how far it has come.
        self.unreadable: list[Failed] = []
        self.left_alone: Counter[str] = Counter()  # By reason.
        self._services = services
        self._collection = collection
        self._owners = owners
        self._part = part
        self._skip = skip

    def __iter__(self) -> Iterator[tuple[Export, Backup]]:
        firestore = self._services.firestore(self._services.settings.database)
        self.documents = self._part.scan(firestore, self._collection)
        for document, _ in self.documents:
            self.read += 1
            if (path := split_name(document.name)[1]) in self._skip:
                continue
            try:
                backup = read_backup(path, document)
                backup = backup and with_full_name(self._services.settings, backup)
                export = self._owner(backup)
                if backup and export and backup.parts:
                    backup = self._services.backups().load(path)
                if backup and export and not backup.destination and redacts(export):
                    _redact(export, backup)
            except UnreadableBackupError as error:
                self.unreadable.append(Failed(path, error.reason))
                continue
            if backup and export:
                yield export, backup

    def _owner(self, backup: Backup | None) -> Export | None:
        if backup is None:
            self.left_alone["not a backup"] += 1
            return None
        destination = backup.destination
        if destination is None:
            settings, (root, path) = self._services.settings, split_name(backup.event_rows.document_name)
            # Another collection than ours is one instance's of the extension, and the caller says whose.
            ours = str(self._collection) == str(settings.buffering.backup)
            matches = [
                export
                for export in (settings.exports.values() if ours else set(self._owners.values()))
                if export.covers(path)
            ]
            if matches and not (matches := [export for export in matches if root in export.own_roots]):
                self.left_alone[f"the extension's, from {root}, which is not among FORMER_SOURCES"] += 1
                return None
            if len(matches) != 1:
                self.left_alone[
                    f"the extension's, matching {'several exports' if matches else 'no export'}"
                ] += 1
                return None
            destination = str(matches[0].changelog)
        if destination not in self._owners:
            self.left_alone[f"for {destination}"] += 1
        return self._owners.get(destination)


def _redact(export: Export, backup: Backup) -> None:
    """Hides fields in a backup of the extension, which knew nothing of our settings."""
    path = split_name(backup.event_rows.document_name)[1]
    for row in backup.event_rows.rows:
        for column in filter(row.get, ("data", "old_data")):
            try:
                content = orjson.loads(row[column])
                if isinstance(content, dict | list):
                    row[column] = data_column(export, content, path)  # type: ignore[arg-type]
            except (orjson.JSONDecodeError, orjson.JSONEncodeError, RecursionError):
                raise UnreadableBackupError(
                    backup.path, f"Its {column} is no JSON to hide fields in"
                ) from None
