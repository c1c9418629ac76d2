"""Runs the Firebase CLI's own `emulators:exec` and `emulators:start`, on a prepared project."""

import json
import os
import re
import shlex
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
import urllib3

from firestore_relay.emulator import servers, tools
from firestore_relay.emulator.emulate import any_ports
from firestore_relay.emulator.ports import HOST, reserve_port
from firestore_relay.emulator.processes import OFFLINE
from firestore_relay.project.scaffold import write_codebase
from tests.support.hosting import ROOT

DOCUMENTED = re.search(r"```js\n(.*?)```", (ROOT / "docs/testing.md").read_text(), re.DOTALL)[1]
MORE = """
const db = getFirestore();
const column = async (sql) => (await relay("query", sql)).map((row) => Object.values(row)[0]);

test("no event is lost, and each has its place", async () => {
  const batch = db.batch();
  for (let i = 0; i < 100; i++) batch.set(db.doc(`posts/p${i}`), { i });
  await batch.commit();
  for (let n = 1; n <= 6; n++) await db.doc("posts/counter").set({ n });
  await db.doc("posts/p0").delete();
  await db.doc("posts/p0").set({ i: -1 });
  await relay("settle");
  assert.deepEqual(await column("SELECT COUNT(*) FROM firestore_export.posts_raw_changelog"), [109]);
  const latest = "SELECT data FROM firestore_export.posts_raw_latest WHERE document_id IN ('counter', 'p0')";
  assert.deepEqual(await column(`${latest} ORDER BY document_id`), ['{"n":6}', '{"i":-1}']);
});

test("each upkeep refreshes the typed tables, and a reset removes all but the user's own table", async () => {
  await relay("upkeep");
  assert.deepEqual(await column("SELECT n FROM app.posts WHERE n IS NOT NULL"), [6]);
  await db.doc("posts/counter").set({ n: 7 });
  await relay("upkeep");
  assert.deepEqual(await column("SELECT n FROM app.posts WHERE n IS NOT NULL"), [7]);
  await relay("query", "CREATE TABLE app.theirs AS SELECT 1 AS n");
  await relay("reset");
  assert.deepEqual(await column("SELECT table_name FROM app.INFORMATION_SCHEMA.TABLES"), ["theirs"]);
  assert.deepEqual(await column("SELECT event_id FROM firestore_export.posts_raw_changelog"), []);
  assert.deepEqual([await db.listCollections(), (await getAuth().listUsers()).users], [[], []]);
});

test("settling waits for a task's retry", async () => {
  await fetch("http://127.0.0.1:9050/__faults", { method: "PUT", body: '{"status": 503}' });
  await db.doc("posts/late").set({});
  await assert.rejects(relay("settle?timeout=6"), /not settled after 6 s/);
  await fetch("http://127.0.0.1:9050/__faults", { method: "DELETE" });
  await relay("settle");
  assert.deepEqual(await column("SELECT document_id FROM firestore_export.posts_raw_latest"), ["late"]);
});

test("a mistake gets a sentence, and a web page gets nothing", async () => {
  await assert.rejects(relay("query", "SELECT * FROM firestore_export.absent"), /"code": 400.*absent/);
  await assert.rejects(relay("settle?timeout=soon"), /number of seconds/);
  await assert.rejects(relay("setle"), /__settle/);
  const headers = { Origin: "http://localhost:3000" };
  assert.equal((await fetch("http://127.0.0.1:9050/__reset", { method: "POST", headers })).status, 403);
});
"""
IN_PYTEST = """
def test_the_fixture_joins_them(relay):
    assert relay.query("SELECT document_id AS id FROM firestore_export.posts_raw_latest") == [{"id": "late"}]
"""


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Prepares one project for all tests. Each sets its own params in .env.local."""
    root = tmp_path_factory.mktemp("plain")
    write_codebase(root)
    subprocess.run([sys.executable, "-m", "firestore_relay", "prepare"], cwd=root, check=True)
    return root


@pytest.fixture
def port(root):
    """Puts the emulators on free ports, and returns that of BigQuery."""
    ports = any_ports()
    config = json.loads((root / "firebase.json").read_text())
    config["emulators"] |= {name: {"host": HOST, "port": port} for name, port in ports.items()}
    config["emulators"]["firestore"]["websocketPort"] = reserve_port()
    (root / "firebase.json").write_text(json.dumps(config))
    return ports["bigquery"]


@contextmanager
def firebase(root, *arguments):
    """Runs the Firebase CLI as a user would. The process's `family()` lists all that it started.

    Only ports.cjs is loaded into it, so that parallel tests do not choose the same port.
    """
    name = uuid.uuid4().hex
    own = {key: value for key, value in os.environ.items() if "EMULATOR" not in key and "PROJECT" not in key}
    env = own | OFFLINE | servers.firebase_env(root) | tools.firestore_emulator_env() | {"FAMILY": name}
    del env["FUNCTIONS_EMULATOR_PARALLEL"]

    def family():
        found = psutil.process_iter(["environ", "status", "cmdline"])
        return [each for each in found if (each.info["environ"] or {}).get("FAMILY") == name]

    node = [tools.node_bin() / "node", "--require", Path(tools.__file__).with_name("ports.cjs")]
    command = [*node, tools.firebase_tools() / "lib/bin/firebase.js", *arguments]
    with (root / "output.log").open("w") as output:
        process = subprocess.Popen(command, cwd=root, env=env, stdout=output, stderr=subprocess.STDOUT)
    process.family, process.output = family, (root / "output.log").read_text
    try:
        yield process
    finally:
        for member in family():
            with suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait()


def eventually(condition, seconds=120):
    end = time.monotonic() + seconds
    while not (holds := condition()) and time.monotonic() < end:
        time.sleep(0.2)
    return holds


def test_exec_runs_the_documented_test_and_leaves_no_process(port, root):
    packages = tools.npm_install("baseline", ROOT / "tests/bench/baseline")  # It has firebase-admin.
    (root / "node_modules").symlink_to(packages / "node_modules")
    (root / "relay.test.mjs").write_text((DOCUMENTED + MORE).replace("9050", str(port)))
    (root / "test_app.py").write_text(IN_PYTEST)
    (root / "functions/.env.local").write_text("TYPED_DATASET=app\nQUEUE_MIN_BACKOFF_SECONDS=8\n")
    python = shlex.quote(sys.executable)
    script = (
        f"node --test relay.test.mjs && {python} -m pytest -q && {python} -m firestore_relay log posts/late"
    )

    before = set(root.glob("firestore-relay-*/"))

    with firebase(root, "emulators:exec", script) as run:
        assert run.wait(400) == 0, run.output()
        assert eventually(lambda: not run.family(), 5), [each.info["cmdline"] for each in run.family()]

    assert re.search(r"pass 5\n.*fail 0\n.*1 passed.*CREATE", run.output(), re.DOTALL)
    assert set(root.glob("firestore-relay-*/")) == before  # TMPDIR is this folder.


def test_start_survives_an_edit_and_ours_end_when_it_is_killed(port, root):
    off = ("UPKEEP_SCHEDULE", "VERIFY_EVERY", "CLAIMS_AUDIT_EVERY", "AUTO_REPAIR")  # So it is ready sooner.
    (root / "functions/.env.local").write_text("".join(f"{name}=\n" for name in off))
    emulators = json.loads((root / "firebase.json").read_text())["emulators"]
    documents = "v1/projects/demo-firestore-relay/databases/(default)/documents"

    def post(endpoint, body=None):
        return urllib3.request("POST", f"http://{HOST}:{port}/__{endpoint}", body=body, timeout=150).json()

    def export(name):
        url = f"http://{HOST}:{emulators['firestore']['port']}/{documents}/posts/{name}"
        urllib3.request("PATCH", url, json={}, headers={"Authorization": "Bearer owner"}, timeout=60)
        assert post("settle") == {}

    def count(program):
        return sum(program in " ".join(each.info["cmdline"]) for each in run.family())

    with firebase(root, "emulators:start") as run:
        assert eventually(lambda: "All emulators ready" in run.output()), run.output()
        export("a")
        with (root / "functions/main.py").open("a") as main:
            main.write("# Edited.\n")
        assert eventually(lambda: run.output().count("Loaded functions definitions") == 2), run.output()
        assert eventually(lambda: not count("functions-framework"), 20)
        export("b")
        assert post("query", "SELECT COUNT(*) AS n FROM firestore_export.posts_raw_latest") == [{"n": 2}]
        assert count("emulator.companion") == 1

        run.kill()

        assert eventually(lambda: len(run.family()) == count("java"), 20)  # Google's own emulator stays.
