"""Makes the codebase's venv. At its top, this module imports no package that needs installing."""

import hashlib
import shlex
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from firestore_relay.core.errors import SettingsError
from firestore_relay.settings.codebase import Codebase

# This file pins what the command line needs beyond requirements.txt. The venv is never uploaded.
TOOLS = "firestore_relay/prepare/requirements.txt"
_PYTHON = "python3.13"


class Venv:
    """The Firebase CLI loads a codebase's main.py in this virtual environment."""

    def __init__(self, codebase: Codebase) -> None:
        self._source = codebase.source.resolve()
        self._folder = self._source / "venv"
        self._installed = self._folder / "firestore-relay/installed"
        runtime = str(codebase.functions.get("runtime", "python313"))
        self.python = self._folder / "bin" / runtime.replace("python3", "python3.")

    def is_current(self) -> bool:
        """Says whether the venv was made in this place, for this runtime, from the present requirements."""
        return (
            self.python.exists()
            and self._installed.is_file()
            and self._installed.read_text() == self._wanted()
        )

    def update(self) -> None:
        """Makes the venv, or installs what has changed. It keeps packages that the user has added."""
        if self.is_current():
            return
        import uv

        from firestore_relay.emulator import tools

        print(f"Installing the requirements into {self._folder}", file=sys.stderr, flush=True)
        with tools.cache_lock(f"venv-{_digest(str(self._folder))}"):
            if not self._is_usable():
                python = tools.python313() if self.python.name == _PYTHON else self._other_python()
                self._remove()
                tools.run_installer(
                    uv.find_uv_bin(), "venv", "--no-project", "--seed", "--python", python, self._folder
                )
            # The user's requirements are installed last, so that their pins win.
            install: list[str | Path] = [uv.find_uv_bin(), "pip", "install", "--python", self.python]
            tools.run_installer(*install, "--no-deps", "-r", TOOLS, cwd=self._source)
            tools.run_installer(*install, "--compile-bytecode", "-r", "requirements.txt", cwd=self._source)
            self._add_command()
            self._installed.parent.mkdir(exist_ok=True)
            self._installed.write_text(self._wanted())

    def remembered(
        self, question: str, find_out: Callable[[], str], doubt: Callable[[str], object] = lambda _: False
    ) -> str:
        """Returns the answer of an earlier run. Without one, or in `doubt`, finds one and keeps it."""
        file = self._installed.with_name(_digest(question))
        if not file.is_file() or doubt(file.read_text("utf-8")):
            file.write_text(find_out(), "utf-8")
        return file.read_text("utf-8")

    def _wanted(self) -> str:
        files = [self._source / name for name in ("requirements.txt", TOOLS)]
        if missing := [file for file in files if not file.is_file()]:
            raise SettingsError(f"{missing[0]} is missing. `firestore-relay upgrade` writes it.")
        return _digest(repr([self.python, *(file.read_bytes() for file in files)]))

    def _is_usable(self) -> bool:
        """Says whether the venv has the right Python, and was made here: activating it needs that."""
        activate = self.python.with_name("activate")
        return (
            self.python.exists()
            and activate.is_file()
            and _spelt(self._folder) in activate.read_text("utf-8")
        )

    def _other_python(self) -> Path:
        if found := shutil.which(self.python.name):
            return Path(found)
        raise SettingsError(
            f"The runtime in firebase.json needs {self.python.name}. Install it, or use python313."
        )

    def _remove(self) -> None:
        if self._folder.is_symlink():
            self._folder.unlink()
        elif (self._folder / "pyvenv.cfg").is_file():
            shutil.rmtree(self._folder)
        elif self._folder.is_file() or any(self._folder.glob("*")):
            raise SettingsError(f"{self._folder} is no venv, and the Firebase CLI needs one there. Move it.")

    def _add_command(self) -> None:
        """Gives a clone the command `firestore-relay`, without any installation."""
        script = self.python.with_name("firestore-relay")
        if not script.exists():
            source, python = shlex.quote(str(self._source)), shlex.quote(str(self.python))
            script.write_text(
                f'#!/bin/sh\nPYTHONPATH={source} exec {python} -P -m firestore_relay "$@"\n', "utf-8"
            )
            script.chmod(0o755)


def _spelt(folder: Path) -> str:
    """Returns the path as it stands inside a shell's single quotes."""
    return str(folder).replace("'", "'\"'\"'")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
