"""Finds or installs what the emulators need, in a cache of the user's, outside any checkout."""

import asyncio
import hashlib
import os
import re
import shutil
import subprocess
import sys
import textwrap
import zipfile
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path

import platformdirs
import uv
from filelock import BaseFileLock, FileLock

from firestore_relay.core.errors import RelayError

PINS = Path(__file__).parent / "pins"
_EMULATOR_CLASS = "com.google.cloud.datastore.emulator.firestore.CloudFirestore"
_INSTALL_DUCKDB_EXTENSIONS = """
import duckdb, pathlib, sysconfig
for file in pathlib.Path(sysconfig.get_path("purelib")).glob("duckdb_extension_*/**/*.duckdb_extension"):
    duckdb.install_extension(str(file))
"""


def cache_dir() -> Path:
    """Returns the folder in which the tools are installed."""
    folder = os.environ.get("FIRESTORE_RELAY_CACHE") or platformdirs.user_cache_path("firestore-relay")
    return Path(folder).absolute()


def cache_lock(name: str) -> BaseFileLock:
    """Returns a lock that all users of the cache share."""
    return FileLock(cache_dir() / f"{name}.lock")


@cache
def java_bin() -> Path:
    """Returns the folder with Java 21 or later."""
    return _program("java", "--version", r"\A\w+ (2[1-9]|[3-9]\d)", "openjdk=21").parent


@cache
def node_bin() -> Path:
    """Returns the folder with Node and npm."""
    return _program("node", "--version", r"v2[2-4]\.", "nodejs=22", beside="npm").parent


@cache
def python313() -> Path:
    """Returns the Python that the deployed functions run on."""
    # The path is resolved, so that a process inside a venv finds the same cache as one outside.
    return _program("python3.13", "--version", r"3\.13\.", "python=3.13").resolve()


def firebase_tools() -> Path:
    """Returns the folder of the firebase-tools package."""
    return npm_install("firebase-tools", PINS) / "node_modules" / "firebase-tools"


def npm_install(title: str, pins: Path) -> Path:
    """Installs the packages of the package-lock.json in `pins`, and returns their folder."""

    def install(folder: Path) -> None:
        for name in ("package.json", "package-lock.json"):
            shutil.copy(pins / name, folder)
        path = {"PATH": f"{node_bin()}{os.pathsep}{os.environ['PATH']}"}
        run_installer(
            node_bin() / "npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund", cwd=folder, env=path
        )

    return _cached(title, (pins / "package-lock.json").read_bytes(), install)


def functions_venv(requirements: Path) -> Path:
    """Returns a venv like the deployed one: Python 3.13 with these requirements and nothing else."""
    key = requirements.read_bytes() + bytes(python313())
    return _cached("functions-venv", key, lambda folder: _create_venv(folder, requirements))


def local_bigquery() -> Path:
    """Returns a venv with local-bigquery. It is also the HOME in which DuckDB finds its extensions."""
    requirements = PINS / "local-bigquery.txt"

    def install(folder: Path) -> None:
        _create_venv(folder, requirements)
        run_installer(folder / "bin" / "python", "-c", _INSTALL_DUCKDB_EXTENSIONS, env={"HOME": str(folder)})

    return _cached("local-bigquery", requirements.read_bytes() + bytes(python313()), install)


def firestore_emulator_env() -> dict[str, str]:
    """Points firebase-tools at gcloud's copy of the emulator, if any. Otherwise it downloads its own."""
    gcloud = shutil.which("gcloud")
    if not gcloud or os.environ.get("FIRESTORE_EMULATOR_BINARY_PATH"):
        return {}
    jar = Path(gcloud).resolve().parents[1] / "platform/cloud-firestore-emulator/cloud-firestore-emulator.jar"
    if not jar.is_file():
        return {}

    def write_launcher(folder: Path) -> None:
        # gcloud's jar names no main class. A manifest's lines hold 72 bytes, and go on after a space.
        class_path = "\n ".join(textwrap.wrap(jar.as_uri(), 58, break_on_hyphens=False))
        manifest = f"Manifest-Version: 1.0\nMain-Class: \n {_EMULATOR_CLASS}\nClass-Path: {class_path}\n"
        with zipfile.ZipFile(folder / "launcher.jar", "w") as launcher:
            launcher.writestr("META-INF/MANIFEST.MF", manifest)

    folder = _cached("firestore-emulator", bytes(jar), write_launcher)
    return {"FIRESTORE_EMULATOR_BINARY_PATH": str(folder / "launcher.jar")}


def download_emulator(name: str) -> None:
    """Has firebase-tools download one of its emulators, unless that is in its cache."""
    script = (
        'require("./lib/emulator/downloadableEmulators").downloadIfNecessary(process.argv[1])'
        ".catch((error) => { console.log(error.message); process.exit(1); })"
    )
    run_installer(node_bin() / "node", "-e", script, name, cwd=firebase_tools())


def _program(name: str, flag: str, version: str, conda_spec: str, beside: str | None = None) -> Path:
    """Returns the program on PATH if its version fits, and otherwise conda-forge's."""
    if (found := shutil.which(name)) and Path(found).with_name(beside or name).exists():
        answer = subprocess.run([found, flag], capture_output=True, text=True, check=False)
        if answer.returncode == 0 and re.search(version, answer.stdout):
            return Path(found)
    folder = _cached(
        conda_spec.replace("=", "-"), b"", lambda folder: asyncio.run(_conda(conda_spec, folder))
    )
    return folder / "bin" / name


async def _conda(spec: str, folder: Path) -> None:
    import rattler

    downloads = cache_dir() / "conda"
    try:
        records = await rattler.solve(
            ["conda-forge"],
            [spec],
            gateway=rattler.Gateway(cache_dir=downloads / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, folder, cache_dir=downloads / "packages", show_progress=False)
    except Exception as error:  # Its exceptions share no base class.
        raise RelayError(f"Could not install {spec} from conda-forge: {error}") from None


def _create_venv(folder: Path, requirements: Path) -> None:
    program = uv.find_uv_bin()
    run_installer(program, "venv", "--no-project", "--python", python313(), folder)
    run_installer(program, "pip", "install", "--compile-bytecode", "--python", folder, "-r", requirements)
    if python313().is_relative_to(cache_dir()):
        # conda's Python has no bytecode. Under PYTHONDONTWRITEBYTECODE each function would compile it.
        library = python313().parents[1] / "lib/python3.13"
        run_installer(
            python313(), "-m", "compileall", "-q", "-x", r"python3\.13/(site-packages|test|idlelib)/", library
        )


def _cached(title: str, key: bytes, install: Callable[[Path], object]) -> Path:
    """Installs a tool once and returns its folder. An interrupted install starts over; a second waits."""
    folder = cache_dir() / f"{title}-{hashlib.sha256(key).hexdigest()[:10]}"
    with cache_lock(folder.name):
        if not (folder / ".complete").exists():
            print(f"Installing {title} into {cache_dir()} (once)", file=sys.stderr, flush=True)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            install(folder)
            (folder / ".complete").touch()
    return folder


def run_installer(*command: str | Path, cwd: Path | None = None, env: Mapping[str, str] = {}) -> None:
    """Runs a program that installs something. If it fails, the error has the end of its output."""
    result = subprocess.run(
        command,
        cwd=cwd,
        env=os.environ | dict(env),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    if result.returncode:
        raise RelayError(f"{Path(command[0]).name} failed while installing a tool:\n{result.stdout[-2000:]}")


def install_all() -> None:
    """Installs everything that `emulate` needs for the shipped codebase."""
    # The import is here, since the predeploy hook loads this module before most dependencies are installed.
    from firestore_relay.project.scaffold import template

    java_bin()
    firebase_tools()
    local_bigquery()
    functions_venv(template("requirements.txt"))


if __name__ == "__main__":
    install_all()
