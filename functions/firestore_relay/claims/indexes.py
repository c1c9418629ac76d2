"""Lists the Firestore indexes that the claims' settings call for."""

import re
from typing import Any

from firestore_relay.claims.signal_fields import ACCESS, CHECKED
from firestore_relay.settings.claims.model import Claims
from firestore_relay.settings.values import FieldPath

_ASCENDING, _CONTAINS = {"order": "ASCENDING"}, {"arrayConfig": "CONTAINS"}


def field_overrides(claims: Claims) -> list[dict[str, Any]]:
    """Returns the indexes for a nested layout, whose collection-group queries have no automatic ones."""
    if not (claims.shop_users and claims.shop_users.wildcards):
        return []
    automatic = (_ASCENDING, {"order": "DESCENDING"}, _CONTAINS)  # An override replaces these.
    return [
        {
            "collectionGroup": claims.shop_users.segments[-1],
            "fieldPath": _spelled(field),
            "indexes": [kind | {"queryScope": "COLLECTION"} for kind in automatic]
            + [kind | {"queryScope": "COLLECTION_GROUP"} for kind in kinds],
        }
        for field, kinds in _queried(claims).items()
    ]


def signal_exemptions(claims: Claims) -> list[dict[str, Any]]:
    """Exempts the signals' unqueried fields, since an index on a rising time limits the rate of writes."""
    if not (claims.enabled and claims.signals):
        return []
    group = claims.signals.segments[-1]
    return [{"collectionGroup": group, "fieldPath": field, "indexes": []} for field in (ACCESS, CHECKED)]


def lookup_indexes(claims: Claims) -> list[dict[str, Any]]:
    """Returns the indexes for the Enterprise edition, which indexes nothing by itself."""
    if not claims.shop_users:
        return []
    bindings = [
        {
            "collectionGroup": claims.bindings.segments[-1],
            "queryScope": "COLLECTION",
            "fields": [{"fieldPath": field, **_ASCENDING}],
        }
        for field in (("holder", "invitation") if claims.email_field else ())
    ]
    return bindings + [
        {
            "collectionGroup": claims.shop_users.segments[-1],
            "queryScope": "COLLECTION_GROUP" if claims.shop_users.wildcards else "COLLECTION",
            "fields": [{"fieldPath": _spelled(field), **_ASCENDING}],
        }
        for field in _queried(claims)
    ]


def _queried(claims: Claims) -> dict[FieldPath, list[dict[str, str]]]:
    """Returns the fields by which permissions are looked up, each with the kinds of index it needs."""
    fields = {}
    if not (claims.user_wildcard or claims.needs_candidates):
        fields[claims.user_field] = [_ASCENDING]
    if claims.customers and not claims.customer_wildcard:
        fields[claims.customer_field] = [_ASCENDING, _CONTAINS] if claims.rich_ids else [_ASCENDING]
    return fields


def _spelled(field: FieldPath) -> str:
    return ".".join(key if re.fullmatch(r"[A-Za-z_]\w*", key, re.ASCII) else f"`{key}`" for key in field)
