"""Runs `prepare` where nothing but Python is installed. firebase.json names this folder as a script."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

SOURCE = Path(__file__).absolute().parents[2]
# `Venv.update` imports only these from outside the standard library.
_INSTALLERS = ("filelock", "platformdirs", "py-rattler", "uv")


def main() -> int:
    """Brings the venv up to date, and then runs the codebase's own `prepare` in it."""
    if sys.version_info < (3, 11):  # noqa: UP036
        return _run_with_newer_python()
    sys.path[0] = os.environ["PYTHONPATH"] = str(SOURCE)
    from firestore_relay.core.errors import RelayError
    from firestore_relay.prepare.environment import TOOLS, Venv
    from firestore_relay.settings.codebase import require_codebase

    try:
        venv = Venv(require_codebase(Path.cwd()))
        if "--install" in sys.argv:
            venv.update()
            return 0
        if not venv.is_current() and (status := _install(SOURCE / TOOLS)):
            return status
    except RelayError as error:
        sys.exit(f"Error: {error}")
    return subprocess.call([venv.python, "-P", "-m", "firestore_relay", "prepare", *sys.argv[1:]])


def _run_with_newer_python() -> int:
    """Runs this script with another Python, since python3 is too old on macOS and on Ubuntu 22.04."""
    search_path = os.pathsep.join([str(SOURCE / "venv/bin"), *os.get_exec_path()])
    for minor in (13, 14, 12, 11):
        if python := shutil.which(f"python3.{minor}", path=search_path):
            return subprocess.call([python, __file__, *sys.argv[1:]])
    sys.exit(
        f"Error: firestore-relay needs Python 3.11 or later, and python3 is {sys.version.split()[0]}. "
        "Install a newer one, or run `firestore-relay prepare` once."
    )


def _install(pins: Path) -> int:
    """Runs this script again in a temporary venv that has the installers, and returns the exit status."""
    with tempfile.TemporaryDirectory(prefix="firestore-relay-") as folder:
        python = Path(folder, "bin", "python")
        pip: list[str | Path] = [python, "-m", "pip", "--quiet", "--disable-pip-version-check"]
        return (
            subprocess.call([sys.executable, "-m", "venv", folder])
            or subprocess.call([*pip, "install", "--no-compile", "-c", pins, *_INSTALLERS])
            or subprocess.call([python, __file__, "--install"])
        )


if __name__ == "__main__":
    sys.exit(main())
