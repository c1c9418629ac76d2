from datetime import datetime

import pytest

from firestore_relay.emulator.loopback import Response
from tests.support import events, recorded
from tests.support.stand_ins import TransformFunction

EXCHANGES = recorded.load("messages.json")["transforms"]


@pytest.fixture
def transform(serve):
    return serve(TransformFunction())


@pytest.fixture
def services(configure, transform):
    return configure(COLLECTION_PATH="posts", TRANSFORM_FUNCTION=f"{transform.url}/rewrite?key=1")


def handle(services):
    services.export_trigger("default").handle(events.write("posts/a", None, {"card": "4242"}).event)


@pytest.mark.parametrize("exchange", EXCHANGES, ids=lambda exchange: exchange["name"])
def test_a_recorded_exchange(exchange, services, transform, sink):
    (asked,) = exchange["request"]["body"]["data"]
    written = events.write(
        "posts/p1",
        {"a": 1},
        {"a": 2} if "data" in asked["json"] else None,
        project="demo-parity",
        event_id=asked["insertId"],
        time=datetime.fromisoformat(asked["json"]["timestamp"]),
    )
    transform.script.append(Response.of(exchange["response"]["status"], exchange["response"]["body"]))

    services.export_trigger("default").handle(written.event)

    (request,) = transform.requests
    assert (request.method, request.path, request.headers["content-type"]) == (
        "POST",
        "/rewrite?key=1",
        "application/json",
    )
    assert request.json() == exchange["request"]["body"]
    assert [request.json()["rows"] for request in sink.requests] == [exchange["rowsSent"]]


def test_an_empty_list_filters_the_row_out(services, transform, sink, queue):
    transform.rewrite = lambda row: []

    handle(services)

    assert (len(transform.requests), sink.requests, queue.requests) == (1, [], [])


@pytest.mark.parametrize(
    "reply",
    [
        None,
        Response.of(500, {"data": []}),
        Response(302, headers={"Location": "/elsewhere"}),
        Response(200, b"OK"),
        Response.of(200, {"data": None}),
        Response.of(200, {"result": {}}),
        Response.of(200, {"data": [{"card": "4242"}]}),
    ],
    ids=["no reply", "500", "redirect", "text", "null", "empty result", "no json"],
)
def test_a_row_whose_transform_failed_is_queued_and_transformed_later(
    reply, services, transform, sink, queue
):
    transform.script.append(reply)

    handle(services)

    assert not sink.requests
    assert services.queued_rows().handle(queue.bodies[0], 0)
    assert [row["data"] for row in sink.rows] == ['{"redacted":true}']


def test_a_task_carries_the_untransformed_row(services, sink, queue):
    sink.script.extend([None, None])

    handle(services)

    assert queue.tasks[0]["row"]["data"] == '{"card":"4242"}'


def test_a_task_stays_out_of_bigquery_if_its_transform_has_been_removed(
    services, configure, transform, sink, queue
):
    transform.script.append(None)
    handle(services)

    configure(TRANSFORM_FUNCTION="").queued_rows().handle(queue.bodies[0], 0)

    assert not sink.requests
    assert queue.tasks[1] == queue.tasks[0]  # No backup holds it, so it is queued anew.
