"""Defines the command `log`, and prints its versions."""

import heapq
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice

import click

from firestore_relay.changelog.partition import format_timestamp
from firestore_relay.cli import context, output
from firestore_relay.features.timeline.fields import parse_field
from firestore_relay.features.timeline.log import LogEntry, LogFilter, log_entries
from firestore_relay.features.timeline.selection import actor_id, select
from firestore_relay.settings.model import Export
from firestore_relay.settings.times import parse_time

_COLOURS = {"-": "red", "+": "green"}


@context.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@context.project_option
@context.export_option
@click.option("--since", metavar="TIME", help="From this time on, such as 2026-12-28T09:00Z or 2h.")
@click.option("--until", metavar="TIME", help="Up to this time.")
@click.option("--by", metavar="AUTH_ID", help="Only this actor's writes.")
@click.option("--field", "fields", multiple=True, metavar="FIELD", help="Only this field's changes.")
@click.option("--recursive", is_flag=True, help="Also every document below the path.")
@click.option(
    "--limit", type=click.IntRange(0, 10**9), metavar="N", help="Only the newest N versions. 0 is all."
)
@context.json_option
def log(
    paths: tuple[str, ...],
    project: str | None,
    export_name: str | None,
    since: str | None,
    until: str | None,
    by: str | None,
    fields: tuple[str, ...],
    recursive: bool,
    limit: int | None,
    as_json: bool,
) -> bool:
    """Show who changed a document or a collection, when, and how."""
    now = datetime.now(UTC)
    start, end = (
        None if text is None else parse_time(flag, text, now)
        for flag, text in (("--since", since), ("--until", until))
    )
    if start and end and start > end:
        raise click.UsageError("--since is later than --until.")
    services = context.open_services(project)
    selections, exports = select(services.settings, export_name, paths, recursive)
    wanted = LogFilter(start, end, actor_id(by), limit, list(map(parse_field, fields)))

    def entries_of(export: Export) -> Iterator[LogEntry]:
        if not export.timestamp_is_event_time:
            output.warn(
                f"A document field fills the column timestamp of {export.changelog}, so the order is wrong."
            )
        earlier = exports[: exports.index(export)]
        entries = log_entries(services.bigquery(export), export, selections, wanted)
        return (entry for entry in entries if not any(other.covers(entry.path) for other in earlier))

    merged = heapq.merge(*map(entries_of, exports), key=lambda entry: entry.time, reverse=True)
    entries = islice(merged, limit or None)
    if as_json:
        output.as_json({"versions": [entry.as_json() for entry in entries]})
    elif not sum(1 for _ in map(_show, entries)):
        unaudited = " Actors are recorded only with AUDIT_COLUMNS." * (
            bool(by) and not exports[0].audit_columns
        )
        output.note(f"The changelog has no such version.{unaudited}")
    return True


def _show(entry: LogEntry) -> None:
    output.say_labelled(output.one_line(entry.operation), "yellow", output.one_line(entry.path))
    # The extension gives its imports the time 0.
    output.say(f"Time: {format_timestamp(entry.time) if entry.time.timestamp() else 'not recorded'}")
    if entry.auth_type:
        actor = f"{entry.auth_id} ({entry.auth_type})" if entry.auth_id else entry.auth_type
        output.say(f"By:   {output.one_line(actor)}")
    if entry.note or not entry.changes:
        output.say(entry.note or "No exported field changed.")
    for line in (line for change in entry.changes for line in change.lines()):
        output.say_labelled(line[0], _COLOURS[line[0]], output.one_line(line[2:]))
    output.say()
