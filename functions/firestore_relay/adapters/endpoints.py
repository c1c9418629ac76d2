"""Decides, for each service, between its emulator and the real thing."""

import os
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from firestore_relay.core.errors import ServiceError, SettingsError


class Service(NamedTuple):
    """Names one of the Google APIs that we call."""

    title: str
    variable: str | None  # Names the emulator, if there is one.
    url: str


FIRESTORE = Service("Firestore", "FIRESTORE_EMULATOR_HOST", "https://firestore.googleapis.com")
BIGQUERY = Service("BigQuery", "BIGQUERY_EMULATOR_HOST", "https://bigquery.googleapis.com")
AUTH = Service("Firebase Auth", "FIREBASE_AUTH_EMULATOR_HOST", "https://identitytoolkit.googleapis.com")
TASKS = Service("Cloud Tasks", "CLOUD_TASKS_EMULATOR_HOST", "https://cloudtasks.googleapis.com")
EVENTARC = Service("Eventarc", "CLOUD_EVENTARC_EMULATOR_HOST", "https://eventarcpublishing.googleapis.com")
FUNCTIONS = Service("Cloud Functions", None, "https://cloudfunctions.googleapis.com")
TROUBLESHOOTER = Service("Policy Troubleshooter", None, "https://policytroubleshooter.googleapis.com")


class Endpoint(NamedTuple):
    """Says where a service is reached, and with which credentials."""

    title: str
    url: str
    google: bool  # Google's own endpoints take the application's credentials.
    audience: str | None = None  # A service on Cloud Run takes an ID token for this audience.
    quota_project: str | None = None  # A person's calls count against this project.

    def credentials(self) -> Any:
        """Returns the application's default credentials, or anonymous ones for an emulator."""
        import google.auth
        from google.auth.credentials import AnonymousCredentials
        from google.auth.exceptions import DefaultCredentialsError
        from google.oauth2.credentials import Credentials as Login

        if not self.google:
            return AnonymousCredentials()
        try:
            found = google.auth.default(scopes=["https://www.googleapis.com/auth/cloud-platform"])[0]
        except DefaultCredentialsError:
            raise ServiceError(
                f"There are no credentials for {self.title}. Run `gcloud auth application-default login`."
            ) from None
        # Otherwise Google counts a person's calls against gcloud's own project, where most APIs are off.
        if isinstance(found, Login) and self.quota_project and not found.quota_project_id:
            return found.with_quota_project(self.quota_project)
        return found

    def identity(self) -> Any:
        """Returns credentials that give an ID token, or None, with which only a public service answers."""
        if not self.audience:
            return None
        from firestore_relay.adapters.identity import id_token_credentials

        return id_token_credentials(self.audience)


def is_on_cloud_run() -> bool:
    """Tells a deployed function or service from a person's machine and from CI."""
    return "K_SERVICE" in os.environ


def is_emulated(service: Service) -> bool:
    """Says whether the environment names the service's emulator."""
    return bool(service.variable and os.environ.get(service.variable))


def locate(service: Service, project: str, *, allow_real: bool) -> Endpoint:
    """Returns the service's emulator, or else the real one, which beside emulators needs `allow_real`."""
    if host := os.environ.get(service.variable or ""):
        return Endpoint(
            service.title, (host if "://" in host else f"http://{host}").rstrip("/"), google=False
        )
    _refuse_mixing(
        service.title, allow_real, f"Set {service.variable}" if service.variable else "Stop emulating"
    )
    if project.startswith("demo-") and not allow_real:
        raise SettingsError(
            f"{project} exists only on emulators, and {service.title} is not emulated. Name your project "
            "with --project, or run this inside `firestore-relay emulate -- COMMAND`."
        )
    # These two charge the project of the data. A quota project would only demand one more role of a person.
    quota_project = None if service in (FIRESTORE, BIGQUERY) else project
    return Endpoint(service.title, service.url, google=True, quota_project=quota_project)


def locate_transform(url: str, *, allow_real: bool) -> Endpoint:
    """Returns the endpoint of the user's transform function."""
    if urlsplit(url).hostname not in ("localhost", "127.0.0.1", "::1"):
        _refuse_mixing("TRANSFORM_FUNCTION", allow_real, "Point it at localhost")
    return Endpoint("The transform function", url, google=False, audience=_audience(url))


def _audience(url: str) -> str | None:
    """Returns the ID token's audience. Only Google's hosts get a token, since any other could replay it."""
    scheme, host, path = (parts := urlsplit(url)).scheme, parts.hostname or "", parts.path
    if scheme == "https" and host.endswith(".cloudfunctions.net"):
        return f"https://{host}/{path.lstrip('/').partition('/')[0]}"
    return f"https://{host}" if scheme == "https" and host.endswith(".run.app") else None


def _refuse_mixing(title: str, allow_real: bool, fix: str) -> None:
    if is_emulated(FIRESTORE) and not allow_real:
        raise SettingsError(
            f"Firestore is emulated, so the real {title} is off limits. "
            f"{fix}, or turn ALLOW_REAL_SERVICES on."
        )
