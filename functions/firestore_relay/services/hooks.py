"""Describes what features hand to `status` and to the check of hidden fields."""

from collections.abc import Iterable
from typing import NamedTuple


class Attention(NamedTuple):
    """Something that needs a person, and what they should type."""

    problem: str
    command: str


class Alias(NamedTuple):
    """Holds a name that the user gave to a collection's table or, with `field`, to that field's column."""

    name: str
    collection: str
    field: tuple[str, ...] = ()


class StatusPart(NamedTuple):
    """Holds one line of `status`."""

    key: tuple[str, ...]  # Where `value` stands in the JSON report.
    value: object
    title: str
    text: str | None  # None leaves the line out, and keeps the JSON.
    attention: Iterable[Attention] = ()
