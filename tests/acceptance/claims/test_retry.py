"""The retry around the real Admin SDK, which parses the error replies of a loopback stand-in."""

import threading
from random import Random

import pytest

from firestore_relay.adapters import endpoints
from firestore_relay.adapters.auth import Auth, UserNotFoundError
from firestore_relay.claims.retry import Retry, RetryPolicy
from firestore_relay.core.errors import ServiceError, ThrottledError
from firestore_relay.emulator.loopback import Response
from tests.support.claims_auth import REPLIES, VARIABLE, AuthStandIn

QUOTA = REPLIES["quota, bare"]


def reply(status, message):
    return Response.of(status, {"error": {"code": status, "message": message}})


def connect(project="demo-pirate-quota", **options):
    # Both words in this project's name would make an error retryable, were they in Auth's reply.
    return Auth(endpoints.locate(endpoints.AUTH, project, allow_real=False), project, **options)


@pytest.fixture
def server(serve):
    return serve(AuthStandIn(), VARIABLE)


@pytest.fixture
def waits():
    """Records each wait of the retry, in milliseconds."""
    return []


@pytest.fixture
def write(server, waits):
    auth = connect()

    def run(*replies, uid="ann", draw=lambda: 0.5, **policy):
        server.script.extend(replies)
        retry = Retry(
            lambda: RetryPolicy(**policy), lambda seconds: waits.append(round(seconds * 1000)), draw
        )
        retry(lambda: auth.set_claims(uid, {"appType": "erp"}))

    return run


def test_the_first_try_succeeds(write, server, waits, logs):
    write()
    assert [request.json() for request in server.requests] == [
        {"localId": "ann", "customAttributes": '{"appType":"erp"}'}
    ]
    assert waits == logs() == []


RETRYABLE = {
    **{
        name: REPLIES[name]
        for name in ("quota, bare", "quota, with detail", "resource exhausted", "internal error")
    },
    "resource_exhausted in the message": reply(400, "Resource_Exhausted"),
    "quota in the message": reply(403, "BLOCKED : Over Quota for this project"),
    "rate in the message": reply(400, "SLOW_DOWN : Rate limit reached"),
}


@pytest.mark.parametrize("error", RETRYABLE.values(), ids=RETRYABLE)
def test_a_retryable_error_is_retried(write, server, waits, error):
    write(error, error)
    assert len(server.requests) == 3
    assert waits == [75, 150]


@pytest.mark.parametrize("name", ["quota, bare", "internal error"])
def test_it_gives_up_after_five_requests_since_the_sdk_adds_no_retries(write, server, waits, name):
    with pytest.raises(ThrottledError, match=r"QUOTA_EXCEEDED|INTERNAL_ERROR"):
        write(*[REPLIES[name]] * 30)
    assert (len(server.requests), len(waits)) == (5, 4)


@pytest.mark.parametrize("uid", ["ann", "pirate-7", "quota"])
def test_user_not_found_stops_at_once(write, server, waits, uid):
    with pytest.raises(UserNotFoundError):
        write(REPLIES["no such user"], uid=uid)
    # A lookup finds nobody with HTTP 200, and the SDK's message then quotes the uid.
    server.script.append(Response.of(200, {}))
    with pytest.raises(UserNotFoundError):
        Retry(sleep=waits.append)(lambda: connect().account(uid))
    assert (len(server.requests), waits) == (2, [])


@pytest.mark.parametrize(
    "error",
    [
        REPLIES["no permission"],
        reply(400, "INVALID_CLAIMS"),
        reply(400, "FAILED : Could not generate an id"),
        reply(403, "The API has not been used in project demo-pirate-quota before"),
        reply(503, "UNAVAILABLE"),
        Response(502, b"<p>"),
        None,
    ],
    ids=[
        "no permission",
        "invalid",
        "rate in a word",
        "quota in the project",
        "unavailable",
        "not JSON",
        "hang-up",
    ],
)
def test_an_ordinary_error_stops_at_once(write, server, waits, error):
    with pytest.raises(ServiceError) as raised:
        write(error)
    assert type(raised.value) is ServiceError
    assert (len(server.requests), waits) == (1, [])


@pytest.mark.parametrize(
    ("error", "fix"),
    [
        (reply(403, "The identitytoolkit.googleapis.com API requires a quota project"), "set-quota-project"),
        (
            reply(403, "See https://x.test. We recommend the billing/quota_project setting"),
            "set-quota-project",
        ),
        (reply(400, "CONFIGURATION_NOT_FOUND"), "Get started"),
        (REPLIES["no permission"], "roles/firebaseauth.admin"),
    ],
)
def test_an_error_that_cannot_pass_is_not_retried_and_names_its_fix(write, server, waits, error, fix):
    with pytest.raises(ServiceError, match=fix):
        write(error)
    assert (len(server.requests), waits) == (1, [])
    server.script.append(error)
    with pytest.raises(ServiceError, match=fix):
        connect().ping()


@pytest.mark.parametrize(
    ("drawn", "expected"),
    [
        (0, [50, 100, 200, 400, 800, 1600, 2500, 2500]),
        (0.001, [51, 101, 201, 401, 801, 1602, 2503, 2503]),
        (0.999999, [100, 200, 400, 800, 1600, 3200, 5000, 5000]),
    ],
)
def test_waits_follow_equal_jitter_up_to_five_seconds(write, waits, drawn, expected):
    write(*[QUOTA] * 8, draw=lambda: drawn, max_retries=9)
    assert waits == expected


def test_each_wait_is_drawn_anew_between_half_and_all_of_its_ceiling(write, waits):
    write(*[QUOTA] * 9, draw=Random(1).random, max_retries=10, base_delay_ms=5000)
    assert len(set(waits)) == 9
    assert all(2500 <= wait <= 5000 for wait in waits)


@pytest.mark.parametrize(("attempts", "expected"), [(1, []), (3, [30, 60])])
def test_custom_attempts_and_base_delay(write, server, waits, attempts, expected):
    with pytest.raises(ThrottledError):
        write(*[QUOTA] * 5, max_retries=attempts, base_delay_ms=40)
    assert (len(server.requests), waits) == (attempts, expected)


def test_each_retry_logs_its_line(write, logs):
    with pytest.raises(ThrottledError):
        write(*[QUOTA] * 3, max_retries=3)
    assert logs() == [
        {
            "severity": "INFO",
            "message": "Retry mit Exponential Backoff",
            "attempt": attempt,
            "maxRetries": 3,
            "delayMs": delay,
            "error": "Error while calling Auth service (QUOTA_EXCEEDED).",
        }
        for attempt, delay in [(1, 75), (2, 150)]
    ]


def test_a_hanging_call_ends_at_our_timeout(serve):
    finished = threading.Event()

    def hang(request):
        finished.wait(30)
        return Response.of(200, {"users": [{"localId": "ann"}]})

    serve(hang, VARIABLE)
    with pytest.raises(ServiceError, match="DEADLINE_EXCEEDED"):
        connect(timeout=0.2).account("ann")
    finished.set()
