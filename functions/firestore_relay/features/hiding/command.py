"""Defines the commands `hiding` and `redact`."""

import click

from firestore_relay.changelog.redaction import redacts, require_key
from firestore_relay.cli import context, output
from firestore_relay.core.errors import SettingsError
from firestore_relay.features.hiding.plan import RedactOptions, RedactPlan
from firestore_relay.features.hiding.record import recording_steps
from firestore_relay.features.hiding.sample import MISSPELT_FIX, check_spelling, find_misspellings
from firestore_relay.settings.model import chosen_exports
from firestore_relay.upkeep import running
from firestore_relay.warehouse.hiding import HidingRecord, disclosure


@context.command()
@context.project_option
@context.export_option
@click.option(
    "--accept", is_flag=True, help="Record these settings, although they show more or change the key."
)
@context.dry_run_option
@context.json_option
def hiding(project: str | None, export_name: str | None, accept: bool, dry_run: bool, as_json: bool) -> bool:
    """Compare the params that hide fields with the documents, and with those on record."""
    services = context.open_services(project)
    reports = {}
    for export in chosen_exports(services.settings, export_name):
        output.note(f"Target: {export.changelog}")
        bigquery = services.bigquery(export)
        changelog = bigquery.table(export.changelog)
        cause = disclosure(export, HidingRecord.on(changelog)) if changelog else None
        if accepted := bool(cause and accept and not dry_run):
            require_key(export)
            for step in recording_steps(bigquery, export, changelog, accepted=True):
                step.apply()
        check = find_misspellings if dry_run or not redacts(export) else check_spelling
        misspelt = list(map(str, check(services, export)))
        reports[export.name] = {"difference": cause, "accepted": accepted, "misspelt": misspelt}
        if not as_json:
            if cause or not misspelt:
                output.say(f"{export.changelog}: {_outcome(cause, accepted)}")
            if misspelt:
                output.say("\n".join([*misspelt, MISSPELT_FIX]))
    if as_json:
        output.as_json({"dry_run": dry_run, "exports": reports})
    return all(
        (each["accepted"] or not each["difference"]) and not each["misspelt"] for each in reports.values()
    )


@context.command()
@context.project_option
@context.export_option
@click.option("--yes", is_flag=True, help="Confirm it. What it removes or hashes cannot be brought back.")
@running.job_options
def redact(project: str | None, export_name: str | None, yes: bool, flags: running.JobFlags) -> bool:
    """Apply the params that hide fields to all rows that are already stored."""
    if not (yes or flags.dry_run):
        raise click.UsageError("Redacting cannot be undone. Add --yes, or look first with --dry-run.")
    services = context.open_services(project)
    if not (exports := list(filter(redacts, chosen_exports(services.settings, export_name)))):
        raise SettingsError(
            "No field is hidden. Set EXCLUDE_FIELDS, INCLUDE_FIELDS or HASH_FIELDS, and deploy."
        )
    for export in exports:
        output.note(f"Target: {export.changelog}, its backups, and all that is made from it")
    if flags.dry_run:
        output.note("It is billed for a scan of each changelog. The real run takes up to three.")
    names = [export.name for export in exports]
    return running.run_job(services, RedactPlan(services), names, RedactOptions(flags.dry_run), flags)


def _outcome(cause: str | None, accepted: bool) -> str:
    if not cause:
        return "the params hide all that is on record."
    if accepted:
        return "the params are now on record. Stored rows stay as they are."
    return f"{cause}. If you mean that, run this with --accept."
