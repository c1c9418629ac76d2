"""Orders and checks documents' paths as Firestore does."""

import re

from firestore_relay.settings.paths import is_legal_id

# Numeric ids, which Datastore made, sort before all others. So this is the first id of any collection.
FIRST_ID = f"__id{-(2**63)}__"
_NUMERIC = re.compile(r"__id(-?[0-9]{1,19})__")
_MAX_ID_BYTES = 1500

Position = tuple[tuple[int, int | str], ...]


def name_order(path: str) -> Position:
    """Returns a sort key: by segment, numeric ids first, and then by code points, as UTF-8 sorts."""
    parts = path.removesuffix("/").split("/") if path else []
    return tuple((1, part) if (number := _number(part)) is None else (0, number) for part in parts)


def can_exist(path: str) -> bool:
    """Tells whether a document can have this path. A numeric id can be read, though not chosen."""
    parts = path.split("/")
    return len(parts) % 2 == 0 and all(map(_is_id, parts))


def path_before(text: str, depth: int | None = None) -> str | None:
    """Returns a path that can exist, of at most `depth` segments, at or shortly before any text."""
    parts: list[str] = []
    for part in text.split("/")[:depth]:
        if not _is_id(part):
            part = part.encode()[:_MAX_ID_BYTES].decode(errors="ignore")
            while part and not is_legal_id(part):
                part = part[:-1]
            parts += [part] if part else []
            break
        parts.append(part)
    return "/".join([*parts, FIRST_ID] if len(parts) % 2 else parts) or None


def _is_id(part: str) -> bool:
    return is_legal_id(part) or _number(part) is not None


def _number(part: str) -> int | None:
    match = _NUMERIC.fullmatch(part)
    return int(match[1]) if match and -(2**63) <= int(match[1]) < 2**63 else None
