"""What `firebase deploy` would make of a codebase, as far as that can be found out offline."""

import json
import re
import subprocess
import tempfile
import zipfile
from pathlib import Path

from firestore_relay import __version__
from firestore_relay.emulator import servers, tools
from firestore_relay.emulator.ports import free_port
from firestore_relay.emulator.processes import OFFLINE, background
from firestore_relay.settings.model import QUEUE_RETRY_SECONDS
from firestore_relay.settings.params import THREADS
from tests.support import hosting

PROJECT = "demo-deploy"


def discover(main, **names):
    """The endpoints that this text of main.py declares with the params in the environment, by name."""
    exec(main, names)
    functions = [value for value in names.values() if hasattr(value, "__firebase_endpoint__")]
    return {f.__firebase_endpoint__.entryPoint: f.__firebase_endpoint__ for f in functions}


def dry_deploy(*roots, packaged):
    """For each project, the report of deploy_check.cjs, with the upload unpacked if it is in `packaged`.

    One process checks them all, since loading firebase-tools takes longer than a check.
    """
    for root in roots:
        (root / "functions/venv").symlink_to(_functions_venv())
    for root in packaged:
        (root / "upload").mkdir()
    work = Path(tempfile.mkdtemp(dir=roots[0]))
    script = Path(__file__).with_name("deploy_check.cjs")
    command = [tools.node_bin() / "node", script, tools.firebase_tools(), PROJECT, *roots]
    env = servers.firebase_env(work) | {
        "LOG_LEVEL": "info",
        "MAX_INSTANCES": "3",
    }  # Only the shell has these.
    env["DISCOVERY_PORT"] = str(free_port())
    with background("The deploy check", command, log=work / "log", env=env) as process:
        for root in roots:
            process.wait_until((root / "report.json").exists)
        process.wait_until(lambda: process.supervisor.poll() is not None)
    return [_report(root) for root in roots]


def _report(root):
    report = json.loads((root / "report.json").read_text())
    if (root / "upload.zip").exists():
        with zipfile.ZipFile(root / "upload.zip") as archive:
            archive.extractall(root / "upload")
            report |= {"files": archive.namelist(), "upload": root / "upload"}
    report["endpoints"] = {endpoint["id"]: endpoint for endpoint in report.get("endpoints", ())}
    return report


def _functions_venv():
    return tools.functions_venv(hosting.SOURCE / "requirements.txt")


def assert_deployable(report):
    """Checks the report of a codebase with the committed params."""
    assert report.get("error") is None, report["said"]
    assert report["codebase"] == "firestore-relay"
    triggers = {
        name: (
            trigger["eventType"].partition(".v1.")[2],
            trigger["eventFilterPathPatterns"]["document"],
            trigger["retry"],
        )
        for name, endpoint in report["endpoints"].items()
        if (trigger := endpoint.get("eventTrigger"))
    }
    assert triggers == {
        "export_to_bigquery": ("written.withAuthContext", "posts/{documentId}", True),
        "on_shop_user_permission_changed": ("written", "customerUsers/{documentId}", True),
        "on_erp_user_document_created": ("created", "erpUsers/{documentId}", True),
        "on_erp_user_document_deleted": ("deleted", "erpUsers/{documentId}", True),
    }
    for name, endpoint in report["endpoints"].items():
        working = name in ("relayJobs", "upkeep")
        options = [endpoint[key] for key in ("runtime", "maxInstances", "timeoutSeconds", "cpu")]
        assert options == ["python313", 20, 540 if working else 120, 1]
        assert endpoint["availableMemoryMb"] >= 256
        assert (
            int(report["env"].get("THREADS", THREADS.default))
            >= endpoint["concurrency"]
            == (1 if working else 80)
        )
    assert report["endpoints"]["upkeep"]["scheduleTrigger"]["schedule"] == "every 15 minutes"
    assert not report["endpoints"]["relayJobs"]["taskQueueTrigger"].get("invoker")

    jobs, queue = sorted(report["queues"], key=lambda queue: queue["name"])
    assert jobs["name"].endswith("/relayJobs") and jobs["rateLimits"]["maxConcurrentDispatches"] == 10
    assert queue["name"] == f"projects/{PROJECT}/locations/us-central1/queues/syncBigQuery"
    assert queue["rateLimits"] == {"maxConcurrentDispatches": 500, "maxDispatchesPerSecond": 100}
    assert (queue["retryConfig"]["maxAttempts"], queue["retryConfig"]["minBackoff"]) == (5, "60s")
    assert queue["retryConfig"]["maxRetryDuration"] == f"{QUEUE_RETRY_SECONDS}s"
    assert not report["endpoints"]["syncBigQuery"]["taskQueueTrigger"].get("invoker")
    for api in ("bigquery", "cloudscheduler", "cloudtasks", "firestore", "identitytoolkit"):
        assert f"{api}.googleapis.com" in report["apis"]

    assert {name.split("/")[0] for name in report["files"]} == {
        "main.py",
        "requirements.txt",
        "firestore_relay",
    }
    assert not [
        name for name in report["files"] if re.search("__pycache__|/(doctor|emulator|project)/", name)
    ]
    assert_targets_load(report)


def assert_targets_load(report):
    """Starts each function from the upload, with only its requirements installed, as an instance would."""
    targets = {e["entryPoint"].replace("-", "."): "eventTrigger" in e for e in report["endpoints"].values()}
    command = [
        _functions_venv() / "bin/python",
        "-P",
        Path(__file__).with_name("deploy_targets.py"),
        *targets,
    ]
    env = report["env"] | OFFLINE | {"LOG_EXECUTION_ID": "true", "PYTHONUNBUFFERED": "1"}
    result = subprocess.run(command, cwd=report["upload"], env=env, capture_output=True, text=True)
    lines = [
        json.loads(line) for line in (result.stdout + result.stderr).splitlines() if line.startswith("{")
    ]

    def logged(message, field):
        return {line["function"]: line[field] for line in lines if line["message"] == message}

    assert logged("Started", "version") == dict.fromkeys(targets, __version__), result.stdout + result.stderr
    # A trigger refuses what is not a CloudEvent, and the task function acknowledges it.
    assert logged("Answered", "status") == {
        name: 400 if is_trigger else 200 if name == "syncBigQuery" else None
        for name, is_trigger in targets.items()
    }, result.stdout + result.stderr
