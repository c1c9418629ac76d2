"""`upgrade`, on the codebases of earlier releases, with and without a user's edits."""

import json
import re
import shlex

import pytest

from firestore_relay import __version__
from firestore_relay.project.firebase_json import HOOK
from firestore_relay.project.record import RELEASES
from firestore_relay.project.scaffold import codebase_files, program_files
from firestore_relay.registry import PARAMS
from firestore_relay.settings.codebase import read_json
from firestore_relay.settings.deployment import deployed_functions
from firestore_relay.settings.envfile import read_env_file
from tests.support.commands import read_settings
from tests.support.deploying import discover
from tests.support.doc_examples import assert_shown
from tests.support.extension_project import contents
from tests.support.released import write_released

OWN_FUNCTION = """

# Für the load balancer.
@https_fn.on_request(region=relay.settings.region)
def health(request):
    return "ü"
"""
TRIGGERS = {"export_to_bigquery", "on_shop_user_permission_changed"}
TRIGGERS |= {"on_erp_user_document_created", "on_erp_user_document_deleted"}
DEPLOYED = {"0.1.0": {*TRIGGERS, "syncBigQuery", "relayClaims"}}
DEPLOYED["0.2.0"] = {*DEPLOYED["0.1.0"], "relayJobs", "upkeep"}
DEPLOYED["0.3.0"] = {*DEPLOYED["0.2.0"], "refresh_claims"}


@pytest.fixture
def released(cli, tmp_path):
    return write_released(tmp_path, "0.3.0")


@pytest.fixture
def deploy(configure, tmp_path):
    def endpoints():
        configure(**read_env_file(tmp_path / "functions/.env"))
        return discover((tmp_path / "functions/main.py").read_text("utf-8-sig"))

    return endpoints


def edit(file, *changes):
    text = file.read_text("utf-8")
    for old, new in changes:
        assert old in text
        text = text.replace(old, new, 1) if old else text + new
    file.write_text(text, "utf-8")


def test_it_prints_what_the_docs_show(released, cli, tmp_path):
    said = cli("upgrade").output.replace(str(tmp_path), "/home/ada/shop")

    assert_shown("deploy.md", "firestore-relay upgrade", said)


@pytest.mark.parametrize("version", DEPLOYED)
def test_it_replaces_an_unedited_program_and_keeps_the_params(version, cli, deploy, tmp_path):
    source = write_released(tmp_path, version)
    (source / ".env.demo-live").write_text("TABLE_ID=articles\n")
    before = contents(tmp_path)
    cli("upgrade", "--dry-run")
    assert contents(tmp_path) == before

    said = cli("upgrade").stdout

    kept = {name: before[f"functions/{name}"] for name in (".env", ".env.demo-live")}
    record = {".firestore-relay.json": codebase_files()["functions/.firestore-relay.json"]}
    assert contents(source) == program_files() | kept | record
    config = (tmp_path / "firebase.json").read_text().replace('        "**/firestore_relay/local",\n', "")
    assert config.encode() == codebase_files()["firebase.json"]
    assert f"from {version} to {__version__}" in said
    assert ("OTHER_SOURCES" in said) == ("AUDIT_COLUMNS is off" in said) == (version != "0.3.0")
    assert cli("upgrade").stdout == f"The codebase is at {__version__} already.\n"
    assert deploy().keys() == DEPLOYED[version]


def test_it_prints_the_steps_that_the_params_call_for_on_their_side_of_the_deploy(cli, tmp_path):
    source = write_released(tmp_path, "0.2.0")
    (source / ".env").write_text("COLLECTION_PATH=posts\nHISTORY_VIEW=False\n")
    (source / ".env.demo-live").write_text("ADDITIONAL_EXPORTS=a\nA__HASH_FIELDS=email\n")

    before, after = cli("upgrade").stdout.split("To deploy, run")

    assert "start the list with NONE" in before and "redact --yes" in after
    assert not re.search("claims audit|HISTORY_VIEW|RETENTION_DAYS now", before + after)


def test_the_steps_name_only_commands_flags_and_params_that_exist(cli):
    steps = re.sub(r"\\\n", "", (RELEASES / "steps.toml").read_text())

    commands = re.findall(r"`firestore-relay ([^`]+)`", steps)
    for command in commands:
        usage = cli(*shlex.split(command), "--help").stdout
        assert all(flag in usage for flag in re.findall(r"--\S+", command))
    assert commands
    assert set(re.findall(r"\b[A-Z]+_[A-Z_]+", steps)) <= {
        "HASH_KEY",
        "HTTPS_PROXY",
        *(param.name for param in PARAMS),
    }


def test_other_edited_files_are_saved(released, cli):
    edits = {
        "requirements.txt": "stripe==9.0\nFirebase_Admin==1\n",
        "firestore_relay/core/logs.py": "# too\n",
    }
    for name, line in edits.items():
        edit(released / name, ("", line))
    before = contents(released)

    said = cli("upgrade").stdout

    after = contents(released)
    assert all(name in said and before[name] in after.values() for name in edits)
    assert after["requirements.txt"].endswith(b"stripe==9.0\n")


@pytest.mark.parametrize(("mark", "line_end"), [(b"", b"\n"), (b"\xef\xbb\xbf", b"\r\n")])
def test_an_edited_main_py_keeps_its_edits_and_gains_every_new_function(
    mark, line_end, released, cli, deploy
):
    main = released / "main.py"
    edit(
        main,
        ("from firestore_relay", "from firebase_functions import https_fn\nfrom firestore_relay"),
        ("on_exported_document_written()", "on_exported_document_written(min_instances=2)"),
        ("", OWN_FUNCTION),
    )
    mine = re.sub(r"\brelay(?=\.| =)", "mine", main.read_text("utf-8"))
    main.write_bytes(before := mark + mine.encode().replace(b"\n", line_end))

    said = cli("upgrade").stdout

    assert (released / ".before-upgrade/0.3.0/main.py").read_bytes() == before
    text = main.read_text("utf-8")
    assert text.startswith(mine) and main.read_bytes().count(line_end) == text.count("\n")
    assert "main.py gains relay_claims" in said and "lacks" not in said
    ours = re.findall(r"^def (\w+)", program_files()["main.py"].decode(), re.MULTILINE)
    assert set(re.findall(r"^def (\w+)", text, re.MULTILINE)) == {*ours, "health"}
    assert "already" in cli("upgrade").stdout
    found = deploy()
    assert found.keys() == {
        "health",
        *(function.name for function in deployed_functions(read_settings(None))),
    }
    assert [name for name in found if found[name].minInstances == 2] == ["export_to_bigquery"]


@pytest.mark.parametrize(
    ("version", "line", "advice"),
    [
        ("0.1.0", "MINE = 1\n", "install firestore-relay 0.3.0"),
        ("0.2.0", "MINE = 1\n", "install firestore-relay 0.3.0"),
        ("0.3.0", "def broken(:\n", "an error in line 68"),
    ],
)
def test_a_main_py_that_cannot_be_carried_over_stops_the_upgrade(version, line, advice, cli, tmp_path):
    edit(write_released(tmp_path, version) / "main.py", ("", line))
    before = contents(tmp_path)

    assert advice in cli("upgrade", status=2).stderr
    assert contents(tmp_path) == before


def test_a_function_that_the_user_removed_is_named_and_stays_out(released, cli, deploy):
    blocks = (released / "main.py").read_text().split("\n\n\n")
    (released / "main.py").write_text("\n\n\n".join(b for b in blocks if "on_erp_user_created" not in b))

    for _ in range(2):
        assert "main.py lacks on_erp_user_document_created" in cli("upgrade").stdout

    assert deploy().keys() == DEPLOYED["0.3.0"] - {"on_erp_user_document_created"}


@pytest.mark.parametrize("hooks", ["make lint", ["make lint"]])
def test_the_hook_joins_those_of_the_user_and_the_rules_gain_ours(hooks, released, cli, tmp_path):
    ours = {"codebase": "firestore-relay", "predeploy": hooks, "ignore": ["venv"]}
    theirs = {"source": "api", "predeploy": "npm run build"}
    config = {"functions": [theirs, ours], "firestore": {"rules": "firestore.rules"}}
    (file := tmp_path / "firebase.json").write_text(f'// Not "predeploy"\n{json.dumps(config, indent=4)}')
    (rules := tmp_path / "firestore.rules").write_text(
        "service cloud.firestore {match /databases/{d}/documents {}}"
    )

    cli("upgrade")

    after = read_json(file)
    assert file.read_text().startswith('// Not "predeploy"\n')
    assert (after["functions"][0], after["functions"][1]["predeploy"]) == (theirs, ["make lint", HOOK])
    assert "**/firestore_relay/prepare" in after["functions"][1]["ignore"]
    assert list(after["emulators"]) == ["auth"]
    assert "match /relayState/" in rules.read_text()


@pytest.mark.parametrize(
    ("name", "change", "refusal"),
    [
        (".firestore-relay.json", ('"format_version": 1', '"format_version": 2'), "format version 2"),
        (".firestore-relay.json", ("{", "["), "is damaged"),
        ("firestore_relay/__init__.py", ('"0.3.0"', '"0.10.0"'), "The codebase is 0.10.0"),
    ],
)
def test_what_a_newer_release_wrote_is_refused(name, change, refusal, released, cli):
    edit(released / name, change)
    assert refusal in cli("upgrade", status=2).stderr
