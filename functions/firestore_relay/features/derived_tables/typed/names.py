"""Makes legal, readable names for tables and columns, and spells a field's path."""

import re
from collections.abc import Container, Sequence
from itertools import count

from firestore_relay.features.derived_tables.mapping import RESERVED_NAME
from firestore_relay.settings.paths import ANY_ID

_MAX_LENGTH = 120  # BigQuery takes 300, and a statement repeats each name.


def dotted(path: Sequence[str]) -> str:
    """Spells a field's path as Firestore does, with backticks around a key that needs them."""
    return ".".join(
        key
        if re.fullmatch(r"[A-Za-z_]\w*", key, re.ASCII)
        else "`" + key.replace("\\", "\\\\").replace("`", "\\`") + "`"
        for key in path
    )


def json_path(path: Sequence[str]) -> str:
    """Spells a field's path as a JSONPath. Each key must pass `fits_json_path`."""
    return "$" + "".join('."' + key.replace('"', '\\"') + '"' for key in path)


def fits_json_path(key: str) -> bool:
    """Returns whether a JSONPath can name the key. BigQuery can escape a quote there, but no backslash."""
    return bool(key) and not key.endswith("\\") and '\\"' not in key


def collection_ids(collection: str) -> list[str]:
    """Returns users and orders, for users/*/orders."""
    return collection.split(f"/{ANY_ID}/")


def column_name(path: Sequence[str]) -> str:
    """Returns the name that a field's column has unless that is taken."""
    name = _joined(path)
    return legal(f"_{name}" if name[0].isdigit() else name)


def table_name(collection: str) -> str:
    """Returns the name that a collection's table has unless that is taken. Only ours start with _."""
    name = _joined(collection_ids(collection))
    return name if name[0].isalpha() else f"collection_{name}"


def unused(name: str, taken: Container[str]) -> str:
    """Returns the name, with a number if its lower case is taken."""
    numbered = (legal(f"{name}_{number}" if number > 1 else name) for number in count(1))
    return next(each for each in numbered if each.lower() not in taken)


def legal(name: str) -> str:
    """Puts a word before a name that BigQuery reserves. An ending can make it one, as in _table_2."""
    return f"field{name}" if RESERVED_NAME.match(name) else name


def _joined(keys: Sequence[str]) -> str:
    return "__".join(_plain(key[:_MAX_LENGTH]) or "_" for key in keys)[:_MAX_LENGTH]


def _plain(key: str) -> str:
    """Spells a key in ASCII, so that Größe becomes Grosse and 👍 becomes thumbsup."""
    if key.isascii():
        return re.sub(r"\W", "_", key)
    from anyascii import anyascii

    return re.sub(r"\W+", "_", anyascii(key)).strip("_")
