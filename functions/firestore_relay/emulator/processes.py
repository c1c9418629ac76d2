"""Runs background processes that cannot outlive us, with their output in a file."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tenacity import Retrying, retry_if_not_result, stop_after_delay, wait_fixed

from firestore_relay.core.errors import RelayError

# Without these, Google's clients probe the metadata address for credentials.
OFFLINE = {"NO_GCE_CHECK": "true", "METADATA_SERVER_DETECTION": "none"}


class Process(NamedTuple):
    """Watches a running background process."""

    title: str
    supervisor: subprocess.Popen[bytes]
    log: Path

    def output(self) -> str:
        """Returns all that the process has printed."""
        return self.log.read_text("utf-8", errors="replace")

    def require_alive(self) -> None:
        """Raises, with the end of its output, if the process has stopped."""
        if self.supervisor.poll() is not None:
            raise RelayError(f"{self.title} stopped. Its output ends:\n{self.output()[-2500:]}")

    def wait_until(self, ready: Callable[[], object], seconds: float = 180) -> None:
        """Returns once `ready` gives something true. Raises if the process stops, or time runs out."""
        if not self.comes_true(ready, seconds):
            raise RelayError(f"{self.title} is not ready after {seconds} s:\n{self.output()[-2500:]}")

    def comes_true(self, condition: Callable[[], object], seconds: float, pause: float = 0.05) -> bool:
        """Says whether the condition holds within that time. Raises if the process stops meanwhile."""
        polling = Retrying(
            retry=retry_if_not_result(bool),
            after=lambda state: self.require_alive(),
            wait=wait_fixed(pause),
            stop=stop_after_delay(seconds),
            retry_error_callback=lambda state: False,
        )
        return bool(polling(condition))


@contextmanager
def background(
    title: str, command: Sequence[object], *, log: Path, env: Mapping[str, str] = {}, cwd: Path | None = None
) -> Iterator[Process]:
    """Runs the command until the block ends, with its output appended to `log`."""
    with log.open("ab") as output:
        supervisor = subprocess.Popen(
            [sys.executable, "-P", Path(__file__).with_name("supervisor.py"), *map(str, command)],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=subprocess.STDOUT,
            env={**os.environ, **OFFLINE, **env},
            cwd=cwd or log.parent,
            start_new_session=True,  # Ctrl-C reaches only us, and we end things in order.
        )
    try:
        yield Process(title, supervisor, log)
    finally:
        supervisor.communicate()
