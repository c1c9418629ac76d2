"""Keeps the collections that we write to apart from those that fire our triggers."""

from firestore_relay.settings import params
from firestore_relay.settings.model import BACKUP_LEASES, BACKUP_PARTS, Settings
from firestore_relay.settings.paths import CollectionPattern
from firestore_relay.settings.reader import Reader, prefix_of
from firestore_relay.settings.upkeep import RESTORE_CHILDREN, STATE_CHILDREN

DEFAULT_BACKUPS = "firestoreRelayBackups"
# A wildcard for a collection's id matches any name of ours, but only at its own depth.
_NESTING, _DEEPEST = "firestoreRelay/data/", 10


def default_backup(settings: Settings) -> CollectionPattern:
    """Returns the collection that an empty BACKUP_COLLECTION stands for.

    That is the first which fires no trigger, or else the first which fires only those that drop its events.
    """
    triggers = list(_triggers(settings).values())
    for avoided in (triggers, [trigger for trigger in triggers if not trigger.is_open_ended]):
        for depth in range(_DEEPEST):
            backup = CollectionPattern.parse(_NESTING * depth + DEFAULT_BACKUPS)
            if not any(trigger.overlaps(written) for trigger in avoided for written in _below_backup(backup)):
                return backup
    return CollectionPattern([DEFAULT_BACKUPS])  # The guard refuses it, and names the trigger.


def restore_homes(settings: Settings, database: str) -> list[CollectionPattern]:
    """Returns the collections below which a database holds the records of restores. New ones go to the first.

    A record is committed together with the documents, so each database has its own. Without
    STATE_COLLECTION it lies below the default backups.
    """
    top_level = CollectionPattern([DEFAULT_BACKUPS])
    if database != settings.database:
        return [top_level]
    # A new trigger can move the default backups, and the earlier records then stay where they are.
    homes = filter(None, [settings.state, default_backup(settings), top_level])
    return list({str(home): home for home in homes}.values())


def without_own_collections(settings: Settings) -> Settings:
    """Has each export that names no collection leave out ours, since it could match any name for them."""
    chosen = (settings.buffering.backup, settings.state, settings.claims.signals)
    # The default backups may be left from before BACKUP_COLLECTION was set.
    ours = [[DEFAULT_BACKUPS], *(collection.literal_prefix for collection in chosen if collection)]
    exports = dict(settings.exports)
    for name, export in exports.items():
        if export.collection.is_open_ended and export.database == settings.database:
            homes = [home.literal_prefix for home in restore_homes(settings, export.database)]
            exports[name] = export._replace(collection=export.collection.without([*ours, *homes]))
        elif export.database != settings.database and _meets_restore_records(export.collection):
            exports[name] = export._replace(collection=export.collection.without([[DEFAULT_BACKUPS]]))
    return settings._replace(exports=exports)


def guard_against_loops(settings: Settings, read: Reader) -> None:
    """Refuses a collection of ours whose documents could fire one of our triggers."""
    written = []
    if (backup := settings.buffering.backup) and settings.exports:
        written += [(params.BACKUP_COLLECTION, collection) for collection in _below_backup(backup)]
    if (signals := settings.claims.signals) and settings.claims.enabled:
        written.append((params.CLAIMS_SIGNAL_COLLECTION, signals))
        if backup and backup.overlaps(signals):
            read.refuse(
                params.CLAIMS_SIGNAL_COLLECTION, "clients read it, so it cannot be the backup collection"
            )

    if state := settings.state:
        children = map(state.child, (*STATE_CHILDREN, *RESTORE_CHILDREN, BACKUP_LEASES))
        written += [(params.STATE_COLLECTION, collection) for collection in (state, *children)]
        if any(other and other.overlaps(state) for other in (backup, signals)):
            read.refuse(params.STATE_COLLECTION, "use a collection apart from backups and signals")

    for param, collection in written:
        for key, trigger in _triggers(settings).items():
            if trigger.overlaps(collection) and not trigger.is_open_ended:
                read.refuse(
                    param,
                    f"our writes to {collection} would fire the trigger on {key}={trigger}, which can loop; "
                    "choose a collection outside that path",
                )


def _triggers(settings: Settings) -> dict[str, CollectionPattern]:
    """Returns the triggers' patterns in the database of our own collections, by the param of each."""
    exported = {
        prefix_of(name) + params.COLLECTION_PATH.name: export.collection
        for name, export in settings.exports.items()
        if export.database == settings.database
    }
    return exported | {name: pattern for name, pattern in settings.claims.watched.items() if pattern}


def _meets_restore_records(pattern: CollectionPattern) -> bool:
    return any(
        pattern.overlaps(CollectionPattern([DEFAULT_BACKUPS]).child(each)) for each in RESTORE_CHILDREN
    )


def _below_backup(backup: CollectionPattern) -> list[CollectionPattern]:
    return [backup, backup.child(BACKUP_PARTS), backup.child(BACKUP_LEASES)]
