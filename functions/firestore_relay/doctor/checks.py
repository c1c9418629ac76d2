"""Runs the checks that the settings call for."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from firestore_relay import __version__
from firestore_relay.changelog.redaction import redacts
from firestore_relay.core.errors import RelayError
from firestore_relay.doctor import claims, configuration, delivery, rules, tables
from firestore_relay.doctor.findings import Finding, not_checked
from firestore_relay.doctor.permissions import check_permissions
from firestore_relay.emulator.exposure.trial import needs_protection
from firestore_relay.services import Services
from firestore_relay.settings.codebase import Codebase
from firestore_relay.settings.model import (
    CLAIMS_FUNCTION,
    EXPIRY_FUNCTION,
    JOBS_FUNCTION,
    QUEUE_FUNCTION,
    Export,
)

Check = Callable[[], Iterator[Finding]]


def diagnose(
    services: Services, exports: Sequence[Export], codebase: Codebase | None = None
) -> Iterator[tuple[str, Finding]]:
    """Yields each finding with the name of its check. A check that cannot run is reported as not checked."""
    for name, check in _checks(services, exports, codebase):
        try:
            for finding in check():
                yield name, finding
        except RelayError as error:
            yield name, not_checked(error.in_full)


def _checks(
    services: Services, exports: Sequence[Export], codebase: Codebase | None
) -> Iterator[tuple[str, Check]]:
    settings, version = services.settings, codebase.version if codebase else None
    yield "settings", partial(configuration.params, settings)
    if version:
        yield "version", partial(configuration.version, version)
    if needs_protection(settings):
        yield "rules", partial(rules.check_rules, services, codebase)
    for export in exports:
        yield f"table {export.name}", partial(tables.layout, services, export)
        if export.partitioning:
            yield f"partitions {export.name}", partial(tables.partitions, services, export)
        yield f"newest row {export.name}", partial(tables.newest_row, services, export)
        if redacts(export):
            yield f"hidden fields {export.name}", partial(configuration.spelling, services, export)
        if export.transform_url:
            yield (
                f"transform {export.name}",
                partial(delivery.transform, services, export, export.transform_url),
            )
        if export.channel:
            yield f"channel {export.name}", partial(delivery.channel, services, export.channel)
    if exports:
        yield "backup", partial(delivery.backlog, services)
        if settings.buffering.backup:
            yield "exemption", partial(delivery.exemption, services, settings.buffering.backup)
        yield "queue", partial(delivery.queue, services, QUEUE_FUNCTION)
    if settings.state:
        yield "jobs queue", partial(delivery.queue, services, JOBS_FUNCTION)
    if settings.claims.enabled:
        yield "claims queue", partial(delivery.queue, services, CLAIMS_FUNCTION)
    if settings.claims.expiry_field:
        yield "expiry queue", partial(delivery.queue, services, EXPIRY_FUNCTION)
    if settings.upkeep.schedule:
        yield "schedule", partial(delivery.schedule, services, settings.upkeep.schedule)
    for function in delivery.functions_for(settings, exports):
        name = "queue function" if function.name == QUEUE_FUNCTION else f"function {function.name}"
        yield name, partial(delivery.function, services, function, version or __version__)
    if settings.claims.shop_users:
        yield "index", partial(claims.index, services)
    if settings.claims.enabled:
        yield "auth", partial(claims.auth, services)
        yield "claims", partial(claims.changes, services)
    yield "permissions", partial(check_permissions, services, exports)
