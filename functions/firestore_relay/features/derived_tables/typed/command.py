"""Implements the command `tables`."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

import click
import yaml

from firestore_relay.cli import context, output
from firestore_relay.core import wording
from firestore_relay.core.errors import RelayError, SettingsError
from firestore_relay.features.derived_tables import params
from firestore_relay.features.derived_tables.typed import pinning, report, tables_file
from firestore_relay.features.derived_tables.typed.dataset import TypedDataset
from firestore_relay.features.derived_tables.typed.listing import (
    DatasetListing,
    ListedTable,
    dbt_sources,
    list_tables,
)
from firestore_relay.features.derived_tables.typed.model import TableRule
from firestore_relay.settings.model import chosen_exports
from firestore_relay.settings.params import TYPED_DATASET
from firestore_relay.upkeep.lines import ago

_NONE_YET = "There are no typed tables yet. Run `firestore-relay backfill`, then `firestore-relay refresh`."
_CHANGES_SHOWN = 10


@context.command()
@context.project_option
@context.export_option
@click.option("--write", is_flag=True, help="Add the present schema to tables.yml.")
@click.option("--check", is_flag=True, help="Exit with 1 if the tables differ from tables.yml.")
@click.option("--dbt", is_flag=True, help="Print a dbt sources file.")
@context.dry_run_option
@context.json_option
def tables(
    project: str | None,
    export_name: str | None,
    write: bool,
    check: bool,
    dbt: bool,
    dry_run: bool,
    as_json: bool,
) -> bool:
    """List the typed tables, keep their schema in tables.yml, or describe them to dbt."""
    if write + check + dbt > 1 or (as_json and dbt):
        raise click.UsageError("Choose one of --write, --check and --dbt. --dbt prints no JSON.")
    if dry_run and not write:
        raise click.UsageError("--dry-run goes with --write.")
    services = context.open_services(project)
    listings = [
        list_tables(TypedDataset(services.bigquery(export), export, dataset), export)
        for export in chosen_exports(services.settings, export_name)
        if (dataset := export.get(TYPED_DATASET))
    ]
    if not listings:
        raise SettingsError("There are no typed tables. Set TYPED_DATASET, such as TYPED_DATASET=app.")
    listed = [table for each in listings for table in each.tables]
    left_alone = [sentence for each in listings for sentence in each.left_alone]
    for sentence in left_alone:
        output.warn(sentence)
    if (write or dbt) and not listed:
        raise RelayError(_NONE_YET)

    if check:
        return _check(listings, tables_file.find_rules() or {}, as_json)
    if write:
        _write(listings, params.tables_file() or Path(params.TABLES_FILE), dry_run, as_json)
    elif as_json:
        output.as_json({"tables": [each.as_json() for each in listed], "left_alone": left_alone})
    elif dbt:
        output.say(yaml.safe_dump(dbt_sources(listed), sort_keys=False).rstrip())
    elif listed:
        output.table(["Table", "Collection", "Rows", "Columns", "Refreshed", "Views"], map(_row, listed))
        _say_details(listings)
    else:
        output.say(_NONE_YET)
    return True


def _row(listed: ListedTable) -> list[object]:
    table = listed.table
    return [
        f"{table.name.dataset}.{table.name.table}",
        listed.entry.collection or "(all others)",
        f"{table.rows:,}",
        len(table.columns),
        ago(datetime.now(UTC) - listed.refreshed) if listed.refreshed else "unfinished",
        ", ".join(listed.entry.views),
    ]


def _say_details(listings: Sequence[DatasetListing]) -> None:
    changes = [change for each in listings for change in report.changes_of(each.catalog)]
    changes.sort(key=lambda change: change.at, reverse=True)
    sections = {
        "Fields that are split over columns:": [
            f"{listed.entry.name}: {', '.join([first, *others])}"
            for each in listings
            for listed in each.tables
            for first, others in listed.siblings.items()
        ],
        "The latest changes:": list(map(report.describe_change, changes[:_CHANGES_SHOWN])),
    }
    for heading, lines in sections.items():
        if lines:
            output.say("\n  ".join([f"\n{heading}", *map(output.one_line, lines)]))
    for each in listings:
        failed = (report.failure_of(each.dataset, t) for t in each.catalog.tables.values() if t.failure)
        for sentence in (*failed, *report.limits(each.dataset, each.catalog)):
            output.warn(sentence)


def _check(listings: Sequence[DatasetListing], rules: Mapping[str, TableRule], as_json: bool) -> bool:
    found = [sentence for each in listings for sentence in pinning.differences(each, rules)]
    if as_json:
        output.as_json({"differences": found})
    elif found:
        fix = "`firestore-relay refresh` applies the file, and `firestore-relay tables --write` adds to it."
        output.say("\n".join([*map(output.one_line, found), fix]))
    else:
        output.say("The tables are as tables.yml says.")
    return not found


def _write(listings: Sequence[DatasetListing], file: Path, dry_run: bool, as_json: bool) -> None:
    output.note(f"Target: {file}")
    try:
        text = before = file.read_bytes().decode("utf-8-sig") if file.is_file() else ""
    except UnicodeDecodeError:
        raise SettingsError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    added = []
    for listing in listings:
        if additions := list(pinning.unlisted(listing, tables_file.parse(text.encode(), str(file)))):
            text = pinning.with_additions(text, additions)
            added += additions
    tables_file.parse(text.encode(), str(file))  # A file that would stop the deploy is not written.
    if text != before and not dry_run:
        file.write_bytes(text.encode())
    fields = sum(len(each.fields) for each in added)
    if as_json:
        collections = [each.collection for each in added]
        output.as_json({"dry_run": dry_run, "file": file, "collections": collections, "fields": fields})
    elif dry_run:
        output.say(text.rstrip())
    elif added:
        output.say(f"Added {wording.count(fields, 'field')} of {wording.count(len(added), 'collection')}.")
    else:
        output.say("The file has the whole schema already.")
