"""Runs commands and methods of Relay, each in a process of its own, and keeps what they cost."""

import json
import os
import shlex
import sys
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from tests.bench.emulated import empty_project
from tests.support.measuring import measure_program

_SHRINK = int(os.environ.get("BENCH_SHRINK", "1"))
_GROUPS = ("claims", "jobs", "views")
_READER = Path(__file__).with_name("plain_reading.py")
_CALL = """
import json, sys
from firestore_relay import Relay
print(json.dumps(eval(sys.argv[1]), default=str))
"""


class Input(NamedTuple):
    """Names what a command works on, with the arguments for which plain_reading.py reads it."""

    title: str
    sources: tuple[str, ...]


class Figures(NamedTuple):
    operation: str  # Such as `claims audit` or `Relay.verify`.
    title: str
    input: str
    cpu_seconds: float
    megabytes: float
    over_reading: float  # Its CPU over that of a process that only reads the input.


class Scenario:
    """A subclass makes an input of `times` the small size, runs its commands, and checks what they report."""

    params = {}  # noqa: RUF012

    def __init__(self, times):
        self.times = times
        self._figures = []
        self.reading = cache(self._read)  # Call it beforehand if a command uses its input up.

    def measure(self):
        with empty_project(self.params) as (self.services, self.folder):
            self.run()
        return self._figures

    def run(self):
        raise NotImplementedError

    def scaled(self, small):
        """Returns this run's count of something that the small input has so many of."""
        return max(1, small // _SHRINK) * self.times

    def command(self, line, source, *arguments, note="", as_json=True):
        """Runs a command, and returns its report. The table shows `line` and `note`, but not `arguments`."""
        words = shlex.split(line)
        name = list(takewhile(str.isalpha, words))[: 2 if words[0] in _GROUPS else 1]
        program = ["-m", "firestore_relay", *words, *arguments, *["--json"] * as_json]
        run = self._run(program, json.loads if as_json else str)
        self.record(" ".join(name), f"`{line}`{note}", source, run.cpu_seconds, run.megabytes)
        return run.report

    def method(self, name, source, *arguments, then="", **options):
        """Calls a method of a new Relay, and returns its result, or what `then` makes of that."""
        owner = "Relay" if name == "from_codebase" else "Relay()"
        run = self._run(["-c", _CALL, f"{owner}.{name}(*{arguments!r}, **{options!r}){then}"], json.loads)
        self.record(f"Relay.{name}", f"`Relay.{name}`", source, run.cpu_seconds, run.megabytes)
        return run.report

    def record(self, operation, title, source, cpu_seconds, megabytes):
        over_reading = cpu_seconds / self.reading(source)
        self._figures.append(Figures(operation, title, source.title, cpu_seconds, megabytes, over_reading))
        used = f"{cpu_seconds:.2f} s of CPU ({over_reading:.1f} times reading) and {megabytes:.0f} MB"
        print(f"{title} on {source.title} took {used}", file=sys.stderr)

    def _read(self, source):
        run = self._run([_READER, *source.sources], int)
        assert run.report, f"Nothing was read of {source}"
        return run.cpu_seconds

    def _run(self, arguments, read_output):
        return measure_program(self.folder, [sys.executable, *arguments], read_output)
