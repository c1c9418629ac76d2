"""Defines the params of the claims."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from firestore_relay.settings import values
from firestore_relay.settings.claim_names import claim_name, claim_names
from firestore_relay.settings.params.definition import Param, Section
from firestore_relay.settings.values import keyword, list_of, optional, or_none, switch

if TYPE_CHECKING:
    from firestore_relay.settings.conditions.expression import Expression

_param = partial(Param, section=Section.CLAIMS)


def _expression(text: str) -> Expression:
    from firestore_relay.settings.conditions.expression import Expression

    return Expression(text)


SHOP_USERS_COLLECTION = _param(
    "SHOP_USERS_COLLECTION",
    optional(values.permission_collection),
    "",
    "The permission documents, which make users members of customers, such as customerUsers or "
    "orgs/{orgId}/members/{uid}. Whoever can write here grants access.",
    starter={"claims": "customerUsers"},
)
SHOP_USER_ID_FIELD = _param(
    "SHOP_USER_ID_FIELD",
    values.field_path,
    "userId",
    "The field of a permission that holds the Auth uid, or a wildcard in braces.",
)
SHOP_CUSTOMER_ID_FIELD = _param(
    "SHOP_CUSTOMER_ID_FIELD",
    values.field_path,
    "customerId",
    "The field of a permission that holds the customer's id, or a wildcard in braces. A path wildcard of "
    "this name wins over it.",
)
SHOP_APPROVED_WHEN = _param(
    "SHOP_APPROVED_WHEN",
    values.condition,
    "status=approved",
    "When a permission counts, as field=value. The values true and false match booleans.",
    starter={"claims": "status=approved"},
)
SHOP_ADMIN_WHEN = _param(
    "SHOP_ADMIN_WHEN",
    values.condition,
    "role=admin",
    "When an approved permission is an admin's, as field=value.",
)
ERP_USERS_COLLECTION = _param(
    "ERP_USERS_COLLECTION",
    optional(values.literal_collection),
    "",
    "Your staff, each a document whose id is the Auth uid. Whoever can write here grants access.",
    starter={"claims": "erpUsers"},
)
CLAIMS_SETTINGS_DOCUMENT = _param(
    "CLAIMS_SETTINGS_DOCUMENT",
    optional(values.document_path),
    "",
    "A document whose maxRetries (attempts in all, 1 to 10, by default 5) and baseDelayMs (1 to 5000, by "
    "default 100) tune the retry of Auth calls within 30 s, without a deploy.",
)
CLAIMS_SIGNAL_COLLECTION = _param(
    "CLAIMS_SIGNAL_COLLECTION",
    optional(values.literal_collection),
    "",
    "A collection in which the document named after a uid holds that user's access for security rules, and "
    "tells their clients when to refresh their token. Each change costs a few reads and two or three writes.",
    starter={"claims": "claimsSignals"},
)
REVOKE_TOKENS_ON_ACCESS_LOSS = _param(
    "REVOKE_TOKENS_ON_ACCESS_LOSS",
    switch,
    "false",
    "Revokes the refresh tokens of a user who loses access. Needs CLAIMS_SIGNAL_COLLECTION.",
    starter={"claims": "true"},
)

SHOP_APPROVED_IF = _param(
    "SHOP_APPROVED_IF",
    optional(_expression),
    "",
    "When a permission counts, in CEL, such as data.status in ['approved', 'trial']. It wins over "
    "SHOP_APPROVED_WHEN.",
)
SHOP_ADMIN_IF = _param(
    "SHOP_ADMIN_IF",
    optional(_expression),
    "",
    "When an approved permission is an admin's, in CEL, such as data.role in ['owner', 'admin']. It wins "
    "over SHOP_ADMIN_WHEN.",
)
ERP_ACTIVE_IF = _param(
    "ERP_ACTIVE_IF",
    optional(_expression),
    "",
    "When a document in ERP_USERS_COLLECTION counts, in CEL, such as data.active. Empty means that every "
    "document counts.",
    starter={"claims": "!has(data.active) || data.active == true"},
)
SHOP_ROLE_FIELD = _param(
    "SHOP_ROLE_FIELD",
    optional(values.field_path),
    "",
    "The field of a permission that holds the user's roles, or a map from uid to roles. It adds the claim "
    "customerRoles.",
)
SHOP_CUSTOMERS_COLLECTION = _param(
    "SHOP_CUSTOMERS_COLLECTION",
    optional(values.literal_collection),
    "",
    "The customers, each a document named after its id, which conditions read as customer. A customer "
    "without a document grants nothing, and whoever can write here grants access. Recomputing a user's "
    "claims costs a read for each of their customers. Needs STATE_COLLECTION.",
)
SHOP_EMAIL_FIELD = _param(
    "SHOP_EMAIL_FIELD",
    optional(values.field_path),
    "",
    "The field in which a permission without a uid invites an email address, or a wildcard in braces. "
    "Needs STATE_COLLECTION.",
)
CLAIMS_EXPIRY_FIELD = _param(
    "CLAIMS_EXPIRY_FIELD",
    optional(values.field_path),
    "",
    "The field with the timestamp at which a permission or staff access ends. A missing or null field "
    "never ends, and any other value grants nothing. Each date costs a task for every four weeks that it "
    "lies ahead.",
)
CLAIM_NAMES = _param(
    "CLAIM_NAMES", claim_names, "", "Other names for our claims, as in customerIds=orgs,appType=kind."
)
CLAIMS_OVERFLOW_CLAIM = _param(
    "CLAIMS_OVERFLOW_CLAIM",
    optional(claim_name),
    "",
    "The name of a claim that is true while some customers do not fit into Auth's 1000 bytes.",
)
USER_CLAIMS_COLLECTION = _param(
    "USER_CLAIMS_COLLECTION",
    optional(values.literal_collection),
    "",
    "Documents whose id is a uid, and whose USER_CLAIMS_FIELDS become claims. Whoever can write those "
    "fields grants access.",
)
USER_CLAIMS_FIELDS = _param(
    "USER_CLAIMS_FIELDS",
    list_of(claim_name),
    "",
    "The fields in USER_CLAIMS_COLLECTION that become claims of the same names.",
)
CLAIMS_REFRESH_CALLABLE = _param(
    "CLAIMS_REFRESH_CALLABLE",
    switch,
    "false",
    "Deploys the callable refresh_claims, with which a signed-in user has their own claims recomputed.",
    starter={"claims": "true"},
)
FOLLOW_ACCOUNTS = _param(
    "FOLLOW_ACCOUNTS",
    or_none(list_of(keyword("claims", "erase"))),
    "",
    "What follows Auth's events, which are in Preview: claims, erase or both. With claims, a new account "
    "gets its claims, and a deleted one loses its access. With erase, upkeep erases a deleted account's "
    "PERSON_DATA for good, which is billed for a scan of those collections' rows.",
)
