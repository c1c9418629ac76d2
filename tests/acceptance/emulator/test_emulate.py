"""`firestore-relay emulate`, as a process."""

import json
import os
import re
import signal
import socket
import subprocess
import sys

import psutil
import pytest
import urllib3

from firestore_relay.emulator import tools
from firestore_relay.emulator.emulation.other_emulators import install_other_emulators
from firestore_relay.emulator.loopback import call
from firestore_relay.emulator.ports import HOST, free_port
from firestore_relay.emulator.processes import background
from firestore_relay.project.scaffold import write_codebase
from firestore_relay.settings.codebase import Codebase

# As a shell script starts a job in the background.
IGNORING_SIGINT = ["sh", "-c", 'trap "" INT; exec "$@"', "sh"]
EMULATE = [sys.executable, "-m", "firestore_relay", "emulate"]
USERS_TEST = """
import os, sys, time
from google.auth.credentials import AnonymousCredentials
from google.cloud import bigquery, firestore
project = os.environ["GCLOUD_PROJECT"]
firestore.Client(project).document("orders/ü").set({"n": 1})
client = bigquery.Client(project, AnonymousCredentials())
for _ in range(300):
    time.sleep(0.2)
    if "orders_raw_latest" in [t.table_id for d in client.list_datasets() for t in client.list_tables(d)]:
        if rows := list(client.query_and_wait("SELECT * FROM firestore_export.orders_raw_latest")):
            print(project, rows[0]["document_id"], rows[0]["data"])
            sys.exit(7)
"""


@pytest.fixture
def root(tmp_path):
    write_codebase(tmp_path)
    return tmp_path


def emulate(root, *arguments):
    return subprocess.run([*EMULATE, *arguments], cwd=root, capture_output=True, text=True, timeout=300)


def files(root):
    return {p: p.read_bytes() for p in root.rglob("*") if p.is_file() and p.suffix != ".pyc"}


def test_it_runs_a_command_against_the_users_settings_and_leaves_their_files_alone(root):
    (root / ".firebaserc").write_text('{"projects": {"default": "real-shop"}}')
    (root / "functions/.env").write_text("COLLECTION_PATH=posts\r\n")
    (root / "functions/.env.real-shop").write_text("export COLLECTION_PATH='orders' # ours\n")
    (root / "functions/.env.local").write_text("TABLE_ID=orders")
    (root / "firestore.rules").write_text(
        "service cloud.firestore { match /{all=**} { allow read: if request.auth != null; } }"
    )
    config = json.loads((root / "firebase.json").read_text()) | {"firestore": {"rules": "firestore.rules"}}
    (root / "firebase.json").write_text(json.dumps(config))
    before = files(root)

    result = emulate(root / "functions", "--free-ports", "--", sys.executable, "-c", USERS_TEST)

    assert (result.returncode, result.stdout) == (7, 'demo-real-shop ü {"n":1}\n'), result.stderr
    assert files(root) == before
    assert "Warning: Any signed-in user can read firestoreRelayBackups/" in result.stderr
    assert re.search(r"functions answer at http://127.0.0.1:\d+/demo-real-shop/us-central1/", result.stderr)


@pytest.mark.parametrize(
    ("ending", "status"), [(signal.SIGINT, 0), (signal.SIGKILL, -9)], ids=["Ctrl-C", "kill -9"]
)
def test_it_binds_loopback_only_and_leaves_no_process_behind(ending, status, root):
    (root / "functions/.env").write_text("COLLECTION_PATH=posts")  # Without upkeep, it is ready sooner.
    env = os.environ | {"TMPDIR": str(root)}
    with subprocess.Popen(
        [*IGNORING_SIGINT, *EMULATE, "--free-ports"], cwd=root, env=env, stdout=subprocess.PIPE, text=True
    ) as run:
        try:
            url = (
                next(line for line in run.stdout if "BIGQUERY_EMULATOR_HOST" in line)
                .strip()
                .partition("=")[2]
            )
            assert urllib3.request("PUT", f"{url}/__faults", json={"status": 418}, timeout=60).status == 200
            assert urllib3.request("GET", f"{url}/bigquery/v2/projects", timeout=60).status == 418
            family = [psutil.Process(run.pid), *psutil.Process(run.pid).children(recursive=True)]
            names = {member.name() for member in family}
            addresses = {
                c.laddr.ip for member in family for c in member.net_connections() if c.status == "LISTEN"
            }
        finally:
            run.send_signal(ending)
        try:
            assert run.wait(60) == status
        finally:
            run.kill()

    assert "java" in names
    assert addresses <= {HOST, f"::ffff:{HOST}"}
    survivors = psutil.wait_procs(family, 0 if ending == signal.SIGINT else 30)[1]
    assert [member for member in survivors if member.status() != psutil.STATUS_ZOMBIE] == []


def test_it_follows_edits_and_starts_the_other_emulators(root):
    rules = "service cloud.firestore {{ match /{{all=**}} {{ allow read, write: if {}; }} }}"
    env, rules_file = root / "functions/.env", root / "firestore.rules"
    env.write_text("COLLECTION_PATH=posts\n")
    rules_file.write_text(rules.format("false"))
    (root / "public").mkdir()
    (root / "public/index.html").write_text("Our shop")
    config = json.loads((root / "firebase.json").read_text())
    config |= {"firestore": {"rules": rules_file.name}, "hosting": {"public": "public"}}
    config["emulators"] |= {"hosting": {}, "dataconnect": {}}
    (root / "firebase.json").write_text(json.dumps(config))

    def said(pattern):
        run.wait_until(lambda: re.search(pattern, run.output()))
        return re.search(pattern, run.output())

    def write_and_list(*paths, table):
        for path in paths:
            call("PATCH", f"{documents}/{path}", {})
        call("POST", f"{control}/__settle")
        sql = f"SELECT document_id FROM firestore_export.{table}_raw_changelog"
        rows = urllib3.request("POST", f"{control}/__query", body=sql, timeout=60).json()
        return [row["document_id"] for row in rows]

    tools.install_all()
    # The Hosting emulator would ask Google for the project's site.
    offline = {"HTTPS_PROXY": f"http://{HOST}:{free_port()}", "no_proxy": HOST}
    with background("emulate", [*EMULATE, "--free-ports"], log=root / "emulate.log", env=offline) as run:
        control = said(r"BIGQUERY_EMULATOR_HOST=(.*)\n")[1]
        firestore = said(r"FIRESTORE_EMULATOR_HOST=(.*)\n")[1]
        documents = f"http://{firestore}/v1/projects/demo-firestore-relay/databases/(default)/documents"
        assert call("GET", said(r"The hosting emulator is at (.*)\.")[1]) == b"Our shop"
        said("The dataconnect emulator is not running, since")
        assert write_and_list("posts/a", table="posts") == ["a"]

        env.write_text("COLLECTION_PATH=orders\nTABLE_ID=no such table\n")
        said(r"(?s)The edit is not in force.*TABLE_ID")
        env.write_text("COLLECTION_PATH=orders\nTABLE_ID=orders\n")
        said("now run with the edited params")
        assert write_and_list("posts/b", "orders/1", table="orders") == ["1"]

        env.write_text("ERP_USERS_COLLECTION=staff\n")
        run.wait_until(lambda: run.output().count("now run with the edited params") == 2)
        assert write_and_list("orders/2", table="orders") == ["1"]
        assert "export_to_bigquery" not in run.output().rpartition("edited params")[2]

        assert urllib3.request("GET", f"{documents}/posts/a", timeout=60).status == 403
        rules_file.write_text(rules.format("true"))
        said("The edited rules are in force")
        assert urllib3.request("GET", f"{documents}/posts/a", timeout=60).status == 200
        said("Warning: .* staff/")


def test_an_emulator_that_cannot_be_downloaded_is_left_out_with_the_reason(root, monkeypatch):
    tools.firebase_tools()
    monkeypatch.setenv("FIREBASE_EMULATORS_PATH", str(root / "downloads"))
    monkeypatch.setenv("HTTPS_PROXY", f"http://{HOST}:{free_port()}")  # So it is offline on any machine.
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("DATABASE_EMULATOR_BINARY_PATH", str(root / "database.jar"))
    monkeypatch.delenv("STORAGE_EMULATOR_BINARY_PATH", raising=False)
    (root / "database.jar").touch()
    config = {
        "emulators": {"storage": {}, "database": {}, "ui": {"enabled": False}},
        "database": {"rules": "r"},
    }

    others = install_other_emulators(Codebase(root, config, {}), with_ui=True)

    assert (others.names, others.config) == (["database"], {"database": {"rules": "r"}})
    [warning] = others.warnings
    assert warning.startswith("The storage emulator is not running, since it could not be downloaded (")


def test_a_taken_port_is_named(root):
    with socket.create_server((HOST, 0)) as squatter:
        config = json.loads((root / "firebase.json").read_text())
        port = config["emulators"]["firestore"]["port"] = squatter.getsockname()[1]
        (root / "firebase.json").write_text(json.dumps(config))

        result = emulate(root)

    assert result.returncode == 1
    assert f"Port {port} (firestore) is taken." in result.stderr


def test_functions_that_fail_to_load_stop_it_before_the_command_runs(root):
    with (root / "functions/main.py").open("a") as main:
        main.write("import no_such_module\n")

    result = emulate(root, "--free-ports", "--", "echo", "ran")

    assert (result.returncode, result.stdout) == (1, "")
    assert "The functions failed to load." in result.stderr
    assert "no_such_module" in result.stderr
