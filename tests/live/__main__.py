"""Tries firestore-relay in an empty Google Cloud project of yours. docs/live.md describes the run."""

import json
import os
import re
import secrets
import signal
import sys

import click
import platformdirs
from filelock import FileLock, Timeout

from firestore_relay.cli import output
from firestore_relay.core.errors import RelayError, SettingsError
from firestore_relay.registry import PARAMS
from firestore_relay.settings.privacy import HASH_KEY
from tests.live import deployment, guards, points, rehearsal, warehouse
from tests.live.bill import read_bill
from tests.live.project import Project
from tests.live.record import Record, clean_up
from tests.live.stage import CloudStage, write_project


class Interrupted(BaseException):
    """Ends the run. A command would take a KeyboardInterrupt for its own failure, and we would go on."""


@click.command(help=__doc__)
@click.argument("project_id", metavar="PROJECT", required=False)
@click.option("--clean", is_flag=True, help="Only remove what an earlier run left in PROJECT.")
@click.option("--rehearse", is_flag=True, help="Run on emulators and stand-ins, in place of a project.")
def main(project_id, clean, rehearse):
    if rehearse == bool(project_id) or (rehearse and clean):
        raise click.UsageError("Give either a project's id or --rehearse.")
    try:
        if not rehearse:
            _refuse_emulators(project_id)
        folder = platformdirs.user_state_path("firestore-relay") / "live" / (project_id or rehearsal.PROJECT)
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / "lock", timeout=0):
            if rehearse:
                rehearsal.isolate(folder)
            project = rehearsal.RehearsedProject() if rehearse else Project(project_id)
            is_well = finish(project, folder) if clean else run(project, folder)
    except Interrupted:
        output.error("The run was interrupted. If it had not cleaned up yet, --clean does that.")
        sys.exit(130)
    except Timeout:
        output.error("Another run is at work in that project.")
        sys.exit(2)
    except RelayError as error:
        output.error(error.in_full)
        sys.exit(2 if isinstance(error, SettingsError) else 1)
    sys.exit(0 if is_well else 1)


def run(project, folder):
    """Tries every point, reports, and cleans up. Says whether nothing failed and nothing was left."""
    if Record.left_in(folder):
        raise SettingsError(
            f"An earlier run has left things behind. Run `scripts/live {project.id} --clean`."
        )
    for param in PARAMS:  # The run needs its own settings.
        os.environ.pop(param.name, None)
    os.environ.update({"GCLOUD_PROJECT": project.id, HASH_KEY: secrets.token_hex()})
    record, results = Record(str(folder)), []
    sql, story = f"live_{record.id}_sql", f"live_{record.id}"
    for_sql = write_project(folder / "sql", sql.replace("_", "-"), warehouse.PARAMS.format(dataset=sql))
    for_story = write_project(folder / "story", story.replace("_", "-"), deployment.params(project, story))

    with project.serving(for_story):
        guards.admit(project, click.prompt if project.is_real else lambda question: project.id)
        try:
            points.try_points(points.WAREHOUSE, CloudStage(project, record, for_sql), results)
            points.try_points(points.DEPLOYMENT, CloudStage(project, record, for_story), results)
        finally:
            output.say("\n== clean-up\n")
            is_clean = finish(project, folder)
            _report(project, record, points.with_the_rest(results))
        if remains := guards.contents(project):
            output.warn(f"{project.id} still holds {'; '.join(remains)}.")
    return is_clean and not remains and all(result.outcome != "failed" for result in results)


def finish(project, folder):
    """Removes what the recorded run made, and says whether all of it is gone."""
    if not (record := Record.left_in(folder)):
        output.say(f"{folder} has no record of anything left in {project.id}.")
        return True
    if not (is_clean := clean_up(project, record, output.say)):
        output.error(f"Some things are left. Run `scripts/live {project.id} --clean` to try again.")
    return is_clean


def _interrupt(number, frame):
    raise Interrupted


def _refuse_emulators(project_id):
    if emulated := [name for name in os.environ if name.endswith("_EMULATOR_HOST")]:
        raise SettingsError(f"Unset {', '.join(emulated)}, or the run would only seem to be in the cloud.")
    if project_id.startswith("demo-") or not re.fullmatch(r"[a-z][a-z0-9-]{4,28}[a-z0-9]", project_id):
        raise SettingsError(f"{project_id} is not the id of a real project. For emulators, use --rehearse.")


def _report(project, record, results):
    bill = read_bill(project, record.began)
    report = {
        "project": project.id,
        "is_rehearsal": not project.is_real,
        "results": [result._asdict() for result in results],
        "bill": [line._asdict() for line in bill],
    }
    (file := record.output("report.json")).write_text(json.dumps(report, indent=2))
    output.say()
    output.table(["Point", "Result", ""], [(*result[:2], result.reason[:200]) for result in results])
    output.say()
    rows = [line if line.amount is not None else (line.item, "unknown", "") for line in bill]
    output.table(["Billed", "Amount", "Dollars at list price"], rows)
    if project.is_real:
        output.say(
            "\nThe meters lag some minutes behind. The console's Billing page has the invoice within a day."
        )
    else:
        output.say("\nThis was a rehearsal. Nothing ran against Google Cloud, and nothing was billed.")
    output.say(f"The whole report is in {file}")


if __name__ == "__main__":
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    main(prog_name="scripts/live")
