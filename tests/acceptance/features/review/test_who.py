"""Tests `claims who`, for today and from the changelog."""

import csv
import io
import random
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from time import sleep

import pytest

from firestore_relay.core.errors import RelayError
from firestore_relay.features.review.holders import holders_now
from firestore_relay.features.review.past_holders import holders_at
from firestore_relay.warehouse.labels import pruned_label
from firestore_relay.warehouse.layout import changelog_table
from tests.support.claims_auth import Accounts
from tests.support.claims_world import SHOP_AND_ERP, SIGNALS, permission
from tests.support.doc_examples import assert_shown
from tests.support.documents import put_all
from tests.support.judged_sql import JudgedSql
from tests.support.timeline import History

END = datetime(2031, 1, 1, tzinfo=UTC)
ROLES = ("buyer", "admin")
STATE = {"STATE_COLLECTION": "relayState"}
EVERYTHING = STATE | {"COLLECTION_PATH": "**", "TABLE_ID": "all", "AUDIT_COLUMNS": "true"}
ON_USERS = {
    "SHOP_USERS_COLLECTION": "users/{uid}",
    "SHOP_USER_ID_FIELD": "{uid}",
    "SHOP_CUSTOMER_ID_FIELD": "orgIds",
    "SHOP_APPROVED_IF": "true",
}


@pytest.fixture
def start(db, bq, configure):
    """Makes the changelogs of these params, and gives the History that fills them."""

    def with_changelogs(**params):
        services = configure(**params)
        bq.create_dataset("firestore_export")
        for export in services.settings.exports.values():
            services.bigquery(export).create_table(changelog_table(export))
        return History(services, bq)

    return with_changelogs


@pytest.fixture
def who(json_of):
    def run(*arguments):
        users = json_of("claims", "who", *arguments)["users"]
        return [f"{each['uid'] or each['email']} {each['rights']}" for each in users]

    return run


def test_today_it_lists_each_user_with_rights_end_and_document(
    db, project, configure, queue, cli, json_of, who
):
    configure(**SHOP_AND_ERP | SIGNALS | STATE, SHOP_EMAIL_FIELD="email", CLAIMS_EXPIRY_FIELD="until")
    accounts = Accounts(project)
    for uid in ("ann", "ben", "cem", "eva"):
        accounts.sdk.create_user(uid=uid, email=f"{uid}@example.com", email_verified=True)
    put_all(
        db,
        {
            "customerUsers/1": permission("ann", "acme", role="admin"),
            "customerUsers/2": {
                "email": "Ben@Example.com",
                "customerId": "acme",
                "status": "approved",
                "until": END,
            },
            "customerUsers/3": permission("cem", "acme"),
            "customerUsers/4": {"email": "dora@example.com", "customerId": "acme", "status": "approved"},
            "customerUsers/5": permission("eva", "acme", status="pending"),
            "customerUsers/6": permission("eva", "acme") | {"until": datetime(2020, 1, 1, tzinfo=UTC)},
            "customerUsers/7": permission("eva", "bolt"),
            "customerUsers/8": permission("=1+1", "bolt"),
            "erpUsers/eva": {},
        },
    )
    cli("claims", "lock", "cem")
    accounts.sdk.update_user("eva", disabled=True)

    assert_shown("audit.md", "firestore-relay claims who acme", cli("claims", "who", "acme").stdout)
    assert who("acme") == ["ann admin", "ben member", "cem member", "dora@example.com member"]
    assert json_of("claims", "who", "acme")["users"][1] == {
        "uid": "ben",
        "email": "ben@example.com",
        "status": "active",
        "rights": "member",
        "roles": [],
        "until": "2031-01-01T00:00:00Z",
        "document": "customerUsers/2",
    }
    assert list(csv.reader(io.StringIO(cli("claims", "who", "bolt", "--csv").stdout))) == [
        ["uid", "email", "status", "rights", "roles", "until", "document"],
        ["'=1+1", "", "no account", "member", "", "", "customerUsers/8"],
        ["eva", "eva@example.com", "disabled", "member", "", "", "customerUsers/7"],
    ]
    assert who("--staff") == ["eva staff"]
    assert cli("claims", "who", "a/b").stdout == "No document grants access to a/b.\n"
    for wrong in (
        [],
        [""],
        ["acme", "--staff"],
        ["acme", "--csv", "--json"],
        ["acme", "--at", "2999-01-01T00:00Z"],
    ):
        cli("claims", "who", *wrong, status=2)


def test_each_earlier_time_gets_the_answer_that_it_had_then(start, bq, bigquery_proxy, cli, who):
    statements = JudgedSql(bq, bigquery_proxy)
    history = start(
        **SHOP_AND_ERP | EVERYTHING,
        SHOP_CUSTOMERS_COLLECTION="customers",
        SHOP_APPROVED_IF="data.status == 'approved' && customer.active",
        SHOP_EMAIL_FIELD="email",
        CLAIMS_EXPIRY_FIELD="until",
    )
    invitation = {"email": "dora@example.com", "customerId": "acme", "status": "approved"}
    first = {
        "customers/acme": {"active": True},
        "customerUsers/1": permission("ann", "acme", role="admin"),
        "customerUsers/2": permission("ben", "acme") | {"until": END},
        "customerUsers/other": permission("ben", "acme-two"),
        "users/eve/customerUsers/1": permission("eve", "acme"),
        "erpUsers/eva": {},
    }
    steps = [
        (first, ["ann admin", "ben member"]),
        ({"customers/acme": {"active": False}, "erpUsers/eva": None}, []),
        ({"customers/acme": {"active": True}, "customerUsers/2": permission("ben", "bolt")}, ["ann admin"]),
        ({"customerUsers/1": None, "customerUsers/3": invitation}, ["dora@example.com member"]),
    ]
    times = []
    for changes, expected in steps:
        history.write(changes)
        times.append(history.now())
        assert who("acme") == expected
    end = history.firestore.now() + timedelta(seconds=3)
    history.write({"customerUsers/4": permission("cem", "acme") | {"until": end}})
    before_the_end = history.firestore.get("customerUsers/4").document.update_time.ToJsonString()
    history.deliver()

    assert [who("acme", "--at", time) for time in times] == [expected for _, expected in steps]
    assert [who("--staff", "--at", time) for time in times[:2]] == [["eva staff"], []]
    sleep(max(0, (end - datetime.now(UTC)).total_seconds()))
    assert ["cem member" in who("acme", "--at", time) for time in (before_the_end, end)] == [True, False]
    assert "today's conditions" in cli("claims", "who", "acme", "--at", times[0], "--csv").stderr
    statements.check("LOGICAL_OR", "MIN(")


def test_it_refuses_a_time_that_the_changelog_does_not_hold(start, cli, who):
    history = start(**SHOP_AND_ERP | STATE, COLLECTION_PATH="customerUsers", AUDIT_COLUMNS="true")
    (export,) = history.services.settings.exports.values()

    def refusal(time, customer="acme"):
        return cli("claims", "who", customer, "--at", time, status=1).stderr

    history.write({"customerUsers/old": permission("ann", "old")}, seen=False)
    too_early = history.now()
    assert "no row of it. Run `firestore-relay backfill" in refusal(too_early)
    history.write(
        {f"customerUsers/{id_}": permission("ann", id_) for id_ in ("acme", "edited", "gone", "stale")}
    )
    history.write({"customerUsers/gone": None, "customerUsers/stale": permission("ben", "stale")}, seen=False)
    history.write({"customerUsers/edited": permission("ben", "edited")}, seen=False)
    time = history.now()
    history.write({"customerUsers/edited": permission("cem", "edited")})
    history.deliver()

    assert "has its first row from" in refusal(too_early)
    assert who("acme", "--at", time) == ["ann member"]
    assert "lacks rows of customerUsers/edited. It has them again from" in refusal(time, "edited")
    for customer in ("old", "gone", "stale"):
        assert f"lacks rows of customerUsers/{customer}. Rows that wait" in refusal(time, customer)

    cli("verify", "--repair", "--settle", "0")
    repaired = history.now()
    for customer, holders in {"old": ["ann member"], "gone": [], "stale": ["ben member"]}.items():
        assert "It has them again from" in refusal(time, customer)
        assert who(customer, "--at", repaired) == holders

    bigquery = history.services.bigquery(export)
    bigquery.set_labels(export.changelog, pruned_label(export, datetime.fromisoformat(repaired)))
    assert "was pruned up to" in refusal(time)


@pytest.mark.parametrize(("seed", "without_old_data"), [(22, "false"), (7, "true")])
def test_with_lost_rows_it_refuses_or_is_right(seed, without_old_data, start):
    history = start(**SHOP_AND_ERP | EVERYTHING, EXCLUDE_OLD_DATA=without_old_data)
    draw, lost, truths = random.Random(seed), set(), {}
    history.write({"customerUsers/first": permission("ann", "other")})
    for _ in range(8):
        path = f"customerUsers/{draw.randrange(4)}"
        fields = permission(draw.choice("ab"), draw.choice(["acme", "acme", "bolt"]), role=draw.choice(ROLES))
        # Nothing can show two lost writes that undo each other.
        is_lost = path not in lost and draw.random() < 0.25
        lost |= {path} if is_lost else set()
        history.write({path: draw.choice([fields, fields, None])}, seen=not is_lost)
        truths[history.firestore.now()] = holders_now(history.services, "acme")
    history.deliver()

    answered = 0
    for time, truth in truths.items():
        with suppress(RelayError):
            holders = holders_at(history.services, "acme", time)
            assert [each._replace(status="no account") for each in holders] == truth
            answered += 1
    assert 0 < answered < len(truths)


def test_a_row_whose_name_lacks_the_root_counts_unless_the_changelog_is_shared(start, configure, cli, who):
    history = start(**SHOP_AND_ERP, COLLECTION_PATH="erpUsers")
    history.write({"erpUsers/eva": {}})
    history.waiting[0][1].rows[0]["document_name"] = "erpUsers/eva"
    time = history.now()
    history.write({"erpUsers/eva": None})
    history.deliver()

    assert who("--staff", "--at", time) == ["eva staff"] and who("--staff", "--at", history.now()) == []
    configure(OTHER_SOURCES="demo-other/(default)")
    assert "names no database" in cli("claims", "who", "--staff", "--at", time, status=1).stderr


@pytest.mark.parametrize("audited", ["true", "false"])
def test_a_reference_counts_where_the_changelog_records_types(audited, start, cli, who):
    history = start(**ON_USERS, COLLECTION_PATH="users", AUDIT_COLUMNS=audited)
    history.write(
        {"users/ann": {"orgIds": [history.firestore.reference("orgs/ac'mé")]}, "users/ben": {"orgIds": [7]}}
    )
    history.deliver()
    time = history.now()

    assert who("ac'mé") == ["ann member"] and who("7", "--at", time) == ["ben member"]
    if audited == "true":
        assert who("ac'mé", "--at", time) == ["ann member"]
    else:
        assert "turn AUDIT_COLUMNS on" in cli("claims", "who", "ac'mé", "--at", time, status=1).stderr
