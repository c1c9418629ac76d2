"""Firestore and BigQuery are emulated. The APIs without an emulator are played by one stand-in."""

import json
from datetime import timedelta
from types import SimpleNamespace

import grpc
import pytest

from firestore_relay import __version__
from firestore_relay.adapters import endpoints
from firestore_relay.adapters.bigquery import Table
from firestore_relay.doctor import tables
from firestore_relay.doctor.checks import diagnose
from firestore_relay.emulator.loopback import Response, call
from firestore_relay.registry import FEATURES
from firestore_relay.services import Services
from tests.support.changelogs import export_with
from tests.support.documents import back_up, rows_for, stream
from tests.support.grpc_proxy import firestore_proxy
from tests.support.stand_ins import StandIn, TransformFunction

ACCOUNT = "runtime@demo-x.iam.gserviceaccount.com"
UPKEEP = {"STATE_COLLECTION": "relayState", "UPKEEP_SCHEDULE": "every 15 minutes"}
NOT_FOUND = Response.of(404, {"error": {"code": 404, "message": "Not found", "status": "NOT_FOUND"}})
FUNCTION = {
    "state": "ACTIVE",
    "serviceConfig": {"serviceAccountEmail": ACCOUNT},
    "labels": {"firestore-relay-version": __version__.replace(".", "-")},
}


class Cloud(StandIn):
    def __init__(self):
        super().__init__()
        self.queue_state = "RUNNING"
        self.access = lambda question: "GRANTED"
        self.resources = {}  # By the end of their path. None is one that does not exist.

    def behave(self, request):
        path, _, query = request.path.partition("?")
        if path == "/v1/iam:troubleshoot":
            return Response.of(200, {"access": self.access(request.json()["accessTuple"])})
        for end, resource in self.resources.items():
            if path.endswith(end):
                return Response.of(200, resource) if resource else NOT_FOUND
        if "/releases/" in path:
            return NOT_FOUND
        if "/serviceAccounts/" in path:
            return Response.of(200, {"email": ACCOUNT})
        if "/functions/" in path:
            return Response.of(200, FUNCTION)
        if "/jobs/" in path:
            return Response.of(200, {"state": "ENABLED", "schedule": "every 15 minutes"})
        if "/databases/" in path:
            return Response.of(200, {"indexConfig": {}})
        if path.endswith("/tasks"):
            return Response.of(
                200, {"tasks": [{}]} if "pageToken" in query else {"tasks": [{}, {}], "nextPageToken": "2"}
            )
        return Response.of(200, {"state": self.queue_state}) if self.queue_state else NOT_FOUND


@pytest.fixture
def cloud(serve):
    return serve(Cloud(), "CLOUD_TASKS_EMULATOR_HOST")


@pytest.fixture
def healthy(db, bq, configure):
    services = configure(
        COLLECTION_PATH="posts", BACKUP_COLLECTION="backups", SHOP_USERS_COLLECTION="customerUsers"
    )
    stream(services, rows_for(services, "posts/a", None, {}))
    return services


@pytest.fixture
def doctor(healthy, cloud, configure):
    class WithStandIns(Services):
        def endpoint(self, service):
            return (
                super().endpoint(service)
                if service.variable
                else endpoints.Endpoint(service.title, cloud.url, False)
            )

    def run(**params):
        settings = configure(**params).settings
        return list(
            diagnose(WithStandIns(settings, features=lambda: FEATURES), list(settings.exports.values()))
        )

    return run


def troubles(findings):
    """No rules are deployed unless a test says so, which spares the others their trial."""
    usual = [("rules", "not checked")]
    pairs = [(check, finding.status) for check, finding in findings]
    return [pair for pair in pairs if pair[1] != "ok" and pair not in usual]


def release(cloud, condition):
    text = f"service cloud.firestore {{ match /{{all=**}} {{ allow read: if {condition}; }} }}"
    cloud.resources["/releases/cloud.firestore"] = {"rulesetName": "projects/demo-x/rulesets/7"}
    cloud.resources["/rulesets/7"] = {"source": {"files": [{"name": "firestore.rules", "content": text}]}}


def said(findings, name):
    return " ".join(f"{finding.text} {finding.fix}" for check, finding in findings if check == name)


def test_a_healthy_deployment_shows_the_newest_row_and_the_backlog(doctor, cloud):
    release(cloud, "false")

    findings = doctor()

    assert {finding.status for _, finding in findings} == {"ok"}
    assert "The newest row is 0:00:" in said(findings, "newest row default")
    assert "Tasks waiting: 3." in said(findings, "queue")


@pytest.mark.parametrize(
    ("state", "fix"),
    [(None, "firebase deploy"), ("PAUSED", "queues resume syncBigQuery"), ("DISABLED", "left over")],
)
def test_a_queue_that_does_not_run(state, fix, doctor, cloud):
    cloud.queue_state = state

    findings = doctor()

    assert troubles(findings) == [("queue", "problem"), ("claims queue", "problem")]
    assert fix in said(findings, "queue")


def test_a_queue_that_outlived_its_function(doctor, cloud):
    cloud.resources["/functions/syncBigQuery"] = None

    findings = doctor()

    assert set(troubles(findings)) == {("queue function", "problem"), ("permissions", "not checked")}
    assert "left over" in said(findings, "queue function")


FORMER = {"oidcToken": {"serviceAccountEmail": "former@demo-x.iam.gserviceaccount.com"}}
MISMADE = [
    ("/export_to_bigquery", None, ("function export_to_bigquery", "problem"), "is not deployed"),
    ("/functions/upkeep", FUNCTION | {"state": "FAILED"}, ("function upkeep", "problem"), "FAILED"),
    ("/functions/relayJobs", FUNCTION | {"labels": {}}, ("function relayJobs", "warning"), "0.1.0"),
    ("/queues/relayJobs", {"state": "PAUSED"}, ("jobs queue", "problem"), "queues resume relayJobs"),
    ("/queues/relayExpiry", {"state": "PAUSED"}, ("expiry queue", "problem"), "queues resume relayExpiry"),
    ("upkeep-us-central1", None, ("schedule", "problem"), "never runs"),
    ("upkeep-us-central1", {"state": "PAUSED"}, ("schedule", "problem"), "scheduler jobs resume"),
    ("/channels/firebase", None, ("channel default", "problem"), "channels create firebase"),
    ("/backups/fields/*", {"indexConfig": {"indexes": [{}]}}, ("exemption", "warning"), "500 writes"),
    (
        "upkeep-us-central1",
        {"state": "ENABLED", "httpTarget": FORMER},
        ("schedule", "problem"),
        f"--oidc-service-account-email {ACCOUNT}",
    ),
    (f"/serviceAccounts/{ACCOUNT}", None, ("permissions", "problem"), "disabled or deleted"),
    (f"/serviceAccounts/{ACCOUNT}", {"disabled": True}, ("permissions", "problem"), "disabled or deleted"),
]


def test_what_the_deploy_should_have_made(doctor, cloud):
    for end, resource, trouble, words in MISMADE:
        cloud.resources = {end: resource}

        findings = doctor(EVENTARC_CHANNEL="firebase", CLAIMS_EXPIRY_FIELD="until", **UPKEEP)

        assert set(troubles(findings)) - {("permissions", "not checked")} == {trouble}
        assert words in said(findings, trouble[0])


@pytest.mark.parametrize(("restored", "is_deaf"), [("2026-03-01", False), ("2026-09-01", True)])
def test_triggers_that_are_older_than_their_database(restored, is_deaf, doctor, cloud):
    cloud.resources["/databases/(default)"] = {"createTime": f"{restored}T00:00:00.123456789Z"}
    names = ["export_to_bigquery", "on_shop_user_permission_changed"]
    for name in (*names, "syncBigQuery"):
        cloud.resources[f"/functions/{name}"] = FUNCTION | {"createTime": "2026-06-01T00:00:00Z"}

    findings = doctor()

    assert troubles(findings) == [(f"function {name}", "problem") for name in names] * is_deaf
    assert (f"functions:delete {names[0]} --region" in said(findings, f"function {names[0]}")) == is_deaf


def test_functions_that_run_as_another_account_than_the_params_say(doctor):
    assert troubles(doctor(SERVICE_ACCOUNT=ACCOUNT)) == []
    assert f"runs as {ACCOUNT}, not as relay@" in said(doctor(SERVICE_ACCOUNT="relay"), "queue function")


def test_the_deployed_rules_are_tried_where_firebase_json_names_none(doctor, cloud):
    release(cloud, "request.auth != null")

    findings = doctor()

    assert troubles(findings) == [("rules", "problem")]
    assert "can read backups/" in said(findings, "rules")


def test_the_transform_is_called_with_a_document(doctor, db, serve, configure, cli):
    transform = serve(TransformFunction(lambda row: [row]))
    configure(TRANSFORM_FUNCTION=transform.url)
    cli("provision")  # The latest view differs with a transform.

    assert troubles(doctor(TRANSFORM_FUNCTION=transform.url)) == [("transform default", "not checked")]
    db.document("posts/a").set({"n": 1})
    assert troubles(doctor()) == []
    for status, verdict in ((500, "problem"), (200, "problem"), (403, "not checked")):
        transform.behave = lambda request, status=status: Response.of(status, {})
        assert troubles(doctor()) == [("transform default", verdict)]


def test_auth_that_was_never_set_up(doctor, serve):
    refusal = Response.of(400, {"error": {"code": 400, "message": "CONFIGURATION_NOT_FOUND"}})
    serve(StandIn(), "FIREBASE_AUTH_EMULATOR_HOST").behave = lambda request: refusal

    assert troubles(doctor()) == [("auth", "problem"), ("claims", "not checked")]


def test_it_counts_the_users_whose_claims_a_deploy_would_change(doctor, db, project, firebase_hosts):
    api = f"http://{firebase_hosts['FIREBASE_AUTH_EMULATOR_HOST']}/identitytoolkit.googleapis.com/v1"
    held = {"ann": {}, "ben": {"appType": "shop", "customerIds": ["acme"]}, "cem": {"plan": "gold"}}
    users = [{"localId": uid, "customAttributes": json.dumps(claims)} for uid, claims in held.items()]
    call("POST", f"{api}/projects/{project}/accounts:batchCreate", {"users": users})
    db.document("customerUsers/1").set({"userId": "ann", "customerId": "acme", "status": "approved"})

    findings = doctor()

    assert troubles(findings) == [("claims", "warning")]
    assert "change the claims of 2 of 3 users, and take a claim from 1" in said(findings, "claims")


@pytest.mark.parametrize("permission", ["eventarc.events.receiveEvent", "run.routes.invoke"])
def test_the_rights_to_deliver_an_event(permission, doctor, cloud):
    cloud.access = lambda question: "NOT_GRANTED" if question["permission"] == permission else "GRANTED"

    assert f"lacks {permission}" in said(doctor(), "permissions")


@pytest.mark.parametrize(
    ("facts", "status", "words"),
    [
        ({"partitions": 100}, "ok", "last 412 more days"),
        ({"partitions": 8000}, "warning", "last 83 more days"),
        ({"partitions": 9900}, "problem", "last 4 more days"),
        ({"partition_expiry": timedelta(days=30)}, "warning", "expire after 30 days"),
    ],
)
def test_hourly_partitions_that_run_out_or_expire(facts, status, words):
    export = export_with(TABLE_PARTITIONING="HOUR")
    bigquery = SimpleNamespace(table=lambda name: Table(name, granularity="HOUR", **facts))

    (finding,) = tables.partitions(SimpleNamespace(bigquery=lambda project: bigquery), export)

    assert finding.status == status and words in finding.text


def test_a_missing_permission_in_another_project_comes_with_its_command(doctor, cloud):
    cloud.access = lambda question: (
        "NOT_GRANTED" if "demo-warehouse" in question["fullResourceName"] else "GRANTED"
    )

    text = said(doctor(BIGQUERY_PROJECT_ID="demo-warehouse"), "permissions")

    assert (
        f"binding demo-warehouse --member serviceAccount:{ACCOUNT} --role roles/bigquery.dataEditor" in text
    )
    assert "cloudtasks" not in text


def test_a_permission_that_cannot_be_judged_is_not_passed(doctor, cloud):
    cloud.access = lambda question: (
        "UNKNOWN_INFO_DENIED" if question["permission"] == "run.routes.invoke" else "GRANTED"
    )

    assert troubles(doctor()) == [("permissions", "not checked")]


@pytest.mark.parametrize(
    ("params", "trouble", "words"),
    [
        ({"BACKUP_COLLECTION": "NONE"}, ("backup", "problem"), "Set BACKUP_COLLECTION"),
        ({"WILDCARD_IDS": "on"}, ("table default", "problem"), "add path_params"),
        ({"TABLE_PARTITIONING": "DAY"}, ("table default", "problem"), "cannot repartition"),
        ({"LOG_LEVEL": "silent"}, ("settings", "warning"), "no alert can fire"),
        ({"SHOP_USERS_COLLECTION": "customers/{customerId}/users"}, ("index", "not checked"), "emulator"),
    ],
)
def test_settings_that_do_not_fit(params, trouble, words, doctor):
    findings = doctor(**params)

    assert [each for each in troubles(findings) if each[0] != "partitions default"] == [trouble]
    assert words in said(findings, trouble[0])


def test_a_missing_index_comes_with_firestores_link(doctor, monkeypatch, firebase_hosts):
    with firestore_proxy(firebase_hosts["FIRESTORE_EMULATOR_HOST"]) as proxy:
        proxy.refuses = lambda method, request: method == "RunQuery"
        proxy.refusal = (
            grpc.StatusCode.FAILED_PRECONDITION,
            "The query requires an index. Create it here: LINK",
        )
        monkeypatch.setenv("FIRESTORE_EMULATOR_HOST", proxy.host)

        findings = doctor()

    assert troubles(findings) == [("index", "problem"), ("claims", "not checked")]
    assert "Create it here: LINK" in said(findings, "index")


def test_the_command_reports_what_it_could_not_reach_as_not_checked(healthy, cloud, cli):
    # As the Tasks emulator answers.
    cloud.behave = lambda request: Response(404, b"Cannot GET", {"Content-Type": "text/html"})
    cli("doctor", "--strict", status=1)
    back_up(healthy, rows_for(healthy, "posts/b", None, {}))

    findings = {f["check"]: f for f in json.loads(cli("doctor", "--json").stdout)["findings"]}

    assert [findings[check]["status"] for check in ("queue", "queue function", "permissions")] == [
        "not checked"
    ] * 3
    assert (findings["backup"]["text"], findings["backup"]["fix"]) == (
        "Documents in backups: 1.",
        "Run `firestore-relay recover`.",
    )


def test_a_problem_sets_the_exit_status(healthy, cloud, cli, configure):
    configure(
        TABLE_PARTITIONING="DAY", TIME_PARTITIONING_FIELD="timestamp", TIME_PARTITIONING_FIRESTORE_FIELD="at"
    )

    assert "can pick the wrong row" in cli("doctor", status=1).stdout
