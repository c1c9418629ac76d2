"""Picks fields out of a document's data by paths such as cards.*.number or **.email.

A path runs through arrays. `*` stands for any key at its level, or for an array's members. `**` stands for
any number of levels, including none.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

Paths = Sequence[Sequence[str]]

_GONE = object()
_WILDCARD_LIKE = re.compile(r"[*{}\[\]<>]|^\$")


class Quoted(str):
    """A key that was written in backticks, and so is no wildcard."""


def is_wildcard(key: str) -> bool:
    """Returns whether a path's key stands for any key."""
    return key == "*" and not isinstance(key, Quoted)


def is_any_depth(key: str) -> bool:
    """Returns whether a path's key stands for any number of levels."""
    return key == "**" and not isinstance(key, Quoted)


def looks_like_wildcard(key: str) -> bool:
    """Returns whether a key was probably meant as a pattern, such as *, card*, {uid}, $id or cards[0]."""
    return not isinstance(key, Quoted) and bool(_WILDCARD_LIKE.search(key))


def check_wildcards(path: Sequence[str]) -> None:
    """Raises ValueError, with the fix, for a key that looks like a pattern and would match only itself."""
    for key in path:
        if looks_like_wildcard(key) and not (is_wildcard(key) or is_any_depth(key)):
            raise ValueError(
                f"{key} would match only a key of just that name. Write * for any key and ** for any depth, "
                "leave out the indexes of arrays, or put backticks around the key if you mean that name"
            )
    if sum(map(is_any_depth, path)) > 1 or any(map(is_any_depth, path[-1:])):
        raise ValueError("write ** at most once, and before a key, as in **.email")


def without_fields(data: Any, paths: Paths) -> Any:
    """Returns a copy of `data` that lacks the fields at `paths`. The copy shares the values that it keeps."""
    return with_replaced(data, paths, lambda value: _GONE)


def values_at(data: Any, paths: Paths) -> list[Any]:
    """Returns the values of the fields at `paths`."""
    values: list[Any] = []
    with_replaced(data, paths, values.append)
    return values


def with_replaced(data: Any, paths: Paths, replace: Callable[[Any], Any]) -> Any:
    """Returns a copy of `data` in which `replace` has been applied to the fields at `paths`."""

    def child(value: Any, rests: Paths) -> Any:
        return with_replaced(value, rests, replace) if all(rests) else replace(value)

    if paths and isinstance(data, list):
        rests = _for_members(paths)
        return [kept for member in data if (kept := child(member, rests)) is not _GONE]
    if paths and isinstance(data, dict):
        here, deeper = _split_by_depth(paths)
        pairs = (
            (key, child(value, [*_after(here, key), *_after_dotted(here, key), *deeper]))
            for key, value in data.items()
        )
        return {key: value for key, value in pairs if value is not _GONE}
    return data


def only_fields(data: Any, paths: Paths) -> Any:
    """Returns a copy of a map or array with the fields at `paths`, and whatever leads to them."""

    def child(value: Any, rests: Paths) -> Any:
        if not all(rests):
            return value
        return only_fields(value, rests) if rests and isinstance(value, dict | list) else _GONE

    if isinstance(data, list):
        rests = _for_members(paths)
        return [kept for member in data if (kept := child(member, rests)) is not _GONE]
    kept = {}
    here, deeper = _split_by_depth(paths)
    for key, value in data.items():
        rests = _after(here, key)
        found = child(value, [*rests, *deeper])
        # A key can be personal too, so one that leads to nothing is left out.
        if found is not _GONE and (not all(rests) or (found if rests else _holds_a_field(found))):
            kept[key] = found
    return kept


def _split_by_depth(paths: Paths) -> tuple[Paths, Paths]:
    """Returns the paths to match with a map's own keys, and the ** paths that apply below each key too."""
    deeper = [path for path in paths if path[0] == "**" and is_any_depth(path[0])]
    if not deeper:
        return paths, deeper
    return [path[1:] if is_any_depth(path[0]) else path for path in paths], deeper


def _holds_a_field(value: Any) -> bool:
    return any(map(_holds_a_field, value)) if isinstance(value, list) else bool(value)


def _after(paths: Paths, key: str) -> Paths:
    return [path[1:] for path in paths if path[0] == key or is_wildcard(path[0])]


def _after_dotted(paths: Paths, key: str) -> Iterator[Sequence[str]]:
    """a.b may also mean one key with a dot in it. To hide both readings errs on the side of privacy."""
    if "." in key:
        for path in paths:
            yield from (path[end:] for end in range(2, len(path) + 1) if ".".join(path[:end]) == key)


def _for_members(paths: Paths) -> Paths:
    return [*paths, *(path[1:] for path in paths if is_wildcard(path[0]))]
