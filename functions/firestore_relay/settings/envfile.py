"""Reads and writes .env files by the Firebase CLI's rules.

A dotenv library would disagree with a deploy on `#` inside a bare value, on backslashes inside
single quotes, and on `${NAME}`.
"""

import re
from collections.abc import Callable
from pathlib import Path

from firestore_relay.core.errors import SettingsError

MAX_BYTES = 1 << 20

_BLANK = re.compile(r"\s*(#.*)?(\n|\Z)")
_ASSIGNMENT = re.compile(
    r"""\s*(export\s*)?(?P<key>[\w./]+)\s*=[ \t]*
    ('(?P<single>(\\'|[^'])*)' | "(?P<double>(\\"|[^"])*)" | (?P<bare>[^#\n]*))
    [ \t]*(\#.*)?(\n|\Z)""",
    re.VERBOSE | re.ASCII,
)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "v": "\v", "\\": "\\", "'": "'", '"': '"'}
_RESERVED = re.compile(
    r"(?!EXT_SELECTED_EVENTS$|EXT_MIGRATED_SYSTEM_|FIREBASE_SECRET_REF_)(X_GOOGLE|FIREBASE|EXT|KIT)_.*"
    r"|CLOUD_RUNTIME_CONFIG|EVENTARC_CLOUD_EVENT_SOURCE|ENTRY_POINT|(GCP|GCLOUD|GOOGLE_CLOUD)_PROJECT|PORT"
    r"|FUNCTION_(TRIGGER_TYPE|NAME|MEMORY_MB|TIMEOUT_SEC|IDENTITY|REGION|TARGET|SIGNATURE_TYPE)"
    r"|K_(SERVICE|REVISION|CONFIGURATION)"
)


def read_env_file(path: Path) -> dict[str, str]:
    """Returns the file's entries. Raises SettingsError if the Firebase CLI would refuse the file."""
    return _read(path, _key_problem)


def read_extension_file(path: Path) -> dict[str, str]:
    """Returns the entries of an extension's .env file.

    It may also hold system settings, such as firebaseextensions.v1beta.function/memory.
    """
    return _read(path, lambda key: None)


def _read(path: Path, key_problem: Callable[[str], str | None]) -> dict[str, str]:
    if path.stat().st_size > MAX_BYTES:
        raise SettingsError(f"{path} is over 1 MiB, which is too large for a file of params.")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise SettingsError(f"{path} is not UTF-8. Save it again as UTF-8.") from None

    entries, problems, position, line = {}, [], 0, 1
    while position < len(text):
        if match := _BLANK.match(text, position):
            end = match.end()
        elif match := _ASSIGNMENT.match(text, position):
            end = match.end()
            entries[match["key"]] = _value(match)
            if fix := key_problem(match["key"]):
                problems.append(f"line {line}: {fix}")
        else:
            end = text.find("\n", position) + 1 or len(text)
            problems.append(f"line {line}: write it as NAME=value, or start it with #")
        line += text.count("\n", position, end)
        position = end
    if problems:
        raise SettingsError("\n  ".join([f"The Firebase CLI would refuse {path}:", *problems]))
    return entries


def env_line(key: str, value: str) -> str:
    """Returns a line that the Firebase CLI reads back as this key and value."""
    if value == value.strip() and not re.search(r"""[#\n\r\v]|^['"]""", value):
        return f"{key}={value}"
    escapes = {ord(character): f"\\{letter}" for letter, character in _ESCAPES.items()}
    return f'{key}="{value.translate(escapes)}"'


def _value(match: re.Match[str]) -> str:
    bare = (match["bare"] or "").strip()
    # The CLI also takes the outer quotes off a value that has unescaped ones inside.
    quote, inside = (bare[0], bare[1:-1]) if re.fullmatch(r"""(['"]).*\1""", bare) else ("", bare)
    if match["single"] is not None:
        return match["single"]
    if match["double"] is not None or quote == '"':
        return re.sub(r"""\\([nrtv\\'"])""", lambda escape: _ESCAPES[escape[1]], match["double"] or inside)
    return inside


def _key_problem(key: str) -> str | None:
    if key.startswith("firebaseextensions."):
        return f"remove {key}, a system setting that only an extension can have (`migrate` converts it)"
    if _RESERVED.fullmatch(key):
        return f"remove {key}, a name that Cloud Functions reserves"
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", key):
        return f"write {key} in capital letters, digits and _"
    return None
