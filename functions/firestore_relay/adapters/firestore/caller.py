"""Names whoever is calling Firestore, for the records of what people have done."""

import getpass
import socket
from contextlib import suppress

import requests
from google.auth import jwt
from google.auth.exceptions import GoogleAuthError
from google.auth.transport.requests import Request

from firestore_relay.adapters.endpoints import Endpoint


def caller_name(endpoint: Endpoint) -> str | None:
    """Returns the email address of the credentials. Where they have none, it names the user and machine."""
    if endpoint.google:
        with suppress(GoogleAuthError), requests.Session() as session:
            credentials = endpoint.credentials()
            credentials.refresh(Request(session))  # Only then does a login, or a Google machine, know it.
            token = getattr(credentials, "id_token", None)
            claims = jwt.decode(token, verify=False) if token else {}
            if email := getattr(credentials, "service_account_email", None) or claims.get("email"):
                return str(email)
    with suppress(OSError, KeyError):  # A container's user may have no name.
        return f"{getpass.getuser()} on {socket.gethostname()}"
    return None
