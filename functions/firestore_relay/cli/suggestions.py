"""Completes the commands that we suggest, so that a pasted one runs, and acts on the same project.

A feature writes a command in full and without a project, either between backticks or alone on a line.
It can store that text, or build it in a deployed function: the project is added when it is printed.
"""

import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from firestore_relay.core.wording import command_line

_PROJECT_KEY = "firestore_relay.project"
_DOUBLE_QUOTED = r'(?<!\\)"(?:[^"\\\n]++|\\.)*+"'
_COMMAND = rf"(?:firestore-relay|firebase)(?: (?:'[^'\n]*'|{_DOUBLE_QUOTED}|[^\s`'\"])+)+"
# A document's values are printed in double quotes. They match first, so that they stay as they are.
_SUGGESTION = re.compile(rf"{_DOUBLE_QUOTED}|(?<=`){_COMMAND}(?=`)|^ *{_COMMAND}$", re.MULTILINE)
_WORD = re.compile(rf"(?:'[^']*'|{_DOUBLE_QUOTED}|[^\s'\"])+")


def name_project(name: str | None) -> str | None:
    """Makes the running command's suggestions name this project id or alias, if any, and returns it."""
    if name:
        click.get_current_context().meta[_PROJECT_KEY] = name
    return name


def with_project(text: str) -> str:
    """Returns the text with each suggested command made ready to paste."""
    context = click.get_current_context(silent=True)
    if context is None:
        return text
    return _SUGGESTION.sub(lambda found: _completed(found[0], context.find_root()), text)


def _completed(suggestion: str, root: click.Context) -> str:
    if suggestion.startswith('"'):
        return suggestion
    # No flag can follow `--`: the words after it are arguments, or the program that `emulate` runs.
    end = next((word.start() - 1 for word in _WORD.finditer(suggestion) if word[0] == "--"), None)
    ours = suggestion[:end]
    rest, (program, *words) = suggestion.removeprefix(ours), _WORD.findall(ours)
    if program == root.info_name and words and _is_command(root, words[0]):
        ours = ours.replace(program, _program(), 1)
    lacks_project = _PROJECT_KEY in root.meta and not {"--project", "-P"}.intersection(words)
    if lacks_project and _takes_project(root, program, words):
        ours += f" {command_line('--project', root.meta[_PROJECT_KEY])}"
    return ours + rest


def _is_command(root: click.Context, word: str) -> bool:
    return isinstance(root.command, click.Group) and word in root.command.list_commands(root)


def _takes_project(root: click.Context, program: str, words: Sequence[str]) -> bool:
    """Tells whether a command has --project. For one of ours, that imports it with its clients."""
    if program == "firebase":
        return words[0] == "deploy" or ":" in words[0]
    command: click.Command | None = root.command
    for word in words:
        if isinstance(command, click.Group):
            command = command.get_command(root, word)
    return bool(command and any(param.name == "project" for param in command.params))


def _program() -> str:
    """Returns how to call us. In a clone, the command is only in the venv that `prepare` made."""
    in_venv = Path(sys.executable).with_name("firestore-relay")
    is_only_there = in_venv.exists() and not shutil.which(in_venv.name)
    return command_line(str(in_venv)) if is_only_there else in_venv.name
