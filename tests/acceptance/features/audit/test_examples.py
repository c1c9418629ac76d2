"""The console examples of the pages on claims, from real runs."""

from datetime import UTC, datetime

from firestore_relay.project.reference import starters
from tests.support.claims_auth import Accounts
from tests.support.claims_world import permission
from tests.support.doc_examples import assert_shown
from tests.support.documents import put_all
from tests.support.hosting import ROOT


def test_the_pages_show_what_the_commands_print(db, project, configure, cli):
    configure(**starters(["claims"]))
    accounts = Accounts(project)
    accounts.sdk.create_user(uid="ann", email="ann@example.com")
    accounts.create({"bob": {"appType": "erp"}})
    db.document("customerUsers/1").set(permission("ann", "acme", role="admin"))

    assert_shown("audit.md", "firestore-relay claims audit", cli("claims", "audit", "--repair").output)
    assert_shown("claims.md", "firestore-relay claims explain", cli("claims", "explain", "ann").output)
    said = cli("claims", "lock", "ann@example.com").output
    assert_shown("access.md", "firestore-relay claims lock", said)
    cli("claims", "unlock", "ann")

    params = (ROOT / "docs/access.md").read_text("utf-8").split("```")[1].splitlines()[1:]
    configure(**dict(line.split("=", 1) for line in params))
    documents = {
        "orgs/acme": {"active": True},
        "orgs/globex": {"active": False},
        "customerUsers/1": permission("ann", "acme") | {"until": datetime(2099, 1, 1, tzinfo=UTC)},
        "customerUsers/2": permission("ann", "globex"),
        "customerUsers/3": permission("ann", "acme") | {"until": datetime(2025, 1, 1, tzinfo=UTC)},
        "customerUsers/4": permission(None, "acme") | {"email": "Ann@Example.com"},
    }
    put_all(db, documents)
    said = cli("claims", "explain", "ann", status=1).output
    assert_shown("access.md", "firestore-relay claims explain", said)
