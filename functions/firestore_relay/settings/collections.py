"""Parses the names of collections, such as users/*/orders, and the entries of EXCLUDE_COLLECTIONS."""

import re
from collections.abc import Sequence

from firestore_relay.settings.paths import ANY_DEPTH, ANY_ID, is_legal_id

_WILDCARD = re.compile(r"\{\s*\w+\s*(=\s*(?P<stars>\*\*?)\s*)?\}")


def collection_of(document_path: str) -> str:
    """Returns the name of a document's collection, such as users/*/orders for users/ada/orders/1."""
    return f"/{ANY_ID}/".join(document_path.split("/")[:-1:2])


def collection_name(text: str) -> str:
    """Reads a name such as users/*/orders or users/{uid}/orders, and spells it as `collection_of` does."""
    parts = _parts(text)
    if len(parts) % 2 == 0 or set(parts[1::2]) - {ANY_ID} or not all(map(_is_plain_id, parts[::2])):
        raise ValueError("name a collection with * for each document above it, as in users/*/orders")
    return "/".join(parts)


def excluded_collection(text: str) -> tuple[str, ...]:
    """Reads an entry of EXCLUDE_COLLECTIONS into its segments."""
    parts = _parts(text)
    fixed = parts[1:] if parts[0] == ANY_DEPTH else parts
    if not all(part == ANY_ID or _is_plain_id(part) for part in fixed):
        raise ValueError("write * as a whole segment and ** only as the first, as in users/*/presence")
    if len(fixed) % 2 == 0:
        raise ValueError("name a collection, such as sessions: all below it is left out too")
    if set(fixed) == {ANY_ID}:
        raise ValueError("name at least one collection, as in */*/presence")
    return tuple(parts)


def _parts(text: str) -> Sequence[str]:
    parts = [part.strip() for part in text.strip().strip("/").split("/")]
    return [(found["stars"] or ANY_ID) if (found := _WILDCARD.fullmatch(part)) else part for part in parts]


def _is_plain_id(part: str) -> bool:
    return is_legal_id(part) and not re.search(r"[{}*]", part)
