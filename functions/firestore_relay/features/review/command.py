"""Defines the command `claims who`."""

import csv
import re
import sys
from collections.abc import Sequence
from datetime import UTC, datetime

import click

from firestore_relay.cli import context, output
from firestore_relay.core.errors import SettingsError
from firestore_relay.features.review.holders import Holder, holders_now
from firestore_relay.settings.times import parse_time

_ABOUT_THE_PAST = """\
This applies today's conditions to the documents of that time.
The changelog does not show locks, disabled accounts or who had accepted an invitation."""
# A spreadsheet that splits at semicolons would start a cell after each.
_FORMULA = re.compile(r"(?:^|(?<=;))(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")
_NUMBER_OR_DATE = re.compile(r"(?i)\s*(?:[\d.(][\d\s.,:/()%e+-]*|true|false)\s*")


@context.command()
@click.argument("customer", required=False)
@click.option("--staff", is_flag=True, help="List staff, instead of a customer's users.")
@click.option("--at", metavar="TIME", help="Answer for that time, such as 2026-12-28T09:00Z or 30d.")
@click.option("--csv", "as_csv", is_flag=True, help="Report as CSV.")
@context.json_option
@context.project_option
def who(
    customer: str | None, staff: bool, at: str | None, as_csv: bool, as_json: bool, project: str | None
) -> bool:
    """List who has access to a customer, or had it at an earlier time."""
    if staff == (customer is not None) or customer == "":
        raise click.UsageError("Give either a customer's id or --staff.")
    if as_csv and as_json:
        raise click.UsageError("Give either --csv or --json.")
    now = datetime.now(UTC)
    time = now if at is None else parse_time("--at", at, now)
    if time > now:
        raise SettingsError(f"--at {at} is in the future. Leave it out to see who has access now.")
    services = context.open_services(project)
    if at is None:
        holders = holders_now(services, customer)
    else:
        from firestore_relay.features.review.past_holders import holders_at

        holders = holders_at(services, customer, time)

    note = None if at is None else _ABOUT_THE_PAST
    if as_json:
        users = [each._asdict() | {"until": each.until and _iso(each.until)} for each in holders]
        report = {"customer": customer, "staff": staff, "at": _iso(time), "note": note, "users": users}
        output.as_json({"project": services.settings.project, **report})
        return True
    if as_csv:
        writer = csv.writer(sys.stdout, quoting=csv.QUOTE_ALL, lineterminator="\n")
        writer.writerows([Holder._fields, *([*map(as_text_cell, _cells(each))] for each in holders)])
    else:
        subject = "staff access" if customer is None else f"access to {output.one_line(customer)}"
        _show(holders, subject if at is None else f"{subject} at {_iso(time)}")
    if note:
        (output.note if as_csv else output.say)(f"\n{note}")
    return True


def as_text_cell(text: str) -> str:
    """Puts an apostrophe before whatever a spreadsheet would run as a formula, or turn into a number."""
    text = output.one_line(text)
    return f"'{text}" if _NUMBER_OR_DATE.fullmatch(text) else _FORMULA.sub("'", text)


def _show(holders: Sequence[Holder], subject: str) -> None:
    if not holders:
        output.say(f"No document grants {subject}.")
        return
    output.say(f"Documents that grant {subject}:\n")
    columns = [
        column for column in zip(Holder._fields, *map(_cells, holders), strict=True) if any(column[1:])
    ]
    headings, *rows = zip(*columns, strict=True)
    output.table(headings, rows)


def _cells(holder: Holder) -> list[str]:
    shown = holder._asdict() | {
        "roles": ", ".join(holder.roles),
        "until": holder.until and _iso(holder.until),
    }
    return [cell or "" for cell in shown.values()]


def _iso(time: datetime) -> str:
    return time.isoformat().replace("+00:00", "Z")
