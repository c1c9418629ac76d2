"""Records what a run makes, and removes that again.

A resource is recorded before it is made, so a kill leaves nothing unrecorded. It is removed only if it is
recorded and also bears the run's random id, so a namesake that someone made later stays.
"""

import json
import re
import secrets
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

import msgspec

from firestore_relay.adapters.resources import job_id
from firestore_relay.core.errors import NewerFormatError, RelayError
from tests.live.project import REGION, ApiError

_VERSION = 1
# The Firebase CLI chooses a random name, and prints this line before it creates the account.
_NEW_ACCOUNT = re.compile(r"Creating managed service account (firebase-fn-[\w-]+@[\w.-]+\.com)")


class Made(msgspec.Struct, frozen=True):
    """Names a resource by its REST path. A path that ends in /* is for names that someone else chooses."""

    api: str
    path: str


class Record(msgspec.Struct):
    folder: str
    id: str = msgspec.field(default_factory=lambda: secrets.token_hex(6))
    began: datetime = msgspec.field(default_factory=lambda: datetime.now(UTC))
    made: list[Made] = []
    version: int = _VERSION

    @classmethod
    def left_in(cls, folder):
        """Returns the record of a run that has not been cleaned up, or None."""
        if not (file := folder / "record.json").is_file():
            return None
        if json.loads(file.read_bytes())["version"] > _VERSION:
            raise NewerFormatError(str(file))
        return msgspec.structs.replace(msgspec.json.decode(file.read_bytes(), type=cls), folder=str(folder))

    @property
    def file(self):
        return Path(self.folder, "record.json")

    def output(self, name):
        """Returns the path of one of this run's logs or reports, which outlive the record."""
        (folder := Path(self.folder, self.id)).mkdir(parents=True, exist_ok=True)
        return folder / name

    def add(self, api, path):
        """Records a resource that is about to be made, and returns its path."""
        if Made(api, path) not in self.made:
            self.made.append(Made(api, path))
            draft = self.output("record.new")
            draft.write_bytes(msgspec.json.encode(self))
            draft.replace(self.file)
        return path

    def accounts(self):
        """Returns the service accounts that this run's deploys have created."""
        log = self.output("deploy.log")
        return _NEW_ACCOUNT.findall(log.read_text("utf-8", "replace")) if log.is_file() else []


def clean_up(project, record, say):
    """Removes what the run made, the latest first, and says whether all is gone. It is safe to repeat."""
    accounts = [Made("iam", f"v1/{project.name}/serviceAccounts/{email}") for email in record.accounts()]
    # The functions go first, since they would make their tables again.
    order = sorted([*reversed(record.made), *accounts], key=lambda made: made.api != "cloudfunctions")
    is_clean = True
    for made in order:
        try:
            for name in _REMOVERS.get(made.api, _remove_marked)(project, made, record.id):
                say(f"Removed {name}")
        except (RelayError, OSError) as error:
            say(f"Could not remove {made.path}: {error}")
            is_clean = False
    if is_clean:
        record.file.unlink(missing_ok=True)
    return is_clean


def _marked(project, made, mark):
    """Yields the path and the content of each resource that the entry names and that bears the mark."""
    paths = [made.path]
    if made.path.endswith("/*"):
        version = made.path.partition("/")[0]
        paths = [f"{version}/{each['name']}" for each in project.items(made.api, made.path[:-2])]
    for path in paths:
        if (resource := project.find(made.api, path)) and mark in json.dumps(resource):
            yield path, resource


def _remove_marked(project, made, mark):
    options = {"deleteContents": "true"} if made.api == "bigquery" else {}
    for path, _ in _marked(project, made, mark):
        project.call("DELETE", made.api, path, **options)
        yield path


def _remove_functions(project, made, mark):
    for path, function in _marked(project, made, mark):
        name, labels = path.rpartition("/")[2], function.get("labels", {})
        if "deployment-scheduled" in labels:
            _unless_missing(
                project, "DELETE", "cloudscheduler", f"v1/{project.region}/jobs/{job_id(name, REGION)}"
            )
        if "deployment-taskqueue" in labels:  # The queue stays, since a deleted one blocks its name for days.
            _unless_missing(project, "POST", "cloudtasks", f"v2/{project.region}/queues/{name}:purge")
        project.complete("DELETE", made.api, path)
        yield path


def _remove_users(project, made, mark):
    uids = iter([user["localId"] for user in project.users() if user.get("displayName") == mark])
    while batch := list(islice(uids, 1000)):
        reply = project.call("POST", made.api, f"{made.path}:batchDelete", {"localIds": batch, "force": True})
        if reply.get("errors"):
            raise RelayError(f"Auth refused: {reply['errors'][0]}")
        yield f"{len(batch)} users"


def _destroy_key(project, made, mark):
    for path, version in _marked(project, made, mark):
        if not version["state"].startswith("DESTROY"):
            project.call("POST", made.api, f"{path}:destroy", {})
            yield path


def _remove_account(project, made, mark):
    """Takes the account's roles away and deletes it. It bears no mark, but its own name is random."""
    member = f"serviceAccount:{made.path.rpartition('/')[2]}"
    options = {"options": {"requestedPolicyVersion": 3}}  # A lower version would lose others' conditions.
    policy = project.call("POST", "cloudresourcemanager", f"v1/{project.name}:getIamPolicy", options)
    if held := [binding for binding in policy.get("bindings", ()) if member in binding["members"]]:
        for binding in held:
            binding["members"].remove(member)
        policy["bindings"] = [binding for binding in policy["bindings"] if binding["members"]]
        project.call("POST", "cloudresourcemanager", f"v1/{project.name}:setIamPolicy", {"policy": policy})
    # IAM can answer 403 for an account that is gone, so the list decides.
    listed = project.items(made.api, f"v1/{project.name}/serviceAccounts", "accounts")
    if any(member == f"serviceAccount:{account['email']}" for account in listed):
        project.call("DELETE", made.api, made.path)
        yield made.path


def _unless_missing(project, method, api, path):
    reply = project.request(method, api, path)
    if not reply.ok and reply.status_code != 404:
        raise ApiError(reply)


_REMOVERS = {
    "cloudfunctions": _remove_functions,
    "identitytoolkit": _remove_users,
    "cloudkms": _destroy_key,
    "iam": _remove_account,
}
