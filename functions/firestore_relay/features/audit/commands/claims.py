"""Groups the commands under `claims`."""

import click

from firestore_relay.features.audit.commands.audit import audit
from firestore_relay.features.audit.commands.users import explain, sync

claims = click.Group("claims", [audit, explain, sync], help="Check, explain and repair Auth custom claims.")
