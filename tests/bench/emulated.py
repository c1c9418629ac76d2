"""A project on the emulators, for the parts of the benchmark that run commands or claims."""

import json
import os
import tempfile
import uuid
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from unittest import mock

from tenacity import Retrying, retry_if_exception_type, stop_after_attempt

from firestore_relay.core.errors import ServiceError
from firestore_relay.emulator import loopback
from firestore_relay.emulator.loopback import Response
from firestore_relay.registry import FEATURES, services_for
from firestore_relay.settings.load import load_settings
from tests.support import emulators
from tests.support.claims_auth import AuthStandIn

_WRITES_AT_ONCE = 250
# A full emulator pauses for longer than the product waits for a commit.
patiently = Retrying(retry=retry_if_exception_type(ServiceError), stop=stop_after_attempt(10), reraise=True)


@contextmanager
def running_emulators():
    """Puts emulators into the environment. It starts them, unless `scripts/emulators` runs."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        running = emulators.kept() or {
            "firebase": stack.enter_context(emulators.firestore_and_auth(folder)),
            "bigquery": stack.enter_context(emulators.local_bigquery(folder)),
        }
        with mock.patch.dict(os.environ, running["firebase"], BIGQUERY_EMULATOR_HOST=running["bigquery"]):
            yield


@contextmanager
def empty_project(params):
    """Puts a new project and its params into the environment, and yields its services and a folder."""
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.dict(os.environ, params, GCLOUD_PROJECT=f"demo-{uuid.uuid4().hex[:8]}"),
    ):
        yield services_for(load_settings(os.environ, FEATURES)), Path(folder)


@contextmanager
def standing_in(answer, variable):
    """Serves a stand-in, and points an emulator's variable at it."""
    with loopback.serve(answer) as url, mock.patch.dict(os.environ, {variable: url.removeprefix("http://")}):
        yield answer


def portions(items):
    """Yields as many items at a time as one commit takes."""
    items = iter(items)
    while some := list(islice(items, _WRITES_AT_ONCE)):
        yield some


def commit_all(services, writes):
    """Makes any number of writes, with no event."""
    for some in portions(writes):
        patiently(services.firestore("(default)").commit, some)


class ManyAccounts(AuthStandIn):
    """Plays Auth for more accounts than its emulator can page through. `rule` may answer with a Fault."""

    def __init__(self, claims_by_uid):
        super().__init__(claims_by_uid)
        self.rule = lambda request: None
        self.accounts = {
            uid: {"localId": uid, "customAttributes": json.dumps(claims)}
            for uid, claims in claims_by_uid.items()
        }

    def __call__(self, request):
        if fault := self.rule(request):
            return Response.of(fault.status, fault.body)
        if "accounts:lookup" in request.path:
            found = map(self.accounts.get, request.json().get("localId", ()))
            return Response.of(200, {"users": list(filter(None, found))})
        if "accounts:update" in request.path:
            change = request.json()
            if "disableUser" in change:
                change["disabled"] = change.pop("disableUser")
            self.accounts[change["localId"]] |= change
        return self.behave(request)
