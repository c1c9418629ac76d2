import pytest

from firestore_relay.emulator.proxy import FaultProxy
from firestore_relay.project.setup.database import rules as relay_rules
from tests.support import events
from tests.support.claims_auth import VARIABLE, Accounts
from tests.support.rules import Rules

APP_RULES = """
rules_version = '2';
service cloud.firestore {
  match /databases/{database}/documents {
    %s
    match /member/{id} { allow get: if relayIsMember(id); }
    match /admin/{id} { allow get: if relayIsAdmin(id); }
    match /billing/{id} { allow get: if relayHasRole(id, 'billing'); }
    match /staff/{id} { allow get: if relayIsStaff(); }
    match /outsider/{id} { allow get: if !relayIsMember(id); }
    match /orders/{id} { allow read: if relayIsStaff() || relayIsMember(resource.data.customerId); }
  }
}
"""


@pytest.fixture
def change(db, project):
    """Writes or deletes a document, and gives the delivery of its event."""

    def write(path, data):
        document = db.document(path)
        before = document.get().to_dict()
        document.delete() if data is None else document.set(data)
        return events.write(path, before, data, project=project)

    return write


@pytest.fixture
def accounts(db, project):
    return Accounts(project)


@pytest.fixture
def proxy(accounts, firebase_hosts, serve):
    """Starts the fault proxy through which the product, but not `accounts`, reaches Auth."""
    return serve(FaultProxy(f"http://{firebase_hosts[VARIABLE]}"), VARIABLE)


@pytest.fixture
def app_rules(db, firebase_hosts, project):
    """Loads rules with a collection for each helper that `setup` writes for these services."""
    return lambda services: Rules(firebase_hosts, project, APP_RULES % relay_rules(services.settings))
