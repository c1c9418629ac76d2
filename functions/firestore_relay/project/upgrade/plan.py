"""Decides what an upgrade writes, removes and says, before it changes anything."""

import re
import shutil
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Literal

import msgspec
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from firestore_relay import __version__
from firestore_relay.core.errors import SettingsError
from firestore_relay.project.firebase_json import brought_up_to_date
from firestore_relay.project.record import RECORD, RELEASES, Record, digest, known_records
from firestore_relay.project.scaffold import PACKAGE, program_files, write_files
from firestore_relay.project.upgrade.main_file import upgraded_main
from firestore_relay.registry import PARAMS
from firestore_relay.settings.codebase import Codebase
from firestore_relay.settings.envfile import read_env_file

# The dot keeps this folder of saved edits out of the upload.
SAVED = ".before-upgrade"
_OWN_REQUIREMENTS = "# Yours, which `firestore-relay upgrade` keeps:"


class UpgradeStep(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """An upgrade step tells the user what to do before or after the deploy. releases/steps.toml has them."""

    when: Literal["before", "after"]
    text: str
    params: frozenset[str] = frozenset()  # The step concerns only those who set one of these.


@dataclass
class Upgrade:
    """An upgrade holds the changes to one codebase, with file names that are relative to its folder."""

    codebase: Codebase
    version: str  # The codebase has this version before the upgrade.
    new_params: list[str]
    steps: list[UpgradeStep]
    write: dict[str, bytes] = field(default_factory=dict)
    remove: list[str] = field(default_factory=list)
    firebase_json: bytes | None = None  # The file gets this content, unless it needs no change.
    notes: list[str] = field(default_factory=list)  # Each says what became of an edited file.

    def apply(self) -> None:
        """Makes the changes. If it is interrupted, the next upgrade completes them."""
        source = self.codebase.source
        write_files(source, {name: data for name, data in self.write.items() if name != RECORD})
        for name in self.remove:
            (source / name).unlink()
        for folder in sorted((source / PACKAGE.name).rglob("*/"), reverse=True) if self.write else ():
            if folder.name == "__pycache__" or not any(folder.iterdir()):
                shutil.rmtree(folder)
        if self.firebase_json:
            (self.codebase.root / "firebase.json").write_bytes(self.firebase_json)
        # The record is written last, so that an interrupted upgrade still recognises the old files.
        write_files(source, {name: data for name, data in self.write.items() if name == RECORD})


def plan_upgrade(codebase: Codebase) -> Upgrade:
    """Works out the upgrade. Raises SettingsError if an edited main.py cannot be carried over."""
    source, version = codebase.source, _upgradable_version(codebase)
    records, wanted = known_records(source), program_files()
    record = next((record for record in reversed(records) if record.version == version), None)
    known = record.params if record else codebase.read_params(None, None)
    new_params = [param.name for param in PARAMS if param.name not in known]
    upgrade = Upgrade(codebase, version, new_params, _steps_since(version, _params_in_use(codebase)))

    for name in dict.fromkeys([*wanted, *_package_files(source)]):
        path, new = source / name, wanted.get(name)
        old = path.read_bytes() if path.is_file() else None
        if old is not None and new is not None and digest(old) == digest(new):
            continue
        if old is not None and not any(record.files.get(name) == digest(old) for record in records):
            advice = "Make your change again if you still need it."
            if name == "main.py":
                new, notes = upgraded_main(old, wanted[name], record)
                upgrade.notes += notes
                advice = "Your edits are in the new one."
            elif name == "requirements.txt":
                new = _with_own_lines(wanted[name], old)
                advice = "Your lines for other packages stay in it, and our pins replace yours."
            if new == old:
                continue
            _save(upgrade, name, old, advice)
        if new is None:
            upgrade.remove.append(name)
        else:
            upgrade.write[name] = new
    _update_firebase_json(upgrade)
    if (current := Record.of(wanted)) not in records:
        upgrade.write[RECORD] = current.encode()
    return upgrade


def _upgradable_version(codebase: Codebase) -> str:
    package, version = codebase.source / PACKAGE.name, codebase.version
    if version is None:
        raise SettingsError(f"{package} is missing. `firestore-relay init .` writes it.")
    if package.samefile(PACKAGE) or package.is_symlink():
        raise SettingsError(
            f"{package} is a link, or the very package that this command runs from. Install the new release "
            "with pip, and run its `firestore-relay upgrade`. A checkout is upgraded with git."
        )
    try:
        is_newer = Version(version) > Version(__version__)
    except InvalidVersion:
        raise SettingsError(f"{package} states the version {version}, which is none. Restore it.") from None
    if is_newer:
        raise SettingsError(
            f"The codebase is {version}, and this command only {__version__}. Upgrade it first."
        )
    return version


def _package_files(source: Path) -> list[str]:
    paths = (path.relative_to(source) for path in (source / PACKAGE.name).rglob("*") if path.is_file())
    return sorted(path.as_posix() for path in paths if "__pycache__" not in path.parts)


def _params_in_use(codebase: Codebase) -> set[str]:
    """Returns the params that some project's .env moves off their defaults, without any export's prefix."""
    defaults = {param.name: param.default.lower() for param in PARAMS}
    files = (file for file in codebase.env_folder.glob(".env*") if file.is_file())
    entries: list[tuple[str, str]] = []
    for file in files:
        with suppress(SettingsError):  # No deploy can have read such a file.
            entries += read_env_file(file).items()
    plain = ((key.rpartition("__")[2], value.lower()) for key, value in entries)
    return {name for name, value in plain if value not in ("", "none", defaults.get(name))}


def _update_firebase_json(upgrade: Upgrade) -> None:
    try:
        new = brought_up_to_date(upgrade.codebase)
    except SettingsError as error:
        upgrade.notes.append(str(error))
        return
    if new != (upgrade.codebase.root / "firebase.json").read_bytes():
        upgrade.firebase_json = new


def _with_own_lines(pins: bytes, edited: bytes) -> bytes:
    """Returns our pins, and then the user's lines for any other package, which their main.py may import."""

    def package(line: str) -> str:
        return canonicalize_name(re.split(r"[^\w.-]", line)[0])

    ours = set(map(package, pins.decode().splitlines()))
    lines = map(str.strip, edited.decode("utf-8-sig", "replace").splitlines())
    own = [line for line in lines if line and line != _OWN_REQUIREMENTS and package(line) not in ours]
    return pins + "\n".join(["", _OWN_REQUIREMENTS, *own, ""]).encode() if own else pins


def _save(upgrade: Upgrade, name: str, content: bytes, advice: str) -> None:
    copies = (f"{SAVED}/{upgrade.version}{f'-{n}' if n > 1 else ''}/{name}" for n in count(1))
    copy = next(copy for copy in copies if not (upgrade.codebase.source / copy).exists())
    upgrade.write[copy] = content  # The copy is written before the file is replaced.
    upgrade.notes.append(f"{name} is not as we wrote it, so a copy goes to {copy}. {advice}")


def _steps_since(version: str, in_use: Collection[str]) -> list[UpgradeStep]:
    """Returns the steps of each later release that concern a codebase with these params."""
    releases = msgspec.toml.decode((RELEASES / "steps.toml").read_bytes(), type=dict[str, list[UpgradeStep]])
    return [
        step
        for release, steps in releases.items()
        for step in steps
        if Version(release) > Version(version) and not (step.params and step.params.isdisjoint(in_use))
    ]
