"""Registers the audit, its schedule and the claims' part in an erasure."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Any

from firestore_relay.features.audit import params as own
from firestore_relay.services import Command, Feature, Services
from firestore_relay.settings.model import Export, Settings
from firestore_relay.settings.params.definition import declared_in
from firestore_relay.settings.upkeep import check_interval

if TYPE_CHECKING:
    from firestore_relay.erasure.stores import ErasurePass, Store
    from firestore_relay.jobs.plan import Plan
    from firestore_relay.jobs.scheduling import Chore, UpkeepRun
    from firestore_relay.jobs.status_store import Entry
    from firestore_relay.services.hooks import StatusPart

# A large permission that is edited all day requests an audit each time, so these keep this far apart.
_REQUESTED_EVERY = timedelta(hours=1)


class AuditFeature(Feature):
    """Adds the commands under `claims`, and upkeep's audit every CLAIMS_AUDIT_EVERY."""

    params = declared_in(own)
    commands = (Command("claims", "Claims"),)

    def check_params(self, settings: Settings) -> None:
        lacks = None if settings.claims.enabled else "a claims collection"
        check_interval(settings.reader, own.CLAIMS_AUDIT_EVERY, "claims", lacks=lacks)

    def job_plans(self, services: Services) -> Iterable[Plan[Any]]:
        from firestore_relay.features.audit.plan import AuditPlan

        return [AuditPlan(services)]

    def subjects(self, services: Services) -> Mapping[str, str]:
        settings = services.settings
        return {"claims": f"{settings.project} {settings.database} {settings.claims.fingerprint}"}

    def chores(self, services: Services, run: UpkeepRun) -> Iterable[Chore]:
        from firestore_relay.claims.triggers import AUDIT_REQUESTED
        from firestore_relay.features.audit.plan import AuditPlan
        from firestore_relay.features.audit.report import PROVEN, SUBJECT, AuditOptions
        from firestore_relay.jobs.scheduling import Chore
        from firestore_relay.jobs.status_store import age

        settings = services.settings

        def options(after: dict[str, str] | None) -> AuditOptions:
            return AuditOptions(
                repair="claims" in settings.upkeep.repairs,
                settings_proven=PROVEN in run.before,
                after=after,
                max_reads=settings.upkeep.max_reads,
            )

        if (every := settings.get(own.CLAIMS_AUDIT_EVERY)) and settings.claims.enabled:
            if age(run.before.get(AUDIT_REQUESTED)) < age(run.before.get(f"started audit {SUBJECT}")):
                every = min(every, _REQUESTED_EVERY)
            yield Chore("audit", partial(run.start_when_due, AuditPlan(services), SUBJECT, every, options))

    def status(self, services: Services, entries: Mapping[str, Entry]) -> Iterable[StatusPart]:
        from firestore_relay.services.hooks import StatusPart
        from firestore_relay.upkeep.lines import counts, unrepaired

        is_on = services.settings.claims.enabled
        entry = entries.get("audit claims") if is_on else None
        yield StatusPart(
            ("audit",), entry, "claims audit", counts(entry) if is_on else None, unrepaired("claims", entry)
        )

    def stores(self, services: Services) -> Iterable[Store]:
        return [ClaimsStore(services)] if services.settings.claims.enabled else []


class ClaimsStore:
    """Erases what the claims keep under a person's uid, which includes no exported field."""

    def __init__(self, services: Services) -> None:
        self._services = services

    def erase(self, erasure: ErasurePass) -> None:
        if erasure.uids:
            deleted, kept = self._services.claims_state().forget(erasure.uids, dry_run=erasure.dry_run)
            erasure.removed.update(collection for _, collection in deleted)
            erasure.found_uids.update(kept, (uid for uid, _ in deleted))
            erasure.kept_uids.update(kept)

    def redact(self, export: Export) -> Iterable[str]:
        return ()
