"""Parses the times that people type."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from firestore_relay.core.errors import SettingsError
from firestore_relay.settings.values import duration

Moment = str | datetime | timedelta

_MINUTES_OR_MONTHS = re.compile(r"([0-9]{1,6})\s*M(?i:\s+ago)?")


def parse_time(flag: str, given: Moment, now: datetime) -> datetime:
    """Reads an ISO 8601 time with its zone, or a duration before `now`, and returns it in UTC."""
    if isinstance(given, str) and (months := _MINUTES_OR_MONTHS.fullmatch(given.strip())):
        raise SettingsError(
            f"{flag} {given} is ambiguous. Write {months[1]}m for minutes, or {int(months[1]) * 30}d for "
            "about so many months."
        )
    with suppress(ValueError, OverflowError):
        moment = _parse(given) if isinstance(given, str) else given
        if isinstance(moment, timedelta):
            return now - moment
        if moment.tzinfo:
            return moment.astimezone(UTC)
        text = moment.isoformat()
        raise SettingsError(
            f"{flag} {given} is ambiguous without a time zone. Write {text}Z or {text}+01:00."
        )
    raise SettingsError(
        f"{flag} {given} is no time. Write the like of 2026-12-28T09:00Z, or 2h for two hours ago."
    )


def _parse(text: str) -> datetime | timedelta:
    text = " ".join(text.upper().split())
    with suppress(ValueError):
        return duration(text.removesuffix(" AGO"))
    # BigQuery's console and `date` put a space before the zone.
    return datetime.fromisoformat(re.sub(r" ?(UTC|GMT|Z)$", "Z", re.sub(r" (?=[+-])", "", text)))
