"""The command `init`."""

from pathlib import Path

import click

from firestore_relay.cli import context, output
from firestore_relay.project.commands.writing import merge_and_tell, source_option, write_and_tell
from firestore_relay.project.reference import ACCESS_EXPORTS, EXPORT_AND_CLAIMS
from firestore_relay.project.scaffold import database_params, plan_codebase
from firestore_relay.settings.params.definition import Part


@context.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option(
    "--with-claims",
    is_flag=True,
    help="Turn the claims on too. Whoever can write to customerUsers or erpUsers then grants access.",
)
@click.option(
    "--only",
    type=click.Choice(EXPORT_AND_CLAIMS, case_sensitive=False),
    help="Turn on the export alone, or the claims alone. The default is export.",
)
@source_option
@context.dry_run_option
def init(folder: Path, with_claims: bool, only: Part | None, source: str | None, dry_run: bool) -> bool:
    """Write a deployable codebase into DIR, or add one to the Firebase project there."""
    if with_claims and only:
        raise click.UsageError("Give either --with-claims, for the export and the claims, or --only.")
    parts = EXPORT_AND_CLAIMS if with_claims else (only or "export",)
    output.note(f"Target: {folder.absolute()}")
    source, files = plan_codebase(folder, parts, source, ACCESS_EXPORTS if with_claims else {})
    found = database_params(folder, parts) if (folder / "firebase.json").is_file() else {}
    write_and_tell(folder, source, files, dry_run)
    if (folder / "firebase.json").is_file():
        merge_and_tell(folder, dry_run)
    if files and found:
        output.say(f"From firebase.json: {', '.join(map('='.join, found.items()))}")
    if not files:
        output.say("The codebase is already there.")
    elif not dry_run:
        check = "COLLECTION_PATH" if "export" in parts else "the collections"
        # The .firebaserc of a new project names a demo project, which only the emulators take.
        deploy = (
            "`firebase use --add` and `firebase deploy`" if ".firebaserc" in files else "`firebase deploy`"
        )
        output.say(f"\nNext: set {check} in {folder / source / '.env'}, and run {deploy}.")
    return True
