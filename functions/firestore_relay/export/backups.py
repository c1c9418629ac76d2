"""Writes, reads and deletes the backups of rows whose insert failed."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from firestore_relay.adapters.firestore.requests import Write
from firestore_relay.changelog.rows import EventRows
from firestore_relay.core.errors import ConflictError, RelayError, ServiceError
from firestore_relay.export.backup_format import (
    MAX_PARTS,
    PART_BYTES,
    Backup,
    UnreadableBackupError,
    backup_writes,
    deletion_size,
    part_paths,
    read_backup,
    unpack,
)

if TYPE_CHECKING:
    from firestore_relay.adapters.firestore.client import Firestore

_DELETES_PER_COMMIT = 400
# Firestore allows 10 MiB, and counts each deleted document and index entry.
_BYTES_PER_COMMIT = 9 << 20
_TOO_LARGE = re.compile("too (big|large)|exceeds", re.IGNORECASE)

# A backup is given by its path, its count of parts and, if that is known, its `size`.
BackupToDelete = tuple[str, int] | tuple[str, int, int]


class Backups:
    """Gives access to the backup collection."""

    def __init__(self, firestore: "Firestore") -> None:
        self._firestore = firestore

    def save(
        self,
        path: str,
        event_rows: EventRows,
        destination: str,
        error_details: str,
        *,
        probably_exists: bool = False,
    ) -> None:
        """Writes the backup, and deletes the surplus parts of an earlier backup of the same event.

        `probably_exists` says that there probably is an earlier one, which saves the commit that finds that
        out.
        """
        head, *parts = backup_writes(path, event_rows, destination, error_details)
        if not probably_exists:
            with suppress(ConflictError):
                self._firestore.commit([head._replace(only_if_absent=True), *parts])
                return
        unused = [Write(part, None) for part in part_paths(path, MAX_PARTS)[len(parts) :]]
        self._firestore.commit([head, *parts, *unused])

    def exists(self, path: str) -> bool:
        return self._firestore.get(path).document is not None

    def load(self, path: str) -> Backup | None:
        """Returns the whole backup, or None if it is gone. It reads once, so it cannot mix two versions."""
        snapshots = self._firestore.get_all([path, *part_paths(path, MAX_PARTS)])
        found = {snapshot.path: snapshot.document for snapshot in snapshots if snapshot.document is not None}
        backup = read_backup(path, found[path]) if path in found else None
        if backup is None or not backup.parts:
            return backup
        try:
            entries = unpack([found[part] for part in part_paths(path, backup.parts)])
        except KeyError:
            raise UnreadableBackupError(path, "One of its parts is missing") from None
        except RelayError as error:
            raise UnreadableBackupError(path, str(error)) from None
        size = sum(map(deletion_size, found.values()))
        return backup._replace(event_rows=backup.event_rows._replace(entries=entries), size=size)

    def delete(self, backups: Iterable[BackupToDelete]) -> None:
        """Deletes each backup in one commit with its parts.

        A backup that had parts may have been rewritten with more, so all possible parts are deleted.
        """
        batch: list[list[str]] = []
        documents = total = 0
        for path, parts, *known in backups:
            paths = [path, *part_paths(path, MAX_PARTS if parts else 0)]
            size = known[0] if known else PART_BYTES * (parts + 1)
            if batch and (documents + len(paths) > _DELETES_PER_COMMIT or total + size > _BYTES_PER_COMMIT):
                self._delete_together(batch)
                batch, documents, total = [], 0, 0
            batch.append(paths)
            documents, total = documents + len(paths), total + size
        if batch:
            self._delete_together(batch)

    def _delete_together(self, batch: Sequence[list[str]]) -> None:
        try:
            self._firestore.commit([Write(path, None) for paths in batch for path in paths])
        except ServiceError as error:
            # A backup may have grown since it was read, and users may have indexes of their own on it.
            if len(batch) == 1 or not _TOO_LARGE.search(error.detail):
                raise
            self._delete_together(batch[: len(batch) // 2])
            self._delete_together(batch[len(batch) // 2 :])
