"""Runs one pass of some open erasures over the backups, the changelogs and every feature's stores."""

import uuid
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import chain, zip_longest

import msgspec

from firestore_relay.changelog.digest import key_of
from firestore_relay.erasure.paths import ErasedPaths
from firestore_relay.erasure.records import FORMAT_VERSION, KEYS_PER_RECORD, Erasure, Erasures
from firestore_relay.erasure.rows import portions
from firestore_relay.erasure.stores import ErasurePass
from firestore_relay.features.erase.backup_store import BackupStore
from firestore_relay.features.erase.changelog_store import ChangelogStore
from firestore_relay.features.erase.living import first_below
from firestore_relay.features.erase.receipt import Receipt
from firestore_relay.features.erase.search import Search, SearchResult
from firestore_relay.importing.scrub import in_batches
from firestore_relay.services import Services
from firestore_relay.settings.model import chosen_exports, require_state

# Eventarc redelivers for a day, and the queue's attempts and the streaming buffer add some hours.
IN_FLIGHT = timedelta(days=2)


class PassRunner:
    """Runs one pass, and saves each record before it touches its rows, so that a crash forgets nothing."""

    def __init__(self, services: Services, erasures: Sequence[Erasure], *, dry_run: bool) -> None:
        self.done = ErasurePass(ErasedPaths({}), dry_run)
        self._services = services
        self._erasures = list(erasures)
        self._records = records_of(services)
        settings = services.settings
        self._stores = [store for feature in services.features() for store in feature.stores(services)]
        self._sources: list[BackupStore | ChangelogStore] = [
            *([BackupStore(services, settings.buffering.backup)] if settings.buffering.backup else []),
            *(ChangelogStore(services, export, self._stores) for export in settings.exports.values()),
        ]

    def run(self, uids: Sequence[str] = ()) -> Receipt:
        """Erases the rows, and records what is left of each erasure.

        `uids` are the people's, if they are known.
        """
        began, search = datetime.now(UTC), Search(self._services, self._erasures)
        if search.owners:
            self._search(search)
        for paths in in_batches(erasure for erasure in self._erasures if erasure.keys):
            for store in (*self._sources, *self._stores):
                store.erase(replace(self.done, paths=paths))  # The copy shares the counts.
        if search.owners:
            self._erase_versions(search, uids)
        if not self.done.dry_run:
            self._record(search.findings, began)
        return self._receipt(search.findings)

    def _search(self, search: Search) -> None:
        """Makes erasures of their own of the documents that turn out to be deleted, and of those below."""
        cutoff = self._now()
        found = search.decide(chain.from_iterable(source.rows(search) for source in self._sources))
        self.done.found_keys.update(found.found)
        self.done.unclassified.extend(found.unclassified)
        # The descendants are recorded first, since nothing leads to them once their parents' rows are gone.
        self._add(self._erasures_below(found.parents))
        self._add(new_erasures(found.deleted, cutoff))
        self._save(gap_records(list(found.gaps), cutoff, found.kept_from))

        watched = (
            msgspec.structs.replace(each, keys=each.parents) for each in self._erasures if each.parents
        )
        for parents in in_batches(watched):
            documents = chain.from_iterable(source.documents(parents) for source in self._sources)
            search.decide_descendants(documents, parents)
        if found.deleted_descendants:
            self._add(new_erasures(found.deleted_descendants, self._now()))

    def _erasures_below(self, parents: Mapping[str, set[str]]) -> Iterator[Erasure]:
        """Yields the records that cover what lies below people's deleted documents.

        Where Firestore has nothing left below a document, one key erases all of it. Otherwise the record
        only names the parent, and each pass looks up the documents below it one by one.
        """
        exports = self._services.settings.exports.values()
        databases = {
            path: {export.database for export in exports if export.collection.reaches(path.split("/"))}
            for path in parents
        }
        paths = [path for path in parents if databases[path]]
        if not paths:
            return
        mixed = {path for path, _ in first_below(self._services, paths)}
        mixed |= {path for path in paths if len(databases[path]) > 1}  # One key would erase namesakes too.
        cutoff = self._now()  # After the lookups, so that it covers a deletion that has just happened.
        depths = sorted({path.count("/") + 1 for path in paths})
        yield from new_erasures([key_of(f"{path}/") for path in paths if path not in mixed], cutoff, depths)

        by_person = defaultdict(list)
        for path in mixed:
            for person in parents[path]:
                by_person[person].append(key_of(f"{path}/"))
        for person, keys in by_person.items():
            for record in new_erasures(keys, cutoff, depths):
                changes = {"keys": [], "parents": record.keys, "parents_of": person}
                yield msgspec.structs.replace(record, format_version=FORMAT_VERSION, **changes)

    def _add(self, erasures: Iterable[Erasure]) -> None:
        added = list(erasures)
        self._save(added)
        self._erasures += added

    def _save(self, records: Iterable[Erasure]) -> None:
        for record in () if self.done.dry_run else records:
            self._records.save(record)

    def _now(self) -> datetime:
        return self._services.firestore(self._services.settings.database).now()

    def _erase_versions(self, search: Search, uids: Sequence[str]) -> None:
        for source in self._sources:
            source.erase_versions(search, self.done)
        lost, people = portions(list(search.findings.last_lost.items())), portions(list(search.people.by_key))
        for cutoffs, keys, readable in zip_longest(lost, people, [uids], fillvalue=()):
            for store in self._stores:
                store.erase(replace(self.done, paths=ErasedPaths(dict(cutoffs)), people=keys, uids=readable))

    def _record(self, found: SearchResult, began: datetime) -> None:
        keys_by_root: dict[str, set[str]] = {}
        for match in self.done.unclassified:
            keys_by_root.setdefault(match.root, set()).update(match.keys)
        for erasure in self._erasures:
            keys = erasure.all_keys
            pending = not self.done.pending_keys.isdisjoint(keys)
            roots = sorted(
                root for root, found_keys in keys_by_root.items() if not found_keys.isdisjoint(keys)
            )
            named = sum(found.still_naming[key] for key in keys)
            if pending or roots or began - erasure.cutoff < IN_FLIGHT:
                self._records.note_pass(erasure, pending=pending, unclassified=roots, still_named=named)
            elif erasure.parents and named:  # No row leads to those documents any more.
                self._records.leave_waiting(erasure)
            else:
                self._records.finish(erasure)

    def _receipt(self, found: SearchResult) -> Receipt:
        done, unclassified = self.done, Counter[str]()
        for match in done.unclassified:
            unclassified[match.root] += match.rows
        return Receipt(
            dry_run=done.dry_run,
            erasures=[] if done.dry_run else [erasure.id for erasure in self._erasures],
            removed=dict(done.removed),
            pending=dict(+done.pending),
            unclassified=dict(unclassified),
            repeated_until=max((erasure.cutoff + IN_FLIGHT for erasure in self._erasures), default=None),
            cleared=dict(+done.cleared),
            still_named=dict(sorted(found.still_named.items())),
            unreadable=sorted(found.unreadable),
            still_have_access=sorted(done.kept_uids),
            dropped=sorted(done.dropped),
        )


def new_erasures(keys: Sequence[str], cutoff: datetime, depths: Sequence[int] = ()) -> Iterator[Erasure]:
    """Yields as many new records as these keys need."""
    for some in portions(keys, KEYS_PER_RECORD):
        yield Erasure(id=new_id(), cutoff=cutoff, keys=list(some), depths=list(depths))


def gap_records(keys: Sequence[str], cutoff: datetime, kept_from: datetime | None) -> Iterator[Erasure]:
    """Yields the records that tell `restore` which documents lost versions.

    A repeated pass gives the same ids.
    """
    for some in portions(sorted(keys), KEYS_PER_RECORD):
        name = key_of(f"{kept_from} {''.join(some)}")
        yield Erasure(id=name, state="gaps", cutoff=cutoff, keys=list(some), kept_from=kept_from)


def new_id() -> str:
    """Returns a random id for a new record."""
    return uuid.uuid4().hex[:16]


def records_of(services: Services) -> Erasures:
    """Returns the store of erasures. Raises SettingsError without an export or a STATE_COLLECTION."""
    chosen_exports(services.settings, None)
    return Erasures(services.firestore(services.settings.database), require_state(services.settings))
