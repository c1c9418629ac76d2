"""Records what a release wrote into a codebase, so that a later one can tell the user's edits from it.

`init` and `upgrade` leave a record in the codebase. releases/ has those of the releases that did not.
"""

import ast
import hashlib
from collections.abc import Mapping
from pathlib import Path

import msgspec

from firestore_relay import __version__
from firestore_relay.core.errors import SettingsError, is_newer
from firestore_relay.registry import PARAMS

RECORD = ".firestore-relay.json"
FORMAT_VERSION = 1
RELEASES = Path(__file__).with_name("releases")


class Record(msgspec.Struct, frozen=True):
    """A record is the content of .firestore-relay.json."""

    format_version: int
    version: str = ""
    params: list[str] = []
    files: dict[str, str] = {}  # Each name inside the codebase gives that file's digest.
    functions: list[str] = []  # main.py defined these. Releases before 0.3.0 did not record them.

    @classmethod
    def of(cls, files: Mapping[str, bytes]) -> "Record":
        """Returns this release's record, given its files."""
        functions = [
            node.name for node in ast.parse(files["main.py"]).body if isinstance(node, ast.FunctionDef)
        ]
        digests = {name: digest(content) for name, content in files.items()}
        return cls(FORMAT_VERSION, __version__, [param.name for param in PARAMS], digests, functions)

    def encode(self) -> bytes:
        """Returns the file's content, with an entry on each line so that it diffs well."""
        return msgspec.json.format(msgspec.json.encode(self), indent=1) + b"\n"


def digest(content: bytes) -> str:
    """Hashes a file without regard to its line ends, since git on Windows changes them."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:16]


def known_records(source: Path) -> list[Record]:
    """Returns the records of earlier releases, and last the codebase's own."""
    files = [*sorted(RELEASES.glob("*.json")), source / RECORD]
    return [_read(file) for file in files if file.is_file()]


def _read(file: Path) -> Record:
    try:
        record = msgspec.json.decode(file.read_bytes(), type=Record)
    except msgspec.MsgspecError as error:
        raise SettingsError(
            f"{file} is damaged ({error}). Restore it, or delete it: every file that differs is then saved."
        ) from None
    if is_newer(record.format_version, FORMAT_VERSION):
        raise SettingsError(f"{file} has format version {record.format_version}. Install a newer command.")
    return record
