"""Reads Auth's events for a created and a deleted account."""

from typing import Any, NamedTuple

import msgspec
from google.protobuf import empty_pb2
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from firestore_relay.changelog.events import Event


class AccountEvent(NamedTuple):
    """Names the account that an event is about."""

    uid: str
    verified_email: str | None
    tenant: str | None  # None for an account of the project itself.


class _User(msgspec.Struct, rename="camel"):
    uid: str = ""
    email: str | None = None
    email_verified: bool | None = None
    tenant_id: str | None = None


class _EventData(msgspec.Struct, rename="camel"):
    value: _User | None = None
    old_value: _User | None = None


def read_account_event(event: Event) -> AccountEvent | None:
    """Reads an event in JSON or as a protobuf, and returns None if it names no account."""
    try:
        user = _user_in(event.data)
    except (msgspec.DecodeError, DecodeError, UnicodeError, AttributeError, TypeError):
        return None
    if not (user and user.uid):
        return None
    email = user.email if user.email_verified else None
    return AccountEvent(user.uid, email, event.get("tenantid") or user.tenant_id or None)


def _user_in(data: Any) -> _User | None:
    if isinstance(data, dict):
        parsed = msgspec.convert(data, _EventData)
    elif data.startswith(b"{"):
        parsed = msgspec.json.decode(data, type=_EventData)
    else:
        # No package has classes for google.events.firebase.auth.v2, so these are its field numbers.
        sides = _fields(data)
        user = _fields(sides.get(1) or sides.get(2, b""))
        return _User(user.get(1, b"").decode(), user.get(2, b"").decode(), bool(user.get(3)))
    return parsed.value or parsed.old_value


def _fields(message: bytes) -> dict[int, Any]:
    unknown = UnknownFieldSet(empty_pb2.Empty.FromString(message))
    return {field.field_number: field.data for field in unknown}  # type: ignore[attr-defined]
