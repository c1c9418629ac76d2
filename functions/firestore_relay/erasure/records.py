"""Stores the records of erasures. While one is open, whatever still arrives of its documents is dropped."""

import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Literal

import msgspec

from firestore_relay.adapters.firestore.client import TIMEOUT, Firestore
from firestore_relay.adapters.firestore.requests import Filter, Where, Write
from firestore_relay.changelog.events import split_name
from firestore_relay.changelog.values import document_data
from firestore_relay.core.errors import refuse_newer
from firestore_relay.erasure.paths import ErasedPaths, keys_over
from firestore_relay.settings.paths import CollectionPattern
from firestore_relay.settings.upkeep import STATE_ERASURES, STATE_WATCHES

FORMAT_VERSION = 3
# Each is an index entry, which counts toward a commit's 10 MiB.
KEYS_PER_RECORD = 5000
_WRITES_PER_COMMIT = 500
_KEYS_PER_LOOKUP = 30  # Firestore's limit.


class Erasure(msgspec.Struct, kw_only=True):
    """Holds the stored record of an erasure, which has digests and never a path or a uid.

    One in the state `gaps` is never repeated or finished. It says which living documents have lost versions.
    One in the state `waiting` has `parents` below which documents still lived after its last repetition.
    The next erasure of the same person takes it up.
    """

    format_version: int = 2  # Only a record with `parents` needs version 3.
    id: str
    state: Literal["open", "waiting", "finished", "gaps"] = "open"
    cutoff: datetime  # By Firestore's clock. Its documents were seen to be gone after this.
    keys: list[str] = []  # A finished one has none.
    depths: list[int] = []
    repeated: datetime | None = None  # When the last pass was, unless it left something pending.
    # Roots with rows of its paths that are in neither FORMER_SOURCES nor OTHER_SOURCES. They keep it open.
    unclassified: list[str] = []
    # Where only a living document's past is erased: when the version that stays was written.
    kept_from: datetime | None = None
    # For each person, the digests of all forms of their uid, with commas between them.
    people: list[str] = []
    still_named: int = 0  # Living documents that named one of those people at the last pass.
    # The keys of the paths below one person's deleted documents, under which others still existed.
    parents: list[str] = []
    parents_of: str = ""  # That person's first digest.

    @property
    def last_erased(self) -> datetime:
        """Returns the time up to and including which the rows of its paths are erased."""
        return self.kept_from - timedelta(microseconds=1) if self.kept_from else self.cutoff

    @property
    def needs_search(self) -> bool:
        """Returns whether a pass must search for its rows, since its keys do not identify them."""
        return bool(self.people or self.kept_from or self.parents)

    @property
    def all_keys(self) -> list[str]:
        """Returns the digests of its paths, and one for each of its people."""
        return [*self.keys, *self.parents, *(person.partition(",")[0] for person in self.people)]


class Erasures:
    """Reads and writes the records of erasures, under STATE_COLLECTION."""

    def __init__(self, firestore: Firestore, state: CollectionPattern) -> None:
        self._firestore = firestore
        self._records = CollectionPattern.parse(f"{state}/erasures/{STATE_ERASURES}")
        self._watches = CollectionPattern.parse(f"{state}/erasures/{STATE_WATCHES}")

    def open(self) -> list[Erasure]:
        """Returns the erasures that are still being repeated."""
        return list(self._find((("state",), "open")))

    def parents_of(self, people: Collection[str]) -> list[Erasure]:
        """Returns the records of these people's erased documents below which others may still live."""
        found = self._find(Filter(("state",), "in", ["open", "waiting"]))
        return [erasure for erasure in found if erasure.parents_of in people]

    def unknown_past(self) -> ErasedPaths:
        """Returns the paths and times for which an erasure may have removed a row."""
        return erased_paths_of(self._find(Filter(("state",), "in", ["open", "gaps"])))

    def covers(self, document_name: str, time: datetime | None, own_roots: Collection[str]) -> bool:
        """Returns whether one row is to be dropped, at the cost of one read."""
        keys = keys_over(split_name(document_name)[1])[:_KEYS_PER_LOOKUP]
        found = self._find(Filter(("keys",), "array-contains-any", keys))
        erasures = (erasure for erasure in found if erasure.state == "open")
        return erased_paths_of(erasures).covers(document_name, time, own_roots)

    def save(self, erasure: Erasure) -> None:
        """Stores a new record, and then deletes the watches, so that their owners read the records again."""
        self._firestore.commit([Write(f"{self._records}/{erasure.id}", msgspec.to_builtins(erasure))])
        watches = self._firestore.scan(self._watches, fields=[], timeout=TIMEOUT)
        while some := list(islice(watches, _WRITES_PER_COMMIT)):
            self._firestore.commit(Write(split_name(watch.name)[1], None) for watch, _ in some)

    def watch(self) -> Write:
        """Returns a write that fails its commit with MissingError once another erasure has begun.

        Call this before you read the records, and delete the document at the write's path when you are done.
        """
        write = Write(f"{self._watches}/{uuid.uuid4().hex}", {"format_version": 1})
        self._firestore.commit([write])
        return write._replace(only_if_exists=True)

    def note_pass(
        self, erasure: Erasure, *, pending: bool, unclassified: list[str], still_named: int
    ) -> None:
        """Records what a pass left. It does not write the state, so it cannot open a finished erasure."""
        unchanged = (unclassified, still_named) == (erasure.unclassified, erasure.still_named)
        if erasure.repeated or not (pending and unchanged):
            left = {"unclassified": unclassified, "still_named": still_named}
            self._amend(erasure, {"repeated": None if pending else datetime.now(UTC), **left})

    def leave_waiting(self, erasure: Erasure) -> None:
        """Ends the repetitions of an erasure, and keeps its digests for that person's next erasure."""
        self._amend(erasure, {"state": "waiting", "repeated": datetime.now(UTC)})

    def finish(self, erasure: Erasure) -> None:
        """Closes an erasure, and forgets its digests."""
        forgotten = {"keys": [], "people": [], "unclassified": [], "parents": [], "parents_of": ""}
        self._amend(erasure, {"state": "finished", "repeated": datetime.now(UTC), **forgotten})

    def _amend(self, erasure: Erasure, fields: Mapping[str, object]) -> None:
        write = Write(f"{self._records}/{erasure.id}", msgspec.to_builtins(fields), merge=True)
        self._firestore.commit([write])

    def _find(self, where: Where) -> Iterator[Erasure]:
        for document, _ in self._firestore.scan(self._records, where=where, timeout=TIMEOUT):
            fields = document_data(document)
            refuse_newer("An erasure", fields.get("format_version"), FORMAT_VERSION)
            yield msgspec.convert(fields, Erasure)


def erased_paths_of(erasures: Iterable[Erasure]) -> ErasedPaths:
    """Returns the paths of all these erasures. A path that was erased twice has the later cut-off."""
    in_order = sorted(erasures, key=lambda erasure: erasure.last_erased)
    return ErasedPaths(
        {key: erasure.last_erased for erasure in in_order for key in erasure.keys},
        frozenset(depth for erasure in in_order for depth in erasure.depths),
    )
