"""Defines the commands `claims lock` and `claims unlock`."""

from collections.abc import Callable

import click

from firestore_relay.adapters.auth import UserNotFoundError
from firestore_relay.claims.signals import Closed
from firestore_relay.claims.users import find_account, find_uid, user_command
from firestore_relay.cli import context, output
from firestore_relay.cli.claims import open_claims
from firestore_relay.features.accounts.locks import LockState, lock_user, unlock_user
from firestore_relay.services import Services


def _user_command(function: Callable[..., bool]) -> click.Command:
    for option in (context.json_option, context.dry_run_option, context.project_option):
        function = option(function)
    return context.command()(click.argument("user", metavar="UID|EMAIL")(function))


@_user_command
def lock(user: str, project: str | None, dry_run: bool, as_json: bool) -> bool:
    """Shut a user out now: close the rules, disable the account, end its sessions."""
    services = open_claims(project)
    state = _present_state(services, user) if dry_run else lock_user(services, user)
    uid = output.one_line(state.uid)
    if not services.signals():
        output.warn("Without CLAIMS_SIGNAL_COLLECTION, rules accept this user's token for up to an hour.")
    if as_json:
        output.as_json({**state._asdict(), "dry_run": dry_run})
    elif dry_run:
        output.say(f"Would close the rules to {uid}, disable the account and revoke its sessions.")
    else:
        rules = "The rules refuse this user. " if state.locked else ""
        account = "disabled, and its sessions are revoked" if state.has_account else "gone"
        output.say(f"Locked {uid}. {rules}The account is {account}.")
        output.say(f"`{user_command('unlock', state.uid)}` lifts that.")
    return dry_run or state.locked


@_user_command
def unlock(user: str, project: str | None, dry_run: bool, as_json: bool) -> bool:
    """Lift a lock, and give the user what Firestore grants now."""
    services = open_claims(project)
    state = _present_state(services, user) if dry_run else unlock_user(services, user)
    uid = output.one_line(state.uid)
    if as_json:
        output.as_json({**state._asdict(), "dry_run": dry_run})
    elif dry_run:
        output.say(f"Would unlock {uid}, who is {'locked' if state.locked else 'not locked'}.")
    elif state.disabled:
        output.say(
            f"{uid} is not locked now, but something else has disabled the account, so it has no access."
        )
        sync = user_command("sync", state.uid)
        output.say(f"Enable it in the Firebase console, and then run `{sync}`.")
    else:
        rest = "has what Firestore grants, and can sign in again" if state.has_account else "has no account"
        output.say(f"Unlocked {uid}, who {rest}.")
    return True


def _present_state(services: Services, name: str) -> LockState:
    auth, retry, signals = services.auth(), services.auth_retry(), services.signals()
    uid = find_uid(auth, retry, name)
    account, record = find_account(auth, retry, uid), signals.read(uid) if signals else None
    if not (account or (record and record.version is not None)):
        raise UserNotFoundError(f"Auth has no user {uid}.")
    locked = bool(record and record.closed is Closed.LOCKED)
    return LockState(uid, locked, bool(account and account.disabled), bool(account))
