"""Opens the services for the `claims` commands."""

from firestore_relay.adapters import endpoints
from firestore_relay.claims.users import require_claims
from firestore_relay.cli import context, output
from firestore_relay.services import Services


def open_claims(project: str | None) -> Services:
    """Opens the services, after naming what the command reads and what it may write."""
    services = context.open_services(project)
    settings = services.settings
    require_claims(settings.claims)
    # Locating both first refuses an emulated Firestore with real Auth before anything is read.
    firestore, auth = services.endpoint(endpoints.FIRESTORE), services.endpoint(endpoints.AUTH)
    sources = " and ".join(str(each) for each in settings.claims.watched.values() if each)
    output.note(f"Source: {sources} in database {settings.database} at {firestore.url}")
    output.note(f"Target: the Auth users of {settings.project} at {auth.url}")
    if settings.claims.signals:
        output.note(f"Target: the signals in {settings.claims.signals}")
    return services
