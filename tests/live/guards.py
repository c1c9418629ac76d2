"""Keeps a run out of a project that is in use, and asks the owner before it changes anything."""

from functools import partial
from itertools import islice

import click

from firestore_relay.core.errors import SettingsError
from tests.live.project import ApiError

# The run calls these APIs itself. The script of `setup` and the Firebase CLI enable the others.
_APIS = (
    *("bigquery", "cloudbuild", "cloudfunctions", "cloudkms", "cloudresourcemanager", "cloudscheduler"),
    *("cloudtasks", "firebasedatabase", "firebaserules", "firestore", "iam", "identitytoolkit", "logging"),
    *("monitoring", "secretmanager", "storage"),
)
_NOTICE = """\
This deploys 13 functions into {project}, and makes two Firestore databases, some BigQuery datasets, about
200 users, a service account with project-wide roles, a secret, a KMS key and alerts.

It should take about an hour and cost under $2 at list prices, mostly for builds and functions. Both figures
are estimates. If it is killed, a warm instance and the alerts cost about $0.50 a day until you run
`scripts/live {project} --clean`.

At its end it removes what it made. These stay: the APIs that were enabled, the roles of Google's own
accounts, three empty queues, an empty key ring, the logs, and Cloud Functions' own buckets and repository.
"""


def admit(project, ask=click.prompt):
    """Returns once the project is known to be empty, the owner has agreed, and its APIs are on."""
    _refuse_contents(project, skip_disabled=True)
    click.echo(_NOTICE.format(project=project.id))
    if ask("To start, type the project's id").strip() != project.id:
        raise SettingsError("That is not the project's id, so nothing was done.")
    services = {"serviceIds": [f"{api}.googleapis.com" for api in _APIS]}
    project.complete("POST", "serviceusage", f"v1/{project.name}/services:batchEnable", services)
    # An API that was off can have hidden data, and it answers only some minutes after it was enabled.
    project.comes_true(lambda: contents(project) is not None)
    _refuse_contents(project)


def contents(project, *, skip_disabled=False):
    """Describes each kind of thing that the project holds, with a few names. Raises if it cannot tell."""
    found = []
    for kind, names in _listings(project).items():
        try:
            if some := list(islice(names, 3)):
                found.append(f"{kind} ({', '.join(some)})")
        except ApiError as error:
            if "CONFIGURATION_NOT_FOUND" in str(error):
                raise SettingsError(
                    f"{project.id} has no Firebase Authentication. Press Get started on its page in the "
                    "Firebase console."
                ) from None
            if not (error.is_disabled and skip_disabled):
                raise
    return found


def _refuse_contents(project, **options):
    if found := contents(project, **options):
        raise SettingsError(f"{project.id} holds {'; '.join(found)}. Use an empty project.")


def _listings(project):
    def names(api, path, **query):
        return (each["name"].rpartition("/")[2] for each in project.items(api, path, **query))

    def collections():
        for database in names("firestore", f"v1/{project.name}/databases"):
            path = f"v1/{project.name}/databases/{database}/documents:listCollectionIds"
            yield from project.items("firestore", path, "collectionIds", body={})

    def files():
        objects = partial(names, "storage", key="items", maxResults=3)
        for bucket in names("storage", "storage/v1/b", key="items", project=project.id):
            if not bucket.startswith("gcf-"):  # Cloud Functions keeps those from an earlier run.
                yield from objects(f"storage/v1/b/{bucket}/o")

    datasets = project.items("bigquery", f"bigquery/v2/{project.name}/datasets")
    metrics = names("logging", f"v2/{project.name}/metrics")
    policies = project.items("monitoring", f"v3/{project.name}/alertPolicies")
    return {
        "functions": names("cloudfunctions", f"v2/{project.name}/locations/-/functions"),
        "Firestore collections": collections(),
        "BigQuery datasets": (each["datasetReference"]["datasetId"] for each in datasets),
        "users": (user["localId"] for user in project.users()),
        "files in Storage": files(),
        "Realtime Databases": names("firebasedatabase", f"v1beta/{project.name}/locations/-/instances"),
        "secrets": names("secretmanager", f"v1/{project.name}/secrets"),
        # The script of `setup` would overwrite those that have the names of ours.
        "log-based metrics": metrics,
        "alert policies": (each["displayName"] for each in policies),
    }
