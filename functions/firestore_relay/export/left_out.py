"""Recognises the events of excluded collections by their header, so that they need no decoding."""

from firestore_relay.changelog.events import Event, paths_in_header
from firestore_relay.settings.paths import CollectionPattern


def is_left_out(collection: CollectionPattern, event: Event) -> bool:
    """Says whether the event's document is excluded, under every reading of its header."""
    return "document" in event.get_attributes() and all(
        map(collection.excluded.around, paths_in_header(event))
    )
