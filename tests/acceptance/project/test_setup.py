"""What `setup` writes: its rules on the emulator, and its script against a gcloud that records."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from firestore_relay.project.reference import starters
from tests.support.hosting import ROOT
from tests.support.rules import Rules

# It remembers what was created, and refuses to create that again. Like gcloud 528, it has policies in alpha.
GCLOUD = """#!/usr/bin/env bash
echo "$*" >>"$CALLS"
case "$*" in
"builds get-default-service-account"*) echo projects/123/serviceAccounts/123@cloudbuild.gserviceaccount.com ;;
"functions describe"*) echo firebase-fn-1@p.iam.gserviceaccount.com ;;
"projects describe"*) echo 123 ;;
"monitoring policies"*) exit 2 ;;
"alpha monitoring policies list"*) [ -z "$AGAIN" ] || echo projects/p/alertPolicies/1 ;;
*" describe "*) [ -n "$AGAIN" ] ;;
*" create "*) [ -z "$AGAIN" ] ;;
esac
"""


@pytest.fixture
def written(configure, cli, tmp_path):
    def write(**params):
        configure(**starters() | {"SERVICE_ACCOUNT": ""} | params)
        cli("setup", "out")
        return tmp_path / "out"

    return write


def run_script(folder, again):
    gcloud, calls = folder.parent / "gcloud", folder.parent / f"calls{again}"
    gcloud.write_text(GCLOUD)
    gcloud.chmod(0o755)
    env = os.environ | {"PATH": f"{folder.parent}:{os.environ['PATH']}", "CALLS": str(calls), "AGAIN": again}
    subprocess.run(
        [folder / "setup.sh", "projects/p/notificationChannels/1"], env=env, check=True, timeout=60
    )
    return calls.read_text().splitlines()


def roles(calls):
    grants = [call.split() for call in calls if "add-iam" in call and "firestore-relay@" in call]
    return {(words[2], words[words.index("--role") + 1].removeprefix("roles/")) for words in grants}


def test_the_script_passes_shellcheck_and_can_be_run_again(written, project):
    folder = written(BIGQUERY_PROJECT_ID="demo-warehouse", HASH_FIELDS="email")
    subprocess.run([Path(sys.executable).with_name("shellcheck"), folder / "setup.sh"], check=True)

    first, second = run_script(folder, ""), run_script(folder, "yes")

    assert sum(" create " in call for call in first) == 1 + len(list((folder / "alerts").iterdir()))
    assert not [call for call in second if " create " in call]
    assert "secretmanager.googleapis.com" in first[0]
    assert "builder --condition None --member serviceAccount:123@cloudbuild." in first[2]
    assert roles(first) == roles(second)
    assert {role for where, role in roles(first) if where == "demo-warehouse"} == {
        "bigquery.dataEditor",
        "bigquery.jobUser",
    }


def test_a_managed_account_gets_only_the_roles_that_the_firebase_cli_cannot_grant(written):
    folder = written(SERVICE_ACCOUNT="MANAGED", BIGQUERY_PROJECT_ID="demo-warehouse")
    subprocess.run([Path(sys.executable).with_name("shellcheck"), folder / "setup.sh"], check=True)

    calls = run_script(folder, "")

    assert not [call for call in calls if "service-accounts" in call]
    assert [call.split()[2:5:2] for call in calls if "serviceAccount:firebase-fn-1@" in call] == [
        ["demo-warehouse", "roles/bigquery.dataEditor"],
        ["demo-warehouse", "roles/bigquery.jobUser"],
    ]


def test_with_storage_rules_the_script_lets_them_read_the_signals(written, cli, tmp_path):
    (tmp_path / "firebase.json").write_text(json.dumps({"storage": {"rules": "storage.rules"}}))
    cli("init", ".")

    folder = written()

    assert "firestore.get" in (folder / "relay.storage.rules").read_text()
    (grant,) = [
        call for call in run_script(folder, "") if "roles/firebaserules.firestoreServiceAgent" in call
    ]
    assert grant.endswith("service-123@gcp-sa-firebasestorage.iam.gserviceaccount.com")


def test_a_half_that_is_off_gets_no_role(written, project):
    granted = roles(run_script(written(SHOP_USERS_COLLECTION="", ERP_USERS_COLLECTION=""), ""))
    assert (project, "datastore.user") in granted
    assert (project, "firebaseauth.admin") not in granted


def test_a_trigger_may_read_its_documents_even_without_a_backup(configure, cli, project, tmp_path):
    configure(COLLECTION_PATH="posts", BACKUP_COLLECTION="NONE")
    cli("setup", "out")
    granted = {role for _, role in roles(run_script(tmp_path / "out", ""))}
    assert granted & {"datastore.viewer", "datastore.user"} == {"datastore.viewer"}


def test_the_rules_keep_clients_out(written, db, firebase_hosts, project):
    fragment = (written(CLAIMS_SIGNAL_COLLECTION="signals") / "relay.rules").read_text()
    text = "rules_version = '2'; service cloud.firestore { match /databases/{database}/documents {\n%s} }"
    rules = Rules(firebase_hosts, project, text % fragment)
    users = {"ann": {"appType": "erp"}, "bob": {}, "anonymous": None}
    paths = [
        "signals/ann",
        "firestoreRelayBackups/1/relay_parts/0",
        "relayState/x",
        "customerUsers/1",
        "erpUsers/ann",
    ]

    for path in paths:
        db.document(path).set({})
        assert rules.who_may(users, "GET", path) == ({"ann"} if path == "signals/ann" else set())
        assert rules.who_may(users, "PATCH", path, {"a": 1}) == set()


def test_the_indexes_exempt_the_backups(written):
    indexes = json.loads((written() / "relay.indexes.json").read_text())
    assert {"collectionGroup": "firestoreRelayBackups", "fieldPath": "*", "indexes": []} in indexes[
        "fieldOverrides"
    ]
    assert indexes == json.loads((ROOT / "docs/relay.indexes.json").read_text())


def test_the_enterprise_edition_gets_an_index_for_the_lookup_and_no_exemption(configure, cli, tmp_path):
    configure(**starters())
    cli("setup", "out", "--edition", "Enterprise")

    fields = [{"fieldPath": "userId", "order": "ASCENDING"}]
    assert json.loads((tmp_path / "out/relay.indexes.json").read_text()) == {
        "indexes": [{"collectionGroup": "customerUsers", "queryScope": "COLLECTION", "fields": fields}],
        "fieldOverrides": [],
    }


def test_it_overwrites_nothing_of_the_users(configure, cli, tmp_path):
    configure(**starters())
    (tmp_path / "setup.sh").write_text("mine")
    assert "is not ours" in cli("setup", ".", status=2).stderr
