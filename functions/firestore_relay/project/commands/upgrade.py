"""The command `upgrade`."""

from pathlib import Path

from firestore_relay import __version__
from firestore_relay.cli import context, output
from firestore_relay.project.commands.writing import merge_and_tell
from firestore_relay.project.record import RECORD
from firestore_relay.project.upgrade.plan import SAVED, plan_upgrade
from firestore_relay.settings.codebase import require_codebase


@context.command()
@context.dry_run_option
def upgrade(dry_run: bool) -> bool:
    """Bring the codebase to this command's version. It keeps your params and your edits."""
    codebase = require_codebase(Path.cwd())
    output.note(f"Target: {codebase.source}")
    plan = plan_upgrade(codebase)
    if not dry_run:
        plan.apply()

    changed = dict.fromkeys(name.partition("/")[0] for name in (*plan.write, *plan.remove))
    names = [name for name in changed if name not in (RECORD, SAVED)]
    names += ["firebase.json"] if plan.firebase_json else []
    if names:
        verb = "Would upgrade" if dry_run else "Upgraded"
        output.say(f"{verb} from {plan.version} to {__version__}: {', '.join(names)}")
    else:
        output.say(f"The codebase is at {__version__} already.")
    if names:
        merge_and_tell(codebase.root, dry_run)
    for note in plan.notes:
        output.say(f"\n{note}")
    if plan.new_params:
        output.say(f"\nNew params, which docs/params.md explains: {', '.join(plan.new_params)}")
    _say_steps("Before you deploy:", [step.text for step in plan.steps if step.when == "before"])
    if names:
        output.say(f"\nTo deploy, run `firebase deploy` in {codebase.root}.")
    _say_steps("After the deploy:", [step.text for step in plan.steps if step.when == "after"])
    return True


def _say_steps(heading: str, steps: list[str]) -> None:
    if steps:
        output.say("\n- ".join([f"\n{heading}", *steps]))
