"""Reads and changes Firebase Auth's accounts and their custom claims."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from firebase_admin import auth, exceptions
from google.auth.exceptions import GoogleAuthError

from firestore_relay.adapters import admin_sdk
from firestore_relay.adapters.endpoints import Endpoint
from firestore_relay.core.budget import BUDGET
from firestore_relay.core.errors import MissingError, ServiceError, ThrottledError

TIMEOUT = BUDGET.auth_request
_ACCOUNTS_AT_ONCE = 100  # Auth's limit.

# Quota errors come as HTTP 400, so only the message tells them from a bad argument.
_THROTTLED = re.compile("quota|(?<![a-z])rate|resource_exhausted", re.IGNORECASE)
_NEEDS_QUOTA_PROJECT = re.compile("quota[ _]project|USER_PROJECT_DENIED", re.IGNORECASE)
_SHORTEST = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False)

CustomClaims = dict[str, Any]


class UserNotFoundError(MissingError):
    """Auth has no such account. Unlike a missing index, this is no reason to try the event again."""


class AuthNotSetUpError(MissingError):
    """The project has never used Auth, so it has no accounts, and waiting does not help."""


class Account(NamedTuple):
    """Holds what Auth knows of a user."""

    claims: CustomClaims
    email: str | None = None
    disabled: bool = False
    email_verified: bool = False


def encode_claims(claims: CustomClaims) -> bytes:
    """Returns the claims as the shortest JSON, which is what counts against Auth's limit."""
    # Another writer's claim may hold half an emoji, which UTF-8 cannot carry and a JSON escape can.
    return _SHORTEST.encode(claims).encode(errors="backslashreplace")


def _account(user: Any) -> Account:
    return Account(user.custom_claims or {}, user.email, user.disabled, user.email_verified)


class Auth:
    """Makes the Auth calls that the claims need, and turns the SDK's errors into ours."""

    def __init__(self, endpoint: Endpoint, project: str, timeout: float = TIMEOUT) -> None:
        self._client = admin_sdk.auth_client(endpoint, project, timeout)
        self._project = project

    def ping(self) -> None:
        """Raises ServiceError, with the fix, unless Auth answers a lookup."""
        self.accounts(["firestore-relay-ping"])

    def account(self, uid: str) -> Account:
        """Returns the user's account, or raises UserNotFoundError."""
        with self._classified():
            return _account(self._client.get_user(uid))

    def set_claims(self, uid: str, claims: CustomClaims) -> None:
        """Replaces all of a user's custom claims."""
        with self._classified():
            self._client.set_custom_user_claims(uid, encode_claims(claims).decode())

    def revoke_tokens(self, uid: str) -> None:
        """Makes the user sign in again."""
        with self._classified():
            self._client.revoke_refresh_tokens(uid)

    def set_disabled(self, uid: str, disabled: bool) -> None:
        """Disables or enables an account."""
        with self._classified():
            self._client.update_user(uid, disabled=disabled)

    def uid_of(self, email: str) -> str:
        """Returns the uid of the account with this address."""
        with self._classified():
            return str(self._client.get_user_by_email(email).uid)

    def accounts(self, uids: Iterable[str]) -> dict[str, Account]:
        """Returns the accounts that these users have, by uid."""
        return {user.uid: _account(user) for user in self._users([*map(auth.UidIdentifier, uids)])}

    def accounts_at(self, emails: Iterable[str]) -> dict[str, Account]:
        """Looks up the accounts that have one of these addresses, by uid."""
        return {user.uid: _account(user) for user in self._users([*map(auth.EmailIdentifier, emails)])}

    def page(self, token: str | None, size: int = 1000) -> tuple[dict[str, Account], str | None]:
        """Lists up to 1,000 accounts by uid, and gives the token of the next page."""
        with self._classified():
            page = self._client.list_users(token, size)
            return {user.uid: _account(user) for user in page.users}, page.next_page_token or None

    def _users(self, identifiers: Sequence[Any]) -> Iterator[Any]:
        with self._classified():
            for start in range(0, len(identifiers), _ACCOUNTS_AT_ONCE):
                yield from self._look_up(identifiers[start : start + _ACCOUNTS_AT_ONCE])

    def _look_up(self, identifiers: Sequence[Any]) -> list[Any]:
        """Looks accounts up, and skips an address that Auth rejects, so that it holds up no other user."""
        try:
            return list(self._client.get_users(identifiers).users)
        except exceptions.InvalidArgumentError as error:
            if "INVALID_EMAIL" not in str(error):
                raise
        half = len(identifiers) // 2
        return self._look_up(identifiers[:half]) + self._look_up(identifiers[half:]) if half else []

    @contextmanager
    def _classified(self) -> Iterator[None]:
        try:
            yield
        except auth.UserNotFoundError:
            # Checked first, because its message quotes the uid, which may be "quota".
            raise UserNotFoundError("Auth has no such user") from None
        except auth.ConfigurationNotFoundError:
            raise AuthNotSetUpError(
                f"Auth is not set up in {self._project} (CONFIGURATION_NOT_FOUND). Open Authentication in "
                "the Firebase console and choose Get started, or turn the claims off"
            ) from None
        except exceptions.FirebaseError as error:
            raise self._failure(error) from None
        except GoogleAuthError as error:
            raise ServiceError(f"No access token for Auth ({type(error).__name__})", str(error)) from None

    def _failure(self, error: exceptions.FirebaseError) -> ServiceError:
        if error.http_response is None:
            return ServiceError(f"Auth did not answer ({error.code})")
        if error.http_response.status_code == 403 and _NEEDS_QUOTA_PROJECT.search(error.http_response.text):
            return ServiceError(
                "Auth needs a quota project with these credentials. "
                f"Run `gcloud auth application-default set-quota-project {self._project}`"
            )
        message = str(error)[:500]
        passing = isinstance(error, exceptions.InternalError | exceptions.ResourceExhaustedError)
        if passing or _THROTTLED.search(message.replace(self._project, "")):
            return ThrottledError(message)
        if "INSUFFICIENT_PERMISSION" in message:
            message += " Grant roles/firebaseauth.admin"
        return ServiceError(message)
