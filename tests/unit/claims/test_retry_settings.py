import pytest

from firestore_relay.claims.retry import CACHE_SECONDS, RetryPolicy, RetrySettings
from firestore_relay.core.errors import ServiceError
from tests.support.claims_world import World

PATH = "config/claims"


def tuned(settings):
    world = World()
    if settings is not None:
        world.firestore.put(PATH, settings)
    return world, RetrySettings(world.firestore, PATH, lambda: world.now)


@pytest.mark.parametrize(
    ("settings", "policy"),
    [
        (None, (5, 100)),
        ({"maxRetries": 1}, (1, 100)),
        ({"maxRetries": 10, "baseDelayMs": 5000}, (10, 5000)),
        ({"baseDelayMs": 250.0}, (5, 250)),
    ],
)
def test_good_values_apply_without_a_warning(settings, policy, logs):
    assert tuned(settings)[1].policy() == policy
    assert logs() == []


@pytest.mark.parametrize("bad", [0, -1, 5001, 2.5, "3", True, None, float("nan"), [3]])
@pytest.mark.parametrize(("key", "policy"), [("maxRetries", (5, 7)), ("baseDelayMs", (7, 100))])
def test_a_bad_value_gives_a_warning_and_its_default(key, policy, bad, logs):
    assert tuned({"maxRetries": 7, "baseDelayMs": 7, key: bad})[1].policy() == policy
    assert [(line["severity"], line["setting"]) for line in logs()] == [("WARNING", key)]


def test_eleven_attempts_are_too_many():
    assert tuned({"maxRetries": 11})[1].policy() == RetryPolicy()


def test_settings_are_cached_briefly():
    world, tuning = tuned({"maxRetries": 2})
    tuning.policy()
    world.firestore.put(PATH, {"maxRetries": 3})
    world.now = CACHE_SECONDS - 1
    assert tuning.policy().max_retries == 2
    world.now = CACHE_SECONDS
    assert tuning.policy().max_retries == 3


def test_a_failed_read_keeps_the_last_settings(logs):
    world, tuning = tuned({"maxRetries": 2})
    tuning.policy()
    world.now = CACHE_SECONDS
    world.fail_at("get", ServiceError("Firestore did not answer"))
    assert tuning.policy().max_retries == 2
    assert logs("Failed to read claims settings")
