"""Every statement that the commands send, judged by ZetaSQL: local BigQuery accepts much that is invalid."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from tests.support import changelogs, recorded
from tests.support.bigquery_rules import load
from tests.support.documents import back_up, rows_for
from tests.support.hosting import ROOT
from tests.support.judged_sql import JudgedSql

KINDS = [
    "CREATE VIEW",
    "BETWEEN TIMESTAMP",
    "wanted.copies",
    "FULL JOIN",
    "MAX(",
    "MD5",
    "valid_to",
    "lost_0",
]
KINDS += [
    "APPENDS",
    "AS stored",
    "relay_rewritten",
    "DELETE FROM",
    "DENSE_RANK",
    "present.auth_id",
]
AWKWARD = {
    "COLLECTION_PATH": "it's a `shop`\\/{shop}/posts",
    "WILDCARD_IDS": "on",
    "TABLE_PARTITIONING": "DAY",
    "TIME_PARTITIONING_FIELD": "order",
    "TIME_PARTITIONING_FIRESTORE_FIELD": "at",
    "TIME_PARTITIONING_FIELD_TYPE": "DATE",
}


@pytest.mark.parametrize("params", [{"COLLECTION_PATH": "posts"}, AWKWARD], ids=["plain", "awkward"])
def test_every_statement_is_valid(params, db, bq, queue, bigquery_proxy, configure, cli):
    derived = {"CURRENT_TABLE": "on", "HISTORY_VIEW": "on", "RETENTION_DAYS": "1", "AUDIT_COLUMNS": "on"}
    services = configure(BACKUP_COLLECTION="backups", STATE_COLLECTION="state", **derived, **params)
    export = services.settings.exports["default"]
    collection = params["COLLECTION_PATH"].replace("{shop}", "s")
    db.document(f"{collection}/a").set({"title": "A"})
    old = rows_for(services, f"{collection}/gone", {}, None, time=datetime.now(UTC) - timedelta(9))
    back_up(services, old)
    judged = JudgedSql(bq, bigquery_proxy)

    for command in (
        "provision",
        "recover",
        "backfill",
        "verify --settle 0 --repair",
        "doctor",
        "views infer",
        "views create posts.json --convert --extra-columns",
        "views check posts.json",
        "refresh",
        "prune",
    ):
        cli(*command.split())
    load(bq, export.changelog, old.rows)
    cli("refresh")
    cli("erase", f"{collection}/gone", "--recursive", "--yes")
    cli("refresh")

    judged.check(*KINDS)


def test_the_migration_query_restores_garbled_names_and_keeps_sound_ones():
    (case,) = (case for case in recorded.load("rows.jsonl") if case["name"] == "id-unicode")
    garbled, right = case["extension_row"]["document_name"], case["row"]["document_name"]
    query = re.search(r"```sql\n(.*?)```", (ROOT / "docs/migration.md").read_text("utf-8"), re.DOTALL)[
        1
    ].replace("PROJECT", "demo-views")
    rows = [changelogs.row("a", document_name=name) for name in (garbled, right, "posts/é", "posts/a")]

    found = changelogs.evaluate(query, changelogs.export_with(), rows)

    assert sorted(row["document_name"] for row in found) == ["posts/a", "posts/é", right, right]
