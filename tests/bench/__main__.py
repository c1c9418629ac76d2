"""Runs the named parts of the benchmark, or all of them. Each is a module with a `main()`."""

import importlib
import os

import click

from firestore_relay.emulator.processes import OFFLINE

PARTS = ("export", "bursts", "commands", "scale", "removal")


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
def bench(parts):
    """Prints each part's figures as Markdown."""
    os.environ.update(OFFLINE)
    for part in parts or PARTS:
        importlib.import_module(f"tests.bench.{part}").main()
        print()


bench(prog_name="scripts/bench")
