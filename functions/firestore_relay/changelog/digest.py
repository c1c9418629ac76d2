"""Computes a digest of JSON that depends on its content alone, not on key order or a number's spelling."""

import hashlib
import json
import re
from decimal import Decimal

import orjson

KEY_LENGTH = 24
_MAX_EXPONENT = 308
_LARGE_DOUBLE = re.compile(r"e\+?[0-9]{2,3}[,}\]]")


def content_digest(text: str | None) -> bytes:
    """Returns the digest of a JSON text. Any other text gives an empty digest, which matches no document."""
    try:
        content = json.loads(text or "", parse_int=_number, parse_float=_number)
        return hashlib.sha256(orjson.dumps(content, option=orjson.OPT_SORT_KEYS)).digest()
    except (ValueError, TypeError, ArithmeticError, RecursionError):
        return b""


def own_digest(text: str) -> bytes:
    """Returns `content_digest` for a text that our encoder wrote, nearly always without parsing it.

    The digest is then the text's plain SHA-256, which BigQuery can compute too.
    """
    return content_digest(text) if _LARGE_DOUBLE.search(text) else hashlib.sha256(text.encode()).digest()


def _number(spelling: str) -> orjson.Fragment | float:
    number = Decimal(spelling)  # It keeps every digit of an int64.
    if number.adjusted() <= _MAX_EXPONENT and number == int(number):
        return orjson.Fragment(str(int(number)))
    return float(number)


def key_of(path: str) -> str:
    """Returns the digest that stands for a path. `key_sql` computes the same in BigQuery."""
    return hashlib.sha256(path.encode()).hexdigest()[:KEY_LENGTH]
