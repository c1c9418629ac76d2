"""Runs a command of ours as a process, and measures it."""

import json
import subprocess
import sys
import time
from typing import NamedTuple

# A child's peak includes its parent's size at the fork, so a small parent does the measuring.
_PARENT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:])
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_maxrss, usage.ru_utime + usage.ru_stime, file=sys.stderr)
"""
_BYTES_PER_UNIT = 1 if sys.platform == "darwin" else 1024


class Measured(NamedTuple):
    report: dict
    megabytes: float
    cpu_seconds: float
    seconds: float


def measure(folder, *arguments):
    return measure_program(
        folder, [sys.executable, "-m", "firestore_relay", *arguments, "--json"], json.loads
    )


def measure_program(folder, command, read_output, env=None):
    began = time.monotonic()
    command = [sys.executable, "-c", _PARENT, *command]
    result = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert result.stdout, result.stderr
    peak, cpu = map(float, result.stderr.split()[-2:])
    return Measured(read_output(result.stdout), peak * _BYTES_PER_UNIT / 1e6, cpu, time.monotonic() - began)
