"""A project has the same params under every name, and suggested commands act on it too."""

import json
import os
import subprocess
import sys

import click
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from firestore_relay import Relay
from firestore_relay.__main__ import main
from firestore_relay.cli import context, output
from firestore_relay.core.errors import SettingsError
from firestore_relay.core.wording import command_line
from firestore_relay.registry import FEATURES, PARAMS
from firestore_relay.settings.shell import without_shell_params


@pytest.fixture
def shop(cli, tmp_path):
    (tmp_path / "firebase.json").write_text(json.dumps({"functions": {"codebase": "firestore-relay"}}))
    (tmp_path / "functions").mkdir()
    (tmp_path / "functions/.env").write_text("COLLECTION_PATH=posts\nDATASET_ID=common\n")
    (tmp_path / "functions/.env.live").write_text("DATASET_ID=of_live\n")
    set_aliases(tmp_path)
    return tmp_path


def set_aliases(shop, **more):
    aliases = {"default": "demo-dev", "live": "demo-live", **more}
    (shop / ".firebaserc").write_text(json.dumps({"projects": aliases}))


@pytest.fixture
def printed(shop, capsys):
    """Gives what a command for that project prints for a text."""

    def print_for(project, text, show=output.say):
        with click.Context(main, obj=FEATURES):
            context.read_layers(project)
            capsys.readouterr()
            show(text)
        return "".join(capsys.readouterr()).removesuffix("\n")

    return print_for


def test_the_params_are_the_same_under_the_alias_the_id_and_the_variable(shop, cli, monkeypatch):
    by_alias = cli("settings", "--json", "-P", "live").stdout
    assert "of_live" in by_alias
    assert cli("settings", "--json", "-P", "demo-live").stdout == by_alias
    relay = Relay.from_codebase(shop, project="demo-live")
    assert relay._services.settings.exports["default"].table.dataset == "of_live"
    monkeypatch.setattr(os, "environ", os.environ | {"GCLOUD_PROJECT": "demo-live"})
    assert cli("settings", "--json").stdout == by_alias


def test_an_alias_that_would_skip_the_file_of_another_stops_the_command(shop, cli):
    set_aliases(shop, default="demo-live")

    assert "replace .env.live by .env.demo-live" in cli("settings", status=2).stderr
    assert "of_live" in cli("settings", "--json", "-P", "live").stdout


@pytest.mark.parametrize("name", ["live", "prod", "demo-live"])
@pytest.mark.parametrize("file", [".env.prod", ".env.demo-live"])
def test_two_files_for_one_project_stop_the_command(name, file, shop, cli):
    set_aliases(shop, prod="demo-live")
    (shop / "functions" / file).write_text("DATASET_ID=other\n")

    assert ".env.live" in cli("settings", "-P", name, status=2).stderr


@pytest.mark.parametrize(
    "wanted",
    [
        "Run `firestore-relay recover{}`, and then `firestore-relay jobs show a1 --follow{}`.",
        "It failed.\n  firestore-relay claims audit --remote --repair{}\nMore.",
        "The user's fix is `firebase deploy --only functions:firestore-relay{}`.",
        "`firebase functions:secrets:set HASH_KEY{}`",
        "`firestore-relay emulate{} -- npm test -P x`",
        "`firestore-relay claims sync{} -- -Nab`",
        "`firestore-relay erase 'a/`b -- c'\"'\"'d --project x' --yes{}`",
        "`firestore-relay restore a --project demo-x` and `firestore-relay log a -P x`",
        "`firestore-relay upgrade`, `firestore-relay init .`, `firestore-relay claims`, `firebase use`",
        '+ a: " -- emulate ", "firebase deploy emulate -- x"',
        "firestore-relay keeps a changelog\nfirebase is a platform",
        '+ note: "say \\"hi\\", then `firestore-relay status`"',
    ],
)
def test_each_suggested_command_that_takes_a_project_gets_it(wanted, printed):
    text = wanted.replace("{}", "")

    # The Firebase CLI reads .env.live only under the alias.
    assert printed("live", text) == printed("demo-live", text) == wanted.replace("{}", " --project live")
    assert printed("demo-x", text, output.error) == f"Error: {wanted}".replace("{}", " --project demo-x")
    assert printed(None, text) == text


def test_a_project_from_the_environment_is_spelt_out(printed, monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ | {"GCLOUD_PROJECT": "demo-live"})

    assert printed(None, "firestore-relay doctor") == "firestore-relay doctor --project live"


def test_a_command_that_is_not_on_the_path_is_suggested_with_its_folder(shop, monkeypatch, capsys):
    folder = shop / "my venv"
    folder.mkdir()
    (folder / "firestore-relay").touch(0o755)
    monkeypatch.setattr(sys, "executable", str(folder / "python"))

    for path in (shop, folder):
        monkeypatch.setenv("PATH", str(path))
        with click.Context(main, info_name="firestore-relay"):
            output.say("Run `firestore-relay upgrade`.")

    assert capsys.readouterr().out.splitlines() == [
        f"Run `'{folder}/firestore-relay' upgrade`.",
        "Run `firestore-relay upgrade`.",
    ]


def test_json_gets_the_project_in_its_advice_and_never_in_a_document(printed):
    bare = {"command": "firestore-relay doctor"}

    report = json.loads(printed("live", {"needs_attention": [bare], "data": bare}, output.as_json))

    assert report == {"needs_attention": [{"command": "firestore-relay doctor --project live"}], "data": bare}


@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0")), min_size=1, max_size=3))
@example(["a\nb'\\!`c`", "\u202eü $HOME", ""])
def test_a_printed_command_gives_the_shell_the_same_words(words):
    line = output.one_line(command_line("printf", r"%s\0", *words))

    said = subprocess.run(["bash", "-c", line], capture_output=True, check=True).stdout

    assert said.decode().split("\0")[:-1] == words


def test_a_deploy_that_would_skip_the_file_of_the_alias_is_stopped(shop):
    by_id = {"GCLOUD_PROJECT": "demo-live", "COLLECTION_PATH": "posts", "DATASET_ID": "common"}

    with pytest.raises(SettingsError, match=r"would skip \.env\.live"):
        without_shell_params(by_id, shop / "functions", PARAMS)
    for whole in (by_id | {"DATASET_ID": "of_live"}, by_id | {"GCLOUD_PROJECT": "demo-dev"}):
        assert without_shell_params(whole, shop / "functions", PARAMS) == (whole, [])
