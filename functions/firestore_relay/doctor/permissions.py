"""Checks that the accounts of the deployed functions may do what the settings need."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from firestore_relay.adapters import endpoints, iam, resources
from firestore_relay.core.errors import ServiceError
from firestore_relay.doctor.delivery import functions_for
from firestore_relay.doctor.findings import Finding, not_checked, ok, problem
from firestore_relay.services import Services
from firestore_relay.settings.deployment import Need, account_home, needs_of
from firestore_relay.settings.model import Export, TableName

_PROJECTS = "//cloudresourcemanager.googleapis.com/projects"
# A trigger may have an account of its own for these.
_DELIVERY = ("eventarc.events.receiveEvent", "run.routes.invoke")


def check_permissions(services: Services, exports: Sequence[Export]) -> Iterator[Finding]:
    """Checks that each function's account exists, and has every permission that the function needs."""
    settings = services.settings
    api = services.http(endpoints.FUNCTIONS)
    needs: dict[str, dict[Need, None]] = defaultdict(dict)
    for function in functions_for(settings, exports):
        deployed = resources.function(api, settings.project, settings.region, function.name)
        if deployed is None or deployed.account is None:
            yield not_checked(f"{function.name} is not deployed, so its account is unknown.")
            continue
        for need in needs_of(function, settings, deployed.account):
            deliverer = deployed.trigger_account if need.permission in _DELIVERY else None
            needs[deliverer or deployed.account][need] = None
    for account, wanted in needs.items():
        results = [_check_account(services, account), *(_check(services, account, need) for need in wanted)]
        findings = [finding for finding in results if finding]
        yield from findings or [ok(f"{account} has the {len(wanted)} permissions that it needs.")]


def _check_account(services: Services, account: str) -> Finding | None:
    """Reports an account that is disabled or deleted, as the default one is in many organisations."""
    home = account_home(account, services.settings.project)
    try:
        if resources.account_is_usable(services.http(resources.IAM), home, account):
            return None
    except ServiceError as error:
        return not_checked(f"{account}: {error.in_full}")
    return problem(
        f"{account} is disabled or deleted.",
        f"Run `gcloud iam service-accounts enable {account}`, or set SERVICE_ACCOUNT to another and deploy.",
    )


def _check(services: Services, account: str, need: Need) -> Finding | None:
    """Reports a permission that the account lacks."""
    try:
        resource = _resource(services, need)
        if iam.is_granted(services.http(endpoints.TROUBLESHOOTER), account, resource, need.permission):
            return None
    except ServiceError as error:
        return not_checked(f"{need.permission}: {error.in_full}")
    kind, name = ("iam service-accounts", account) if need.on_account else ("projects", need.project)
    return problem(
        f"{account} lacks {need.permission} on {resource.split('/', 3)[3]}.",
        f"Run `gcloud {kind} add-iam-policy-binding {name} --member serviceAccount:{account} "
        f"--role {need.role}`.",
    )


def _resource(services: Services, need: Need) -> str:
    """Returns the resource on which the grant must hold, which for a missing dataset is its project."""
    project = f"{_PROJECTS}/{need.project}"
    if need.resource and "/datasets/" in need.resource:
        dataset = TableName(need.project, need.resource.rpartition("/")[2], "")
        return need.resource if services.bigquery_in(need.project).dataset_location(dataset) else project
    return need.resource or project
