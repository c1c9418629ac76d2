"""Defines the command `recover`."""

import click

from firestore_relay.cli import context, output
from firestore_relay.features.recover.plan import RecoverOptions, RecoverPlan
from firestore_relay.features.recover.recovery import backup_collection
from firestore_relay.settings.model import chosen_exports
from firestore_relay.settings.paths import CollectionPattern
from firestore_relay.settings.values import literal_collection
from firestore_relay.upkeep import running


@context.command()
@context.project_option
@context.export_option
@click.option(
    "--adopt", metavar="TABLE", multiple=True, help="Also take backups meant for this project.dataset.table."
)
@click.option(
    "--from",
    "collection",
    type=literal_collection,
    metavar="COLLECTION",
    help="Read this in place of BACKUP_COLLECTION: that of an instance of the extension, say.",
)
@click.option("--skip-transform", is_flag=True, help="Insert untransformed rows as they are.")
@context.dry_run_option
@context.json_option
def recover(
    project: str | None,
    export_name: str | None,
    adopt: tuple[str, ...],
    collection: CollectionPattern | None,
    skip_transform: bool,
    dry_run: bool,
    as_json: bool,
) -> bool:
    """Move backed-up rows into the changelog, unless they are there."""
    services = context.open_services(project)
    settings = services.settings
    exports = [context.one_export(settings, export_name)] if adopt else chosen_exports(settings, export_name)
    options = RecoverOptions(adopt, str(collection) if collection else None, skip_transform, dry_run)
    source = backup_collection(settings, options.collection)
    tables = ", ".join(str(export.changelog) for export in exports)
    output.note(f"Target: {tables}, from the collection {source} of {settings.project}")
    for export in exports:
        context.warn_of_conflicts(services, export)
    names = [export.name for export in exports]
    return running.run_job(
        services, RecoverPlan(services), names, options, running.JobFlags(dry_run, as_json)
    )
