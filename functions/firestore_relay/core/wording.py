"""Helps commands and jobs' reports with their sentences."""

import os
import re
import shlex


def count(number: int, noun: str) -> str:
    """Returns a number with its noun, such as "1 row" or "1,200 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def sentence(text: object) -> str:
    """Returns the text with one full stop at its end, which some errors bring along and others lack."""
    return f"{str(text).rstrip('.')}."


def command_line(*words: str) -> str:
    """Joins words into a command that a shell splits into the same words, whatever they contain."""
    return " ".join(map(_quoted, words))


def _quoted(word: str) -> str:
    if word.isprintable():
        return shlex.quote(word)
    # A control character cannot be shown or pasted, so bash and zsh get its bytes.
    escaped = re.sub(rb"[^\w ./@-]", lambda byte: b"\\x%02x" % ord(byte[0]), os.fsencode(word))
    return f"$'{escaped.decode()}'"
