"""The command `setup`."""

from pathlib import Path

import click

from firestore_relay.cli import context, output
from firestore_relay.core.errors import SettingsError
from firestore_relay.project.commands.writing import write_merge
from firestore_relay.project.scaffold import write_files
from firestore_relay.project.setup import database
from firestore_relay.project.setup.alerts import alert_files
from firestore_relay.project.setup.merging import (
    firestore_entry,
    is_enterprise,
    plan_merge,
    storage_rules_files,
)
from firestore_relay.project.setup.script import ACCOUNT_NAME, runtime_account, script
from firestore_relay.settings.codebase import Codebase, find_codebase, require_codebase
from firestore_relay.settings.model import Settings

_RULES, _STORAGE_RULES, _INDEXES = "relay.rules", "relay.storage.rules", "relay.indexes.json"
_SCRIPT = "setup.sh"


@context.command()
@click.argument("folder", metavar="[DIR]", required=False, type=click.Path(path_type=Path, file_okay=False))
@click.option("--write", is_flag=True, help="Merge our rules and indexes into the files of firebase.json.")
@context.project_option
@click.option(
    "--edition",
    type=click.Choice(["standard", "enterprise"], case_sensitive=False),
    help="The database's edition. The default is the one in firebase.json, or else standard.",
)
@context.dry_run_option
def setup(folder: Path | None, write: bool, project: str | None, edition: str | None, dry_run: bool) -> bool:
    """Merge our rules and indexes into yours, or write them into DIR with alerts and a gcloud script."""
    if not (folder or write):
        raise click.UsageError("Give --write, or a folder for the files, or both.")
    settings = context.open_services(project).settings
    codebase = require_codebase(Path.cwd()) if write else find_codebase(Path.cwd())
    enterprise = is_enterprise(
        {"edition": edition} if edition or not codebase else firestore_entry(codebase, settings)
    )
    if folder:
        _write_folder(folder, settings, codebase, enterprise=enterprise, dry_run=dry_run)
    if not (write and codebase):
        return True
    output.note(f"Target: {codebase.root}, for {settings.project}")
    merge = plan_merge(codebase, settings, enterprise=enterprise)
    write_merge(codebase.root, merge, dry_run)
    if not (merge.files or merge.problems):
        output.say("Your rules and indexes are up to date.")
    return not merge.problems


def _write_folder(
    folder: Path, settings: Settings, codebase: Codebase | None, *, enterprise: bool, dry_run: bool
) -> None:
    output.note(f"Target: {folder.absolute()}, for {settings.project}")
    alerts, for_storage = alert_files(settings), database.storage_rules(settings)
    storage_reads = "firestore.get" in for_storage and bool(codebase and any(storage_rules_files(codebase)))
    files = {
        _SCRIPT: script(settings, alerts, storage_rules=storage_reads),
        _RULES: database.rules(settings),
        _INDEXES: database.indexes_file(settings, enterprise=enterprise),
        **({_STORAGE_RULES: for_storage} if for_storage else {}),
        **{f"alerts/{name}": text for name, text in alerts.items()},
    }
    _refuse_foreign(folder, list(files))
    if not dry_run:
        write_files(folder, {name: text.encode() for name, text in files.items()})
        (folder / _SCRIPT).chmod(0o755)

    advice = {
        _SCRIPT: "Run it after the deploy: it sets up what the Firebase CLI does not, such as the alerts"
        if settings.hosting.managed
        else f"Run it: it enables the APIs, and gives {runtime_account(settings)} its roles",
        _RULES: "Paste it inside match /databases/{database}/documents, or use --write",
        _INDEXES: "Add its entries to your firestore.indexes.json, or use --write",
        **({_STORAGE_RULES: "Paste it inside match /b/{bucket}/o, or use --write"} if for_storage else {}),
        "alerts": f"Give {_SCRIPT} a notification channel",
    }
    rows = [(folder / name, text) for name, text in advice.items()]
    output.table(["Would write" if dry_run else "Wrote", "What to do with it"], rows)
    if settings.hosting.managed:
        output.say(f"\nTo manage the roles yourself, set SERVICE_ACCOUNT={ACCOUNT_NAME} and run this again.")
    elif not settings.hosting.service_account:
        output.say(
            f"\nThen set SERVICE_ACCOUNT={ACCOUNT_NAME} in your .env, so that the functions run as it."
        )
    for key in dict.fromkeys(export.kms_key for export in settings.exports.values() if export.kms_key):
        output.say(
            f"\nGrant roles/cloudkms.cryptoKeyEncrypterDecrypter on {key} to the account that "
            "`bq show --encryption_service_account` names."
        )


def _refuse_foreign(folder: Path, names: list[str]) -> None:
    """Raises if a file would be overwritten that no earlier run wrote."""
    ours = (folder / _SCRIPT).is_file() and b"`firestore-relay setup`" in (folder / _SCRIPT).read_bytes()
    if not ours and (clash := next((name for name in names if (folder / name).exists()), None)):
        raise SettingsError(
            f"Nothing was written, because {folder / clash} is not ours. Choose a new folder."
        )
