"""Deploys the codebase, goes through the demo's story, and tries what only deployed functions can show."""

import base64
import hashlib
import hmac
import json
import os
import shutil
import sys
import time
from datetime import UTC, datetime, timedelta
from functools import cache

import requests
from firebase_admin import auth

from firestore_relay.cli import output
from firestore_relay.core.errors import RelayError
from firestore_relay.doctor import claims
from firestore_relay.doctor.checks import diagnose
from firestore_relay.doctor.findings import Status
from firestore_relay.emulator.demo.story import STORY_PARAMS, tell
from firestore_relay.settings.model import CLAIMS_FUNCTION, JOBS_FUNCTION, QUEUE_FUNCTION, UPKEEP_FUNCTION
from firestore_relay.settings.privacy import HASH_KEY
from tests.support.documents import put_all

_BURST = 200


class NotTriedError(Exception):
    """The point cannot be tried here, for the reason that the message gives."""


def params(project, dataset):
    """Returns the story's params, with the changes that the cloud needs."""
    # The story runs upkeep itself, so the schedule must not come round meanwhile.
    later = datetime.now(UTC) + timedelta(hours=12)
    return f"""{STORY_PARAMS}\
DATASET_ID={dataset}
APP__TYPED_DATASET={dataset}_app
APP__EXCLUDE_COLLECTIONS=posts,switches
APP__HASH_FIELDS=contacts:email
APP__TRANSFORM_FUNCTION=NONE
TRANSFORM_FUNCTION={project.function_url("outage")}
QUEUE_MIN_BACKOFF_SECONDS={project.backoff_seconds}
UPKEEP_SCHEDULE=every day {later:%H:%M}
"""


def setup_script(stage):
    """Runs the script that `setup` writes, with a notification channel that is turned off."""
    project, record, folder = stage.project, stage.record, stage.record.output("setup")
    if not shutil.which("gcloud", path=project.gcloud()["PATH"]):
        raise NotTriedError("gcloud is not installed")
    channels = f"v3/{project.name}/notificationChannels"
    record.add("monitoring", f"{channels}/*")
    channel = {"type": "email", "labels": {"email_address": "nobody@example.com"}, "enabled": False}
    created = project.call("POST", "monitoring", channels, channel | {"displayName": f"live-{record.id}"})

    with stage.using(UPKEEP_SCHEDULE="every 15 minutes"):  # One policy depends on the schedule.
        stage.run("setup", str(folder))
    for file in sorted((folder / "alerts").iterdir()):
        name, kind, _ = file.name.split(".")
        mark = {"description": record.id} if kind == "metric" else {"userLabels": {"live": record.id}}
        file.write_text(json.dumps(json.loads(file.read_text()) | mark))
        if kind == "metric":
            record.add("logging", f"v2/{project.name}/metrics/{name}")
    record.add("monitoring", f"v3/{project.name}/alertPolicies/*")
    for _ in range(2):  # It is said to be safe to repeat.
        stage.execute([folder / "setup.sh", created["name"]], "setup.log", project.gcloud())
    policies = f"v3/{project.name}/alertPolicies"
    count = len(list(folder.glob("alerts/*.policy.json")))
    stage.expect("The count of policies", lambda: len(list(project.items("monitoring", policies))), count)


def deploy(stage):
    """Deploys as docs/deploy.md says, and follows the first run to its end."""
    project, record = stage.project, stage.record
    stage.create_database()
    secret = record.add("secretmanager", f"v1/{project.name}/secrets/{HASH_KEY}")
    settings = {"replication": {"automatic": {}}, "labels": {"live": record.id}}
    project.call("POST", "secretmanager", f"v1/{project.name}/secrets", settings, secretId=HASH_KEY)
    payload = {"data": base64.b64encode(os.environ[HASH_KEY].encode()).decode()}
    project.call("POST", "secretmanager", f"{secret}:addVersion", {"payload": payload})
    stage.db.document("earlier/1").set({"n": 1})
    stage.run("setup", "--write")

    record.add("firebaserules", f"v1/{project.name}/rulesets/*")
    record.add("firebaserules", f"v1/{project.name}/releases/cloud.firestore/{stage.settings.database}")
    record.add("cloudfunctions", f"v2/{project.region}/functions/*")  # Each has the mark in its params.
    attempts = 1
    try:
        stage.deploy("--force")
    except RelayError as error:
        output.say(
            f"{error}\nA first deploy can fail while new accounts get their rights, so a second follows."
        )
        time.sleep(10 * project.delivery_seconds)
        stage.deploy("--force")
        attempts = 2
        # The CLI starts the first run only after a deploy that changed something. Upkeep starts it too.
        stage.run_upkeep()
    stage.run("status", "--wait")
    stage.expect(
        "The imported rows", lambda: stage.query(f"SELECT n FROM {stage.dataset}_app.earlier"), [(1,)]
    )
    return f"it took {attempts} of 2 attempts"


def story(stage):
    """Tells the demo's story. A transform in front of BigQuery plays its outages."""
    try:
        with stage.using(**stage.codebase.read_params(stage.project.id, None)):  # `Relay` reads no file.
            tell(stage)
    finally:
        stage.cause(None)


def roles(stage):
    """Checks that the functions run as the managed account, that it lacks no role, and who may call."""
    project = stage.project
    listed = project.items("cloudfunctions", f"v2/{project.region}/functions")
    configs = {each["name"].rpartition("/")[2]: each["serviceConfig"] for each in listed}
    if strangers := {each["serviceAccountEmail"] for each in configs.values()} - {*stage.record.accounts()}:
        raise RelayError(f"Some functions run as {', '.join(strangers)}.")
    for name in (QUEUE_FUNCTION, CLAIMS_FUNCTION, JOBS_FUNCTION, UPKEEP_FUNCTION):
        if (status := requests.post(configs[name]["uri"], json={}, timeout=60).status_code) != 403:
            raise RelayError(f"{name} answered {status} to a caller without a token.")
    stage.run("verify", "--remote", "--export", "default", "--settle", "0")
    _expect_ok(stage, "permissions")


def doctor(stage):
    """Checks that `doctor` can run all its checks, and finds no problem."""
    _expect_ok(stage, "")


def indexes(stage):
    """Checks the backups' exemption, and deploys and uses the indexes for nested permissions."""
    _expect_ok(stage, "exemption")
    with stage.using(SHOP_USERS_COLLECTION="customers/{customerId}/members"):
        stage.run("setup", "--write")
        stage.deploy("--only", "firestore:indexes", "--force")
        with stage.beyond_stand_ins():
            stage.expect("The faults of the indexes", lambda: _faults(claims.index(stage.services())), [])


def secret_manager(stage):
    """Checks that the trigger hashes a field with the key in Secret Manager."""
    address = "ada@example.com"
    stage.db.document("contacts/ada").set({"email": address})
    digest = hmac.new(os.environ[HASH_KEY].encode(), address.encode(), hashlib.sha256).hexdigest()
    stage.expect("The exported field", lambda: _exported(stage, "contacts/ada"), [{"email": digest}])


def quotas(stage):
    """Approves many users in one commit, which is more than Auth takes at once."""
    uids, record = [f"burst-{number}" for number in range(_BURST)], stage.record
    record.add("identitytoolkit", f"v1/{stage.project.name}/accounts")
    stage.auth.import_users([auth.ImportUserRecord(uid, display_name=record.id) for uid in uids])
    stage.db.document("customers/burst").set({"active": True})
    approval, began = {"customerId": "burst", "status": "approved"}, time.monotonic()
    put_all(stage.db, {f"customerUsers/{uid}": approval | {"userId": uid} for uid in uids})

    def approved():
        return sum('"burst"' in user.get("customAttributes", "") for user in stage.project.users())

    stage.expect("The count of users with their claims", approved, _BURST)
    retries = stage.logged("Retry mit Exponential Backoff")
    return f"{_BURST} users had their claims after {time.monotonic() - began:.0f} s and {retries} retries"


def redelivery(stage):
    """Fails an event for a minute, and waits for Eventarc to deliver it again."""
    before = stage.logged("Function failed")
    stage.db.document("faults/redelivered").set({"n": 1})
    stage.expect("Whether the event failed", lambda: stage.logged("Function failed") > before, True)
    with stage.beyond_stand_ins():
        stage.expect("The exported document", lambda: _exported(stage, "faults/redelivered"), [{"n": 1}])


def alerts(stage):
    """Checks that the alerts' metrics have counted the story's parked row, its drift and its upkeep."""

    def counted(name):
        metric = f"logging.googleapis.com/user/firestore_relay_{name}"
        return stage.project.total(metric, stage.record.began, datetime.now(UTC)) > 0

    with stage.beyond_stand_ins():
        stage.expect(
            "Whether each has counted", lambda: list(map(counted, ("errors", "drift", "upkeep"))), [True] * 3
        )
    return "no notification was sent"


def macos(stage):
    """Passes if the deploy and the story ran from macOS."""
    if sys.platform != "darwin":
        raise NotTriedError(f"this machine runs {sys.platform}")


@cache
def _diagnosis(stage):
    exports = list(stage.settings.exports.values())
    return list(diagnose(stage.services(), exports, stage.codebase))


def _expect_ok(stage, check):
    findings = [finding for name, finding in _diagnosis(stage) if name.startswith(check)]
    if not findings:
        raise RelayError(f"doctor has no check {check}.")
    with stage.beyond_stand_ins():
        if faults := _faults(findings):
            raise RelayError(" ".join(faults))


def _faults(findings):
    return [each.text for each in findings if each.status not in (Status.OK, Status.WARNING)]


def _exported(stage, path):
    sql = f"SELECT data FROM {stage.dataset}.documents_raw_latest WHERE ENDS_WITH(document_name, '/{path}')"
    return [json.loads(data) for (data,) in stage.query(sql)]
