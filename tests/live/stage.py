"""Writes the run's codebases, and gives the demo's steps and the other checks a stage in the cloud."""

import json
import os
import shutil
import time
from contextlib import chdir, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest import mock

from firestore_relay.__main__ import main
from firestore_relay.adapters.resources import job_id
from firestore_relay.cli import output
from firestore_relay.core.errors import RelayError
from firestore_relay.emulator.demo.stage import Stage
from firestore_relay.emulator.processes import background
from firestore_relay.project.scaffold import codebase_files, write_files
from firestore_relay.registry import FEATURES, services_for
from firestore_relay.settings.codebase import require_codebase
from firestore_relay.settings.load import load_settings
from firestore_relay.settings.model import CLAIMS_FUNCTION, JOBS_FUNCTION, QUEUE_FUNCTION, UPKEEP_FUNCTION
from tests.live.project import REGION

_EXPORT_CALL = "    relay.export_change(event)\n"
_RULES = """\
// Written by the run {mark} of scripts/live.
rules_version = '2';
service cloud.firestore {{
  match /databases/{{database}}/documents {{
    match /posts/{{id}} {{
      allow read;
    }}
  }}
}}
"""


def write_project(root, database, params):
    """Writes what `init` would, with these params, closed rules and our own functions. It keeps the venv."""
    shutil.rmtree(root / "functions/firestore_relay", ignore_errors=True)
    (root / "functions/tables.yml").unlink(missing_ok=True)
    files = {name: content.decode() for name, content in codebase_files().items()}
    names = {"database": database, "location": REGION, "rules": "firestore.rules", "indexes": "indexes.json"}
    files["firebase.json"] = json.dumps(json.loads(files["firebase.json"]) | {"firestore": names}, indent=2)
    files["firestore.rules"] = _RULES.format(mark=database)
    files["indexes.json"] = '{\n  "indexes": [],\n  "fieldOverrides": []\n}\n'
    files["functions/.env"] += f"\nDATABASE={database}\n{params}"
    files["functions/main.py"] = (
        files["functions/main.py"].replace(_EXPORT_CALL, f"    fail_at_first(event)\n{_EXPORT_CALL}")
        + Path(__file__).with_name("own_functions.py.txt").read_text()
    )
    del files[".firebaserc"]
    write_files(root, {name: text.encode() for name, text in files.items()})
    return require_codebase(root)


class CloudStage(Stage):
    """Steers one codebase's deployed functions through Google's APIs."""

    def __init__(self, project, record, codebase):
        self.project, self.record, self.codebase = project, record, codebase
        super().__init__(self.services().settings, project.endpoint("bigquery"), main, output)

    def services(self):
        """Returns the product's own clients, under the params that a command would have now."""
        params = self.codebase.read_params(self.project.id, None)
        return services_for(load_settings({**params, **os.environ}, FEATURES))

    @contextmanager
    def using(self, **params):
        """Has the commands run in this codebase, with these params above its own."""
        with chdir(self.codebase.root), mock.patch.dict(os.environ, params):
            yield

    @contextmanager
    def beyond_stand_ins(self):
        """Marks checks that no stand-in can pass. A rehearsal runs their code once, and ignores a failure."""
        if self.project.is_real:
            yield
            return
        try:
            with mock.patch.object(self.project, "patience_seconds", 0):
                yield
        except RelayError as error:
            output.say(f"The stand-ins cannot show this: {str(error)[:300]}")

    def create_database(self):
        """Creates the codebase's database, and records its datasets, which the product is to create."""
        project, name = self.project, self.settings.database
        self.record.add("firestore", f"v1/{project.name}/databases/{name}")
        database = {"type": "FIRESTORE_NATIVE", "locationId": REGION}
        project.complete("POST", "firestore", f"v1/{project.name}/databases", database, databaseId=name)
        for dataset in (self.dataset, f"{self.dataset}_app"):
            self.record.add("bigquery", f"bigquery/v2/{project.name}/datasets/{dataset}")

    def execute(self, command, log_name, env):
        """Runs a program that cannot outlive the run, and raises with the end of its output if it fails."""
        log = self.record.output(log_name)
        output.say(f"The output goes to {log}")
        with background(log_name, command, log=log, env=env, cwd=self.codebase.root) as process:
            if process.supervisor.wait():
                raise RelayError(f"{log} ends in a failure:\n{process.output()[-1500:]}")

    def deploy(self, *flags):
        command, env = self.project.firebase(self.record.output(""))
        flags = ["--project", self.project.id, "--non-interactive", *flags]
        output.say(f"$ firebase deploy {' '.join(flags)}")
        self.execute([*command, "deploy", *flags], "deploy.log", env | {"NO_COLOR": "1"})

    def add_user(self, uid):
        self.record.add("identitytoolkit", f"v1/{self.project.name}/accounts")
        self.auth.create_user(uid=uid, display_name=self.record.id)

    def cause(self, trouble):
        self.db.document("switches/bigquery").set({"trouble": trouble})

    def swallowed(self):
        return self.logged("Row swallowed")

    def logged(self, message):
        conditions = [
            'resource.type="cloud_run_revision"',
            f'timestamp>="{self.record.began.isoformat()}"',
            f'jsonPayload.message="{message}"',
        ]
        search = {"resourceNames": [self.project.name], "filter": " AND ".join(conditions), "pageSize": 1000}
        return len(list(self.project.items("logging", "v2/entries:list", "entries", body=search)))

    def settle(self):
        time.sleep(self.project.delivery_seconds)
        self.expect("The list of tasks that are due", self._due_tasks, [])

    def exhaust_retries(self):
        self.settle()

    def run_upkeep(self):
        before = self.logged("Upkeep finished")
        job = f"v1/{self.project.region}/jobs/{job_id(UPKEEP_FUNCTION, REGION)}"
        self.project.call("POST", "cloudscheduler", f"{job}:run", {})
        self.expect("Whether upkeep has finished", lambda: self.logged("Upkeep finished") > before, True)

    def comes_true(self, condition):
        return self.project.comes_true(condition)

    def _due_tasks(self):
        soon = datetime.now(UTC) + timedelta(seconds=10 * self.project.backoff_seconds)
        return [
            task["name"]
            for queue in (QUEUE_FUNCTION, CLAIMS_FUNCTION, JOBS_FUNCTION)
            for task in self.project.items("cloudtasks", f"v2/{self.project.region}/queues/{queue}/tasks")
            if datetime.fromisoformat(task["scheduleTime"]) < soon
        ]
