"""The triggers as they are wired, against the Firestore and Auth emulators."""

import pytest
from urllib3.exceptions import ProtocolError

from firestore_relay.adapters.firestore import client
from firestore_relay.core.errors import ConflictError
from firestore_relay.doctor import claims as doctor
from tests.support.claims_auth import VARIABLE, Quota, refusal
from tests.support.claims_world import SHOP_AND_ERP, SIGNALS, permission, shop_claims
from tests.support.hosting import host

NESTED = "customers/{customerId}/customerUsers"


@pytest.fixture
def accounts(accounts):
    accounts.create({"ann": {"plan": "pro"}})
    return accounts


@pytest.mark.parametrize(
    ("collection", "path"),
    [
        ("customerUsers", "customerUsers/1"),
        (NESTED, "customers/a/customerUsers/1"),
        (f"apps/shop/{NESTED}", "apps/shop/customers/a/customerUsers/1"),
    ],
)
def test_a_namesake_collection_grants_nothing(accounts, change, configure, collection, path):
    triggers = configure(SHOP_USERS_COLLECTION=collection).claims_triggers()
    for parent in ("users/x", "customers2/x", "customers/x/notes/y", "apps/shop2/customers/y"):
        namesake = change(f"{parent}/customerUsers/y", permission("ann", "stolen", role="admin"))
        triggers.permission_changed(namesake.event)
    triggers.permission_changed(change(path, permission("ann", "a")).event)
    assert accounts.claims() == {"ann": {"plan": "pro"} | shop_claims("a")}


def test_another_data_model(accounts, change, configure):
    services = configure(
        SHOP_USERS_COLLECTION="orgs/{orgId}/members",
        SHOP_CUSTOMER_ID_FIELD="orgId",
        SHOP_USER_ID_FIELD="user.id",
        SHOP_APPROVED_WHEN="active=true",
        SHOP_ADMIN_WHEN="isOwner=true",
    )
    member = {"user": {"id": "ann"}, "active": True, "isOwner": True}
    services.claims_triggers().permission_changed(change("orgs/müller/members/1", member).event)
    assert accounts.claims() == {"ann": {"plan": "pro"} | shop_claims("müller", admin=["müller"])}


def test_auth_accepts_claims_that_were_cut_to_size(db, accounts, change, configure):
    triggers = configure(**SHOP_AND_ERP).claims_triggers()
    customers, batch = [f"kunde-{number:03}-müller" for number in range(100)], db.batch()
    for customer in customers:
        batch.set(db.document("customerUsers", customer), permission("ann", customer))
    batch.commit()
    triggers.permission_changed(change("customerUsers/1", permission("ann", "a")).event)
    assert accounts.claims()["ann"]["customerIds"][:2] == ["a", customers[0]]

    triggers.permission_changed(change("customerUsers/1", None).event)
    kept = accounts.claims()["ann"]["customerIds"]
    assert kept == customers[: len(kept)]
    assert 40 < len(kept) < 100


def test_the_settings_document_tunes_the_retry(db, proxy, queue, change, configure, logs):
    db.document("config/claims").set({"maxRetries": 3, "baseDelayMs": 1})
    triggers = configure(**SHOP_AND_ERP, CLAIMS_SETTINGS_DOCUMENT="config/claims").claims_triggers()
    proxy.inject(refusal("quota, bare"))
    triggers.erp_user_changed(change("erpUsers/ann", {}).event)
    assert [task["others"] for task in queue.tasks] == [["ann"]]
    retries = logs("Retry mit Exponential Backoff")
    assert [(line["attempt"], line["maxRetries"]) for line in retries] == [(1, 3), (2, 3)]
    assert all(line["delayMs"] <= 2 for line in retries)


def test_a_redelivery_signals_and_revokes_after_the_instance_is_killed(
    db, accounts, proxy, change, configure, serve, tmp_path
):
    triggers = configure(**SHOP_AND_ERP, **SIGNALS).claims_triggers()

    def state():
        refreshed = db.document("claimsSignals/ann").get().get("refreshTime")
        return refreshed, accounts.sdk.get_user("ann").tokens_valid_after_timestamp

    def kill_after_the_write(request):
        response = proxy(request)
        if "accounts:update" in request.path:
            function.kill()
        return response

    accounts.sdk.update_user("ann", valid_since=1)
    triggers.erp_user_changed(change("erpUsers/ann", {}).event)
    granted = state()
    assert granted[1] == 1000

    removal = change("erpUsers/ann", None)
    serve(kill_after_the_write, VARIABLE)
    with host("on_erp_user_document_deleted", {}, tmp_path) as function, pytest.raises(ProtocolError):
        function.post(*removal)
    assert (accounts.claims(), state()) == ({"ann": {"plan": "pro"}}, granted)

    triggers.erp_user_changed(removal.event)
    finished = state()
    assert finished[0] > granted[0]
    assert finished[1] > granted[1]

    proxy.rule = quota = Quota(10)
    triggers.erp_user_changed(removal.event)
    assert (quota.calls, state()) == ({"reads": 1}, finished)


def test_a_signal_document_is_not_written_from_an_outdated_read(db, configure):
    signals = configure(**SHOP_AND_ERP, **SIGNALS).signals()
    for customer in ("creates the document", "updates it"):
        record = signals.read("ann")
        signals.send(record, shop_claims(customer))
        with pytest.raises(ConflictError):
            signals.send(record, {})


def test_the_function_for_new_erp_users(accounts, change, tmp_path):
    accounts.create({"jörg": {}})
    with host("on_erp_user_document_created", SHOP_AND_ERP, tmp_path) as function:
        assert function.post(*change("erpUsers/jörg", {})) == 200
    assert accounts.claims()["jörg"] == {"appType": "erp"}


def test_a_signal_keeps_the_other_fields_of_its_document(db, accounts, change, configure):
    db.document("users/ann").set({"name": "Ann"})
    triggers = configure(**SHOP_AND_ERP | {"CLAIMS_SIGNAL_COLLECTION": "users"}).claims_triggers()
    triggers.permission_changed(change("customerUsers/1", permission("ann", "a")).event)
    fields = db.document("users/ann").get().to_dict()
    assert (fields["name"], fields["signal_format"]) == ("Ann", 2)
    assert fields["refreshTime"]


def test_doctor_tries_the_query_of_a_nested_layout_under_a_literal_parent(accounts, configure, monkeypatch):
    services = configure(SHOP_USERS_COLLECTION=f"apps/shop/{NESTED}")
    assert [each.status for each in doctor.index(services)] == ["not checked"]  # Only the index is.
    query = client.collection_query
    monkeypatch.setattr(
        client, "collection_query", lambda root, *rest: query(root, *rest) | {"parent": f"{root}/apps/shop"}
    )
    assert [each.status for each in doctor.index(services)] == ["problem"]


def test_the_export_starts_without_cel_although_the_claims_have_a_condition(sink, tmp_path):
    params = SHOP_AND_ERP | {"COLLECTION_PATH": "posts", "ERP_ACTIVE_IF": "data.active"}
    with host("export_to_bigquery", params | {"PYTHONPROFILEIMPORTTIME": "1"}, tmp_path) as function:
        imports = function.process.output()
    assert "firestore_relay.export" in imports and "cel_expr_python" not in imports
