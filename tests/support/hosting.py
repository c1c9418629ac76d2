"""Runs one of the real functions under functions-framework, in an environment like the deployed one."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from unittest import mock

import functions_framework
import psutil
import urllib3

from firestore_relay.emulator import tools
from firestore_relay.emulator.ports import HOST, is_listening, reserve_port
from firestore_relay.emulator.processes import background

ROOT = Path(__file__).parents[2]
SOURCE = ROOT / "functions"
_IMAGE_TIME = datetime(1980, 1, 1, 0, 0, 1, tzinfo=UTC).timestamp()


class Function:
    def __init__(self, process, port):
        self.process = process
        self.url = f"http://{HOST}:{port}/"
        self._pool = urllib3.PoolManager(maxsize=100, retries=False, timeout=120)

    def post(self, headers, body):
        """Sends a request, and returns the HTTP status. `function.post(*delivery)` sends an event."""
        return self._pool.request("POST", self.url, headers=headers, body=body).status

    def hang_up(self):
        """Closes the idle connections."""
        self._pool.connection_from_url(self.url).close()
        self._pool.clear()

    def logs(self):
        return [json.loads(line) for line in self.process.output().splitlines() if line.startswith('{"')]

    def processes(self):
        return psutil.Process(self.process.supervisor.pid).children(recursive=True)

    def kill(self):
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()


def as_uploaded(source, folder):
    """Copies the source without what a deploy leaves out."""
    return shutil.copytree(source, folder, ignore=shutil.ignore_patterns("__pycache__", "venv"))


def as_built(source, folder, only="."):
    """Copies the source as Google's buildpacks do: compiled, and then with one time for every file."""
    built = as_uploaded(source, folder)
    python = tools.functions_venv(built / "requirements.txt") / "bin/python"
    subprocess.run([python, "-E", "-m", "compileall", "-f", "-q", only], cwd=built, check=True)
    for path in built.rglob("*"):
        os.utime(path, (_IMAGE_TIME, _IMAGE_TIME))
    return built


def in_process(target):
    """Hosts a function inside this process, with the params in the environment. Returns its `post`."""
    with mock.patch.dict(os.environ), mock.patch.object(sys, "path", list(sys.path)):
        client = functions_framework.create_app(target, str(SOURCE / "main.py")).test_client()
    return lambda headers, body: client.post("/", headers=headers, data=body).status_code


@contextmanager
def host(target, env, folder, *, source=SOURCE, port=None):
    """Serves `target` with the params in `env`. Its output is appended to a file in `folder`."""
    port = port or reserve_port()
    venv = tools.functions_venv(source / "requirements.txt")
    command = [venv / "bin/functions-framework", "--target", target, "--host", HOST, "--port", port]
    log = folder / f"{target}.log"
    with background(target, command, log=log, env={"PYTHONUNBUFFERED": "1", **env}, cwd=source) as process:
        process.wait_until(lambda: is_listening(port))
        yield Function(process, port)
