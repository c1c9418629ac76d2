import pytest

from firestore_relay.warehouse.layout import changelog_table
from tests.support.timeline import History


@pytest.fixture
def start(db, bq, configure):
    """Makes the changelogs of these params, without their slow views, and gives the History."""

    def with_changelogs(**params):
        services = configure(**{"COLLECTION_PATH": "orders", "AUDIT_COLUMNS": "true", **params})
        bq.create_dataset("firestore_export")
        for export in services.settings.exports.values():
            services.bigquery(export).create_table(changelog_table(export))
        return History(services, bq)

    return with_changelogs
