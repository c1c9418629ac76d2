"""Runs a command, and ends it and all its descendants when it exits or when stdin closes.

Stdin is a pipe from our owner, so it closes however the owner ends, even by SIGKILL. A process
group would not do: firebase-tools starts the Firestore emulator in a session of its own.
"""

import select
import subprocess
import sys
import time
from contextlib import suppress

import psutil

_POLL = 0.25
# A scan reads every process of the machine, which takes milliseconds, and most descendants are born early.
_LONGEST_SCAN_GAP = 3
_GRACE = 2


def supervise(command: list[str]) -> int:
    """Runs the command, ends its descendants, and returns its exit status."""
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL)
    family: set[psutil.Process] = set()
    released = False
    began = next_scan = time.monotonic()
    while not released and child.poll() is None:
        released = bool(select.select([sys.stdin], [], [], _POLL)[0])
        if released or (now := time.monotonic()) < next_scan:
            continue
        # Descendants are noted as they appear, because an orphan can no longer be traced to us.
        family = {member for member in family if member.is_running()}
        family.update(psutil.Process().children(recursive=True))
        next_scan = now + min((now - began) / 10, _LONGEST_SCAN_GAP)
    family.update(psutil.Process().children(recursive=True))

    for end in (psutil.Process.terminate, psutil.Process.kill):
        for member in list(family):
            with suppress(psutil.NoSuchProcess):
                family.update(member.children(recursive=True))
        for member in family:
            with suppress(psutil.NoSuchProcess):
                end(member)
        deadline = time.monotonic() + _GRACE
        while (family := set(filter(_is_alive, family))) and time.monotonic() < deadline:
            time.sleep(0.01)
    return child.wait()


def _is_alive(process: psutil.Process) -> bool:
    """Says whether a process runs. psutil.wait_procs would also wait for one that is yet to be reaped."""
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


if __name__ == "__main__":
    sys.exit(supervise(sys.argv[1:]))
