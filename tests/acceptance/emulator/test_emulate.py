"""Runs `firestore-relay emulate` as a process. test_own_app.py runs it around a command."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest
import urllib3

from firestore_relay.emulator import tools
from firestore_relay.emulator.emulation.other_emulators import install_other_emulators
from firestore_relay.emulator.loopback import call
from firestore_relay.emulator.ports import HOST, reserve_port
from firestore_relay.emulator.processes import Process
from firestore_relay.project.scaffold import write_codebase
from firestore_relay.settings.codebase import Codebase
from tests.support.doc_examples import assert_shown

# As a shell script starts a job in the background.
IGNORING_SIGINT = ["sh", "-c", 'trap "" INT; exec "$@"', "sh"]
EMULATE = [sys.executable, "-m", "firestore_relay", "emulate"]


@pytest.fixture
def root(tmp_path):
    write_codebase(tmp_path)
    return tmp_path


def emulate(root, *arguments):
    return subprocess.run([*EMULATE, *arguments], cwd=root, capture_output=True, text=True, timeout=300)


@contextmanager
def until_ctrl_c(root):
    """Runs `emulate`, and checks that it binds only loopback and that Ctrl-C leaves no process behind."""
    # The Hosting emulator would ask Google for the project's site.
    env = os.environ | {
        "TMPDIR": str(root),
        "HTTPS_PROXY": f"http://{HOST}:{reserve_port()}",
        "no_proxy": HOST,
    }
    command, log = [*IGNORING_SIGINT, *EMULATE, "--free-ports"], root / "emulate.log"
    with (
        log.open("w") as output,
        subprocess.Popen(command, cwd=root, env=env, stdout=output, stderr=output) as run,
    ):
        try:
            yield Process("emulate", run, log)
            family = [psutil.Process(run.pid), *psutil.Process(run.pid).children(recursive=True)]
            assert "java" in {member.name() for member in family}
            sockets = [each for member in family for each in member.net_connections()]
            assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} <= {HOST, f"::ffff:{HOST}"}
            run.send_signal(signal.SIGINT)
            assert run.wait(60) == 0
        finally:
            run.kill()
    survivors = psutil.wait_procs(family, 0)[1]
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
    with until_ctrl_c(root) as run:
        control = said(r"BIGQUERY_EMULATOR_HOST=(.*)\n")[1]
        firestore = said(r"FIRESTORE_EMULATOR_HOST=(.*)\n")[1]
        documents = f"http://{firestore}/v1/projects/demo-firestore-relay/databases/(default)/documents"
        assert call("GET", said(r"The hosting emulator is at (.*)\.")[1]) == b"Our shop"
        said("The dataconnect emulator is not running, since")
        assert_shown("testing.md", "firestore-relay emulate", run.output().partition("export too.\n")[2])
        assert write_and_list("posts/a", table="posts") == ["a"]

        env.write_text("COLLECTION_PATH=orders\nTABLE_ID=no such table\n")
        said(r"(?s)The edit is not in force.*TABLE_ID")
        env.write_text("COLLECTION_PATH=orders\nTABLE_ID=orders\n")
        said("now run with the edited params")
        assert write_and_list("posts/b", "orders/1", table="orders") == ["1"]

        env.write_text("ERP_USERS_COLLECTION=staff\n")
        run.wait_until(lambda: run.output().count("now run with the edited params") == 2)
        assert write_and_list("orders/2", table="orders") == ["1"]
        # The CLI's lines can come later than ours, so its own line marks the reload.
        said(r"Loaded functions definitions from source: .*on_erp_user")
        assert "export_to_bigquery" not in run.output().rpartition("Loaded functions definitions")[2]

        assert urllib3.request("GET", f"{documents}/posts/a", timeout=60).status == 403
        rules_file.write_text(rules.format("true"))
        said("The edited rules are in force")
        assert urllib3.request("GET", f"{documents}/posts/a", timeout=60).status == 200
        said("Warning: .* staff/")


def test_an_emulator_that_cannot_be_downloaded_is_left_out_with_the_reason(root, monkeypatch):
    tools.firebase_tools()
    monkeypatch.setenv("FIREBASE_EMULATORS_PATH", str(root / "downloads"))
    monkeypatch.setenv("HTTPS_PROXY", f"http://{HOST}:{reserve_port()}")  # So it is offline on any machine.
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
