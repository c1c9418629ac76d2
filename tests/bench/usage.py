"""Reads what a hosted function's processes have used, as the Linux kernel counts it."""

import ctypes
import re
import time
from pathlib import Path

_libc = ctypes.CDLL(None)
MIB = 2**20


def cpu_ms(function):
    """User and system time of every thread of every process, since each began."""
    return sum(_cpu_seconds(process.pid) for process in function.processes()) * 1000


def peak_mib(function):
    """The peak resident size of the serving process, plus the pages that only its parent holds.

    gunicorn's worker is a fork of its master, so their resident sizes largely count the same pages.
    """
    *parents, serving = sorted(function.processes(), key=lambda process: len(process.parents()))
    return (_peak_resident(serving.pid) + sum(parent.memory_full_info().uss for parent in parents)) / MIB


def _cpu_seconds(pid):
    # psutil's figures come in steps of 10 ms, too coarse for a start-up.
    clock = ctypes.c_int()
    if _libc.clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise ProcessLookupError(pid)
    return time.clock_gettime(clock.value)


def _peak_resident(pid):
    return int(re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())[1]) * 1024
