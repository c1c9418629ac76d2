"""Prints for commands. Results go to stdout; targets, progress, warnings and errors go to stderr.

Anyone who can write a document chooses its id, so no control character reaches the terminal as it is.
All printing functions keep line breaks: pass an id, a path or a uid through `one_line` first.
Every command that a line suggests gets the project of the running one: see suggestions.py.
rich takes longer to import than many commands to run, so it is loaded only to draw.
"""

import itertools
import json
import re
import shutil
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import click

from firestore_relay.cli.suggestions import with_project

_SECONDS_BETWEEN_LINES = 5
# These parts of a JSON report suggest commands. Others can hold documents, which stay as they are.
_ADVICE_KEYS = {"needs_attention", "findings", "error", "problems", "warnings"}
# Control characters, Unicode's line breaks, what reorders text, and surrogates, which UTF-8 cannot hold.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def one_line(text: object) -> str:
    """Escapes the line breaks and control characters in users' text as JSON does, for use within a line."""
    return _UNSAFE.sub(lambda found: json.dumps(found[0])[1:-1], str(text))


def _lines(text: str) -> str:
    return "\n".join(map(one_line, with_project(text).split("\n")))


def say(text: str = "") -> None:
    """Prints a result."""
    click.echo(_lines(text))


def say_labelled(label: str, colour: str | None, text: str, *, err: bool = False) -> None:
    """Prints a word of ours, in colour on a terminal, and then the text."""
    click.echo(f"{click.style(label, fg=colour)} {_lines(text)}", err=err)


def note(text: str) -> None:
    """Prints a line that is not a result, such as a target, to stderr."""
    click.echo(_lines(text), err=True)


def warn(text: str) -> None:
    """Prints a warning."""
    say_labelled("Warning:", "yellow", text, err=True)


def error(text: str, *, with_traceback: bool = False) -> None:
    """Prints an error, after the traceback of the exception being handled if that is asked for."""
    if with_traceback:
        note(traceback.format_exc())
    say_labelled("Error:", "red", text, err=True)


def say_steps(steps: Sequence[str], dry_run: bool, *, otherwise: str) -> None:
    """Lists what was done, or would be."""
    say("\n".join(f"{'Would' if dry_run else 'Done:'} {one_line(step)}" for step in steps) or otherwise)


def as_json(report: object) -> None:
    """Prints a report for programs. A JSON parser undoes the escapes."""
    if isinstance(report, dict):
        report = {key: _advice(value) if key in _ADVICE_KEYS else value for key, value in report.items()}
    say(json.dumps(report, indent=2, default=str, ensure_ascii=False))


def _advice(value: object) -> object:
    if isinstance(value, dict):
        return {key: _advice(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_advice, value))
    return with_project(value) if isinstance(value, str) else value


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints rows under their headings."""
    cells = [["" if cell is None else one_line(cell) for cell in row] for row in (headings, *rows)]
    columns = list(itertools.zip_longest(*cells, fillvalue=""))
    widths = [max(map(_width, column)) for column in columns]
    needed = sum(widths) + 3 * len(widths) - 1
    available = shutil.get_terminal_size().columns if sys.stdout.isatty() else 160
    if needed > available:
        _folded_table(cells, available)
        return
    heading, *lines = (
        "  ".join(f" {cell}{' ' * (width - _width(cell))}" for cell, width in zip(row, widths, strict=True))
        for row in zip(*columns, strict=True)
    )
    click.echo("\n".join([click.style(heading, bold=True), "─" * needed, *lines]))


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _folded_table(cells: Sequence[Sequence[str]], width: int) -> None:
    """Prints a table whose cells need several lines. rich takes about 0.3 ms a row for that."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    grid = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for heading in cells[0]:
        grid.add_column(heading, overflow="fold")
    for row in cells[1:]:
        grid.add_row(*row)
    # No markup: the cells are users' text.
    Console(markup=False, emoji=False, highlight=False, width=width).print(grid)


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """Yields a function that shows progress: in place on a terminal, and otherwise in occasional lines."""
    due = time.monotonic() + _SECONDS_BETWEEN_LINES

    def line(text: str) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + _SECONDS_BETWEEN_LINES
            note(one_line(text))

    if sys.stderr.isatty():
        from rich.console import Console
        from rich.text import Text

        with Console(stderr=True).status("Working") as status:
            yield lambda text: status.update(Text(one_line(text)))
    else:
        yield line


@contextmanager
def bar(total: int | None) -> Iterator[Callable[[str, int], None]]:
    """Yields a function that shows a text and the amount done, as a bar on a terminal."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True) as shown:
            task = shown.add_task("Waiting", total=total)
            yield lambda text, done: shown.update(task, description=escape(one_line(text)), completed=done)
    else:
        with progress() as line:
            yield lambda text, done: line(text)
