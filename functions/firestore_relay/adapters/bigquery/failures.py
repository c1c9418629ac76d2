"""Turns the client's errors into ours."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from google.api_core import exceptions
from google.auth.exceptions import GoogleAuthError
from requests import RequestException

from firestore_relay.core.errors import ConflictError, MissingError, RejectedError, ServiceError

_TRANSIENT_REASONS = frozenset(
    {
        "backendError",
        "internalError",
        "jobBackendError",
        "jobInternalError",
        "jobRateLimitExceeded",
        "rateLimitExceeded",
        "tableUnavailable",
    }
)


class BytesCapError(ServiceError):
    """The query would be billed for more than the cap, so it did not run and cost nothing."""

    def __init__(self, detail: str) -> None:
        found = re.search(r"(\d+) or higher required", detail)
        self.needed = int(found[1]) if found else None
        fix = f"Raise it to at least {self.needed}" if self.needed else "Raise it"
        super().__init__(f"A query would read more than MAX_BYTES_BILLED allows. {fix}", detail)


class InvalidQueryError(ServiceError):
    """BigQuery will not run this SQL, however often it is sent."""


class AccessDeniedError(ServiceError):
    """This account lacks a permission that the request needs."""


class StreamingBufferError(ServiceError):
    """The statement would change rows that were streamed in the last half hour or so. It changed none."""


class TransientJobError(ServiceError):
    """The job is over and had no effect. The same job under a new id may well pass."""


@contextmanager
def classified() -> Iterator[None]:
    """Raises our error in place of the client's."""
    try:
        yield
    except exceptions.GoogleAPICallError as error:
        raise _ours(error) from None
    except (exceptions.RetryError, RequestException, GoogleAuthError, TimeoutError) as error:
        raise ServiceError(f"BigQuery did not answer ({type(error).__name__})", str(error)) from None


def job_failure(error: exceptions.GoogleAPICallError) -> ServiceError:
    """Classifies a job that ended badly. A failed request differs, since its job may be running."""
    reason, detail = _first(error)
    if reason in _TRANSIENT_REASONS or "due to concurrent update" in detail:
        return TransientJobError(f"A BigQuery job failed for a passing reason ({reason})", detail)
    return _ours(error)


def _ours(error: exceptions.GoogleAPICallError) -> ServiceError:
    reason, detail = _first(error)
    if reason == "bytesBilledLimitExceeded":
        return BytesCapError(detail)
    if "would affect rows in the streaming buffer" in detail:
        return StreamingBufferError("BigQuery cannot change rows that were streamed so recently", detail)
    kinds = {404: MissingError, 409: ConflictError, 412: ConflictError}
    reasons = {"invalid": RejectedError, "invalidQuery": InvalidQueryError, "accessDenied": AccessDeniedError}
    kind = reasons.get(reason or "") or kinds.get(error.code or 0, ServiceError)
    message = f"BigQuery answered HTTP {error.code}"
    if reason == "accessDenied":
        message += " (grant roles/bigquery.dataEditor and roles/bigquery.jobUser)"
    return kind(message, detail)


def _first(error: exceptions.GoogleAPICallError) -> tuple[str | None, str]:
    first = error.errors[0] if error.errors else {}
    return first.get("reason"), first.get("message") or error.message
