"""Registers the fixture `relay`. Every run of pytest loads this module, so it imports the rest late."""

import os
import re
from collections.abc import Generator, Iterator, Mapping
from contextlib import ExitStack, suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from firestore_relay.emulator.testing.relay import Emulators

_LOG_CHARACTERS = 5000
_PORTS = pytest.StashKey[Mapping[str, int]]()
_ASKS_FOR_RELAY = re.compile(rb"""def \w+\((?:[^)]*[,\s])?relay\s*[,:)]|fixture\w*\([^)]*["']relay["']""")


def pytest_addoption(parser: pytest.Parser) -> None:
    """Declares the ini options."""
    parser.addini("relay_root", "The folder with firebase.json, for the fixture relay.", default=".")
    parser.addini("relay_project", "The project or alias whose params the fixture relay uses.")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """If the tests use the fixture, redirects Google's clients before any of the user's code is imported.

    A client reads the emulator variables when it is made, so one made at import would reach the real project.
    """
    root = _root(early_config)
    if "FIRESTORE_RELAY_EMULATOR_HOST" in os.environ:  # Inside `emulate`, they are redirected already.
        return
    if not any((folder / "firebase.json").is_file() for folder in (root, *root.parents)):
        return
    if not any(_ASKS_FOR_RELAY.search(file.read_bytes()) for file in _test_files(early_config)):
        return
    from unittest import mock

    from firestore_relay.core.errors import RelayError
    from firestore_relay.emulator.testing.relay import plain_emulators, redirected

    stack = ExitStack()
    early_config.add_cleanup(stack.close)
    with suppress(RelayError):  # The fixture reports it.
        if joined := plain_emulators(root):
            stack.enter_context(mock.patch.dict(os.environ, joined))
        else:
            early_config.stash[_PORTS] = stack.enter_context(redirected(root, _project(early_config)))


@pytest.fixture(scope="session")
def relay(pytestconfig: pytest.Config) -> Iterator["Emulators"]:
    """Runs your functions and ours on the emulators, and offers settle(), reset(), query() and claims()."""
    from firestore_relay.core.errors import RelayError
    from firestore_relay.emulator.testing.relay import running

    try:
        with running(
            _root(pytestconfig), _project(pytestconfig), pytestconfig.stash.get(_PORTS, None)
        ) as relay:
            yield relay
    except RelayError as error:
        raise pytest.fail.Exception(error.in_full, pytrace=False) from None


# This is the older form of a wrapper, since a pytest that cannot load this module cannot run any test.
@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    """Shows what the functions logged beside a failure, since the emulators never retry an event."""
    report = (yield).get_result()
    relay: Any = getattr(item, "funcargs", {}).get("relay")
    # Another project may have a fixture of the same name.
    if report.failed and type(relay).__module__ == f"{__package__}.relay":
        report.sections.append(("The end of the emulators' log", relay.log()[-_LOG_CHARACTERS:]))


def _root(config: pytest.Config) -> Path:
    return Path(config.rootpath, config.getini("relay_root")).resolve()


def _project(config: pytest.Config) -> str | None:
    return config.getini("relay_project") or None


def _test_files(config: pytest.Config) -> Iterator[Path]:
    """Yields the test modules and conftest.py files of this run, which pytest itself finds only later."""
    patterns = [*config.getini("python_files"), "conftest.py"]
    for argument in config.known_args_namespace.file_or_dir or ["."]:
        start = Path(config.invocation_params.dir, argument.partition("::")[0])
        above = [folder / "conftest.py" for folder in start.parents if folder.is_relative_to(config.rootpath)]
        yield from filter(Path.is_file, [start, *above])
        for folder, children, names in os.walk(start):
            children[:] = [
                child
                for child in children
                if not any(fnmatch(child, skipped) for skipped in config.getini("norecursedirs"))
                and not Path(folder, child, "pyvenv.cfg").exists()
            ]
            files = (Path(folder, name) for name in names if any(fnmatch(name, each) for each in patterns))
            yield from filter(Path.is_file, files)
