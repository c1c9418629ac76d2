"""Takes out of a document what must not leave the process."""

import hmac
from collections.abc import Callable
from functools import partial
from typing import Any

import orjson

from firestore_relay.changelog.forms import Json
from firestore_relay.core.errors import SettingsError
from firestore_relay.settings.model import Export
from firestore_relay.settings.selectors import only_fields, with_replaced, without_fields


def redacts(export: Export) -> bool:
    """Returns whether the export hides any field."""
    return bool(export.privacy.exclude or export.privacy.include or export.privacy.hashed)


def redacted(export: Export, data: Json, path: str, hash_value: Callable[[Any], Any] | None = None) -> Json:
    """Returns a document's data without its excluded fields, and with its hashed ones replaced.

    `hash_value` takes the place of `keyed_hash`.
    """
    include, exclude, hashed = export.privacy.at(path)
    if include:
        data = only_fields(data, include)
    if exclude:
        data = without_fields(data, exclude)
    if hashed:
        require_key(export)
        data = with_replaced(data, hashed, hash_value or partial(keyed_hash, export.privacy.hash_key))
    return data


def require_key(export: Export) -> None:
    """Raises if there are fields to hash, and no key."""
    if export.privacy.hashed and not export.privacy.hash_key:
        raise SettingsError(
            "HASH_FIELDS needs the secret HASH_KEY. For a deploy, run `firebase functions:secrets:set "
            "HASH_KEY`. For a command, put the same value into the environment."
        )


def keyed_hash(key: bytes, value: Any) -> str | None:
    """Returns what a row holds in place of a hashed field's value."""
    if value is None:
        return None
    text = value.encode() if isinstance(value, str) else orjson.dumps(value, option=orjson.OPT_SORT_KEYS)
    return hmac.digest(key, text, "sha256").hex()
