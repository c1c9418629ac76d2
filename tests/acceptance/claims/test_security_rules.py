"""Tries the params and security rules, as docs/claims.md and docs/enforcing.md print them."""

import re

import pytest

from firestore_relay.claims.policy import NEVER
from firestore_relay.doctor.rules import RulesFile, try_rules
from firestore_relay.project.reference import starters
from firestore_relay.project.setup.database import indexes
from firestore_relay.project.setup.database import rules as relay_rules
from tests.support.claims_auth import Accounts
from tests.support.claims_world import permission, shop_claims
from tests.support.documents import put_all
from tests.support.hosting import ROOT
from tests.support.rules import Rules

PAGES = "".join((ROOT / "docs" / page).read_text("utf-8") for page in ("claims.md", "enforcing.md"))
SECTIONS = dict(re.findall(r"^#+ (.*)\n((?:(?!#).*\n)*)", PAGES, re.M))

ACTIVE = {"status": "active"}
# Each layout's document makes ann an admin of acme.
EXAMPLES = {
    "A permission document with both ids": ("customerUsers/1", permission("ann", "acme", role="admin")),
    "The same under each organisation": (
        "orgs/acme/members/1",
        {"uid": "ann", "active": True, "isOwner": True},
    ),
    "A member document named after the user": ("orgs/acme/members/ann", {"role": "owner"} | ACTIVE),
    "Members on the organisation": ("orgs/acme", {"members": {"ann": "admin"}}),
    "Memberships under each user": ("users/ann/memberships/acme", {"role": "admin"} | ACTIVE),
    "Organisations on the user": ("users/ann", {"orgIds": ["acme"], "role": "admin"} | ACTIVE),
}
USERS = {
    "anonymous": None,
    "ann": {},
    "buyer": shop_claims("acme"),
    "admin": shop_claims("acme", admin=["acme"]),
    "rival": shop_claims("other", admin=["other"]),
    "staff": {"appType": "erp"},
}
ACCESS = {
    "buyer": {"members": {"acme": NEVER}},
    "admin": {"members": {"acme": NEVER}, "admins": {"acme": NEVER}},
    "rival": {"members": {"other": NEVER}, "admins": {"other": NEVER}},
    "staff": {"staff": NEVER},
}
READERS = {
    "customers/acme": {"buyer", "admin", "staff"},
    "customerUsers/1": {"buyer", "staff"},
    "erpUsers/buyer": set(),
    "claimsSignals/buyer": {"buyer"},
    "config/claims": set(),
    "firestoreRelayBackups/1": set(),
    "firestoreRelayBackups/1/relay_parts/0": set(),
    "relayState/candidates/relay_candidates/buyer": set(),
}


def block(section, language):
    return re.search(rf"```{language}\n(.*?)```", SECTIONS[section], re.DOTALL)[1]


def params_of(section):
    return dict(line.split("=", 1) for line in block(section, "sh").splitlines())


def documented_rules(settings, section):
    text = block("Firestore rules", "firestore-rules").replace(
        "// The helpers stand here.", relay_rules(settings)
    )
    return text.replace("// Your layout's block goes here.", block(section, "firestore-rules"))


@pytest.fixture
def rules_with(db, firebase_hosts, project, configure):
    """Loads the docs' rules with a section's block, and gives the USERS signals that match their tokens."""

    def load(section, layout=None):
        settings = configure(
            **starters() | params_of(layout or section), CLAIMS_SETTINGS_DOCUMENT="config/claims"
        ).settings
        put_all(
            db,
            {
                f"claimsSignals/{uid}": {"signal_format": 2, "relayAccess": each}
                for uid, each in ACCESS.items()
            },
        )
        return Rules(firebase_hosts, project, documented_rules(settings, section))

    return load


@pytest.mark.parametrize("layout", EXAMPLES)
def test_the_documented_rules_do_not_stop_a_deploy(layout, db, configure):
    settings = configure(**starters() | params_of(layout)).settings
    assert try_rules(settings, RulesFile("docs", documented_rules(settings, layout))) == []


def test_every_layout_has_an_example():
    assert [title for title, text in SECTIONS.items() if "```sh\nSHOP_USERS" in text] == list(EXAMPLES)


@pytest.mark.parametrize("layout", EXAMPLES)
def test_a_layout_grants_and_revokes_and_its_rules_keep_clients_from_granting(
    layout, rules_with, configure, change, project
):
    rules, services, (path, data) = rules_with(layout), configure(**params_of(layout)), EXAMPLES[layout]
    accounts = Accounts(project)
    accounts.create({"ann": {"plan": "pro"}})
    assert rules.who_may(USERS, "PATCH", path, data) == set()

    services.claims_triggers().permission_changed(change(path, data).event)
    granted = accounts.claims()["ann"]

    assert granted == {"plan": "pro"} | shop_claims("acme", admin=["acme"])
    assert rules.who_may({"ann": granted, "rival": USERS["rival"]}, "GET", path) == {"ann"}
    for field in data:
        assert rules.who_may(USERS | {"ann": granted}, "PATCH", path, {field: "mine"}) == set()
    assert rules.who_may(USERS, "DELETE", path) == set()
    overrides = indexes(services.settings)["fieldOverrides"]
    assert any(each["indexes"] for each in overrides) != ("no index" in SECTIONS[layout])

    services.claims_triggers().permission_changed(change(path, None).event)
    assert accounts.claims() == {"ann": {"plan": "pro"}}


@pytest.mark.parametrize(
    ("layout", "editor"), [("Members on the organisation", "admin"), ("Organisations on the user", "ann")]
)
def test_the_other_fields_of_a_shared_document_stay_editable(db, rules_with, layout, editor):
    path, data = EXAMPLES[layout]
    db.document(path).set(data)
    assert rules_with(layout).who_may(USERS, "PATCH", path, {"name": "New"}) == {editor}


def test_users_query_their_own_nested_permissions_and_nobody_elses(rules_with):
    rules = rules_with("The same under each organisation")
    assert rules.allow_query("ann", "members", "uid", "ann", group=True)
    assert not rules.allow_query("bob", "members", "uid", "ann", group=True)


def test_the_claims_decide_who_reads_and_no_client_writes_what_the_functions_trust(db, rules_with):
    rules = rules_with("A permission document with both ids")
    for path, readers in READERS.items():
        assert rules.who_may(USERS, "PATCH", path, {"userId": "buyer"}) == set(), f"create {path}"
        db.document(path).set(permission("buyer", "acme"), merge=True)
        assert rules.who_may(USERS, "GET", path) == readers, f"read {path}"
        assert rules.who_may(USERS, "PATCH", path, {"status": "x"}) == set(), f"update {path}"
        assert rules.who_may(USERS, "DELETE", path) == set(), f"delete {path}"
    assert rules.who_may(USERS, "PATCH", "customers/acme", {"name": "New"}) == {"admin", "staff"}


def test_rules_that_read_the_token_need_no_signal(db, rules_with):
    rules = rules_with("Rules that read the token", "A permission document with both ids")
    db.recursive_delete(db.collection("claimsSignals"))
    db.document("customers/acme").set({})
    assert rules.who_may(USERS, "GET", "customers/acme") == {"buyer", "admin", "staff"}
    assert rules.who_may(USERS, "PATCH", "customers/acme", {"name": "New"}) == {"admin"}


def test_a_user_with_300_customers_reaches_all_300(db, rules_with, configure, project, cli):
    configure(CLAIMS_OVERFLOW_CLAIM="moreCustomers")
    rules, accounts = (
        rules_with("The 1000-byte limit", "A member document named after the user"),
        Accounts(project),
    )
    orgs = [f"orgs/organisation-{number:03}" for number in range(300)]
    put_all(
        db,
        {path: {"role": "member"} | ACTIVE for org in orgs for path in (org, f"{org}/members/ann")}
        | {"orgs/other": {}},
    )
    accounts.create({"ann": {}})

    cli("claims", "sync", "ann")
    claims = accounts.claims()["ann"]

    assert claims["moreCustomers"] is True and len(claims["customerIds"]) < 60
    assert [org for org in [*orgs, "orgs/other"] if not rules.allow("ann", claims, "GET", org)] == [
        "orgs/other"
    ]
