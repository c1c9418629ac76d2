"""Watches an Emulator Suite that the user started, through the Firebase CLI's debug log.

The CLI has no API that tells whether an event is pending, and we cannot load probe.cjs into it. But it logs
each change of its work queue. A test runs the pinned version, and fails if these lines change.
"""

import json
import os
import re
import time
from collections import Counter, deque
from contextlib import AbstractContextManager, nullcontext, suppress
from datetime import datetime
from pathlib import Path
from typing import BinaryIO

import psutil

from firestore_relay.core.errors import RelayError
from firestore_relay.emulator.emulation.settling import MARKER_TRIGGER, Activity
from firestore_relay.emulator.loopback import call

# The pattern matches from a line's start, since the log also holds what the functions print.
_ENTRY = re.compile(
    rb"\[debug\] \[(?P<time>[^]]+)\] (?:DEBUG: )?(?:\[?work-queue[]:] (?P<queue>\{.*)"
    rb"|(?P<call>Accepted request )|Enqueueing task \S+ onto (?P<task_queue>\S+))"
)
# The Tasks emulator counts the tasks that ended in the last minute. The margin is for our own delay.
_COUNTED_SECONDS = 58


def open_debug_log(pid: int) -> BinaryIO | None:
    """Opens the debug log of the Firebase CLI that runs as that process, at its end.

    The file can hold earlier runs. It must stay open, since any other run of the CLI deletes it.
    """
    with suppress(OSError, psutil.Error):
        for file in psutil.Process(pid).open_files():
            if Path(file.path).match("firebase-debug*.log"):
                log = Path(file.path).open("rb")  # noqa: SIM115
                log.seek(0, os.SEEK_END)
                return log
    return None


class LoggedSuite:
    """Follows the debug log, and asks the Tasks emulator about its queues."""

    def __init__(self, log: BinaryIO | None, tasks_host: str) -> None:
        self._log = log
        self._tasks_url = f"http://{tasks_host}/queueStats"
        self._partial_line = b""
        self._calls = 0
        self._markers: set[str] = set()
        self._work: list[str] = []
        self._enqueued: deque[tuple[float, str]] = deque()

    def activity(self) -> Activity:
        """Returns what the functions have done, and what they have left to do."""
        if not self._log:
            raise RelayError("Settling needs the CLI's firebase-debug.log. Use `firestore-relay emulate`.")
        *lines, self._partial_line = (self._partial_line + self._log.read()).split(b"\n")
        for entry in filter(None, map(_ENTRY.match, lines)):
            self._note(entry)
        return Activity(self._calls, len(self._markers), [*self._work, *self._busy_queues()])

    def muted(self) -> AbstractContextManager[None]:
        """Does nothing. The hub can mute the functions, but each unmuting registers all triggers again."""
        return nullcontext()

    def _note(self, entry: re.Match[bytes]) -> None:
        if entry["call"]:
            self._calls += 1
        elif entry["task_queue"]:
            at = datetime.fromisoformat(entry["time"].decode()).timestamp()
            self._enqueued.append((at, entry["task_queue"].decode()))
        else:
            state = json.JSONDecoder().raw_decode(entry["queue"].decode())[0]
            # Each entry is a path and the time of its arrival.
            work = [*state["runningWork"], *state["queuedWork"]]
            self._markers.update(each for each in work if MARKER_TRIGGER in each)
            self._work = [each for each in work if MARKER_TRIGGER not in each]

    def _busy_queues(self) -> list[str]:
        """Returns the queues that have a task. One that awaits a retry shows only as begun and not ended."""
        while self._enqueued and self._enqueued[0][0] < time.time() - _COUNTED_SECONDS:
            self._enqueued.popleft()
        recent = Counter(queue for _, queue in self._enqueued)
        queues = json.loads(call("GET", self._tasks_url))
        return [
            name
            for name, counts in queues.items()
            if counts["numberOfTasks"] or counts["completedLastMin"] < recent[name]
        ]
