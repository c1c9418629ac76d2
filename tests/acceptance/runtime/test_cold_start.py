"""What a deployed instance loads, and that it serves its full concurrency."""

import os
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import msgspec
import pytest

from firestore_relay import __version__
from firestore_relay.changelog.events import decode_change
from firestore_relay.changelog.rows import change_rows
from firestore_relay.emulator.loopback import Response
from firestore_relay.export.group_commit import LARGEST_SHARED
from firestore_relay.export.task_format import task_for
from firestore_relay.settings.params import CONCURRENCY
from tests.support import events
from tests.support.hosting import SOURCE, as_built, host
from tests.support.stand_ins import StandIn

TRIGGER, TASK = "export_to_bigquery", "syncBigQuery"
LIST_IMPORTS = {"PYTHONPROFILEIMPORTTIME": "1"}

NEVER_SERVING = {
    "firebase_functions",
    "firestore_relay.cli",
    "firestore_relay.doctor",
    "firestore_relay.emulator",
    "firestore_relay.project",
    "firestore_relay.upkeep",
    "firestore_relay.runtime.manifest",
    "firestore_relay.settings.deployment",
}
# What gunicorn's control socket and protobuf's pure Python implementation would bring.
UNUSED_PARTS = {"asyncio", "google.protobuf.text_format"}
ONLY_TO_PROVISION = {"firestore_relay.features", "firestore_relay.warehouse", "google.cloud.bigquery"}
ONLY_TO_ENQUEUE = {"firebase_admin", "tenacity"}
ONLY_TO_BACK_UP = {"google.cloud.firestore_v1", "grpc"}


@pytest.fixture
def export(configure, serve, sink, queue):
    """Turns everything on, so that only laziness keeps a module out. No test gets as far as these two."""
    for variable in ("FIRESTORE_EMULATOR_HOST", "FIREBASE_AUTH_EMULATOR_HOST"):
        serve(StandIn(), variable)
    services = configure(
        COLLECTION_PATH="posts",
        BACKUP_COLLECTION="backups",
        SHOP_USERS_COLLECTION="customerUsers",
        ERP_USERS_COLLECTION="erpUsers",
    )
    return services.settings.exports["default"]


@contextmanager
def instance(target, env, folder, source=SOURCE):
    with host(target, env, folder, source=source) as function:
        yield function
        function.kill()  # A polite stop waits seconds for the idle connections.


def request_for(target, export, text="hello"):
    """Returns the headers and body that make the trigger, or the task, insert one row."""
    delivery = events.write("posts/a", None, {"text": text})
    if target == TRIGGER:
        return delivery
    event_rows = change_rows(export, decode_change(delivery.event))
    task = task_for(export.name, str(export.changelog), event_rows, None)
    return events.task(msgspec.json.encode({"data": task}))


def loaded(function):
    """Every module that the master or the worker has imported, and the packages above those."""
    modules = re.findall(r"^import time:.*\| +(\S+)$", function.process.output(), re.MULTILINE)
    return {module.rsplit(".", cut)[0] for module in modules for cut in range(module.count(".") + 1)}


@pytest.mark.parametrize(
    ("target", "handler", "other_handler"), [(TRIGGER, "trigger", "task"), (TASK, "task", "trigger")]
)
def test_a_healthy_insert_loads_no_sdk(target, handler, other_handler, export, sink, tmp_path):
    with instance(target, LIST_IMPORTS, tmp_path) as function:
        assert function.post(*request_for(target, export)) == 200
        modules = loaded(function)

    assert len(sink.rows) == 1
    assert {f"firestore_relay.export.{handler}", "orjson"} <= modules
    assert not modules & (NEVER_SERVING | ONLY_TO_PROVISION | ONLY_TO_ENQUEUE | ONLY_TO_BACK_UP)
    assert not modules & {"firestore_relay.claims", f"firestore_relay.export.{other_handler}", *UNUSED_PARTS}


def test_an_image_runs_the_bytecode_of_its_build_unless_a_file_has_changed(export, sink, tmp_path):
    built = as_built(SOURCE, tmp_path / "image", only="firestore_relay/export")
    edited, resized = (built / f"firestore_relay/export/{name}.py" for name in ("attempt", "group_commit"))
    edited.touch()
    times = resized.stat()
    resized.write_text(resized.read_text() + "\n")
    os.utime(resized, (times.st_atime, times.st_mtime))

    with instance(TRIGGER, {"PYTHONVERBOSE": "1"}, tmp_path, built) as function:
        assert function.post(*request_for(TRIGGER, export)) == 200
        output = function.process.output()

    compiled = re.findall(r"^# code object from \S+/firestore_relay/export/(\w+)\.py$", output, re.MULTILINE)
    assert (sorted(compiled), len(sink.rows)) == (["attempt", "group_commit"], 1)


def test_an_instance_logs_its_version(export, tmp_path):
    with instance(TRIGGER, {}, tmp_path) as function:
        assert function.post(*request_for(TRIGGER, export)) == 200
        started = [line for line in function.logs() if line["message"] == "Started"]

    assert [(line["function"], line["version"]) for line in started] == [(TRIGGER, __version__)]


def test_the_queues_client_is_loaded_by_the_first_failure(export, sink, queue, tmp_path):
    sink.script.extend([Response.of(503, {})] * 2)
    with instance(TRIGGER, LIST_IMPORTS | {"BACKUP_COLLECTION": "NONE"}, tmp_path) as function:
        assert function.post(*request_for(TRIGGER, export)) == 200
        modules = loaded(function)

    assert len(queue.tasks) == 1
    assert modules >= ONLY_TO_ENQUEUE
    assert not modules & (NEVER_SERVING | ONLY_TO_PROVISION | {"google.cloud.firestore_v1"})


@pytest.mark.parametrize(
    ("target", "collection"),
    [
        ("on_shop_user_permission_changed", "customerUsers"),
        ("on_erp_user_document_created", "erpUsers"),
        ("on_erp_user_document_deleted", "erpUsers"),
    ],
)
def test_a_claims_function_loads_nothing_of_the_export(target, collection, export, tmp_path):
    # It names no possible user, so the function builds its clients and then has nobody to ask about.
    delivery = events.write(f"{collection}/{'x' * 200}", None, {"status": "approved"})
    with instance(target, LIST_IMPORTS, tmp_path) as function:
        assert function.post(*delivery) == 200
        modules = loaded(function)

    assert {"firestore_relay.claims.sync", "firebase_admin", "google.cloud.firestore_v1"} <= modules
    assert not modules & (NEVER_SERVING | ONLY_TO_PROVISION | {"firestore_relay.export"})


@pytest.mark.parametrize("target", [TRIGGER, TASK])
def test_an_instance_serves_its_concurrency_at_once_and_keeps_the_connections(
    target, export, serve, tmp_path
):
    everyone, connections = threading.Barrier(CONCURRENCY, timeout=20), []

    def answer_when_all_have_come(request):
        connections.append(threading.current_thread())  # The server has one thread for each connection.
        everyone.wait()
        return Response.of(200, {})

    serve(answer_when_all_have_come, "BIGQUERY_EMULATOR_HOST")
    # Too large to share a request, so each row needs a thread and a connection of its own.
    request = request_for(target, export, "x" * LARGEST_SHARED)
    with instance(target, {}, tmp_path) as function, ThreadPoolExecutor(CONCURRENCY) as pool:
        for _ in range(2):
            assert set(pool.map(lambda _: function.post(*request), range(CONCURRENCY))) == {200}

    assert len(connections) == 2 * CONCURRENCY
    assert len(set(connections)) == CONCURRENCY
