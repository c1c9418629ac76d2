"""Answers quick requests on the event loop. FastAPI would hand each to a thread pool three times."""

# mypy: disable-error-code="import-not-found"
from collections.abc import Callable
from typing import Any

from fastapi import routing
from fastapi.dependencies import utils
from local_bigquery import app
from local_bigquery.api import jobs, tables
from starlette.concurrency import run_in_threadpool
from starlette.middleware.base import BaseHTTPMiddleware

# These wait for a job, or for a lock that a job may hold.
_WAITING = {jobs.insert_job, jobs.cancel_job, jobs.run_query, jobs.get_query_results, tables.insert_all}


def install() -> None:
    """Replaces FastAPI's call of its thread pool."""
    routing.run_in_threadpool = utils.run_in_threadpool = _run
    # This slow middleware reads the caller from a token, which our clients never send to an emulator.
    app.user_middleware = [each for each in app.user_middleware if each.cls is not BaseHTTPMiddleware]


async def _run(call: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
    if options.get("function") in _WAITING:
        return await run_in_threadpool(call, *arguments, **options)
    return call(*arguments, **options)
