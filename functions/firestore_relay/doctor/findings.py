"""Defines what a check reports."""

from enum import StrEnum
from typing import NamedTuple


class Status(StrEnum):
    """Says how a check ended."""

    OK = "ok"
    WARNING = "warning"
    PROBLEM = "problem"
    NOT_CHECKED = "not checked"


class Finding(NamedTuple):
    """Holds one line of the report, and what to do about it."""

    status: Status
    text: str
    fix: str | None = None


def ok(text: str) -> Finding:
    """Reports that all is well."""
    return Finding(Status.OK, text)


def warning(text: str, fix: str) -> Finding:
    """Reports something that works, but deserves a look."""
    return Finding(Status.WARNING, text, fix)


def problem(text: str, fix: str) -> Finding:
    """Reports something that does not work or is unsafe, which makes the command fail."""
    return Finding(Status.PROBLEM, text, fix)


def not_checked(reason: str) -> Finding:
    """Reports that the check could not reach a result."""
    return Finding(Status.NOT_CHECKED, reason)
