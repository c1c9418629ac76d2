"""The checks of the claims: Firestore's index, Auth, and what a deploy would change."""

from collections.abc import Iterator

from firestore_relay.adapters import endpoints
from firestore_relay.adapters.firestore.client import InvalidRequestError
from firestore_relay.core.errors import MissingError, ServiceError
from firestore_relay.doctor.findings import Finding, not_checked, ok, problem, warning
from firestore_relay.services import Services


def index(services: Services) -> Iterator[Finding]:
    """That Firestore answers the queries for a user's permissions, and for a customer's."""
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
    """That Auth is set up, and answers."""
    client = services.auth()  # Without credentials, nothing is known about Auth.
    try:
        client.ping()
    except ServiceError as error:
        yield problem("Firebase Auth does not answer a lookup, so no claim can be set.", error.in_full)
    else:
        yield ok("Firebase Auth answers.")


def changes(services: Services) -> Iterator[Finding]:
    """How many users hold other claims than the settings give them."""
    found = services.claims_changes()
    if found.changed:
        yield warning(
            f"These settings change the claims of {found.changed:,} of {found.users:,} users, and take a "
            f"claim from {found.losing:,} of them.",
            "Run `firestore-relay claims audit` to see who, before you deploy.",
        )
    else:
        yield ok(f"Users compared: {found.users:,}. Each holds the claims that these settings give.")
