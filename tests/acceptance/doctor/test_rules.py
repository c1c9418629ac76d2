"""Tests that `doctor` tries the rules that firebase.json names, on the Firestore emulator."""

import json
from itertools import takewhile
from unittest import mock

import pytest

from firestore_relay.adapters.firestore.channel import Channel
from firestore_relay.claims.rules import rules_fragment
from firestore_relay.doctor.checks import diagnose
from firestore_relay.emulator.emulation.rules import RulesFile
from firestore_relay.emulator.exposure.database import TrialDatabase
from firestore_relay.settings.codebase import find_codebase

FLAT = {"SHOP_USERS_COLLECTION": "customerUsers"}
ERP = {"ERP_USERS_COLLECTION": "erpUsers"}
STATE = {"STATE_COLLECTION": "relayState"}
SIGNALS = {"CLAIMS_SIGNAL_COLLECTION": "signals"}
EXPORT = {"COLLECTION_PATH": "posts"}
MIRRORED = {"USER_CLAIMS_COLLECTION": "users", "USER_CLAIMS_FIELDS": "role,plan"}
NESTED = {
    "SHOP_USERS_COLLECTION": "orgs/{orgId}/members",
    "SHOP_USER_ID_FIELD": "user.id",
    "SHOP_CUSTOMER_ID_FIELD": "{orgId}",
    "SHOP_APPROVED_WHEN": "active=true",
}
UNDER_USER = {
    "SHOP_USERS_COLLECTION": "users/{uid}/memberships/{orgId}",
    "SHOP_USER_ID_FIELD": "{uid}",
    "SHOP_CUSTOMER_ID_FIELD": "{orgId}",
    "SHOP_APPROVED_IF": "data.level > 2 && 'shop' in data.apps && !has(data.left)",
}
ON_ORGANISATION = STATE | {
    "SHOP_USERS_COLLECTION": "orgs/{orgId}",
    "SHOP_USER_ID_FIELD": "members",
    "SHOP_CUSTOMER_ID_FIELD": "{orgId}",
    "SHOP_APPROVED_IF": "true",
    "SHOP_ADMIN_IF": "data.members[uid] == 'admin'",
}
ON_USER = {
    "SHOP_USERS_COLLECTION": "users/{uid}",
    "SHOP_USER_ID_FIELD": "{uid}",
    "SHOP_CUSTOMER_ID_FIELD": "orgIds",
    "SHOP_APPROVED_IF": "true",
}
CUSTOMERS = (
    STATE
    | FLAT
    | {
        "SHOP_CUSTOMERS_COLLECTION": "orgs",
        "SHOP_APPROVED_IF": "data.status == 'approved' && customer.plan != 'unpaid'",
    }
)

ANYONE = "match /{document=**} { allow write: if request.auth != null; }"
OWN_TREE = "match /users/{uid}/{rest=**} { allow read, write: if request.auth.uid == uid; }"
NEW, OLD, UID = "request.resource.data", "resource.data", "request.auth.uid"
DOCUMENTS, SAME_CUSTOMER = "/databases/$(database)/documents", f"{NEW}.customerId == {OLD}.customerId"


def changes_only(*fields):
    return f"{NEW}.diff({OLD}).affectedKeys().hasOnly({list(fields)})"


def rule(path, methods, condition):
    return f"match {path} {{ allow {methods}: if {condition}; }}"


def sign_up(field, condition):
    return rule("/users/{id}", "create", f"id == {UID} && {NEW}.keys().hasOnly(['{field}']) && {condition}")


def rules_file(body):
    return (
        "rules_version = '2';\nservice cloud.firestore {\n"
        f"  match /databases/{{database}}/documents {{\n    {body}\n  }}\n}}\n"
    )


@pytest.fixture
def check(db, configure, tmp_path):
    """Gives the findings of the check `rules`."""

    def run(params, body, entry={"rules": "firestore.rules"}):  # noqa: B006
        services = configure(**params)
        (tmp_path / "firestore.rules").write_text(rules_file(rules_fragment(services.settings.claims) + body))
        config = {"functions": {"codebase": "firestore-relay"}, "firestore": entry}
        (tmp_path / "firebase.json").write_text(json.dumps(config))
        findings = diagnose(services, [], find_codebase(tmp_path))
        up_to_rules = takewhile(lambda pair: pair[0] in ("settings", "version", "rules"), findings)
        return [finding for name, finding in up_to_rules if name == "rules"]

    return run


FOUNDING = rule("/orgs/{id}", "create", f"{NEW}.members[{UID}] == 'founder'")
OPEN = {
    "anyone writes anything": (ERP, ANYONE, "create erpUsers/OWN_UID"),
    "only for somebody else": (ERP, rule("/erpUsers/{id}", "create", f"id != {UID}"), "erpUsers/OTHER_ID"),
    "a confirmed address": (
        ERP,
        rule("/erpUsers/{id}", "create", "request.auth.token.email_verified"),
        "create erpUsers/OWN_UID",
    ),
    "lifting a suspension": (
        ERP | {"ERP_ACTIVE_IF": "data.state != 'suspended'"},
        rule("/erpUsers/{id}", "update", f"id == {UID} && {changes_only('state')}"),
        "update erpUsers/OWN_UID",
    ),
    "the uid in a field": (
        FLAT,
        rule("/customerUsers/{id}", "create", f"{NEW}.userId == {UID}"),
        "create customerUsers/",
    ),
    "further fields are demanded": (
        FLAT,
        rule(
            "/customerUsers/{id}",
            "create",
            f"{NEW}.by == {UID} && {NEW}.at == request.time && {NEW}.seats is int && "
            f"{NEW}.note.size() > 0 && {NEW}.keys().hasAll(['name'])",
        ),
        "create customerUsers/",
    ),
    "an id of two parts": (
        FLAT,
        rule("/customerUsers/{id}", "create", f"id == {UID} + '_' + {NEW}.customerId"),
        "customerUsers/OWN_UID_OTHER_ID",
    ),
    "approving one's own request": (
        FLAT,
        rule("/customerUsers/{id}", "update", f"{OLD}.userId == {UID} && {changes_only('status')}"),
        "update customerUsers/",
    ),
    "making oneself an admin": (
        FLAT,
        rule("/customerUsers/{id}", "update", f"{OLD}.userId == {UID} && {changes_only('role')}"),
        "update customerUsers/",
    ),
    "moving to another customer": (
        FLAT,
        rule("/customerUsers/{id}", "update", f"{OLD}.userId == {UID} && {changes_only('customerId')}"),
        "update customerUsers/",
    ),
    "nested": (
        NESTED,
        rule("/{path=**}/members/{id}", "create", f"{NEW}.user.id == {UID}"),
        "create orgs/OTHER_ID/members/",
    ),
    "the uid in the path": (UNDER_USER, OWN_TREE, "create users/OWN_UID/memberships/"),
    "joining an array": (
        ON_ORGANISATION,
        rule("/orgs/{id}", "update", f"{NEW}.members is list && {UID} in {NEW}.members"),
        "update orgs/",
    ),
    "founding with a role": (ON_ORGANISATION, FOUNDING, "create orgs/"),
    "a paid plan by default": (MIRRORED, sign_up("plan", f"{NEW}.plan == 'pro'"), "create users/OWN_UID"),
    "a flag by default": (MIRRORED, sign_up("plan", f"{NEW}.plan == true"), "create users/OWN_UID"),
    "a choice of plans": (
        MIRRORED,
        sign_up("plan", f"{NEW}.plan in ['free', 'pro']"),
        "create users/OWN_UID",
    ),
    "a choice of flags": (MIRRORED, sign_up("plan", f"{NEW}.plan is bool"), "create users/OWN_UID"),
    "a choice of lists": (
        MIRRORED,
        sign_up("role", f"{NEW}.role.hasOnly(['a', 'b'])"),
        "create users/OWN_UID",
    ),
    "admin by default": (MIRRORED, sign_up("role", f"{NEW}.role == 'Admin'"), "create users/OWN_UID"),
    "an upgrade to a fixed plan": (
        MIRRORED,
        rule("/users/{id}", "update", f"id == {UID} && {NEW}.plan == 'pro' && {changes_only('plan')}"),
        "update users/OWN_UID",
    ),
    "a default beside a free field": (
        MIRRORED,
        rule("/users/{id}", "create", f"id == {UID} && {NEW}.plan == 'free'"),
        "create users/OWN_UID",
    ),
    "a signal whose rule lists the forbidden fields": (
        ERP | SIGNALS,
        rule(
            "/signals/{id}", "update", f"!{NEW}.diff({OLD}).affectedKeys().hasAny(['relayAccess', 'written'])"
        ),
        "write signals/OWN_UID",
    ),
    "reinstating a customer": (CUSTOMERS, rule("/orgs/{id}", "update", changes_only("plan")), "update orgs/"),
    "joining an active customer": (
        CUSTOMERS,
        rule("/customerUsers/{id}", "create", "true"),
        "customerUsers/",
    ),
    "inviting oneself": (
        FLAT | STATE | {"SHOP_EMAIL_FIELD": "email"},
        rule(
            "/customerUsers/{id}",
            "create",
            f"!('userId' in {NEW}) && {NEW}.email == request.auth.token.email",
        ),
        "create customerUsers/",
    ),
    "an invitation named after one's address": (
        NESTED
        | STATE
        | {"SHOP_USERS_COLLECTION": "orgs/{orgId}/members/{email}", "SHOP_EMAIL_FIELD": "{email}"},
        rule("/orgs/{org}/members/{id}", "create", f"id == request.auth.token.email && !('user' in {NEW})"),
        "create orgs/OTHER_ID/members/user@example.com",
    ),
    "prolonging a trial": (
        ERP | {"CLAIMS_EXPIRY_FIELD": "until"},
        rule("/erpUsers/{id}", "update", f"id == {UID} && {changes_only('until')}"),
        "update erpUsers/OWN_UID",
    ),
    "organisations on the user": (ON_USER, OWN_TREE, "create users/OWN_UID"),
    "switching one's own entry on": (
        ON_USER | {"SHOP_APPROVED_IF": "data.orgIds[customerId].state == 'in'"},
        rule("/users/{id}", "update", f"id == {UID} && {changes_only('orgIds')}"),
        "update users/OWN_UID",
    ),
    "one mirrored field": (
        MIRRORED,
        rule("/users/{id}", "update", f"id == {UID} && {changes_only('name', 'plan')}"),
        "update users/OWN_UID",
    ),
    "getting a backup": (
        EXPORT,
        rule("/{c}/{id}", "get", "request.auth != null"),
        "read firestoreRelayBackups/",
    ),
    "listing backups": (EXPORT, rule("/{c}/{id}", "list", "true"), "read firestoreRelayBackups/"),
    "deleting a backup": (EXPORT, rule("/{c}/{id}", "delete", "true"), "write firestoreRelayBackups/"),
    "forging a backup": (
        EXPORT,
        rule("/{c}/{id}", "create", f"{NEW}.owner == {UID}"),
        "write firestoreRelayBackups/",
    ),
    "backups in the user's tree": (
        EXPORT | {"BACKUP_COLLECTION": "users"},
        OWN_TREE,
        "read and write users/OWN_UID",
    ),
    "subcollections of the state": (STATE | ERP, rule("/{a}/{b}/{c}/{d}", "read", "true"), "/relay_jobs/"),
    "beside a rule that allows nothing": (
        ERP,
        f"match /erpUsers/{{id}} {{\nallow write: if false; allow create: if {NEW}.by == {UID};\n}}",
        "create erpUsers/OWN_UID",
    ),
    "one's own signal": (
        ERP | SIGNALS,
        rule("/signals/{id}", "read, write", f"id == {UID}"),
        "write signals/OWN_UID",
    ),
    "a member edits their customer's permissions": (
        FLAT | SIGNALS,
        rule("/customerUsers/{id}", "update", f"relayIsMember({OLD}.customerId)"),
        "A member of OWN_CUSTOMER can update customerUsers/OWN_UID so that it grants them",
    ),
    "an admin moves a permission to another customer": (
        FLAT | SIGNALS,
        rule("/customerUsers/{id}", "update", f"relayIsAdmin({OLD}.customerId)"),
        "An admin of OWN_CUSTOMER can update customerUsers/OWN_UID so that it grants them access to OTHER_ID",
    ),
    "any app type makes staff": (
        FLAT | ERP,
        rule("/erpUsers/{id}", "write", "request.auth.token.appType != null"),
        "A member of OWN_CUSTOMER can create erpUsers/OWN_UID so that it grants them staff access",
    ),
    "a renamed claim makes staff": (
        FLAT | ERP | {"CLAIM_NAMES": "adminCustomerIds=owns"},
        rule("/erpUsers/{id}", "create", "request.auth.token.owns.size() > 0"),
        "An admin of OWN_CUSTOMER can create erpUsers/",
    ),
    "a member appoints an admin": (
        FLAT | SIGNALS,
        rule("/customerUsers/{id}", "create", f"relayIsMember({NEW}.customerId) && {NEW}.userId != {UID}"),
        "another user an admin's rights in OWN_CUSTOMER",
    ),
    "a member picks a role": (
        FLAT | SIGNALS | {"SHOP_ROLE_FIELD": "job"},
        rule("/customerUsers/{id}", "update", f"relayIsMember({OLD}.customerId) && {changes_only('job')}"),
        "a role in OWN_CUSTOMER",
    ),
    "a manager reaches another customer": (
        FLAT | SIGNALS | {"SHOP_ROLE_FIELD": "job"},
        rule("/customerUsers/{id}", "update", f"relayHasRole({OLD}.customerId, 'manager')"),
        "access to OTHER_ID",
    ),
    "a member puts off their end": (
        FLAT | SIGNALS | {"CLAIMS_EXPIRY_FIELD": "until"},
        rule(
            "/customerUsers/{id}",
            "update",
            f"relayIsMember({OLD}.customerId) && {OLD}.userId == {UID} && {changes_only('until')}",
        ),
        "A member of OWN_CUSTOMER can update",
    ),
    "a rule that reads the member's document": (
        NESTED,
        rule("/orgs/{org}/members/{id}", "create", f"exists({DOCUMENTS}/orgs/$(org)/members/$({UID}))"),
        "A member of OWN_CUSTOMER can create orgs/OWN_CUSTOMER/members/",
    ),
    "a suspended admin reinstates their customer": (
        CUSTOMERS,
        rule(
            "/orgs/{id}", "update", f"get({DOCUMENTS}/customerUsers/$(id + '_' + {UID})).data.role == 'admin'"
        ),
        "An admin of a suspended customer can update orgs/OWN_CUSTOMER",
    ),
    "members read everything": (
        FLAT | EXPORT,
        rule("/{document=**}", "read", "request.auth.token.appType == 'shop'"),
        "A member of OWN_CUSTOMER can read firestoreRelayBackups/",
    ),
    "an admin writes their signal": (
        FLAT | SIGNALS,
        rule("/signals/{id}", "update", f"id == {UID} && {OLD}.relayAccess.admins.size() > 0"),
        "An admin of OWN_CUSTOMER can write signals/OWN_UID",
    ),
}
SAFE = {
    "closed": (FLAT | ERP | STATE | EXPORT, OWN_TREE),
    "renaming a customer": (CUSTOMERS, rule("/orgs/{id}", "update", changes_only("name"))),
    "staff may write": (ERP, rule("/{document=**}", "read, write", "request.auth.token.appType == 'erp'")),
    "the other fields of a profile": (
        ON_USER | MIRRORED,
        rule("/users/{id}", "create", f"id == {UID} && {NEW}.keys().hasOnly(['name'])")
        + rule("/users/{id}", "update", f"id == {UID} && {changes_only('name')}"),
    ),
    "a mirrored field that starts as false": (MIRRORED, sign_up("role", f"{NEW}.role == false")),
    "a mirrored field that starts at its lowest": (MIRRORED, sign_up("plan", f"{NEW}.plan == 'free'")),
    "owners and admins may edit": (
        ON_ORGANISATION,
        rule("/orgs/{id}", "update", f"{OLD}.members[{UID}] == 'admin'")
        + rule("/orgs/{id}", "update", f"{OLD}.owner == {UID} && {NEW}.owner == {UID}"),
    ),
    "the app's fields beside the signal": (
        FLAT | {"CLAIMS_SIGNAL_COLLECTION": "users"},
        sign_up("name", "true") + rule("/users/{id}", "update", f"id == {UID} && {changes_only('name')}"),
    ),
    "admins manage their own customer, and others ask for approval": (
        FLAT | ERP | SIGNALS | {"CLAIMS_EXPIRY_FIELD": "until"},
        rule("/customerUsers/{id}", "create", f"relayIsAdmin({NEW}.customerId)")
        + rule("/customerUsers/{id}", "create", f"{NEW}.userId == {UID} && {NEW}.status == 'pending'")
        + rule("/customerUsers/{id}", "update", f"relayIsAdmin({OLD}.customerId) && {SAME_CUSTOMER}"),
    ),
    "admins manage their organisation": (
        NESTED | SIGNALS,
        rule("/orgs/{org}/members/{id}", "write", "relayIsAdmin(org)"),
    ),
    "admins edit their customer": (CUSTOMERS | SIGNALS, rule("/orgs/{id}", "update", "relayIsAdmin(id)")),
    "members invite plain members": (
        FLAT | SIGNALS,
        rule("/customerUsers/{id}", "create", f"relayIsMember({NEW}.customerId) && {NEW}.role == 'buyer'"),
    ),
    "reading one's own signal": (
        ERP | SIGNALS,
        rule("/signals/{id}", "read", f"id == {UID}"),
    ),
}


@pytest.mark.parametrize(("params", "body", "words"), OPEN.values(), ids=OPEN)
def test_rules_that_let_a_user_through_are_a_problem_that_names_the_path(params, body, words, check):
    (finding,) = check(params, body)

    assert finding.status == "problem"
    assert words in finding.text
    assert "firestore.rules" in finding.fix


@pytest.mark.parametrize(("params", "body"), SAFE.values(), ids=SAFE)
def test_safe_rules_pass(params, body, check):
    assert [finding.status for finding in check(params, body)] == ["ok"]


def test_a_request_that_no_rule_can_allow_is_sent_once(firebase_hosts):
    """The trial knows such a request by the emulator's wording, so this test fails if that changes."""
    body = "match /shut/{id} {\nallow write: if false;\n}\n" + rule("/own/{id}", "write", f"id == {UID}")
    rules = RulesFile("t", rules_file(body))
    database = TrialDatabase(firebase_hosts["FIRESTORE_EMULATOR_HOST"], "(default)", rules)

    for path, requests in {"unmatched/1": 1, "shut/1": 1, "own/1": 2}.items():
        with mock.patch.object(Channel, "send", autospec=True, side_effect=Channel.send) as send:
            assert not any(database.user_may_write(path, {("n",): n}) for n in (1, 2))
        assert send.call_count == requests, path


def test_a_refusal_that_cites_hundreds_of_rules_is_only_a_refusal(firebase_hosts):
    body = "\n".join(rule("/own/{id}", "write", f"{NEW}.field{n} == {n}") for n in range(300))
    rules = RulesFile("t", rules_file(body))
    database = TrialDatabase(firebase_hosts["FIRESTORE_EMULATOR_HOST"], "(default)", rules)

    assert [database.user_may_write("own/1", {("field0",): n}) for n in (1, 0)] == [False, True]


def test_only_the_rules_of_our_database_count(check):
    entries = [{"database": "shop", "rules": "firestore.rules"}]

    assert "names no rules for the database (default)" in check(ERP, ANYONE, entries)[0].text
    assert "erpUsers/OWN_UID" in check(ERP | {"DATABASE": "shop"}, ANYONE, entries)[0].text


def test_what_cannot_be_tried_does_not_pass(check):
    unguessable = ERP | {"ERP_ACTIVE_IF": "data.code.matches('^[0-9]{5}$')"}
    assert [finding.status for finding in check(unguessable, OWN_TREE)] == ["not checked"]
    assert [finding.status for finding in check(unguessable, ANYONE)] == ["problem"]

    (finding,) = check(ERP, "match {")
    assert finding.status == "problem" and "refuses firestore.rules" in finding.text


def test_the_command_starts_an_emulator_fails_and_leaves_the_project_alone(check, cli, db, monkeypatch):
    check(ERP, ANYONE)
    assert list(db.collections()) == []
    for name in ("FIRESTORE_EMULATOR_HOST", "FIREBASE_AUTH_EMULATOR_HOST"):
        monkeypatch.delenv(name)

    assert (
        "problem     rules: Any signed-in user can create erpUsers/OWN_UID" in cli("doctor", status=1).stdout
    )
