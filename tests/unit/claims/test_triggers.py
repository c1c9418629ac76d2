from datetime import UTC, datetime

import pytest

from firestore_relay.adapters.auth import AuthNotSetUpError
from tests.support import events
from tests.support.claims_world import SIGNALS, World, permission, shop_claims

PATH = "customerUsers/1"
SKIPPED = "Skipped a malformed permission"


@pytest.fixture
def world():
    world = World()
    world.auth.users = {"ann": {}, "bob": {}}
    return world


def without_payload(path):
    return events.delivery(path, b"", time=datetime.now(UTC).isoformat()).event


def test_a_reassignment_updates_both_users(world):
    world.apply(PATH, permission("ann", "a"))
    world.apply(PATH, permission("bob", "a"))
    assert world.auth.users == {"ann": {}, "bob": shop_claims("a")}


def test_without_auth_the_event_is_logged_as_an_error_and_not_delivered_again(world, logs):
    world.fail_at("lookup", AuthNotSetUpError("Choose Get started"))
    world.apply(PATH, permission("ann", "a"))
    assert logs() == [{"severity": "ERROR", "message": "Auth is not set up", "fix": "Choose Get started"}]


def test_a_former_erp_user_keeps_their_shop_access(world):
    world.apply(PATH, permission("ann", "a"))
    world.apply("erpUsers/ann", {})
    assert world.auth.users["ann"]["appType"] == "erp"
    world.apply("erpUsers/ann", None)
    assert world.auth.users["ann"] == shop_claims("a")


@pytest.mark.parametrize(
    "malformed",
    [
        {"customerId": "secret", "status": "approved"},
        *(permission(uid, "secret") for uid in (7, {"id": "ann"}, ["ann"], None, "", "x" * 129)),
        *(permission("ann", customer) for customer in (7.5, True, {"id": "secret"}, None, "")),
    ],
)
def test_a_malformed_permission_is_skipped_with_a_warning_and_blocks_nothing(world, logs, malformed):
    world.apply(PATH, malformed)
    assert world.effects() == []
    world.apply("customerUsers/2", permission("ann", "b"))
    assert world.auth.users["ann"] == shop_claims("b")
    world.apply(PATH, None)

    (warning,) = logs(SKIPPED)
    assert warning["severity"] == "WARNING"
    assert warning["document_name"].endswith(PATH)
    assert "secret" not in str(logs())


def test_a_permission_that_loses_its_user_id_is_revoked(world):
    world.apply(PATH, permission("ann", "a"))
    world.apply(PATH, permission(7, "a"))
    assert world.auth.users["ann"] == {}


def test_a_uid_with_a_slash_reaches_no_other_document():
    world = World(**SIGNALS)
    world.auth.users["boss/notes/1"] = {}
    world.firestore.put("erpUsers/boss/notes/1", {})
    world.apply(PATH, permission("boss/notes/1", "a"))
    assert world.auth.users["boss/notes/1"] == shop_claims("a")
    (signal,) = [path for path in world.firestore.data if path.startswith("claimsSignals/")]
    assert signal.count("/") == 1


def test_an_erp_id_too_long_for_a_uid_is_skipped(world, logs):
    world.apply(f"erpUsers/{'x' * 129}", {})
    assert [line["message"] for line in logs()] == ["Skipped an ERP user whose id cannot be a uid"]


@pytest.mark.parametrize("name", ["1", "jörg|a b"])
def test_a_permission_event_without_a_payload_falls_back_on_the_document(world, logs, name):
    world.firestore.put(f"customerUsers/{name}", permission("ann", "a"))
    world.triggers.permission_changed(without_payload(f"customerUsers/{name}"))
    assert world.auth.users["ann"] == shop_claims("a")
    assert logs("Event without a payload")
    assert world.request_audit.called


@pytest.mark.parametrize("uid", ["ann", "saml|jörg"])
def test_an_erp_deletion_without_a_payload_still_takes_effect(world, uid):
    world.auth.users[uid] = {"appType": "erp"}
    world.triggers.erp_user_changed(without_payload(f"erpUsers/{uid}"))
    assert not world.request_audit.called
    assert world.auth.users[uid] == {}
