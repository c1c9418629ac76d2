"""Looks at what a deploy has made: functions, the scheduler's job, channels, index settings and rules."""

from datetime import datetime
from typing import Any, NamedTuple
from urllib.parse import quote

from firestore_relay.adapters.endpoints import Service
from firestore_relay.adapters.http import JsonHttp

SCHEDULER = Service("Cloud Scheduler", None, "https://cloudscheduler.googleapis.com")
EVENTARC_ADMIN = Service("Eventarc admin API", None, "https://eventarc.googleapis.com")
FIRESTORE_ADMIN = Service("Firestore admin API", None, "https://firestore.googleapis.com")
IAM = Service("IAM", None, "https://iam.googleapis.com")
RULES = Service("Firebase Rules", None, "https://firebaserules.googleapis.com")

_TIMEOUT = 30


class DeployedFunction(NamedTuple):
    """Holds what Cloud Functions says of a function."""

    state: str  # ACTIVE, FAILED, DEPLOYING and others.
    messages: str  # These say why it is in that state.
    account: str | None
    trigger_account: str | None  # This account delivers its events.
    version: str | None
    created: datetime | None  # A deploy that updates it keeps this time, and its trigger.


class ScheduledJob(NamedTuple):
    """Holds what Cloud Scheduler says of a job."""

    state: str  # ENABLED, PAUSED, DISABLED or UPDATE_FAILED.
    schedule: str
    last_code: int  # The google.rpc.Code of its last attempt, or -1 before the first.
    account: str | None  # The job calls the function as this account.


def function(api: JsonHttp, project: str, region: str, name: str) -> DeployedFunction | None:
    """Returns the deployed function of this name, or None if there is none."""
    found = _get(api, f"/v2/projects/{project}/locations/{region}/functions/{name}")
    if found is None:
        return None
    label = found.get("labels", {}).get("firestore-relay-version")
    return DeployedFunction(
        state=found.get("state", "UNKNOWN"),
        messages=" ".join(entry.get("message", "") for entry in found.get("stateMessages", [])),
        account=found.get("serviceConfig", {}).get("serviceAccountEmail"),
        trigger_account=found.get("eventTrigger", {}).get("serviceAccountEmail"),
        version=label and label.replace("-", ".").replace("_", "."),  # A label cannot hold a dot.
        created=_creation_time(found),
    )


def job_id(function: str, region: str) -> str:
    """Returns the name that the Firebase CLI gives the job of a scheduled function."""
    return f"firebase-schedule-{function}-{region}"


def scheduled_job(api: JsonHttp, project: str, region: str, job: str) -> ScheduledJob | None:
    """Returns the Cloud Scheduler job of this name, or None if there is none."""
    found = _get(api, f"/v1/projects/{project}/locations/{region}/jobs/{job}")
    if found is None:
        return None
    return ScheduledJob(
        state=found.get("state", ""),
        schedule=found.get("schedule", ""),
        last_code=found.get("status", {}).get("code", 0),
        account=found.get("httpTarget", {}).get("oidcToken", {}).get("serviceAccountEmail"),
    )


def channel_state(api: JsonHttp, channel: str) -> str | None:
    """Returns the Eventarc channel's state, or None if there is no such channel."""
    found = _get(api, f"/v1/{channel}")
    return None if found is None else str(found.get("state", ""))


def is_enterprise(api: JsonHttp, project: str, database: str) -> bool:
    """Says whether the database is of the Enterprise edition."""
    return _database(api, project, database).get("databaseEdition") == "ENTERPRISE"


def database_location(api: JsonHttp, project: str, database: str) -> str:
    """Returns the database's location, such as nam5 or europe-west3."""
    return str(_database(api, project, database)["locationId"])


def database_created(api: JsonHttp, project: str, database: str) -> datetime | None:
    """Returns when the database was made or restored. Those from before April 2022 have no such time."""
    return _creation_time(_database(api, project, database))


def indexes_every_field(api: JsonHttp, project: str, database: str, collection_id: str) -> bool:
    """Says whether the collection lacks an exemption from single-field indexes."""
    group = f"/v1/projects/{project}/databases/{database}/collectionGroups/{quote(collection_id, safe='')}"
    found = _get(api, f"{group}/fields/*")
    return found is None or bool(found.get("indexConfig", {}).get("indexes"))


def account_is_usable(api: JsonHttp, project: str, account: str) -> bool:
    """Says whether the service account exists and is enabled."""
    found = _get(api, f"/v1/projects/{project}/serviceAccounts/{account}")
    return found is not None and not found.get("disabled")


def released_rules(api: JsonHttp, project: str, database: str) -> str | None:
    """Returns the text of the security rules that are in force, if any are."""
    release = "cloud.firestore" if database == "(default)" else f"cloud.firestore/{database}"
    found = _get(api, f"/v1/projects/{project}/releases/{release}")
    if found is None:
        return None
    ruleset = api.call("GET", f"/v1/{found['rulesetName']}", None, _TIMEOUT)
    return str(ruleset["source"]["files"][0]["content"])


def _database(api: JsonHttp, project: str, database: str) -> dict[str, Any]:
    return dict(api.call("GET", f"/v1/projects/{project}/databases/{database}", None, _TIMEOUT))


def _creation_time(resource: dict[str, Any]) -> datetime | None:
    return datetime.fromisoformat(resource["createTime"]) if "createTime" in resource else None


def _get(api: JsonHttp, path: str) -> dict[str, Any] | None:
    reply = api.request("GET", path, None, _TIMEOUT)
    if reply.status == 404:
        return None
    if not (reply.ok and isinstance(reply.body, dict)):
        raise api.failure(reply)
    return reply.body
