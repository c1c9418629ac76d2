"""Writes the gcloud script of `setup`, and quotes every value from the settings."""

import json
import shlex
import string
from collections.abc import Iterator, Mapping
from pathlib import Path

from firestore_relay.settings.apis import required_apis
from firestore_relay.settings.deployment import account_home
from firestore_relay.settings.model import Settings
from firestore_relay.settings.roles import all_needs, foreign_grants

ACCOUNT_NAME = "firestore-relay"
# Any deploy needs the first row of APIs, and this script and `doctor` call the second. Enabling Eventarc
# early gives its service agent time to get its rights.
_APIS = (
    *("artifactregistry", "cloudbuild", "cloudfunctions", "eventarc", "pubsub", "run"),
    *("cloudresourcemanager", "iam", "logging", "monitoring", "policytroubleshooter"),
)
_GRANT_TO_STORAGE = """\
number="$(gcloud projects describe "$project" --format 'value(projectNumber)')"
grant "$project" roles/firebaserules.firestoreServiceAgent \\
  "service-$number@gcp-sa-firebasestorage.iam.gserviceaccount.com\""""


class _Template(string.Template):
    delimiter = "%"  # The shell has a use for $.


def runtime_account(settings: Settings) -> str:
    """Returns the account that the script prepares for the functions."""
    return settings.hosting.service_account or f"{ACCOUNT_NAME}@{settings.project}.iam.gserviceaccount.com"


def script(settings: Settings, alerts: Mapping[str, str], *, storage_rules: bool = False) -> str:
    """Returns setup.sh, which will lie beside the `alerts`.

    With `storage_rules`, it lets Storage's security rules read the users' signals in Firestore.
    """
    apis = {*required_apis(settings), *(f"{name}.googleapis.com" for name in _APIS)}
    channels = dict.fromkeys(export.channel for export in settings.exports.values() if export.channel)
    resources = [
        *(shlex.join(["channel", *channel.split("/")[1::2]]) for channel in channels),
        *([_GRANT_TO_STORAGE] if storage_rules else []),
        *(foreign_grants(settings) if settings.hosting.managed else _own_account(settings)),
    ]
    metrics = [("metric", name.partition(".")[0]) for name in alerts if ".metric." in name]
    policies = [
        ("policy", name.partition(".")[0], json.loads(text)["displayName"])
        for name, text in alerts.items()
        if ".policy." in name
    ]
    return _Template(Path(__file__).with_name("setup.sh.in").read_text("utf-8")).substitute(
        project=shlex.quote(settings.project),
        account=shlex.quote("" if settings.hosting.managed else runtime_account(settings)),
        region=shlex.quote(settings.region),
        apis=" \\\n  ".join(sorted(apis)),
        resources="\n".join(resources),
        alerts="\n  ".join(map(shlex.join, [*metrics, *policies])),
    )


def _own_account(settings: Settings) -> Iterator[str]:
    """Yields the lines that create the account and grant its roles."""
    account = runtime_account(settings)
    home = account_home(account, settings.project)
    grants = {
        ("grant_on_itself", home, need.role) if need.on_account else ("grant", need.project, need.role)
        for need in all_needs(settings, account)
    }
    return map(shlex.join, [("create_account", home), *sorted(grants)])
