"""Finds the documents that Firestore still has, which verify would export again."""

from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from firestore_relay.adapters.firestore.client import Firestore, Snapshot
from firestore_relay.adapters.firestore.names import can_exist
from firestore_relay.adapters.firestore.snapshots import snapshots
from firestore_relay.features.erase.targets import is_exported
from firestore_relay.services.needs import HasDocuments
from firestore_relay.settings.paths import CollectionPattern, Wildcard

_LOOKUPS_AT_ONCE = 16


def living(services: HasDocuments, paths: Collection[str], *, recursive: bool) -> dict[str, str]:
    """Maps each path to a document that Firestore still has at it or, if `recursive`, below it."""
    below = dict(first_below(services, paths)) if recursive else {}
    return below | {each.path: each.path for each in existing(services, paths, recursive=recursive)}


def existing(services: HasDocuments, paths: Collection[str], *, recursive: bool) -> Iterator[Snapshot]:
    """Yields the documents that exist at these paths, in the databases from which they are exported."""
    exports = services.settings.exports.values()
    for database in {export.database for export in exports}:
        its_exports = [export for export in exports if export.database == database]
        exported = (p for p in paths if can_exist(p) and is_exported(its_exports, p, recursive=recursive))
        yield from (each for each in snapshots(services.firestore(database), exported) if each.document)


def first_below(services: HasDocuments, paths: Collection[str]) -> Iterator[tuple[str, str]]:
    """Yields each path below which Firestore has an exported document, with one such document."""
    with ThreadPoolExecutor(_LOOKUPS_AT_ONCE) as pool:
        for export in services.settings.exports.values():
            parents = [path for path in paths if export.collection.reaches(path.split("/"))]
            look_below = partial(_exported_below, services.firestore(export.database), export.collection)
            for parent, document in zip(parents, pool.map(look_below, parents), strict=True):
                if document:
                    yield parent, document


def _exported_below(firestore: Firestore, exported: CollectionPattern, parent: str) -> str | None:
    """Returns the path of the first exported document below the parent, if there is one."""
    if can_exist(parent):  # Most have nothing below them, which a query on that one document shows.
        descendants = CollectionPattern([*parent.split("/"), Wildcard("path", many=True)])
        if not list(firestore.scan(descendants, fields=[], limit=1)):
            return None
    following = firestore.first_after(exported, f"{parent}/")
    return following if following and following.startswith(f"{parent}/") else None
