"""Sums up sampled documents as a list of their fields. The list holds no value, and no key that is an id."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

from firestore_relay.features.derived_tables.column_types import type_for
from firestore_relay.features.derived_tables.fields.sensitive import (
    Concern,
    concern_of_name,
    concern_of_value,
)
from firestore_relay.features.derived_tables.keys import is_id
from firestore_relay.features.derived_tables.shapes import Shape
from firestore_relay.features.derived_tables.typed.names import dotted
from firestore_relay.features.derived_tables.typed.tables_file import TYPE_WORDS

# Such a value says too little to need hiding, as with emailVerified or tokenExpiresAt.
_HARMLESS = frozenset({"boolean", "empty_array"})


class FoundField(NamedTuple):
    """Describes a field of one collection, as the sample shows it."""

    name: str  # Such as items[].sku, or members.*.email in a map that is keyed by data.
    selector: str  # Its path in EXCLUDE_FIELDS, which reaches into an array's members by itself.
    types: dict[str, int]  # How many values have each, the commonest first.
    concern: Concern | None


class ValueShape(Shape):
    """Extends `Shape` to note which strings look like personal data or secrets."""

    concern: Concern | None = None

    def add(self, value: Any, hint: Any = None, *, has_hints: bool = False) -> None:
        super().add(value, hint, has_hints=has_hints)
        for each in value if isinstance(value, list) else [value]:
            if isinstance(each, str) and self.concern != "secret":
                self.concern = concern_of_value(each) or self.concern

    def merge(self, other: Self) -> None:
        """Adds what another has counted."""
        self.kinds += other.kinds
        self.concern = (
            "secret" if "secret" in (self.concern, other.concern) else self.concern or other.concern
        )
        for key, inner in other.keys.items():
            self.keys.setdefault(key, type(self)(inner.depth)).merge(inner)
        if other.members:
            self.members = self.members or type(self)(other.members.depth)
            self.members.merge(other.members)


def fields_of(shape: ValueShape, name: str = "", selector: str = "") -> Iterator[FoundField]:
    """Yields the fields in and below the maps that a shape has counted, in order of name."""
    is_data = bool(name) and shape.is_keyed_by_data()
    named = {key: inner for key, inner in shape.keys.items() if not (is_data or is_id(key))}
    steps = [(dotted([key]), key, inner) for key, inner in sorted(named.items())]
    if others := [inner for key, inner in shape.keys.items() if key not in named]:
        steps.append(("*", "", merged := ValueShape(others[0].depth)))
        for other in others:
            merged.merge(other)
    for step, key, inner in steps:
        inner_name, inner_selector = (f"{each}.{step}" if each else step for each in (name, selector))
        types: Counter[str] = Counter()
        for kind, count in inner.kinds.items():
            types[TYPE_WORDS.get(type_for(kind), "array")] += count
        yield FoundField(inner_name, inner_selector, dict(types.most_common()), _concern(key, inner))
        yield from fields_of(inner, inner_name, inner_selector)
        if inner.members:
            yield from fields_of(inner.members, f"{inner_name}[]", inner_selector)


def _concern(key: str, shape: ValueShape) -> Concern | None:
    by_name = concern_of_name(key) if not shape.kinds or shape.kinds.keys() - _HARMLESS else None
    if by_name == "secret" and shape.kinds.keys() <= {"integer", "double"} and key.lower().endswith("s"):
        by_name = None  # A count, such as promptTokens.
    by_keys = next(filter(None, map(concern_of_value, shape.keys)), None)  # A map that is keyed by address.
    found = {by_name, shape.concern, by_keys, "personal" if shape.kinds["geopoint"] else None}
    return "secret" if "secret" in found else "personal" if "personal" in found else None
