"""Checks the backup collection."""

from collections.abc import Iterator

from firestore_relay.adapters import resources
from firestore_relay.doctor.findings import Finding, ok, problem, warning
from firestore_relay.services import Services
from firestore_relay.settings.paths import CollectionPattern


def backlog(services: Services) -> Iterator[Finding]:
    """Checks that there is a backup collection, and that no row waits in it."""
    collection = services.settings.buffering.backup
    if collection is None:
        yield problem(
            "The backup is turned off, so a row is lost when its fifth attempt in the queue fails.",
            "Set BACKUP_COLLECTION to a collection or leave it empty, and deploy.",
        )
    elif count := services.firestore(services.settings.database).count(collection):
        yield warning(f"Documents in {collection}: {count:,}.", "Run `firestore-relay recover`.")
    else:
        yield ok(f"{collection} is empty.")


def exemption(services: Services, backups: CollectionPattern) -> Iterator[Finding]:
    """Checks that the backups are not indexed."""
    settings, api = services.settings, services.http(resources.FIRESTORE_ADMIN)
    if resources.is_enterprise(api, settings.project, settings.database):
        yield ok("The Enterprise edition indexes nothing by itself, so the backups need no exemption.")
    elif resources.indexes_every_field(api, settings.project, settings.database, str(backups.segments[-1])):
        yield warning(
            f"The fields of {backups} are indexed, so its rising timestamps cap it at 500 writes a second.",
            "Run `firestore-relay setup --write`, and then `firebase deploy --only firestore:indexes`.",
        )
    else:
        yield ok(f"{backups} is exempt from indexing.")
