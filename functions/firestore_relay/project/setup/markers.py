"""Puts our rules and indexes between two comments in a file of the user's, and changes no other line."""

import json
import re
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from firestore_relay.core.errors import SettingsError
from firestore_relay.project.json_text import JsonText
from firestore_relay.settings.codebase import without_comments

BEGIN = "// firestore-relay: begin. `firestore-relay setup --write` replaces these lines."
END = "// firestore-relay: end"

_MARKER = re.compile(r"^[ \t]*// firestore-relay: (?:begin|end)\b", re.MULTILINE)
_BLOCK = re.compile(
    r"^[ \t]*// firestore-relay: begin\b.*\n(?:(?![ \t]*// firestore-relay: ).*\n)*"
    r"[ \t]*// firestore-relay: end\b.*\n",
    re.MULTILINE,
)
# Unlike JSON, rules also have strings in single quotes.
_STRING_OR_COMMENT = re.compile(r"""("(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')|//[^\n]*|/\*(?s:.*?)\*/""")
_FUNCTION = re.compile(r"\bfunction\s+(\w+)")
_ROOTS = {
    "firestore": ("/databases/{database}/documents", r"/databases/\{(\w+)\}/documents"),
    "storage": ("/b/{bucket}/o", r"/b/(\{\w+\}|[^/\s]+)/o"),
}


def merge_rules(text: str, ours: str, service: str) -> str:
    """Returns the rules of "firestore" or "storage" with our functions and match blocks at their top.

    A function or block that the file has outside the markers, as after pasting relay.rules, is left out.
    """
    theirs = _rules_code(_without_blocks(text))
    statements = re.findall(r"\n*(.*?^}\n)", ours, re.DOTALL | re.MULTILINE)
    root, pattern = _ROOTS[service]
    opening = re.search(rf"^([ \t]*).*?\bmatch\s+{pattern}\s*\{{", _rules_code(text), re.MULTILINE)
    if opening and service == "firestore":
        statements = [each.replace("$(database)", f"$({opening[2]})") for each in statements]
    present = "".join(theirs.split())
    wanted = "".join(each for each in statements if "".join(_rules_code(each).split()) not in present)
    if clashes := set(_FUNCTION.findall(_rules_code(wanted))).intersection(_FUNCTION.findall(theirs)):
        raise SettingsError(
            f"It defines {', '.join(sorted(clashes))} otherwise than this release does. Delete what you "
            "pasted from relay.rules, or rename your own."
        )
    if not wanted:
        return _without_blocks(text)
    if not opening:
        raise SettingsError(f"It has no `match {root} {{`, inside which ours belong. Add that block.")
    if old := _BLOCK.search(text):
        indent = old[0][: old[0].index("//")]
        return text[: old.start()] + _block(text, wanted, indent) + _without_blocks(text[old.end() :])
    code = _rules_code(text)
    first_inside = re.compile(rf"\s*\n({opening[1]}[ \t]+)[^\s}}]").match(code, opening.end())
    indent = first_inside[1] if first_inside else opening[1] + "  "
    return _insert(text, code, opening.end(), _block(text, wanted, indent))


def merge_indexes(text: str, ours: Mapping[str, Sequence[dict[str, Any]]]) -> str:
    """Returns a firestore.indexes.json with our entries first in each of its lists.

    An index or a field that the file names outside the markers is left to the user.
    """
    # Our lines are emptied here, and not removed, so that an error names the right one.
    code = without_comments(_BLOCK.sub(lambda block: "\n" * block[0].count("\n"), text))
    text = _without_blocks(text)
    try:
        theirs = json.loads(code.removeprefix("\ufeff").rstrip() or "{}")
        named = {key: [_subject(entry) for entry in theirs.get(key, ())] for key in ours}
    except ValueError as error:
        raise SettingsError(f"Apart from our lines, it is not valid JSON: {error}. Correct that.") from None
    except (AttributeError, TypeError, KeyError):
        raise SettingsError(
            "It does not hold indexes as the Firebase CLI writes them. Correct that."
        ) from None
    for key, entries in ours.items():
        if wanted := [
            json.dumps(each, ensure_ascii=False) for each in entries if _subject(each) not in named[key]
        ]:
            file = JsonText(text)
            lines, path = ",\n".join(wanted), (key,) if key in theirs else ()
            if not path:
                lines = f'"{key}": [\n{textwrap.indent(lines, file.step)}\n]'
            span, comma = file.span(*path), "," if file.get(*path) else ""
            assert span
            block = _block(text, f"{lines}{comma}\n", file.step * (len(path) + 1))
            text = _insert(file.text, without_comments(file.text), span[0] + 1, block)
    return text


def _subject(entry: Mapping[str, Any]) -> object:
    """Returns what an index or an override is for. Firestore adds the document's name to each index."""
    fields = [field for field in entry.get("fields", ()) if field["fieldPath"] != "__name__"]
    return entry["collectionGroup"], entry.get("fieldPath"), entry.get("queryScope"), fields


def _without_blocks(text: str) -> str:
    rest = _BLOCK.sub("", text)
    if stray := _MARKER.search(rest):
        raise SettingsError(f"Its marker `{stray[0].strip()}` has no partner. Restore that, or delete both.")
    return rest


def _rules_code(text: str) -> str:
    """Returns the rules with spaces in place of their comments, so that every position holds."""
    return _STRING_OR_COMMENT.sub(lambda found: found[1] or re.sub(r"[^\r\n]", " ", found[0]), text)


def _block(text: str, lines: str, indent: str) -> str:
    block = textwrap.indent(f"{BEGIN}\n{lines}{END}\n", indent)
    return block.replace("\n", "\r\n") if "\r\n" in text else block


def _insert(text: str, code: str, position: int, block: str) -> str:
    """Puts the block below the line that holds the position. If code follows there, that line is split."""
    line_end = text.find("\n", position) + 1
    rest = slice(position, line_end)
    if line_end and not code[rest].strip() and text[rest].count("/*") == text[rest].count("*/"):
        return text[:line_end] + block + text[line_end:]
    newline = "\r\n" if "\r\n" in block else "\n"
    indent: str = re.findall(r"^[ \t]*", text[:position], re.MULTILINE)[-1]
    return text[:position] + newline + block + indent + text[position:]
