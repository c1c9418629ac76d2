"""Begins an erasure, and repeats it until nothing of its documents can be on its way."""

from collections.abc import Collection, Iterable, Sequence
from datetime import UTC, datetime

from firestore_relay.changelog.digest import key_of
from firestore_relay.changelog.events import update_time
from firestore_relay.changelog.redaction import require_key
from firestore_relay.core.errors import RelayError, SettingsError
from firestore_relay.core.logs import log
from firestore_relay.erasure.paths import keys_to_erase
from firestore_relay.erasure.people import checked_uids, plain_uid, recorded_person
from firestore_relay.erasure.records import Erasure
from firestore_relay.erasure.rows import portions
from firestore_relay.features.erase import passes
from firestore_relay.features.erase.checks import hashing_exports
from firestore_relay.features.erase.living import existing, living
from firestore_relay.features.erase.passes import PassRunner, gap_records, new_erasures, new_id, records_of
from firestore_relay.features.erase.receipt import BEYOND_REACH, HASHED_ADDRESS, Receipt
from firestore_relay.features.erase.targets import PathsToErase, is_exported, targets_of
from firestore_relay.jobs.scheduling import UpkeepRun
from firestore_relay.services import Services
from firestore_relay.settings.model import chosen_exports
from firestore_relay.settings.person_data import PERSON_DATA
from firestore_relay.warehouse.hiding import HidingRecord, disclosure

MAX_PASTS = 1000  # Each has a record of its own.
_PEOPLE_PER_RECORD = 500


def erase(
    services: Services,
    paths: Iterable[str],
    *,
    listed: Iterable[str] = (),
    recursive: bool = False,
    history_only: bool = False,
    dry_run: bool = False,
) -> Receipt:
    """Erases `paths` and the `listed` entries of a file, of which none can mean a whole collection.

    If one of the documents still exists, it raises and removes nothing, unless only their past is to go.
    """
    if recursive and history_only:
        raise SettingsError("Only single documents can lose their past. Leave out `recursive`.")
    exports = chosen_exports(services.settings, None)
    targets = targets_of(exports, paths, listed, recursive=recursive)
    if history_only:
        return _erase_history(services, targets, dry_run)
    cutoff = _now(services)
    still_exist = sorted(set(living(services, targets.paths, recursive=recursive).values()))
    if still_exist and not dry_run:
        raise RelayError(
            f"Nothing was erased, because Firestore still has {_some(still_exist)}, which verify would "
            "export again. Delete that first, or erase only its past with --history-only."
        )

    keys = _keys_by_path(services, targets.paths, recursive)
    depths = sorted({path.count("/") + 1 for path in targets.paths if recursive})
    erasures = list(new_erasures([key for some in keys.values() for key in some], cutoff, depths))
    first = _begin(services, erasures, dry_run)
    if not dry_run:  # The app or a restore may have created one before the records were saved.
        still_exist = sorted(set(living(services, targets.paths, recursive=recursive).values()))
    receipt = first.run()

    unmatched = dict(targets.refused)
    for path, entry in targets.paths.items():
        if first.done.found_keys.isdisjoint(keys[path]):
            exported = is_exported(exports, path, recursive=recursive)
            unmatched[entry] = "matches no row" if exported else "matches no export"
    return receipt._replace(unmatched=unmatched, still_exist=still_exist)


def _erase_history(services: Services, targets: PathsToErase, dry_run: bool) -> Receipt:
    """Erases the past versions of living documents, and the old_data of their present ones."""
    exports = chosen_exports(services.settings, None)
    if len(targets.paths) > MAX_PASTS:
        raise SettingsError(f"One erasure takes the past of at most {MAX_PASTS:,} documents. Split them up.")
    for export in exports:
        if not export.timestamp_is_event_time and any(map(export.covers, targets.paths)):
            raise SettingsError(
                f"A field fills `timestamp` in {export.changelog}, so nothing tells past rows from the "
                "present one. Delete the document, erase it, and create it again."
            )
    keys, erasures, alive = _keys_by_path(services, targets.paths, False), [], set()
    for path, document, read_time in existing(services, targets.paths, recursive=False):
        if path in alive:
            raise SettingsError(f"{path} exists in two exported databases, so it has no one present version.")
        alive.add(path)
        written = update_time(document)
        erasures.append(Erasure(id=new_id(), cutoff=read_time, keys=keys[path], kept_from=written))
    gaps = [gap for each in erasures for gap in gap_records(each.keys, each.cutoff, each.kept_from)]
    receipt = _begin(services, erasures, dry_run, gaps).run()

    unmatched = dict(targets.refused)
    for path in targets.paths.keys() - alive:
        exported = is_exported(exports, path, recursive=False)
        gone = "is not in Firestore. If it was deleted, erase it without --history-only"
        unmatched[targets.paths[path]] = gone if exported else "matches no export"
    return receipt._replace(unmatched=unmatched)


def erase_people(services: Services, uids: Iterable[str], *, dry_run: bool = False) -> Receipt:
    """Erases the data that PERSON_DATA finds for these people. Living documents that name them are listed."""
    settings, people = services.settings, checked_uids(uids)
    if not settings.get(PERSON_DATA):
        raise SettingsError("Say where a person's data is, as in PERSON_DATA=users/{uid}, orders.userId.")
    for export in hashing_exports(settings):  # Another key would find nothing, and call that erased.
        require_key(export)
        changelog = services.bigquery(export).table(export.changelog)
        if changelog and (cause := disclosure(export, HidingRecord.on(changelog))):
            raise SettingsError(
                f"Nobody was erased, because {cause}. Use the params and the key of your deploy."
            )
    cutoff = _now(services)
    erasures = [
        Erasure(id=new_id(), cutoff=cutoff, people=[recorded_person(settings, uid) for uid in some])
        for some in portions(people, _PEOPLE_PER_RECORD)
    ]
    # Only an earlier erasure of the same people still knows what lay below their documents.
    keys = {uid: key_of(plain_uid(uid)) for uid in people}
    earlier = records_of(services).parents_of(set(keys.values()))
    first = _begin(services, erasures, dry_run, earlier=earlier)
    receipt = first.run(people)

    found = first.done.found_keys | {each.parents_of for each in earlier}
    unmatched = (uid for uid in people if uid not in first.done.found_uids and keys[uid] not in found)
    may_be_hashed = hashing_exports(settings) and any("@" in uid for uid in people)
    return receipt._replace(
        unmatched=dict.fromkeys(unmatched, "matches no row"),
        beyond_reach=(HASHED_ADDRESS, *BEYOND_REACH) if may_be_hashed else BEYOND_REACH,
    )


def start_for_deleted_account(services: Services, uid: str, email: str | None, event_id: str) -> None:
    """Opens the erasure of a deleted account's data, and leaves the search to the next run of upkeep.

    The accounts that are deleted between two runs thus share one scan. An event that is delivered twice
    writes the same record twice.
    """
    for export in hashing_exports(services.settings):
        require_key(export)
    people = [recorded_person(services.settings, each) for each in (uid, email) if each]
    records_of(services).save(Erasure(id=key_of(event_id), cutoff=_now(services), people=people))


def repeat(services: Services, *, only_if_due: bool = False, dry_run: bool = False) -> Receipt:
    """Repeats the open erasures. Erasures of one kind share their scans, so all of them run if one is due."""
    erasures = records_of(services).open()
    if only_if_due:
        due = {erasure.needs_search for erasure in erasures if _is_due(erasure)}
        erasures = [erasure for erasure in erasures if erasure.needs_search in due]
    if any(erasure.people for erasure in erasures) and not services.settings.get(PERSON_DATA):
        PassRunner(services, [each for each in erasures if not each.people], dry_run=dry_run).run()
        raise SettingsError("A person's erasure is open, but PERSON_DATA is not set. Set it, and deploy.")
    return PassRunner(services, erasures, dry_run=dry_run).run()


def repeat_on_schedule(services: Services, run: UpkeepRun) -> None:
    """Repeats the due erasures for upkeep. A person ordered them, so no cap on bytes applies."""
    receipt = repeat(services.bounded(None, run.timeout), only_if_due=True)
    if receipt.erasures:
        totals = {"removed": sum(receipt.removed.values()), "pending": sum(receipt.pending.values())}
        log.info("Erasure repeated", extra={"erasures": len(receipt.erasures), **totals})


def _begin(
    services: Services,
    erasures: Sequence[Erasure],
    dry_run: bool,
    gaps: Sequence[Erasure] = (),
    earlier: Sequence[Erasure] = (),
) -> PassRunner:
    records = records_of(services)
    if not dry_run:
        for record in (*gaps, *erasures):
            records.save(record)  # First, so that from now on nothing brings the rows back.
    return PassRunner(services, [*erasures, *earlier], dry_run=dry_run)


def _now(services: Services) -> datetime:
    return services.firestore(services.settings.database).now()


def _some(paths: Sequence[str]) -> str:
    return ", ".join(paths[:5]) + (f" and {len(paths) - 5:,} more" if paths[5:] else "")


def _keys_by_path(services: Services, paths: Collection[str], recursive: bool) -> dict[str, list[str]]:
    """Returns each path's keys.

    They include the extension's spelling, which read names as Latin-1 and trimmed them.
    """
    keys = {path: keys_to_erase(path, recursive=recursive) for path in paths}
    spellings = ((path, path.encode().decode("latin-1").rstrip(" ")) for path in paths)
    garbled = {path: spelling for path, spelling in spellings if spelling != path}
    taken = living(services, set(garbled.values()), recursive=recursive)  # By a document in its own right.
    for path, spelling in garbled.items():
        if spelling not in taken:
            keys[path] += keys_to_erase(spelling, recursive=recursive)
    return keys


def _is_due(erasure: Erasure) -> bool:
    """Returns whether to repeat an erasure now. Passes grow rarer as late rows become unlikely."""
    now = datetime.now(UTC)
    age = now - erasure.cutoff
    can_finish = age >= passes.IN_FLIGHT and not erasure.unclassified
    pause = age / 2 if erasure.needs_search else age / 8  # A search is billed for the contents.
    return can_finish or not erasure.repeated or now - erasure.repeated >= pause
