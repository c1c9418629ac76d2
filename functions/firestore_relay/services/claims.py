"""Builds the services of the claims."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING

from firestore_relay.adapters import endpoints
from firestore_relay.services.clients import Clients, once
from firestore_relay.settings.model import CLAIMS_FUNCTION, EXPIRY_FUNCTION

if TYPE_CHECKING:
    from firestore_relay.adapters.auth import Account, Auth
    from firestore_relay.claims.directory import Directory
    from firestore_relay.claims.expiry import ExpiryTasks
    from firestore_relay.claims.fan_out import FanOut
    from firestore_relay.claims.publisher import SignalPublisher
    from firestore_relay.claims.refresh import ClaimsRefresher
    from firestore_relay.claims.retry import Retry
    from firestore_relay.claims.signals import Signals
    from firestore_relay.claims.state import ClaimsState
    from firestore_relay.claims.sync import ClaimsSync
    from firestore_relay.claims.triggers import ClaimsTriggers


class ClaimsServices(Clients):
    """Builds the parts of the claims, each when it is first used."""

    @once
    def auth(self) -> Auth:
        """Returns the client for the project's Firebase Auth."""
        from firestore_relay.adapters.auth import Auth

        return Auth(self.endpoint(endpoints.AUTH), self.settings.project, self.budget.auth_request)

    @once
    def directory(self) -> Directory:
        """Returns the reader of what Firestore grants."""
        from firestore_relay.claims.addresses import AddressBook
        from firestore_relay.claims.directory import Directory

        claims = self.settings.claims
        addresses = AddressBook(self.auth, self.auth_retry()) if claims.email_field else None
        return Directory(self.firestore(self.settings.database), claims, addresses)

    @once
    def auth_retry(self) -> Retry:
        """Returns the retry for Auth calls, tuned by CLAIMS_SETTINGS_DOCUMENT if that is set."""
        from firestore_relay.claims.retry import Retry, RetrySettings

        path = self.settings.claims.settings_document
        return Retry(RetrySettings(self.firestore(self.settings.database), path).policy) if path else Retry()

    def accounts(self, uids: Iterable[str]) -> dict[str, Account]:
        """Returns the accounts that these users have, and retries while Auth is over its quota."""
        return self.auth_retry()(partial(self.auth().accounts, list(uids)))

    @once
    def signals(self) -> Signals | None:
        """Returns the store of signals, or None while they are off."""
        from firestore_relay.claims.signals import Signals

        collection = self.settings.claims.signals
        return Signals(self.firestore(self.settings.database), collection) if collection else None

    @once
    def signal_publisher(self) -> SignalPublisher:
        """Returns the writer of many users' signals at once."""
        from firestore_relay.claims.coalescer import CoalescingPublisher

        return CoalescingPublisher(self.directory(), self.signals())

    def claims_state(self) -> ClaimsState:
        """Returns the service that deletes what the claims keep about a user."""
        from firestore_relay.claims.state import ClaimsState

        return ClaimsState(
            self.firestore(self.settings.database), self.directory(), self.signals(), self.accounts
        )

    def expiry_tasks(self) -> ExpiryTasks:
        """Returns the sender and handler of the tasks that end access at its time."""
        from firestore_relay.claims.expiry import ExpiryTasks

        return ExpiryTasks(lambda: self.task_queue(EXPIRY_FUNCTION))

    @once
    def claims_sync(self) -> ClaimsSync:
        """Returns the writer of claims."""
        from firestore_relay.claims.pacer import Pacer
        from firestore_relay.claims.sync import ClaimsSync

        return ClaimsSync(
            self.settings.claims,
            self.directory(),
            self.auth(),
            self.signals(),
            self.auth_retry(),
            Pacer(),
            self.expiry_tasks(),
        )

    @once
    def claims_refresh(self) -> ClaimsRefresher:
        """Returns the handler of `refresh_claims`."""
        from firestore_relay.claims.refresh import ClaimsRefresher

        return ClaimsRefresher(self.claims_sync())

    @once
    def token_checks(self) -> None:
        """Prepares the Admin SDK to verify the ID token of a callable's caller."""
        from firestore_relay.adapters.admin_sdk import ensure_default_app

        ensure_default_app(self.endpoint(endpoints.AUTH), self.settings.project)

    @once
    def claims_fan_out(self) -> FanOut:
        """Returns the service that recomputes the users of an event, or of a task that an event left."""
        from firestore_relay.claims.coalescer import Coalescer
        from firestore_relay.claims.fan_out import FanOut

        sync, publisher = Coalescer(self.claims_sync()), self.signal_publisher()
        return FanOut(self.directory(), publisher, sync, lambda: self.task_queue(CLAIMS_FUNCTION))

    @once
    def claims_triggers(self) -> ClaimsTriggers:
        """Returns the handlers of the claims' Firestore events."""
        from firestore_relay.claims.triggers import AUDIT_REQUESTED, ClaimsTriggers

        settings = self.settings

        def request_audit() -> None:
            from firestore_relay.jobs.status_store import StatusStore

            if settings.state:
                StatusStore(self.firestore(settings.database), settings.state).post(AUDIT_REQUESTED)

        return ClaimsTriggers(
            settings.claims, self.directory(), self.claims_fan_out(), request_audit, self.budget.claims
        )
