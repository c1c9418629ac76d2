"""Recognises the words by which apps say that someone is out, or not in yet."""

import functools
import re
from collections.abc import Iterator, Mapping
from typing import Any

# A form, a spreadsheet or an import makes these of false and null.
_NO = frozenset(["", "0", "false", "no", "off", "null", "none", "undefined"])
_DENIALS = frozenset(
    """applied archived banned blocked canceled cancelled deactivated declined deleted denied disabled expired
    former inactive invited kicked left locked pending rejected removed requested revoked suspended terminated
    unapproved waiting""".split()  # noqa: SIM905
)
# A member in good standing may have these stages behind them, as in invitedAt.
_EARLIER_STAGES = frozenset(["applied", "invited", "requested"])
_FLAGS = _DENIALS - _EARLIER_STAGES
_SWITCHES = frozenset(["accepted", "active", "allowed", "approved", "enabled"])
_STATES = frozenset(["access", "accountstatus", "membershipstatus", "role", "roles", "state", "status"])


def is_denial(text: str) -> bool:
    """Says whether the text is a word such as "removed" or "pending", which is never a role."""
    return text.strip().lower() in _DENIALS


def means_no(text: str) -> bool:
    """Says whether the text is a denial, or a spelling of false or null."""
    return text.strip().lower() in _NO or is_denial(text)


def denying_fields(data: Mapping[str, Any]) -> Iterator[str]:
    """Finds the fields that plainly deny, as `active: false`, `status: "removed"` and `deletedAt` do."""
    for name, value in data.items():
        word = _word(name)
        if word in _STATES:
            values = value if isinstance(value, list) else [value]
            denies = any(isinstance(each, str) and is_denial(each) for each in values)
        elif word in _SWITCHES:
            denies = value is not None and means_no(str(value))
        else:
            is_flag = word.removesuffix("at") in _FLAGS
            denies = is_flag and bool(value) and str(value).strip().lower() not in _NO
        if denies:
            yield name


@functools.lru_cache(maxsize=1024)  # The documents of a collection share their fields' names.
def _word(name: str) -> str:
    return re.sub(r"\Ais|[ _-]", "", name.lower())
