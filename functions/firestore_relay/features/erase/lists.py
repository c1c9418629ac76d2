"""Reads a list of paths or uids as people save it: one on each line, or in a column of a spreadsheet."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, TextIO

from firestore_relay.adapters.firestore.names import can_exist
from firestore_relay.core.errors import SettingsError
from firestore_relay.features.erase.targets import MAX_PATHS, is_exported, split_entry
from firestore_relay.settings.model import Export

MAX_CHARACTERS = 32_000_000
MAX_LINES = 2 * MAX_PATHS + 100  # It leaves room for a title, and for an empty line after each path.
_SEPARATORS = "\t;,|"
_QUOTE_PAIRS = ("''", "\u2018\u2019", "\u201c\u201d")
_HEADING_WORDS = {"doc", "document", "firestore", "full", "id", "name", "path", "ref", "reference"}
# Firebase's own export of accounts says localId, and its console User UID.
_UID_HEADINGS = (r"(user|local|account)[ _-]?u?ids?|uids?", r"ids?|e-?mails?([ _-]?address(es)?)?")
_PIECE = re.compile(f'[^"{re.escape(_SEPARATORS + "".join(_QUOTE_PAIRS))}]+')


class PathList(NamedTuple):
    """Holds the entries of a file, and the lines above them that were skipped."""

    headings: list[str]  # The header, and any title above it.
    entries: list[str]  # One for each other line that is not empty, whether or not it is a path.


class _Row(NamedTuple):
    number: int
    text: str
    cells: list[str]

    def cell(self, column: int) -> str:
        """Returns the cell in that column, which is empty if the row ends before it."""
        return self.cells[column] if column < len(self.cells) else ""

    @property
    def with_slash(self) -> dict[int, str]:
        """Returns the cells that may be paths, by column."""
        return {column: cell for column, cell in enumerate(self.cells) if "/" in cell}


def read_path_list(file: TextIO, exports: Sequence[Export]) -> PathList:
    """Returns a file's paths. Raises SettingsError if it is too large, not UTF-8, or ambiguous."""
    rows = _read_rows(file, partial(_holds_a_path, exports))
    column = _path_column(file.name, rows, exports)
    entries = [row.with_slash.get(column, row.text) for row in rows]
    first = next((n for n, entry in enumerate(entries) if _begins_the_list(entry, exports)), 0)
    # Any other line up there may be an id that lacks its collection, which must not be passed over.
    above = (row.cell(column) or row.text for row in rows[:first])
    start = max((n for n, cell in enumerate(above, 1) if _is_heading(cell, entries[first])), default=0)
    return PathList([row.text for row in rows[:start]], entries[start:])


def read_uid_list(file: TextIO) -> list[str]:
    """Returns a file's uids or addresses. Raises SettingsError if it is unclear which cells hold them."""
    rows = _read_rows(file, is_entry=lambda line: False)  # Any word could be a uid.
    # A title may stand above a table. In a plain list it could not be told from a uid, so it counts as one.
    top = next((n for n, row in enumerate(rows) if any(row.cells[1:])), 0)
    header, below = rows[top].cells if rows else [], rows[top + 1 :]
    column = _uid_column(header)
    if column is not None and all(len(row.cells) <= len(header) for row in below):
        if empty := next((row for row in below if not row.cell(column)), None):
            raise SettingsError(
                f"Line {empty.number} of {file.name} has nothing under {header[column]}. Fill that in, or "
                "remove the line."
            )
        return [row.cell(column) for row in below if row.cells != header]
    if any(any(row.cells[1:]) for row in rows):
        raise SettingsError(
            f"{file.name} has several columns. Put the heading uid above just the one to erase, or keep "
            "only that column."
        )
    return [row.cell(0) for row in rows]


def _uid_column(header: Sequence[str]) -> int | None:
    """Returns the column with the most telling heading, or None if there is none or a tie."""
    for heading in _UID_HEADINGS:
        if columns := [n for n, cell in enumerate(header) if re.fullmatch(heading, cell, re.IGNORECASE)]:
            return columns[0] if len(columns) == 1 else None
    return None


def _read_rows(file: TextIO, is_entry: Callable[[str], bool]) -> list[_Row]:
    """Returns a file's rows that are not empty. Raises SettingsError if it is too large, or is not UTF-8."""
    try:
        text = file.read(MAX_CHARACTERS + 1)
    except UnicodeDecodeError:
        raise SettingsError(f"{file.name} is not UTF-8. Save it again as UTF-8.") from None
    if len(text) > MAX_CHARACTERS or text.count("\n") > MAX_LINES:
        raise SettingsError(
            f"{file.name} is too long. One erasure takes at most {MAX_PATHS:,} paths, in "
            f"{MAX_CHARACTERS:,} characters. Split it up."
        )
    lines = text.split("\n")
    return list(_rows(file.name, lines, _separator(lines, is_entry)))


def _separator(lines: Sequence[str], is_entry: Callable[[str], bool]) -> str:
    """Returns the separator that splits the most entries, or the most lines if none is known to be an entry.

    An id may hold a separator too. So one counts only if it splits every entry, or the header as well.
    """
    filled = [line for line in lines if line.strip()]
    entries = list(filter(is_entry, filled))
    header = filled[: filled.index(entries[0])][-1:] if entries else []

    def splits(some: Sequence[str], separator: str) -> int:
        return sum(separator in line and len(_cells(line, separator)) > 1 for line in some)

    counts = {each: splits(entries or filled, each) for each in _SEPARATORS}
    found = [each for each, n in counts.items() if n and (n >= len(entries) or splits(header, each))]
    return max(found, key=counts.__getitem__, default="\0")  # No line holds a NUL.


def _holds_a_path(exports: Sequence[Export], line: str) -> bool:
    """Returns whether a line names an exported document. A slash alone may be part of a date."""
    starts = (piece.strip() for piece in _PIECE.findall(line) if "/" in piece)
    paths = (split_entry(f"{start}rest")[1] for start in starts)  # The piece may end where its id begins.
    return any(can_exist(path) and is_exported(exports, path, recursive=True) for path in paths)


def _cells(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return []  # `_rows` says what is wrong with it.


def _rows(name: str, lines: Sequence[str], separator: str) -> Iterator[_Row]:
    padding = " " if separator == "\t" else None
    trimmed = (f"{line.strip(padding)}\n" for line in lines)
    # Strict, or a quote that is never closed would swallow the lines after it.
    reader, start = csv.reader(trimmed, delimiter=separator, skipinitialspace=True, strict=True), 0
    try:
        for cells in reader:
            text = "\n".join(lines[start : reader.line_num]).strip()
            if any(map(str.strip, cells)):
                yield _Row(start + 1, text, [_unpadded(cell, text) for cell in cells])
            start = reader.line_num
    except csv.Error:
        raise SettingsError(
            f"Line {start + 1} of {name} has a quote out of place, or is far too long. Correct it."
        ) from None


def _unpadded(cell: str, line: str) -> str:
    """Returns a cell without its padding. An id keeps a space at its end only inside quotes."""
    bare = cell.strip()
    if len(bare) > 1 and bare[0] + bare[-1] in _QUOTE_PAIRS:
        return bare[1:-1]
    was_quoted = cell != bare and '"' + cell.replace('"', '""') + '"' in line
    return cell.lstrip() if was_quoted else bare


def _path_column(name: str, rows: Sequence[_Row], exports: Sequence[Export]) -> int:
    """Returns the column that names exported documents, or else the one with the most paths."""
    paths: Counter[int] = Counter()
    exported: dict[int, str] = {}
    for row in rows:
        for column, cell in row.with_slash.items():
            if can_exist(path := split_entry(cell)[1]):
                paths[column] += 1
                if column not in exported and is_exported(exports, path, recursive=True):
                    exported[column] = f'"{cell}" on line {row.number}'
        if len(exported) > 1:
            raise SettingsError(
                f"{name} has paths in more than one column: {' and '.join(list(exported.values())[:2])}. "
                "Keep only the column to erase, with one path on each line."
            )
    return max(exported or paths, key=paths.__getitem__, default=0)


def _is_heading(cell: str, first_path: str) -> bool:
    """Returns whether a cell is a heading such as "Document paths", a collection's name, or a sep= line."""
    text, collections = cell.strip().lower(), split_entry(first_path)[1].lower().split("/")[::2]
    words = {word.removesuffix("s") for word in re.split("[ _-]", text)}
    return words <= _HEADING_WORDS or text in collections or text.startswith("sep=")


def _begins_the_list(entry: str, exports: Sequence[Export]) -> bool:
    """Returns whether a line is an entry.

    A collection's bare name may be a heading, but its longer path is not.
    """
    path = split_entry(entry)[1]
    return can_exist(path) or ("/" in path and is_exported(exports, path, recursive=True))
