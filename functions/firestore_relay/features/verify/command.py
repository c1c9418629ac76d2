"""Defines the command `verify`."""

import click

from firestore_relay.cli import context, output
from firestore_relay.features.verify.comparison import require_comparable
from firestore_relay.features.verify.options import VerifyOptions
from firestore_relay.features.verify.plan import VerifyPlan
from firestore_relay.settings.model import chosen_exports
from firestore_relay.upkeep import running


@context.command()
@context.project_option
@context.export_option
@click.option("--repair", is_flag=True, help="Append the IMPORT and DELETE rows that remove the differences.")
@click.option(
    "--settle",
    type=click.IntRange(0, 10**8),
    default=300,
    show_default=True,
    metavar="SECONDS",
    help="Ignore writes newer than this: their rows may be on their way.",
)
@click.option(
    "--limit",
    type=click.IntRange(0),
    default=100,
    show_default=True,
    metavar="N",
    help="Name this many documents of each kind. 0 names all.",
)
@context.yes_option
@running.job_options
def verify(
    project: str | None,
    export_name: str | None,
    repair: bool,
    settle: int,
    limit: int,
    yes: bool,
    flags: running.JobFlags,
) -> bool:
    """Compare Firestore with the changelog's latest rows."""
    services = context.open_services(project)
    exports = chosen_exports(services.settings, export_name)
    for export in exports:
        require_comparable(export)
        output.note(f"Target: {export.changelog}, against {export.extent} of {services.settings.project}")
    options = VerifyOptions(settle, repair, approved=yes, dry_run=flags.dry_run, limit=limit)
    plan, names = VerifyPlan(services), [export.name for export in exports]
    is_well = running.run_job(services, plan, names, options, flags)
    for export in () if flags.remote else exports:  # Starting a job takes no role in BigQuery.
        context.warn_of_conflicts(services, export)
    return is_well
