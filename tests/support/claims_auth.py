"""Auth for tests: a loopback stand-in, a quota for the fault proxy, and accounts on the emulator."""

import json
import threading
import time
from collections import Counter
from urllib.parse import parse_qs, urlsplit

import urllib3
from firebase_admin import auth

from firestore_relay.adapters import admin_sdk, endpoints
from firestore_relay.emulator.loopback import Response
from firestore_relay.emulator.proxy import Fault
from tests.support.recorded import error_replies
from tests.support.rules import IdToken
from tests.support.stand_ins import StandIn

VARIABLE = endpoints.AUTH.variable
REPLIES = error_replies("auth")


def refusal(name):
    """Returns one of the error replies, as a Fault for the proxy to answer writes with."""
    return Fault("accounts:update", status=REPLIES[name].status, body=json.loads(REPLIES[name].body))


class AuthStandIn(StandIn):
    """Lists `users`, a dict of claims by uid, in pages, and accepts every other request."""

    def __init__(self, users=()):
        super().__init__()
        self._users = list(dict(users).items())

    def behave(self, request):
        if "accounts:batchGet" not in request.path:
            return Response.of(200, {"localId": request.json()["localId"]})
        query = parse_qs(urlsplit(request.path).query)
        start = int(query.get("nextPageToken", [0])[0])
        end = start + int(query["maxResults"][0])
        users = [
            {"localId": uid, "email": f"{uid}@example.com", "customAttributes": json.dumps(claims)}
            for uid, claims in self._users[start:end]
        ]
        return Response.of(
            200, {"users": users} | ({"nextPageToken": str(end)} if end < len(self._users) else {})
        )


class Quota:
    """A FaultProxy rule that lets so many writes through in each second, and counts the calls.

    Its first second lasts until it has refused a write, so that even a slow machine runs into it. The
    others follow each other without a gap.
    """

    def __init__(self, writes_per_second):
        self._limit = self._left = writes_per_second
        self._renews_at = None
        self._lock = threading.Lock()
        self.calls = Counter()

    def __call__(self, request):
        with self._lock:
            if "accounts:update" not in request.path:
                self.calls["reads"] += 1
                return None
            now = time.monotonic()
            self._renews_at = self._renews_at or now + 1
            if now >= self._renews_at and self.calls["refused writes"]:
                self._left, self._renews_at = self._limit, now + 1 - (now - self._renews_at) % 1
            if not self._left:
                self.calls["refused writes"] += 1
                return refusal("quota, with detail")
            self._left -= 1
            self.calls["writes"] += 1
            return None


class Accounts:
    """The Admin SDK, for the emulator that the environment names at this moment."""

    def __init__(self, project):
        endpoint = endpoints.locate(endpoints.AUTH, project, allow_real=False)
        self._url = f"{endpoint.url}/identitytoolkit.googleapis.com/v1"
        self._project = project
        self.sdk = admin_sdk.auth_client(endpoint, project, timeout=60)

    def create(self, claims_by_uid):
        records = [auth.ImportUserRecord(uid, custom_claims=c or None) for uid, c in claims_by_uid.items()]
        assert self.sdk.import_users(records).failure_count == 0

    def sign_in(self, uid):
        """Returns a token for the account, with its present claims."""
        # The emulator takes a custom token as plain JSON. The owner's header lets us name the project.
        reply = urllib3.request(
            "POST",
            f"{self._url}/accounts:signInWithCustomToken",
            json={"token": json.dumps({"uid": uid}), "targetProjectId": self._project},
            headers={"Authorization": "Bearer owner"},
            timeout=60,
        )
        assert reply.status == 200, reply.data
        return IdToken(reply.json()["idToken"])

    def claims(self):
        return {user.uid: user.custom_claims or {} for user in self.sdk.list_users().iterate_all()}
