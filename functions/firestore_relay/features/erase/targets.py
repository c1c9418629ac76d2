"""Turns what the user named into the paths to erase, and says why an entry is none."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from firestore_relay.adapters.firestore.names import FIRST_ID, can_exist
from firestore_relay.changelog.events import split_name
from firestore_relay.core.errors import SettingsError
from firestore_relay.settings.model import Export

MAX_PATHS = 100_000


class PathsToErase(NamedTuple):
    """Holds the paths to erase, and the entries that were refused."""

    paths: dict[str, str]  # Each with its entry, as that was given.
    refused: dict[str, str]  # By entry, the reason.


def targets_of(
    exports: Sequence[Export], arguments: Iterable[str], listed: Iterable[str], *, recursive: bool
) -> PathsToErase:
    """Returns the paths to erase.

    A bad argument raises SettingsError, and a bad entry of a list is only refused.
    """
    targets = PathsToErase({}, {})
    for entries, is_listed in ((arguments, False), (listed, True)):
        for entry in entries:
            root, path = split_entry(entry if is_listed else _checked_argument(entry, recursive))
            if reason := (is_listed and _why_not_a_document(path)) or _why_not_ours(exports, root, path):
                targets.refused[entry] = reason
            else:
                targets.paths.setdefault(path, entry)
            if len(targets.paths) + len(targets.refused) > MAX_PATHS:
                raise SettingsError(f"One erasure takes at most {MAX_PATHS:,} paths. Split them up.")
    if not (targets.paths or targets.refused):
        raise SettingsError("Name a document to erase, such as users/ada.")
    return targets


def split_entry(entry: str) -> tuple[str | None, str]:
    """Returns an entry's root, or None if it has none, and its path."""
    path = entry.strip("/")
    is_full_name = path.split("/")[0:5:2] == ["projects", "databases", "documents"]
    return split_name(path) if is_full_name else (None, path)


def is_exported(exports: Iterable[Export], path: str, *, recursive: bool) -> bool:
    """Returns whether an export takes this document or, if `recursive`, could take one below it."""
    return any(
        each.covers(path) or (recursive and each.collection.reaches(path.split("/"))) for each in exports
    )


def _checked_argument(entry: str, recursive: bool) -> str:
    try:
        entry.encode()
    except UnicodeEncodeError:
        raise SettingsError(f"{entry[:200]!a} is not UTF-8, as every Firestore path is.") from None
    path = split_entry(entry)[1]
    if not (can_exist(path) or (recursive and _is_collection(path))):
        raise SettingsError(
            f'"{entry[:200]}" is no path of a document, like users/ada. A collection needs --recursive.'
        )
    return entry


def _is_collection(path: str) -> bool:
    return can_exist(f"{path}/{FIRST_ID}")


def _why_not_a_document(path: str) -> str | None:
    if can_exist(path):
        return None
    collection = ". To erase a collection, give it as an argument" if _is_collection(path) else ""
    return f"is no path of a document{collection}"


def _why_not_ours(exports: Sequence[Export], root: str | None, path: str) -> str | None:
    """Returns why a full name is refused.

    An erasure covers its path in every export, so the name must too.
    """
    if root is None:
        return None
    others = [export for export in exports if root not in export.own_roots]
    if len(others) == len(exports):
        return "matches no export: it is in another project or database"
    if is_exported(others, path, recursive=True):
        return "has a namesake in another exported database. Give the path alone to erase both"
    return None
