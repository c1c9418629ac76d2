"""Who a command calls Google as. Google's hosts are loopback stand-ins."""

import json

import google.auth
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from firebase_admin import functions
from google.oauth2 import credentials, service_account

from firestore_relay.adapters import endpoints, http
from firestore_relay.adapters.tasks import TaskQueue
from firestore_relay.emulator.loopback import Response
from tests.support.stand_ins import StandIn

CALLER, FUNCTIONS = (f"{name}@demo-shop.iam.gserviceaccount.com" for name in ("ci", "relay"))


@pytest.fixture
def cloud(serve, monkeypatch):
    for service in (endpoints.FIRESTORE, endpoints.BIGQUERY, endpoints.AUTH, endpoints.TASKS):
        monkeypatch.delenv(service.variable, raising=False)
    stand_in = serve(StandIn())
    task = "projects/demo-shop/locations/us-central1/queues/f/tasks/1"
    stand_in.behave = lambda request: Response.of(200, {"access_token": "a", "expires_in": 999, "name": task})
    monkeypatch.setattr(functions, "_CLOUD_TASKS_API_URL_FORMAT", f"{stand_in.url}/tasks")
    return stand_in


@pytest.fixture
def sign_in(cloud, monkeypatch):
    def as_(who, **options):
        if who == "a person":
            found = credentials.Credentials("token", **options)
        else:
            key = rsa.generate_private_key(65537, 2048).private_bytes(
                serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
            )
            info = {"client_email": CALLER, "token_uri": cloud.url, "private_key": key}
            found = service_account.Credentials.from_service_account_info(info, scopes=["all"])
        # google-auth would look this up at Google, in the background.
        monkeypatch.setattr(type(found), "_is_regional_access_boundary_lookup_required", lambda self: False)
        monkeypatch.setattr(google.auth, "default", lambda **options: (found, None))

    return as_


@pytest.mark.parametrize(
    ("who", "sender"), [("a person", FUNCTIONS), ("CI", FUNCTIONS), ("a deployed function", CALLER)]
)
def test_a_task_calls_its_function_as_the_functions_account(who, sender, cloud, sign_in, monkeypatch):
    sign_in(who)
    if who == "a deployed function":
        monkeypatch.setenv("K_SERVICE", "upkeep")
    endpoint = endpoints.locate(endpoints.TASKS, "demo-shop", allow_real=True)._replace(url=cloud.url)

    TaskQueue(endpoint, "demo-shop", "us-central1", "f", 5, lambda: FUNCTIONS).enqueue({})

    sent = cloud.requests[-1]
    assert json.loads(sent.body)["task"]["httpRequest"]["oidcToken"] == {"serviceAccountEmail": sender}
    assert sent.headers["Authorization"] == f"Bearer {'token' if who == 'a person' else 'a'}"


@pytest.mark.parametrize(
    ("who", "own", "service", "charged"),
    [
        ("a person", None, endpoints.AUTH, "demo-shop"),
        ("a person", None, endpoints.TROUBLESHOOTER, "demo-shop"),
        ("a person", "theirs", endpoints.AUTH, "theirs"),
        ("a person", None, endpoints.BIGQUERY, None),
        ("CI", None, endpoints.AUTH, None),
    ],
)
def test_a_persons_calls_count_against_the_project(who, own, service, charged, cloud, sign_in):
    sign_in(who, quota_project_id=own)
    endpoint = endpoints.locate(service, "demo-shop", allow_real=True)._replace(url=cloud.url)

    http.JsonHttp(endpoint).call("GET", "/", None, 5)

    assert cloud.requests[-1].headers["x-goog-user-project"] == charged
