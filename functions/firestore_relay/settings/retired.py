"""Warns of params from older versions of the extension, which have no effect here."""

from collections.abc import Iterator, Mapping

from firestore_relay.settings.model import Settings
from firestore_relay.settings.reader import DEFAULT_EXPORT, prefix_of

RETIRED = (
    "LOCATION",
    "DATABASE_ID",
    "DO_BACKFILL",
    # These only shaped that backfill.
    "IMPORT_COLLECTION_PATH",
    "IMPORT_BATCH_SIZE",
    "DOCS_PER_BACKFILL",
    "USE_COLLECTION_GROUP_QUERY",
)


def retired_params(environment: Mapping[str, str], settings: Settings) -> Iterator[str]:
    """Yields a warning for each retired param whose value differs from what the deploy does."""
    exports = [export for name, export in settings.exports.items() if name != DEFAULT_EXPORT]
    databases = {"": settings.database} | {prefix_of(export.name): export.database for export in exports}
    for prefix, database in databases.items():
        location, wanted, backfill = (
            environment.get(prefix + name, "").strip().lower() for name in RETIRED[:3]
        )
        if location and location != settings.region:
            yield (
                f"{prefix}LOCATION is ignored, so the functions run in {settings.region}. To move them, set "
                f"DATABASE_REGION={location}. Otherwise remove it."
            )
        if wanted and wanted != database:
            yield (
                f"{prefix}DATABASE_ID is ignored, so the database is {database}. To use {wanted}, set "
                f"{prefix}DATABASE={wanted}. Otherwise remove it."
            )
        if backfill in ("yes", "true"):
            yield f"{prefix}DO_BACKFILL is ignored. Remove it; `firestore-relay backfill` does that job."
