"""Checks the spelling of an export's hidden fields against a sample of its documents, and records the result.

The sample comes from Firestore, since a field that is hidden correctly is in no new row.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import timedelta
from itertools import chain
from typing import Any

import orjson

from firestore_relay.changelog.events import split_name
from firestore_relay.changelog.values import document_data
from firestore_relay.core.errors import ServiceError
from firestore_relay.features.hiding.spelling import Misspelling, SpellingCheck
from firestore_relay.importing.sample import sample_collections
from firestore_relay.jobs.status_store import Entry, age
from firestore_relay.services import Services
from firestore_relay.settings.model import Export
from firestore_relay.settings.paths import ANY_ID, CollectionPattern, Wildcard
from firestore_relay.upkeep.findings import note_run
from firestore_relay.warehouse.names import split_stored_name

CHECK_EVERY = timedelta(days=1)
MISSPELT_FIX = (
    "Correct the entry in .env and deploy. Then run `firestore-relay hiding --accept` and "
    "`firestore-relay redact --yes`. If the entry is right as it is, put backticks around its last key."
)

_PER_COLLECTION = 200


def find_misspellings(services: Services, export: Export) -> list[Misspelling]:
    """Returns the export's misspelt entries. It stops reading as soon as every entry has matched a field."""
    aliases = (alias for feature in services.features() for alias in feature.aliases(export))
    check = SpellingCheck(services.settings, export, aliases)
    documents = chain(_living(services, export, check.named_collections()), _stored(services, export))
    while check.unmatched and (document := next(documents, None)):
        check.add(*document)
    return list(check.misspellings())


def check_spelling(services: Services, export: Export) -> list[Misspelling]:
    """Returns the export's misspelt entries, and records them for `status`."""
    found = find_misspellings(services, export)
    note_run(
        services, _key(export), entries=export.privacy.digest, misspelt=[each._asdict() for each in found]
    )
    return found


def recorded_misspellings(
    export: Export, entries: Mapping[str, Entry], max_age: timedelta
) -> list[Misspelling] | None:
    """Returns what the last check found, or None if that is too old or was about other entries."""
    last = entries.get(_key(export), {})
    if last.get("entries") != export.privacy.digest or age(last) > max_age:
        return None
    return [Misspelling(**each) for each in last["misspelt"]]


def _key(export: Export) -> str:
    return f"spelling {export.name}"


def _living(services: Services, export: Export, named: set[str]) -> Iterator[tuple[str, Any]]:
    """Yields documents of the named collections, which may be rare, and then of each exported one."""
    firestore = services.firestore(export.database)
    patterns = (
        CollectionPattern(
            [Wildcard(f"id{n}") if part == ANY_ID else part for n, part in enumerate(name.split("/"))]
        )
        for name in sorted(named)
        if all(name.split("/")) and export.collection.can_hold(name)
    )
    scans = (each for pattern in patterns for each, _ in firestore.scan(pattern, limit=_PER_COLLECTION))
    others = sample_collections(firestore, export.collection, per_collection=_PER_COLLECTION)
    for document in chain(scans, others):
        if export.covers(path := split_name(document.name)[1]):
            yield path, document_data(document)


def _stored(services: Services, export: Export) -> Iterator[tuple[str, Any]]:
    """Yields the contents of some stored rows, whose documents may be gone. Listing rows is free."""
    bigquery = services.bigquery(export)
    # The documents are the main sample, so it does no harm if the table is missing, or is changing.
    with suppress(ServiceError):
        for row in bigquery.rows(export.changelog, 0, _PER_COLLECTION):
            root, path = split_stored_name(row["document_name"])
            if root not in export.other_roots and export.covers(path):
                with suppress(orjson.JSONDecodeError):
                    yield path, orjson.loads(row["data"] or row.get("old_data") or "{}")
