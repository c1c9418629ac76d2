"""The guards, the record and the clean-up of scripts/live. `scripts/live --rehearse` covers its checks."""

import re
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from firestore_relay.core.errors import NewerFormatError, RelayError, SettingsError
from tests.live import __main__ as live
from tests.live import guards, points
from tests.live.record import Record
from tests.live.rehearsal import StandInProject, refuse_other_hosts
from tests.support.deploy_cloud import serving
from tests.support.hosting import ROOT

DISABLED = {"error": {"details": [{"reason": "SERVICE_DISABLED"}]}}, 403


@pytest.fixture
def cloud(db, bq, project):
    cloud = StandInProject(project)
    cloud.patience_seconds = 0
    with serving(cloud.google):
        cloud.call("POST", "firestore", f"v1/{cloud.name}/databases", {}, databaseId="(default)")
        cloud.google.calls.clear()
        yield cloud


def add_function(cloud, name, database, label):
    function = {"labels": {label: "true"}, "serviceConfig": {"environmentVariables": {"DATABASE": database}}}
    function["name"] = f"{cloud.region}/functions/{name}"
    cloud.call("POST", "cloudfunctions", f"v2/{cloud.region}/functions", function)


def add_user(cloud, uid, name="Someone"):
    cloud.call("POST", "identitytoolkit", f"v1/{cloud.name}/accounts", {"localId": uid, "displayName": name})


def changes(cloud):
    return [call for call in cloud.google.calls if not re.match("GET|.*:listCollectionIds", call)]


def test_a_project_in_use_is_refused_before_the_question_and_any_change(cloud, db, bq):
    db.document("shops/absent/orders/1").set({})
    bq.create_dataset(f"{cloud.id}.sales")
    add_user(cloud, "ann")
    add_function(cloud, "api", "(default)", "theirs")
    cloud.google.hooks["GET /storage/v1/b"] = lambda body: {"items": [{"name": "gcf-old"}, {"name": "app"}]}
    cloud.google.hooks["GET /storage/v1/b/.*/o"] = lambda body: {"items": [{"name": "cat.png"}]}
    cloud.google.calls.clear()

    with pytest.raises(SettingsError) as refusal:
        guards.admit(cloud, ask=pytest.fail)

    assert re.findall(r"\((.*?)\)", str(refusal.value)) == ["api", "shops", "sales", "ann", "cat.png"]
    assert changes(cloud) == []


def test_the_cost_comes_before_the_question_and_only_the_id_starts_the_run(cloud, capsys):
    def agree(question):
        assert "cost under $2" in capsys.readouterr().out
        return cloud.id

    with pytest.raises(SettingsError, match="nothing was done"):
        guards.admit(cloud, lambda question: "y")
    assert changes(cloud) == []

    guards.admit(cloud, agree)
    assert changes(cloud) == [f"POST /v1/{cloud.name}/services:batchEnable"]


def test_data_behind_a_disabled_api_is_found_and_an_unreadable_project_is_refused(cloud, db):
    db.document("posts/a").set({})
    cloud.google.hooks["GET .*/databases"] = lambda body: None if changes(cloud) else DISABLED
    with pytest.raises(SettingsError, match=r"collections \(posts\)"):
        guards.admit(cloud, lambda question: cloud.id)

    for reply in (({}, 403), {"unreachable": ["europe-west1"]}):
        cloud.google.hooks["GET .*/functions"] = lambda body, reply=reply: reply
        with pytest.raises(RelayError, match=r"403|europe-west1"):
            guards.admit(cloud, ask=pytest.fail)


def test_a_killed_run_is_cleaned_up_and_what_others_made_stays(cloud, bq, tmp_path):
    record, google = Record(str(tmp_path)), cloud.google
    ours, theirs = (f"firebase-fn-{number}@{cloud.id}.iam.gserviceaccount.com" for number in (1, 2))
    record.output("deploy.log").write_text(f"i  functions: Creating managed service account {ours}...\n")
    google.accounts += [ours, theirs]
    google.policy["bindings"] = [
        {"role": "roles/a", "members": [f"serviceAccount:{ours}"]},
        {"role": "roles/b", "members": [f"serviceAccount:{ours}", f"serviceAccount:{theirs}"]},
    ]
    # The kill came before the next two were made, and someone has taken the secret's name since.
    record.add("firestore", f"v1/{cloud.name}/databases/live-{record.id}")
    record.add("secretmanager", f"v1/{cloud.name}/secrets/HASH_KEY")
    cloud.call("POST", "secretmanager", f"v1/{cloud.name}/secrets", {"labels": {}}, secretId="HASH_KEY")
    record.add("bigquery", f"bigquery/v2/{cloud.name}/datasets/live_{record.id}")
    for dataset in (f"live_{record.id}", f"copy_of_{record.id}"):
        bq.create_dataset(f"{cloud.id}.{dataset}")
        bq.create_table(f"{cloud.id}.{dataset}.posts")
    record.add("cloudfunctions", f"v2/{cloud.region}/functions/*")
    add_function(cloud, "upkeep", f"live-{record.id}", "deployment-scheduled")
    add_function(cloud, "syncBigQuery", f"live-{record.id}", "deployment-taskqueue")
    add_function(cloud, "relayJobs", "(default)", "deployment-taskqueue")
    google.schedules = {"firebase-schedule-upkeep-us-central1": {"name": "ours"}, "theirs": {}}
    record.add("identitytoolkit", f"v1/{cloud.name}/accounts")
    add_user(cloud, "ada", record.id)
    add_user(cloud, "ben")

    with pytest.raises(SettingsError, match="--clean"):
        live.run(cloud, tmp_path)
    google.hooks["DELETE .*/functions/upkeep"] = lambda body: ({}, 400)
    assert not live.finish(cloud, tmp_path)
    del google.hooks["DELETE .*/functions/upkeep"]
    assert live.finish(cloud, tmp_path)

    left = [
        "functions (relayJobs)",
        f"BigQuery datasets (copy_of_{record.id})",
        "users (ben)",
        "secrets (HASH_KEY)",
    ]
    assert guards.contents(cloud) == left
    assert (google.accounts, list(google.schedules)) == ([theirs], ["theirs"])
    assert google.policy["bindings"] == [{"role": "roles/b", "members": [f"serviceAccount:{theirs}"]}]
    assert [call.split("/")[-1] for call in google.calls if ":purge" in call] == ["syncBigQuery:purge"]
    assert Record.left_in(tmp_path) is None


def test_a_newer_record_is_refused(tmp_path):
    (tmp_path / "record.json").write_text('{"version": 2}')
    with pytest.raises(NewerFormatError):
        Record.left_in(tmp_path)


@pytest.mark.parametrize(("emulator", "words"), [("", "use --rehearse"), ("127.0.0.1:1", "Unset BIGQUERY")])
def test_a_real_run_refuses_emulators_and_their_projects(emulator, words, monkeypatch):
    monkeypatch.setattr(live, "Project", pytest.fail)
    if emulator:
        monkeypatch.setenv("BIGQUERY_EMULATOR_HOST", emulator)

    result = CliRunner().invoke(live.main, ["demo-shop"])

    assert (result.exit_code, words in result.output) == (2, True)


def test_the_hook_of_a_rehearsal_lets_only_loopback_pass():
    refuse_other_hosts("socket.connect", (None, ("127.0.0.1", 80)))
    for event in (("socket.connect", (None, ("192.0.2.1", 80))), ("socket.getaddrinfo", ("a.invalid", 443))):
        with pytest.raises(PermissionError):
            refuse_other_hosts(*event)  # This calls the hook alone, and opens no socket.


@pytest.mark.parametrize(("is_real", "sound"), [(True, "passed"), (False, "not tried")])
def test_only_a_real_run_passes_a_point_and_a_failure_holds_back_what_needs_it(is_real, sound):
    stage, results = SimpleNamespace(using=nullcontext, project=SimpleNamespace(is_real=is_real)), []
    tried = [
        points.Point("SQL", lambda stage: None),
        points.Point("deploy", lambda stage: 1 / 0, ("SQL",)),
        points.Point("story", pytest.fail, ("deploy",)),
    ]

    points.try_points(tried, stage, results)

    outcomes = {result.point: result.outcome for result in points.with_the_rest(results)}
    assert (outcomes.pop("SQL"), outcomes.pop("deploy")) == (sound, "failed")
    assert set(outcomes.values()) == {"not tried"}


def test_the_docs_list_the_points_that_get_a_result():
    table = (ROOT / "docs/live.md").read_text("utf-8").partition("| Point |")[2]
    listed = ", ".join(re.findall(r"^\| (.*?) \|", table, re.MULTILINE)).split(", ")

    assert sorted(listed) == sorted(result.point for result in points.with_the_rest([]))
