"""Edits the Firebase CLI's JSON files as text, so that the user's comments and formatting stay."""

import json
import re
from collections.abc import Iterator
from typing import Any

from firestore_relay.settings.codebase import without_comments

# These keys and indexes lead from the outermost object to a value.
JsonPath = tuple[str | int, ...]

_SEPARATORS = re.compile(r"[\s,:]*")


class JsonText:
    """Holds the text of a JSON object, which may have comments, and edits it only by inserting."""

    def __init__(self, text: str) -> None:
        self.newline = "\r\n" if "\r\n" in text else "\n"
        # The Firebase CLI takes an empty file for an empty object.
        self.text = text if "{" in without_comments(text) else f"{text}{{}}{self.newline}"
        indented = re.search(r'^[ \t]+(?=")', without_comments(text), re.MULTILINE)
        self.step = indented[0] if indented else "  "

    def get(self, *path: str | int) -> Any:
        """Returns the value at the path, or None if there is none."""
        span = self.span(*path)
        return span and json.loads(without_comments(self.text)[slice(*span)])

    def span(self, *path: str | int) -> tuple[int, int] | None:
        """Returns where the value at the path starts and ends, or None if there is none."""
        code = without_comments(self.text)
        span: tuple[int, int] | None = code.index("{"), code.rindex("}") + 1
        for key in path:
            span = span and dict(_children(code, span[0])).get(key)
        return span

    def put(self, path: JsonPath, value: object) -> None:
        """Gives a value to a key that is absent or null, and creates the objects above it."""
        if span := self.span(*path):
            self._replace(span, self._lines(json.dumps(value, indent=self.step), len(path)).lstrip())
        elif self.get(*path[:-1]) is None:
            self.put(path[:-1], {path[-1]: value})
        else:
            self._add_last(path[:-1], f"{json.dumps(path[-1])}: {json.dumps(value, indent=self.step)}")

    def append(self, path: JsonPath, value: object) -> None:
        """Adds a value to the list at the path. A single value there becomes the list's first."""
        span, present = self.span(*path), self.get(*path)
        if span is None or present is None:
            self.put(path, [value])
            return
        if not isinstance(present, list):
            first = f"[{self.newline}{self.step * len(path)}{self.text[slice(*span)]}]"
            self._replace(span, first.replace("\n", f"\n{self.step}"))
        self._add_last(path, json.dumps(value, indent=self.step))

    def _add_last(self, path: JsonPath, member: str) -> None:
        span = self.span(*path)
        assert span
        closer = span[1] - 1
        last = len(without_comments(self.text)[:closer].rstrip())
        comma = "" if self.text[last - 1] in "[{" else ","
        comment = self.text[last:closer].rstrip()
        lines = [comma + comment, self._lines(member, len(path) + 1), self.step * len(path)]
        self._replace((last, closer), self.newline.join(lines))

    def _lines(self, text: str, depth: int) -> str:
        return self.newline.join(self.step * depth + line for line in text.splitlines())

    def _replace(self, span: tuple[int, int], text: str) -> None:
        self.text = self.text[: span[0]] + text + self.text[span[1] :]


def _children(code: str, start: int) -> Iterator[tuple[str | int, tuple[int, int]]]:
    """Yields each key or index of the object or list at `start`, with the span of its value."""

    def skip(position: int) -> int:
        gap = _SEPARATORS.match(code, position)
        return gap.end() if gap else position

    decode = json.JSONDecoder().raw_decode
    position, index = skip(start + 1), 0
    while code[start] in "[{" and code[position] not in "]}":
        key, after = decode(code, position) if code[start] == "{" else (index, position)
        end = decode(code, skip(after))[1]
        yield key, (skip(after), end)
        position, index = skip(end), index + 1
