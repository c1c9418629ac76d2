"""Shows what a command would see, to a test that looks at it directly."""

import click

from firestore_relay.__main__ import main
from firestore_relay.cli import context
from firestore_relay.registry import FEATURES


def read_settings(project):
    with click.Context(main, obj=FEATURES):
        return context.read_settings(project)
