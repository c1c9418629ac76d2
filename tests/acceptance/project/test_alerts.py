"""The files in docs/alerts: their form by Google's own message types, their filters against our log."""

import json
import os
import re
from datetime import UTC, datetime, timedelta

import pytest
from google.cloud.logging_v2.types import LogMetric
from google.cloud.monitoring_v3 import AlertPolicy

from firestore_relay.core.logs import Alert, alert
from firestore_relay.emulator.loopback import Response
from firestore_relay.project.reference import starters
from firestore_relay.upkeep.run import run_upkeep
from tests.support import events, hosting
from tests.support.claims_auth import REPLIES, VARIABLE, AuthStandIn
from tests.support.jobs import Dispatcher

QUEUES = ["syncBigQuery", "relayJobs", "relayExpiry", "relayClaims"]
DOCS = hosting.ROOT / "docs"


def read(kind, message_type):
    """`from_json` refuses a field or an enum value that the API does not have."""
    files = (DOCS / "alerts").glob(f"*.{kind}.json")
    return {file.name.partition(".")[0]: message_type.from_json(file.read_text()) for file in files}


METRICS, POLICIES = read("metric", LogMetric), read("policy", AlertPolicy)


def counted_by(line):
    """Returns the metrics whose filters match. They are all of the form field="a" AND field=("b" OR "c")."""
    entry = {"resource.type": "cloud_run_revision", "severity": line["severity"]}
    entry |= {f"jsonPayload.{key}": value for key, value in line.items() if key != "severity"}

    def holds(clause):
        field, choices = re.fullmatch(r'([\w.]+)=\(?("[^"]*"(?: OR "[^"]*")*)\)?', clause).groups()
        return entry.get(field) in map(json.loads, choices.split(" OR "))

    return [name for name, metric in METRICS.items() if all(map(holds, metric.filter.split(" AND ")))]


@pytest.mark.parametrize("message", Alert)
def test_every_error_is_counted_and_explained(message, logs):
    alert(message)

    assert list(map(counted_by, logs())) == [["firestore_relay_errors"]]
    assert f"| `{message}` |" in (DOCS / "alerts.md").read_text()


def test_no_error_is_logged_past_the_list_of_alerts():
    sources = (hosting.SOURCE / "firestore_relay").rglob("*.py")

    assert [file.name for file in sources if re.search(r"\blog\.(error|exception)", file.read_text())] == [
        "logs.py"
    ]


def test_the_filters_match_what_a_deployed_function_prints(sink, queue, configure, tmp_path):
    sink.behave = queue.behave = lambda request: Response.of(503, {})
    configure(COLLECTION_PATH="posts", MAX_ENQUEUE_ATTEMPTS="1", BACKUP_COLLECTION="NONE")
    old = events.write("posts/a", None, {}, time=datetime.now(UTC) - timedelta(hours=21))

    # The Firebase CLI sets this, and functions-framework then rewrites every line.
    with hosting.host("export_to_bigquery", os.environ | {"LOG_EXECUTION_ID": "true"}, tmp_path) as function:
        assert function.post(*old) == 500
        lines = [line for line in function.logs() if "severity" in line]

    assert "Failed to insert row" in [line["message"] for line in lines]
    assert [line["message"] for line in lines if counted_by(line)] == [
        "Failed to enqueue row",
        "Function failed",
        "Event about to expire",
    ]


def test_a_retry_is_counted(serve, configure, logs):
    serve(AuthStandIn(), VARIABLE).script.append(REPLIES["quota, bare"])
    services = configure(ERP_USERS_COLLECTION="erpUsers")

    services.auth_retry()(lambda: services.auth().set_claims("ann", {}))

    assert list(map(counted_by, logs())) == [["firestore_relay_auth_retries"]]


def test_each_metric_has_a_policy_that_uses_only_its_labels():
    watched = {}
    for policy in POLICIES.values():
        threshold = policy.conditions[0].condition_threshold
        for name in re.findall(
            r":user_(\w+)", policy.conditions[0].condition_prometheus_query_language.query
        ):
            watched[name] = []
        if metric := re.search(r'"logging.googleapis.com/user/(\w+)"', threshold.filter):
            labels = threshold.aggregations[0].group_by_fields
            watched.setdefault(metric[1], []).extend(label.removeprefix("metric.label.") for label in labels)

    assert watched == {name: list(metric.label_extractors) for name, metric in METRICS.items()}


def test_the_failure_rate_covers_our_functions_and_no_others():
    threshold = POLICIES["failure_rate"].conditions[0].condition_threshold
    pattern = re.search(r'full_match\("(.*?)"\)', threshold.denominator_filter)[1]
    declared = re.findall(r"^def ([a-z]\w+)", (hosting.SOURCE / "main.py").read_text(), re.MULTILINE)
    ours = {*declared, *QUEUES, "export_order_items_to_bigquery"}
    ours -= {"sync_bigquery", "relay_jobs", "relay_expiry", "relay_claims"}

    # This is how the Firebase CLI names a function's Cloud Run service.
    matched = {
        name for name in {*ours, "export_pdf"} if re.fullmatch(pattern, name.lower().replace("_", "-"))
    }

    assert matched == ours and len(ours) > 13
    assert threshold.filter == f'{threshold.denominator_filter} AND metric.label.response_code_class="5xx"'


@pytest.mark.parametrize(
    ("policy", "metric", "ours", "foreign"),
    [
        (
            "failed_tasks",
            "queue/task_attempt_count",
            QUEUES,
            "sendMail",
        ),
        (
            "undelivered_events",
            "subscription/oldest_unacked_message_age",
            [
                f"eventarc-nam5-{name}-123456-sub-789"
                for name in ("export-to-bigquery", "export-users-to-bigquery", "on-erp-user-document-updated")
            ],
            "eventarc-nam5-export-pdf-123456-sub-789",
        ),
    ],
)
def test_refused_deliveries_are_watched_for_our_functions_alone(policy, metric, ours, foreign):
    watched = POLICIES[policy].conditions[0].condition_threshold.filter
    pattern = re.search(r'full_match\("(.*?)"\)', watched)[1]

    assert f'.googleapis.com/{metric}"' in watched
    assert [name for name in [*ours, foreign] if re.fullmatch(pattern, name)] == ours


def test_upkeep_and_drift_are_counted_and_three_missed_runs_fire(db, bq, queue, configure, logs):
    db.document("posts/a").set({})
    services = configure(
        COLLECTION_PATH="posts", VERIFY_EVERY="7d", VERIFY_SETTLE_SECONDS="0", **starters([])
    )
    run_upkeep(services)
    Dispatcher(services, queue).drain()

    assert list(filter(None, map(counted_by, logs()))) == [
        ["firestore_relay_upkeep"],
        ["firestore_relay_drift"],
    ]
    # Unlike a condition for absence, this also holds where the metric never had a point.
    query = POLICIES["upkeep_stopped"].conditions[0].condition_prometheus_query_language.query
    assert re.fullmatch(r"absent\(sum\(increase\(\S+firestore_relay_upkeep\S+\[45m]\)\) > 0\)", query)
