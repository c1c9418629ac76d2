"""Implements the command `refresh`."""

import click

from firestore_relay.cli import context, output
from firestore_relay.core import wording
from firestore_relay.core.errors import SettingsError
from firestore_relay.features.derived_tables.refresh import Refresh, targets_of
from firestore_relay.features.derived_tables.typed.dataset import TypedDataset
from firestore_relay.services import Services
from firestore_relay.settings.model import Export, chosen_exports
from firestore_relay.settings.params import TYPED_DATASET


@context.command()
@context.project_option
@context.export_option
@click.option("--rebuild", is_flag=True, help="Read the whole changelog, as after you deleted rows yourself.")
@click.option(
    "--reset",
    metavar="TABLE",
    help="Infer this typed table's columns afresh. Those that tables.yml does not list may change or go.",
)
@context.dry_run_option
@context.json_option
def refresh(
    project: str | None,
    export_name: str | None,
    rebuild: bool,
    reset: str | None,
    dry_run: bool,
    as_json: bool,
) -> bool:
    """Bring the typed tables and the current table up to date."""
    services = context.open_services(project)
    exports = chosen_exports(services.settings, export_name)
    exports = [each for each in exports if any(targets_of(services, each))] or exports
    resets = _collections_of(services, exports, reset) if reset is not None else {}
    reports: dict[str, object] = {}
    all_written = True
    for export in (each for each in exports if each.name in resets or not resets):
        work = Refresh(services, export)
        output.note(f"Target: {' and '.join(each.title for each in work.targets())}, from {export.changelog}")
        if dry_run:
            why, size = work.estimate(rebuild=rebuild or bool(resets))
            reports[export.name] = {"rebuilt": why, "bytes_billed": size}
            what = (
                f"infer {reset} afresh"
                if resets
                else f"rebuild it, since {why}"
                if why
                else "add what is new"
            )
            text = f"Would {what}: at most {size:,} bytes to read."
        else:
            done = work.run(rebuild=rebuild, reset=resets.get(export.name))
            reports[export.name] = done._asdict()
            how = f"Rebuilt, since {done.rebuilt}" if done.rebuilt else "Refreshed"
            text = f"{how}: {wording.count(done.changed, 'row')} written."
            for sentence in (*done.failed, *done.left_alone, *done.limits):
                output.warn(sentence)
            all_written &= not (done.left_alone or done.failed)
        if not as_json:
            output.say(text)
    if as_json:
        output.as_json({"dry_run": dry_run, "exports": reports})
    return all_written


def _collections_of(services: Services, exports: list[Export], table: str) -> dict[str, str]:
    """Finds the collection of a table that is given by its name or by that collection, for each export."""
    found: dict[str, str] = {}
    choices: list[str] = []
    for export in exports:
        if dataset_id := export.get(TYPED_DATASET):
            dataset = TypedDataset(services.bigquery(export), export, dataset_id)
            entries = [
                each
                for each in dataset.read_catalog().tables.values()
                if each.collection and not each.rule.drop
            ]
            choices += (each.name for each in entries)
            by_name = {name: e for e in entries for name in (e.name, f"{dataset_id}.{e.name}")}
            if entry := ({each.collection: each for each in entries} | by_name).get(table):
                found[export.name] = entry.collection
    if not found:
        raise SettingsError(
            f"There is no typed table {table}. Choose among: {', '.join(sorted(choices)) or 'none yet'}."
        )
    return found
