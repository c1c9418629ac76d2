"""Stores the record of each restore: who asked for what, and which documents it wrote.

A batch of the record is created in the same commit as the writes that it names. So no kill can part the
two, and the batch's create_time is the update_time of those documents until somebody writes them again.
The record lies in the database of its documents. It holds their paths, and none of their contents.
"""

import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import islice, takewhile
from typing import Any, NamedTuple, TypeVar

import msgspec

from firestore_relay.adapters.firestore.client import Firestore
from firestore_relay.adapters.firestore.requests import Write
from firestore_relay.changelog.digest import key_of
from firestore_relay.changelog.events import Document, create_time, split_name
from firestore_relay.changelog.values import document_data
from firestore_relay.core.errors import MissingError, refuse_newer
from firestore_relay.erasure.stores import ErasurePass
from firestore_relay.services import Services
from firestore_relay.settings.loop_guard import restore_homes
from firestore_relay.settings.model import Export
from firestore_relay.settings.paths import CollectionPattern
from firestore_relay.settings.upkeep import STATE_RESTORES, STATE_WRITES
from firestore_relay.settings.values import FieldPath

FORMAT_VERSION = 1
ID_PREFIX = "r-"
# Every pass of an erasure reads all records, so they must not pile up.
KEEP_RECORDS = timedelta(days=90)
_DELETES_AT_ONCE = 100
_AS_TEXT = frozenset(("fields", "writes"))

T = TypeVar("T")


class Restore(msgspec.Struct, kw_only=True):
    """Records what was asked of one restore, and by whom. An erasure puts None in place of a name."""

    id: str
    began: datetime
    reruns: list[datetime] = []  # When the same command began again, after a run was cut short.
    ran_by: str | None
    exports: list[str]
    paths: list[str | None]
    recursive: bool
    to: datetime
    by: str | None = None
    fields: list[FieldPath | None] = []
    merge: bool = False
    undoes: str | None = None  # The id of the restore that it takes back.
    finished: datetime | None = None
    written: int = 0  # It is counted when a run finishes.
    expired: bool = False  # Its batches are being deleted, so no undo may rely on them.


class RecordedWrite(msgspec.Struct, array_like=True):
    """Records one write of a restore."""

    path: str
    action: str  # rewritten, created or deleted.
    # The version that it replaced is in the document's first row from this time on. None is no document.
    replaced: datetime | None
    lost_hidden: bool = False  # Whether it deleted a document that had hidden fields.


class WriteBatch(msgspec.Struct):
    """Records the writes of one commit."""

    export: str
    writes: list[RecordedWrite]
    erased: int = 0  # How many more there were, before an erasure removed them.


class RestoreRecord(NamedTuple):
    """Reads and writes one restore's record, which lies below the collection `home`."""

    firestore: Firestore
    home: CollectionPattern
    restore: Restore

    @property
    def batches(self) -> CollectionPattern:
        """Returns the collection of the record's batches."""
        return CollectionPattern.parse(f"{self.home}/{self.restore.id}/{STATE_WRITES}")

    def create(self) -> None:
        """Stores the record of a restore that has written nothing yet."""
        self.firestore.commit([Write(self._path, _to_fields(self.restore))])

    def amend(self, **fields: object) -> None:
        """Changes single fields, so that it cannot bring back what an erasure has removed meanwhile."""
        stored = _as_stored(msgspec.to_builtins(fields))
        with suppress(MissingError):  # The record has expired meanwhile.
            self.firestore.commit([Write(self._path, stored, merge=True, only_if_exists=True)])

    def delete(self) -> None:
        """Deletes the record. If that is cut short, what remains is marked as expired."""
        self.amend(expired=True)
        paths = (split_name(each.name)[1] for each, _ in self.firestore.scan(self.batches, fields=[]))
        while some := list(islice(paths, _DELETES_AT_ONCE)):
            self.firestore.commit(Write(path, None) for path in some)
        self.firestore.commit([Write(self._path, None)])

    def count_writes(self) -> int:
        """Counts the recorded writes, at one read for each batch."""
        batches = (read_batch(document) for document, _ in self.firestore.scan(self.batches))
        return sum(len(batch.writes) + batch.erased for batch in batches)

    def batch_write(self, job_id: str, export: Export, writes: Sequence[RecordedWrite]) -> Write:
        """Returns the write that records these writes, which must be in the order of their sort keys."""
        name = f"{self._batch_name(job_id, export, sort_key(export, writes[-1].path))}-{uuid.uuid4().hex[:8]}"
        return Write(name, _to_fields(WriteBatch(export.name, list(writes))), only_if_absent=True)

    def writes_between(
        self, job_id: str, export: Export, after: str, through: str
    ) -> Iterator[RecordedWrite]:
        """Yields what any attempt of this job has written in a range of sort keys."""
        start, end = (self._batch_name(job_id, export, key) for key in (after, "~"))
        found = self.firestore.scan(self.batches, after=start, through=end)
        batches = filter(None, (read_batch(document).writes for document, _ in found))
        for writes in takewhile(lambda writes: sort_key(export, writes[0].path) <= through, batches):
            yield from (each for each in writes if after < sort_key(export, each.path) <= through)

    def erase(self, erasure: ErasurePass) -> None:
        """Removes the paths and the people of an erasure's pass from the record."""
        self._erase_request(erasure)
        for document, _ in self.firestore.scan(self.batches) if erasure.paths.cutoffs else ():
            batch, time = read_batch(document), create_time(document)
            keys = {each.path: erasure.paths.keys_covering(each.path, time) for each in batch.writes}
            kept = [each for each in batch.writes if not keys[each.path]]
            if removed := len(batch.writes) - len(kept):
                erasure.removed[f"{self.home}/*/{STATE_WRITES}"] += removed
                erasure.found_keys.update(*keys.values())
                if not erasure.dry_run:
                    fields = _to_fields(WriteBatch(batch.export, kept, batch.erased + removed))
                    path = split_name(document.name)[1]
                    self.firestore.commit([Write(path, fields, only_if_version=document.update_time)])

    def _erase_request(self, erasure: ErasurePass) -> None:
        restore, people = self.restore, set(erasure.people)

        def names_person(*texts: str | None) -> bool:
            return any(text and key_of(text) in people for text in texts)

        def is_erased(path: str) -> bool:
            # The second form finds a collection that was erased with everything in it.
            return any(erasure.paths.keys_covering(each, restore.began) for each in (path, f"{path}/"))

        remains = {
            "paths": [None if path and is_erased(path) else path for path in restore.paths],
            "fields": [None if path and names_person(*path) else path for path in restore.fields],
            "by": None if names_person(restore.by) else restore.by,
            "ran_by": None if names_person(restore.ran_by) else restore.ran_by,
        }
        if changes := {name: value for name, value in remains.items() if value != getattr(restore, name)}:
            erasure.cleared[str(_restores_in(self.home))] += 1
            if not erasure.dry_run:
                self.amend(**changes)

    @property
    def _path(self) -> str:
        return f"{_restores_in(self.home)}/{self.restore.id}"

    def _batch_name(self, job_id: str, export: Export, key: str) -> str:
        return f"{self.batches}/{job_id} {export.name} {key}"


class RestoreRecords:
    """Finds the records in every exported database. Erasure reaches them through this store."""

    def __init__(self, services: Services) -> None:
        self._services = services

    def new(self, database: str, restore: Restore) -> RestoreRecord:
        """Stores a record in the database of the documents that it is about."""
        home = restore_homes(self._services.settings, database)[0]
        record = RestoreRecord(self._services.firestore(database), home, restore)
        record.create()
        return record

    def get(self, restore_id: str) -> RestoreRecord | None:
        """Returns the record with this id, if there is one."""
        for firestore, home in self._homes():
            if document := firestore.get(f"{_restores_in(home)}/{restore_id}").document:
                restore = _from_document(document, Restore)
                return None if restore.expired else RestoreRecord(firestore, home, restore)
        return None

    def all(self) -> list[RestoreRecord]:
        """Returns every whole record, the newest first."""
        return [record for record in self._stored() if not record.restore.expired]

    def delete_expired(self, now: datetime) -> list[RestoreRecord]:
        """Deletes the records that are past their time, and returns the others."""
        kept = []
        for record in self._stored():
            if record.restore.expired or now - record.restore.began > KEEP_RECORDS:
                record.delete()
            else:
                kept.append(record)
        return kept

    def erase(self, erasure: ErasurePass) -> None:
        if erasure.paths.cutoffs or erasure.people:
            for record in self.all() if erasure.dry_run else self.delete_expired(datetime.now(UTC)):
                record.erase(erasure)

    def redact(self, export: Export) -> Iterable[str]:
        return ()

    def _stored(self) -> list[RestoreRecord]:
        records = (
            RestoreRecord(firestore, home, _from_document(document, Restore))
            for firestore, home in self._homes()
            for document, _ in firestore.scan(_restores_in(home))
        )
        return sorted(records, key=lambda record: record.restore.began, reverse=True)

    def _homes(self) -> Iterator[tuple[Firestore, CollectionPattern]]:
        settings = self._services.settings
        for database in dict.fromkeys(export.database for export in settings.exports.values()):
            yield from (
                (self._services.firestore(database), home) for home in restore_homes(settings, database)
            )


def sort_key(export: Export, path: str) -> str:
    """Returns the digest by which a restore orders a document. It spreads the writes over the database."""
    return key_of(f"{export.root}/{path}")


def read_batch(document: Document) -> WriteBatch:
    """Reads a stored batch. Raises if a newer release wrote it."""
    return _from_document(document, WriteBatch)


def _restores_in(home: CollectionPattern) -> CollectionPattern:
    return CollectionPattern.parse(f"{home}/restores/{STATE_RESTORES}")


def _to_fields(record: Restore | WriteBatch) -> dict[str, Any]:
    return {"format_version": FORMAT_VERSION, **_as_stored(msgspec.to_builtins(record))}


def _as_stored(fields: dict[str, Any]) -> dict[str, Any]:
    """Turns the lists of lists into JSON text, since Firestore takes no nested arrays."""
    return {
        name: msgspec.json.encode(value).decode() if name in _AS_TEXT else value
        for name, value in fields.items()
    }


def _from_document(document: Document, kind: type[T]) -> T:
    fields = document_data(document)
    refuse_newer(document.name, fields.get("format_version"), FORMAT_VERSION)
    texts = {name: msgspec.json.decode(fields[name]) for name in _AS_TEXT & fields.keys()}
    return msgspec.convert(fields | texts, kind)
