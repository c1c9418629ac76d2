"""Checks the claims: Firestore's index, Auth, and what a deploy would change."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

from firestore_relay.adapters import endpoints
from firestore_relay.adapters.firestore.channel import InvalidRequestError
from firestore_relay.changelog.events import split_name
from firestore_relay.changelog.forms import Json
from firestore_relay.changelog.values import document_data
from firestore_relay.claims.denials import denying_fields
from firestore_relay.claims.directory import Directory
from firestore_relay.claims.permissions import PermissionDocument
from firestore_relay.claims.policy import NOTHING
from firestore_relay.core.errors import MissingError, ServiceError
from firestore_relay.core.wording import count
from firestore_relay.doctor.findings import Finding, not_checked, ok, problem, warning
from firestore_relay.features.audit.plan import AuditPlan
from firestore_relay.features.audit.report import SUBJECT, AuditOptions, AuditReport
from firestore_relay.jobs.in_process import run_in_process
from firestore_relay.services import Services
from firestore_relay.settings.claims.model import Claims


def index(services: Services) -> Iterator[Finding]:
    """Checks that Firestore answers the queries for a user's permissions, and for a customer's."""
    claims = services.settings.claims
    try:
        directory = services.directory()
        directory.access("firestore-relay-doctor")
        if claims.customers and directory.shop:
            next(directory.shop.naming_customer("firestore-relay-doctor"), None)
    except MissingError as error:
        yield problem("Firestore cannot look up a user's permissions without an index.", str(error))
    except InvalidRequestError as error:
        yield problem("Firestore refuses the query for a user's permissions.", error.in_full)
    else:
        if claims.shop_users and claims.shop_users.wildcards and endpoints.is_emulated(endpoints.FIRESTORE):
            yield not_checked("A nested layout needs an index, but the emulator answers without one.")
            return
        yield ok("Firestore answers the query for a user's permissions.")


def auth(services: Services) -> Iterator[Finding]:
    """Checks that Auth is set up, and answers."""
    client = services.auth()  # Without credentials, nothing is known about Auth.
    try:
        client.ping()
    except ServiceError as error:
        yield problem("Firebase Auth does not answer a lookup, so no claim can be set.", error.in_full)
    else:
        yield ok("Firebase Auth answers.")


def changes(services: Services) -> Iterator[Finding]:
    """Checks that no document grants against its own words, and counts the users whose claims change."""
    yield from _ignored_denials(services.directory(), services.settings.claims)
    plan = AuditPlan(services, in_process=True)
    found = AuditReport(run_in_process(services, plan, [SUBJECT], AuditOptions(dry_run=True)))
    if changed := found.changed_claims:
        yield warning(
            f"These settings change the claims of {len(changed):,} of {found.users:,} users, and take a "
            f"claim from {sum(each['removes_access'] for each in changed):,} of them.",
            "Run `firestore-relay claims audit` to see who, before you deploy.",
        )
    else:
        yield ok(f"Users compared: {found.users:,}. Each holds the claims that these settings give.")


def _ignored_denials(directory: Directory, claims: Claims) -> Iterator[Finding]:
    paths = defaultdict(list)
    for param, field, path in _unread_denials(directory, claims):
        paths[param, field].append(path)
    for (param, field), found in sorted(paths.items()):
        yield problem(
            f"{field} plainly denies access in {count(len(found), 'document')}, such as {found[0]}, but "
            f"{param} does not read it, so access is granted all the same.",
            f"Have {param} say which values of {field} count, or correct those documents.",
        )


def _unread_denials(directory: Directory, claims: Claims) -> Iterator[tuple[str, str, str]]:
    """Finds the denials in documents that grant access: each one's param, field and path."""
    if erp := directory.erp:
        read = claims.erp_active_if.data_fields if claims.erp_active_if else set()
        for document in directory.scan(erp, whole=True):
            if (user := erp.read(document)) and user.grant(user.id) != NOTHING:
                for name in _unread(document_data(document), read):
                    yield "ERP_ACTIVE_IF", f"data.{name}", user.path
    if not (shop := directory.shop):
        return
    approval, customers = claims.approved_if, set[str]()
    read = approval.data_fields if approval else {claims.approved_when.field[0]}
    for permission in shop.read_together(directory.scan(shop, whole=True)):
        granted = permission.granted_customers()
        if claims.customers:
            customers.update(*granted.values())
        for name in _unread(permission.data, read) if granted else ():
            yield "SHOP_APPROVED_IF", f"data.{name}", permission.path
        for field in _unread_in_entries(permission, granted, claims):
            yield "SHOP_APPROVED_IF", field, permission.path
    for document in directory.customer_documents(customers):
        for name in _unread(document_data(document), approval.customer_fields if approval else set()):
            yield "SHOP_APPROVED_IF", f"customer.{name}", split_name(document.name)[1]


def _unread(data: Json, read: Collection[str | None]) -> list[str]:
    return [] if None in read else [name for name in denying_fields(data) if name not in read]


def _unread_in_entries(
    permission: PermissionDocument, granted: Mapping[str, frozenset[str]], claims: Claims
) -> set[str]:
    """Finds denials such as the one in {members: {ann: {role: "admin", active: false}}}."""
    found, words = set(), re.findall(r"\w+", claims.approved_if.text if claims.approved_if else "")
    for field, variable, keys in (
        (claims.user_field, "uid", set(granted)),
        (claims.customer_field, "customerId", set[str]().union(*granted.values())),
    ):
        for key in keys:
            if isinstance(entry := permission.value((*field, key)), dict):
                found |= {f"data.{'.'.join(field)}[{variable}].{name}" for name in _unread(entry, words)}
    return found
