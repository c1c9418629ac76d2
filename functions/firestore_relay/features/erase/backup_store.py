"""Erases from the backups."""

from collections.abc import Iterator
from datetime import datetime
from functools import partial

from firestore_relay.changelog.events import split_name
from firestore_relay.changelog.partition import parse_instant
from firestore_relay.changelog.rows import EventRows, Row
from firestore_relay.changelog.values import scalar_at
from firestore_relay.erasure.paths import ErasedMatch, ErasedPaths
from firestore_relay.erasure.stores import ErasurePass
from firestore_relay.export.backup_editor import BackupEditor, OpenedBackup, full_backup_name
from firestore_relay.features.erase.search import Search, StoredRow
from firestore_relay.services.needs import HasBackups
from firestore_relay.settings.paths import CollectionPattern

# Where our backups have them, and where the extension's do.
_NAME, _TIME = [("document_name",), ("json", "document_name")], [("event_time",), ("json", "timestamp")]


class BackupStore:
    """Erases documents from the backup collection, which all exports share."""

    def __init__(self, services: HasBackups, collection: CollectionPattern) -> None:
        self._services = services
        self._collection = collection
        self._firestore = services.firestore(services.settings.database)
        self._editor = BackupEditor(self._firestore, services.settings)
        self._own_roots = {root for export in services.settings.exports.values() for root in export.own_roots}

    def erase(self, erasure: ErasurePass) -> None:
        """Deletes the backups of erased paths.

        It reads each backup's name, since a digest cannot be looked up.
        """
        settings, erased = self._services.settings, []
        other_roots = {root for export in settings.exports.values() for root in export.other_roots}
        for backup_path, name, time in self._names():
            root, path = split_name(name)
            match = ErasedMatch(root, erasure.paths.keys_covering(path, time), 1)
            if match.keys and erasure.sort_out([match], self._own_roots, other_roots):
                erased.append((backup_path, 1))  # With whatever parts it has.
        if not erasure.dry_run:
            self._services.backups().delete(erased)
        erasure.removed[str(self._collection)] += len(erased)

    def rows(self, search: Search) -> Iterator[StoredRow]:
        """Yields the rows of all backups, and notes the backups that cannot be read."""
        for opened in self._opened():
            yield from map(partial(_stored, opened.backup.event_rows), opened.backup.event_rows.rows)
        search.findings.unreadable |= self._editor.unreadable

    def documents(self, paths: ErasedPaths) -> Iterator[tuple[str, int]]:
        """Yields the full name of the document in each backup that these paths cover, as one row."""
        return ((name, 1) for _, name, time in self._names() if paths.covers(name, time, self._own_roots))

    def erase_versions(self, search: Search, erasure: ErasurePass) -> None:
        """Rewrites each backup that loses a row, an old_data or an auth_id."""
        place = str(self._collection)
        erasure.removed[place] += 0
        for opened in self._opened():
            event_rows = opened.backup.event_rows
            if split_name(event_rows.document_name)[0] not in self._own_roots:
                continue
            before = list(event_rows.entries)
            rows = (_without_erased(_stored(event_rows, each["json"]), search, erasure) for each in before)
            after = [entry | {"json": row} for entry, row in zip(before, rows, strict=True) if row]
            if after == before:
                continue
            if erasure.dry_run or self._editor.replace(opened, after, opened.backup.destination):
                (erasure.cleared if after else erasure.removed)[place] += 1
            else:
                erasure.leave_pending(place, 1, search.owners)

    def _names(self) -> Iterator[tuple[str, str, datetime | None]]:
        """Yields each backup's own path, the full name of its document, and the time of its event."""
        for backup, _ in self._firestore.scan(self._collection, fields=_NAME + _TIME):
            name, time = (
                scalar_at(backup, ours) or scalar_at(backup, theirs) for ours, theirs in (_NAME, _TIME)
            )
            if isinstance(name, str):
                name = full_backup_name(self._services.settings, name)
                yield split_name(backup.name)[1], name, parse_instant(time)

    def _opened(self) -> Iterator[OpenedBackup]:
        return self._editor.opened(self._firestore.scan(self._collection))


def _stored(event_rows: EventRows, row: Row) -> StoredRow:
    return StoredRow(event_rows.document_name, parse_instant(event_rows.time), row)


def _without_erased(stored: StoredRow, search: Search, erasure: ErasurePass) -> Row | None:
    row, action = stored.columns, search.action(stored)
    if people := search.people.among([str(row.get("auth_id") or "")]):
        erasure.found_keys.update(people)
        row = row | {"auth_id": None}
    if action == "clear":
        row = row | {"old_data": None}
    return None if action == "remove" else row
