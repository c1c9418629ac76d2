"""Finds the account that a person names in a command."""

from contextlib import suppress
from functools import partial

from firestore_relay.adapters.auth import Account, Auth, UserNotFoundError
from firestore_relay.claims.ids import is_uid
from firestore_relay.claims.retry import Retry
from firestore_relay.core.errors import SettingsError
from firestore_relay.core.wording import command_line
from firestore_relay.settings.claims.model import Claims


def require_claims(claims: Claims) -> None:
    """Raises SettingsError unless some claims are kept."""
    if not claims.enabled:
        raise SettingsError(
            "No claims are kept. Set SHOP_USERS_COLLECTION, ERP_USERS_COLLECTION or USER_CLAIMS_COLLECTION, "
            "or run this in your codebase."
        )


def find_uid(auth: Auth, retry: Retry, text: str) -> str:
    """Returns the uid that a person means. A uid may look like an address, so it is tried as a uid first."""
    text = text.strip()
    if "@" in text.strip("@") and not (is_uid(text) and find_account(auth, retry, text)):
        with suppress(UserNotFoundError, ValueError):
            return retry(partial(auth.uid_of, text))
    if not is_uid(text):
        raise SettingsError("A user is named by their email address, or by a uid of 1 to 128 characters.")
    return text


def find_account(auth: Auth, retry: Retry, uid: str) -> Account | None:
    """Returns the user's account, or None if there is none."""
    with suppress(UserNotFoundError):
        return retry(partial(auth.account, uid))
    return None


def user_command(name: str, uid: str) -> str:
    """Returns the `claims` command of this name for a user, ready to paste even if the uid starts with -."""
    return command_line("firestore-relay", "claims", name, *["--"] * uid.startswith("-"), uid)
