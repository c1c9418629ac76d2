"""Writes the security rules that the claims' settings call for."""

import json
import re
from collections.abc import Iterator

from firestore_relay.claims.signal_fields import ACCESS, FORMAT, FORMAT_VERSION
from firestore_relay.settings.claims.model import Claims
from firestore_relay.settings.paths import CollectionPattern, Wildcard

_DEFAULT_DATABASE = "(default)"
# An account of an Identity Platform tenant can have the same uid as one of the project.
_SIGNED_IN = "request.auth != null && request.auth.token.get(['firebase', 'tenant'], null) == null"
_NO_WRITES = "  allow write: if false;\n}\n"
_HELPERS = """\
// What the user may do at this moment, whatever their token says. Together they cost one read a request.
function relayIsMember(customerId) {{
  return relayHolds(['members', string(customerId)]);
}}
function relayIsAdmin(customerId) {{
  return relayHolds(['admins', string(customerId)]);
}}
function relayHasRole(customerId, role) {{
  return relayHolds(['roles', string(customerId), role]);
}}
function relayIsStaff() {{
  return relayHolds(['staff']);
}}
function relayHolds(right) {{
  return {signed_in} && relaySignalGrants(
    {get}(/databases/{database}/documents/{signals}/$(request.auth.uid)), right);
}}
function relaySignalGrants(signal, right) {{
  return signal != null && signal.data.get('{format}', 0) == {version}
    && signal.data.{access}.get(right, request.time) > request.time;
}}
"""


def rules_path(collection: CollectionPattern) -> str:
    """Spells a collection as security rules do. An id that they cannot spell becomes a wildcard."""
    return "/" + "/".join(
        part if isinstance(part, str) and _is_plain(part) else str(Wildcard(f"id{n}"))
        for n, part in enumerate(collection.segments)
    )


def rules_fragment(claims: Claims) -> str:
    """Writes the helpers for Firestore rules, and the blocks that keep clients from writing what we trust."""
    return "\n".join(_blocks(claims)) if claims.enabled else ""


def storage_helpers(claims: Claims, database: str) -> str:
    """Writes the same helpers for Storage rules, which can read only the default database."""
    if not (claims.enabled and claims.signals):
        return ""
    if database != _DEFAULT_DATABASE:
        return (
            f"// No helpers: Storage rules cannot read the signals in the database {database}.\n"
            "// docs/enforcing.md says what to do instead.\n"
        )
    return _helpers(claims.signals, "firestore.get", _DEFAULT_DATABASE)


def _helpers(signals: CollectionPattern, get: str, database: str) -> str:
    path = "/".join(part if _is_plain(part) else f"$({json.dumps(part)})" for part in signals.literal_prefix)
    return _HELPERS.format(
        signed_in=_SIGNED_IN,
        get=get,
        database=database,
        signals=path,
        format=FORMAT,
        version=FORMAT_VERSION,
        access=ACCESS,
    )


def _blocks(claims: Claims) -> Iterator[str]:
    if claims.signals:
        yield _helpers(claims.signals, "get", "$(database)")
    for param, collection in claims.watched.items():
        if collection:
            yield (
                f"// Whoever can write here grants access ({param}). docs/claims.md shows how to let\n"
                "// users change the other fields of such a document.\n"
                f"match {rules_path(collection)}/{{document}} {{\n{_NO_WRITES}"
            )
    if claims.signals:
        exact = rules_path(claims.signals) == f"/{claims.signals}"
        reader = f"{_SIGNED_IN}\n    && request.auth.uid == uid" if exact else "false"
        yield (
            "// A user listens to their own signal.\n"
            f"match {rules_path(claims.signals)}/{{uid}} {{\n  allow get: if {reader};\n{_NO_WRITES}"
        )
    if claims.settings_document:
        parent = CollectionPattern.parse(claims.settings_document.rpartition("/")[0])
        yield f"// It tunes the retry.\nmatch {rules_path(parent)}/{{document}} {{\n{_NO_WRITES}"


def _is_plain(segment: str) -> bool:
    return bool(re.fullmatch(r"[\w-]+", segment, re.ASCII))
