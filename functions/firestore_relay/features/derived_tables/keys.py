"""Tells the keys of a map that are data, such as user ids and dates, from those that are names of fields."""

import math
import re
import string
from itertools import pairwise

_ID = re.compile(
    r"""
    .*[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}.*  # A UUID.
    | [^@\s]+@[^@\s]+                              # An email address.
    | [\w-]+\|[\w|.-]*\d[\w|.-]*                   # An identity provider's id, such as auth0|5f7c.
    | [a-z]+://.+                                  # A URL.
    | (?-i:[CDGTUW]0[0-9A-Z]{7,9})                 # A Slack id.
    | .*\d{7}.*                                    # A phone number, a time or a counter.
    | .*\d{4}-\d\d-\d\d.*                          # A date.
    """,
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
# A number, a month or a time, or a code such as CUST-017.
_NUMBERED = re.compile(r"-?\d[-\d_/:.+ TWQZ]*|[A-Z]{1,10}(-[A-Z]{1,10})?[-#]\d{2,}(-\d+)*")
_TOKEN = re.compile("[A-Za-z0-9]{12,}")
_PUSH_ID = re.compile("[A-Za-z0-9_-]{20,22}")  # Also a Nano ID. Their alphabets include the two separators.

# A token is random if it is likelier as a draw of 62 characters than as camelCase made of English words.
# These are the shares of each letter in such words, and of each class of character after each other class.
_PER_MILLE = "77 16 42 40 125 20 22 24 72 3 9 45 32 68 68 32 3 68 66 85 32 12 12 7 16 3"
_LETTERS = dict(zip(string.ascii_lowercase, (int(share) / 1000 for share in _PER_MILLE.split()), strict=True))
_NEXT_CLASS = {
    "vowel": {"vowel": 0.12, "consonant": 0.76, "upper": 0.11, "digit": 0.01},
    "consonant": {"vowel": 0.47, "consonant": 0.35, "upper": 0.165, "digit": 0.015},
    "upper": {"vowel": 0.5, "consonant": 0.3, "upper": 0.18, "digit": 0.02},
    "digit": {"vowel": 0.02, "consonant": 0.08, "upper": 0.35, "digit": 0.55},
}
_VOWELS = "aeiouy"
_VOWEL_SHARE = sum(map(_LETTERS.__getitem__, _VOWELS))
_CLASS_SHARES = {"vowel": _VOWEL_SHARE, "consonant": 1 - _VOWEL_SHARE, "upper": 1.0, "digit": 1.0}


def is_id(key: str) -> bool:
    """Returns whether a key names one person, thing or day, so that it must never name a column."""
    tokens = _TOKEN.findall(key)
    if _PUSH_ID.fullmatch(key) and not (key.islower() or key.isupper()):
        tokens.append(re.sub("[-_]", "", key))
    return bool(_ID.fullmatch(key)) or any(map(_is_random, tokens))


def is_numbered(key: str) -> bool:
    """Returns whether a key is a number or a code. One such key can be a field's name, and many are data."""
    return bool(_NUMBERED.fullmatch(key))


def _is_random(token: str) -> bool:
    as_words = sum(math.log(_chance(*pair)) for pair in pairwise(token))
    alphabet = 62
    if token.islower() or token.isupper():  # Hexadecimal, a cuid or a ULID, or else a word in one case.
        if not re.search(r"\d\D.*\d", token):
            return False
        alphabet = 16 if set(token) <= set(string.hexdigits) else 36
    return as_words < (len(token) - 1) * math.log(1 / alphabet) - 2


def _chance(before: str, character: str) -> float:
    kind = _class_of(character)
    return _NEXT_CLASS[_class_of(before)][kind] * _LETTERS.get(character.lower(), 0.1) / _CLASS_SHARES[kind]


def _class_of(character: str) -> str:
    if not character.islower():
        return "digit" if character.isdigit() else "upper"
    return "vowel" if character in _VOWELS else "consonant"
