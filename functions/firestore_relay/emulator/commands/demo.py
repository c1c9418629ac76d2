"""Defines the command `demo`."""

import click

from firestore_relay.cli import context, output
from firestore_relay.emulator.demo.story import run_demo


@context.command()
def demo() -> bool:
    """Run the whole story on local emulators, with no login and no project."""
    run_demo(click.get_current_context().find_root().command, output)
    return True
