"""Handles the events of `on_account_created` and `on_account_deleted`."""

from collections.abc import Callable
from contextlib import suppress

from firestore_relay.adapters.auth_events import AccountEvent, read_account_event
from firestore_relay.changelog.events import Event
from firestore_relay.claims.fan_out import Recomputation
from firestore_relay.claims.ids import is_uid
from firestore_relay.claims.signals import Closed
from firestore_relay.core.deadline import Deadline
from firestore_relay.core.errors import ServiceError, describe
from firestore_relay.core.logs import log
from firestore_relay.services import Services

# Opens the erasure of a deleted account. It takes the services, the uid, the address and the event's id.
StartErasure = Callable[[Services, str, str | None, str], None]


def account_created(services: Services, event: Event) -> None:
    """Gives a new account the claims that already wait for it."""
    if (account := _own_account(event)) and "claims" in services.settings.claims.follows_accounts:
        work = Recomputation(others=[account.uid], published=True)
        services.claims_fan_out().handle_event(work, Deadline(services.budget.claims))


def account_deleted(services: Services, event: Event, start_erasure: StartErasure) -> None:
    """Closes a deleted account's signal, and opens the erasure of its data, as FOLLOW_ACCOUNTS says."""
    if not (account := _own_account(event)):
        return
    claims = services.settings.claims
    if "claims" in claims.follows_accounts and (signals := services.signals()):
        with suppress(ServiceError):  # The sync closes it too, but only once Auth answers.
            signals.close([account.uid], Closed.DELETED)
        # The event may be late, and the uid may have an account again.
        work = Recomputation(losing=[account.uid], published=True)
        services.claims_fan_out().handle_event(work, Deadline(services.budget.claims))
    if "erase" in claims.follows_accounts:
        start_erasure(services, account.uid, account.verified_email, event["id"])
        if claims.enabled:
            _forget(services, account.uid)


def _forget(services: Services, uid: str) -> None:
    """Deletes the user's claims state now, since an erasure's record holds no uid to find it by."""
    try:
        services.claims_state().forget([uid])
    except ServiceError as error:
        fields = {"reason": describe(error), "fix": "firestore-relay claims audit --repair"}
        log.warning("Kept a deleted account's signal", extra=fields)


def _own_account(event: Event) -> AccountEvent | None:
    """Returns the event's account, unless it is a tenant's, which may share a uid with the project's."""
    account = read_account_event(event)
    if not (account and is_uid(account.uid)):
        log.warning("Skipped an event that names no account", extra={"event_id": event["id"]})
        return None
    return None if account.tenant else account
