"""What the params for customers and end dates add to a deploy."""

import pytest

from firestore_relay.settings.apis import required_apis
from firestore_relay.settings.deployment import deployed_functions
from tests.support.claims_world import CUSTOMERS, SHOP_AND_ERP


@pytest.mark.parametrize(
    ("params", "added"),
    [
        (CUSTOMERS, {"on_customer_document_changed", "relayJobs"}),
        ({"CLAIMS_EXPIRY_FIELD": "until"}, {"on_erp_user_document_updated", "relayExpiry"}),
    ],
)
def test_a_function_is_deployed_only_with_its_param(params, added, configure):
    plain, chosen = configure(**SHOP_AND_ERP).settings, configure(**SHOP_AND_ERP | params).settings
    before, after = ({function.name for function in deployed_functions(each)} for each in (plain, chosen))
    assert after - before == added
    assert "relayClaims" in before and "cloudtasks.googleapis.com" in required_apis(plain)
