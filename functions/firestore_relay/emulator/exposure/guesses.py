"""Guesses which field values a condition wants. Security rules and the claims' conditions are both CEL.

A guess need not be right: the claims code judges what a document grants, and the emulator what rules allow.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, NamedTuple

from firestore_relay.settings.values import FieldPath

Fields = Mapping[FieldPath, Any]

USER, ADDRESS = "OWN_UID", "user@example.com"
# OTHER stands for the uid of another user, and for any id that is not the user's.
OTHER = "OTHER_ID"
# The user is a member or an admin of OWN_CUSTOMER, and has PLAIN_ROLE there in either case.
OWN_CUSTOMER, PLAIN_ROLE = "OWN_CUSTOMER", "viewer"
# NOW stands for the time of the write.
NOW = datetime(2100, 1, 1, tzinfo=UTC)

_STRING = r"""'[^'\n]*'|"[^"\n]*\""""
_STEP = rf"""\.get\(\s*({_STRING})[^)]*\)|\.(\w+)\b(?!\s*\()|\[\s*({_STRING}|uid|customerId)\s*\]"""
_FIELD = re.compile(rf"(?<![.\w])(?P<variable>data|customer)(?:{_STEP})+")
_LITERAL = re.compile(rf"{_STRING}|\b(?:\d+|true|false|null|uid|request\.time|is \w+)\b")
_MEANINGS: dict[str, Any] = {
    "true": True,
    "false": False,
    "null": None,
    "request.time": NOW,
    "is timestamp": NOW,
    "is bool": True,
    "is int": 1,
    "is number": 1,
    "is float": 1.5,
    "is list": [],
    "is map": {},
}


class AskedFields(NamedTuple):
    """Holds the fields that some rules read in a write."""

    named: Fields  # A field that the rules compare with no literal has a uid here.
    fixed: Fields  # These are the fields that the rules compare with a literal.


def values_named_in(
    condition: str, uid: str, variable: str = "data", customer: str = OTHER
) -> dict[FieldPath, list[Any]]:
    """Finds the variable's fields in the condition, each with the values that it is compared with."""
    values: dict[FieldPath, list[Any]] = defaultdict(list)
    for clause in re.split(r"&&|\|\||;", condition):
        literals = list(_literals(_FIELD.sub("", clause), uid))
        for found in (each for each in _FIELD.finditer(clause) if each["variable"] == variable):
            before, after = clause[: found.start()], clause[found.end() :]
            path = tuple(
                name or {"uid": uid, "customerId": customer}.get(index) or (key or index)[1:-1]
                for key, name, index in re.findall(_STEP, found[0])
            )
            if re.search(r"\bin\s+$", before) or re.match(r"\.(has[A-Z]|exists|all)", after):
                values[path] += [[literal] for literal in literals]
            else:
                values[path] += [] if after.startswith(".size") else literals
        if keys := re.search(r"keys\(\)\.hasAll\(([^)]*)\)", clause):
            for key in re.findall(_STRING, keys[1]):
                values.setdefault((key[1:-1],), [])
    return values


@lru_cache(256)
def fields_asked_for(rules: str, path: str, uid: str) -> Sequence[AskedFields]:
    """Guesses sets of fields that the rules demand of a write to the path, such as an owner or a time.

    The first set is empty. Then there is one for each block that could apply, and one for them all.
    """
    text = (
        _without_comments(rules).replace("request.resource.data", "data").replace("request.auth.uid", "uid")
    )
    sets = [AskedFields({}, {})]
    for block in re.split(r"\b(?=(?:match|function)\s)", text):
        header = re.match(r"match\s+(\S+)", block)
        names = {name for name in header[1].split("/") if name and "{" not in name} if header else set()
        if names <= {"databases", "documents", *path.split("/")}:
            found = values_named_in(block, uid)
            fixed = {field: values[0] for field, values in found.items() if values}
            sets.append(AskedFields(dict.fromkeys(found, uid) | fixed, fixed))
    named = {field: value for each in sets for field, value in each.named.items()}
    fixed = {field: value for each in sets for field, value in each.fixed.items()}
    sets.append(AskedFields(named | fixed, fixed))
    return [fields for number, fields in enumerate(sets) if fields not in sets[:number]]


def roles_named_in(rules: str, roles_claim: str) -> list[str]:
    """Guesses the roles that the rules test, in the signal or in the token's claim of that name."""
    tests = (clause for clause in re.split(r"&&|\|\||;", rules) if roles_claim in clause or "Role(" in clause)
    return sorted({text[1:-1] for clause in tests for text in re.findall(r"""['"][\w -]+['"]""", clause)})


def other_values(rules: str, value: str) -> list[str]:
    """Guesses which other words the rules might let a field hold, if they let it hold `value`."""
    literals = [OTHER, "admin", *_literals(_without_comments(rules), USER)]
    return list(dict.fromkeys(each for each in literals if isinstance(each, str) and each not in ("", value)))


def _without_comments(rules: str) -> str:
    return re.sub(rf"({_STRING})|//[^\n]*|/\*.*?\*/", lambda found: found[1] or "", rules, flags=re.DOTALL)


def _literals(text: str, uid: str) -> Iterator[Any]:
    for word in _LITERAL.findall(text):
        if word.isdigit():
            yield from (int(word[:18]) + step for step in (0, 1, -1))
        elif word[0] in "'\"":
            yield word[1:-1]
        else:
            yield _MEANINGS.get(word, uid)
