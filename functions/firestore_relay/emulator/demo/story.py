"""Makes the demo's codebase and runs its steps in order. Each writes through Google's ordinary clients."""

import os
import tempfile
from contextlib import chdir
from pathlib import Path

import click

from firestore_relay.emulator.demo import access, outages, shop
from firestore_relay.emulator.demo.stage import Screen, Stage
from firestore_relay.emulator.emulate import any_ports, emulate
from firestore_relay.project.scaffold import write_codebase
from firestore_relay.registry import PARAMS
from firestore_relay.settings.codebase import require_codebase

_PARAMS = """\
# The demo cannot wait for minutes.
QUEUE_MIN_BACKOFF_SECONDS=1
VERIFY_SETTLE_SECONDS=0
SHOP_CUSTOMERS_COLLECTION=customers
SHOP_APPROVED_IF=data.status == 'approved' && customer.active
# A second export holds everything but the posts.
ADDITIONAL_EXPORTS=app
APP__COLLECTION_PATH=**
APP__TABLE_ID=documents
APP__EXCLUDE_COLLECTIONS=posts
APP__TYPED_DATASET=app
"""
_STEPS = (
    outages.writes,
    outages.short_outage,
    outages.long_outage,
    outages.lost_row,
    outages.upkeep,
    access.approvals,
    access.suspension,
    access.lock_and_review,
    shop.bad_script,
    shop.typed_tables,
)


def tell(command: click.Command, screen: Screen) -> None:
    """Runs every step on emulators of its own, and raises if one does not read back what it wrote."""
    for param in PARAMS:  # The demo needs its own settings.
        os.environ.pop(param.name, None)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Each function would compile the codebase again.
    with tempfile.TemporaryDirectory(prefix="firestore-relay-demo-") as name, chdir(name):
        folder = Path(name)
        write_codebase(folder)
        (folder / "functions/.env.local").write_text(_PARAMS)
        codebase = require_codebase(folder)
        screen.say("Starting the Emulator Suite and local BigQuery. Nothing leaves this machine.")
        with emulate(codebase, ports=any_ports(), clock=False) as emulation:
            stage = Stage(emulation, command, screen)
            for number, step in enumerate(_STEPS, 1):
                screen.say(f"\n{number}. {step.__doc__}\n")
                step(stage)
    screen.say("\nEverything that was read back equals what was written.")
