"""The command `backfill`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from firestore_relay.adapters.bigquery import Table
from firestore_relay.adapters.endpoints import FIRESTORE, is_emulated
from firestore_relay.cli import context, output
from firestore_relay.core import wording
from firestore_relay.core.errors import TooLargeError
from firestore_relay.core.progress import Failed
from firestore_relay.features.backfill.plan import FIRST_BATCH, BackfillOptions, BackfillPlan
from firestore_relay.importing.target import check_wildcards
from firestore_relay.services import Services
from firestore_relay.settings.model import Export, chosen_exports
from firestore_relay.settings.reader import DEFAULT_EXPORT, prefix_of
from firestore_relay.upkeep import running

# These flags of fs-bq-import-collection stand for a param of the export.
_PARAM_FLAGS = {
    "COLLECTION_PATH": ("-s", "--source-collection-path"),
    "BIGQUERY_PROJECT_ID": ("-B", "--big-query-project"),
    "DATASET_ID": ("-d", "--dataset"),
    "TABLE_ID": ("-t", "--table-name-prefix"),
    "DATASET_LOCATION": ("-l", "--dataset-location"),
    "TRANSFORM_FUNCTION": ("-f", "--transform-function-url"),
    "DATABASE": ("--firestore-instance-id",),
}
# These flags of it mean nothing here, and are accepted so that a script keeps working.
_IDLE_FLAGS = (("-m", "--multi-threaded"), ("-u", "--use-new-snapshot-query-syntax"))
# A switch takes an optional true or false.
_SWITCH: dict[str, Any] = {"type": bool, "is_flag": False, "flag_value": True, "default": None}


class _FailureList:
    """Writes the file of --failed-batch-output, to which a resumed run adds."""

    def __init__(self, path: str | None) -> None:
        self._path = path
        self._mode = "w"
        self._listed: set[str] = set()

    def keep(self, resumed_after: str) -> None:
        if self._path and Path(self._path).is_file():
            self._mode, self._listed = "a", set(Path(self._path).read_text("utf-8").splitlines())

    def add(self, failure: Failed) -> None:
        if self._path and failure.path not in self._listed:
            with click.open_file(self._path, self._mode, "utf-8") as file:
                print(failure.path, file=file)
            self._mode = "a"


def _import_flags(function: Callable[..., bool]) -> Callable[..., bool]:
    for param, flags in reversed(_PARAM_FLAGS.items()):
        function = click.option(*flags, param, metavar="TEXT", help=f"Overrides {param}.")(function)
    for flags in _IDLE_FLAGS:
        function = click.option(*flags, **_SWITCH, hidden=True, expose_value=False)(function)
    return click.option("--non-interactive", is_flag=True, hidden=True, expose_value=False)(function)


@context.command()
@context.project_option
@context.export_option
@click.option("--restart", is_flag=True, help="Start from the first document, not from the checkpoint.")
@click.option(
    "-b",
    "--batch-size",
    type=click.IntRange(1),
    metavar="N",
    help=f"Documents before the first checkpoint: {FIRST_BATCH:,}, or with --remote all. Each "
    "further batch is twice as large.",
)
@click.option(
    "--failed-batch-output",
    type=click.Path(dir_okay=False, writable=True, allow_dash=True),
    help="List failed documents' paths here.",
)
@_import_flags
@click.option("-q", "--query-collection-group", **_SWITCH, help="With -s, take that collection at any depth.")
@click.option("-e", "--use-emulator", **_SWITCH, help="Insist that FIRESTORE_EMULATOR_HOST is set.")
@running.job_options
def backfill(
    project: str | None,
    export_name: str | None,
    restart: bool,
    batch_size: int | None,
    failed_batch_output: str | None,
    query_collection_group: bool | None,
    use_emulator: bool | None,
    flags: running.JobFlags,
    **params: str | None,
) -> bool:
    """Import existing documents as IMPORT rows. It resumes if interrupted."""
    overrides = {name: value for name, value in params.items() if value is not None}
    local_only = (
        ["--failed-batch-output"] if failed_batch_output else [_PARAM_FLAGS[n][-1] for n in overrides]
    )
    if flags.remote and local_only:
        raise click.UsageError(
            f"A job has the deploy's settings, so --remote does not go with {local_only[0]}."
        )
    if query_collection_group:
        if "COLLECTION_PATH" not in overrides:
            raise click.UsageError("--query-collection-group needs --source-collection-path.")
        if "/" not in (path := overrides["COLLECTION_PATH"].strip("/ ")):
            overrides["COLLECTION_PATH"] = f"{{parent=**}}/{path}"
    if use_emulator and not is_emulated(FIRESTORE):
        raise click.UsageError("--use-emulator needs FIRESTORE_EMULATOR_HOST to say where the emulator is.")
    name = (export_name or DEFAULT_EXPORT).lower()
    prefix = prefix_of(name)
    services = context.open_services(project, {prefix + param: value for param, value in overrides.items()})
    exports = chosen_exports(services.settings, name if overrides else export_name)
    for export in exports:
        output.note(f"Target: {export.changelog}, from {export.extent} of {services.settings.project}")
        context.warn_of_conflicts(services, export)
        if "COLLECTION_PATH" in overrides and export.wildcard_ids:
            table = services.bigquery(export).table(export.changelog)
            check_wildcards(services, export, table or Table(export.changelog))
    if flags.dry_run:
        estimates = {export.name: _estimate(services, export, flags.as_json) for export in exports}
        if flags.as_json:
            output.as_json({"dry_run": True, "exports": estimates})
        return True

    failures = _FailureList(failed_batch_output)
    plan = BackfillPlan(services, on_failure=failures.add, on_resume=failures.keep)
    # A job on the deployed functions keeps its own place, so it needs no batches.
    options = BackfillOptions(restart, batch_size or (None if flags.remote else FIRST_BATCH))
    names = [export.name for export in exports]
    return running.run_job(services, plan, names, options, flags)


def _estimate(services: Services, export: Export, as_json: bool) -> dict[str, int | None]:
    try:
        reads = services.firestore(export.database).count(export.collection)
    except TooLargeError as error:
        output.note(f"{error}. Each would cost one read. For so many, see --remote.")
        return {"documents": None}
    if not as_json:
        pattern, note = export.collection, ""
        if pattern.excluded.has_wildcards:
            note = " That includes the collections that are excluded with *, most of which would be skipped."
        elif pattern.wildcards and not pattern.is_whole_database:
            note = " Those that do not match the path are read, but not imported."
        output.say(f"Would read {wording.count(reads, 'document')}, at one Firestore read each.{note}")
    return {"documents": reads}
