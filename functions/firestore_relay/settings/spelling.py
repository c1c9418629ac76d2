"""Finds keys that look like misspelt params, which would otherwise be ignored without a word."""

import difflib
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from firestore_relay.settings.model import Settings
from firestore_relay.settings.params.definition import Param
from firestore_relay.settings.reader import DEFAULT_EXPORT, prefix_of
from firestore_relay.settings.retired import RETIRED

# Other tools' variables that happen to be close to one of ours.
_FOREIGN = {"DATABASE_URL", "DATABASE_NAME", "DATABASE_HOST", "DATABASE_USER"}
_SIMILARITY = 0.82
# A key that ends like this, and begins as a param does, was meant for us.
_OUR_ENDINGS = ("_WHEN", "_IF", "_FIELD", "_FIELDS", "_COLLECTION")


def misspellings(keys: Iterable[str], settings: Settings, params: Sequence[Param[Any]]) -> Iterator[str]:
    """Yields a warning for each key that is close to a param's name, or belongs to no export."""
    per_export = [param.name for param in params if param.section.per_export]
    known = [param.name for param in params]
    known += [
        prefix_of(name) + key for name in settings.exports if name != DEFAULT_EXPORT for key in per_export
    ]
    for key in sorted(set(keys) - set(known) - _FOREIGN):
        export, _, param = key.rpartition("__")
        if param in RETIRED:
            continue
        if export and param in per_export:
            yield f"{key} is ignored: did you mean to add {export.lower()} to ADDITIONAL_EXPORTS?"
        elif close := _closest(key.upper(), tuple(known)):
            yield f"{key} is not a param: did you mean {close[0]}?"


@functools.lru_cache(maxsize=1024)
def _closest(key: str, known: tuple[str, ...]) -> list[str]:
    """Finds the param that the key probably means, preferring one that differs in only one end word."""
    close = difflib.get_close_matches(key, known, n=1, cutoff=_SIMILARITY)
    first, *rest = words = key.split("_")
    if close or not (key.endswith(_OUR_ENDINGS) and any(name.startswith(f"{first}_") for name in known)):
        return close
    alike = [name for name in known if name.split("_")[1:] == rest or name.split("_")[:-1] == words[:-1]]
    return difflib.get_close_matches(key, alike or known, n=1, cutoff=0)
