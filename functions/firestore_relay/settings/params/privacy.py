"""The params that keep personal data out of an export's rows."""

from functools import partial

from firestore_relay.settings.field_entries import field_entry
from firestore_relay.settings.params.definition import Param, Section
from firestore_relay.settings.values import list_of, or_none

_param = partial(Param, section=Section.PRIVACY)

INCLUDE_FIELDS = _param(
    "INCLUDE_FIELDS",
    or_none(list_of(field_entry)),
    "",
    "The only fields to export, written as in EXCLUDE_FIELDS, which wins over this. An entry such as "
    "users:name restricts only that collection.",
)
HASH_FIELDS = _param(
    "HASH_FIELDS",
    or_none(list_of(field_entry)),
    "",
    "Fields to replace by their HMAC-SHA256, so that they still join. The key is the secret HASH_KEY.",
)
