"""The functions that are measured, each under its own functions-framework."""

import json
import os
import shutil
import subprocess
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from firestore_relay.emulator import loopback, tools
from firestore_relay.emulator.ports import is_listening, reserve_port
from firestore_relay.emulator.processes import OFFLINE, background
from firestore_relay.settings.envfile import read_env_file
from tests.support import hosting
from tests.support.events import PROJECT

OURS, EVERYTHING_ON, GOOGLE, EMPTY = "Ours", "Everything on", "Google's", "An empty function"
RELEASE = os.environ.get("BENCH_RELEASE", "673934f")  # The commit of the last release.
BASELINE = Path(__file__).with_name("baseline")
PARAMS = {
    "GCLOUD_PROJECT": PROJECT,
    "COLLECTION_PATH": "orders",
    "TABLE_ID": "orders",
    "BACKUP_COLLECTION": "bigqueryBackups",
    "AUDIT_COLUMNS": "true",
}
_EVERYTHING = {
    "COLLECTION_PATH": "**",
    "EXCLUDE_COLLECTIONS": "sessions, users/*/presence",
}
_REQUIREMENTS = hosting.SOURCE / "requirements.txt"
# Some installs of Python come without bytecode, and would compile the standard library at every start.
_KEEP_BYTECODE = {"PYTHONDONTWRITEBYTECODE": ""}
_EMPTY_FUNCTION = """
import functions_framework

@functions_framework.http
def empty(request):
    return ""
"""


@contextmanager
def all_of_them():
    """Two dicts by name: the contenders, and both releases as they would start without bytecode."""
    with tempfile.TemporaryDirectory() as folder, released_source() as released:
        sources = {OURS: hosting.SOURCE, RELEASE: released}
        built = {name: hosting.as_built(source, Path(folder, name)) for name, source in sources.items()}
        contenders = {
            **{name: partial(_image, source) for name, source in built.items()},
            EVERYTHING_ON: lambda env, logs: _image(built[OURS], env | _EVERYTHING, logs),
            GOOGLE: baseline,
            EMPTY: empty,
        }
        yield contenders, {name: partial(ours, source=source) for name, source in sources.items()}


def _image(built, env, folder):
    """The export's trigger as it is deployed, with the .env that its release ships."""
    shipped = read_env_file(built / ".env")
    return hosting.host("export_to_bigquery", shipped | env | _KEEP_BYTECODE, folder, source=built)


@contextmanager
def released_source():
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", RELEASE, "functions"], cwd=hosting.ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        yield Path(folder, "functions")


def ours(env, folder, target="export_to_bigquery", source=hosting.SOURCE):
    """Hosts one of our functions, which finds no bytecode of our modules."""
    source = hosting.as_uploaded(source, folder / "functions")
    return hosting.host(target, env | _KEEP_BYTECODE, folder, source=source)


def empty(env, folder):
    """A Python function that does nothing, which shows how much of our cost is the framework's."""
    shutil.copy(_REQUIREMENTS, folder)
    (folder / "main.py").write_text(_EMPTY_FUNCTION)
    return hosting.host("empty", env | _KEEP_BYTECODE | {"THREADS": "80"}, folder, source=folder)


@contextmanager
def baseline(env, folder):
    port = reserve_port()
    env = env | {
        "NODE_PATH": str(tools.npm_install("baseline", BASELINE) / "node_modules"),
        "NODE_ENV": "production",
        "FIREBASE_CONFIG": json.dumps({"projectId": PROJECT}),
        "PORT": str(port),
    }
    command = [tools.node_bin() / "node", BASELINE / "server.js"]
    with background("The baseline", command, log=folder / "baseline.log", env=env) as process:
        process.wait_until(lambda: is_listening(port))
        yield hosting.Function(process, port)


class Instance:
    def __init__(self, function, sink, *, exports):
        self.function = function
        self.sink = sink
        self._exports = exports

    def post(self, deliveries, concurrency):
        """Raises unless every event is acknowledged."""
        with ThreadPoolExecutor(concurrency) as pool:
            statuses = Counter(pool.map(lambda delivery: self.function.post(*delivery), deliveries))
        self.require(statuses.keys() <= {200, 204}, f"The answers were {dict(statuses)}")

    def deliver(self, deliveries, concurrency=1, *, exported=True):
        """Also raises unless each `exported` event gives one row, and BigQuery is asked for nothing else."""
        self.sink.ids.clear()
        self.sink.paths.clear()
        self.post(deliveries, concurrency)
        expected = [delivery.id for delivery in deliveries if self._exports and exported]
        self.require(sorted(self.sink.ids) == sorted(expected), "The rows do not match the events")
        self.require(all(path.endswith("/insertAll") for path in self.sink.paths), "A call was no insertAll")

    def require(self, condition, problem):
        if not condition:
            raise RuntimeError(f"{problem}. The function's output:\n{self.function.process.output()[-2500:]}")


@contextmanager
def fresh(contender, sink, env=None):
    """A new instance of a contender, which takes `sink` for BigQuery."""
    with tempfile.TemporaryDirectory() as folder, loopback.serve(sink) as url:
        env = PARAMS | {"BIGQUERY_EMULATOR_HOST": url} | (env or {})
        with contender(env, Path(folder)) as function:
            yield Instance(function, sink, exports=contender is not empty)
            function.kill()  # A polite stop waits seconds for the idle connections.


def deployed_python(*arguments, source=hosting.SOURCE):
    """The output of the Python that our function runs on, with its packages and no others."""
    python = tools.functions_venv(source / "requirements.txt") / "bin/python"
    env = PARAMS | OFFLINE | {"PYTHONPATH": str(source), "PYTHONDONTWRITEBYTECODE": "1"}
    return subprocess.check_output([python, *arguments], cwd=hosting.ROOT, env=env, text=True)
