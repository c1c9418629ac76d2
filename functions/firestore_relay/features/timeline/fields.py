"""Picks, compares and puts back single fields of a document. An array counts as one field."""

import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from firestore_relay.adapters.firestore.trees import Tree
from firestore_relay.core.errors import SettingsError
from firestore_relay.settings.selectors import Quoted
from firestore_relay.settings.values import FieldPath, field_path

_PLAIN_KEY = re.compile(r"[\w-]+")


class FieldConflictError(Exception):
    """Putting these fields back would overwrite something that has to stay."""

    def __init__(self, fields: Iterable[FieldPath]) -> None:
        self.names = sorted(map(field_name, fields))


def parse_field(text: str) -> FieldPath:
    """Reads a value of --field. Raises SettingsError unless it names exactly one field."""
    try:
        path = field_path(text.strip())
    except ValueError as error:
        raise SettingsError(f"--field {text} is no field: {error}.") from None
    if any(re.search(r"[*,\[]", key) for key in path if not isinstance(key, Quoted)):
        raise SettingsError(
            f"--field {text} is not one field. Repeat --field for each, name an array as a whole, and put "
            "backticks around a key that holds *, [ or a comma."
        )
    return tuple(map(str, path))


def field_name(path: Iterable[str]) -> str:
    """Spells a field's path as --field takes it."""
    return ".".join(
        key if _PLAIN_KEY.fullmatch(key) else "`" + re.sub(r"[\\`]", r"\\\g<0>", key) + "`" for key in path
    )


def value_at(tree: Tree, path: FieldPath) -> Tree:
    """Returns the value of a field, or None if there is no such field."""
    for key in path:
        tree = tree.get(key) if isinstance(tree, dict) else None
    return tree


def with_only(tree: Tree, paths: Collection[FieldPath]) -> Tree:
    """Returns the part of a tree that lies at these paths. An array on the way is kept whole."""
    if () in paths or isinstance(tree, list):
        return tree
    if not isinstance(tree, dict):
        return None
    parts = {
        key: with_only(tree.get(key), [path[1:] for path in paths if path[0] == key]) for key, *_ in paths
    }
    return {key: part for key, part in parts.items() if part is not None} or None


def put_back(current: dict[str, Any], earlier: Tree, paths: Iterable[FieldPath]) -> dict[str, Any]:
    """Returns `current` with the values that `earlier` has at these paths, or without those that it lacks.

    Raises FieldConflictError where a path runs into an array that differs, or would replace a plain value.
    """
    for path in sorted(paths):
        current = _put_back(current, earlier, path, 0)
    return current


def _put_back(current: dict[str, Any], earlier: Tree, path: FieldPath, depth: int) -> dict[str, Any]:
    key, here = path[depth], path[: depth + 1]
    now, then = current.get(key), value_at(earlier, here)
    if now == then:
        return current
    if here != path:
        if isinstance(now, list) or isinstance(then, list):
            raise FieldConflictError([here])
        if value_at(now, path[depth + 1 :]) == value_at(earlier, path) and not isinstance(now, dict):
            return current
        if not isinstance(now, dict | None):
            raise FieldConflictError([here])
        inner = _put_back(now or {}, earlier, path, depth + 1)
        # A map that only held the removed field goes with it, unless it was there before.
        then = inner if inner or inner == now or isinstance(then, dict) else None
    return {name: value for name, value in (current | {key: then}).items() if value is not None}


def revert(earlier: Tree, writes: Iterable[tuple[Tree, bool]], only: Collection[FieldPath] = ()) -> Tree:
    """Returns the last version of a document without the changes of one actor, as `git revert` would.

    `writes` has each version after `earlier`, and whether the actor wrote it. `only` narrows the fields
    that are taken back. Raises FieldConflictError if someone else has changed one of them too.
    """
    actors: set[FieldPath] = set()
    others: set[FieldPath] = set()
    latest = earlier
    existence_by_actor = False  # Whether the actor was the last to create or delete the document.
    for version, by_actor in writes:
        changed = set(_changed(latest or {}, version or {}, ()))
        (actors if by_actor else others).update(changed)
        if latest is None or version is None:
            existence_by_actor = by_actor
        if not by_actor:
            # Putting a field back, as an earlier restore does, leaves nothing that has to be kept.
            settled = {path for path in changed if value_at(version, path) == value_at(earlier, path)}
            actors, others = (
                {p for p in side if settled.isdisjoint(_prefixes(p))} for side in (actors, others)
            )
        latest = version

    if only:
        actors = _overlap(actors, set(only))
    if conflicts := _overlap(actors, others):
        raise FieldConflictError(conflicts)
    if existence_by_actor:
        if others:
            raise FieldConflictError(others)
        if latest is None or earlier is None:
            return earlier
    return put_back(latest, earlier, actors) if isinstance(latest, dict) else None


def _changed(before: Tree, after: Tree, path: FieldPath) -> Iterator[FieldPath]:
    if before == after:
        return
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before.keys() | after.keys():
            yield from _changed(before.get(key), after.get(key), (*path, key))
    else:
        yield path


def _overlap(first: set[FieldPath], second: set[FieldPath]) -> set[FieldPath]:
    """Returns the fields of either set that lie at or below a field of the other."""
    return {
        path
        for ours, theirs in ((first, second), (second, first))
        for path in ours
        if not theirs.isdisjoint(_prefixes(path))
    }


def _prefixes(path: FieldPath) -> Iterator[FieldPath]:
    return (path[:length] for length in range(1, len(path) + 1))
