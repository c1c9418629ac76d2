"""Applies an export's hiding settings to rows that are already stored, and never hashes a hash.

A stored value that is not 64 hex digits is no hash. One that is can still be plain, as a token may be, so
the living document is asked: Firestore holds the plain values, and none of our hashes.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import orjson

from firestore_relay.adapters.firestore.client import Firestore
from firestore_relay.adapters.firestore.names import can_exist
from firestore_relay.adapters.firestore.snapshots import GETS_AT_ONCE, snapshots
from firestore_relay.changelog.data_types import after_hiding, read_hints, types_column
from firestore_relay.changelog.events import Document, split_name
from firestore_relay.changelog.redaction import keyed_hash, redacted
from firestore_relay.changelog.rows import Row
from firestore_relay.changelog.values import document_data
from firestore_relay.core.errors import RelayError
from firestore_relay.export.backup_editor import BackupEditor
from firestore_relay.export.backup_format import Backup
from firestore_relay.services.needs import HasDocuments
from firestore_relay.settings.model import Export, Settings
from firestore_relay.warehouse.names import split_stored_name

_HASH = re.compile(r"[0-9a-f]{64}")
_DAMAGED = (orjson.JSONDecodeError, orjson.JSONEncodeError, RecursionError, RelayError)


class _Living(NamedTuple):
    """Holds the values that a document's hashed fields have in Firestore now."""

    hashes: set[str | None]
    lookalikes: set[str]  # Its plain values that have the form of a hash.


class Redactor:
    """Redacts rows, and notes the documents whose rows it cannot read or cannot decide about."""

    def __init__(self, export: Export, firestore: Firestore | None) -> None:
        """Prepares to redact an export's rows.

        Without `firestore`, every value with the form of a hash counts as one.
        """
        self.unsure: set[str] = set()  # Paths with a past value that may or may not be a hash.
        self.unreadable: set[str] = set()
        # How many stored hashes the key gives for their living documents, and how many it does not.
        self.confirmed = self.unconfirmed = 0
        self._export = export
        self._firestore = firestore

    def changed(self, rows: Iterable[Row]) -> Iterator[Row]:
        """Yields the redacted form of each row that shows a hidden field. Each row needs a document_name."""
        doubtful: list[Row] = []
        for row in rows:
            lookalikes: list[str] = []
            after = self._redacted(row, lookalikes.append)
            if lookalikes and self._firestore:
                doubtful.append(row)
            elif after != row:
                yield after
            if len(doubtful) == GETS_AT_ONCE:
                yield from self._settled(doubtful)
                doubtful = []
        yield from self._settled(doubtful)

    def never_hashed(self, row: Row) -> Row:
        """Redacts a row that is known to hold no hash, such as one in the extension's backups."""
        return self._redacted(row, lambda value: True)

    def _settled(self, rows: list[Row]) -> Iterator[Row]:
        paths = set(filter(can_exist, map(_path, rows)))  # A transform may have masked a name.
        found = snapshots(self._firestore, paths) if self._firestore else ()
        living = {each.path: self._living(each.path, each.document) for each in found if each.document}
        for row in rows:
            path = _path(row)
            if (after := self._redacted(row, partial(self._is_plain, path, living.get(path)))) != row:
                yield after

    def _living(self, path: str, document: Any) -> _Living:
        values: list[Any] = []
        redacted(self._export, document_data(document), path, values.append)
        hashes = {keyed_hash(self._export.privacy.hash_key, value) for value in values} - {None}
        return _Living(hashes, set(filter(_has_form_of_hash, values)))

    def _is_plain(self, path: str, living: _Living | None, value: str) -> bool:
        if not (living and living.hashes):
            return False
        if value in living.hashes:
            self.confirmed += 1
        elif value in living.lookalikes:
            return True
        elif living.lookalikes:
            self.unsure.add(path)
        else:
            self.unconfirmed += 1
        return False

    def _redacted(self, row: Row, is_plain: Callable[[str], object]) -> Row:
        """Returns the redacted row. It asks `is_plain` about each value that has the form of a hash."""

        def hash_once(value: Any) -> Any:
            is_hash = _has_form_of_hash(value) and not is_plain(value)
            return value if is_hash else keyed_hash(self._export.privacy.hash_key, value)

        after, path = dict(row), _path(row)
        for column in filter(row.get, ("data", "old_data")):
            try:
                data = orjson.loads(row[column])
                shown = redacted(self._export, data, path, hash_once) if isinstance(data, dict) else data
                if shown != data:
                    after[column] = orjson.dumps(shown, option=orjson.OPT_SORT_KEYS).decode()
                    if column == "data" and row.get("data_types"):
                        after["data_types"] = types_column(
                            after_hiding(read_hints(row["data_types"]), data, shown)
                        )
            except _DAMAGED:
                self.unreadable.add(path)
        return after


def redact_backups(
    services: HasDocuments,
    export: Export,
    redactor: Redactor,
    documents: Iterable[tuple[Document, object]],
    *,
    write: bool,
) -> int:
    """Counts the backups that show a hidden field and, if `write` is set, redacts them.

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


def _has_form_of_hash(value: Any) -> bool:
    return isinstance(value, str) and bool(_HASH.fullmatch(value))


def _path(row: Row) -> str:
    return split_stored_name(str(row["document_name"]))[1]
