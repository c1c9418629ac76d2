"""Retries throttled Auth calls with Equal Jitter."""

import math
import random
import threading
import time
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import tenacity

from firestore_relay.adapters.firestore.client import Firestore
from firestore_relay.changelog.forms import Json
from firestore_relay.changelog.values import document_data
from firestore_relay.core.errors import ServiceError, ThrottledError
from firestore_relay.core.logs import log

T = TypeVar("T")

MAX_DELAY_MS = 5000
CACHE_SECONDS = 30
# German on purpose: users' log filters match it.
RETRY_MESSAGE = "Retry mit Exponential Backoff"


class RetryPolicy(NamedTuple):
    """Says how often to try, and how long the first wait may be."""

    max_retries: int = 5  # Attempts in all.
    base_delay_ms: int = 100


class Retry:
    """Calls a function, and again while it raises ThrottledError."""

    def __init__(
        self,
        policy: Callable[[], RetryPolicy] = RetryPolicy,
        sleep: Callable[[float], None] = time.sleep,
        draw: Callable[[], float] = random.random,
    ) -> None:
        self._policy = policy
        self.sleep = sleep
        self._draw = draw

    def __call__(self, work: Callable[[], T]) -> T:
        policy = self._policy()

        def wait(state: tenacity.RetryCallState) -> float:
            ceiling: int = min(policy.base_delay_ms * 2 ** (state.attempt_number - 1), MAX_DELAY_MS)
            return math.ceil(ceiling / 2 + self._draw() * ceiling / 2) / 1000

        def announce(state: tenacity.RetryCallState) -> None:
            assert state.outcome
            fields = {
                "attempt": state.attempt_number,
                "maxRetries": policy.max_retries,
                "delayMs": round(state.upcoming_sleep * 1000),
                "error": str(state.outcome.exception()),
            }
            log.info(RETRY_MESSAGE, extra=fields)

        return tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(ThrottledError),
            stop=tenacity.stop_after_attempt(policy.max_retries),
            wait=wait,
            before_sleep=announce,
            sleep=self.sleep,
            reraise=True,
        )(work)


class RetrySettings:
    """Reads the retry policy from CLAIMS_SETTINGS_DOCUMENT, and caches it."""

    def __init__(self, firestore: Firestore, path: str, clock: Callable[[], float] = time.monotonic) -> None:
        self._firestore = firestore
        self._path = path
        self._clock = clock
        self._lock = threading.Lock()
        self._policy = RetryPolicy()
        self._stale_at = clock()

    def policy(self) -> RetryPolicy:
        """Returns the policy in force. While the document cannot be read, the last policy stays."""
        with self._lock:
            if self._clock() >= self._stale_at:
                self._refresh()
                self._stale_at = self._clock() + CACHE_SECONDS
            return self._policy

    def _refresh(self) -> None:
        try:
            document = self._firestore.get(self._path).document
        except ServiceError as error:
            log.warning("Failed to read claims settings", extra={"reason": str(error)})
            return
        data, default = {} if document is None else document_data(document), RetryPolicy()
        self._policy = RetryPolicy(
            _bounded(data, "maxRetries", 10, default.max_retries),
            _bounded(data, "baseDelayMs", MAX_DELAY_MS, default.base_delay_ms),
        )


def _bounded(data: Json, key: str, most: int, default: int) -> int:
    value = data.get(key, default)
    if type(value) is int and 1 <= value <= most:
        return value
    fields = {"setting": key, "fix": f"use a whole number from 1 to {most}", "default": default}
    log.warning("Ignored a bad claims setting", extra=fields)
    return default
