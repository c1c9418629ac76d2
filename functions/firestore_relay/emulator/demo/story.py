"""Runs the story's steps in order, and gives them emulators for the demo. `scripts/live` runs them too."""

import os
import tempfile
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path

import click

from firestore_relay.adapters.endpoints import Endpoint
from firestore_relay.emulator.demo import access, outages, shop
from firestore_relay.emulator.demo.stage import Screen, Stage, Trouble
from firestore_relay.emulator.emulate import Emulation, any_ports, emulate
from firestore_relay.emulator.loopback import Request
from firestore_relay.emulator.proxy import Fault
from firestore_relay.project.scaffold import write_codebase
from firestore_relay.registry import PARAMS
from firestore_relay.settings.codebase import require_codebase

_PATIENCE = 120
STORY_PARAMS = """\
# The story cannot wait for minutes.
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


def tell(stage: Stage) -> None:
    """Runs every step, and raises if one does not read back what it wrote."""
    for number, step in enumerate(_STEPS, 1):
        stage.screen.say(f"\n{number}. {step.__doc__}\n")
        step(stage)


def run_demo(command: click.Command, screen: Screen) -> None:
    """Tells the story on a codebase and emulators of its own."""
    for param in PARAMS:  # The demo needs its own settings.
        os.environ.pop(param.name, None)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Each function would compile the codebase again.
    with tempfile.TemporaryDirectory(prefix="firestore-relay-demo-") as name, chdir(name):
        folder = Path(name)
        write_codebase(folder)
        (folder / "functions/.env.local").write_text(STORY_PARAMS)
        codebase = require_codebase(folder)
        screen.say("Starting the Emulator Suite and local BigQuery. Nothing leaves this machine.")
        with emulate(codebase, ports=any_ports(), clock=False) as emulation:
            os.environ.update(emulation.environment)  # Our commands and Google's clients read it.
            tell(_EmulatedStage(emulation, command, screen))
    screen.say("\nEverything that was read back equals what was written.")


class _EmulatedStage(Stage):
    def __init__(self, emulation: Emulation, command: click.Command, screen: Screen) -> None:
        # This endpoint bypasses the fault proxy, so that we can look at the table during an outage.
        warehouse = Endpoint("Local BigQuery", emulation.bigquery.upstream, google=False)
        super().__init__(emulation.settings, warehouse, command, screen)
        self._emulation = emulation
        self._swallowed = 0

    def cause(self, trouble: Trouble | None) -> None:
        def answer(request: Request) -> Fault | None:
            if trouble == "swallow":
                self._swallowed += 1
                return Fault(status=200, body={})
            return Fault(status=503) if trouble else None

        self._emulation.bigquery.rule = answer

    def swallowed(self) -> int:
        return self._swallowed

    def logged(self, message: str) -> int:
        return self._emulation.suite.output().count(f'"message":"{message}"')

    def settle(self) -> None:
        self._emulation.settle()

    def exhaust_retries(self) -> None:
        self._emulation.hurry_retries()
        self._emulation.settle()

    def run_upkeep(self) -> None:
        self._emulation.run_upkeep()

    def comes_true(self, condition: Callable[[], object]) -> bool:
        return self._emulation.suite.comes_true(condition, _PATIENCE, pause=0.3)
