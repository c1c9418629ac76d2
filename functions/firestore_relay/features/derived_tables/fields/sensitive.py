"""Guesses whether a field holds a secret or personal data, from its name and from its values."""

import re
from typing import Literal

Concern = Literal["secret", "personal"]

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
# These match a name's words in lower case, with a space before each. The last word says what a field is, so
# passwordHash is a secret and passwordChangedAt is not.
_NAMES: dict[Concern, re.Pattern[str]] = {
    "secret": re.compile(
        r".* (pass ?(word|code|phrase)|passwd|pwd|secret|token|credential|otp|pin|cvv|cvc|salt|cookie|jwt"
        r"|(api|private|access|secret|signing|encryption|license) ?key|(recovery|backup|verification) code)s?"
        r"( hash| value| encrypted)?"
    ),
    "personal": re.compile(
        r".* (e ?mail|phone|mobile|telephone|address|street|zip|postal|post ?code|iban|ssn|passport|dob|ip"
        r"|birth ?(day|date)?|tax id|national id|social security|card number|account number|gender|salary"
        r"|(first|last|full|given|family|middle|display|user|sur|customer|contact) ?name|latitude|longitude"
        r"|lat|lng|(photo|avatar) url)(s|es)?( number| address| code| line)?( \d+)?"
    ),
}
_VALUES: dict[Concern, re.Pattern[str]] = {
    "secret": re.compile(
        r"eyJ[\w-]+\.[\w-]+\.[\w-]+|(sk|rk)_(live|test)_\w+|gh[pousr]_\w{20,}|AIza[\w-]{35}|ya29\.[\w.-]+"
        r"|AKIA[A-Z0-9]{16}|\$(2[aby]|argon2\w+)\$.+|-----BEGIN [A-Z ]*PRIVATE KEY.*",
        re.DOTALL,
    ),
    "personal": re.compile(
        r"[^@\s]+@[^@\s.]+\.[^@\s]+|\+\d[\d ()-]{7,18}|[A-Z]{2}\d\d( ?[A-Z0-9]{4}){3,7}( ?[A-Z0-9]{1,3})?"
        r"|\d{3}-\d\d-\d{4}"
    ),
}
_LONGEST_VALUE = 4096


def concern_of_name(key: str) -> Concern | None:
    """Returns what a field with this key is likely to hold."""
    words = "".join(f" {word.lower()}" for word in _WORD.findall(key))
    return next((concern for concern, pattern in _NAMES.items() if pattern.fullmatch(words)), None)


def concern_of_value(text: str) -> Concern | None:
    """Returns what a string looks like, such as a token or an email address."""
    start = text[:_LONGEST_VALUE]
    return next((concern for concern, pattern in _VALUES.items() if pattern.fullmatch(start)), None)
