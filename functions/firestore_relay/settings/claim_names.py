"""Parses the names of the claims that we write."""

import re
from typing import NamedTuple

from firestore_relay.settings.values import list_of

# Auth refuses the first row. The second is what it puts into a token by itself.
_RESERVED = frozenset(
    """acr amr at_hash aud auth_time azp cnf c_hash exp firebase iat iss jti nbf nonce sub
    email email_verified name phone_number picture uid user_id""".split()  # noqa: SIM905
)


class ClaimNames(NamedTuple):
    """Holds what our claims are called in a token."""

    app_type: str = "appType"
    customers: str = "customerIds"
    admin_of: str = "adminCustomerIds"
    roles: str = "customerRoles"


def claim_name(text: str) -> str:
    """Parses the name of a claim."""
    if not re.fullmatch(r"[A-Za-z_][\w-]{0,99}", text, re.ASCII):
        raise ValueError("use a plain name of letters, digits, _ and -")
    if text in _RESERVED:
        raise ValueError(f"Auth reserves the claim {text}; choose another name")
    return text


def claim_names(text: str) -> ClaimNames:
    """Parses CLAIM_NAMES."""
    ours = {name.lower(): name for name in ClaimNames()}

    def renaming(item: str) -> tuple[str, str]:
        old, _, new = (part.strip() for part in item.partition("="))
        if old.lower() not in ours or not new:
            raise ValueError(f"write ours=yours, where ours is one of {', '.join(ClaimNames())}")
        return ours[old.lower()], claim_name(new)

    pairs = list_of(renaming)(text)
    names = ClaimNames(*(dict(pairs).get(name, name) for name in ClaimNames()))
    if len(dict(pairs)) < len(pairs) or len(set(names)) < len(names):
        raise ValueError("give each claim one name, and one of its own")
    return names
