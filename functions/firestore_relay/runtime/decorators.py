"""Gives main.py a decorator that declares each function, and a method that does its work."""

from __future__ import annotations

import functools
import inspect
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import flask

from firestore_relay import __version__
from firestore_relay.core import logs
from firestore_relay.core.budget import BUDGET
from firestore_relay.runtime import memory, serving
from firestore_relay.runtime.serving import Event, EventHandler, HttpFunction, TaskHandler
from firestore_relay.services import Feature, Services
from firestore_relay.settings.hosting import is_deployed
from firestore_relay.settings.load import load_settings
from firestore_relay.settings.model import (
    CLAIMS_FUNCTION,
    EXPIRY_FUNCTION,
    JOBS_FUNCTION,
    QUEUE_FUNCTION,
    UPKEEP_FUNCTION,
    Export,
)
from firestore_relay.settings.params import ERP_ACTIVE_IF, SHOP_ADMIN_IF, SHOP_APPROVED_IF
from firestore_relay.settings.reader import DEFAULT_EXPORT

if TYPE_CHECKING:
    from firestore_relay.runtime.manifest import Manifest

TriggerDecorator = Callable[[EventHandler], HttpFunction]
TaskDecorator = Callable[[TaskHandler], HttpFunction]


class Functions:
    """Declares the functions in main.py. Creating it validates the params, and bad ones stop a deploy.

    `options` are those of Firebase's decorators, for all of these functions. They win over the params,
    and a decorator's own options win over them.
    """

    def __init__(self, **options: Any) -> None:
        # functions-framework always names its target before it loads main.py. The Firebase CLI does not.
        target = os.environ.get("FUNCTION_TARGET")
        emulated = os.environ.get("FUNCTIONS_EMULATOR") == "true"
        self._options = options
        self._manifest: Manifest | None = None
        if target:
            self.settings = load_settings(_environment_of(target))
        else:
            from firestore_relay.runtime import manifest

            environment = os.environ if emulated else manifest.deployed_environment()
            self.settings = load_settings(environment, _features(), deploying=not emulated)
            self._manifest = manifest.Manifest(self.settings, options)
        if emulated:
            from firestore_relay.runtime.emulated import join_emulators

            join_emulators(self.settings, serving=bool(target))
        self._services = Services(self.settings, features=_features)
        logs.configure(self.settings.log_level)
        if target:
            # With more threads, gunicorn keeps connections alive, and the Functions emulator loses events on
            # those that it then closes.
            self._prepare_to_serve(target, threads=1 if emulated else self.settings.threads)

    def on_exported_document_written(self, **options: Any) -> TriggerDecorator:
        """Declares the trigger for writes under COLLECTION_PATH, and one for each additional export."""

        def decorate(handler: EventHandler) -> HttpFunction:
            for export in self.settings.exports.values():
                if export.name != DEFAULT_EXPORT:
                    function = serving.event_function(export.function, handler, export.name, _ignored(export))
                    _add_beside(handler, export.function, self._declare(export.function, function, options))
            ignores = _ignored(self.settings.exports.get(DEFAULT_EXPORT))
            function = serving.event_function(handler.__name__, handler, DEFAULT_EXPORT, ignores)
            return self._declare("export_to_bigquery", function, options)

        return decorate

    def export_change(self, event: Event) -> None:
        """Returns once the event's row is in BigQuery, the queue or the backup."""
        self._services.export_trigger(event.export).handle(event)

    def on_row_dispatched(self, **options: Any) -> TaskDecorator:
        """Declares syncBigQuery, whose tasks hold the rows whose insert failed."""
        return self._on_task(QUEUE_FUNCTION, options)

    def insert_queued_row(self, body: bytes, retry_count: int) -> bool:
        """Tries the row again, and says whether its task is done."""
        return self._services.queued_rows().handle(body, retry_count)

    def on_shop_user_written(self, **options: Any) -> TriggerDecorator:
        """Declares the trigger for writes under SHOP_USERS_COLLECTION."""
        return self._on_event("on_shop_user_permission_changed", options)

    def sync_shop_claims(self, event: Event) -> None:
        """Recomputes the claims of the users whom the permission names, or named before."""
        self._services.claims_triggers().permission_changed(event)

    def on_customer_written(self, **options: Any) -> TriggerDecorator:
        """Declares the trigger for writes under SHOP_CUSTOMERS_COLLECTION."""
        return self._on_event("on_customer_document_changed", options)

    def sync_customer_claims(self, event: Event) -> None:
        """Recomputes the claims of the customer's members whose access has changed."""
        from firestore_relay.features.customers.trigger import customer_changed

        customer_changed(self._services, event)

    def on_erp_user_created(self, **options: Any) -> TriggerDecorator:
        """Declares the trigger for new documents in ERP_USERS_COLLECTION."""
        return self._on_event("on_erp_user_document_created", options)

    def on_erp_user_deleted(self, **options: Any) -> TriggerDecorator:
        """Declares the trigger for deletions from ERP_USERS_COLLECTION."""
        return self._on_event("on_erp_user_document_deleted", options)

    def on_erp_user_updated(self, **options: Any) -> TriggerDecorator:
        """Declares the trigger for updates of ERP users, if ERP_ACTIVE_IF or CLAIMS_EXPIRY_FIELD is set."""
        return self._on_event("on_erp_user_document_updated", options)

    def sync_erp_claims(self, event: Event) -> None:
        """Recomputes the claims of the ERP user whose document it is."""
        self._services.claims_triggers().erp_user_changed(event)

    def on_user_claims_written(self, **options: Any) -> TriggerDecorator:
        """Declares the trigger for writes under USER_CLAIMS_COLLECTION."""
        return self._on_event("on_user_claims_document_changed", options)

    def sync_user_claims(self, event: Event) -> None:
        """Recomputes the claims of the user whose document is mirrored."""
        self._services.claims_triggers().profile_changed(event)

    def on_account_created(self, **options: Any) -> TriggerDecorator:
        """Declares the trigger for new accounts in Auth, if FOLLOW_ACCOUNTS names claims."""
        return self._on_event("on_account_created", options)

    def sync_new_account(self, event: Event) -> None:
        """Gives the account the claims that Firestore grants it."""
        from firestore_relay.features.accounts.events import account_created

        account_created(self._services, event)

    def on_account_deleted(self, **options: Any) -> TriggerDecorator:
        """Declares the trigger for deleted accounts in Auth, if FOLLOW_ACCOUNTS is set."""
        return self._on_event("on_account_deleted", options)

    def close_deleted_account(self, event: Event) -> None:
        """Closes the account's signal, opens the erasure of its data, or both, as FOLLOW_ACCOUNTS says."""
        from firestore_relay.features.accounts.events import account_deleted
        from firestore_relay.features.erase.erasure import start_for_deleted_account

        account_deleted(self._services, event, start_for_deleted_account)

    def on_refresh_called(self, **options: Any) -> Callable[[Callable[[str], object]], HttpFunction]:
        """Declares the callable, if CLAIMS_REFRESH_CALLABLE is on. The handler takes the caller's uid."""

        def decorate(handler: Callable[[str], object]) -> HttpFunction:
            @functools.cache
            def through_sdk() -> Any:
                from firestore_relay.runtime.callable import for_signed_in_users

                self._services.token_checks()
                # The SDK enforces options such as enforce_app_check and cors as it serves.
                return for_signed_in_users(handler.__name__, handler, **self._options | options)

            @functools.wraps(handler)
            def serve(request: flask.Request) -> Any:
                if not (self.settings.claims.enabled and self.settings.claims.callable):
                    return "This function is off", 404
                return through_sdk()(request)

            return self._declare("refresh_claims", serve, options)

        return decorate

    def refresh_user(self, uid: str) -> bool:
        """Recomputes the user's claims, and says whether they changed."""
        return self._services.claims_refresh()(uid)

    def on_claims_dispatched(self, **options: Any) -> TaskDecorator:
        """Declares relayClaims, whose tasks name the users whose claims a trigger could not set."""
        return self._on_task(CLAIMS_FUNCTION, options)

    def recompute_queued_claims(self, body: bytes, retry_count: int) -> bool:
        """Recomputes those users' claims, and says whether the task is done."""
        from firestore_relay.features.customers.trigger import start_members_job

        start_job = functools.partial(start_members_job, self._services)
        return self._services.claims_fan_out().handle_task(body, retry_count, start_job)

    def on_expiry_dispatched(self, **options: Any) -> TaskDecorator:
        """Declares relayExpiry, whose tasks end a user's access, if CLAIMS_EXPIRY_FIELD is set."""
        return self._on_task(EXPIRY_FUNCTION, options)

    def end_expired_access(self, body: bytes) -> bool:
        """Recomputes that user's claims, and says whether the task is done."""
        return self._services.expiry_tasks().handle(body, self._services.claims_sync().sync)

    def on_job_step_dispatched(self, **options: Any) -> TaskDecorator:
        """Declares relayJobs, whose tasks each run one step of a job, if STATE_COLLECTION is set."""
        return self._on_task(JOBS_FUNCTION, options)

    def run_job_step(self, body: bytes, retry_count: int) -> bool:
        """Runs a step of a job or of the first run, and says whether its task is done."""
        from firestore_relay.upkeep.first_run.task import handle_task, is_first_run_task

        if is_first_run_task(body):
            handle_task(self._services, body)
            return True
        return self._services.jobs().handle(body, retry_count)

    def on_upkeep_schedule(self, **options: Any) -> Callable[[Callable[[], object]], HttpFunction]:
        """Declares the function that runs at the times in UPKEEP_SCHEDULE."""
        return lambda handler: self._declare(UPKEEP_FUNCTION, serving.scheduled_function(handler), options)

    def run_upkeep(self) -> None:
        """Recovers backups, and starts whatever is due."""
        from firestore_relay.upkeep.run import run_upkeep

        run_upkeep(self._services)

    def _on_event(self, name: str, options: Mapping[str, Any]) -> TriggerDecorator:
        return lambda handler: self._declare(name, serving.event_function(handler.__name__, handler), options)

    def _on_task(self, name: str, options: Mapping[str, Any]) -> TaskDecorator:
        def decorate(handler: TaskHandler) -> HttpFunction:
            function = self._declare(name, serving.task_function(name, handler), options)
            _add_beside(handler, name, function)
            return function

        return decorate

    def _declare(self, name: str, function: HttpFunction, options: Mapping[str, Any]) -> HttpFunction:
        if self._manifest:
            self._manifest.describe(name, function, options)
        elif is_deployed() and name == os.environ["FUNCTION_TARGET"]:
            from firestore_relay.upkeep.first_run.receipts import with_receipt

            return with_receipt(self._services, name, function)
        return function

    def _prepare_to_serve(self, target: str, threads: int) -> None:
        logs.log.info("Started", extra={"version": __version__, "function": target})
        os.environ["THREADS"] = str(threads)  # functions-framework reads this after loading us.
        if flask.has_app_context():  # functions-framework loads main.py inside it.
            app: Any = flask.current_app
            app.wsgi_app = memory.admitting(app.wsgi_app, BUDGET)
        # Importing is cheaper before gunicorn forks its worker. A trigger connects only when it is used.
        for export in self.settings.exports.values():
            if export.function == target:
                self._services.export_trigger(export.name)
        memory.tune_allocation()


def _environment_of(target: str) -> Mapping[str, str]:
    """Returns a function's environment. The export's lack the claims' conditions, and so load no CEL."""
    if not re.fullmatch(rf"export_(\w+_)?to_bigquery|{QUEUE_FUNCTION}", target):
        return os.environ
    conditions = [param.name for param in (SHOP_APPROVED_IF, SHOP_ADMIN_IF, ERP_ACTIVE_IF)]
    return {**os.environ, **dict.fromkeys(conditions, "")}


def _features() -> Sequence[Feature]:
    """Imports the features late, since a trigger whose inserts succeed needs none of them."""
    from firestore_relay.registry import FEATURES

    return FEATURES


def _ignored(export: Export | None) -> Callable[[Event], bool] | None:
    """Returns a test for the events of the export's excluded collections, if it has any."""
    if not (export and export.collection.excluded.collections):
        return None
    from firestore_relay.export.left_out import is_left_out

    return functools.partial(is_left_out, export.collection)


def _add_beside(handler: Callable[..., object], name: str, function: HttpFunction) -> None:
    """Adds a function to main.py under its deployed name, by which discovery and instances look it up."""
    inspect.unwrap(handler).__globals__[name] = function
