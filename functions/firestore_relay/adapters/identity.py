"""Gets the ID tokens with which a private transform on Cloud Run can be called."""

from contextlib import suppress
from typing import Any

import google.auth
from google.auth.exceptions import DefaultCredentialsError
from google.oauth2 import credentials, id_token


def id_token_credentials(audience: str) -> Any:
    """Returns a service account's ID token credentials, or else the signed-in person's, or else None."""
    with suppress(DefaultCredentialsError):
        return id_token.fetch_id_token_credentials(audience)
    with suppress(DefaultCredentialsError):
        found = google.auth.default()[0]
        if isinstance(found, credentials.Credentials):
            return _LoginCredentials(found)
    return None


class _LoginCredentials:
    """Sends the ID token of a person's login, which Cloud Run takes for any audience."""

    def __init__(self, login: Any) -> None:
        self._login = login
        self.token = None

    def before_request(self, transport: Any, method: str, url: str, headers: dict[str, str]) -> None:
        if not (self.token and self._login.valid):
            self._login.refresh(transport)
            self.token = self._login.id_token
        headers["authorization"] = f"Bearer {self.token}"
