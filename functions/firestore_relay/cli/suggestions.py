"""Adds the project to the commands that we suggest, so that a pasted one acts on the same project.

A feature writes a command in full and without a project, either between backticks or alone on a line.
It can store that text, or build it in a deployed function: the project is added when it is printed.
"""

import re

import click

from firestore_relay.core.wording import command_line

_PROJECT_KEY = "firestore_relay.project"
_DOUBLE_QUOTED = r'"(?:[^"\\\n]|\\.)*"'
_COMMAND = rf"(?:firestore-relay|firebase)(?: (?:'[^'\n]*'|{_DOUBLE_QUOTED}|[^\s`'\"])+)+"
# A document's values are printed in double quotes. They match first, so that they stay as they are.
_SUGGESTION = re.compile(rf"{_DOUBLE_QUOTED}|(?<=`){_COMMAND}(?=`)|^ *{_COMMAND}$", re.MULTILINE)
_WORD = re.compile(rf"(?:'[^']*'|{_DOUBLE_QUOTED}|[^\s'\"])+")


def name_project(name: str) -> None:
    """Makes the running command's suggestions name this project id or alias."""
    click.get_current_context().meta[_PROJECT_KEY] = name


def with_project(text: str) -> str:
    """Returns the text with `--project` in each suggested command that takes one and lacks it."""
    context = click.get_current_context(silent=True)
    if context is None or _PROJECT_KEY not in context.meta:
        return text
    flag = command_line("--project", context.meta[_PROJECT_KEY])

    def complete(suggestion: re.Match[str]) -> str:
        # What follows `--` belongs to the program that `emulate` runs.
        ours = suggestion[0].partition(" -- ")[0] if " emulate " in suggestion[0] else suggestion[0]
        words = _WORD.findall(ours)
        if {"--project", "-P"}.intersection(words) or not _takes_project(context.find_root(), *words):
            return suggestion[0]
        return f"{ours} {flag}{suggestion[0].removeprefix(ours)}"

    return _SUGGESTION.sub(complete, text)


def _takes_project(root: click.Context, program: str, *words: str) -> bool:
    if program == "firebase":
        return words[0] == "deploy" or ":" in words[0]
    command = root.command if program == "firestore-relay" else None
    for word in words:
        if isinstance(command, click.Group):
            command = command.get_command(root, word)
    return command is not None and any(param.name == "project" for param in command.params)
