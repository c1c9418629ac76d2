"""Redacts the rows that wait in an export's backups."""

from collections.abc import Iterable

from firestore_relay.changelog.events import Document, split_name
from firestore_relay.export.backup_editor import BackupEditor
from firestore_relay.export.backup_format import Backup
from firestore_relay.features.hiding.redactor import Redactor
from firestore_relay.services.needs import HasDocuments
from firestore_relay.settings.model import Export, Settings


def redact_backups(
    services: HasDocuments,
    export: Export,
    redactor: Redactor,
    documents: Iterable[tuple[Document, object]],
    *,
    write: bool,
) -> int:
    """How many of these backups showed too much.

    One of the extension's becomes one of ours, since `recover` would otherwise hash its hashes.
    """
    editor, found = BackupEditor(services.firestore(services.settings.database), services.settings), 0
    for opened in editor.opened(documents):
        backup = opened.backup
        if _owners(services.settings, backup) != [export.name]:
            continue
        before, after = list(backup.event_rows.entries), []
        for entry in before:
            row = entry["json"] | {"document_name": backup.event_rows.document_name}
            shown = next(redactor.changed([row]), row) if backup.destination else redactor.never_hashed(row)
            changes = {column: value for column, value in shown.items() if value != row[column]}
            after.append(entry | {"json": entry["json"] | changes})
        if after != before:
            found += editor.replace(opened, after, str(export.changelog)) if write else 1
    redactor.unreadable |= editor.unreadable
    return found


def _owners(settings: Settings, backup: Backup) -> list[str]:
    root, path = split_name(backup.event_rows.document_name)
    return [
        name
        for name, export in settings.exports.items()
        if root not in export.other_roots
        and (str(export.changelog) == backup.destination if backup.destination else export.covers(path))
    ]
