"""Checks the rules that span several of the claims' params."""

import re
from typing import Any

from firestore_relay.settings import params as p
from firestore_relay.settings.claims.model import Claims, in_braces
from firestore_relay.settings.paths import CollectionPattern
from firestore_relay.settings.reader import Reader
from firestore_relay.settings.selectors import looks_like_wildcard


def check_claims(read: Reader, claims: Claims) -> None:
    """Reports to the reader the problems and warnings that span several of the claims' params."""
    _check_needs(read, claims)
    _check_names(read, claims)
    _check_variables(read, claims)
    _check_wildcards(read, claims)
    if claims.shop_users:
        _check_layout(read, claims, claims.shop_users)
        _check_conditions(read)
        _check_customers(read, claims)


def _check_needs(read: Reader, claims: Claims) -> None:
    if claims.revoke_on_loss and not read.is_set(p.CLAIMS_SIGNAL_COLLECTION):
        read.refuse(
            p.REVOKE_TOKENS_ON_ACCESS_LOSS,
            "set CLAIMS_SIGNAL_COLLECTION too: it is how an interrupted revocation gets finished",
        )
    if read.is_set(p.USER_CLAIMS_COLLECTION) and not read(p.USER_CLAIMS_FIELDS):
        read.refuse(p.USER_CLAIMS_FIELDS, "list the fields of USER_CLAIMS_COLLECTION to mirror")
    needs: dict[p.Param[Any], p.Param[Any]] = {
        p.SHOP_APPROVED_IF: p.SHOP_USERS_COLLECTION,
        p.SHOP_ADMIN_IF: p.SHOP_USERS_COLLECTION,
        p.SHOP_ROLE_FIELD: p.SHOP_USERS_COLLECTION,
        p.SHOP_CUSTOMERS_COLLECTION: p.SHOP_USERS_COLLECTION,
        p.SHOP_EMAIL_FIELD: p.SHOP_USERS_COLLECTION,
        p.CLAIMS_OVERFLOW_CLAIM: p.SHOP_USERS_COLLECTION,
        p.ERP_ACTIVE_IF: p.ERP_USERS_COLLECTION,
        p.USER_CLAIMS_FIELDS: p.USER_CLAIMS_COLLECTION,
    }
    for param, needed in needs.items():
        if read.is_set(param) and not read.is_set(needed):
            read.warnings.append(f"{param.name} has no effect without {needed.name}.")
    if claims.callable and not claims.enabled:
        read.warnings.append("CLAIMS_REFRESH_CALLABLE has no effect without a claims collection.")
    if read(p.CLAIMS_EXPIRY_FIELD) and not claims.expiry_field:
        read.warnings.append(
            "CLAIMS_EXPIRY_FIELD has no effect without SHOP_USERS_COLLECTION or ERP_USERS_COLLECTION."
        )
    if not read.is_set(p.STATE_COLLECTION):
        fix = "set STATE_COLLECTION too, such as relayState: "
        if claims.customers:
            read.refuse(p.SHOP_CUSTOMERS_COLLECTION, fix + "a job recomputes a large customer's members")
        if claims.email_field:
            read.refuse(p.SHOP_EMAIL_FIELD, fix + "we keep a list of each address's invitations there")


def _check_names(read: Reader, claims: Claims) -> None:
    taken = {claims.names.app_type} if claims.shop_users or claims.erp_users else set()
    if claims.shop_users:
        taken |= {*claims.names[: 4 if claims.role_field else 3]}
    if claims.overflow_claim in taken:
        read.refuse(p.CLAIMS_OVERFLOW_CLAIM, "this is the name of another of our claims")
    if clashes := [name for name in claims.mirrored if name in taken or name == claims.overflow_claim]:
        read.refuse(p.USER_CLAIMS_FIELDS, f"{clashes[0]} is one of our own claims; see CLAIM_NAMES")


def _check_wildcards(read: Reader, claims: Claims) -> None:
    """Refuses a wildcard in a field's path, which would be read as a field that no document has."""
    names = claims.shop_users.names if claims.shop_users else []
    in_cel = "write a condition in CEL, as in {}=data.members[uid] == 'admin'"
    for param, field, fix in (
        (p.SHOP_USER_ID_FIELD, claims.user_field, "name the map or array that holds the uids"),
        (p.SHOP_CUSTOMER_ID_FIELD, claims.customer_field, "name the map or array that holds the ids"),
        (p.SHOP_EMAIL_FIELD, claims.email_field, "name the field that holds one address"),
        (p.SHOP_ROLE_FIELD, claims.role_field, "name the map in which the user's entry is the role"),
        (p.CLAIMS_EXPIRY_FIELD, claims.expiry_field, "name one field, which ends the whole document"),
        (p.SHOP_APPROVED_WHEN, claims.approved_when.field, in_cel.format(p.SHOP_APPROVED_IF.name)),
        (p.SHOP_ADMIN_WHEN, claims.admin_when.field, in_cel.format(p.SHOP_ADMIN_IF.name)),
    ):
        if not (field and any(map(looks_like_wildcard, field))):
            continue
        name = in_braces(field)
        if not (name and param in (p.SHOP_USER_ID_FIELD, p.SHOP_CUSTOMER_ID_FIELD, p.SHOP_EMAIL_FIELD)):
            read.refuse(param, f"a wildcard cannot work here; {fix}, or put a key's real name in backticks")
        elif claims.shop_users and name not in names:
            choices = " or ".join(f"{{{each}}}" for each in names)
            read.refuse(
                param,
                f"SHOP_USERS_COLLECTION has no wildcard {{{name}}}{choices and f', only {choices}'}; if that "
                f"is a document's id, end the path with /{{{name}}}",
            )
    for param, condition in (
        (p.SHOP_APPROVED_WHEN, claims.approved_when),
        (p.SHOP_ADMIN_WHEN, claims.admin_when),
    ):
        if in_braces((condition.value,)):
            read.refuse(param, "a wildcard cannot work here; write a condition in CEL, which can read path")
    if claims.email_wildcard and claims.email_wildcard == claims.customer_wildcard:
        read.refuse(p.SHOP_EMAIL_FIELD, "use another wildcard than SHOP_CUSTOMER_ID_FIELD")


def _check_customers(read: Reader, claims: Claims) -> None:
    if claims.customers and not any("customer" in each.variables for each in claims.shop_conditions):
        read.warnings.append(
            f"No condition reads customer, so a document in {claims.customers} counts whatever it holds, "
            "even active: false. Say which values count, as in SHOP_APPROVED_IF=data.status == 'approved' "
            "&& customer.active."
        )


def _check_layout(read: Reader, claims: Claims, path: CollectionPattern) -> None:
    if claims.needs_candidates and not read.is_set(p.STATE_COLLECTION):
        read.refuse(
            p.SHOP_USERS_COLLECTION,
            "Firestore cannot look these up by user, so set STATE_COLLECTION, where we keep a list for each",
        )
    used = (claims.user_wildcard, claims.email_wildcard)
    unused = [wildcard for wildcard in path.wildcards if wildcard.name not in used]
    if unused and not claims.customer_wildcard:
        read.warnings.append(
            f"The wildcard {unused[-1]} of SHOP_USERS_COLLECTION is unused, so a document there can name any "
            f"customer in its field {'.'.join(claims.customer_field)}. If the wildcard is the customer, set "
            f"SHOP_CUSTOMER_ID_FIELD={unused[-1]}."
        )
    if claims.email_field and claims.user_wildcard:
        read.refuse(
            p.SHOP_EMAIL_FIELD,
            f"every permission here has a uid, in {{{claims.user_wildcard}}}; an invitation needs a layout "
            "in which SHOP_USER_ID_FIELD is a field",
        )
    if claims.email_field == claims.user_field:
        read.refuse(p.SHOP_EMAIL_FIELD, "use another field than SHOP_USER_ID_FIELD")
    for param, field in ((p.SHOP_USER_ID_FIELD, claims.user_field), (p.SHOP_EMAIL_FIELD, claims.email_field)):
        if (bare := ".".join(field or ())) in path.names:
            read.warnings.append(f"{param.name}={bare} names a field. For the wildcard, write {{{bare}}}.")


def _check_variables(read: Reader, claims: Claims) -> None:
    for param, condition, path in (
        (p.SHOP_APPROVED_IF, claims.approved_if, claims.shop_users),
        (p.SHOP_ADMIN_IF, claims.admin_if, claims.shop_users),
        (p.ERP_ACTIVE_IF, claims.erp_active_if, claims.erp_users),
    ):
        if condition and path and (unknown := sorted(condition.wildcards.difference(path.names))):
            choices = "".join(f"; there is path.{name}" for name in path.names)
            read.refuse(param, f"{path} has no wildcard for path.{unknown[0]}{choices}")
        variables = condition.variables if condition else set()
        if param is p.ERP_ACTIVE_IF and variables & {"customer", "customerId"}:
            read.refuse(param, "an ERP user has no customer")
        elif "customer" in variables and not read.is_set(p.SHOP_CUSTOMERS_COLLECTION):
            read.refuse(param, "to read customer, set SHOP_CUSTOMERS_COLLECTION")


def _check_conditions(read: Reader) -> None:
    for simple, full in ((p.SHOP_APPROVED_WHEN, p.SHOP_APPROVED_IF), (p.SHOP_ADMIN_WHEN, p.SHOP_ADMIN_IF)):
        field, value = read(simple)
        parts = [part.strip() for part in re.split(r"[,|]+| or ", value.strip("[]"), flags=re.IGNORECASE)]
        if read.is_set(full):
            continue
        if re.search(r"=|&&| and ", value, re.IGNORECASE):
            fix = f"write them in CEL, as in {full.name}=data.a == 'x' && data.b == 'y'"
            read.warnings.append(
                f'{simple.name} is one test, for the exact text "{value}". For several, {fix}.'
            )
        elif len(parts) > 1:
            fix = f"{full.name}=data.{'.'.join(field)} in {parts}"
            read.warnings.append(
                f'{simple.name} matches only the exact text "{value}". For any of them, set {fix}'
            )
