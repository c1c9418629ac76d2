"""Points the run at emulators and stand-ins, and keeps it from reaching any other host.

The Firebase CLI deploys to the stand-in, and the Emulator Suite runs the same codebase. The stand-in passes
on the calls that steer the functions: the deploy's hook, the scheduler's job, the queues and the logs.
"""

import fcntl
import json
import logging
import os
import re
import shlex
import shutil
import socket
import struct
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import flask
from google.oauth2.credentials import Credentials

from firestore_relay.adapters.endpoints import Endpoint
from firestore_relay.cli import output
from firestore_relay.emulator import loopback, tools
from firestore_relay.emulator.emulate import any_ports, emulate
from firestore_relay.emulator.ports import HOST
from firestore_relay.prepare.environment import Venv
from firestore_relay.registry import PARAMS, services_for
from firestore_relay.settings.envfile import env_line, read_env_file
from firestore_relay.settings.model import JOBS_FUNCTION
from firestore_relay.upkeep.first_run.record import ENTRY
from firestore_relay.upkeep.first_run.task import HOOK_BODY
from tests.live.project import REGION, Project
from tests.live.stage import write_project
from tests.live.stand_in import Google
from tests.support import deploy_cloud
from tests.support.deploy_first_run import let_time_pass
from tests.support.deploying import firebase_for

PROJECT = "demo-rehearsal"
_INSIDE = "FIRESTORE_RELAY_REHEARSAL"
_UNSHARE = ["unshare", "--net", "--map-root-user"]
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1
_CLIENTS = ("FIRESTORE", "FIREBASE_AUTH", "BIGQUERY", "CLOUD_TASKS")


def isolate(folder):
    """Installs the tools, and goes on in a network namespace that has only loopback, where there are such."""
    if _INSIDE in os.environ:
        with socket.socket() as any_socket:
            fcntl.ioctl(any_socket, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
    else:
        (folder / "record.json").unlink(missing_ok=True)  # What a killed rehearsal made has died with it.
        tools.install_all()
        Venv(write_project(folder / "story", "none", "")).update()
        if (
            shutil.which("unshare")
            and subprocess.run([*_UNSHARE, "true"], capture_output=True).returncode == 0
        ):
            os.execvpe("unshare", [*_UNSHARE, *sys.orig_argv], os.environ | {_INSIDE: "1"})
        output.note("This machine gives no network namespace. The run and the CLI still refuse other hosts.")
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]
    sys.addaudithook(refuse_other_hosts)


def refuse_other_hosts(event, arguments):
    """Raises if this process is about to look up or connect to anything but loopback. It is an audit hook."""
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event == "socket.connect" and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if host not in (HOST, "localhost", "::1"):
        raise PermissionError(f"A rehearsal may not reach {host}.")


class StandInProject(Project):
    """Calls the emulators that the environment names, and the stand-in for every other API."""

    is_real = False
    poll_seconds = 0.5
    patience_seconds = 240
    delivery_seconds = 0  # The stand-in lists a queue's tasks only once the emulators have settled.
    backoff_seconds = 2

    def __init__(self, project_id):
        super().__init__(project_id)
        self.google = Google(project_id)
        self.google.hooks["POST .*:listCollectionIds"] = self._collections

    def credentials(self):
        return Credentials("owner")

    def endpoint(self, api):
        emulators = {
            "bigquery": os.environ["BIGQUERY_EMULATOR_HOST"],
            "identitytoolkit": f"http://{os.environ['FIREBASE_AUTH_EMULATOR_HOST']}/{api}.googleapis.com",
        }
        return Endpoint(api, emulators.get(api, self.google.url), google=False)

    def firebase(self, folder):
        return firebase_for(self.google, folder)

    def _collections(self, body):
        url = f"http://{os.environ['FIRESTORE_EMULATOR_HOST']}{flask.request.path}"
        return json.loads(loopback.call("POST", url, body))


class RehearsedProject(StandInProject):
    """Also starts the emulators, and has them run the functions."""

    def __init__(self):
        super().__init__(PROJECT)
        self._ports = any_ports()

    def function_url(self, name):
        return f"http://{HOST}:{self._ports['functions']}/{self.id}/{REGION}/{name}"

    def gcloud(self):
        return {"PATH": f"{self._programs}{os.pathsep}{os.environ['PATH']}", "STAND_IN": self.google.url}

    @contextmanager
    def serving(self, codebase):
        self._programs = codebase.root.with_name("bin")
        self._programs.mkdir(exist_ok=True)
        stand_in = shlex.join([sys.executable, "-P", str(Path(__file__).with_name("gcloud.py"))])
        (self._programs / "gcloud").write_text(f'#!/bin/sh\nexec {stand_in} "$@"\n')
        (self._programs / "gcloud").chmod(0o755)
        # The emulators spell out each default, and `status` follows a first run only under the same texts.
        given = read_env_file(codebase.source / ".env")
        defaults = [
            env_line(each.name, each.default) for each in PARAMS if each.default and each.name not in given
        ]
        (codebase.source / f".env.{self.id}").write_text("\n".join(defaults))
        logging.getLogger("werkzeug").setLevel(logging.WARNING)
        output.say("Starting the Emulator Suite, local BigQuery and the stand-in.")
        with (
            deploy_cloud.serving(self.google),
            emulate(codebase, self.id, ports=self._ports, clock=False) as emulation,
        ):
            os.environ.update(
                {name: emulation.hosts[name] for name in map("{}_EMULATOR_HOST".format, _CLIENTS)}
            )
            self.google.hooks |= self._hooks(emulation)
            self.call(
                "DELETE", "bigquery", f"bigquery/v2/{self.name}/datasets/local"
            )  # It starts with this one.
            try:
                yield
            finally:
                shutil.copy(emulation.suite.log, codebase.root.with_name("emulators.log"))

    def _hooks(self, emulation):
        def first_run(body):
            """Delivers the hook's task, and plays the clock, since the emulator's queue has none."""
            services, task = services_for(emulation.settings), HOOK_BODY
            for _ in range(4):  # These tasks provision, start the imports, and see them end.
                loopback.call("POST", self.function_url(JOBS_FUNCTION), task, self.patience_seconds)
                emulation.settle(self.patience_seconds)
                let_time_pass(services)
                task = {"data": {ENTRY: "next"}}
            return {}

        def entries(search):
            message = re.search('message=(".*")', search["filter"])[1]
            return {"entries": [{}] * len(re.findall(f'"message": ?{message}', emulation.suite.output()))}

        return {
            f"POST .*/queues/{JOBS_FUNCTION}/tasks": first_run,
            "GET .*/queues/[^/]+/tasks": lambda body: emulation.settle(self.patience_seconds) or {},
            "POST .*/jobs/[^/]+:run": lambda body: emulation.run_upkeep() or {},
            "POST /v2/entries:list": entries,
        }
