"""Under the plain emulators, main.py starts the control server, which keeps upkeep's clock."""

import json
import os
import threading
from datetime import timedelta
from types import SimpleNamespace

import pytest

from firestore_relay.core.errors import SettingsError
from firestore_relay.emulator.emulation.control import Control
from firestore_relay.runtime import emulated
from firestore_relay.settings.load import load_settings
from firestore_relay.settings.schedule import Schedule

HOSTS = {
    "GCLOUD_PROJECT": "demo-x",
    "FIREBASE_EMULATOR_HUB": "127.0.0.1:1",
    "FIRESTORE_EMULATOR_HOST": "127.0.0.1:2",
}


@pytest.fixture
def control(serve):
    """Serves as a companion that is running already."""
    return serve(Control(HOSTS, {"COLLECTION_PATH": "old"}, None, SimpleNamespace(url="http://127.0.0.1:3")))


@pytest.fixture
def discover(control, tmp_path, monkeypatch):
    emulators = {"bigquery": {"port": int(control.url.rpartition(":")[2])}}
    config = {"functions": {"codebase": "firestore-relay"}, "emulators": emulators}
    (tmp_path / "firebase.json").write_text(json.dumps(config))
    monkeypatch.chdir(tmp_path)

    def with_variables(**variables):
        monkeypatch.setattr(os, "environ", HOSTS | {"COLLECTION_PATH": "new", "TOKEN": "mine"} | variables)
        emulated.join_emulators(load_settings(os.environ), serving=False)

    return with_variables


def test_a_second_discovery_hands_the_companion_the_params_and_nothing_else(discover, control):
    discover()

    assert control.params == {"COLLECTION_PATH": "new"}


def test_a_port_that_other_emulators_hold_is_named(discover, control):
    with pytest.raises(SettingsError, match=r"\(bigquery\) is taken"):
        discover(FIREBASE_EMULATOR_HUB="127.0.0.1:4")
    assert control.params == {"COLLECTION_PATH": "old"}


@pytest.mark.parametrize(
    "variables",
    [
        {"BIGQUERY_EMULATOR_HOST": "127.0.0.1:5"},
        {"ALLOW_REAL_SERVICES": "true"},
        {"FIRESTORE_EMULATOR_HOST": ""},
    ],
)
def test_a_user_who_has_chosen_a_bigquery_keeps_it(variables, discover, control):
    discover(**variables)

    assert control.params == {"COLLECTION_PATH": "old"}


def test_a_venv_that_was_made_by_hand_is_told_to_prepare(discover, monkeypatch, capsys):
    monkeypatch.setattr(emulated, "_NEEDED_BY_COMPANION", ["no_such_package"])

    discover()

    assert "`firestore-relay prepare`" in capsys.readouterr().out


def test_upkeep_runs_at_the_start_and_on_a_schedule_that_an_edit_brings(control):
    runs = threading.Semaphore(0)
    upkeep = SimpleNamespace(schedule=None)
    control.run_upkeep, control.settings = runs.release, SimpleNamespace(upkeep=upkeep)

    with control.opened():
        assert runs.acquire(blocking=False)
        assert not runs.acquire(blocking=False)
        upkeep.schedule = Schedule("often", timedelta(0))
        assert runs.acquire(timeout=30)
