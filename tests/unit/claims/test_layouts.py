"""What each kind of document grants, under each of the params that shape claims."""

import time
from datetime import UTC, datetime, timedelta

import pytest

from firestore_relay.adapters.firestore.requests import Reference
from firestore_relay.claims.refresh import ClaimsRefresher
from firestore_relay.core.addresses import plain_address
from firestore_relay.core.errors import OverloadedError, SettingsError
from firestore_relay.project.reference import starters
from firestore_relay.registry import PARAMS
from firestore_relay.settings.spelling import misspellings
from tests.acceptance.claims.test_security_rules import EXAMPLES, params_of
from tests.support.claims_world import (
    CUSTOMERS,
    MEMBER_DOCUMENTS,
    MEMBERS_ON_ORGS,
    ORGS_ON_USERS,
    START,
    World,
    layout,
    permission,
    shop_claims,
)

ROOT = "projects/p/databases/(default)/documents"
RICH_IDS = [
    (7, ["7"]),
    (Reference(f"{ROOT}/orgs/acme"), ["acme"]),
    (["b", 7, Reference(f"{ROOT}/orgs/a"), None, True, 1.5, "", {"c": 1}], ["7", "a", "b"]),
    ({"b": True, "a": "owner", "c": 1.0, "d": ["owner", "billing"], "e": 1}, ["a", "b", "c", "d", "e"]),
    ({"a": True, "b": False, "c": None, "d": 0, "e": "", "f": 0.0}, ["a"]),
]
ENTRIES_FOR_NO = ["false", " False\n", "NO", "off", "0", "null", "None", "undefined", " ", {}, [], [False]]
ENTRIES_FOR_NO += ["pending", "Invited", "REMOVED ", "blocked", ["banned"]]
UNCLEAR_ENTRIES = [{"active": False}, {"role": "admin"}, START, -1, float("nan"), b"1", ["owner", False]]
NEW_YEAR = "timestamp('2026-01-01T00:00:00Z')"
LISTS = "relayState/candidates/relay_candidates"


def world_with(params, users=("ann",)):
    world = World(**params)
    world.auth.users = {uid: {} for uid in users}
    return world


@pytest.mark.parametrize(("value", "customers"), RICH_IDS)
def test_an_id_is_more_than_a_string_or_number_only_where_the_path_ends_in_a_wildcard(value, customers):
    new, released = world_with(ORGS_ON_USERS), world_with({})
    new.apply("users/ann", {"orgIds": value})
    released.apply("customerUsers/1", permission("ann", value))

    assert new.auth.users["ann"] == shop_claims(*customers)
    assert released.auth.users["ann"] == (shop_claims("7") if value == 7 else {})


@pytest.mark.parametrize(
    ("condition", "data", "grants"),
    [
        ("true", {"status": "pending"}, True),
        ("data.role in ['owner', 'admin']", {"role": "owner"}, True),
        ("data.role in ['owner', 'admin']", {"role": "guest"}, False),
        ("data.role in ['owner', 'admin']", {}, False),
        ("data.members[uid] == 'admin'", {"members": {"ann": "admin"}}, True),
        ("data.members[uid] == 'admin'", {"members": ["ann"]}, False),
        ("!has(data.suspended)", {"suspended": None}, False),
        ("path.orgId == 'acme' && path.uid == uid", {}, True),
        (f"timestamp(data.since._seconds) > {NEW_YEAR}", {"since": datetime(2026, 2, 1, tzinfo=UTC)}, True),
        (f"timestamp(data.since._seconds) > {NEW_YEAR}", {"since": datetime(2025, 2, 1, tzinfo=UTC)}, False),
        (f"timestamp(data.since) > {NEW_YEAR}", {"since": "2026-02-01T00:00:00Z"}, True),
        ("data.a.exists(path, path.b == uid)", {"a": [{"b": "ann"}]}, True),
        ("data.a.exists(a, a.exists(b, b.exists(c, c == uid)))", {"a": [[["ann"]]]}, True),
        ("data.a.exists(customer, customer.b == uid)", {"a": [{"b": "ann"}]}, True),
        ("data.seats > 2", {"seats": 2.5}, True),
        ("data.active", {"active": "true"}, False),
        ("data.active", {"active": 1}, False),
    ],
)
def test_only_a_condition_that_is_true_grants(condition, data, grants):
    world = world_with(MEMBER_DOCUMENTS | {"SHOP_APPROVED_IF": condition})
    world.apply("orgs/acme/members/ann", data)
    assert world.auth.users["ann"] == (shop_claims("acme") if grants else {})


@pytest.mark.parametrize(
    ("params", "words"),
    [
        ({"SHOP_ADMIN_IF": "data.role == "}, "At 1:"),
        ({"SHOP_ADMIN_IF": "data.until > now"}, "there is no now"),
        ({"ERP_ACTIVE_IF": "'yes'"}, "never true or false"),
        (MEMBER_DOCUMENTS | {"SHOP_ADMIN_IF": "path.orgid == 'a'"}, "path.orgid; there is path.orgId"),
        (MEMBER_DOCUMENTS | {"SHOP_APPROVED_IF": "path['org'] != 'a'"}, "no wildcard for path.org;"),
        ({"ERP_ACTIVE_IF": "path.uid == uid"}, "no wildcard for path.uid"),
        ({"SHOP_ADMIN_IF": f"data.until > {NEW_YEAR}"}, "use its seconds"),
        ({"SHOP_ADMIN_IF": f"{NEW_YEAR} + duration('1h') != data['until']"}, "use its seconds"),
        ({"SHOP_ADMIN_IF": f"data.terms.exists(t, t.end - {NEW_YEAR} > duration('0s'))"}, "use its seconds"),
        ({"SHOP_ADMIN_IF": "data.until.getFullYear() > 2026"}, "use its seconds"),
        ({"SHOP_ADMIN_IF": "[0,1].map(a," * 26 + "1" + ")" * 26 + " == []"}, "at most 3 deep"),
        ({"SHOP_ADMIN_IF": "[1]" + ".map(x,{x:x})" * 26 + " == []"}, "at most 3 deep"),
        ({"SHOP_ADMIN_IF": f"[{'0,' * 200}0].map(a," * 3 + "1))) == []"}, "1,000,000 steps"),
        ({"SHOP_ADMIN_IF": f"uid == '{'x' * 2000}'"}, "at most 2,000 characters"),
        ({"SHOP_APPROVED_IF": "customer.active"}, "set SHOP_CUSTOMERS_COLLECTION"),
        (CUSTOMERS | {"ERP_ACTIVE_IF": "customer.active"}, "an ERP user has no customer"),
        ({"ERP_ACTIVE_IF": "customerId == uid"}, "an ERP user has no customer"),
        (CUSTOMERS | {"CLAIMS_SIGNAL_COLLECTION": "orgs"}, "which can loop"),
        ({"SHOP_CUSTOMERS_COLLECTION": "orgs"}, "set STATE_COLLECTION too"),
        ({"SHOP_EMAIL_FIELD": "email"}, "set STATE_COLLECTION too"),
        (MEMBER_DOCUMENTS | {"SHOP_EMAIL_FIELD": "email"}, "every permission here has a uid"),
        ({"CLAIM_NAMES": "appType=sub"}, "Auth reserves the claim sub"),
        ({"CLAIM_NAMES": "appType=customerIds"}, "one of its own"),
        ({"CLAIMS_OVERFLOW_CLAIM": "appType"}, "another of our claims"),
        (
            {"USER_CLAIMS_COLLECTION": "profiles", "USER_CLAIMS_FIELDS": "plan,email"},
            "reserves the claim email",
        ),
        ({"USER_CLAIMS_COLLECTION": "profiles"}, "list the fields"),
        (MEMBER_DOCUMENTS | {"STATE_COLLECTION": ""}, "set STATE_COLLECTION"),
        (MEMBER_DOCUMENTS | {"SHOP_USER_ID_FIELD": "{userId}"}, "only {orgId} or {uid}"),
        ({"SHOP_USER_ID_FIELD": "{uid}"}, "end the path with /{uid}"),
        ({"SHOP_EMAIL_FIELD": "{email}", "STATE_COLLECTION": "state"}, "end the path with /{email}"),
        (MEMBERS_ON_ORGS | {"SHOP_EMAIL_FIELD": "{orgId}"}, "another wildcard"),
        *(
            (MEMBERS_ON_ORGS | {name: value}, f"{name}=.*a wildcard cannot work here")
            for name, value in [
                ("SHOP_USER_ID_FIELD", "members.{uid}"),
                ("SHOP_CUSTOMER_ID_FIELD", "orgs.*.id"),
                ("SHOP_EMAIL_FIELD", "invited.{email}"),
                ("SHOP_ROLE_FIELD", "members.{uid}"),
                ("SHOP_ROLE_FIELD", "{orgId}"),
                ("CLAIMS_EXPIRY_FIELD", "members.{uid}.until"),
                ("SHOP_APPROVED_WHEN", "members.{uid}=true"),
                ("SHOP_ADMIN_WHEN", "owner={uid}"),
            ]
        ),
    ],
)
def test_settings_that_are_refused(params, words):
    with pytest.raises(SettingsError, match=words):
        World(**params)


@pytest.mark.parametrize(
    ("role", "claims"),
    [
        *((role, {}) for role in ("pending", "Invited", "removed", ["admin", "blocked"])),
        ("none", shop_claims("a") | {"customerRoles": {"a": []}}),
        (0, shop_claims("a") | {"customerRoles": {"a": ["0"]}}),
    ],
)
def test_a_word_that_denies_is_no_role(role, claims):
    world = world_with(MEMBER_DOCUMENTS | {"SHOP_ROLE_FIELD": "role"})
    world.apply("orgs/a/members/ann", {"role": "buyer"})
    world.apply("orgs/a/members/ann", {"role": role})
    assert world.auth.users["ann"] == claims


def test_settings_that_would_be_ignored_get_a_warning(configure):
    values = {"ERP_ACTIVE_WHEN": "active=true", "SHOP_EXPIRY_FIELD": "until", "SHOP_API_KEY": "theirs"}
    settings = configure(**MEMBER_DOCUMENTS, SHOP_CUSTOMERS_COLLECTION="customers").settings
    assert list(misspellings(values, settings, PARAMS)) == [
        "ERP_ACTIVE_WHEN is not a param: did you mean ERP_ACTIVE_IF?",
        "SHOP_EXPIRY_FIELD is not a param: did you mean CLAIMS_EXPIRY_FIELD?",
    ]
    assert [warning[:28] for warning in settings.warnings] == ["No condition reads customer,"]
    assert not configure(SHOP_APPROVED_IF="customer.active").settings.warnings


def test_deactivating_an_employee_takes_effect_under_the_shipped_params():
    world = world_with(starters(["claims"]))
    world.apply("erpUsers/ann", {"active": True})
    assert world.auth.users["ann"] == {"appType": "erp"}
    world.apply("erpUsers/ann", {"active": False})
    assert world.auth.users["ann"] == {}


def test_renamed_claims_with_roles():
    params = {"CLAIM_NAMES": "customerIds = orgs, apptype=kind", "SHOP_ROLE_FIELD": "members"}
    world = world_with(MEMBERS_ON_ORGS | params)
    world.auth.users["ann"] = {"appType": "erp"}
    world.apply("orgs/a", {"members": {"ann": ["writer", "billing"], "bob": "owner"}})
    world.apply("orgs/b", {"members": {"ann": "owner"}})

    assert world.auth.users["ann"] == {
        "appType": "erp",
        "kind": "shop",
        "orgs": ["a", "b"],
        "adminCustomerIds": [],
        "customerRoles": {"a": ["billing", "writer"], "b": ["owner"]},
    }


def test_only_the_listed_fields_are_mirrored_and_the_other_halves_are_not_needed():
    off = {"SHOP_USERS_COLLECTION": "", "ERP_USERS_COLLECTION": ""}
    world = world_with(off | {"USER_CLAIMS_COLLECTION": "profiles", "USER_CLAIMS_FIELDS": "plan, beta"})
    world.auth.users["ann"] = foreign = shop_claims("a")
    world.apply("profiles/ann", {"plan": "pro", "beta": 1, "admin": True})
    world.apply("profiles/ann", {"plan": "pro", "beta": True, "admin": True})

    assert world.auth.users["ann"] == foreign | {"plan": "pro", "beta": True}
    assert world.auth.users["ann"]["beta"] is True
    world.apply("profiles/ann", None)
    assert world.auth.users["ann"] == foreign


def test_the_overflow_claim_goes_once_all_fit():
    world = world_with(ORGS_ON_USERS | {"CLAIMS_OVERFLOW_CLAIM": "more"})
    world.apply("users/ann", {"orgIds": list(range(1000))})
    assert world.auth.users["ann"]["more"] is True
    world.apply("users/ann", {"orgIds": [1]})
    assert world.auth.users["ann"] == shop_claims("1")


@pytest.mark.parametrize(
    ("role", "role_field", "fit"),
    [("member", "", 41), ("admin", "", 20), ("member", "role", 16), ("admin", "role", 11)],
)
def test_as_many_customers_fit_as_the_docs_say(role, role_field, fit):
    world = world_with(ORGS_ON_USERS | {"SHOP_ROLE_FIELD": role_field})
    world.apply("users/ann", {"orgIds": [f"{number:020}" for number in range(50)], "role": role})
    assert len(world.auth.users["ann"]["customerIds"]) == fit


def test_an_app_type_that_we_never_write_stays_while_nothing_is_granted():
    world = world_with({})
    world.auth.users["ann"] = {"appType": "warehouse"}
    world.apply("customerUsers/1", permission("ann", "a", "pending"))
    assert world.auth.users["ann"] == {"appType": "warehouse"}


def test_a_wrong_entry_in_the_list_grants_nothing():
    world = world_with(MEMBER_DOCUMENTS)
    decoys = ["orgs/b/members/bob", "x/y/orgs/c/members/ann", "orgs/gone/members/ann"]
    for path in decoys[:2]:
        world.firestore.put(path, {})
    world.firestore.put(f"{LISTS}/ann", {"paths": [*decoys, "no path", 7]})
    world.apply("orgs/a/members/ann", {})
    assert world.auth.users["ann"] == shop_claims("a")


@pytest.mark.parametrize(
    ("params", "path", "data"),
    [
        (MEMBER_DOCUMENTS, "orgs/%/members/ann", lambda org: {}),
        (MEMBERS_ON_ORGS, "orgs/%", lambda org: {"members": ["ann"]}),
        (layout("teams/{id}", "members", "org"), "teams/of-%", lambda org: {"members": ["ann"], "org": org}),
    ],
)
def test_a_member_from_before_the_first_deploy_keeps_what_is_rightful(params, path, data):
    world = world_with(params)
    world.firestore.put(path.replace("%", "old"), data("old"))
    world.auth.users["ann"] = shop_claims("left", "old")
    world.apply(path.replace("%", "new"), data("new"))
    assert [claims for _, _, claims in world.journal] == [shop_claims("new", "old")]


def test_a_member_who_is_switched_off_loses_access_and_that_is_no_flaw(logs):
    world = world_with(MEMBERS_ON_ORGS, ["bob", "cem"])
    world.apply("orgs/a", {"members": {"bob": True, "cem": "admin"}})
    assert world.auth.users == {"bob": shop_claims("a"), "cem": shop_claims("a")}
    world.apply("orgs/a", {"members": {"bob": False, "cem": None}})
    assert world.auth.users == {"bob": {}, "cem": {}}
    assert not logs("Skipped a malformed permission")


@pytest.mark.parametrize("entry", ENTRIES_FOR_NO + UNCLEAR_ENTRIES, ids=repr)
@pytest.mark.parametrize("condition", ["true", "uid in data.members"])
def test_an_entry_of_a_map_grants_only_if_it_plainly_says_yes(condition, entry, logs):
    world = world_with(layout("links/{id}", "members", "orgIds", SHOP_APPROVED_IF=condition))
    world.apply("links/1", {"members": {"ann": entry}, "orgIds": "a"})
    world.apply("links/2", {"members": {"ann": True}, "orgIds": {"b": entry}})

    assert world.auth.users["ann"] == {}
    fixes = [line["reason"].rpartition(" ")[2] for line in logs("Skipped a malformed permission")]
    wanted = ["data.members[uid].active", "data.orgIds[customerId].active"]
    assert fixes == ([] if entry in ENTRIES_FOR_NO else wanted)


def test_a_condition_that_reads_an_unclear_entry_decides_on_it():
    entries = {"a": {"active": True}, "b": {"active": False}, "c": {"role": "admin"}, "d": {}}
    members = world_with(MEMBERS_ON_ORGS | {"SHOP_APPROVED_IF": "data.members[uid].active"}, entries)
    members.apply("orgs/a", {"members": entries})
    assert members.auth.users == {"a": shop_claims("a"), "b": {}, "c": {}, "d": {}}

    approved, admin = "!has(data.orgIds[customerId].active)", "data.orgIds[customerId].role == 'admin'"
    orgs = world_with(ORGS_ON_USERS | {"SHOP_APPROVED_IF": approved, "SHOP_ADMIN_IF": admin})
    orgs.apply("users/ann", {"orgIds": entries | {"e": {"role": "buyer"}}})
    assert orgs.auth.users["ann"] == shop_claims("c", "e", admin="c")


@pytest.mark.parametrize(
    ("condition", "form"),
    [
        ("data.members[uid] != 'guest'", dict),
        ("uid in data.members", list),
        ("data.members.exists(member, member == uid)", list),
        ("size(data.members) < 20000 && data.members.exists(m, m == uid && data.members[m] != '')", dict),
    ],
)
def test_one_leaver_among_12000_members_loses_access_in_time(condition, form):
    members = {f"u{number}": "member" for number in range(12_000)}
    world = world_with(MEMBERS_ON_ORGS | {"SHOP_APPROVED_IF": condition}, [])
    world.auth.users["ann"] = shop_claims("a")
    world.firestore.put("orgs/a", {"members": form(members | {"ann": "member"})})
    deliver, began = world.change("orgs/a", {"members": form(members)}), time.process_time()

    deliver()

    assert world.auth.users == {"ann": {}}
    assert time.process_time() - began < 10  # Quadratic work takes a minute.


def test_an_edit_among_1000_members_reaches_auth_only_for_those_whose_access_changed():
    members, steps = {f"u{number}": "member" for number in range(1000)}, []
    world = world_with(MEMBERS_ON_ORGS | {"SHOP_ADMIN_IF": "data.members[uid] == 'admin'"})
    world.auth.users = dict.fromkeys(members, shop_claims("a"))
    world.firestore.put("orgs/a", {"members": members})
    world.on_step = steps.append

    world.apply("orgs/a", {"members": members | {"u7": "admin"}, "name": "Acme"})

    assert (steps.count("lookup"), steps.count("write")) == (1, 1)
    assert world.auth.users == dict.fromkeys(members, shop_claims("a")) | {"u7": shop_claims("a", admin="a")}


def test_the_callable_limits_each_user_by_themselves():
    world = world_with({}, ["ann", "bob"])
    refresh = ClaimsRefresher(world.sync, lambda: world.now)
    world.firestore.put("erpUsers/ann", {})

    assert [refresh("ann") for _ in range(5)] == [True, False, False, False, False]
    with pytest.raises(OverloadedError):
        refresh("ann")
    assert refresh("bob") is False
    world.now += 60
    assert refresh("ann") is False


def test_a_member_who_leaves_while_the_customer_is_suspended_is_missed_by_neither_event():
    condition = {"SHOP_APPROVED_IF": "data.members[uid] == 'in' && customer.active"}
    world = world_with(layout("teams/{id}", "members", "{id}") | CUSTOMERS | condition)
    world.apply("orgs/a", {"active": True})
    world.apply("teams/a", {"members": {"ann": "in"}})
    assert world.auth.users["ann"] == shop_claims("a")

    for deliver in [
        world.change("orgs/a", {"active": False}),
        world.change("teams/a", {"members": {"ann": "out"}}),
    ]:
        deliver()

    assert world.auth.users["ann"] == {}


@pytest.mark.parametrize(
    ("term", "grants"),
    [
        ({}, True),
        ({"term": None}, True),
        ({"term": {"until": None}}, True),
        ({"term": {"until": START + timedelta(microseconds=1)}}, True),
        ({"term": {"until": datetime.max.replace(tzinfo=UTC)}}, True),
        ({"term": {"until": START}}, False),
        *(({"term": {"until": value}}, False) for value in ("2099-01-01T00:00:00Z", 4e12, "", False, {}, [])),
        ({"term": "long"}, False),
        ({"term": START + timedelta(1)}, False),
    ],
)
def test_only_a_missing_or_future_end_grants(term, grants):
    world = world_with(
        {"CLAIMS_EXPIRY_FIELD": "term.until", "STATE_COLLECTION": "relayState"}, ["ann", "bob"]
    )
    world.apply("customerUsers/1", permission("ann", "a") | term)
    world.apply("erpUsers/bob", term)
    assert list(map(bool, world.auth.users.values())) == [grants, grants]


def test_without_their_params_the_new_fields_mean_nothing():
    world = world_with({})
    world.apply("customerUsers/1", permission("ann", "a") | {"until": START - timedelta(1)})
    world.apply("customerUsers/2", permission(None, "b") | {"email": "ann@example.com"})
    assert world.auth.users["ann"] == shop_claims("a")


@pytest.mark.parametrize(
    ("text", "address"),
    [
        (" Ann@Example.COM\r\n", "ann@example.com"),
        ("\u00a0JÖRG@example.com\t", "jörg@example.com"),
        ("\u212aim@example.com", "\u212aim@example.com"),
        *((text, None) for text in ("", "ann", "a@b@c", "a@x.com,b@x.com", "Ann <a@x.com>", "a @x.com")),
    ],
)
def test_an_address_ignores_letter_case_and_surrounding_spaces_only(text, address):
    assert plain_address(text) == address


@pytest.mark.parametrize("name", EXAMPLES)
def test_no_documented_layout_counts_a_document_that_plainly_denies(name):
    path, granting = EXAMPLES[name]
    ids = {key: value for key, value in granting.items() if key in ("userId", "uid", "customerId", "orgIds")}
    words = ("pending", "invited", "removed", "blocked", "guest")
    denials = [{"active": False}, {"status": "removed"}, *({"role": word} for word in words)]
    denials += [{"members": {"ann": word}} for word in words]
    world = world_with(params_of(name))
    for data in (granting, *(ids | denial for denial in denials)):
        world.apply(path, data)
        assert bool(world.auth.users["ann"]) == (data is granting), data
