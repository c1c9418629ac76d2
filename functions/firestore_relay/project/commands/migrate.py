"""Defines the command `migrate`."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from firestore_relay.cli import context, output
from firestore_relay.core.errors import SettingsError
from firestore_relay.core.wording import command_line
from firestore_relay.project.commands.writing import merge_and_tell, source_option, write_and_tell
from firestore_relay.project.migration.migration import Move, plan_migration
from firestore_relay.project.migration.translation import OWN_PROJECT
from firestore_relay.settings.codebase import CODEBASE, find_root, read_json
from firestore_relay.settings.params.deployment import UNINSTALL_COMMANDS


@context.command()
@source_option
@context.dry_run_option
def migrate(source: str | None, dry_run: bool) -> bool:
    """Convert the extension or kit firestore-bigquery-export. It touches no cloud resource."""
    root = find_root(Path.cwd())
    if root is None:
        raise SettingsError("There is no firebase.json here or above. Run this in your Firebase project.")
    output.note(f"Target: {root}")
    migration = plan_migration(root, source)
    write_and_tell(root, migration.source, migration.files, dry_run)
    merge_and_tell(root, dry_run)
    if not migration.files:
        output.say("Everything is converted already.")

    output.say()
    moves = [move for moves in migration.moves.values() for move in moves]
    output.table(["Instance", "Export"], dict.fromkeys((move.instance.title, move.export) for move in moves))
    output.say()
    for note in migration.notes:
        output.say(f"- {note}")
    output.say("- AUDIT_COLUMNS is off, so the tables keep their columns. `log` and `restore` gain from it.")
    output.say("- Claims are off. `firestore-relay settings` shows every value, those of upkeep included.")

    # A plain `firebase deploy` would also deploy the rest of the project, the old exporter included.
    has_firestore = "firestore" in read_json(root / "firebase.json")
    targets = f"functions:{CODEBASE}{',firestore' if has_firestore else ''}"
    output.say(f"\n# The remaining steps, in {output.one_line(root)}. Sign in once:")
    output.say("gcloud auth application-default login")
    for project, moves in migration.moves.items():
        output.say("\n".join(_steps(project, moves, targets)))
    return True


def _steps(project: str, moves: Sequence[Move], targets: str) -> Iterator[str]:
    """Yields the commands for one project. Without a project, they act on the one that the user chooses."""

    def run(*words: str) -> str:
        return command_line(*words, *(("--project", project) if project else ()))

    yield f"\n# {project or 'After firebase use'}: see what will change in BigQuery, and run side by side."
    yield run("firestore-relay", "provision", "--dry-run")
    yield run("firebase", "deploy", "--only", targets)
    yield run("firestore-relay", "status", "--wait")
    yield "\n# Once status says that the old exporter can go, remove it and collect what it left behind."
    for instance in (move.instance for move in moves):
        yield run(*(word.format(instance.id) for word in UNINSTALL_COMMANDS[instance.kind].split()))
    for backups, export in dict.fromkeys((move.backups, move.export) for move in moves if move.backups):
        collection = backups.replace(OWN_PROJECT, project or OWN_PROJECT)
        yield run("firestore-relay", "recover", "--from", collection, "--export", export)
    yield run("firestore-relay", "verify", "--repair")
