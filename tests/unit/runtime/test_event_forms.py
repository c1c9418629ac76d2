"""The forms in which an event can reach a trigger."""

import base64
import json
import runpy

import pytest
from cloudevents.conversion import to_structured

from tests.support import events, hosting

DELIVERY = events.write("posts/p", None, {"n": 1})


@pytest.fixture
def post(configure, sink):
    configure(COLLECTION_PATH="posts", FUNCTION_SIGNATURE_TYPE="cloudevent")  # As a deploy sets it.
    return hosting.in_process("export_to_bigquery")


def test_binary_structured_and_direct_events_give_the_same_row(post, sink, monkeypatch):
    assert post(*DELIVERY) == 200
    assert post(*to_structured(DELIVERY.event)) == 200
    monkeypatch.setattr("firestore_relay.runtime.memory.tune_allocation", lambda: None)
    monkeypatch.setenv("FUNCTION_TARGET", "export_to_bigquery")
    monkeypatch.setenv("THREADS", "80")
    runpy.run_path(str(hosting.SOURCE / "main.py"))["export_to_bigquery"](DELIVERY.event)

    assert sink.rows == sink.rows[:1] * 3
    assert (sink.rows[0]["event_id"], sink.rows[0]["data"]) == (DELIVERY.id, '{"n":1}')


@pytest.mark.parametrize("missing", ["ce-id", "ce-source", "ce-specversion", "ce-type"])
@pytest.mark.parametrize(
    "body", [DELIVERY.body, b"", b"{}", b"\xff"], ids=["event", "empty", "JSON", "no text"]
)
def test_a_request_that_is_no_event_is_refused(missing, body, post, sink):
    assert post({name: value for name, value in DELIVERY.headers.items() if name != missing}, body) == 400
    assert not sink.requests


def pushed(delivery, **message):
    """Builds the plain Pub/Sub push that Eventarc falls back to."""
    attributes = {name: value for name, value in delivery.headers.items() if name.startswith("ce-")}
    message = {"attributes": attributes, "data": base64.b64encode(delivery.body).decode()} | message
    return {"content-type": "application/json"}, json.dumps({"message": message, "subscription": "s"})


def test_the_event_of_an_id_that_ends_in_a_space_is_read_from_a_pubsub_push(post, sink):
    delivery = events.write("posts/p ", None, {"n": 1})

    assert post(*pushed(delivery)) == 200

    (row,) = sink.rows
    assert (row["event_id"], row["document_id"], row["data"]) == (delivery.id, "p ", '{"n":1}')


@pytest.mark.parametrize("fault", [{"attributes": {}}, {"attributes": None}, {"data": "%"}, {"data": 1}])
def test_a_push_that_holds_no_event_is_refused(fault, post, sink):
    assert post(*pushed(DELIVERY, **fault)) == 400
    assert not sink.requests


def test_an_event_without_a_payload_reaches_the_handler_in_every_form(configure, monkeypatch):
    seen, empty = [], DELIVERY._replace(body=b"")
    monkeypatch.setattr("firestore_relay.Functions.export_change", lambda _, event: seen.append(event))
    configure(COLLECTION_PATH="posts")
    post = hosting.in_process("export_to_bigquery")

    for request in (empty, to_structured(empty.event), pushed(empty, data=None)):
        assert post(*request) == 200

    assert [(event["document"], event.data) for event in seen] == [("posts/p", b"")] * 3
