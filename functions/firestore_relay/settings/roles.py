"""Works out the roles of the account that the Firebase CLI makes for SERVICE_ACCOUNT=MANAGED."""

import shlex
from collections.abc import Iterator

from firestore_relay.settings.deployment import Need, deployed_functions, needs_of
from firestore_relay.settings.model import Settings


def all_needs(settings: Settings, account: str = "") -> list[Need]:
    """Returns what the deployed functions need, taken together, when they run as `account`."""
    functions = deployed_functions(settings)
    return list(dict.fromkeys(need for each in functions for need in needs_of(each, settings, account)))


def managed_roles(settings: Settings) -> list[str]:
    """Returns the roles that the Firebase CLI is to grant. It grants them on the whole project."""
    return sorted({need.role for need in all_needs(settings) if need.project == settings.project})


def foreign_roles(settings: Settings) -> list[tuple[str, str]]:
    """Returns each project and role that the Firebase CLI cannot grant, since the project is another."""
    needs = all_needs(settings)
    return sorted({(need.project, need.role) for need in needs if need.project != settings.project})


def account_lookup(settings: Settings) -> str:
    """Returns the command that prints the managed account, whose name the first deploy chooses."""
    place = ["--region", settings.region, "--project", settings.project]
    describe = ["gcloud", "functions", "describe", deployed_functions(settings)[0].name, *place]
    return shlex.join([*describe, "--format", "value(serviceConfig.serviceAccountEmail)"])


def foreign_grants(settings: Settings) -> Iterator[str]:
    """Yields the lines of shell that give the deployed account its roles in other projects."""
    if roles := foreign_roles(settings):
        yield f'account="$({account_lookup(settings)})"'
    for project, role in roles:
        yield (
            f"gcloud projects add-iam-policy-binding {shlex.quote(project)} --role {role} --condition None "
            '--member "serviceAccount:$account"'
        )
