"""The root command. It imports a subcommand only when that is needed."""

import ast
import atexit
import gc
import sys
from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import click

from firestore_relay import __version__
from firestore_relay.core.late_imports import SELDOM_USED, run_on_first_use
from firestore_relay.registry import FEATURES

# These work on the user's own machine, and a deploy leaves their folders out.
_SETTING_UP = {
    "init": "project.commands.init",
    "migrate": "project.commands.migrate",
    "demo": "emulator.commands.demo",
    "emulate": "emulator.commands.emulate",
    "settings": "project.commands.settings",
    "setup": "project.commands.setup",
    "prepare": "prepare.command",
    "doctor": "doctor.command",
    "upgrade": "project.commands.upgrade",
}

# Google's libraries import these, and most runs of a command never use them.
_SELDOM_USED_BY_COMMANDS = (
    *("asyncio", "grpc.aio", "grpc_status._async"),
    "google.cloud.firestore_v1",  # Its higher-level clients. We need only its types.
    *("google.auth.crypt", "google.auth.iam", "google.auth.jwt"),  # A person's login signs nothing.
    *("google.protobuf.json_format", "google.protobuf.text_format", "xml.etree.ElementTree"),
)


class _Listed(NamedTuple):
    heading: str
    module: str


def _commands() -> Iterator[tuple[str, _Listed]]:
    for name, module in _SETTING_UP.items():
        yield name, _Listed("Setting up", f"firestore_relay.{module}")
    for name in ("status", "jobs"):
        yield name, _Listed("Upkeep and jobs", f"firestore_relay.upkeep.commands.{name}")
    for feature in FEATURES:
        folder = type(feature).__module__.rpartition(".")[0]
        for name, heading, module in feature.commands:
            yield name, _Listed(heading, f"{folder}.{module}")


_COMMANDS = dict(_commands())


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for name in _COMMANDS if " " not in name]

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        return _load(name) if name in self.list_commands(ctx) else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading in dict.fromkeys(listed.heading for listed in _COMMANDS.values()):
            names = [name for name, listed in _COMMANDS.items() if listed.heading == heading]
            with formatter.section(heading):
                formatter.write_dl([(name, _summary(name)) for name in names])


def _summary(name: str) -> str:
    """Reads the start of a command's help from its source, since importing them all takes a second."""
    spec = find_spec(_COMMANDS[name].module)
    assert spec and spec.origin
    text, variable = None, name.split()[-1]
    for node in ast.parse(Path(spec.origin).read_bytes()).body:
        match node:
            case ast.FunctionDef() if node.name == variable:
                text = ast.get_docstring(node)
            case ast.Assign([ast.Name(id=target)], ast.Call(keywords=keywords)) if target == variable:
                text = next(ast.literal_eval(each.value) for each in keywords if each.arg == "help")
    return click.Command(name, help=text).get_short_help_str(90)


def _import(module: str) -> ModuleType:
    """Imports a command's module, and spares the collector from searching Google's clients for garbage."""
    if module not in sys.modules:
        run_on_first_use(*SELDOM_USED, *_SELDOM_USED_BY_COMMANDS)
        gc.disable()
        try:
            import_module(module)
            gc.freeze()
        finally:
            gc.enable()
    return sys.modules[module]


def _load(name: str) -> click.Command:
    command: click.Command = getattr(_import(_COMMANDS[name].module), name.rpartition(" ")[2])
    if isinstance(command, click.Group):
        for inner in _COMMANDS:
            if inner.startswith(f"{name} "):
                command.add_command(_load(inner))
    return command


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110, "obj": FEATURES},
)
@click.version_option(__version__)
def main() -> None:
    """Keeps a BigQuery changelog and Auth custom claims in step with Firestore.

    Exit status: 0 if all is well or was repaired, 1 for a problem found or failed work, 2 for bad usage
    or settings.
    """
    # On its way out, Python would search all of Google's clients for garbage, which takes 0.15 s.
    atexit.register(gc.freeze)


if __name__ == "__main__":
    main(prog_name="firestore-relay")
