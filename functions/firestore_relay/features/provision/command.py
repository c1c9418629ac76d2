"""The command `provision`."""

from firestore_relay.cli import context, output
from firestore_relay.settings.model import chosen_exports
from firestore_relay.warehouse import provision as provisioning


@context.command()
@context.project_option
@context.export_option
@context.dry_run_option
@context.json_option
def provision(project: str | None, export_name: str | None, dry_run: bool, as_json: bool) -> bool:
    """Create or update the dataset, changelog and latest view."""
    services = context.open_services(project)
    exports = chosen_exports(services.settings, export_name)
    for export in exports:
        output.note(f"Target: {export.changelog} and {export.latest}")

    steps, conflicts = {}, {}
    for export in exports:
        bigquery = services.bigquery(export)
        try:
            if dry_run:
                steps[export.name] = [
                    step.description for step in provisioning.plan(bigquery, export, services.features())
                ]
            else:
                steps[export.name] = provisioning.provision(bigquery, export, services.features())
        except provisioning.LayoutError as error:
            conflicts[export.name] = str(error)
            output.error(str(error))
            continue
        if not as_json:
            output.say_steps(steps[export.name], dry_run, otherwise=f"{export.changelog} is up to date.")
    if as_json:
        output.as_json({"dry_run": dry_run, "steps": steps, "conflicts": conflicts})
    return not conflicts
