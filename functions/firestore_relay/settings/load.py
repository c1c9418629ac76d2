"""Turns an environment into Settings, or into one error that names every bad param."""

import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Any, Protocol

from firestore_relay.core.errors import SettingsError
from firestore_relay.settings import params as p
from firestore_relay.settings.claims.model import Claims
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
    exports, claims = read_exports(read, all_params(features)), _read_claims(read)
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


def _read_claims(read: Reader) -> Claims:
    """Returns the claims' settings, and reports problems and warnings to the reader."""
    shop_users, erp_users = read(p.SHOP_USERS_COLLECTION), read(p.ERP_USERS_COLLECTION)
    customers, email_field = read(p.SHOP_CUSTOMERS_COLLECTION), read(p.SHOP_EMAIL_FIELD)
    expiry_field = read(p.CLAIMS_EXPIRY_FIELD)
    claims = Claims(
        shop_users=shop_users,
        user_field=read(p.SHOP_USER_ID_FIELD),
        customer_field=read(p.SHOP_CUSTOMER_ID_FIELD),
        approved_when=read(p.SHOP_APPROVED_WHEN),
        admin_when=read(p.SHOP_ADMIN_WHEN),
        erp_users=erp_users,
        settings_document=read(p.CLAIMS_SETTINGS_DOCUMENT),
        signals=read(p.CLAIMS_SIGNAL_COLLECTION),
        revoke_on_loss=read(p.REVOKE_TOKENS_ON_ACCESS_LOSS),
        approved_if=read(p.SHOP_APPROVED_IF),
        admin_if=read(p.SHOP_ADMIN_IF),
        erp_active_if=read(p.ERP_ACTIVE_IF),
        role_field=read(p.SHOP_ROLE_FIELD),
        names=read(p.CLAIM_NAMES),
        overflow_claim=read(p.CLAIMS_OVERFLOW_CLAIM),
        profiles=read(p.USER_CLAIMS_COLLECTION),
        mirrored=read(p.USER_CLAIMS_FIELDS),
        callable=read(p.CLAIMS_REFRESH_CALLABLE),
        state=read(p.STATE_COLLECTION),
        customers=customers if shop_users else None,
        email_field=email_field if shop_users else None,
        expiry_field=expiry_field if shop_users or erp_users else None,
        follows_accounts=read(p.FOLLOW_ACCOUNTS),
    )
    if any(read.is_set(param) for param in p.CORE if param.section is p.Section.CLAIMS):
        from firestore_relay.settings.claims.checks import check_claims

        check_claims(read, claims)
    return claims
