"""Says where PERSON_DATA cannot find a person, because of what is exported and hidden."""

from collections.abc import Iterator, Sequence
from typing import Any

from firestore_relay.settings.model import Export, Settings
from firestore_relay.settings.paths import ANY_DEPTH, ANY_ID
from firestore_relay.settings.person_data import PERSON_DATA, PersonPlace
from firestore_relay.settings.selectors import only_fields, with_replaced, without_fields


def warnings(settings: Settings) -> Iterator[str]:
    """Yields a warning for each entry of PERSON_DATA that can find nobody."""
    for place in settings.reader(PERSON_DATA):
        exports = _exports_of(settings, place)
        if not exports:
            yield f"In PERSON_DATA, {place.text} is in no exported collection. Check its spelling."
        elif place.field is not None and any(
            _stored(export, place) not in ("plain", "hashed") for export in exports
        ):
            yield (
                f"`erase --person` cannot find people by {place.text}, since rows leave that field out, or "
                "hash a whole map that holds the uid. Name the map's fields in HASH_FIELDS instead."
            )


def hashing_exports(settings: Settings) -> list[Export]:
    """Returns the exports whose rows hold a uid as its hash."""
    places = [place for place in settings.get(PERSON_DATA) if place.field is not None]
    hashing = {e.name for each in places for e in _exports_of(settings, each) if _stored(e, each) == "hashed"}
    return [export for name, export in settings.exports.items() if name in hashing]


def _exports_of(settings: Settings, place: PersonPlace) -> Sequence[Export]:
    segments = place.collection.split("/")

    def holds(export: Export) -> bool:
        if place.field is not None and segments[0] != ANY_DEPTH:
            return export.collection.can_hold(place.collection)
        return export.collection.reaches(segments)

    return list(filter(holds, settings.exports.values()))


def _stored(export: Export, place: PersonPlace) -> Any:
    """Returns what a row holds of a uid in the place's field: "plain", "hashed" or None."""
    path = [*(place.field or ()), *["a uid"] * place.is_map]
    data: Any = "plain"
    for key in reversed(path):
        data = {key: data}
    include, exclude, hashed = export.privacy.at(f"{place.collection.removeprefix(f'{ANY_DEPTH}/')}/{ANY_ID}")
    data = without_fields(only_fields(data, include) if include else data, exclude)
    data = with_replaced(data, hashed, lambda value: "hashed")
    for key in path:
        data = data.get(key) if isinstance(data, dict) else None
    return "plain" if data and place.is_map else data  # Hashing a map's values leaves its keys.
