"""The failure model with a backup collection on the Firestore emulator."""

import json
import os
import threading
import time
from datetime import UTC, datetime, timedelta
from random import Random

import pytest

from firestore_relay.core.budget import BUDGET
from firestore_relay.core.errors import RelayError
from firestore_relay.emulator.loopback import Response
from firestore_relay.services import Services
from tests.support import documents, events, recorded
from tests.support.grpc_proxy import firestore_proxy
from tests.support.stand_ins import TransformFunction

REPLIES = recorded.error_replies("bigquery")
INVALID, DOWN = REPLIES["row too large"], REPLIES["backend error"]


@pytest.fixture
def firestore(db, monkeypatch):
    db.collection("connect").document("first").get()
    with firestore_proxy(os.environ["FIRESTORE_EMULATOR_HOST"]) as proxy:
        monkeypatch.setenv("FIRESTORE_EMULATOR_HOST", proxy.host)
        yield proxy


@pytest.fixture
def start(db, sink, queue, configure):
    return lambda **params: configure(COLLECTION_PATH="posts", BACKUP_COLLECTION="backups", **params)


def always(sink, reply):
    sink.behave = lambda request: reply if request.path.endswith("insertAll") else Response.of(403, {})


def write(services, before=None, after=None, export="default", event_id="e1"):
    services.export_trigger(export).handle(
        events.write("posts/a", before, after or {"n": 1}, event_id=event_id).event
    )


def test_a_backup_has_the_extensions_fields_and_outlives_a_later_success(start, db, sink, queue, project):
    services = start()
    sink.script.extend([DOWN, DOWN])

    write(services)
    assert services.queued_rows().handle(queue.bodies[0], 0)

    backup = db.document("backups/e1").get().to_dict()
    assert (backup["insertId"], backup["json"]) == ("e1", sink.rows[0])
    assert backup["error_details"] == json.loads(DOWN.body)["error"]["message"]
    assert (backup["format_version"], backup["destination"]) == (
        1,
        f"{project}.firestore_export.posts_raw_changelog",
    )


@pytest.mark.parametrize(
    "name", ["row too large", "backend error", "table missing", "partition value out of range"]
)
def test_a_row_that_never_gets_in_costs_at_most_12_inserts_and_6_backups(
    name, start, firestore, sink, queue, logs
):
    commits = []
    firestore.refuses = lambda method, request: commits.append(method)
    always(sink, REPLIES[name])
    services = start()

    write(services)
    for retry_count in range(5):
        assert not logs("Row parked in backup collection")
        assert services.queued_rows().handle(queue.bodies[0], retry_count) == (retry_count == 4)

    assert len(queue.bodies) == 1
    assert 6 <= sum(request.path.endswith("insertAll") for request in sink.requests) <= 12
    assert commits == ["Commit"] * 6
    (line,) = logs("Row parked in backup collection")
    assert (line["severity"], line["event_id"], line["backup_collection"]) == ("ERROR", "e1", "backups")


def test_a_failed_backup_is_logged_and_the_row_is_still_queued(start, firestore, sink, queue, logs):
    firestore.refuses = lambda method, request: True
    always(sink, INVALID)
    services = start(PARK_PERMANENT_FAILURES="on")

    write(services)
    assert services.queued_rows().handle(queue.bodies[0], 0)

    assert [(line["event_id"], line["backup_collection"]) for line in logs("Failed to back up row")] == [
        ("e1", "backups")
    ] * 2
    assert queue.tasks[1] == queue.tasks[0]
    assert not logs("Row dropped") + logs("Row parked in backup collection")


@pytest.mark.parametrize(("age", "wait"), [(0, 60), (200, 200), (90_000, 480)])
def test_a_row_without_a_backup_is_queued_anew_after_a_wait_that_grows(
    age, wait, start, firestore, sink, queue
):
    firestore.refuses = lambda method, request: method == "Commit"
    always(sink, DOWN)
    services, now = start(), datetime.now(UTC)
    written = events.write("posts/a", None, {"n": 1}, time=now - timedelta(seconds=age))
    services.export_trigger("default").handle(written.event)

    assert services.queued_rows().handle(queue.bodies[0], 0)

    due, taken = (
        datetime.fromisoformat(queue.requests[1].json()["task"]["scheduleTime"]),
        datetime.now(UTC) - now,
    )
    assert timedelta(seconds=wait) <= due - now <= timedelta(seconds=wait) + 2 * taken


@pytest.mark.parametrize("seed", range(5))
def test_a_row_leaves_the_queue_only_for_the_backup_whatever_is_refused(
    seed, start, db, firestore, sink, queue, logs
):
    random, refused = Random(seed), {"Commit"}
    firestore.refuses = lambda method, request: method in refused
    always(sink, DOWN)
    services = start(MAX_ENQUEUE_ATTEMPTS="1")
    write(services)

    attempts = 0
    for body in queue.bodies:  # It grows meanwhile.
        for retry_count in range(50):
            if random.random() < 0.4:
                continue  # The attempt never reaches our code.
            attempts += 1
            refused = {"Commit"} if attempts <= 7 or random.random() < 0.6 else set()
            if random.random() < 0.3:
                queue.script.append(DOWN)
            if services.queued_rows().handle(body, retry_count):
                break

    assert db.document("backups/e1").get().exists
    assert (len(logs("Row parked in backup collection")), logs("Row dropped")) == (1, [])


def test_a_large_event_that_finds_no_room_in_time_is_queued_and_acknowledged(
    start, db, sink, queue, monkeypatch
):
    monkeypatch.setattr("firestore_relay.export.admission._ROOM", 1)
    settings, inside, release = start().settings, threading.Event(), threading.Event()
    services = Services(settings, BUDGET._replace(admission=3), features=tuple)
    accept = sink.behave
    sink.behave = lambda request: inside.set() or (release.wait(20) and accept(request))
    slow = threading.Thread(target=write, args=[services, None, {"text": "x" * 50_000}])
    slow.start()
    assert inside.wait(20)

    write(services, after={"text": "y" * 50_000}, event_id="e2")

    assert (len(sink.requests), [task["event_id"] for task in queue.tasks]) == (1, ["e2"])
    assert db.document("backups/e2").get().exists
    release.set()
    slow.join()
    assert services.queued_rows().handle(queue.bodies[0], 0)
    assert [row["event_id"] for row in sink.rows] == ["e1", "e2"]


def test_a_failed_enqueue_fails_the_event_although_the_row_is_backed_up(start, db, sink, queue):
    always(sink, DOWN)
    queue.script.append(None)

    with pytest.raises(RelayError):
        write(start(MAX_ENQUEUE_ATTEMPTS="1"))

    assert db.document("backups/e1").get().exists


@pytest.mark.parametrize(
    ("name", "parked"),
    [
        ("row too large", True),
        ("unknown column, older form", False),
        ("access denied", False),
        ("request too large", False),
    ],
)
def test_only_an_invalid_row_is_parked_at_once(name, parked, start, db, sink, queue, logs):
    always(sink, REPLIES[name])

    write(start(PARK_PERMANENT_FAILURES="yes"))

    assert db.document("backups/e1").get().exists
    assert (len(logs("Row parked in backup collection")), len(queue.bodies)) == (parked, not parked)


def test_a_task_whose_row_turns_out_invalid_is_parked_and_acknowledged(start, sink, queue, logs):
    services = start(PARK_PERMANENT_FAILURES="yes")
    sink.script.extend([DOWN, DOWN, INVALID])
    write(services)

    assert services.queued_rows().handle(queue.bodies[0], 0)
    assert len(logs("Row parked in backup collection")) == 1


def test_an_update_of_a_full_document_survives_an_outage_whole(start, db, sink, queue):
    before, after = ({"text": documents.incompressible(documents.FULL_DOCUMENT, seed)} for seed in (1, 2))
    services = start()
    sink.script.extend([DOWN] * 4)

    write(services, before, after)
    assert len(queue.bodies[0]) < 1000
    assert documents.all_paths(db, "backups") == [
        "backups/e1",
        "backups/e1/relay_parts/0",
        "backups/e1/relay_parts/1",
    ]
    assert [services.queued_rows().handle(queue.bodies[0], count) for count in (0, 1)] == [False, True]

    (row,) = sink.rows
    assert (json.loads(row["old_data"]), json.loads(row["data"])) == (before, after)


def test_a_backup_and_its_parts_are_one_commit(start, firestore, db, sink):
    calls = []
    firestore.refuses = lambda method, request: calls.append(method)
    always(sink, DOWN)

    write(start(), None, {"text": documents.incompressible(documents.FULL_DOCUMENT)})

    assert calls == ["Commit"]
    assert "backups/e1/relay_parts/0" in documents.all_paths(db, "backups")


def test_a_task_that_the_queue_refuses_as_too_large_points_at_the_backup_instead(start, sink, queue):
    services = start()
    sink.script.extend([DOWN, DOWN])
    queue.script.append(Response(413, b"<html>Too large</html>"))

    write(services)

    assert queue.tasks[0]["row"] is None
    assert services.queued_rows().handle(queue.bodies[0], 0)
    assert sink.rows[0]["data"] == '{"n":1}'


def test_an_oversized_task_is_retried_while_its_backup_cannot_be_read(start, firestore, sink, queue):
    services = start()
    sink.script.extend([DOWN, DOWN])
    write(services, None, {"text": "x" * documents.FULL_DOCUMENT})
    firestore.refuses = lambda method, request: True

    assert not services.queued_rows().handle(queue.bodies[0], 0)


def test_a_backup_says_whether_its_row_has_been_transformed(start, db, serve, sink):
    transform = serve(TransformFunction())
    services = start(TRANSFORM_FUNCTION=transform.url)
    always(sink, DOWN)
    transform.script.append(DOWN)

    write(services, event_id="e1")
    write(services, event_id="e2")

    found = [(s.get("untransformed"), s.get("json.data")) for s in db.collection("backups").stream()]
    assert found == [(True, '{"n":1}'), (False, '{"redacted":true}')]


def test_one_event_is_backed_up_once_for_each_export(start, db, sink):
    services = start(ADDITIONAL_EXPORTS="copy", COPY__COLLECTION_PATH="posts", COPY__TABLE_ID="copy")
    always(sink, DOWN)

    write(services)
    write(services, export="copy")

    assert documents.all_paths(db, "backups") == ["backups/e1", "backups/e1-copy"]


def test_a_task_of_an_export_that_was_removed_is_kept_in_the_backup(start, configure, db, sink, queue):
    always(sink, DOWN)
    write(
        start(ADDITIONAL_EXPORTS="copy", COPY__COLLECTION_PATH="posts", COPY__TABLE_ID="copy"), export="copy"
    )
    db.document("backups/e1-copy").delete()

    assert not configure(ADDITIONAL_EXPORTS="").queued_rows().handle(queue.bodies[0], 0)

    assert db.document("backups/e1-copy").get().get("destination").endswith("copy_raw_changelog")


def test_an_excluded_field_never_leaves_the_process(start, db, serve, sink, queue, logs):
    transform = serve(TransformFunction(lambda row: [row]))
    services = start(EXCLUDE_FIELDS="password, cards.number", TRANSFORM_FUNCTION=transform.url)
    always(sink, DOWN)
    fields = {"password": "s3cret", "cards": [{"number": "s3cret", "brand": "kept"}]}

    write(services, fields, fields | {"n": 1})

    sent = [
        transform.requests[0].body,
        sink.requests[0].body,
        queue.bodies[0],
        db.document("backups/e1").get().to_dict(),
    ]
    assert [("kept" in str(item), "s3cret" in str(item)) for item in sent] == [(True, False)] * 4
    assert "kept" not in str(logs())


def test_a_row_too_large_to_stream_is_parked_at_once(start, db, sink, queue, logs):
    before, after = ({"text": character * documents.FULL_DOCUMENT} for character in "\x01\x02")

    write(start(), before, after)

    assert (sink.requests, queue.requests, len(logs("Row parked in backup collection"))) == ([], [], 1)
    assert json.loads(start().backups().load("backups/e1").event_rows.rows[0]["data"]) == after


def test_a_queued_row_keeps_its_table_when_the_settings_change(start, db, sink, queue):
    sink.script.extend([DOWN, DOWN, REPLIES["table missing"], REPLIES["table missing"]])
    write(start(TABLE_ID="former"))
    renamed = start(TABLE_ID="posts")

    assert [renamed.queued_rows().handle(queue.bodies[0], count) for count in (0, 1)] == [False, True]

    assert all(request.path.endswith("/former_raw_changelog/insertAll") for request in sink.requests)
    assert db.document("backups/e1").get().get("destination").endswith("former_raw_changelog")


def test_with_bigquery_hanging_the_row_is_backed_up_and_queued_within_its_budget(start, db, sink, queue):
    released = threading.Event()
    sink.behave = lambda request: released.wait(120) and None
    began = time.monotonic()

    a_tenth = BUDGET._make(seconds / 10 for seconds in BUDGET)
    write(Services(start().settings, a_tenth, features=tuple))

    assert 2 <= time.monotonic() - began < 8
    released.set()
    assert (len(queue.bodies), db.document("backups/e1").get().exists) == (1, True)
