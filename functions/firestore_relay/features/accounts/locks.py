"""Shuts one user out in an emergency, and lets them in again."""

from contextlib import suppress
from functools import partial
from typing import NamedTuple

from firestore_relay.adapters.auth import UserNotFoundError
from firestore_relay.claims.signals import Closed, SignalRecord
from firestore_relay.claims.users import find_account, find_uid, require_claims, user_command
from firestore_relay.core.errors import ServiceError
from firestore_relay.core.wording import sentence
from firestore_relay.services.needs import AuditServices


class LockState(NamedTuple):
    """Tells where a user stands after a lock or an unlock."""

    uid: str
    locked: bool  # Whether the signal is locked. Without CLAIMS_SIGNAL_COLLECTION it never is.
    disabled: bool  # Whether the account is disabled in Auth.
    has_account: bool = True


def lock_user(services: AuditServices, name: str) -> LockState:
    """Closes the rules to a user, then disables their account and revokes its sessions.

    The rules come first, since they need no answer from Auth. It is safe to repeat.
    """
    require_claims(services.settings.claims)
    auth, retry, signals = services.auth(), services.auth_retry(), services.signals()
    uid = find_uid(auth, retry, name)
    former = signals.amend(uid, closed=Closed.LOCKED) if signals else SignalRecord(uid)
    try:
        if not retry(partial(auth.account, uid)).disabled:
            if signals:
                signals.amend(uid, disabled_by_lock=True)
            retry(partial(auth.set_disabled, uid, True))
        retry(partial(auth.revoke_tokens, uid))
    except UserNotFoundError:
        if former.version is not None:  # The account is gone, and its tokens may still be in use.
            return LockState(uid, locked=True, disabled=False, has_account=False)
        if signals:
            signals.delete(uid)
        raise UserNotFoundError(f"Auth has no user {uid}, so nobody was locked.") from None
    except ServiceError as error:
        done = (
            f"The rules refuse {uid} now, but their" if signals else f"Nothing has changed for {uid}: their"
        )
        again = user_command("lock", uid)
        message = f"{done} sessions are not revoked yet. {sentence(error)} Run `{again}` again."
        raise ServiceError(message) from None
    if signals:
        signals.amend(uid, refresh=True)  # A client that refreshes its token is signed out.
    return LockState(uid, locked=bool(signals), disabled=True)


def unlock_user(services: AuditServices, name: str) -> LockState:
    """Lifts a lock, and gives the user what Firestore grants now.

    An account that was disabled before the lock stays disabled. It is safe to repeat.
    """
    require_claims(services.settings.claims)
    auth, retry, signals = services.auth(), services.auth_retry(), services.signals()
    uid = find_uid(auth, retry, name)
    record = signals.read(uid) if signals else SignalRecord(uid, disabled_by_lock=True)
    if record.disabled_by_lock:
        with suppress(UserNotFoundError):
            retry(partial(auth.set_disabled, uid, False))
    account = find_account(auth, retry, uid)
    if signals and record.closed is Closed.LOCKED:
        # Only a sync opens a signal, since it reads the grants after it.
        signals.amend(uid, closed=Closed.DISABLED if account else Closed.DELETED, disabled_by_lock=False)
    elif not account:
        raise UserNotFoundError(f"Auth has no user {uid}, so nobody was unlocked.")
    services.claims_sync().sync(uid)
    return LockState(
        uid, locked=False, disabled=bool(account and account.disabled), has_account=bool(account)
    )
