"""One user at a time: explain, sync, and the callable."""

import json
import os
from base64 import urlsafe_b64decode, urlsafe_b64encode

import pytest
import urllib3

from tests.support.claims_auth import VARIABLE, Accounts
from tests.support.claims_world import (
    MEMBER_DOCUMENTS,
    MEMBERS_ON_ORGS,
    SHOP_AND_ERP,
    SIGNALS,
    permission,
    shop_claims,
)
from tests.support.documents import all_paths, put_all
from tests.support.hosting import host

LISTS = "relayState/candidates/relay_candidates"


@pytest.fixture
def accounts(db, project):
    accounts = Accounts(project)
    accounts.sdk.create_user(uid="ann", email="ann@example.com")
    return accounts


def test_explain_names_each_document_and_sync_corrects(db, accounts, configure, cli):
    configure(**MEMBER_DOCUMENTS | {"SHOP_APPROVED_IF": "data.active"})
    members = {"a": {"active": True, "role": "admin"}, "b": {"active": False}, "c": {}}
    put_all(db, {f"orgs/{org}/members/ann": data for org, data in members.items()})
    before = all_paths(db, "relayState")

    report = json.loads(cli("claims", "explain", "Ann@example.com", "--json", status=1).stdout)

    assert (report["held"], report["wanted"], report["bytes"]) == ({}, shop_claims("a", admin="a"), 63)
    assert [
        (each["path"][5], each["what"], (each["why_not"] or "")[:22]) for each in report["documents"]
    ] == [
        ("a", "a (admin)", ""),
        ("b", "", "SHOP_APPROVED_IF is fa"),
        ("c", "", "SHOP_APPROVED_IF fails"),
    ]
    assert (accounts.claims(), all_paths(db, "relayState")) == ({"ann": {}}, before)

    result = cli("claims", "sync", "ann@example.com", "nobody", status=1)

    assert "ann: corrected" in result.stdout and "no user nobody" in result.stderr
    assert "They match" in cli("claims", "explain", "ann").stdout


def test_explain_names_the_documents_that_nearly_count_and_a_disabled_account(db, accounts, configure, cli):
    configure(**SHOP_AND_ERP)
    accounts.sdk.update_user("ann", disabled=True)
    mistakes = {
        "address": ("Ann@example.com", "the address"),
        "reference": (db.document("users/ann"), "a reference or path to users/ann"),
        "space": ("ann ", "white space around the uid"),
        "case": ("Ann", "letter case"),
        "array": (["ann"], "not a usable string"),
    }
    put_all(db, {f"customerUsers/{name}": permission(value, "a") for name, (value, _) in mistakes.items()})
    put_all(db, {"customerUsers/other": permission("joann", "a"), "erpUsers/ann@example.com": {}})
    put_all(db, {"customerUsers/customer": permission("ann", "a ")})

    report = json.loads(cli("claims", "explain", "ann", "--json", status=1).stdout)
    text = cli("claims", "explain", "ann", status=1).stdout

    reasons = {each["path"].partition("/")[2]: each["why_not"] for each in report["documents"]}
    assert reasons.keys() == {*mistakes, "ann@example.com", "customer"}
    assert all(words in reasons[name] and words in text for name, (_, words) in mistakes.items())
    assert "grants 'a ', with white space in its id" in text
    assert report["disabled"] and "account is disabled" in text


def test_explain_names_a_member_who_is_switched_off(db, accounts, configure, cli):
    configure(**MEMBERS_ON_ORGS)
    put_all(db, {"orgs/a": {"members": {"ann": False, "bob": True}}})
    assert "orgs/a grants nothing: members.ann is false" in cli("claims", "explain", "ann").stdout
    db.document("orgs/a").set({"members": {"ann": {"active": False}, "bob": True}})
    assert "must read it, as in data.members[uid].active" in cli("claims", "explain", "ann").stdout


def test_explain_says_what_the_rules_will_say(db, accounts, configure, cli):
    configure(**SHOP_AND_ERP | SIGNALS, ERP_ACTIVE_IF="data.active")
    put_all(db, {"customerUsers/1": permission("ann", "a", role="admin"), "erpUsers/ann": {"active": False}})
    accounts.sdk.set_custom_user_claims("ann", shop_claims("a", admin="a"))

    said = cli("claims", "explain", "ann", status=1).stdout
    assert "Rules   nothing: the user has no signal" in said and "They match" not in said
    assert 'erpUsers/ann grants nothing: ERP_ACTIVE_IF is false for {"active": false}' in said

    assert "ann: corrected" in cli("claims", "sync", "ann").stdout
    assert "Rules   a (admin)" in cli("claims", "explain", "ann").stdout

    accounts.sdk.delete_user("ann")
    rules = json.loads(cli("claims", "explain", "ann", "--json", status=1).stdout)["rules"]
    assert rules == {"grants": True, "what": "a (admin)", "closed": None, "differs": True}
    cli("claims", "sync", "ann", status=1)
    assert "because the account was deleted" in cli("claims", "explain", "ann", status=1).stdout


def test_a_sync_that_takes_access_from_many_needs_yes(accounts, configure, cli):
    configure(**SHOP_AND_ERP)
    accounts.create(staff := {f"u{number}": {"appType": "erp"} for number in range(6)})
    assert "6 of 6 (100%)" in cli("claims", "sync", *staff, status=1).stderr
    assert accounts.claims() == staff | {"ann": {}}
    cli("claims", "sync", *staff, "--yes")
    assert not any(accounts.claims().values())


def test_the_audit_rebuilds_the_lists(db, accounts, configure, cli):
    configure(**MEMBER_DOCUMENTS)
    put_all(
        db, {"orgs/a/members/ann": {}, f"{LISTS}/ann": {"uid": "ann", "paths": ["orgs/gone/members/ann"]}}
    )

    cli("claims", "audit", "--repair")

    assert db.document(LISTS, "ann").get().get("paths") == ["orgs/a/members/ann"]
    assert accounts.claims() == {"ann": shop_claims("a")}


def test_the_audit_keeps_a_foreign_app_type_and_counts_replacing_one_as_a_removal(
    db, project, configure, cli
):
    configure(**SHOP_AND_ERP)
    accounts, users = Accounts(project), {f"u{number}": {"appType": "warehouse"} for number in range(101)}
    accounts.create(users)
    cli("claims", "audit", "--repair")
    put_all(db, {f"erpUsers/{uid}": {} for uid in users})

    assert "--yes" in cli("claims", "audit", "--repair", status=1).stderr
    assert accounts.claims() == users


def test_the_callable_recomputes_the_caller_and_nobody_else(db, accounts, project, tmp_path):
    put_all(db, {f"customerUsers/{uid}": permission(uid, "a") for uid in ("ann", "bob")})
    accounts.create({"bob": {}})
    accounts.sdk.update_user("ann", password="secret")
    token = urllib3.request(
        "POST",
        f"http://{os.environ[VARIABLE]}/identitytoolkit.googleapis.com/v1/accounts:signInWithPassword",
        json={"email": "ann@example.com", "password": "secret", "targetProjectId": project},
        headers={"Authorization": "Bearer owner"},
        timeout=60,
    ).json()["idToken"]

    with host("refresh_claims", SHOP_AND_ERP | {"CLAIMS_REFRESH_CALLABLE": "true"}, tmp_path) as function:

        def call(**headers):
            return urllib3.request(
                "POST", function.url, json={"data": {"uid": "bob"}}, headers=headers, timeout=60
            )

        assert call().status == call(Authorization="Bearer nonsense").status == 401
        header, payload, _ = token.split(".")
        fields = json.loads(urlsafe_b64decode(payload + "==")) | {"firebase": {"tenant": "other"}}
        of_a_tenant = urlsafe_b64encode(json.dumps(fields).encode()).decode().rstrip("=")
        assert call(Authorization=f"Bearer {header}.{of_a_tenant}.").status == 403
        replies = [call(Authorization=f"Bearer {token}") for _ in range(6)]

    assert [reply.json().get("result") for reply in replies[:2]] == [{"changed": True}, {"changed": False}]
    assert [reply.status for reply in replies[4:]] == [200, 429]
    assert accounts.claims() == {"ann": shop_claims("a"), "bob": {}}
