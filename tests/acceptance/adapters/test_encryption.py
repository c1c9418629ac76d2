"""An export's connection gives the changelog's encryption key to every result and every new table."""

import pytest
from google.cloud import bigquery

from firestore_relay.adapters.bigquery import Column, Table

KEY = "projects/p/locations/us/keyRings/r/cryptoKeys/k"


@pytest.mark.parametrize(("of_table", "of_param"), [(KEY, ""), (None, KEY), (None, "")])
def test_results_and_tables_have_the_key_of_the_changelog(of_table, of_param, bq, bigquery_proxy, configure):
    services = configure(COLLECTION_PATH="posts", KMS_KEY_NAME=of_param)
    export, wanted = services.settings.exports["default"], of_table or of_param or None
    bq.create_dataset(export.changelog.dataset)
    changelog = bigquery.Table(str(export.changelog), [bigquery.SchemaField("n", "INT64")])
    changelog.encryption_configuration = of_table and bigquery.EncryptionConfiguration(of_table)
    bq.create_table(changelog)
    connection, other, keys = services.bigquery(export), export.table_named("other"), []
    bigquery_proxy.job_rule = lambda job: keys.append(
        job["query"].get("destinationEncryptionConfiguration", {}).get("kmsKeyName")
    )

    list(connection.select(f"SELECT * FROM `{export.changelog}`"))
    connection.create_table(Table(other, [Column("n", "INT64")]))

    assert (keys, connection.table(other).kms_key) == ([wanted], wanted)
