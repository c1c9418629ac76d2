"""Turns an environment into Settings, or into one error that names every bad param."""

import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Any, Protocol

from firestore_relay.core.errors import SettingsError
from firestore_relay.settings import params as p
from firestore_relay.settings.claims.read import read_claims
from firestore_relay.settings.exports import read_exports
from firestore_relay.settings.hosting import read_hosting, region_warnings
from firestore_relay.settings.loop_guard import default_backup, guard_against_loops, without_own_collections
from firestore_relay.settings.model import Buffering, Settings
from firestore_relay.settings.reader import Reader
from firestore_relay.settings.retired import retired_params
from firestore_relay.settings.upkeep import read_upkeep


class HasParams(Protocol):
    """Names what loading the settings needs of a feature."""

    @property
    def params(self) -> Sequence[p.Param[Any]]:
        """Returns the params that the feature defines."""

    def check_params(self, settings: Settings) -> None:
        """Tells `settings.reader` of values that are wrong together with others."""

    def upkeep_every(self, settings: Settings) -> timedelta | None:
        """Returns how often upkeep must run for the feature, if the user asked for a pace."""


def all_params(features: Iterable[HasParams]) -> list[p.Param[Any]]:
    """Returns every param, in the order of the reference."""
    found = [*p.CORE, *(param for feature in features for param in feature.params)]
    return sorted(found, key=lambda param: list(p.Section).index(param.section))


def project_from(environment: Mapping[str, str]) -> str:
    """Returns the project that Google's variables name, or an empty string."""
    config = environment.get("FIREBASE_CONFIG", "")
    return (
        environment.get("GCLOUD_PROJECT")
        or environment.get("GOOGLE_CLOUD_PROJECT")
        or (json.loads(config).get("projectId", "") if config.startswith("{") else "")
    )


def load_settings(
    environment: Mapping[str, str], features: Sequence[HasParams] = (), *, deploying: bool = False
) -> Settings:
    """Loads the settings. Without `features`, as in a trigger, their params are checked only when read."""
    read = Reader(environment, project_from(environment))
    exports, claims = read_exports(read, all_params(features)), read_claims(read)
    settings = Settings(
        project=read.project,
        database=read(p.DATABASE),
        region=read(p.DATABASE_REGION),
        exports=exports,
        buffering=Buffering(
            backup=read(p.BACKUP_COLLECTION),
            park_permanent_failures=read(p.PARK_PERMANENT_FAILURES),
            dispatches_per_second=read(p.MAX_DISPATCHES_PER_SECOND),
            enqueue_attempts=read(p.MAX_ENQUEUE_ATTEMPTS),
            min_backoff_seconds=read(p.QUEUE_MIN_BACKOFF_SECONDS),
        ),
        claims=claims,
        max_instances=read(p.MAX_INSTANCES),
        threads=read(p.THREADS),
        log_level=read(p.LOG_LEVEL),
        allow_real_services=read(p.ALLOW_REAL_SERVICES),
        warnings=(),
        state=read(p.STATE_COLLECTION),
        upkeep=read_upkeep(read),
        hosting=read_hosting(read),
        reader=read,
    )
    if exports and not read.is_set(p.BACKUP_COLLECTION):
        settings = settings._replace(buffering=settings.buffering._replace(backup=default_backup(settings)))
    settings = without_own_collections(settings)
    for feature in features:
        for param in feature.params:
            for reader in (read, *(export.reader for export in exports.values())):
                reader(param)
        feature.check_params(settings)
    read.warnings += retired_params(environment, settings)
    if exports or settings.state:
        read.warnings += region_warnings(settings.region)
    guard_against_loops(settings, read)
    if deploying and settings.threads < p.CONCURRENCY:
        read.refuse(p.THREADS, f"use at least {p.CONCURRENCY}, the concurrency of an instance")
    if settings.buffering.park_permanent_failures and not settings.buffering.backup:
        read.warnings.append("PARK_PERMANENT_FAILURES has no effect while the backup is off.")
    if read.problems:
        raise SettingsError("\n  ".join(["Correct these params in your .env:", *read.problems.values()]))
    schedule = settings.upkeep.schedule
    for interval in filter(None, (feature.upkeep_every(settings) for feature in features)):
        schedule = schedule and schedule.at_least_every(interval)
    return settings._replace(
        warnings=tuple(read.warnings), upkeep=settings.upkeep._replace(schedule=schedule)
    )
