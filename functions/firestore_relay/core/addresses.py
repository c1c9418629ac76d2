"""Spells email addresses in one way, for invitations and for erasure."""

import re

_ADDRESS = re.compile(r"[^@\s<>,;]{1,64}@[^@\s<>,;]{1,190}")


def plain_address(text: str) -> str | None:
    """Returns the address trimmed and in lower case, or None if the text is not one address."""
    # Lowering a look-alike, such as the Kelvin sign, would turn one mailbox into another.
    address = "".join(c.lower() if c.lower().upper() == c else c for c in text.strip())
    return address if _ADDRESS.fullmatch(address) else None
