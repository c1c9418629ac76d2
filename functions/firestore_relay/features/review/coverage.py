"""Finds the export whose changelog holds a collection that grants access, or says what to export."""

import itertools
from collections.abc import Collection
from typing import Any

from firestore_relay.core.errors import SettingsError
from firestore_relay.settings.claims.model import Claims
from firestore_relay.settings.model import Export, Settings
from firestore_relay.settings.paths import CollectionPattern
from firestore_relay.settings.privacy import HiddenFields
from firestore_relay.settings.reader import DEFAULT_EXPORT, prefix_of
from firestore_relay.settings.selectors import only_fields, without_fields
from firestore_relay.settings.values import FieldPath

# These fields decide what a document grants. The empty path stands for every field.
DecidingFields = Collection[FieldPath]


def export_of(settings: Settings, collection: CollectionPattern, fields: DecidingFields) -> Export:
    """Returns the first export whose rows are the collection's documents, with these fields unchanged."""
    paths = _sample_paths(collection)
    obstacles = []
    for export in settings.exports.values():
        if export.database == settings.database and all(map(export.covers, paths)):
            if not (obstacle := _obstacle(export, export.privacy.at(paths[0]), fields)):
                return export
            obstacles.append(f"the export {export.name} {obstacle}")
    unknown = f"The past of {collection} is not known, because"
    if obstacles:
        raise SettingsError(
            f"{unknown} {', and '.join(obstacles)}. To keep it from now on, change that, or add an export of "
            f"{collection} that does not."
        )
    raise SettingsError(
        f"{unknown} no export holds it. To keep it from now on, put these lines into .env and deploy:\n"
        + "\n".join(_params_to_export(settings, collection))
    )


def staff_fields(claims: Claims) -> DecidingFields:
    """Lists the fields that decide whether an ERP user is staff."""
    names = claims.erp_active_if.data_fields if claims.erp_active_if else ()
    return [*_top_level(names), *filter(None, [claims.expiry_field])]


def permission_fields(claims: Claims) -> DecidingFields:
    """Lists the fields that decide what a permission grants."""
    named = [
        None if claims.user_wildcard else claims.user_field,
        None if claims.customer_wildcard else claims.customer_field,
        None if claims.approved_if else claims.approved_when.field,
        None if claims.admin_if else claims.admin_when.field,
        claims.role_field,
        claims.email_field,
        claims.expiry_field,
    ]
    names = {name for condition in claims.shop_conditions for name in condition.data_fields}
    return [*filter(None, named), *_top_level(names)]


def fields_of_customers(claims: Claims) -> DecidingFields:
    """Lists the fields of a customer's document that a condition reads."""
    return _top_level({name for condition in claims.shop_conditions for name in condition.customer_fields})


def _top_level(names: Collection[str | None]) -> list[FieldPath]:
    return [() if name is None else (name,) for name in names]


def _sample_paths(collection: CollectionPattern) -> list[str]:
    """Makes up a document's path in the collection, and one at each further depth that it can have."""
    depths = range(1, 7) if collection.any_depth else [1]
    paths = (
        "/".join(
            part if isinstance(part, str) else "/".join(["any-id"] * (depth if part.many else 1))
            for part in [*collection.segments, "any-id"]
        )
        for depth in depths
    )
    return [path for path in paths if path.count("/") % 2]


def _obstacle(export: Export, hidden: HiddenFields, fields: DecidingFields) -> str | None:
    if export.transform_url:
        return "has a transform"
    if not export.timestamp_is_event_time:
        return "fills the column timestamp from a document field"
    field = next((field for field in sorted(fields) if _is_hidden(field, hidden)), None)
    return None if field is None else f"hides {'.'.join(field) or 'fields'}, which the claims read"


def _is_hidden(field: FieldPath, hidden: HiddenFields) -> bool:
    removed = [*hidden.exclude, *hidden.hashed]
    if not field:
        return any(hidden)
    document: Any = "value"
    for key in reversed(field):
        document = {key: document}
    return (
        without_fields(document, removed) != document
        or any(path[: len(field)] == field for path in removed)  # A part of it is hidden.
        or bool(hidden.include and only_fields(document, hidden.include) != document)
    )


def _params_to_export(settings: Settings, collection: CollectionPattern) -> list[str]:
    claims = settings.claims
    base = {claims.erp_users: "staff", claims.customers: "customers"}.get(collection, "permissions")
    names = itertools.chain([base], (f"{base}{number}" for number in itertools.count(2)))
    name = next(each for each in names if each not in settings.exports)
    others = [each for each in settings.exports if each != DEFAULT_EXPORT]
    return [
        f"ADDITIONAL_EXPORTS={','.join([*others, name])}",
        f"{prefix_of(name)}COLLECTION_PATH={collection}",
        f"{prefix_of(name)}TABLE_ID={name}",
        f"{prefix_of(name)}AUDIT_COLUMNS=true",
    ]
