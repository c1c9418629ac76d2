"""Describes our functions and params to the Firebase CLI. Only discovery imports this module.

firebase_functions builds the manifest. What its options cannot say is set on the endpoint that it built,
here and nowhere else. pyproject.toml pins the version, and a test runs the CLI's own discovery.
"""

import dataclasses
import functools
import inspect
import os
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from firebase_functions import firestore_fn, https_fn, scheduler_fn, tasks_fn
from firebase_functions import params as firebase_params
from firebase_functions.options import RateLimits, RetryConfig, Timezone
from firebase_functions.private import manifest as firebase_manifest

from firestore_relay import __version__
from firestore_relay.core.budget import BUDGET
from firestore_relay.core.errors import SettingsError
from firestore_relay.registry import PARAMS
from firestore_relay.settings.apis import required_apis
from firestore_relay.settings.deployment import Function, Trigger, deployed_functions
from firestore_relay.settings.envfile import read_env_file
from firestore_relay.settings.hosting import MANAGED
from firestore_relay.settings.model import (
    JOBS_FUNCTION,
    QUEUE_ATTEMPTS,
    QUEUE_FUNCTION,
    QUEUE_RETRY_SECONDS,
    UPKEEP_FUNCTION,
    Settings,
)
from firestore_relay.settings.privacy import HASH_KEY
from firestore_relay.settings.roles import foreign_grants, managed_roles
from firestore_relay.settings.shell import without_shell_params
from firestore_relay.settings.spelling import misspellings
from firestore_relay.settings.upkeep import JOB_ATTEMPTS, STEPS_AT_ONCE, WORK_TIMEOUT, concurrent_steps
from firestore_relay.upkeep.first_run.task import HOOK_BODY

VERSION_LABEL = "firestore-relay-version"

Options = dict[str, Any]


class Manifest:
    """Puts on each function that the settings turn on the description that discovery looks for."""

    def __init__(self, settings: Settings, shared: Mapping[str, Any]) -> None:
        """Takes in `shared` the options that main.py gives to all functions."""
        self._settings = settings
        self._shared = shared
        self._functions = {function.name: function for function in deployed_functions(settings)}
        self._apis = [{"api": api, "reason": reason} for api, reason in required_apis(settings).items()]
        _declare_params()
        self._declared: set[str] = set()  # The user may have removed some from main.py.
        _extend_manifest(self._codebase_entries)
        for warning in (*settings.warnings, *misspellings(settings.reader.environment, settings, PARAMS)):
            _warn(warning)
        if settings.hosting.managed and (grants := list(foreign_grants(settings))):
            advice = "The Firebase CLI grants no role in another project. After the first deploy, run:"
            _warn("\n  ".join([advice, *grants]))

    def describe(self, name: str, served: Callable[..., Any], own: Mapping[str, Any]) -> None:
        """Describes a function to discovery. One that is off gets no description, and is not deployed."""
        function = self._functions.get(name)
        if function is None:
            return
        options = self._options(function, own)
        if function.trigger:
            endpoint = _trigger_endpoint(served, function.trigger, options)
        elif function.account_event:
            endpoint = _account_endpoint(served, function.account_event, options)
        elif function.kind == "queue":
            endpoint = self._queue_endpoint(served, name, options)
        elif function.kind == "schedule":
            endpoint = self._schedule_endpoint(served, options)
        else:
            endpoint = _endpoint(https_fn.on_call, served, options)
        vars(served).update({"__firebase_endpoint__": endpoint, "__required_apis": self._apis})
        self._declared.add(name)

        is_internal = options.get("ingress", "ALLOW_ALL") != "ALLOW_ALL"
        if is_internal and function.kind in ("queue", "schedule") and "ingress" not in own:
            _warn(
                f"Internal ingress may shut Cloud Tasks or Scheduler out of {name}: Google promises access "
                'only at a run.app address. Give its decorator in main.py ingress="ALLOW_ALL", which leaves '
                'IAM as its guard, or ingress="ALLOW_INTERNAL_ONLY" once you have seen that work.'
            )

    def _codebase_entries(self) -> dict[str, Any]:
        """Returns the manifest's entries that concern the whole codebase. The SDK has no call for them."""
        entries: dict[str, Any] = {}
        if self._settings.hosting.managed and self._declared:
            entries["requiredRoles"] = managed_roles(self._settings)
        if JOBS_FUNCTION in self._declared:
            hook = {"task": {"function": JOBS_FUNCTION, "body": HOOK_BODY}}
            entries["lifecycleHooks"] = {"afterFirstDeploy": hook, "afterRedeploy": hook}
        return entries

    def _options(self, function: Function, own: Mapping[str, Any]) -> Options:
        """Returns the options: the function's own over those for all, over the params, over our defaults."""
        settings, hosting = self._settings, self._settings.hosting
        defaults: Options = {
            "region": settings.region,
            "max_instances": settings.max_instances,
            "timeout_sec": BUDGET.function,
            # One vCPU gives a concurrency of 80, and 1 GiB holds that many large rows in an outage.
            "cpu": 1,
            "memory": 1024,
        }
        if function.name in (JOBS_FUNCTION, UPKEEP_FUNCTION):
            # One step, or one run of upkeep, has an instance to itself.
            defaults |= {"timeout_sec": WORK_TIMEOUT, "concurrency": 1}
        elif not function.exports:
            defaults["memory"] = 512
        from_params: Options = {
            "memory": hosting.memory,
            "min_instances": hosting.min_instances,
            "service_account": hosting.service_account,
            "vpc_connector": hosting.vpc_connector,
            "vpc_connector_egress_settings": hosting.vpc_egress,
            "ingress": hosting.ingress,
        }
        shared = {name: value for name, value in from_params.items() if value} | dict(self._shared)
        if function.kind != "trigger":
            shared.pop("min_instances", None)
        if function.kind == "callable":  # Clients must reach it.
            shared.pop("ingress", None)

        options: Options = defaults | shared | dict(own)
        if hosting.managed and options.get("service_account"):
            raise SettingsError(
                f"main.py gives {function.name} a service_account, which the Firebase CLI refuses beside "
                "SERVICE_ACCOUNT=MANAGED. Remove that option, or name the account in SERVICE_ACCOUNT."
            )
        options["labels"] = {**options.get("labels", {}), VERSION_LABEL: __version__.replace(".", "-")}
        if function.exports and any(export.privacy.hashed for export in settings.exports.values()):
            options["secrets"] = [*options.get("secrets", ()), HASH_KEY]
        return options

    def _queue_endpoint(self, served: Callable[..., Any], name: str, options: Options) -> Any:
        if options["region"] != self._settings.region:
            raise SettingsError(
                f"main.py gives {name} a region, but its tasks go to {self._settings.region}. Remove that "
                "option, and set DATABASE_REGION."
            )
        if name == JOBS_FUNCTION:
            # A step that finds no instance uses up an attempt. Half of the default cap also leaves the
            # triggers half of the 20 vCPUs that a new project may have in a region.
            cap = options["max_instances"]
            steps = concurrent_steps(cap) if isinstance(cap, int) else STEPS_AT_ONCE
            retry = RetryConfig(max_attempts=JOB_ATTEMPTS, min_backoff_seconds=10)
            rate = RateLimits(max_concurrent_dispatches=steps, max_dispatches_per_second=STEPS_AT_ONCE)
        elif name == QUEUE_FUNCTION:
            buffering = self._settings.buffering
            retry = RetryConfig(
                max_attempts=QUEUE_ATTEMPTS,
                max_retry_seconds=QUEUE_RETRY_SECONDS,
                min_backoff_seconds=buffering.min_backoff_seconds,
            )
            rate = RateLimits(
                max_concurrent_dispatches=500, max_dispatches_per_second=buffering.dispatches_per_second
            )
        else:
            # Many users' claims wait for Auth's quota on one instance, whose concurrency is 80.
            retry = RetryConfig(max_attempts=100, min_backoff_seconds=10, max_backoff_seconds=600)
            rate = RateLimits(max_concurrent_dispatches=40, max_dispatches_per_second=40)
        options["retry_config"] = _overridden(retry, options.get("retry_config", {}))
        options["rate_limits"] = _overridden(rate, options.get("rate_limits", {}))
        for limit in ("max_attempts", "max_retry_seconds"):
            if getattr(options["retry_config"], limit) != getattr(retry, limit):
                raise SettingsError(
                    f"main.py changes {limit} of {name}, which must know its last attempt. Remove that "
                    "option, and change min_backoff_seconds to retry for longer."
                )
        endpoint = _endpoint(tasks_fn.on_task_dispatched, served, options)
        # The queue is named after the entry point, and a queue id cannot hold an underscore.
        return dataclasses.replace(endpoint, entryPoint=name)

    def _schedule_endpoint(self, served: Callable[..., Any], options: Options) -> Any:
        schedule = self._settings.upkeep.schedule
        assert schedule
        # The CLI updates an existing Scheduler job only if its schedule or its retries differ, so the job
        # would go on calling as a former account. It is never retried, so this number has no other effect.
        account = MANAGED if self._settings.hosting.managed else options.get("service_account")
        backoff = 600 + zlib.crc32(str(account).encode()) % 3000
        ours = {"schedule": schedule.text, "timezone": Timezone("Etc/UTC"), "max_backoff_seconds": backoff}
        return _endpoint(scheduler_fn.on_schedule, served, ours | options)


def deployed_environment() -> Mapping[str, str]:
    """Returns the variables that the functions will get, and warns of params that only the shell sets."""
    environment, warnings = without_shell_params(os.environ, Path.cwd(), PARAMS)
    for warning in warnings:
        _warn(warning)
    return environment


def _trigger_endpoint(served: Callable[..., Any], trigger: Trigger, options: Options) -> Any:
    retry = options.pop("retry", True)
    declare = getattr(firestore_fn, f"on_document_{trigger.event}")
    source = functools.partial(declare, document=trigger.collection.documents, database=trigger.database)
    endpoint = _endpoint(source, served, options)
    endpoint.eventTrigger["retry"] = retry  # The SDK has no option for it on Firestore triggers.
    return endpoint


def _account_endpoint(served: Callable[..., Any], event: str, options: Options) -> Any:
    """Describes a trigger on a created or deleted account, for which the SDK has no decorator."""
    retry = options.pop("retry", True)
    trigger = {"eventType": f"google.firebase.auth.user.v2.{event}", "eventFilters": {}, "retry": retry}
    endpoint = _endpoint(
        functools.partial(firestore_fn.on_document_written, document="any/{id}"), served, options
    )
    return dataclasses.replace(endpoint, eventTrigger=trigger)


def _endpoint(decorator: Callable[..., Any], served: Callable[..., Any], options: Options) -> Any:
    """Returns the description that one of the SDK's decorators puts on its own wrapper."""
    return decorator(**options)(served).__firebase_endpoint__


def _overridden(ours: Any, theirs: Any) -> Any:
    """Returns our RetryConfig or RateLimits, with the fields that the user's object or dict sets."""
    fields = theirs if isinstance(theirs, Mapping) else vars(theirs)
    return dataclasses.replace(ours, **{name: value for name, value in fields.items() if value is not None})


def _extend_manifest(entries: Callable[[], Mapping[str, Any]]) -> None:
    """Makes discovery add these entries to the manifest, in place of those of an earlier load of main.py."""
    build = inspect.unwrap(firebase_manifest.manifest_to_spec_dict)
    extended = functools.wraps(build)(lambda manifest: {**build(manifest), **entries()})
    firebase_manifest.manifest_to_spec_dict = extended


def _declare_params() -> None:
    """Declares only the params that .env names, since a non-interactive deploy fails on any other.

    The environment cannot tell, because it also holds the variables of the user's shell.
    """
    file = Path(".env")
    named = read_env_file(file).keys() & os.environ.keys() if file.is_file() else ()
    for param in PARAMS:
        firebase_params._params.pop(param.name, None)  # The CLI may load main.py twice in one process.
        if param.name in named:
            # Each is a string for our parsers, since the CLI would read `yes` as false and `ten` as NaN.
            firebase_params.StringParam(param.name, default=param.default, description=param.description)


def _warn(warning: str) -> None:
    print(f"firestore-relay: warning: {warning}", flush=True)
