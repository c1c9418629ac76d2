"""Computes the value of the partition column."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any

import orjson

from firestore_relay.changelog.forms import Json
from firestore_relay.settings.model import Partitioning

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# BigQuery refuses to stream a row whose partition lies outside this span around today.
_OLDEST, _NEWEST = timedelta(days=-3650), timedelta(days=366)


def format_timestamp(time: datetime) -> str:
    """Formats a time in UTC as the changelog's rows spell it."""
    text = orjson.dumps(time, _plain, orjson.OPT_UTC_Z).decode()[1:-1]  # `isoformat` takes thrice as long.
    return text if time.microsecond else f"{text[:19]}.000000{text[19:]}"


def _plain(time: datetime) -> datetime:
    """Converts a subclass, such as the times of the Firestore SDK, which orjson refuses."""
    return datetime.combine(time.date(), time.timetz())


def parse_instant(value: Any) -> datetime | None:
    """Reads a `{_seconds, _nanoseconds}` map or an ISO 8601 string as a time in UTC, or returns None."""
    try:
        if isinstance(value, str) and re.match(r"\s*[0-9]{4}-?[0-9]{2}-?[0-9]{2}([Tt ]|$)", value):
            time = datetime.fromisoformat(value.strip().upper())
            return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
        if isinstance(value, dict):
            seconds, nanoseconds = value.get("_seconds"), value.get("_nanoseconds")
            if type(seconds) is int and type(nanoseconds) is int and 0 <= nanoseconds < 10**9:
                return _EPOCH + timedelta(seconds=seconds, microseconds=nanoseconds // 1000)
    except (ValueError, OverflowError):
        return None
    return None


def is_in_range(time: datetime, now: datetime) -> bool:
    """Says whether BigQuery would stream a row with this partition value."""
    return _OLDEST <= time - now <= _NEWEST


def partition_value(partitioning: Partitioning, data: Json, now: datetime) -> str | None:
    """Returns the column's value, or None if the field is missing, unreadable or too far from `now`."""
    value: Any = data
    for key in partitioning.source or ():
        value = value.get(key) if isinstance(value, dict) else None
    time = parse_instant(value)
    if time is None or not is_in_range(time, now):
        return None
    if partitioning.column_type == "DATE":
        return time.date().isoformat()
    if partitioning.column_type == "DATETIME":
        return time.replace(tzinfo=None).isoformat(sep=" ", timespec="microseconds")
    return format_timestamp(time)
