"""Keeps an event's entries as UTF-8 JSON while they wait for a service."""

from collections.abc import Iterator, Sequence
from typing import Any, Self, TypeGuard

import orjson

# An entry is a row as insertAll takes it: {"insertId": …, "json": row}.
Entry = dict[str, Any]


def are_entries(found: object) -> TypeGuard[list[Entry]]:
    """Says whether this is a list of rows in the form that insertAll takes."""
    return isinstance(found, list) and all(
        isinstance(entry, dict) and isinstance(entry.get("json"), dict) for entry in found
    )


class Packed(Sequence[Entry]):
    """Reads like the list of entries, and decodes them anew at each reading.

    As Python strings they can take four times the room: one emoji widens every character beside it.
    """

    __slots__ = ("_count", "json")

    def __init__(self, json: bytes, count: int) -> None:
        self.json = json
        self._count = count

    @classmethod
    def of(cls, entries: Sequence[Any]) -> Self:
        """Packs the entries, unless they are packed already."""
        if isinstance(entries, cls):
            return entries
        # This makes a copy of the exact size. orjson's own buffer is several times its content.
        return cls(memoryview(orjson.dumps(entries)).tobytes(), len(entries))

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Entry]:
        yield from orjson.loads(self.json)

    def __getitem__(self, index: Any) -> Any:
        return orjson.loads(self.json)[index]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)
