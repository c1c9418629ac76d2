"""Checks the spelling of the params that hide fields."""

from collections.abc import Iterator

from firestore_relay.doctor.findings import Finding, ok, problem
from firestore_relay.features.hiding.sample import MISSPELT_FIX, find_misspellings
from firestore_relay.services import Services
from firestore_relay.settings.model import Export


def spelling(services: Services, export: Export) -> Iterator[Finding]:
    """Checks that no entry misses a field that it resembles, in a sample of the documents."""
    found = find_misspellings(services, export)
    yield from (problem(str(each), MISSPELT_FIX) for each in found)
    if not found:
        yield ok("In a sample of the documents, no entry that hides fields misses a field that it resembles.")
