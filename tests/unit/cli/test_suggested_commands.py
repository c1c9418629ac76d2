"""Each command that the source suggests in a sentence is one that the command line takes."""

import ast
import re
import shlex

import click
import pytest

from firestore_relay.__main__ import main
from tests.support.hosting import ROOT

PACKAGE = ROOT / "functions/firestore_relay"
SUGGESTION = re.compile(r"`firestore-relay ([^`]+)`|\Afirestore-relay ([a-z]+(?: [^.]+)?)\Z")


def texts(node):
    """Yields each string in the code, with {} in place of what an f-string fills in."""
    if isinstance(node, ast.JoinedStr):
        yield "".join(part.value if isinstance(part, ast.Constant) else "{}" for part in node.values)
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value
    elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):  # Skips docstrings.
        for child in ast.iter_child_nodes(node):
            yield from texts(child)


def suggestions():
    for file in sorted(PACKAGE.rglob("*.py")):
        for text in texts(ast.parse(file.read_bytes())):
            for quoted, alone in SUGGESTION.findall(text):
                if quoted or alone.split()[0] in main.list_commands(None):
                    yield file.relative_to(PACKAGE), shlex.split(quoted or alone)


def test_each_has_only_subcommands_and_flags_that_exist():
    found = [(file, words) for file, words in suggestions() if words[0] != "{}"]
    assert len(found) > 50
    for file, words in found:
        command, rest = main, list(words)
        while isinstance(command, click.Group):
            command = command.get_command(None, rest.pop(0))
            assert command, (file, words)
        try:
            command.make_parser(click.Context(command)).parse_args(rest)
        except click.UsageError as error:
            pytest.fail(f"{file} suggests {words}: {error}")
