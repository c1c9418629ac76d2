"""Implements the commands `views create`, `views check` and `views infer`."""

import json
from functools import partial
from pathlib import Path

import click

from firestore_relay.cli import context, output
from firestore_relay.core import wording
from firestore_relay.core.errors import RelayError, SettingsError
from firestore_relay.features.derived_tables.params import CURRENT_TABLE
from firestore_relay.features.derived_tables.typed.names import table_name
from firestore_relay.features.derived_tables.views import inference, schema_file, source
from firestore_relay.features.derived_tables.views.collection import CollectionChooser
from firestore_relay.features.derived_tables.views.definitions import typed_views
from firestore_relay.features.derived_tables.views.model import Schema
from firestore_relay.settings.model import Export, Settings, chosen_exports
from firestore_relay.warehouse.provision import ProvisionStep, carry_out, provision, view_steps
from firestore_relay.warehouse.views import View

_files_argument = click.argument(
    "paths", metavar="FILE...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path)
)
_mode_option = click.option(
    "--convert/--strict",
    default=None,
    help='Whether "12" counts as a number and 12 as a string. With neither, a view keeps its mode.',
)
_collection_option = click.option(
    "--collection",
    metavar="NAME",
    help="Only this collection, such as users/*/orders. Under COLLECTION_PATH=** the file's name can say it.",
)


@context.command()
@_files_argument
@_mode_option
@click.option(
    "--extra-columns/--no-extra-columns",
    default=None,
    help="Add event_id, the path's wildcards and the partition column. With neither, a view stays as it is.",
)
@_collection_option
@context.project_option
@context.export_option
@context.dry_run_option
@context.json_option
def create(
    paths: tuple[Path, ...],
    convert: bool | None,
    extra_columns: bool | None,
    collection: str | None,
    project: str | None,
    export_name: str | None,
    dry_run: bool,
    as_json: bool,
) -> bool:
    """Create or update the typed views of each schema file.

    The files have the format of fs-bq-schema-views. A folder stands for the .json files in it.
    """
    services = context.open_services(project)
    by_export = _read(paths, services.settings, export_name)
    for export, schemas in by_export:
        for view in typed_views(export, schemas):  # A bad file is refused before BigQuery is asked.
            output.note(f"Target: {view.name}")

    wanted: list[View] = []
    for export, schemas in by_export:
        bigquery = services.bigquery(export)
        style_of = partial(source.style_of, bigquery, export, convert=convert, extra_columns=extra_columns)
        changelog = source.require_changelog(bigquery, export)
        placed = _with_collections(schemas, CollectionChooser(bigquery, export, changelog, collection))
        wanted += typed_views(export, placed, style_of, changelog)
        if export.get(CURRENT_TABLE) and not dry_run:
            provision(bigquery, export, services.features(), only_missing=True)

    def plan() -> list[ProvisionStep]:
        return [s for view in wanted for s in view_steps(services.bigquery_in(view.name.project), view, None)]

    with output.progress() as show:
        show(f"Working on {len(wanted)} views")
        steps = [step.description for step in plan()] if dry_run else carry_out(plan)
    if as_json:
        described = [{"name": str(v.name), "columns": list(v.descriptions), "query": v.query} for v in wanted]
        output.as_json({"dry_run": dry_run, "steps": steps, "views": described})
    else:
        output.say_steps(steps, dry_run, otherwise="The views are up to date.")
    return True


@context.command()
@click.argument("file", required=False, type=click.Path(dir_okay=False, path_type=Path))
@click.option(
    "--sample",
    type=click.IntRange(1, 100_000),
    default=1000,
    show_default=True,
    help="How many documents to look at.",
)
@click.option(
    "--unnest",
    metavar="FIELD",
    multiple=True,
    help="Give each member of this array a row, such as items or cart.items. Otherwise it stays JSON text.",
)
@click.option("--force", is_flag=True, help="Overwrite FILE if it exists.")
@_collection_option
@context.project_option
@context.export_option
@context.dry_run_option
@context.json_option
def infer(
    file: Path | None,
    sample: int,
    unnest: tuple[str, ...],
    force: bool,
    collection: str | None,
    project: str | None,
    export_name: str | None,
    dry_run: bool,
    as_json: bool,
) -> bool:
    """Write a schema file from a sample of the exported documents.

    FILE defaults to the name of --collection, or else to <TABLE_ID>.json. With --dry-run the schema is
    printed instead.
    """
    services = context.open_services(project)
    export = context.one_export(services.settings, export_name)
    bigquery = services.bigquery(export)
    changelog = source.require_changelog(bigquery, export)
    collection = CollectionChooser(bigquery, export, changelog, collection).of(file)
    file = file or Path(f"{table_name(collection) if collection else export.table.table}.json")
    output.note(f"Target: {file}, from {f'{collection} in ' if collection else ''}{export.changelog}")
    if file.exists() and not (force or dry_run):
        raise SettingsError(f"{file} exists. Name another file, or pass --force to overwrite it.")

    with output.progress() as show:
        show(f"Sampling up to {sample:,} documents")
        sampled_documents = source.sample_documents(bigquery, export, changelog, sample, collection)
        documents, content, warnings = inference.infer(sampled_documents, [each.strip() for each in unnest])
    if not documents:
        raise RelayError(f"{export.changelog} holds no live document. Run `firestore-relay backfill` first.")
    for warning in warnings:
        output.warn(warning)

    text = json.dumps(content, indent=2, ensure_ascii=False)
    if not dry_run:
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("w" if force else "x", encoding="utf-8") as stream:
            stream.write(text + "\n")
    if as_json:
        output.as_json({"dry_run": dry_run, "file": file, "documents": documents, "schema": content})
    elif dry_run:
        output.say(text)
    else:
        sampled = wording.count(documents, "document")
        output.say(f"Wrote {file} from {sampled}. Check it, then pass it to `views create`.")
    return True


@context.command()
@_files_argument
@_mode_option
@click.option(
    "--sample",
    type=click.IntRange(1, 100_000),
    default=10_000,
    show_default=True,
    help="In how many documents to look for fields that the file lacks.",
)
@_collection_option
@context.project_option
@context.export_option
@context.json_option
def check(
    paths: tuple[Path, ...],
    convert: bool | None,
    sample: int,
    collection: str | None,
    project: str | None,
    export_name: str | None,
    as_json: bool,
) -> bool:
    """Count the live values that each column loses, to their type or to rounding."""
    services = context.open_services(project)
    reports: dict[str, source.LossReport] = {}
    for export, schemas in _read(paths, services.settings, export_name):
        bigquery = services.bigquery(export)
        typed_views(export, schemas)  # It refuses a bad file.
        output.note(f"Source: {export.changelog}")
        chooser = CollectionChooser(bigquery, export, source.require_changelog(bigquery, export), collection)
        for schema in _with_collections(schemas, chooser):
            reports[str(schema.file)] = source.check(bigquery, export, schema, convert, sample)
    if as_json:
        output.as_json({"files": {file: report._asdict() for file, report in reports.items()}})
    else:
        for file, report in reports.items():
            _say_losses(file, report)
    return not any(count for report in reports.values() for count in report.lost.values())


def _with_collections(schemas: list[Schema], chooser: CollectionChooser) -> list[Schema]:
    placed = [schema._replace(collection=chooser.of(schema.file)) for schema in schemas]
    for schema in placed:
        if schema.collection:
            output.note(f"{schema.file} describes the collection {schema.collection}.")
    return placed


def _say_losses(file: str, report: source.LossReport) -> None:
    output.say(f"{file}, {report.mode}, in {wording.count(report.documents, 'live document')}:")
    lines = [f"{name} loses {wording.count(count, 'value')}" for name, count in report.lost.items() if count]
    lacking = [
        f"{output.one_line(path)} is not in the file ({count:,} of the sample)"
        for path, count in report.unlisted.items()
    ]
    output.say("\n".join(f"  {line}" for line in [*(lines or ["No value is lost"]), *lacking[:50]]))


def _read(
    paths: tuple[Path, ...], settings: Settings, export_name: str | None
) -> list[tuple[Export, list[Schema]]]:
    """Returns the schemas, grouped by the export that they describe."""
    exports, files = chosen_exports(settings, export_name), schema_file.find(paths)
    grouped: dict[str, list[Schema]] = {}
    for file in files:
        schema = schema_file.read(file)
        for warning in schema.warnings:
            output.warn(warning)
        export = exports[0] if len(exports) == 1 else _export_of(file, settings, alone=len(files) == 1)
        grouped.setdefault(export.name, []).append(schema)
    return [(settings.exports[name], schemas) for name, schemas in grouped.items()]


def _export_of(file: Path, settings: Settings, *, alone: bool) -> Export:
    """Chooses a file's export. Among several, that is the one whose name or TABLE_ID the file has."""
    stem, exports = file.stem.lower(), settings.exports.values()
    named = [export for export in exports if stem in (export.name, export.table.table.lower())]
    if len(named) == 1:
        return named[0]
    if alone and not named:
        export = context.one_export(settings, None)
        output.warn(f"{file} is taken to describe {export.collection}. For another export, pass --export.")
        return export
    choices = ", ".join(f"{export.table.table}.json" for export in exports)
    raise SettingsError(
        f"It is not clear which export {file} describes. Pass --export with that export's files, or name "
        f"each file after its export's TABLE_ID: {choices}."
    )


views = click.Group(
    "views", [create, check, infer], help="Create or check typed views, or infer a schema file."
)
