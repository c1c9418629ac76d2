"""Writes JSON log lines in the form that Cloud Logging reads: a severity, a constant message and fields."""

import logging
import sys
import traceback
from enum import StrEnum
from typing import TextIO

from pythonjsonlogger.orjson import OrjsonFormatter

from firestore_relay.core.errors import describe

log = logging.getLogger("firestore_relay")

_LEVELS = {
    "debug": logging.DEBUG,
    "info": logging.INFO,
    "warn": logging.WARNING,
    "error": logging.ERROR,
    "silent": logging.CRITICAL + 1,
}


class Alert(StrEnum):
    """Lists the ERROR messages that users' alerts match. Their wording is public."""

    ENQUEUE_FAILED = "Failed to enqueue row"
    BACKUP_FAILED = "Failed to back up row"
    ROW_PARKED = "Row parked in backup collection"
    ROW_DROPPED = "Row dropped"
    EVENT_EXPIRING = "Event about to expire"
    CLAIMS_TOO_LARGE = "Claims too large"
    AUTH_NOT_SET_UP = "Auth is not set up"
    PROVISIONING_FAILED = "Failed to provision"
    TABLE_DIFFERS = "Table differs from the params"
    TASK_UNREADABLE = "Unreadable task"
    FUNCTION_FAILED = "Function failed"
    REPAIR_NEEDS_APPROVAL = "Repair needs approval"
    JOB_FAILED = "Job failed"
    UPKEEP_PART_FAILED = "Part of upkeep failed"


def alert(message: Alert, **fields: object) -> None:
    """Logs one of the errors that users' alerts match."""
    log.error(message.value, extra=fields)


def log_failure(function: str, error: BaseException) -> None:
    """Logs an error that failed a request, with its traceback."""
    alert(Alert.FUNCTION_FAILED, function=function, error=describe(error), stack_trace=trace_of(error))


def trace_of(error: BaseException) -> str:
    """Formats a traceback for Error Reporting. It omits the error's message, which may quote a document."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    return f"Traceback (most recent call last):\n{frames}{type(error).__name__}"


def configure(level: str, stream: TextIO | None = None) -> None:
    """Sends the lines of this LOG_LEVEL and above to `stream`, or else to stdout."""
    handler = logging.StreamHandler(stream or sys.stdout)
    handler.setFormatter(OrjsonFormatter(["levelname", "message"], rename_fields={"levelname": "severity"}))
    log.handlers = [handler]
    log.propagate = False
    log.setLevel(_LEVELS[level])
