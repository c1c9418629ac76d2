"""Defines the command `restore`, and prints the list of past restores."""

from typing import Any

import click

from firestore_relay.changelog.partition import format_timestamp
from firestore_relay.cli import context, output
from firestore_relay.core.wording import count
from firestore_relay.features.timeline.fields import field_name
from firestore_relay.features.timeline.restore.plan import RestorePlan
from firestore_relay.features.timeline.restore.record import RestoreRecord, RestoreRecords
from firestore_relay.features.timeline.restore.request import (
    PreparedRestore,
    RestoreRequest,
    prepare_restore,
    take_unrecorded_run,
)
from firestore_relay.jobs.records import Json
from firestore_relay.services import Services
from firestore_relay.settings.model import chosen_exports
from firestore_relay.upkeep import running

_ERASED = "(erased)"


@context.command()
@click.argument("paths", metavar="[PATH]...", nargs=-1)
@context.project_option
@context.export_option
@click.option("--to", metavar="TIME", help="Such as 2026-12-28T09:00Z, or 2h for two hours ago.")
@click.option("--recursive", is_flag=True, help="Also every document below the path.")
@click.option(
    "--field", "fields", multiple=True, metavar="FIELD", help="Only this field. It can be repeated."
)
@click.option("--by", metavar="AUTH_ID", help="Only the documents that this actor alone has changed since.")
@click.option(
    "--merge", is_flag=True, help="With --by, take back that actor's fields and keep others' changes."
)
@click.option("--guess", is_flag=True, help="Use rows that lack data_types, or that cannot be checked.")
@click.option("--partial", is_flag=True, help="Bring deleted things back without their hidden fields.")
@click.option("--expired", is_flag=True, help="Also restore documents that a TTL policy will then delete.")
@click.option("--unhashed", is_flag=True, help="Write values that look like hashes, where rows do not say.")
@click.option("--undo", metavar="ID", help="Take back the restore with this id, or that began at this time.")
@click.option("--list", "lists", is_flag=True, help="Show past restores, and who ran them.")
@click.option("--yes", is_flag=True, help="Write to Firestore. Without it, only show the plan.")
@running.job_options
def restore(
    project: str | None,
    export_name: str | None,
    lists: bool,
    yes: bool,
    flags: running.JobFlags,
    **given: Any,
) -> bool:
    """Put documents, or single fields, back as they were at an earlier time."""
    if lists and (any(given.values()) or yes or flags.remote):
        raise click.UsageError("--list takes only --project, --export and --json.")
    services = context.open_services(project)
    if lists:
        _list_restores(services, export_name, flags.as_json)
        return True

    request = RestoreRequest(**given, export=export_name, writes=yes and not flags.dry_run)
    prepared = prepare_restore(services, request)
    _announce(services, prepared)
    names = [export.name for export in prepared.exports]
    return running.run_job(services, RestorePlan(services), names, prepared.options, flags)


def _announce(services: Services, prepared: PreparedRestore) -> None:
    """Says all that matters before the first write, since a run that is killed says nothing more."""
    settings, options = services.settings, prepared.options
    sources = ", ".join(str(export.changelog) for export in prepared.exports)
    paths = ", ".join(map(str, options.selections))
    output.note(output.one_line(f"Target: {paths} of {settings.project}, from {sources}"))
    if not options.id:
        return
    this = "It goes on with the restore" if prepared.resumes else "This is the restore"
    output.note(f"{this} {options.id}. Each write fires your triggers.")
    if began := take_unrecorded_run(services, prepared.exports[0]):
        output.warn(
            f"Release 0.3.0 left a restore unfinished that began at {format_timestamp(began)}. What that "
            "wrote has no record, so undoing this restore does not take it back."
        )
    for param, collection in settings.claims.watched.items():
        if collection and any(each.meets(collection) for each in options.selections):
            output.warn(f"THIS CAN CHANGE USERS' ACCESS: claims follow {collection} ({param}).")
    output.note(f"If it is cut short, go on with:\n  {options.command(settings.project)}")
    output.note(f"or take it back with:\n  {options.undo_command(settings.project, options.id)}")


def _list_restores(services: Services, export_name: str | None, as_json: bool) -> None:
    names = {export.name for export in chosen_exports(services.settings, export_name)}
    records = [each for each in RestoreRecords(services).all() if names.intersection(each.restore.exports)]
    restores = list(map(_described, records))
    if as_json:
        output.as_json({"restores": restores})
        return
    for each in restores:
        state = "" if each["finished"] else ", not finished"
        output.say_labelled(each["id"], "yellow", output.one_line(_request_text(each)))
        output.say(f"Began: {each['began']}\nBy:    {output.one_line(each['ran_by'] or 'not recorded')}")
        output.say(f"Wrote {count(each['written'], 'document')}{state}.\n")
    if not restores:
        output.note("No restore has a record. Release 0.3.0 kept none.")


def _described(record: RestoreRecord) -> Json:
    restore = record.restore
    return {
        "id": restore.id,
        "began": format_timestamp(restore.began),
        "finished": restore.finished and format_timestamp(restore.finished),
        "ran_by": restore.ran_by,
        "written": restore.written if restore.finished else record.count_writes(),
        "paths": [_ERASED if path is None else path or "/" for path in restore.paths],
        "recursive": restore.recursive,
        "to": format_timestamp(restore.to),
        "by": restore.by,
        "fields": [field_name(path) if path else _ERASED for path in restore.fields],
        "merge": restore.merge,
        "undoes": restore.undoes,
    }


def _request_text(restore: Json) -> str:
    words = [*restore["paths"], *["--recursive"] * restore["recursive"]]
    words += ["--undo", restore["undoes"]] if restore["undoes"] else ["--to", restore["to"]]
    words += ["--by", restore["by"]] if restore["by"] else []
    words += [f"--field {field}" for field in restore["fields"]] + ["--merge"] * restore["merge"]
    return " ".join(words)
