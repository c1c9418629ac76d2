"""Fills in the SQL files. Every name or text from a user passes through one of the quoting functions."""

import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from functools import cache
from importlib.resources import files

from firestore_relay.changelog.partition import format_timestamp

_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


class SqlFiles:
    """Fills in the templates in a package's folder sql/. Call it with a template's name and its parts."""

    def __init__(self, package: str | None) -> None:
        self._package = str(package)

    def __call__(self, template: str, **parts: str) -> str:
        return _template(self._package, template).format(**parts).strip()


render = SqlFiles(__package__)


def identifier(name: object) -> str:
    """Quotes the name of a table or column."""
    return _quote(str(name), "`")


def column_list(columns: Iterable[str], prefix: str = "") -> str:
    """Returns the quoted names with commas between them, each after the prefix."""
    return ", ".join(prefix + identifier(column) for column in columns)


def literal(text: str) -> str:
    """Returns a text as a string literal."""
    return _quote(text, "'")


def timestamp(time: datetime) -> str:
    """Returns a time as a TIMESTAMP literal."""
    return f"TIMESTAMP {literal(format_timestamp(time))}"


def labels_option(labels: Mapping[str, str]) -> str:
    """Returns the entry of OPTIONS that gives a new table or view these labels."""
    return f"labels = [{', '.join(f'({literal(key)}, {literal(value)})' for key, value in labels.items())}]"


@cache
def _template(package: str, name: str) -> str:
    return (files(package) / f"sql/{name}.sql").read_text("utf-8")


def _quote(text: str, mark: str) -> str:
    escaped = text.replace("\\", "\\\\").replace(mark, f"\\{mark}")
    return mark + _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", escaped) + mark
