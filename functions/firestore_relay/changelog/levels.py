"""Decodes documents a nesting level at a time, because a Python call for each value is most of their cost.

All values of a level are parsed at once, as wire.py explains, and equal maps and arrays only once. The hints
of data_types, if they are wanted, travel beside the values and in the same order.
"""

from collections.abc import Iterator, Sequence
from itertools import compress, islice, repeat
from operator import itemgetter
from typing import Any, TypeVar

from firestore_relay.changelog import wire
from firestore_relay.changelog.data_types import (
    TELLING_KEYS,
    Hint,
    array_hint,
    field_hints,
    map_hint,
    scalar_hints,
)
from firestore_relay.changelog.forms import SCALARS, Json, map_or_vector
from firestore_relay.core.errors import RelayError

T = TypeVar("T")
ByTag = dict[int, Iterator[T]]

MAX_DEPTH = 100  # Firestore allows 20.
_SMALL_VALUE = 4096
# No other thread runs during a call into C, so a level is taken apart this many values at a time.
_SLICE = 2048

# A value's first byte, its tag, says what kind it is. These are the scalars', by field number.
_TAGS = {1: 0x08, 2: 0x10, 3: 0x19, 5: 0x2A, 8: 0x42, 10: 0x52, 11: 0x58, 17: 0x8A, 18: 0x92}
_MAP, _ARRAY = 0x32, 0x4A
# With these tables, bytes.translate turns a level's tags into a mask.
_IS_SCALAR, _IS_MAP, _IS_ARRAY = (
    bytes(tag in tags for tag in range(256)) for tags in (set(_TAGS.values()), {_MAP}, {_ARRAY})
)
_END = b"\x7a\x00"  # This value, of a kind that Firestore lacks, marks the end of each container.
_END_OF_DOCUMENT = wire.Documents(entries={"values": [_END]}).SerializeToString()
_END_OF_MAP = wire.Values(map={"entries": {"values": [_END]}}).SerializeToString()
_END_OF_ARRAY = wire.Values(array={"values": [_END]}).SerializeToString()


class IrregularError(Exception):
    """The bytes are valid protobuf that this decoder cannot read, such as a map entry without its key."""


def decode(documents: Sequence[bytes], root: str, typed: bool) -> list[tuple[Json, Json | None]]:
    """Returns the fields of each serialized document, with their hints if `typed`. Equal parts are shared."""
    entries = wire.Documents.FromString(_END_OF_DOCUMENT.join([*documents, b""])).entries
    members, (*sizes, rest), hints = _level([entries.values], root, 1, typed)
    keys = entries.keys[:]
    if len(sizes) != len(documents) or sum(sizes) != len(keys) or rest:
        raise IrregularError
    found = field_hints(keys, list(hints), sizes) if hints else repeat(None)
    return list(zip(_dicts(keys, members, sizes), found, strict=False))


def _level(
    sources: Sequence[Sequence[bytes]], root: str, depth: int, typed: bool
) -> tuple[Iterator[Any], list[int], Iterator[Hint] | None]:
    """Decodes the values of one nesting level.

    Returns them in order, how many stand before each _END and after the last, and their hints if there are
    any.
    """
    if depth > MAX_DEPTH + 1:
        raise RelayError(f"The document is nested more than {MAX_DEPTH} levels deep")
    tags, scalars, maps, arrays = _sorted_by_kind(sources)
    forms, hints = _scalars(scalars, tags, root, typed)
    if maps or arrays:
        more_forms, more_hints = _containers(maps, arrays, root, depth + 1, typed)
        forms, hints = forms | more_forms, hints | more_hints
    runs = tags.split(_END[:1])
    kinds = b"".join(runs)
    in_order = _in_order(dict.fromkeys(forms, repeat(None)) | hints, kinds) if hints else None
    return _in_order(forms, kinds), list(map(len, runs)), in_order


def _sorted_by_kind(sources: Sequence[Sequence[bytes]]) -> tuple[bytes, bytes, list[bytes], list[bytes]]:
    """Returns the tags of all values, then the scalars joined, the maps and the arrays."""
    all_tags, scalars = [], []
    maps: list[bytes] = []
    arrays: list[bytes] = []
    for source in sources:
        for start in range(0, len(source), _SLICE):
            raw = source[start : start + _SLICE]
            try:
                tags = bytes(map(itemgetter(0), raw))
            except IndexError:
                raise IrregularError from None
            all_tags.append(tags)
            scalars.append(b"".join(compress(raw, tags.translate(_IS_SCALAR))))
            if _MAP in tags:
                maps += compress(raw, tags.translate(_IS_MAP))
            if _ARRAY in tags:
                arrays += compress(raw, tags.translate(_IS_ARRAY))
    return b"".join(all_tags), b"".join(scalars), maps, arrays


def _in_order(of_kind: ByTag[T], kinds: bytes) -> Iterator[T]:
    """Interleaves the values of the different kinds, in the order that the tags give."""
    if len(of_kind) == 1:
        return of_kind[kinds[0]]
    return map(next, map(of_kind.__getitem__, kinds))


def _scalars(joined: bytes, tags: bytes, root: str, typed: bool) -> tuple[ByTag[Any], ByTag[Hint]]:
    """Decodes a level's scalars, and returns their forms and hints by tag.

    Each value holds at least one field of its own kind. So if the counts agree, no value holds anything else.
    """
    forms, hints = {}, {}
    for field, values in wire.Values.FromString(joined).ListFields():
        tag = _TAGS.get(field.number)
        if tag is None or len(values) != tags.count(tag):
            raise IrregularError
        if not field.message_type:  # Timestamps and geopoints are cheaper to read one by one.
            values = values[:]
        decoded = SCALARS[field.number](values, root)
        forms[tag] = iter(decoded)
        if typed and (found := scalar_hints(field.number, values, decoded)):
            hints[tag] = iter(found)
    if tags.translate(None, bytes([*forms, _MAP, _ARRAY, _END[0]])):
        raise IrregularError
    return forms, hints


def _containers(
    maps: list[bytes], arrays: list[bytes], root: str, depth: int, typed: bool
) -> tuple[ByTag[Any], ByTag[Hint]]:
    """Decodes a level's maps and arrays. What they hold makes the next level."""
    new_maps, new_arrays = _distinct(maps), _distinct(arrays)
    keys, sources = _members(new_maps, new_arrays)
    members, sizes, inner = _level(sources, root, depth, typed)
    map_sizes, array_sizes = sizes[: len(new_maps)], sizes[len(new_maps) : -1]
    if len(array_sizes) != len(new_arrays) or sum(map_sizes) != len(keys) or sizes[-1]:
        raise IrregularError
    forms: ByTag[Any] = {}
    hints: ByTag[Hint] = {}
    if maps:
        dicts = _dicts(keys, members, map_sizes)
        found: Sequence[Any] = field_hints(keys, list(islice(inner, len(keys))), map_sizes) if inner else ()
        if not TELLING_KEYS.isdisjoint(keys):
            found = list(map(map_hint, dicts, found or repeat(None))) if typed else ()
            dicts = list(map(map_or_vector, dicts))
        forms[_MAP] = _repeated(maps, new_maps, dicts)
        if found:
            hints[_MAP] = _repeated(maps, new_maps, found)
    if arrays:
        forms[_ARRAY] = _repeated(arrays, new_arrays, _lists(members, array_sizes))
        if inner:
            hints[_ARRAY] = _repeated(arrays, new_arrays, list(map(array_hint, _lists(inner, array_sizes))))
    return forms, hints


def _members(maps: list[bytes], arrays: list[bytes]) -> tuple[list[str], list[Sequence[bytes]]]:
    """Returns the maps' keys, and the members of the maps and arrays with an _END after each container."""
    keys, sources = [], []
    if maps:
        entries = _parse(_END_OF_MAP.join([*maps, b""])).entries
        keys = entries.keys[:]
        sources.append(entries.values)
    if arrays:
        sources.append(_parse(_END_OF_ARRAY.join([*arrays, b""])).values)
    return keys, sources


def _parse(joined: bytes) -> Any:
    kinds = wire.Values.FromString(joined).ListFields()
    if len(kinds) != 1:
        raise IrregularError
    return kinds[0][1]


def _dicts(keys: list[str], members: Iterator[Any], sizes: list[int]) -> list[Json]:
    return list(map(dict, map(islice, repeat(zip(keys, members, strict=False)), sizes)))


def _lists(members: Iterator[T], sizes: list[int]) -> list[list[T]]:
    return list(map(list, map(islice, repeat(members), sizes)))


def _distinct(raw: list[bytes]) -> list[bytes]:
    """Drops repeated containers, unless they are large.

    Large ones cost more to hash than to decode, and what they have in common is found a level down.
    """
    return list(dict.fromkeys(raw)) if sum(map(len, raw)) < _SMALL_VALUE * len(raw) else raw


def _repeated(raw: list[bytes], distinct: list[bytes], decoded: Sequence[T]) -> Iterator[T]:
    """Returns the decoded form of each container in `raw`, given those of the distinct ones."""
    if len(distinct) == len(raw):
        return iter(decoded)
    return map(dict(zip(distinct, decoded, strict=True)).__getitem__, raw)
