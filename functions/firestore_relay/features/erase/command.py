"""Defines the command `erase`."""

from collections.abc import Sequence
from typing import TextIO

import click

from firestore_relay.cli import context, output
from firestore_relay.core import wording
from firestore_relay.features.erase import erasure
from firestore_relay.features.erase.job_store import OPEN_JOB
from firestore_relay.features.erase.lists import read_path_list, read_uid_list
from firestore_relay.features.erase.receipt import Receipt
from firestore_relay.settings.model import chosen_exports
from firestore_relay.warehouse.names import unknown_source_advice

_MAX_LISTED = 100


@context.command()
@click.argument("paths", metavar="[PATH | UID]...", nargs=-1)
@context.project_option
@click.option("--recursive", is_flag=True, help="Also erase every document below each path.")
@click.option("--history-only", is_flag=True, help="Erase only the past of a document that still exists.")
@click.option("--person", is_flag=True, help="Take uids in place of paths, and erase what PERSON_DATA names.")
@click.option(
    "--from-file",
    type=click.File(encoding="utf-8-sig"),
    help="Read the paths or uids from here: one on each line, or one column of a CSV file.",
)
@click.option("--resume", is_flag=True, help="Repeat the open erasures now, as upkeep would.")
@click.option("--yes", is_flag=True, help="Confirm it. An erasure cannot be undone.")
@context.dry_run_option
@context.json_option
def erase(
    paths: tuple[str, ...],
    project: str | None,
    recursive: bool,
    history_only: bool,
    person: bool,
    from_file: TextIO | None,
    resume: bool,
    yes: bool,
    dry_run: bool,
    as_json: bool,
) -> bool:
    """Remove every trace of deleted documents, or of people, from the tables and the backups."""
    if resume and (paths or from_file):
        raise click.UsageError("--resume takes no paths or --from-file.")
    if recursive + history_only + person + resume > 1:
        raise click.UsageError("Choose one of --recursive, --history-only, --person and --resume.")
    if not (yes or dry_run or resume):
        raise click.UsageError("An erasure cannot be undone. Add --yes, or look first with --dry-run.")
    services = context.open_services(project)
    exports = chosen_exports(services.settings, None)
    for export in exports:
        output.note(f"Target: {export.changelog}, and all that is made from it")
    if resume:
        receipt = erasure.repeat(services, dry_run=dry_run)
    elif person:
        uids = [*paths, *(read_uid_list(from_file) if from_file else ())]
        receipt = erasure.erase_people(services, uids, dry_run=dry_run)
    else:
        headings, listed = read_path_list(from_file, exports) if from_file else ([], [])
        if headings:
            output.note(_section("Taken for a title or header, and not erased:", headings))
        receipt = erasure.erase(
            services, paths, listed=listed, recursive=recursive, history_only=history_only, dry_run=dry_run
        )

    if as_json:
        output.as_json({"state": receipt.state, **receipt._asdict()})
    elif resume and not receipt.repeated_until:
        output.say("No erasure is open.")
    else:
        _print(receipt)
    if receipt.erasures and not services.settings.upkeep.schedule:
        output.warn(
            "Without UPKEEP_SCHEDULE nothing repeats it. Run `firestore-relay erase --resume` in an hour, "
            "and in two days."
        )
    return receipt.state != "incomplete"


def _print(receipt: Receipt) -> None:
    columns = {"Would remove" if receipt.dry_run else "Removed": receipt.removed}
    if receipt.cleared:
        columns["Would clear" if receipt.dry_run else "Cleared"] = dict(receipt.cleared)
    columns["Pending"] = receipt.pending
    places = {**receipt.removed, **receipt.cleared, **receipt.pending}
    rows = ([place, *(counts.get(place, 0) for counts in columns.values())] for place in places)
    output.table(["Place", *columns], rows)
    jobs = [place.removeprefix(OPEN_JOB) for place in receipt.pending if place.startswith(OPEN_JOB)]
    for job in jobs:
        output.say(f"\nIt is pending until the job {job} has finished or is cancelled, since that names it.")
    if len(receipt.pending) > len(jobs):
        output.say(
            "\nIt is pending: BigQuery cannot change rows for about 30 minutes after they were streamed."
        )
    if receipt.erasures:
        output.say(
            f"\nupkeep repeats it until {receipt.repeated_until:%Y-%m-%d %H:%M} UTC, for what is in flight."
        )
    sections = {
        f"{'Would drop' if receipt.dry_run else 'Dropped'} these typed columns and tables:": receipt.dropped,
        "Beyond its reach:": receipt.beyond_reach,
        "Firestore still has these. Delete them before you erase:": receipt.still_exist,
        "These still name the person, or lie below a document that did. Delete or anonymise them:": [
            f"{path}: {wording.count(rows, 'row')}" for path, rows in receipt.still_named.items()
        ],
        "These people are locked or still have access, so their signal stays. End that, and erase again:": (
            receipt.still_have_access
        ),
        "These could not be searched, since a row of theirs is damaged:": receipt.unreadable,
        "Nothing was erased for these. Check their spelling and letter case:": [
            f'"{entry[:200]}" {reason}' for entry, reason in receipt.unmatched.items()
        ],
        "Rows of these paths stay under other names. Do this, and run `firestore-relay erase --resume`:": [
            f"{wording.count(rows, 'row')}: {unknown_source_advice(root)}"
            for root, rows in receipt.unclassified.items()
        ],
    }
    for heading, lines in sections.items():
        if lines:
            output.say(f"\n{_section(heading, lines)}")


def _section(heading: str, lines: Sequence[str]) -> str:
    shown = [f"- {output.one_line(line)}" for line in lines[:_MAX_LISTED]]
    more = [f"- and {len(lines) - _MAX_LISTED:,} more"] if len(lines) > _MAX_LISTED else []
    return "\n".join([heading, *shown, *more])
