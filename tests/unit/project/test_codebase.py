"""`init`, and how commands find the codebase, the project and its params."""

import json
import os

import pytest

from firestore_relay.core.errors import SettingsError
from firestore_relay.project.scaffold import codebase_files
from firestore_relay.settings.envfile import read_env_file
from tests.support.commands import read_settings
from tests.support.doc_examples import assert_shown
from tests.support.hosting import ROOT


@pytest.fixture
def shop(cli, tmp_path, monkeypatch):
    cli("init", "shop")
    root = tmp_path / "shop"
    (root / ".firebaserc").write_text(json.dumps({"projects": {"default": "demo-dev", "live": "demo-live"}}))
    monkeypatch.chdir(root / "functions/firestore_relay")
    return root


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def changelog(project=None):
    return str(read_settings(project).exports["default"].changelog)


@pytest.mark.parametrize("name", ["firebase.json", ".firebaserc", "functions/.env"])
def test_the_committed_codebase_is_the_one_that_init_writes(name):
    assert (ROOT / name).read_bytes() == codebase_files()[name]


@pytest.mark.parametrize(
    ("flags", "on"),
    [
        ([], ("rows",)),
        (["--only", "export"], ("rows",)),
        (["--only", "Claims"], ("claims",)),
        (["--with-claims"], ("rows", "claims")),
    ],
)
def test_init_turns_claims_on_only_when_asked_and_then_with_the_safe_settings(flags, on, cli, tmp_path):
    cli("init", ".", *flags)

    settings, params = read_settings(None), read_env_file(tmp_path / "functions/.env")
    assert (bool(settings.exports), settings.claims.enabled) == ("rows" in on, "claims" in on)
    assert (settings.upkeep.repairs, settings.warnings) == (on, ())
    assert (params.get("AUDIT_COLUMNS") == "true") == ("rows" in on)
    assert len(params) <= 32
    safe = {"CLAIMS_SIGNAL_COLLECTION": "claimsSignals", "CLAIMS_AUDIT_EVERY": "1d"}
    safe |= {"REVOKE_TOKENS_ON_ACCESS_LOSS": "true", "CLAIMS_REFRESH_CALLABLE": "true"}
    assert (params.items() >= safe.items()) == ("claims" in on)
    assert settings.hosting.managed
    exported = {str(export.collection) for export in settings.exports.values()}
    assert (exported >= {"customerUsers", "erpUsers"}) == (len(on) == 2)


def test_the_readmes_two_lines_give_a_table_named_documents_and_no_warning(shop):
    with (shop / "functions/.env").open("a") as file:
        file.write("COLLECTION_PATH=**\nTYPED_DATASET=app\n")

    assert changelog() == "demo-dev.firestore_export.documents_raw_changelog"
    assert read_settings(None).warnings == ()


@pytest.mark.parametrize(
    ("firestore", "wanted"),
    [
        ({"rules": "firestore.rules"}, ("(default)", "us-central1", "us")),
        ({"location": "nam5"}, ("(default)", "us-central1", "us")),
        ({"location": "us-east1"}, ("(default)", "us-east1", "us")),
        ({"database": "(default)", "location": "EUR3"}, ("(default)", "europe-west1", "eu")),
        ([{"database": "shop", "location": "asia-south1"}], ("shop", "asia-south1", "asia-south1")),
        (
            [{"database": "logs", "location": "nam5"}, {"database": "(default)", "location": "europe-west3"}],
            ("(default)", "europe-west3", "europe-west3"),
        ),
    ],
)
def test_init_keeps_the_functions_and_the_dataset_where_the_database_is(firestore, wanted, cli, tmp_path):
    (tmp_path / "firebase.json").write_text(json.dumps({"firestore": firestore}))

    cli("init", ".")

    settings = read_settings("demo-shop")
    assert (settings.database, settings.region, settings.exports["default"].location.lower()) == wanted
    assert "already there" in cli("init", ".").stdout


def test_init_refuses_flags_that_contradict_each_other(cli):
    assert "either" in cli("init", ".", "--with-claims", "--only", "export", status=2).stderr


@pytest.mark.parametrize("theirs", ["firebase.json", "functions/main.py", "functions"])
def test_init_writes_nothing_if_it_would_overwrite_a_file(theirs, cli, tmp_path):
    (tmp_path / theirs).parent.mkdir(exist_ok=True)
    (tmp_path / theirs).write_text("mine")

    assert theirs in cli("init", ".", status=2).stderr
    assert contents(tmp_path) == {tmp_path / theirs: b"mine"}


def test_init_can_be_tried_and_repeated(cli, tmp_path):
    assert "Would write functions/main.py" in cli("init", "shop", "--dry-run").stdout
    assert not list(tmp_path.iterdir())
    cli("init", "shop")
    assert "already there" in cli("init", "shop").stdout


@pytest.mark.parametrize("file", [".env.live", ".env.demo-live"])
def test_a_projects_file_overrides_the_common_one_and_the_environment_both(file, shop, monkeypatch):
    (shop / "functions" / file).write_text("TABLE_ID=articles\nDATASET_ID=live\n")
    (shop / "functions/.env.local").write_text("TABLE_ID=only_for_the_emulator\n")

    assert changelog() == "demo-dev.firestore_export.posts_raw_changelog"
    assert changelog("live") == "demo-live.live.articles_raw_changelog"
    monkeypatch.setenv("DATASET_ID", "scratch")
    assert changelog("live") == "demo-live.scratch.articles_raw_changelog"


def test_files_for_both_the_id_and_the_alias_are_refused(shop):
    for name in (".env.live", ".env.demo-live"):
        (shop / "functions" / name).touch()

    with pytest.raises(SettingsError, match="has both"):
        read_settings("live")


def test_the_environment_is_enough_alone(cli, monkeypatch):
    assert "--project" in cli("provision", status=2).stderr
    monkeypatch.setattr(os, "environ", os.environ | {"GCLOUD_PROJECT": "demo-x", "COLLECTION_PATH": "a"})

    assert changelog() == "demo-x.firestore_export.posts_raw_changelog"


def test_an_extensions_env_works_once_the_named_lines_are_gone(shop, cli):
    lines = [
        "BIGQUERY_PROJECT_ID=${param:PROJECT_ID}",
        "COLLECTION_PATH=users/{uid}/orders",
        "DATABASE=(default)",
        "DATABASE_REGION=eur3",
        "EXCLUDE_OLD_DATA=no",
        "firebaseextensions.v1beta.function/location=europe-west1",
        "TABLE_ID=orders",
        "TABLE_PARTITIONING=NONE",
        "TIME_PARTITIONING_FIELD_TYPE=omit",
        "USE_NEW_SNAPSHOT_QUERY_SYNTAX=yes",
        "ALLOWED_EVENT_TYPES=firebase.extensions.firestore-bigquery-export.v1.onError",
        "EVENTARC_CHANNEL=projects/${param:PROJECT_ID}/locations/us-central1/channels/firebase",
    ]
    file = shop / "functions/.env.demo-dev"
    file.write_text("\n".join(lines))
    assert "line 6: remove firebaseextensions" in cli("provision", status=2).stderr
    file.write_text("\n".join(lines[:5] + lines[6:]))

    settings = read_settings(None)

    export = settings.exports["default"]
    assert (str(export.changelog), settings.region, export.events, export.channel, settings.warnings) == (
        "demo-dev.firestore_export.orders_raw_changelog",
        "europe-west1",
        ("onError",),
        "projects/demo-dev/locations/us-central1/channels/firebase",
        (),
    )


def test_a_command_warns_of_a_misspelling_and_keeps_a_demo_project_off_the_cloud(shop, cli):
    (shop / "functions/.env.demo-dev").write_text("TABEL_ID=orders\n")

    said = cli("provision", status=2).stderr

    assert "did you mean TABLE_ID?" in said
    assert "demo-dev exists only on emulators" in said


def test_settings_shows_each_value_with_its_file(shop, cli, monkeypatch):
    monkeypatch.chdir(shop)
    (shop / "functions/.env.live").write_text("COLLECTION_PATH=**\n")

    assert_shown("params.md", "firestore-relay settings", cli("settings", "-P", "live").output)
