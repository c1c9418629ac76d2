"""Defines how operations report progress and failures to their callers."""

from collections.abc import Callable
from typing import NamedTuple

Progress = Callable[[str], None]


class Failed(NamedTuple):
    """Names a document or backup that could not be dealt with, and gives the reason."""

    path: str
    reason: str


def ignore(news: object) -> None:
    """Does nothing, as the default of a callback."""
