"""Runs `init` inside a project, `migrate` and `settings`."""

import json
import shlex

import pytest

from firestore_relay.__main__ import main
from firestore_relay.project.scaffold import write_files
from firestore_relay.settings.codebase import read_json
from tests.support.commands import read_settings
from tests.support.doc_examples import assert_shown
from tests.support.extension_project import EXTENSION, FILES, contents, write_project

KIT_PACKAGE = "@firebase-function-kits/firestore-bigquery-export"


@pytest.fixture
def theirs(cli, tmp_path):
    write_project(tmp_path)
    return tmp_path


def is_subsequence(text, longer):
    rest = iter(longer)
    return all(character in rest for character in text)


@pytest.mark.parametrize(
    ("text", "sources"),
    [
        ("", ["functions"]),
        ('{"hosting": {"public": "dist"}}', ["functions"]),
        ('{"functions": {"predeploy": "npm run build"}}', [None, "relay"]),
        (
            '{\r\n\t"functions": [\r\n\t\t{"source": "api"} // Ours, with ]\r\n\t]\r\n}\r\n',
            ["api", "functions"],
        ),
        ('\ufeff{"functions": [], /* } */ "a": "//"}', ["functions"]),
    ],
)
def test_init_only_adds_to_any_form_of_firebase_json(text, sources, cli, tmp_path):
    file = tmp_path / "firebase.json"
    file.write_bytes(text.encode())

    cli("init", ".")

    assert [entry.get("source") for entry in read_json(file)["functions"]] == sources
    assert is_subsequence(text, file.read_bytes().decode())
    assert {path.name for path in tmp_path.iterdir()} == {"firebase.json", sources[-1]}


def test_migrate_keeps_each_instances_meaning_in_each_project(theirs, cli):
    result = cli("migrate")
    dev, live = (json.loads(cli("settings", "--json", "-P", name).stdout) for name in ("default", "live"))

    def column(report, param):
        return [export[param] for export in report["exports"].values()]

    assert list(dev["exports"]) == ["posts", "orders", "people"]
    assert column(dev, "TABLE_ID") == ["posts", "orders", "People"]
    assert column(dev, "WILDCARD_IDS") == ["false", "true", "false"]
    assert column(dev, "EXCLUDE_OLD_DATA") == ["false", "false", "true"]
    assert column(dev, "TABLE_PARTITIONING") == ["NONE", "DAY", "NONE"]
    assert column(live, "DATASET_ID") == ["firestore_export", "sales", "firestore_export"]
    assert live["origins"]["exports"]["orders"]["DATASET_ID"].startswith("relay/.env.demo-live")
    assert (dev["params"]["VPC_CONNECTOR"], live["params"]["VPC_CONNECTOR"]) == ("", "inner")
    settings = read_settings("live")
    assert (settings.claims.enabled, str(settings.buffering.backup)) == (False, "relayBackups")
    assert (settings.region, settings.max_instances, settings.warnings) == ("europe-west1", 7, ())
    for words in ("the extension read yes as off", "timeoutSeconds", "recover --from failed --export posts"):
        assert words in result.stdout
    assert column(dev, "AUDIT_COLUMNS") == ["false"] * 3 and "AUDIT_COLUMNS is off" in result.stdout
    assert_shown("migration.md", "firestore-relay migrate", result.output)
    assert ".gitignore would hide relay/.env" in result.stderr


def test_migrate_can_be_tried_and_repeated_and_changes_only_firebase_json_and_the_rules(theirs, cli):
    before = contents(theirs)
    cli("migrate", "--dry-run")
    assert contents(theirs) == before

    cli("migrate")
    after = contents(theirs)

    assert sorted(name for name in before if before[name] != after[name]) == [
        "firebase.json",
        "firestore.rules",
    ]
    assert "converted already" in cli("migrate").stdout
    assert contents(theirs) == after


def test_the_steps_that_migrate_prints_are_commands_that_exist(theirs, cli):
    lines = [
        shlex.split(line) for line in cli("migrate").stdout.splitlines() if line.startswith("firestore-r")
    ]

    parsed = [main.get_command(None, name).make_context(name, rest).params for _, name, *rest in lines]

    assert {options["project"] for options in parsed} == {"demo-dev", "demo-live"}


def test_a_bad_param_stops_migrate_before_it_writes(theirs, cli):
    (theirs / "extensions/people.env.demo-live").write_text("DATASET_ID=no-dashes")

    assert "PEOPLE__DATASET_ID" in cli("migrate", status=2).stderr
    assert contents(theirs).keys() == {*FILES, "extensions/people.env.demo-live"}


def test_commands_follow_firebase_use_and_name_a_fallback(theirs, cli, monkeypatch):
    cli("migrate")
    (theirs / "configstore").mkdir()
    (theirs / "configstore/firebase-tools.json").write_text(
        json.dumps({"activeProjects": {str(theirs): "live"}})
    )
    monkeypatch.setenv("XDG_CONFIG_HOME", str(theirs))

    assert read_settings(None).project == "demo-live"
    assert "demo-other gets the params in relay/.env." in cli("settings", "-P", "demo-other").stderr


@pytest.fixture
def instance(cli, tmp_path):
    """Writes a project with one instance and no .firebaserc."""

    def write(params, **config):
        files = {
            "firebase.json": json.dumps({"extensions": {"a": EXTENSION}, **config}),
            "extensions/a.env": f"COLLECTION_PATH=posts\n{params}\n",
        }
        write_files(tmp_path, {name: text.encode() for name, text in files.items()})

    return write


def test_the_projects_id_stays_a_placeholder_while_no_project_is_chosen(instance, cli):
    instance("DATASET_ID=${param:PROJECT_ID}_export")
    cli("migrate")
    assert read_settings("shop").exports["default"].table.dataset == "shop_export"


@pytest.mark.parametrize(
    "param", ["DATASET_ID=d", "TRANSFORM_FUNCTION=https://f-", "COLLECTION_PATH=projects/"]
)
def test_the_projects_number_must_be_written_out_where_its_id_would_name_another_thing(param, instance, cli):
    instance(param + "${param:PROJECT_NUMBER}")
    assert 'PROJECT_NUMBER}": write the value out' in cli("migrate", status=2).stderr


def test_a_resource_is_named_by_the_projects_id_as_well_as_by_its_number(instance, cli):
    instance(
        "EVENTARC_CHANNEL=projects/${param:PROJECT_NUMBER}/locations/us-central1/channels/firebase\n"
        "BIGQUERY_PROJECT_ID=${PROJECT_NUMBER}"
    )
    cli("migrate")
    export = read_settings("shop").exports["default"]
    assert (export.channel.split("/")[1], export.table.project) == ("shop", "shop")


@pytest.mark.parametrize(
    ("params", "region"),
    [("", "europe-west1"), ("DATABASE=asia", "asia-east1"), ("DATABASE_REGION=us-east1", "us-east1")],
)
def test_without_a_region_in_the_params_the_databases_location_counts(params, region, instance, cli):
    instance(params, firestore=[{"database": "asia", "location": "asia-east1"}, {"location": "eur3"}])
    assert "No file names a region" not in cli("migrate").stdout
    assert read_settings("shop").region == region


def test_long_table_names_give_exports_whose_functions_can_be_deployed(theirs, cli):
    for name in ("orders", "people"):
        with (theirs / f"extensions/{name}.env").open("a") as file:
            file.write(f"TABLE_ID={'1' * 40}{name}\n")
    cli("migrate")
    assert max(len(export.function) for export in read_settings(None).exports.values()) <= 49


@pytest.mark.parametrize("setting", ["maxInstances=3000", "maxInstances=11", "minInstances=15"])
def test_more_instances_than_cloud_run_may_allow_are_dropped(setting, instance, cli):
    instance(f"firebaseextensions.v1beta.function/{setting}")

    assert f"{setting} is dropped: Cloud Run may refuse" in cli("migrate").stdout
    settings = read_settings("demo-shop")
    assert settings.max_instances == 10
    assert not settings.hosting.min_instances


# As `firebase ext:migrate` writes it.
KIT_PARAMS = """
COLLECTION_PATH=posts
TABLE_ID=posts
DATASET_ID=firestore_export
DATABASE_REGION=eur3
BACKUP_COLLECTION=kitFailed
EXCLUDE_OLD_DATA=true
FUNCTION_DEFAULT_REGION=us-central1
EXT_MIGRATED_SYSTEM_MEMORY=256MiB
EXT_MIGRATED_SYSTEM_MININSTANCES=1
EXT_MIGRATED_SYSTEM_MAXINSTANCES=1000
EXT_MIGRATED_SYSTEM_VPCCONNECTOREGRESSSETTINGS=VPC_CONNECTOR_EGRESS_SETTINGS_UNSPECIFIED
EVENTARC_CHANNEL=projects/demo-live/locations/us-central1/channels/firebase
EXT_SELECTED_EVENTS=
"""


def add_kit(root, files, instances, **entry):
    file = root / "firebase.json"
    config = read_json(file) if file.exists() else {"functions": []}
    kit = {"source": "kit", "kit": "firestore-bigquery-export", "instances": instances, **entry}
    others = config["functions"] if isinstance(config["functions"], list) else [config["functions"]]
    files = files | {"firebase.json": json.dumps(config | {"functions": [*others, kit]})}
    write_files(root, {name: text.encode() for name, text in files.items()})


@pytest.mark.parametrize(
    ("folder", "entry"),
    [
        (".", {}),
        ("function-kits/bq/config-a", {"kit": "bq", "sourcePackage": {"name": KIT_PACKAGE}}),
    ],
)
def test_an_instance_of_the_kit_becomes_the_export(folder, entry, cli, tmp_path):
    files = {f"{folder}/.env.demo-live": KIT_PARAMS, f"{folder}/.env.example": "COLLECTION_PATH=x"}
    add_kit(tmp_path, files, {"a": folder}, **entry)

    said = cli("migrate").stdout

    report = json.loads(cli("settings", "--json", "-P", "demo-live").stdout)
    params = report["params"] | report["exports"]["default"]
    wanted = {
        "COLLECTION_PATH": "posts",
        "EXCLUDE_OLD_DATA": "true",
        "MIGRATED_FROM": "kit:a",
        "SERVICE_ACCOUNT": "MANAGED",
        "MIN_INSTANCES": "1",
        "MAX_INSTANCES": "10",
        "EVENTARC_CHANNEL": "",
    }
    assert {name: params[name] for name in wanted} == wanted
    settings = read_settings("demo-live")
    assert (settings.region, settings.hosting.memory) == ("europe-west1", None)
    assert "memory=256MiB is dropped" in said and "no counterpart" not in said
    assert "firebase functions:kits:uninstall --instance a --project demo-live" in said
    assert "ext:uninstall" not in said


def test_a_project_with_both_gets_one_export_for_each_table(theirs, cli):
    files = {"kit/posts/.env.live": KIT_PARAMS, "kit/logs/.env": "COLLECTION_PATH=logs\nTABLE_ID=logs\n"}
    add_kit(theirs, files, {"posts": "kit/posts", "logs": "kit/logs"})

    said = cli("migrate").stdout

    dev, live = (json.loads(cli("settings", "--json", "-P", name).stdout) for name in ("default", "live"))
    assert list(dev["exports"]) == list(live["exports"]) == ["posts", "orders", "people", "logs"]
    keys = ("MIGRATED_FROM", "EXCLUDE_OLD_DATA")
    assert [dev["exports"]["posts"][key] for key in keys] == ["extension:posts", "false"]
    assert [live["exports"]["posts"][key] for key in keys] == ["extension:posts,kit:posts", "true"]
    for step in (
        "deploy --only functions:firestore-relay,firestore",
        "ext:uninstall posts --immediate",
        "functions:kits:uninstall --instance posts",
        "recover --from failed --export posts",
        "recover --from kitFailed --export posts",
    ):
        assert f"{step} --project demo-live\n" in said
    assert "--instance posts --project demo-dev" not in said


def test_twins_that_part_in_one_project_stop_migrate(theirs, cli):
    add_kit(theirs, {"kit/.env": KIT_PARAMS, "kit/.env.live": "DATASET_ID=other"}, {"posts": "kit"})

    assert "but not in demo-live" in cli("migrate", status=2).stderr


def test_without_a_project_the_steps_name_none(instance, cli):
    instance("")

    assert "\nfirebase deploy --only functions:firestore-relay\n" in cli("migrate").stdout


@pytest.mark.parametrize("flags", [(), ("--with-claims",)])
def test_migrate_replaces_the_params_that_init_wrote(flags, instance, cli):
    instance("TABLE_ID=theirs")
    cli("init", ".", *flags)

    cli("migrate")

    assert read_settings("shop").exports["default"].changelog.table == "theirs_raw_changelog"
