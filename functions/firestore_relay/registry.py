"""The features. Upkeep, `status` and erasure ask them in this order."""

from collections.abc import Sequence

from firestore_relay.features.accounts.feature import AccountsFeature
from firestore_relay.features.audit.feature import AuditFeature
from firestore_relay.features.backfill.feature import BackfillFeature
from firestore_relay.features.customers.feature import CustomersFeature
from firestore_relay.features.derived_tables.feature import DerivedTablesFeature
from firestore_relay.features.erase.feature import EraseFeature
from firestore_relay.features.hiding.feature import HidingFeature
from firestore_relay.features.history.feature import HistoryFeature
from firestore_relay.features.provision.feature import ProvisionFeature
from firestore_relay.features.recover.feature import RecoverFeature
from firestore_relay.features.retention.feature import RetentionFeature
from firestore_relay.features.review.feature import ReviewFeature
from firestore_relay.features.timeline.feature import TimelineFeature
from firestore_relay.features.verify.feature import VerifyFeature
from firestore_relay.services import Feature, Services
from firestore_relay.settings.load import all_params
from firestore_relay.settings.model import Settings

FEATURES: Sequence[Feature] = (
    ProvisionFeature(),
    HidingFeature(),
    RecoverFeature(),
    BackfillFeature(),
    VerifyFeature(),
    TimelineFeature(),
    AuditFeature(),
    AccountsFeature(),
    CustomersFeature(),
    ReviewFeature(),
    EraseFeature(),
    DerivedTablesFeature(),
    HistoryFeature(),
    RetentionFeature(),
)
PARAMS = all_params(FEATURES)


def services_for(settings: Settings) -> Services:
    """Returns the services for these settings, with all features."""
    return Services(settings, features=lambda: FEATURES)
