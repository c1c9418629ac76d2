"""Writes the security rules and index settings that the params call for."""

import json
from typing import Any

from firestore_relay.claims.indexes import field_overrides, lookup_indexes, signal_exemptions
from firestore_relay.claims.rules import rules_fragment, rules_path, storage_helpers
from firestore_relay.settings.model import BACKUP_PARTS, Settings
from firestore_relay.settings.paths import CollectionPattern

_ANY_RULE_WINS = """\
// Any rule that allows a request wins, so none of yours, such as match /{document=**}, may cover these.\
"""


def rules(settings: Settings) -> str:
    """Returns the rules that keep clients out of our collections, and from granting themselves access."""
    private = {
        "The backups hold whole documents, and `recover` trusts them.": _backups(settings),
        "The functions trust their state.": settings.state,
    }
    blocks = [_closed(collection, reason) for reason, collection in private.items() if collection]
    text = "\n".join([*blocks, rules_fragment(settings.claims)]).strip()
    return text and f"{_ANY_RULE_WINS}\n{text}\n"


def storage_rules(settings: Settings) -> str:
    """Returns the helpers with which Storage's rules read a user's signal, if there are signals."""
    return storage_helpers(settings.claims, settings.database)


def indexes(settings: Settings, *, enterprise: bool = False) -> dict[str, list[dict[str, Any]]]:
    """Returns the content of a firestore.indexes.json.

    The Enterprise edition indexes nothing by itself, so it needs no exemption, but an index for each lookup.
    """
    if enterprise:
        return {"indexes": lookup_indexes(settings.claims), "fieldOverrides": []}
    backups = _backups(settings)
    names = (backups.segments[-1], BACKUP_PARTS) if backups else ()
    exempt: list[dict[str, Any]] = [
        {"collectionGroup": name, "fieldPath": "*", "indexes": []} for name in names
    ]
    overrides = [*exempt, *field_overrides(settings.claims), *signal_exemptions(settings.claims)]
    return {"indexes": [], "fieldOverrides": overrides}


def indexes_file(settings: Settings, *, enterprise: bool = False) -> str:
    """Returns our indexes as the text of a firestore.indexes.json."""
    return json.dumps(indexes(settings, enterprise=enterprise), indent=2, ensure_ascii=False) + "\n"


def _backups(settings: Settings) -> CollectionPattern | None:
    return settings.buffering.backup if settings.exports else None


def _closed(collection: CollectionPattern, reason: str) -> str:
    documents = f"{rules_path(collection)}/{{document=**}}"
    return f"// {reason}\nmatch {documents} {{\n  allow read, write: if false;\n}}\n"
