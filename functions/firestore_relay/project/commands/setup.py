"""The command `setup`."""

from pathlib import Path

import click

from firestore_relay.cli import context, output
from firestore_relay.core.errors import SettingsError
from firestore_relay.project.scaffold import write_files
from firestore_relay.project.setup import database
from firestore_relay.project.setup.alerts import alert_files
from firestore_relay.project.setup.script import ACCOUNT_NAME, runtime_account, script
from firestore_relay.settings.codebase import database_entry, find_root
from firestore_relay.settings.model import Settings

_RULES, _INDEXES, _SCRIPT = "relay.rules", "relay.indexes.json", "setup.sh"


@context.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path, file_okay=False))
@context.project_option
@click.option(
    "--edition",
    type=click.Choice(["standard", "enterprise"], case_sensitive=False),
    help="The database's edition. The default is the one in firebase.json, or else standard.",
)
@context.dry_run_option
def setup(folder: Path, project: str | None, edition: str | None, dry_run: bool) -> bool:
    """Write the rules, indexes, alerts and gcloud script that your params need into DIR. It runs nothing."""
    settings = context.open_services(project).settings
    output.note(f"Target: {folder.absolute()}, for {settings.project}")
    alerts = alert_files(settings)
    files = {
        _RULES: database.rules(settings),
        _INDEXES: database.indexes(settings, enterprise=(edition or _edition(settings)) == "enterprise"),
        _SCRIPT: script(settings, alerts),
        **{f"alerts/{name}": text for name, text in alerts.items()},
    }
    _refuse_foreign(folder, list(files))
    if not dry_run:
        write_files(folder, {name: text.encode() for name, text in files.items()})
        (folder / _SCRIPT).chmod(0o755)

    output.table(
        ["Would write" if dry_run else "Wrote", "What to do with it"],
        [
            (folder / _SCRIPT, _what_the_script_does(settings)),
            (
                folder / _RULES,
                f"Paste it into the rules of the database {settings.database}, and deploy them",
            ),
            (folder / _INDEXES, "Add its entries to that database's firestore.indexes.json, and deploy that"),
            (folder / "alerts", f"Give {_SCRIPT} a notification channel"),
        ],
    )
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
    return True


def _what_the_script_does(settings: Settings) -> str:
    if settings.hosting.managed:
        return "Run it after the deploy: it sets up what the Firebase CLI does not, such as the alerts"
    return f"Run it: it enables the APIs, and gives {runtime_account(settings)} its roles"


def _edition(settings: Settings) -> str:
    root = find_root(Path.cwd())
    entry = database_entry(root, settings.database) if root else {}
    return str(entry.get("edition", "standard")).lower()


def _refuse_foreign(folder: Path, names: list[str]) -> None:
    """It rewrites what an earlier run wrote, and nothing else."""
    ours = (folder / _SCRIPT).is_file() and b"`firestore-relay setup`" in (folder / _SCRIPT).read_bytes()
    if not ours and (clash := next((name for name in names if (folder / name).exists()), None)):
        raise SettingsError(
            f"Nothing was written, because {folder / clash} is not ours. Choose a new folder."
        )
