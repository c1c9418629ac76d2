"""The console examples of the pages on derived tables and views."""

import re

from tests.support.bigquery_rules import load
from tests.support.changelogs import row
from tests.support.doc_examples import assert_shown


def test_typed_tables(services, queue, db, cli):
    ada = {"name": "Ada", "email": "ada@example.com", "apiKey": "k", "home": {"city": "Bern"}}
    db.document("users/ada").set(ada)
    for number, order in enumerate(
        [{"total": 5, "items": [{"sku": "x"}]}, {"total": 12.5}, {"total": "free"}]
    ):
        db.document(f"users/ada/orders/{number}").set(order)

    assert_shown("privacy.md", "firestore-relay fields", cli("fields", "users").output)
    cli("backfill")
    cli("refresh")
    listed = re.sub(r"\d+ s ago", "3 s ago", cli("tables").output)
    assert_shown("typed-tables.md", "firestore-relay tables", re.sub("─+", "─" * 94, listed))


def test_typed_views_the_current_table_and_retention(provisioned, cli, bq):
    export = provisioned(
        COLLECTION_PATH="posts", UPKEEP_SCHEDULE="every 15 minutes", STATE_COLLECTION="state"
    ).settings.exports["default"]
    load(bq, export.changelog, [row(name, {"title": name}) for name in "abc"])
    load(bq, export.changelog, [row(name, {"title": "New"}, "UPDATE", 1) for name in "ab"])

    cli("views", "infer", "post.json")
    assert_shown("typed-views.md", "firestore-relay views create", cli("views", "create", "post.json").output)
    provisioned(CURRENT_TABLE="true", RETENTION_DAYS="30")
    assert_shown("warehouse.md", "firestore-relay refresh", cli("refresh").output)
    assert_shown("warehouse.md", "firestore-relay prune", cli("prune").output)
