"""The trigger and the task without a backup collection, through the real Admin SDK."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from firestore_relay.core.errors import RelayError
from firestore_relay.emulator.loopback import Response
from tests.support import events, hosting

DOWN = Response.of(503, {"error": {"code": 503, "message": "Down", "status": "UNAVAILABLE"}})


@pytest.fixture
def outage(sink):
    sink.behave = lambda request: DOWN


def write(services, **options):
    written = events.write("posts/a", None, {"text": "ü"}, **options)
    services.export_trigger("default").handle(written.event)
    return written


def test_a_failed_row_goes_to_the_queue_of_the_databases_region_and_is_delivered(
    sink, queue, configure, project
):
    sink.script.extend([DOWN, DOWN])
    write(configure(COLLECTION_PATH="posts", DATABASE_REGION="eur3"))

    assert queue.requests[0].path == f"/projects/{project}/locations/europe-west1/queues/syncBigQuery/tasks"
    assert hosting.in_process("syncBigQuery")(*events.task(queue.bodies[0])) == 200
    assert sink.requests[2].body == sink.requests[0].body
    assert len(sink.rows) == 1


def test_the_enqueue_is_retried(outage, queue, configure, logs):
    queue.script.extend([DOWN, None])

    write(configure(COLLECTION_PATH="posts"))

    assert (len(queue.requests), len(queue.bodies), logs("Failed to enqueue row")) == (3, 1, [])


@pytest.mark.parametrize("attempts", [1, 2])
def test_a_failed_enqueue_is_loud_and_fails_the_event(attempts, outage, queue, configure, logs):
    queue.behave = lambda request: DOWN

    with pytest.raises(RelayError, match="neither inserted nor queued"):
        write(configure(COLLECTION_PATH="posts", MAX_ENQUEUE_ATTEMPTS=str(attempts)), event_id="e1")

    assert [(line["severity"], line["event_id"]) for line in logs("Failed to enqueue row")] == [
        ("ERROR", "e1")
    ]
    assert len(queue.requests) == attempts


@pytest.mark.parametrize(("hours", "alerts"), [(19, 0), (21, 1)])
def test_an_old_failing_event_raises_an_alert(hours, alerts, outage, queue, configure, capsys):
    queue.behave = lambda request: DOWN
    configure(COLLECTION_PATH="posts", MAX_ENQUEUE_ATTEMPTS="1")
    written = events.write("posts/a", None, {}, time=datetime.now(UTC) - timedelta(hours=hours))

    assert hosting.in_process("export_to_bigquery")(*written) == 500

    assert (
        capsys.readouterr().out.count(f'"message":"Event about to expire","event_id":"{written.id}"')
        == alerts
    )


def test_a_row_too_large_for_a_task_fails_the_event(outage, queue, configure, logs):
    # Small enough as UTF-8, but the SDK escapes each character into six bytes.
    written = events.write("posts/a", None, {"text": "ü" * 200_000})

    with pytest.raises(RelayError, match="too large for a task"):
        configure(COLLECTION_PATH="posts").export_trigger("default").handle(written.event)

    assert not queue.requests


def test_only_the_fifth_failure_reports_the_row_as_dropped(outage, queue, configure, logs):
    services = configure(COLLECTION_PATH="posts", BACKUP_COLLECTION="NONE", PARK_PERMANENT_FAILURES="on")
    written = write(services)

    for retry_count in range(5):
        assert not logs("Row dropped")
        assert services.queued_rows().handle(queue.bodies[0], retry_count) == (retry_count == 4)

    (line,) = logs("Row dropped")
    assert (line["event_id"], line["reason"]) == (written.id, "BigQuery answered HTTP 503")
    assert line["document_name"].endswith("/posts/a")


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"{",
        b"\xff",
        b"[]",
        b"null",
        b'{"data":null}',
        b'{"data":{"row":1}}',
        b'{"data":"s3cret"}',
        b"[" * 100_000,
    ],
    ids=lambda body: repr(body[:20]),
)
def test_a_malformed_task_is_logged_and_acknowledged(body, sink, configure, capsys):
    configure(COLLECTION_PATH="posts")

    assert hosting.in_process("sync_bigquery")(*events.task(body)) == 200

    _, line = capsys.readouterr().out.splitlines()
    assert json.loads(line)["message"] == "Unreadable task"
    assert "s3cret" not in line
    assert not sink.requests


def test_a_task_of_a_newer_release_is_left_to_be_retried(sink, configure, logs):
    assert not configure(COLLECTION_PATH="posts").queued_rows().handle(b'{"data":{"format_version":2}}', 0)


def test_an_emulated_firestore_keeps_rows_away_from_real_bigquery(queue, configure, logs):
    services = configure(COLLECTION_PATH="posts", FIRESTORE_EMULATOR_HOST=queue.url)

    services.export_trigger("default").handle(events.write("posts/a", None, {}).event)

    assert "ALLOW_REAL_SERVICES" in logs("Failed to insert row")[0]["reason"]
