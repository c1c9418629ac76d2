"""Runs a team's own tests through the pytest plugin, after `migrate` and after `upgrade`."""

import json
import re
import subprocess
import sys

from firestore_relay.emulator import tools
from tests.support.extension_project import contents, write_project
from tests.support.hosting import ROOT
from tests.support.released import write_released

# The app makes no client that could reach Google, should the redirection fail.
APP = """
import os
from google.cloud import firestore
REDIRECTED = "FIRESTORE_EMULATOR_HOST" in os.environ
db = firestore.Client() if REDIRECTED else None
"""
WITHOUT_THE_FIXTURE = "import app\ndef test_it(): assert not app.REDIRECTED"
AFTER_MIGRATING = """
import os, urllib3
from app import db  # A client that was made at import.

def latest(relay, table, *columns):
    sql = f"SELECT {', '.join(columns)} FROM firestore_export.{table}_raw_latest ORDER BY 1"
    return [tuple(row.values()) for row in relay.query(sql)]

def test_all_three_tables_and_our_own_function(relay):
    db.document("shops/s/orders/1").set({"total": 12})
    relay.firestore.document("people/ann").set({"n": 1})
    relay.firestore.document("people/ann").set({"n": 2})
    relay.settle()
    assert latest(relay, "orders", "data", "path_params") == [('{"total":12}', '{"shop":"s"}')]
    assert latest(relay, "People", "data", "old_data") == [('{"n":2}', None)]
    assert latest(relay, "posts", "document_id") == [("welcome-ann",)]

def test_the_rules_in_a_list_are_loaded(relay):
    base = f"http://{os.environ['FIRESTORE_EMULATOR_HOST']}/v1/projects/{relay.project}/databases/(default)"
    paths = ("posts/welcome-ann", "people/ann")
    replies = [urllib3.request("GET", f"{base}/documents/{path}", timeout=60) for path in paths]
    assert [reply.status for reply in replies] == [200, 403]

def test_reset(relay):
    relay.reset()
    assert relay.query("SELECT * FROM firestore_export.People_raw_changelog") == []
    assert list(relay.firestore.collections()) == []
"""
AFTER_UPGRADING = """
import hashlib, hmac, json, subprocess, sys
import firebase_admin
from firebase_admin import auth
from google.auth.credentials import AnonymousCredentials

def test_rows_claims_and_a_remote_job(relay):
    firebase_admin.initialize_app(AnonymousCredentials(), {"projectId": relay.project})
    auth.create_user(uid="ann")
    relay.firestore.document("erpUsers/ann").set({})
    relay.firestore.document("posts/a").set({"email": "ann@example.com"})
    relay.settle()
    assert relay.project == "demo-real-shop"
    assert relay.claims("ann") == {"appType": "erp"}
    hashed = hmac.new(b"pepper", b"ann@example.com", hashlib.sha256).hexdigest()
    sql = "SELECT data FROM firestore_export.posts_raw_latest"
    assert [json.loads(row["data"]) for row in relay.query(sql)] == [{"email": hashed}]

    relay.query("TRUNCATE TABLE firestore_export.posts_raw_changelog")
    subprocess.run([sys.executable, "-m", "firestore_relay", "backfill", "--remote"], check=True)
    assert [json.loads(row["data"]) for row in relay.query(sql)] == [{"email": hashed}]
"""


def run_their_tests(root, text, *prefix, name="test_app.py"):
    (root / name).write_text(text)
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        "-W",
        "error::UserWarning",
        name,
    ]
    result = subprocess.run([*prefix, *command], cwd=root, capture_output=True, text=True)
    assert f"{text.count('def test_')} passed" in result.stdout, result.stdout + result.stderr[-3000:]
    return result


def test_a_migrated_project_works_with_no_edit_by_hand(cli, tmp_path):
    write_project(tmp_path)
    packages = tools.npm_install("baseline", ROOT / "tests/bench/baseline")  # It has Firebase's SDKs.
    (tmp_path / "functions/node_modules").symlink_to(packages / "node_modules")

    cli("migrate")

    (tmp_path / "app.py").write_text(APP)
    (tmp_path / "conftest.py").write_text("import app")
    run_their_tests(tmp_path, AFTER_MIGRATING)
    run_their_tests(tmp_path, WITHOUT_THE_FIXTURE, name="test_other.py")


def test_emulate_runs_a_command_on_an_upgraded_codebase_and_leaves_its_files_alone(cli, tmp_path):
    write_released(tmp_path, "0.1.0")

    cli("upgrade")

    (tmp_path / ".firebaserc").write_text('{"projects": {"default": "real-shop"}}')
    (tmp_path / "functions/.env.real-shop").write_text("export STATE_COLLECTION='relayState' # ours\r\n")
    (tmp_path / "functions/.env.local").write_text("HASH_FIELDS=email")
    (tmp_path / "firestore.rules").write_text(
        "service cloud.firestore { match /{all=**} { allow read: if request.auth != null; } }"
    )
    config = json.loads((tmp_path / "firebase.json").read_text()) | {
        "firestore": {"rules": "firestore.rules"}
    }
    (tmp_path / "firebase.json").write_text(json.dumps(config))
    assert "HASH_KEY=" in cli("emulate", "--free-ports", "true", status=2).stderr
    (tmp_path / "functions/.secret.local").write_text("HASH_KEY=pepper\n")
    before = contents(tmp_path) | {"test_app.py": AFTER_UPGRADING.encode()}
    emulate = [sys.executable, "-m", "firestore_relay", "emulate", "--free-ports", "--"]

    result = run_their_tests(tmp_path, AFTER_UPGRADING, *emulate, "sh", "-c", '"$@" && exit 7', "sh")

    assert result.returncode == 7
    assert contents(tmp_path) == before
    assert "Warning: Any signed-in user can read bigqueryBackups/" in result.stderr
    assert re.search(r"functions answer at http://127.0.0.1:\d+/demo-real-shop/us-central1/", result.stderr)
