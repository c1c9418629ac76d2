"""Builds log-based metrics and alert policies, in the JSON that gcloud takes."""

import json
from datetime import timedelta
from typing import Any

from firestore_relay.core.logs import Alert
from firestore_relay.settings.deployment import deployed_functions
from firestore_relay.settings.model import (
    CLAIMS_FUNCTION,
    EXPIRY_FUNCTION,
    JOBS_FUNCTION,
    QUEUE_FUNCTION,
    Settings,
)
from firestore_relay.settings.params import TYPED_DATASET

Json = dict[str, Any]

_RUN = 'resource.type="cloud_run_revision"'
# A function's Cloud Run service and its trigger have its name, in lower case and with - for _.
_TRIGGERS = (
    "export(-.+)?-to-bigquery|on-shop-user-permission-changed|on-erp-user-document-(created|updated|deleted)"
    "|on-(user-claims|customer)-document-changed|on-account-(created|deleted)"
)
_SERVICES = f"{_TRIGGERS}|syncbigquery|relayjobs|relayexpiry|relayclaims|upkeep|refresh-claims"
_QUEUES = f"{QUEUE_FUNCTION}|{JOBS_FUNCTION}|{EXPIRY_FUNCTION}|{CLAIMS_FUNCTION}"
_APPROVAL = "Repair needs approval"
_LONGEST_ABSENCE = timedelta(hours=23, minutes=30)  # Cloud Monitoring waits no longer.


def alert_files(settings: Settings) -> dict[str, str]:
    """Returns the content of each file by its name, for the alerts that these settings can fire."""
    found = _errors() | _failures()
    if any(function.kind == "queue" for function in deployed_functions(settings)):
        found |= _queues()
    if settings.claims.enabled:
        found |= _auth_retries()
    if schedule := settings.upkeep.schedule:
        found |= _checks()
        if any(export.get(TYPED_DATASET) for export in settings.exports.values()):
            found |= _schema_changes()
        if settings.log_level in ("debug", "info") and schedule.period < _LONGEST_ABSENCE:
            found |= _upkeep(min(3 * schedule.period, _LONGEST_ABSENCE))
    return {f"{name}.json": json.dumps(content, indent=2) + "\n" for name, content in sorted(found.items())}


def _errors() -> dict[str, Json]:
    messages = " OR ".join(f'"{message}"' for message in Alert)
    metric = _metric("Errors that firestore-relay logs, by message", "ERROR", f"({messages})")
    metric["metricDescriptor"]["labels"] = [{"key": "message", "valueType": "STRING"}]
    others = f'{_counted("errors")} AND metric.label.message!="{_APPROVAL}"'
    return {
        "firestore_relay_errors.metric": metric
        | {"labelExtractors": {"message": "EXTRACT(jsonPayload.message)"}},
        "errors.policy": _policy(
            "an error was logged",
            "A function logged `${metric.label.message}`. firestore-relay's docs/alerts.md has the fix.",
            _above("Any error in five minutes", others, by="metric.label.message"),
        ),
    }


def _failures() -> dict[str, Json]:
    service = "resource.label.service_name"
    requests = f'{_RUN} AND metric.type="run.googleapis.com/request_count" AND {_matches(service, _SERVICES)}'
    failed = f'{requests} AND metric.label.response_code_class="5xx"'
    rate = _above("Over 5% answer 5xx, for ten minutes", failed, 0.05, minutes=10, by=service)
    rate["conditionThreshold"] |= {"denominatorFilter": requests, "denominatorAggregations": _each(service)}
    subscription = "resource.label.subscription_id"
    waiting = (
        'resource.type="pubsub_subscription" AND '
        'metric.type="pubsub.googleapis.com/subscription/oldest_unacked_message_age" AND '
        + _matches(subscription, f"eventarc-.+-({_TRIGGERS})-[0-9]+-sub-[0-9]+")
    )
    return {
        "failure_rate.policy": _policy(
            "executions are failing",
            "Over 5% of the executions of `${resource.label.service_name}` fail. Run "
            "`firestore-relay doctor`, and read that function's log.",
            rate,
        ),
        "undelivered_events.policy": _policy(
            "events are not getting through",
            "`${resource.label.subscription_id}` holds an event that no function has taken. Eventarc drops "
            "it after 24 hours. Run `firestore-relay doctor`.",
            _above(
                "An event has waited for 15 minutes", waiting, 900, minutes=5, by=subscription, taking="MAX"
            ),
        ),
    }


def _queues() -> dict[str, Json]:
    queue = "resource.label.queue_id"
    failed = (
        'resource.type="cloud_tasks_queue" AND '
        'metric.type="cloudtasks.googleapis.com/queue/task_attempt_count" '
        f'AND {_matches(queue, _QUEUES)} AND metric.label.response_code!="ok"'
    )
    return {
        "failed_tasks.policy": _policy(
            "tasks are failing",
            "The tasks of `${resource.label.queue_id}` keep failing. If its function logs nothing, they are "
            "refused before they reach it. Run `firestore-relay doctor`.",
            _above("Failed attempts, for five minutes", failed, minutes=5, by=queue),
        )
    }


def _auth_retries() -> dict[str, Json]:
    return {
        "firestore_relay_auth_retries.metric": _metric(
            "Auth calls that firestore-relay retried", None, '"Retry mit Exponential Backoff"'
        ),
        "auth_retries.policy": _policy(
            "Auth keeps throttling",
            "Claims are changing faster than Auth's quota allows, so they arrive late. When it has passed, "
            "run `firestore-relay claims audit`.",
            _above(
                "Over 100 retries in five minutes, for half an hour",
                _counted("auth_retries"),
                100,
                minutes=30,
            ),
        ),
    }


def _checks() -> dict[str, Json]:
    return {
        "firestore_relay_drift.metric": _metric("Checks that found differences", "WARNING", '"Drift found"'),
        "drift.policy": _policy(
            "a check found drift",
            "Rows or claims differed from Firestore. `firestore-relay status` says what is left.",
            _above("Drift found", _counted("drift")),
        ),
        "approval.policy": _policy(
            "a repair needs approval",
            "A scheduled repair held back its removals. `firestore-relay status` gives the command that "
            "approves them.",
            _above(_APPROVAL, f'{_counted("errors")} AND metric.label.message="{_APPROVAL}"'),
        ),
    }


def _schema_changes() -> dict[str, Json]:
    return {
        "firestore_relay_schema.metric": _metric("Changes of typed tables", "WARNING", '"Schema changed"'),
        "schema.policy": _policy(
            "a typed table changed",
            "A typed table got, lost or widened a column. `firestore-relay tables` says what changed.",
            _above("Schema changed", _counted("schema")),
        ),
    }


def _upkeep(period: timedelta) -> dict[str, Json]:
    # This is PromQL, since Monitoring's own condition for absence waits for a first run that may never come.
    runs = 'logging_googleapis_com:user_firestore_relay_upkeep{monitored_resource="cloud_run_revision"}'
    absent = {
        "query": f"absent(sum(increase({runs}[{period.seconds // 60}m])) > 0)",
        "evaluationInterval": "300s",
        "disableMetricValidation": True,
    }
    return {
        "firestore_relay_upkeep.metric": _metric("Finished runs of upkeep", "INFO", '"Upkeep finished"'),
        "upkeep_stopped.policy": _policy(
            "upkeep has stopped",
            "Nothing recovers the backups or starts the checks. Run `firestore-relay doctor`.",
            {
                "displayName": f"No run has finished for {period.seconds // 60} minutes",
                "conditionPrometheusQueryLanguage": absent,
            },
        ),
    }


def _metric(description: str, severity: str | None, messages: str) -> Json:
    clauses = [_RUN, severity and f'severity="{severity}"', f"jsonPayload.message={messages}"]
    return {
        "description": description,
        "filter": " AND ".join(filter(None, clauses)),
        "metricDescriptor": {"metricKind": "DELTA", "valueType": "INT64"},
    }


def _policy(title: str, advice: str, condition: Json) -> Json:
    return {
        "displayName": f"firestore-relay: {title}",
        "documentation": {"mimeType": "text/markdown", "content": advice},
        "combiner": "OR",
        "conditions": [condition],
    }


def _above(
    title: str, series: str, value: float = 0, *, minutes: int = 0, by: str | None = None, taking: str = "SUM"
) -> Json:
    threshold = {
        "filter": series,
        "aggregations": _each(by, taking),
        "thresholdValue": value,
        "duration": f"{minutes * 60}s",
        "comparison": "COMPARISON_GT",
    }
    return {"displayName": title, "conditionThreshold": threshold}


def _each(by: str | None, taking: str = "SUM") -> list[Json]:
    return [
        {
            "alignmentPeriod": "300s",
            "perSeriesAligner": f"ALIGN_{taking}",
            "crossSeriesReducer": f"REDUCE_{taking}",
            "groupByFields": [by] if by else [],
        }
    ]


def _counted(metric: str) -> str:
    return f'{_RUN} AND metric.type="logging.googleapis.com/user/firestore_relay_{metric}"'


def _matches(label: str, pattern: str) -> str:
    return f'{label}=monitoring.regex.full_match("{pattern}")'
