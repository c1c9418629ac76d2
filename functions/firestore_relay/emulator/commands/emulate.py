"""Defines the command `emulate`."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import click

from firestore_relay.cli import context, output
from firestore_relay.emulator import emulate as emulators
from firestore_relay.settings.codebase import require_codebase


@context.command(context_settings={"allow_interspersed_args": False})
@context.project_option
@click.option("--free-ports", is_flag=True, help="Use any free ports, not those in firebase.json.")
@click.option("--relay-only", is_flag=True, help="Leave the project's other codebases out.")
@click.argument("command", nargs=-1)
def emulate(project: str | None, free_ports: bool, relay_only: bool, command: tuple[str, ...]) -> bool:
    """Run your functions on the Emulator Suite and local BigQuery.

    With `-- COMMAND` it runs that against them and exits with its status. Otherwise it runs until Ctrl-C.
    """
    codebase = require_codebase(Path.cwd())
    # SIGINT is among them, since a script that starts us with & hands it over as ignored.
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    try:
        ports = emulators.any_ports(codebase) if free_ports else None
        with emulators.emulate(
            codebase, project, ports=ports, neighbours=not relay_only, ui=not command
        ) as emulation:
            for warning in (*emulation.settings.warnings, *emulation.warnings):
                output.warn(warning)
            address = f"{emulation.hosts['FUNCTIONS_EMULATOR_HOST']}/{emulation.settings.project}"
            output.note(f"The functions answer at http://{address}/{emulation.settings.region}/NAME.")
            for name, url in emulation.pages.items():
                output.note(f"The {name} emulator is at {url}.")
            if command:
                sys.exit(_run(command, emulation))
            output.note("The emulators are ready. Ctrl-C ends them. In another shell:")
            output.say("\n".join(f"export {name}={value}" for name, value in emulation.hosts.items()))
            _follow_log(emulation)
    except KeyboardInterrupt:
        output.note("Stopped.")
    return not command


def _run(command: tuple[str, ...], emulation: emulators.Emulation) -> int:
    with subprocess.Popen(command, env={**os.environ, **emulation.environment}) as child:
        try:
            _follow_log(emulation, child)
        finally:
            child.terminate()
    return child.returncode if child.returncode >= 0 else 128 - child.returncode


def _follow_log(emulation: emulators.Emulation, child: subprocess.Popen[bytes] | None = None) -> None:
    with emulation.suite.log.open(encoding="utf-8", errors="replace") as log:
        log.seek(0, os.SEEK_END)
        while child is None or child.poll() is None:
            time.sleep(0.2)
            emulation.suite.require_alive()
            emulation.follow_edits(output.note, output.warn)
            if text := log.read():  # The log quotes documents' ids.
                output.note(click.unstyle(text).removesuffix("\n"))
