"""The claims' part in the erasure of a person."""

from collections.abc import Iterable

from firestore_relay.services import Services
from firestore_relay.services.hooks import ErasurePass
from firestore_relay.settings.model import Export


class ClaimsStore:
    """What the claims keep under a person's uid. It holds no exported field."""

    def __init__(self, services: Services) -> None:
        self._services = services

    def erase(self, erasure: ErasurePass) -> None:
        if erasure.uids:
            deleted, kept = self._services.claims_state().forget(erasure.uids, dry_run=erasure.dry_run)
            erasure.removed.update(collection for _, collection in deleted)
            erasure.found_uids.update(kept, (uid for uid, _ in deleted))
            erasure.kept_uids.update(kept)

    def redact(self, export: Export) -> Iterable[str]:
        return ()
