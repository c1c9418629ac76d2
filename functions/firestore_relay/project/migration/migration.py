"""Makes one codebase out of all of Google's instances: a common .env, and a file for each project."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

from firestore_relay.core.errors import SettingsError
from firestore_relay.project.migration.instances import EXPORTER, LOCAL, Instance, find_instances
from firestore_relay.project.migration.translation import LOG_LEVELS, Translation
from firestore_relay.project.reference import ACCESS_EXPORTS, EXPORT_AND_CLAIMS, render_env, starters
from firestore_relay.project.scaffold import database_params, plan_codebase
from firestore_relay.registry import FEATURES, PARAMS
from firestore_relay.settings.codebase import Codebase, database_entry, find_codebase
from firestore_relay.settings.envfile import env_line, read_env_file
from firestore_relay.settings.hosting import MANAGED
from firestore_relay.settings.load import load_settings
from firestore_relay.settings.model import BACKUP_PARTS
from firestore_relay.settings.paths import CollectionPattern
from firestore_relay.settings.reader import DEFAULT_EXPORT, prefix_of

_HEADER = f"# Converted from {EXPORTER} by `firestore-relay migrate`."
_DEFAULTS = {param.name: param.default for param in PARAMS}
_BACKUPS, _STATE = "relayBackups", "relayState"
# Stands in for ${PROJECT_ID} while no project is chosen. It has no hyphen, which a dataset's id cannot hold.
_ANY_PROJECT = "project"
# A function's name becomes that of a Cloud Run service, which leaves 30 characters for the export's.
_LONGEST_STEM = 27


class Move(NamedTuple):
    """Pairs an instance with the export that it becomes."""

    instance: Instance
    export: str
    backups: str  # The instance's backup collection, if it had one.


class Migration(NamedTuple):
    """Holds what `migrate` writes and says."""

    source: str
    files: dict[str, bytes]  # What is yet to be written, relative to the project.
    moves: dict[str, list[Move]]  # By project id, or under "" if the folder names no project.
    notes: list[str]


class _ProjectParams(NamedTuple):
    entries: dict[str, str]
    moves: list[Move]
    notes: list[str]


def plan_migration(root: Path, source: str | None = None) -> Migration:
    """Converts and validates everything, and writes nothing."""
    aliases = Codebase(root, {}, {}).aliases
    instances = find_instances(root, list(aliases))
    chains = dict(_variants(instances, aliases))
    names = _export_names(instances, [[], *chains.values()])
    common = _convert(root, instances, names, [])
    variants = {name: _convert(root, instances, names, chain) for name, chain in chains.items()}
    projects = {name: conversion for name, conversion in variants.items() if name != LOCAL} or {"": common}
    for project, conversion in projects.items():
        _validate(project, conversion)
    notes = [f"{name} is skipped: it names no project." for i in instances for name in i.skipped]
    notes += _merged_notes(projects)

    present = find_codebase(root)
    files: dict[str, bytes] = {}
    if present and present.version:
        source = present.source.relative_to(root).as_posix()
        folder = present.env_folder.relative_to(root).as_posix()
    else:
        source, files = plan_codebase(root, source=source)
        folder = source
    envs = {".env": common.entries} | {
        f".env.{name}": differences
        for name, conversion in variants.items()
        if (differences := _differences(common.entries, conversion.entries))
    }
    for name, entries in envs.items():
        file = root / folder / name
        if not file.exists() or _is_as_shipped(file, root):
            files[f"{folder}/{name}"] = _render(entries, whole=name == ".env").encode()
        elif edited := _edited_keys(file, entries):
            notes.append(
                f"{folder}/{name} stays as it is. It differs from the instances' params in {edited}."
            )
    moves = {project: conversion.moves for project, conversion in projects.items() if conversion.moves}
    return Migration(source, files, moves, notes)


def _export_names(instances: Sequence[Instance], chains: Sequence[Sequence[str]]) -> dict[str, str]:
    """Returns the export that each instance becomes, by its title.

    An instance of the kit that has taken over from one of the extension shares its export. Among several
    exports none is the plain one, so that none inherits another's params.
    """
    names: dict[str, str] = {}
    targets = {each.title: {_target(each.params(chain)) for chain in chains} - {None} for each in instances}
    for instance in instances:
        twins = (
            other
            for other in instances
            if (other.kind, instance.kind) == ("extension", "kit")
            and targets[other.title] & targets[instance.title]
        )
        twin = next(twins, None)
        names[instance.title] = names[twin.title] if twin else _unused_name(instance, names.values())
    return dict.fromkeys(names, DEFAULT_EXPORT) if len(set(names.values())) == 1 else names


def _target(theirs: Mapping[str, str]) -> tuple[str, ...] | None:
    """Returns what an instance with these params exports, and where to."""
    ours = _DEFAULTS | Translation(theirs, "extension").export
    keys = ("DATABASE", "COLLECTION_PATH", "DATASET_ID", "TABLE_ID")
    return tuple(ours[key] for key in keys) if theirs.get("COLLECTION_PATH") else None


def _unused_name(instance: Instance, used: Collection[str]) -> str:
    table = next((file["TABLE_ID"] for file in instance.files.values() if file.get("TABLE_ID")), "posts")
    stem = "_".join(re.findall("[a-z0-9]+", table.lower()))
    if not re.match(r"(?!default$|(ext|firebase|kit|x_google)(_|$))[a-z]", stem):
        stem = f"table_{stem}"
    stem = stem[:_LONGEST_STEM].rstrip("_")
    candidates = [stem, *(f"{stem}_{number}" for number in range(2, len(used) + 2))]
    return next(name for name in candidates if name not in used)


def _variants(instances: Sequence[Instance], aliases: Mapping[str, str]) -> Iterator[tuple[str, list[str]]]:
    """Yields each project, with the files that count there: those of all its aliases, and its own.

    Ours is named after the project's id, since a function reads an alias's file only under that alias.
    """
    named = {variant for instance in instances for variant in instance.files} - {"", *aliases}
    for project in dict.fromkeys([*aliases.values(), *sorted(named)]):
        yield project, [*(alias for alias in aliases if aliases[alias] == project), project]


def _convert(
    root: Path, instances: Sequence[Instance], names: Mapping[str, str], variants: Sequence[str]
) -> _ProjectParams:
    notes: list[str] = []
    moves: list[Move] = []
    by_export: dict[str, tuple[Instance, Translation]] = {}
    for instance in instances:
        theirs, export = instance.params(variants), names[instance.title]
        if not theirs.get("COLLECTION_PATH"):
            notes.append(f"{instance.title}: Left out, since no file sets its COLLECTION_PATH.")
            continue
        part = Translation(theirs, instance.kind)
        if export in by_export:
            notes.append(_succession(by_export[export][0], instance, variants))
        by_export[export] = instance, part
        moves.append(Move(instance, export, part.backups))
    parts = {instance.title: part for instance, part in by_export.values()}
    notes += [f"{name}: {note}" for name, part in parts.items() for note in part.notes]

    entries = {"SERVICE_ACCOUNT": MANAGED}  # The extension and the kit had an account of their own too.
    if parts:
        shared = _shared(parts, notes)
        entries |= _own_collections(list(parts.values()), moves, notes) | shared
        entries["DATABASE"] = next(iter(parts.values())).export["DATABASE"]
        if "DATABASE_REGION" not in shared:
            if location := database_entry(root, entries["DATABASE"]).get("location"):
                entries["DATABASE_REGION"] = str(location)
            else:
                notes.append(
                    "No file names a region. Set DATABASE_REGION unless your database is in us-central1."
                )
    if DEFAULT_EXPORT not in names.values():
        entries["ADDITIONAL_EXPORTS"] = ",".join(by_export)
    for export, (_, part) in by_export.items():
        prefix = prefix_of(export)
        for key, value in part.export.items():
            if key == "TABLE_ID" or value != entries.get(key, _DEFAULTS[key]):
                entries[prefix + key] = value
        replaced = (move.instance for move in moves if move.export == export)
        entries[prefix + "MIGRATED_FROM"] = ",".join(f"{each.kind}:{each.id}" for each in replaced)
    return _ProjectParams(entries, moves, notes)


def _succession(older: Instance, newer: Instance, variants: Sequence[str]) -> str:
    """Returns the note on two instances that become one export, which they can only with the same table."""
    if _target(older.params(variants)) != _target(newer.params(variants)):
        raise SettingsError(
            f"Nothing was written. {older.title} and {newer.title} write the same table in one project, but "
            f"not in {variants[-1] if variants else 'their common files'}. Uninstall one of them first."
        )
    return f"{older.title} and {newer.title} write the same table. Their export has the kit's params."


def _own_collections(parts: Sequence[Translation], moves: Sequence[Move], notes: list[str]) -> dict[str, str]:
    """Turns on backups and upkeep, in collections that no instance exports or backs up to."""
    taken = []
    for path in (*(part.export["COLLECTION_PATH"] for part in parts), *(move.backups for move in moves)):
        with suppress(ValueError):  # Validation names a bad one.
            taken.append(CollectionPattern.parse(path))
    # A wildcard for a collection's id can match ours, but only at one depth.
    for parent in ("firestoreRelay/data/" * depth for depth in range(4)):
        ours = [CollectionPattern.parse(parent + name) for name in (_BACKUPS, _STATE)]
        ours += [collection.child(BACKUP_PARTS) for collection in ours]
        if not any(theirs.overlaps(collection) for theirs in taken for collection in ours):
            chosen = {"BACKUP_COLLECTION": parent + _BACKUPS, "STATE_COLLECTION": parent + _STATE}
            return starters(["export"]) | {"COLLECTION_PATH": "", "AUDIT_COLUMNS": "false"} | chosen
    notes.append("Upkeep is off: COLLECTION_PATH matches every collection that it could use.")
    return {"MAX_INSTANCES": starters([])["MAX_INSTANCES"]}


def _shared(parts: Mapping[str, Translation], notes: list[str]) -> dict[str, str]:
    """Picks a value for each param that exports share: the largest number, the fullest log, or the first."""
    shared = {}
    for key in dict.fromkeys(key for part in parts.values() for key in part.common):
        values = {name: part.common.get(key, "") for name, part in parts.items()}
        given = [value for value in values.values() if value]
        if key == "LOG_LEVEL":
            shared[key] = min(given, key=LOG_LEVELS.index)
        else:
            shared[key] = max(given, key=int) if all(map(str.isdecimal, given)) else given[0]
        others = [f"{name} had {value or 'none'}" for name, value in values.items() if value != shared[key]]
        if others and (len(set(given)) > 1 or shared[key] != _DEFAULTS[key]):
            notes.append(f"{key}={shared[key]} holds for all exports. Dropped: {', '.join(others)}.")
    return shared


def _validate(project: str, conversion: _ProjectParams) -> None:
    try:
        settings = load_settings({**conversion.entries, "GCLOUD_PROJECT": project or _ANY_PROJECT}, FEATURES)
    except SettingsError as error:
        exports = ", ".join(f"{move.instance.title} becomes {move.export}" for move in conversion.moves)
        problems = str(error).partition("\n")[2]
        where = f"the instances' files, for {project}" if project else "the instances' files"
        raise SettingsError(
            f"Nothing was written. Correct these params in {where} ({exports}):\n{problems}"
        ) from None
    conversion.notes.extend(settings.warnings)


def _merged_notes(projects: Mapping[str, _ProjectParams]) -> Iterator[str]:
    for note in dict.fromkeys(note for conversion in projects.values() for note in conversion.notes):
        where = [project for project, conversion in projects.items() if note in conversion.notes]
        yield note if len(where) == len(projects) else f"{note} (In {', '.join(where)}.)"


def _differences(common: Mapping[str, str], own: Mapping[str, str]) -> dict[str, str]:
    """Returns a project's params that differ from the common ones. An empty value undoes a common one."""
    return {key: own.get(key, "") for key in {**common, **own} if own.get(key, "") != common.get(key, "")}


def _render(entries: Mapping[str, str], *, whole: bool) -> str:
    """Returns the text of a .env file. Only the `whole` common file explains its params."""
    lines = [env_line(key, value) for key, value in entries.items() if not (whole and key in _DEFAULTS)]
    if whole:
        lines = [
            render_env(entries),
            *(["# ---- The converted instances ----", ""] if lines else []),
            *lines,
        ]
    return "\n".join([_HEADER, *lines]).rstrip() + "\n"


def _is_as_shipped(file: Path, root: Path) -> bool:
    """Says whether the file is as a clone has it, or as some form of `init` wrote it."""
    choices = [
        (EXPORT_AND_CLAIMS, ACCESS_EXPORTS),
        *((each, {}) for each in (EXPORT_AND_CLAIMS, *combinations(EXPORT_AND_CLAIMS, 1))),
    ]
    shipped = (render_env(starters(parts) | more | database_params(root, parts)) for parts, more in choices)
    return file.read_text("utf-8-sig") in shipped


def _edited_keys(file: Path, entries: Mapping[str, str]) -> str:
    present = read_env_file(file)
    edited = ", ".join(key for key, value in entries.items() if present.get(key, "") != value)
    if edited and _HEADER not in file.read_text("utf-8-sig"):
        raise SettingsError(
            f"Nothing was written, because {file} holds params of your own. Move it away, run `migrate` "
            "again, and then put your values back."
        )
    return edited
