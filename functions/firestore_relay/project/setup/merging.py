"""Finds the rules and indexes that firebase.json names, and works out their content with ours merged in."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from firestore_relay.core.errors import SettingsError
from firestore_relay.project.setup import database
from firestore_relay.project.setup.markers import merge_indexes, merge_rules
from firestore_relay.settings.codebase import Codebase, section
from firestore_relay.settings.model import Settings

HOW_TO_NAME_FILES = (
    "`firebase init firestore` saves your deployed rules and indexes as files, and names them there. "
    "`firestore-relay setup --write` then adds ours."
)


class Merge(NamedTuple):
    """A merge brings a project's rules and indexes in line with the params."""

    files: dict[str, bytes]  # Each outdated file gets this content. Names are relative to the project.
    problems: list[str]  # Each says why a file cannot be changed.


def plan_merge(codebase: Codebase, settings: Settings, *, enterprise: bool | None = None) -> Merge:
    """Returns the changes, and writes nothing. The edition defaults to the one in firebase.json."""
    entry = firestore_entry(codebase, settings)
    if enterprise is None:
        enterprise = is_enterprise(entry)
    rules, indexes = database.rules(settings), database.indexes(settings, enterprise=enterprise)
    merge = Merge({}, [])
    needed = {"rules": rules, "indexes": any(indexes.values())}
    if unnamed := " or ".join(key for key in needed if needed[key] and key not in entry):
        merge.problems.append(
            f"firebase.json names no {unnamed} for the database {settings.database}. {HOW_TO_NAME_FILES}"
        )

    mergers: dict[str, Callable[[str], str]] = dict.fromkeys(
        storage_rules_files(codebase),
        partial(merge_rules, ours=database.storage_rules(settings), service="storage"),
    )
    if "rules" in entry:
        mergers[entry["rules"]] = partial(merge_rules, ours=rules, service="firestore")
    if "indexes" in entry:
        mergers[entry["indexes"]] = partial(merge_indexes, ours=indexes)
    for name, merger in mergers.items():
        try:
            old = (codebase.root / name).read_bytes().decode()
            if (new := merger(old)) != old:
                merge.files[name] = new.encode()
        except FileNotFoundError:
            merge.problems.append(f"firebase.json names {name}, and there is no such file.")
        except UnicodeError:
            merge.problems.append(f"{name} was left alone, because it is not UTF-8. Save it as UTF-8.")
        except SettingsError as error:
            merge.problems.append(f"{name} was left alone. {error} Then run `firestore-relay setup --write`.")
    return merge


def firestore_entry(codebase: Codebase, settings: Settings) -> dict[str, Any]:
    """Returns what firebase.json says of our database, by its name or through a deploy target."""
    targets = codebase.firebaserc.get("targets", {}).get(settings.project, {}).get("firestore", {})
    for entry in section(codebase.root, codebase.config, "firestore"):
        named = (
            targets.get(entry["target"], ()) if "target" in entry else [entry.get("database", "(default)")]
        )
        if settings.database in named:
            return entry
    return {}


def is_enterprise(entry: dict[str, Any]) -> bool:
    """Says whether a database's entry in firebase.json names the Enterprise edition."""
    return str(entry.get("edition")).lower() == "enterprise"


def storage_rules_files(codebase: Codebase) -> Iterator[str]:
    """Yields each file of Storage rules that firebase.json names."""
    return (
        entry["rules"] for entry in section(codebase.root, codebase.config, "storage") if "rules" in entry
    )
