"""Defines the command `claims audit`."""

import click

from firestore_relay.cli import context
from firestore_relay.cli.claims import open_claims
from firestore_relay.features.audit.plan import AuditPlan
from firestore_relay.features.audit.report import SUBJECT, WRITES_PER_SECOND, AuditOptions
from firestore_relay.upkeep import running


@context.command()
@context.project_option
@click.option("--repair", is_flag=True, help="Correct the claims that differ.")
@click.option(
    "--rate",
    type=click.IntRange(min=1),
    default=WRITES_PER_SECOND,
    show_default=True,
    help="The most Auth writes a second in a repair. The triggers share Auth's quota of about 10.",
)
@context.yes_option
@running.job_options
def audit(project: str | None, repair: bool, rate: int, yes: bool, flags: running.JobFlags) -> bool:
    """Compare every user's claims with Firestore."""
    services = open_claims(project)
    plan = AuditPlan(services, in_process=not flags.remote)
    options = AuditOptions(repair=repair, approved=yes, dry_run=flags.dry_run, rate=rate)
    return running.run_job(services, plan, [SUBJECT], options, flags)
