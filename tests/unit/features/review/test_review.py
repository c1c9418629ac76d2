"""Tests which export answers `claims who --at`, and how its CSV keeps cells as text."""

import pytest

from firestore_relay.core.errors import SettingsError
from firestore_relay.features.review import coverage
from firestore_relay.features.review.command import as_text_cell
from firestore_relay.registry import FEATURES
from firestore_relay.settings.load import load_settings

NESTED = {
    "GCLOUD_PROJECT": "demo-review",
    "STATE_COLLECTION": "relayState",
    "SHOP_USERS_COLLECTION": "orgs/{orgId}/members",
    "SHOP_CUSTOMER_ID_FIELD": "{orgId}",
    "SHOP_APPROVED_IF": "data.seat.paid",
}
EVERYTHING = {"COLLECTION_PATH": "**", "TABLE_ID": "all"}


def export_for(params):
    settings = load_settings(NESTED | params, FEATURES)
    claims = settings.claims
    return coverage.export_of(settings, claims.shop_users, coverage.permission_fields(claims)).name


@pytest.mark.parametrize(
    "params",
    [
        EVERYTHING,
        {"COLLECTION_PATH": "orgs/{id}/members"},
        {"COLLECTION_PATH": "{path=**}/members"},
        EVERYTHING | {"EXCLUDE_FIELDS": "**.email, users:role", "EXCLUDE_COLLECTIONS": "**/presence"},
        EVERYTHING | {"INCLUDE_FIELDS": "userId, seat, role"},
    ],
)
def test_an_export_that_keeps_the_deciding_fields_answers(params):
    assert export_for(params) == "default"


@pytest.mark.parametrize(
    ("params", "words"),
    [
        ({"EXCLUDE_FIELDS": "role"}, "hides role"),
        ({"EXCLUDE_FIELDS": "seat.paid"}, "hides seat"),
        ({"HASH_FIELDS": "**.userId"}, "hides userId"),
        ({"INCLUDE_FIELDS": "userId, role"}, "hides seat"),
        ({"TRANSFORM_FUNCTION": "https://example.com/t"}, "has a transform"),
        ({"EXCLUDE_COLLECTIONS": "orgs"}, "no export holds it"),
        ({"COLLECTION_PATH": "orgs/acme/members"}, "no export holds it"),
    ],
)
def test_any_other_export_is_refused_with_the_cause(params, words):
    with pytest.raises(SettingsError, match=words):
        export_for(EVERYTHING | params)


def test_the_params_in_a_refusal_export_the_collection():
    params = {
        "ADDITIONAL_EXPORTS": "permissions",
        "PERMISSIONS__COLLECTION_PATH": "a",
        "PERMISSIONS__TABLE_ID": "a",
    }
    with pytest.raises(SettingsError) as refusal:
        export_for(params)
    lines = dict(line.split("=") for line in str(refusal.value).splitlines()[1:])

    assert lines["ADDITIONAL_EXPORTS"] == "permissions,permissions2"
    assert export_for(params | lines) == "permissions2"


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        *(
            (text, f"'{text}")
            for text in ("=1+1", "+a", "-a", "@SUM(A1)", " =a", "007", "1e5", "1/2", "TRUE")
        ),
        *((text, text) for text in ("", "ann", "7Hx2", "a-b=c", "ann@example.com", "2031-01-01T00:00:00Z")),
        ("a;=1+1", "a;'=1+1"),
        ("\t=1\r\n=2", "\\t=1\\r\\n=2"),
    ],
)
def test_a_cell_stays_text(text, cell):
    assert as_text_cell(text) == cell
