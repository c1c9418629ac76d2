"""The package as users get it, outside the checkout."""

import os
import shutil
import subprocess
import sys

import pytest
import uv

from firestore_relay.project.reference import ACCESS_EXPORTS
from firestore_relay.project.scaffold import codebase_files
from tests.support.extension_project import contents
from tests.support.hosting import ROOT


def run(*command, cwd):
    result = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def machines_python():
    """Finds the Python that a user here would install with, which may be older than that of the tests."""
    outside_venv = [folder for folder in os.get_exec_path() if not folder.startswith(sys.prefix)]
    return shutil.which(os.environ.get("PYTHON") or "python3", path=os.pathsep.join(outside_venv))


def install(requirement, folder):
    """Gives the command. The constraints keep the outcome the same from day to day."""
    run(uv.find_uv_bin(), "venv", "--python", machines_python(), folder, cwd=folder.parent)
    run(
        uv.find_uv_bin(),
        "pip",
        "install",
        "--python",
        folder,
        "-c",
        ROOT / "requirements-dev.txt",
        requirement,
        cwd=folder,
    )
    return folder / "bin/firestore-relay"


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a commit, so that uncommitted work is tested too."""
    folder = tmp_path_factory.mktemp("repository")
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    shutil.copytree(ROOT / "functions", folder / "functions", ignore=shutil.ignore_patterns("venv"))
    run("git", "init", cwd=folder)
    run("git", "add", ".", cwd=folder)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    run("git", *identity, "commit", "-m", "Test", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def from_wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(uv.find_uv_bin(), "build", "--out-dir", folder, cwd=repository)
    return install(next(folder.glob("*.whl")), folder / "venv")


def test_the_demo_runs_from_a_wheel(from_wheel, tmp_path):
    output = run(from_wheel, "demo", cwd=tmp_path)

    assert "Everything that was read back equals what was written." in output
    assert not list(tmp_path.iterdir())


def test_a_git_url_installs_the_same_files_and_init_writes_the_codebase_that_is_known_to_deploy(
    repository, from_wheel, tmp_path
):
    from_git = tmp_path / "site"
    pip_install = [uv.find_uv_bin(), "pip", "install", "--python", sys.executable, "--no-deps"]
    run(*pip_install, "--target", from_git, f"git+{repository.as_uri()}", cwd=tmp_path)

    (site,) = from_wheel.parents[1].glob("lib/*/site-packages")
    for package in ("firestore_relay", "firestore_relay_template"):
        assert contents(from_git / package) == contents(site / package) != {}
    assert (from_git / "bin/firestore-relay").is_file()

    run(from_wheel, "init", "shop", "--with-claims", cwd=tmp_path)
    written = contents(tmp_path / "shop")
    # test_deploy.py takes the committed files through the Firebase CLI.
    assert written == codebase_files(more=ACCESS_EXPORTS)
    assert all(written[name] == (ROOT / name).read_bytes() for name in written if "/." not in name)
