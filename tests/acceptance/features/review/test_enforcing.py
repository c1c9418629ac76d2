"""Runs what docs/enforcing.md and docs/tokens.md tell users to paste: in rules, on servers and in clients."""

import json
import os
import time
import uuid
from datetime import UTC, datetime, timedelta

import pytest
from google.api_core.exceptions import Unknown

from firestore_relay import Relay, SettingsError
from firestore_relay.claims.policy import NEVER
from firestore_relay.claims.rules import rules_fragment, storage_helpers
from firestore_relay.core.errors import ServiceError
from firestore_relay.emulator.proxy import FaultProxy
from tests.support import events, node
from tests.support.claims_auth import VARIABLE, Accounts
from tests.support.claims_world import SHOP_AND_ERP, SIGNALS, permission
from tests.support.documents import put_all
from tests.support.hosting import host
from tests.support.rules import Rules

# Each key is the document that the rules open for that question. The names are those of the Node function.
QUESTIONS = {
    "member/acme": ("isMember", "acme"),
    "member/42": ("isMember", 42),
    "member/a.b": ("isMember", "a.b"),
    "member/constructor": ("isMember", "constructor"),
    "admin/acme": ("isAdmin", "acme"),
    "billing/acme": ("hasRole", "acme", "billing"),
    "staff/all": ("isStaff",),
}
DOORS = """
match /member/{id} { allow get: if relayIsMember(id == '42' ? 42 : id); }
match /admin/{id} { allow get: if relayIsAdmin(id); }
match /billing/{id} { allow get: if relayHasRole(id, 'billing'); }
match /staff/{id} { allow get: if relayIsStaff(); }
"""
FORGED = {"signal_format": 2, "relayAccess": {"staff": NEVER}}
SIGNALS_THAT_GRANT_NOTHING = {
    "newer": FORGED | {"signal_format": 3},
    "older": {"signal_format": 1, "signalled": "[]"},
    "ended": {"signal_format": 2, "relayAccess": {"staff": datetime(2020, 1, 1, tzinfo=UTC)}},
    "damaged": {"signal_format": 2, "relayAccess": {"staff": True, "members": {"acme": "9999"}, "roles": 1}},
    "empty": {"signal_format": 2},
    "ann/notes/1": FORGED,
}


def in_firestore(body):
    documents = f"match /databases/{{database}}/documents {{ {body} }}"
    return f"rules_version = '2'; service cloud.firestore {{ {documents} }}"


def as_firestore_rules(storage_rules):
    """Rewrites Storage rules for the Firestore emulator, since Storage's runtime is a separate download."""
    assert (
        "firestore.get(/databases/(default)/documents/" in storage_rules
        and "$(database)" not in storage_rules
    )
    return (
        storage_rules.replace("firestore.get(", "get(")
        .replace("firebase.storage", "cloud.firestore")
        .replace("/b/{bucket}/o", "/databases/{name}/documents")
    )


def again_if_refused(write, argument):
    """Repeats a write, since the emulator fails one while a client's new token restarts its listener."""
    try:
        write(argument)
    except (ServiceError, Unknown):
        write(argument)


def ask(process, line):
    print(line, file=process.stdin, flush=True)
    return json.loads(process.stdout.readline())


def test_firestore_storage_python_and_node_agree_at_every_step(
    db, firebase_hosts, project, configure, cli, queue, tmp_path
):
    services = configure(**SHOP_AND_ERP | SIGNALS, SHOP_ROLE_FIELD="job", CLAIMS_EXPIRY_FIELD="until")
    claims, relay, accounts = services.settings.claims, Relay(), Accounts(project)
    texts = [
        in_firestore(rules_fragment(claims) + DOORS),
        as_firestore_rules(in_firestore(storage_helpers(claims, "(default)") + DOORS)),
    ]
    modules = {"access.mjs": node.snippet("enforcing.md", "Servers", "js")}

    def opened(*uids):
        """Asks all four, which must agree, and returns the documents that any of the users may open."""
        expected = {}
        for uid in uids:
            access = relay.access(uid)
            methods = {"isMember": access.is_member, "isAdmin": access.is_admin, "hasRole": access.has_role}
            answers = [
                methods[name](*rest) if rest else access.is_staff for name, *rest in QUESTIONS.values()
            ]
            assert ask(server, json.dumps([uid, list(QUESTIONS.values())])) == answers, uid
            expected[uid] = [door for door, answer in zip(QUESTIONS, answers, strict=True) if answer]
        for text in texts:
            rules = Rules(firebase_hosts, project, text)
            assert {uid: rules.opens(uid, *QUESTIONS) for uid in uids} == expected
        return sorted({door for doors in expected.values() for door in doors})

    def write(documents):
        put_all(db, documents)
        relay.sync_user("ann")

    with node.start("server.mjs", tmp_path, modules) as server:
        accounts.create({"ann": {}})
        write(
            {
                "customerUsers/1": permission("ann", "acme", role="admin") | {"job": "billing"},
                "customerUsers/2": permission("ann", "42"),
                "customerUsers/3": permission("ann", "a.b"),
                "erpUsers/ann": {},
            }
        )
        assert opened("ann") == sorted(set(QUESTIONS) - {"member/constructor"})
        put_all(db, {f"claimsSignals/{uid}": fields for uid, fields in SIGNALS_THAT_GRANT_NOTHING.items()})
        assert opened(*SIGNALS_THAT_GRANT_NOTHING, "unknown", "__name__", "..") == []
        assert not relay.access(None).is_staff and not any(ask(server, json.dumps([None, [["isStaff"]]])))

        assert ask(server, json.dumps(["ann", [["isMember", ["acme"]]]])) == [False]
        assert not relay.access("ann").is_member(["acme"])

        cli("claims", "lock", "ann")
        assert opened("ann") == []
        cli("claims", "unlock", "ann")

        end = datetime.now(UTC) + timedelta(seconds=3)
        write(
            {"customerUsers/1": permission("ann", "acme", status="removed"), "erpUsers/ann": {"until": end}}
        )
        kept = relay.access("ann")
        assert kept.is_staff or datetime.now(UTC) > end
        time.sleep(max(0, (end - datetime.now(UTC)).total_seconds()) + 0.2)
        assert opened("ann") == ["member/42", "member/a.b"] and not kept.is_staff


def test_the_documented_storage_rules_and_python_function(db, firebase_hosts, project, configure):
    claims = configure(**SHOP_AND_ERP | SIGNALS).settings.claims
    access = {
        "buyer": {"members": {"acme": NEVER}},
        "admin": {"members": {"acme": NEVER}, "admins": {"acme": NEVER}},
    }
    access |= {"staff": {"staff": NEVER}, "rival": {"admins": {"other": NEVER}}}
    put_all(db, {f"claimsSignals/{uid}": FORGED | {"relayAccess": each} for uid, each in access.items()})
    text = node.snippet("enforcing.md", "Storage rules", "storage-rules")
    text = text.replace("// The helpers stand here.", storage_helpers(claims, "(default)"))
    rules = Rules(firebase_hosts, project, as_firestore_rules(text))
    users = {"anonymous": None} | {uid: {} for uid in access}
    server = {}
    exec(node.snippet("enforcing.md", "Servers", "python"), server)

    assert text.count("firestore.") == 1
    assert rules.who_may(users, "GET", "customers/acme/invoices/1.pdf") == {"buyer", "admin", "staff"}
    assert rules.who_may(users, "PATCH", "customers/acme/invoices/1.pdf") == {"admin"}
    tenant = {"firebase": {"tenant": "other"}}
    assert not rules.allow("staff", tenant, "GET", "customers/acme/invoices/1.pdf")
    rules = Rules(firebase_hosts, project, in_firestore(rules_fragment(claims)))
    assert [rules.allow("staff", token, "GET", "claimsSignals/staff") for token in ({}, tenant)] == [
        True,
        False,
    ]
    assert [uid for uid in access if server["may_refund"](uid, "acme")] == ["admin", "staff"]
    assert "function" not in storage_helpers(claims, "shop") and "shop" in storage_helpers(claims, "shop")
    with pytest.raises(TypeError, match="is_member"):
        bool(Relay().access("buyer"))
    with pytest.raises(SettingsError, match="CLAIMS_SIGNAL_COLLECTION"):
        Relay({"CLAIMS_SIGNAL_COLLECTION": ""}).access("buyer")


class TestTheClient:
    @pytest.fixture
    def project(self, monkeypatch):
        """The Auth emulator puts a client's requests into its default project."""
        monkeypatch.setenv("GCLOUD_PROJECT", events.PROJECT)
        return events.PROJECT

    def test_it_gets_its_claims_follows_changes_and_outlives_its_account(
        self, db, firebase_hosts, project, configure, serve, tmp_path
    ):
        run = uuid.uuid4().hex  # Other tests share this project.
        params = {"SHOP_USERS_COLLECTION": f"permissions{run}", "CLAIMS_REFRESH_CALLABLE": "true", **SIGNALS}
        services, accounts = configure(**params), Accounts(project)
        Rules(firebase_hosts, project, in_firestore(rules_fragment(services.settings.claims)))
        auth = serve(FaultProxy(f"http://{firebase_hosts[VARIABLE]}"))
        modules = {
            "listen.mjs": node.snippet("tokens.md", "Refreshing a client's token", "js"),
            "refresh.mjs": node.snippet("tokens.md", "An account that is created after its approval", "js"),
        }

        def wait_until(condition):
            deadline = time.monotonic() + 60
            while not condition(state := ask(client, "state")):
                assert time.monotonic() < deadline, state
                time.sleep(0.1)
            return state

        def approve(customer):
            db.document(f"permissions{run}/{customer}").set(permission(run, customer))

        approve("acme")
        accounts.sdk.create_user(uid=run, email=f"{run}@example.com", password="secret")
        with (
            host("refresh_claims", params, tmp_path) as function,
            node.start(
                "client.mjs",
                tmp_path,
                modules,
                auth.url,
                f"http://{os.environ['FIRESTORE_EMULATOR_HOST']}",
                function.url,
            ) as client,
        ):
            assert ask(client, f"sign-in {run}@example.com secret")["customers"] is None
            assert ask(client, "refresh")["customers"] == ["acme"]

            approve("bolt")
            again_if_refused(services.claims_sync().sync, run)
            wait_until(lambda state: state["customers"] == ["acme", "bolt"])

            accounts.sdk.delete_user(run)
            refreshes = []
            auth.rule = lambda request: refreshes.append(request) if "securetoken" in request.path else None
            again_if_refused(db.document(f"claimsSignals/{run}").update, {"refreshTime": NEVER})
            wait_until(lambda _: refreshes)
            time.sleep(1)
            assert ask(client, "state")["unhandled"] == []
