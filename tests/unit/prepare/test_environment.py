"""The venv that `prepare` makes, with the real uv and no requirements."""

import subprocess
import sys

import pytest

from firestore_relay.core.errors import SettingsError
from firestore_relay.prepare.environment import TOOLS, Venv
from firestore_relay.project.scaffold import PACKAGE, write_files
from firestore_relay.settings.codebase import Codebase


def venv_in(root):
    return Venv(Codebase(root, {}, {"runtime": "python313"}))


@pytest.fixture
def root(tmp_path):
    write_files(tmp_path / "ada's shop/functions", {"requirements.txt": b"", TOOLS: b""})
    return tmp_path / "ada's shop"


def test_new_requirements_keep_the_venv_and_a_move_makes_it_anew(root):
    venv_in(root).update()
    (root / "functions/venv/mine").touch()
    (root / "functions/requirements.txt").write_text("# Changed.\n")
    assert not venv_in(root).is_current()
    venv_in(root).update()
    assert venv_in(root).is_current() and (root / "functions/venv/mine").exists()

    moved = root.rename(root.with_name("moved"))
    venv_in(moved).update()

    activated = ". functions/venv/bin/activate && command -v python3.13"  # As the Firebase CLI does it.
    found = subprocess.run(["sh", "-c", activated], cwd=moved, capture_output=True, text=True).stdout
    assert found == f"{moved}/functions/venv/bin/python3.13\n"


def test_the_hook_looks_for_a_newer_python_if_python3_is_too_old(tmp_path):
    (script := tmp_path / "firestore_relay/prepare/__main__.py").parent.mkdir(parents=True)
    script.write_bytes((PACKAGE / "prepare/__main__.py").read_bytes())
    as_old = f"import runpy, sys; sys.version_info = 3, 9; runpy.run_path({str(script)!r}, None, '__main__')"

    def hook():
        return subprocess.run(
            [sys.executable, "-c", as_old], env={"PATH": str(tmp_path)}, capture_output=True
        )

    assert b"needs Python 3.11 or later" in hook().stderr
    for name in ("python3.11", "venv/bin/python3.13"):
        write_files(tmp_path, {name: b'#!/bin/sh\necho "$0" "$@"'})
        (tmp_path / name).chmod(0o755)
        assert hook().stdout.decode() == f"{tmp_path / name} {script}\n"


def test_a_folder_that_is_no_venv_is_left_alone(root):
    write_files(root, {"functions/venv/notes.txt": b"mine"})

    with pytest.raises(SettingsError, match="is no venv"):
        venv_in(root).update()
    assert (root / "functions/venv/notes.txt").exists()
