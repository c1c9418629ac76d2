"""Parses single param values. Each parser raises ValueError with the fix as its message."""

import re
from collections.abc import Callable
from datetime import timedelta
from typing import NamedTuple, TypeVar
from urllib.parse import urlsplit

from firestore_relay.settings.paths import (
    CollectionPattern,
    Wildcard,
    is_document_path,
    with_document_wildcard,
)
from firestore_relay.settings.selectors import Quoted

T = TypeVar("T")
FieldPath = tuple[str, ...]

EVENT_PREFIX = "firebase.extensions.firestore-bigquery-export.v1."
# The extension once used another extension's event types, and publishes under whichever are selected.
_FORMER_EVENT_PREFIX = "firebase.extensions.firestore-counter.v1."
_NEVER_SENT = "firebase.extensions.big-query-export.v1."
EVENTS = ("onStart", "onSuccess", "onError")

_KEY = re.compile(
    r"\s*(?:`(?P<quoted>(?:[^`\\]|\\.)+)`|(?P<bare>[^.`\s](?:[^.]*[^.\s])?))\s*(?:(?P<dot>\.)|\Z)"
)
_SWITCHES = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(
    ("false", "no", "off", "0"), False
)
_MULTI_REGIONS = {"nam5": "us-central1", "nam7": "us-central1", "eur3": "europe-west1"}
_INTERVAL_UNITS = ("YEAR", "MONTH", "DAY", "HOUR", "MINUTE", "SECOND")
_INTERVAL_SECONDS = (360 * 86400, 30 * 86400, 86400, 3600, 60, 1)
_DURATION_UNITS = ("seconds", "minutes", "hours", "days", "weeks")
_INTERVAL_SEPARATORS = ("-", " +", " +", ":", ":")


class Condition(NamedTuple):
    """Holds a test of the form field=value."""

    field: FieldPath
    value: str


def optional(parse: Callable[[str], T]) -> Callable[[str], T | None]:
    """Lets an empty value stand for None."""
    return lambda text: parse(text) if text else None


def or_none(parse: Callable[[str], T]) -> Callable[[str], T]:
    """Lets NONE and omit stand for empty, which is how an additional export opts out."""
    return lambda text: parse("" if text.lower() in ("none", "omit") else text)


def list_of(parse: Callable[[str], T]) -> Callable[[str], tuple[T, ...]]:
    """Returns a parser of comma-separated values, which drops repeats."""

    def member(item: str) -> T:
        try:
            return parse(item)
        except ValueError as fix:
            raise ValueError(f'at "{item[:200]}", {fix}') from None

    def members(text: str) -> tuple[T, ...]:
        items = map(str.strip, re.findall(r"(?:`(?:[^`\\]|\\.)*`|[^,])+", text))  # Backticks quote a comma.
        return tuple(dict.fromkeys(member(item) for item in items if item))

    return members


def switch(text: str) -> bool:
    """Reads true or false in any of the usual spellings."""
    if text.lower() not in _SWITCHES:
        raise ValueError("use true or false (or yes/no, on/off, 1/0)")
    return _SWITCHES[text.lower()]


def integer(low: int, high: int) -> Callable[[str], int]:
    """Returns a parser of whole numbers within these bounds."""

    def parse(text: str) -> int:
        if not re.fullmatch(r"[0-9]{1,9}", text) or not low <= int(text) <= high:
            raise ValueError(f"use a whole number from {low} to {high}")
        return int(text)

    return parse


def keyword(*choices: str) -> Callable[[str], str]:
    """Returns a parser that takes one of these words, in any letter case."""

    def parse(text: str) -> str:
        for choice in choices:
            if choice.lower() == text.lower():
                return choice
        raise ValueError(f"use one of {', '.join(choices)}")

    return parse


def matching(pattern: str, fix: str, *, lower: bool = False) -> Callable[[str], str]:
    """Returns a parser of text that matches a regular expression."""

    def parse(text: str) -> str:
        text = text.lower() if lower else text
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(fix)
        return text

    return parse


project_id = matching(r"([a-z0-9.-]+:)?[a-z][a-z0-9-]*", "use a Google Cloud project id", lower=True)
database_id = matching(r"\(default\)|[a-z][a-z0-9-]*", "use (default) or a database id", lower=True)
bigquery_id = matching(r"\w{1,900}", "use only letters, digits and _")
column = matching(r"[A-Za-z_]\w{0,299}", "use a column name: letters, digits and _, with no digit first")
location = matching(r"[a-z]+(-[a-z0-9]+)*", "use a BigQuery location such as us or europe-west2", lower=True)
kms_key = matching(
    r"projects/[\w.:-]+/locations/[\w-]+/keyRings/[\w-]+/cryptoKeys/[\w-]+",
    "use projects/PROJECT/locations/LOCATION/keyRings/RING/cryptoKeys/KEY",
)
channel = matching(
    r"((projects/[\w.:-]+/)?locations/[\w-]+/channels/)?[\w-]+",
    "use projects/PROJECT/locations/LOCATION/channels/CHANNEL",
)
# export_NAME_to_bigquery names a Cloud Run service, which holds 49 characters.
export_name = matching(
    r"(?!default$|(ext|firebase|kit|x_google)(_|$))(?=.{1,30}$)[a-z][a-z0-9]*(_[a-z0-9]+)*",
    "use names of up to 30 letters, digits and single _, other than default, ext, firebase and kit",
    lower=True,
)
service_account = matching(
    r"[a-z0-9][a-z0-9-]*(@([a-z0-9.-]+\.gserviceaccount\.com)?)?",
    "use NAME@PROJECT.iam.gserviceaccount.com, or just NAME",
    lower=True,
)
vpc_connector = matching(
    r"(projects/[\w.:-]+/locations/[\w-]+/connectors/)?[a-z][a-z0-9-]*",
    "use the connector's name, or projects/PROJECT/locations/REGION/connectors/NAME",
)
_region = matching(
    r"[a-z]+-[a-z]+[0-9]+", "use a region such as europe-west1, or nam5, nam7 or eur3", lower=True
)


def region(text: str) -> str:
    """Returns the functions' region for a database's location."""
    return _MULTI_REGIONS.get(text.lower()) or _region(text)


def documents_root(project: str, database: str) -> str:
    """Returns the prefix of the full names of a database's documents."""
    return f"projects/{project}/databases/{database}/documents"


def source(text: str) -> str:
    """Reads a database, written as PROJECT/DATABASE or as its documents' prefix, and returns that prefix."""
    found = re.fullmatch(
        r"projects/([^/]+)/databases/([^/]+)(?:/documents)?|([^/]+)/([^/]+)", text.strip("/")
    )
    if not found:
        raise ValueError("use PROJECT/DATABASE, such as my-shop/(default)")
    # The ids are not checked, since the extension's import script writes whatever it was given.
    return documents_root(*filter(None, found.groups()))


def memory(text: str) -> int:
    """Reads an amount of memory, and returns it in MiB. One vCPU goes with up to 4 GiB."""
    match = re.fullmatch(r"([0-9]{1,4}) ?(?:(m|g)i?b?)?", text.lower())
    mebibytes = int(match[1]) * (1024 if match[2] == "g" else 1) if match else 0
    if mebibytes not in (256, 512, 1024, 2048, 4096):
        raise ValueError("use 256, 512, 1024, 2048 or 4096 (MiB), or the like of 2GiB")
    return mebibytes


def size(text: str) -> int:
    """Reads a size such as 500GB, and returns it in bytes."""
    match = re.fullmatch(r"([0-9]{1,18}) ?(?:([kmgtp])(i?)b?|b)?", text.lower())
    if not (match and int(match[1])):
        raise ValueError("use a number of bytes, or the like of 500GB or 2TiB")
    power = "kmgtp".index(match[2]) + 1 if match[2] else 0
    return min(int(int(match[1]) * (1024 if match[3] else 1000) ** power), 2**63 - 1)


def url(text: str) -> str:
    """Checks the URL of an HTTP service."""
    try:
        parts = urlsplit(text)
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        sound = False
    if not sound or re.search(r"\s", text):
        raise ValueError("use a URL that starts with https://, and whose port, if any, is from 1 to 65535")
    return text


def duration(text: str) -> timedelta:
    """Reads a duration such as 90s or 7 days."""
    match = re.fullmatch(r"([0-9]{1,6}) ?([a-z]+)", text.lower())
    unit = match and next((unit for unit in _DURATION_UNITS if unit.startswith(match[2])), None)
    if not (match and unit and int(match[1])):
        raise ValueError("use a duration such as 90s, 30m, 12h or 7d")
    return timedelta(**{unit: int(match[1])})


def field_path(text: str) -> FieldPath:
    """Reads keys with dots between them. Backticks quote a key, and inside them a backslash escapes."""
    keys: list[str] = []
    position = 0
    while match := _KEY.match(text, position):
        keys.append(Quoted(re.sub(r"\\(.)", r"\1", match["quoted"])) if match["quoted"] else match["bare"])
        if not match["dot"]:
            return tuple(keys)
        position = match.end()
    raise ValueError(
        "use a field name, or a dotted path such as address.city, with `a.b` for a key with a dot"
    )


def condition(text: str) -> Condition:
    """Reads field=value."""
    field, _, value = (part.strip() for part in text.partition("="))
    if not field or not value or value.startswith("=") or field[-1] in "!<>":
        raise ValueError("use field=value, such as status=approved")
    if value[0] in "'\"":
        raise ValueError("leave the quotes off the value, as in status=approved")
    return Condition(field_path(field), value)


def literal_collection(text: str) -> CollectionPattern:
    """Reads the path of one collection."""
    pattern = CollectionPattern.parse(text)
    if pattern.wildcards:
        raise ValueError("name one collection, without wildcards")
    return pattern


def permission_collection(text: str) -> CollectionPattern:
    """Reads the path of the permission documents, which may end in a wildcard for their ids."""
    pattern = with_document_wildcard(text)
    if pattern.any_depth or any(isinstance(pattern.segments[end], Wildcard) for end in (0, -1)):
        raise ValueError(
            "start and end with a collection's name (a wildcard for the id may follow) and use no **, as in "
            "orgs/{orgId}/members/{uid}"
        )
    return pattern


def document_path(text: str) -> str:
    """Reads the path of one document."""
    if not is_document_path(text.strip("/")) or "{" in text:
        raise ValueError("name one document, such as config/claims")
    return text.strip("/")


def event_types(text: str) -> tuple[str, ...]:
    """Returns the full event types to publish, without those that the extension offers but never sends."""
    if not text:
        return tuple(EVENT_PREFIX + name for name in EVENTS)
    return tuple(filter(None, list_of(_event_type)(text)))


def _event_type(text: str) -> str | None:
    start, _, name = text.lower().rpartition(".")
    if name == "oncompletion" or text.lower().startswith(_NEVER_SENT):
        return None
    prefix = _FORMER_EVENT_PREFIX if f"{start}." == _FORMER_EVENT_PREFIX else EVENT_PREFIX
    return prefix + keyword(*EVENTS)(name)


def interval(text: str) -> str:
    """Reads a GoogleSQL INTERVAL literal, and rebuilds it from checked parts so that it is safe in DDL."""
    units = "|".join(_INTERVAL_UNITS)
    literal = " ".join(text.upper().split())
    if single := re.fullmatch(rf"INTERVAL (['\"]?)([0-9]{{1,9}})\1 ({units})", literal):
        return f"INTERVAL {int(single[2])} {single[3]}"
    if span := re.fullmatch(rf"INTERVAL (['\"])([0-9: -]+)\1 ({units}) TO ({units})", literal):
        first, last = _INTERVAL_UNITS.index(span[3]), _INTERVAL_UNITS.index(span[4])
        if first < last and re.fullmatch(
            "[0-9]{1,9}".join(["", *_INTERVAL_SEPARATORS[first:last], ""]), span[2]
        ):
            return f'INTERVAL "{span[2]}" {span[3]} TO {span[4]}'
    raise ValueError('use an INTERVAL literal, such as INTERVAL 4 HOUR or INTERVAL "8:0:0" HOUR TO SECOND')


def interval_length(literal: str) -> timedelta:
    """Returns the length of a literal that `interval` gave, with BigQuery's month of 30 days."""
    first = next(index for index, unit in enumerate(_INTERVAL_UNITS) if unit in literal)
    parts = zip(re.findall("[0-9]+", literal), _INTERVAL_SECONDS[first:], strict=False)
    return timedelta(seconds=min(sum(int(count) * seconds for count, seconds in parts), 10**12))
