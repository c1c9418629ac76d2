"""The real `firebase deploy`, against a stand-in for Google's APIs, and then what it uploaded."""

import io
import json
import os
import re
import subprocess
import sys
import tarfile
from contextlib import contextmanager

import pytest

from firestore_relay.emulator import tools
from firestore_relay.prepare.environment import Venv
from firestore_relay.project.scaffold import write_files
from firestore_relay.registry import FEATURES, services_for
from firestore_relay.settings.codebase import find_codebase
from firestore_relay.settings.envfile import read_env_file
from firestore_relay.settings.load import load_settings
from firestore_relay.settings.model import QUEUE_RETRY_SECONDS
from firestore_relay.warehouse.provision import provision
from tests.support import events, hosting
from tests.support.claims_auth import Accounts
from tests.support.claims_world import permission
from tests.support.deploy_cloud import Cloud, serving
from tests.support.deploy_first_run import drain, let_time_pass
from tests.support.deploying import assert_every_function_loads, deploy, uploaded
from tests.support.documents import put_all, rows, rows_for, stream
from tests.support.extension_project import EXTENSION

RELEASED = "673934f"
RULES = """\
rules_version = '2';
service cloud.firestore {
  match /databases/{database}/documents {
    match /{document=**} {
      allow read, write: if request.auth != null;
    }
  }
}
"""
OPTIONAL = """
SERVICE_ACCOUNT=MANAGED
ADDITIONAL_EXPORTS=order_items
ORDER_ITEMS__COLLECTION_PATH={path=**}/items
ORDER_ITEMS__TABLE_ID=items
MAX_DISPATCHES_PER_SECOND=7
WILDCARD_ID=true
CLAIMS_EXPIRY_FIELD=until
FOLLOW_ACCOUNTS=claims
MEMORY=2GiB
VPC_CONNECTOR=inner
"""


@pytest.fixture
def cloud(project):
    with serving(Cloud(project)) as cloud:
        yield cloud


@pytest.fixture
def shop(db, bq, queue, cli, project, tmp_path, monkeypatch):
    """A Firebase project with rules that are too open, in a folder with spaces in its name."""
    (root := tmp_path / "my shop").mkdir()
    config = {"firestore": {"rules": "firestore.rules", "indexes": "indexes.json", "location": "nam5"}}
    (root / "firebase.json").write_text(json.dumps(config))
    (root / ".firebaserc").write_text(json.dumps({"projects": {"default": project}}))
    (root / "firestore.rules").write_text(RULES)
    (root / "indexes.json").write_text('{\n  "indexes": [],\n  "fieldOverrides": []\n}\n')
    monkeypatch.chdir(root)
    monkeypatch.delenv("BIGQUERY_PROJECT_ID")
    return root


def add_params(root, text):
    with (root / "functions/.env").open("a") as file:
        file.write(text)


def close_rules(root):
    file = root / "firestore.rules"
    file.write_text(file.read_text().replace("match /{document=**} {", "match /posts/{id} {"))


def make_venv(root):
    """Spares the hook from fetching its installers, which the first test here covers."""
    Venv(find_codebase(root)).update()


@contextmanager
def instance(cloud, name, folder):
    source, env = uploaded(cloud, name, folder)
    with hosting.host(name, env, folder, source=source) as function:
        yield function


def follow_hook(cloud, queue, folder):
    """Gives the hook's own task to the uploaded relayJobs, and then all tasks that follow from it."""
    ((name, body),), cloud.tasks = cloud.tasks, []
    with instance(cloud, name, folder) as function:
        assert function.post(*events.task(body)) == 200
        let_time_pass(services_for(load_settings(uploaded(cloud, name, folder)[1], FEATURES)))
        drain(queue, lambda body: function.post(*events.task(body)) == 200)


def test_init_and_deploy_are_all_it_takes(shop, cloud, cli, db, bq, queue, project, tmp_path):
    put_all(db, {"posts/a": {"likes": 1}, "posts/b": {"likes": 2}, "notes/c": {}})
    put_all(db, {"customerUsers/1": permission("ann", "acme")})
    (accounts := Accounts(project)).create({"ann": None})
    cli("init", ".", "--with-claims")
    add_params(shop, f"BIGQUERY_PROJECT_ID={events.PROJECT}\nTYPED_DATASET=app\n")

    assert re.search("can create erpUsers/.* grants access", deploy(shop, cloud, "--force", status=1))
    assert not (cloud.uploads or cloud.rules or cloud.accounts)
    close_rules(shop)
    assert "is not known to release firestore.rules" in deploy(shop, cloud, "--only", "functions", status=1)

    said = deploy(shop, cloud, "--force")

    assert f"add-iam-policy-binding {events.PROJECT} --role roles/bigquery.dataEditor" in said
    assert "function relayIsStaff" in cloud.rules[0]
    assert any(call.endswith("/collectionGroups/firestoreRelayBackups/fields/*") for call in cloud.calls)
    assert_first_deploy(cloud, tmp_path)
    follow_hook(cloud, queue, tmp_path)
    assert [row.likes for row in bq.query_and_wait("SELECT likes FROM app.posts ORDER BY 1")] == [1, 2]
    assert len(rows(bq, "customerUsers_raw_changelog")) == 1
    assert accounts.claims()["ann"]["customerIds"] == ["acme"]
    with instance(cloud, "on_shop_user_permission_changed", tmp_path) as trigger:
        assert (
            trigger.post(*events.write("customerUsers/1", None, permission("ann", "acme"), project=project))
            == 200
        )
    # A clone has the command in its venv.
    status = subprocess.run(
        [shop / "functions/venv/bin/firestore-relay", "status", "--wait"], capture_output=True, text=True
    )
    assert status.returncode == 0, status.stdout + status.stderr
    assert (
        "on_shop_user_permission_changed: delivers since" in status.stdout
        and "Nothing needs you." in status.stdout
    )

    said = deploy(shop, cloud)
    assert not re.search("Installing|Trying firestore.rules", said)
    assert (len(cloud.uploads), cloud.tasks) == (1, [])

    add_params(shop, "COLLECTION_PATH=notes\nTABLE_ID=notes\nTYPED_DATASET=\n")
    deploy(shop, cloud)
    follow_hook(cloud, queue, tmp_path)
    assert (len(rows(bq, "notes_raw_changelog")), len(rows(bq, "customerUsers_raw_changelog"))) == (1, 1)
    cli("status", "--wait")


def assert_first_deploy(cloud, folder):
    (account,) = cloud.accounts
    assert {"roles/firebaseauth.admin", "roles/iam.serviceAccountUser"} < cloud.roles_of(account)
    for name, function in cloud.functions.items():
        config, working = function["serviceConfig"], name in ("relayJobs", "upkeep")
        keys = ("serviceAccountEmail", "maxInstanceCount", "timeoutSeconds", "maxInstanceRequestConcurrency")
        assert [config[key] for key in keys] == [account, 10, *((540, 1) if working else (120, 80))]
        assert function["buildConfig"]["runtime"] == "python313"
    triggers = {
        name: each["eventTrigger"] for name, each in cloud.functions.items() if "eventTrigger" in each
    }
    assert {each["retryPolicy"] for each in triggers.values()} == {"RETRY_POLICY_RETRY"}
    assert triggers["export_to_bigquery"]["eventType"].endswith(".written.withAuthContext")
    retry = cloud.queues["syncBigQuery"]["retryConfig"]
    assert (retry["maxAttempts"], retry["minBackoff"], retry["maxRetryDuration"]) == (
        5,
        "60s",
        f"{QUEUE_RETRY_SECONDS}s",
    )
    assert {f"{api}.googleapis.com" for api in ("bigquery", "cloudtasks", "identitytoolkit")} < cloud.services
    # Only the callable is public, and only the scheduler's account may call upkeep.
    opened = {call.split("/")[-1] for call in cloud.calls if re.search("/services/.*:setIamPolicy", call)}
    assert opened == {"refresh_claims:setIamPolicy", "upkeep:setIamPolicy"}
    source, _ = uploaded(cloud, "relayJobs", folder)
    assert {path.name for path in source.iterdir()} == {"main.py", "requirements.txt", "firestore_relay"}
    assert not {"doctor", "emulator", "prepare", "project"} & {path.name for path in source.glob("*/*")}
    assert_every_function_loads(cloud, folder)


def test_a_migration_ends_when_the_old_exporters_can_go(shop, cloud, cli, db, bq, queue, project, tmp_path):
    def can_go():
        report = json.loads(cli("status", "--wait", "--json").stdout)
        return {name: each["can_go"] for name, each in report["old_exporters"].items()}

    params = f"COLLECTION_PATH={{0}}\nTABLE_ID={{0}}\nBIGQUERY_PROJECT_ID={events.PROJECT}\n".format
    theirs = {"source": "functions", "codebase": "default", "predeploy": "exit 1"}
    kit = {"source": "kit", "kit": "firestore-bigquery-export", "instances": {"notes": "kit"}}
    files = {
        "firebase.json": json.dumps({"functions": [theirs, kit], "extensions": {"posts": EXTENSION}}),
        "extensions/posts.env": params("posts"),
        f"kit/.env.{project}": params("notes"),
    }
    write_files(shop, {name: text.encode() for name, text in files.items()})
    put_all(db, {"posts/a": {"likes": 1}, "notes/lost": {}})
    old = services_for(
        load_settings({**os.environ, **read_env_file(shop / "extensions/posts.env")}, FEATURES)
    )
    provision(old.bigquery_in(events.PROJECT), old.settings.exports["default"])
    stream(old, rows_for(old, "posts/a", None, {"likes": 1}))

    (step,) = re.findall("^firebase deploy (.*)", cli("migrate").stdout, re.MULTILINE)
    make_venv(shop)
    deploy(shop, cloud, *step.split(), "--force")
    follow_hook(cloud, queue, tmp_path)

    assert [row["operation"] for row in (*rows(bq), *rows(bq, "notes_raw_changelog"))] == ["CREATE", "IMPORT"]
    assert can_go() == {"extension:posts": False, "kit:notes": False}
    for name, kit_too in (("posts", False), ("notes", True)):
        with instance(cloud, f"export_{name}_to_bigquery", tmp_path) as trigger:
            assert trigger.post(*events.write(f"{name}/new", None, {}, project=project)) == 200
        assert can_go() == {"extension:posts": True, "kit:notes": kit_too}


def test_a_deployed_release_is_upgraded_without_a_prompt_and_then_takes_more_params(
    shop, cloud, cli, db, bq, queue, tmp_path
):
    def released(*arguments):
        command = [sys.executable, "-m", "firestore_relay", *arguments]
        subprocess.run(command, env=os.environ | {"PYTHONPATH": str(tmp_path / "functions")}, check=True)

    archive = subprocess.run(["git", "archive", RELEASED, "functions"], cwd=hosting.ROOT, capture_output=True)
    if archive.returncode:  # Our workflow fetches the whole history.
        pytest.skip(f"This clone lacks the release {RELEASED}. Run `git fetch --unshallow`.")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(tmp_path, filter="data")
    put_all(db, {"posts/a": {"likes": 1}})
    close_rules(shop)
    released("init", ".", "--with-claims")
    add_params(shop, f"BIGQUERY_PROJECT_ID={events.PROJECT}\n")
    main = shop / "functions/main.py"
    main.write_text(
        main.read_text().replace(
            "on_exported_document_written()", "on_exported_document_written(memory=4096)"
        )
    )
    (shop / "functions/venv").symlink_to(tools.functions_venv(shop / "functions/requirements.txt"))
    deploy(shop, cloud, "--force")
    released("backfill")
    before, (schedule,) = set(cloud.functions), cloud.schedules.values()

    cli("upgrade")
    make_venv(shop)
    deploy(shop, cloud)

    assert (set(cloud.functions), cloud.accounts) == (before | {"relayClaims"}, [])
    assert cloud.functions["export_to_bigquery"]["serviceConfig"]["availableMemory"] == "4Gi"
    follow_hook(cloud, queue, tmp_path)
    assert len(rows(bq)) == 1
    cli("status", "--wait")

    add_params(shop, OPTIONAL)
    assert "did you mean WILDCARD_IDS?" in deploy(shop, cloud, "--force")

    (account,), (moved,) = cloud.accounts, cloud.schedules.values()
    assert schedule != moved and moved["httpTarget"]["oidcToken"]["serviceAccountEmail"] == account
    assert cloud.queues["syncBigQuery"]["rateLimits"]["maxDispatchesPerSecond"] == 7
    filters = cloud.functions["export_order_items_to_bigquery"]["eventTrigger"]["eventFilters"]
    assert "{path=**}/items/{documentId}" in [each["value"] for each in filters]
    created = cloud.functions["on_account_created"]["eventTrigger"]
    assert (created["eventType"], created["triggerRegion"]) == (
        "google.firebase.auth.user.v2.created",
        "global",
    )
    expiry = cloud.functions["relayExpiry"]["serviceConfig"]
    assert (expiry["availableMemory"], expiry["vpcConnector"].endswith("/inner")) == ("2Gi", True)
    assert_every_function_loads(cloud, tmp_path)
