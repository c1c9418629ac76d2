import gc
import io
import json
import os
import uuid
from contextlib import ExitStack
from pathlib import Path

import hypothesis
import pytest
import urllib3
from click.testing import CliRunner

from firestore_relay.__main__ import main
from firestore_relay.core import logs as relay_logs
from firestore_relay.emulator import loopback
from firestore_relay.emulator.processes import OFFLINE
from firestore_relay.registry import FEATURES, PARAMS, services_for
from firestore_relay.settings.load import load_settings
from tests.support import emulators, events
from tests.support.bigquery_proxy import BigQueryProxy
from tests.support.stand_ins import Queue, Sink

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("seeded")

os.environ.update(OFFLINE)
# Many containers set this. Each subprocess would then compile the package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# The emulators live too briefly to gain from the optimizing compiler.
os.environ["JAVA_TOOL_OPTIONS"] = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
for name in list(os.environ):
    if name.endswith("_EMULATOR_HOST") or name in [param.name for param in PARAMS]:
        del os.environ[name]

TESTS = Path(__file__).parent
# Few tests that take long. They go first, so that no worker is left alone with one at the end.
SLOWEST = ("acceptance/test_soak.py", "acceptance/project", "acceptance/emulator", "acceptance/runtime")


def pytest_collection_modifyitems(items):
    for item in items:
        emulated = {"firebase_hosts", "bigquery_url"}.intersection(item.fixturenames)
        if emulated and item.path.is_relative_to(TESTS / "unit"):
            raise pytest.UsageError(f"{item.nodeid} needs an emulator, so it belongs in tests/acceptance.")
    items.sort(key=lambda item: not any(item.path.is_relative_to(TESTS / slow) for slow in SLOWEST))


def pytest_collection_finish():
    """Spares the collector from searching the modules and the collected tests for garbage."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session")
def firebase_hosts(tmp_path_factory):
    if kept := emulators.kept():
        yield kept["firebase"]
        return
    with emulators.firestore_and_auth(tmp_path_factory.mktemp("suite")) as hosts:
        yield hosts


@pytest.fixture(scope="session")
def bigquery_url(tmp_path_factory):
    if kept := emulators.kept():
        yield kept["bigquery"]
        return
    with emulators.local_bigquery(tmp_path_factory.mktemp("bigquery")) as url:
        yield url


@pytest.fixture
def project(monkeypatch):
    """Gives the test a project of its own, which keeps tests apart on the shared emulators."""
    name = f"demo-{uuid.uuid4().hex[:12]}"
    monkeypatch.setenv("GCLOUD_PROJECT", name)
    return name


@pytest.fixture
def serve(monkeypatch):
    """Serves an Answer until the test ends, gives it a `url`, and points an emulator variable at it."""
    with ExitStack() as stack:

        def start(answer, variable=None):
            answer.url = stack.enter_context(loopback.serve(answer))
            if variable:
                bare = variable != "BIGQUERY_EMULATOR_HOST"
                monkeypatch.setenv(variable, answer.url.removeprefix("http://") if bare else answer.url)
            return answer

        yield start


@pytest.fixture
def sink(serve):
    return serve(Sink(), "BIGQUERY_EMULATOR_HOST")


@pytest.fixture
def queue(serve):
    return serve(Queue(), "CLOUD_TASKS_EMULATOR_HOST")


@pytest.fixture
def db(firebase_hosts, project, monkeypatch):
    """Gives a Firestore client, and points the product at the Firestore and Auth emulators."""
    for name, value in firebase_hosts.items():
        monkeypatch.setenv(name, value)
    return emulators.firestore_client(project)


@pytest.fixture
def bigquery_proxy(bigquery_url, serve):
    """Gives the fault proxy through which the product reaches local BigQuery."""
    return serve(BigQueryProxy(bigquery_url), "BIGQUERY_EMULATOR_HOST")


@pytest.fixture
def bq(bigquery_url, bigquery_proxy, monkeypatch):
    """Gives a client that bypasses the proxy. Tests share its project, since each further one slows it."""
    monkeypatch.setenv("BIGQUERY_PROJECT_ID", events.PROJECT)
    client = emulators.bigquery_client(events.PROJECT, bigquery_url)
    yield client
    for home in client.list_projects():
        for dataset in client.list_datasets(home.project_id):
            client.delete_dataset(dataset, delete_contents=True)
    urllib3.request("DELETE", f"{bigquery_url}/results", timeout=60)


@pytest.fixture
def configure(project, monkeypatch):
    """Puts params into the environment, for commands and hosted functions too, and gives fresh Services."""

    def apply(**values):
        for name, value in values.items():
            monkeypatch.setenv(name, value)
        return services_for(load_settings(os.environ, FEATURES))

    return apply


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs a command in this process, in an empty folder, and checks its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        relay_logs.configure("silent")
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture
def logs():
    """Gives the lines logged so far, parsed: all of them, or those with one message."""
    stream = io.StringIO()
    relay_logs.configure("debug", stream)

    def read(message=None):
        lines = map(json.loads, stream.getvalue().splitlines())
        return [line for line in lines if message in (None, line["message"])]

    return read
