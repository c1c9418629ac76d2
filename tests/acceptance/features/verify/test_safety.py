"""A repair removes nothing on a guess, and touches only the rows of its own project and database."""

import hashlib
import json
import re
from datetime import UTC, datetime

import pytest

from firestore_relay import ApprovalError, Relay
from firestore_relay.upkeep.run import run_upkeep
from firestore_relay.warehouse.staging_tables import staging_tables
from tests.support import zetasql
from tests.support.bigquery_rules import load
from tests.support.documents import put_all, rows, rows_for, stream
from tests.support.jobs import Dispatcher
from tests.support.stand_ins import TransformFunction

LONG_AGO = datetime(2026, 1, 1, tzinfo=UTC)
OTHER = "projects/demo-other/databases/(default)/documents"
UPKEEP = {
    "STATE_COLLECTION": "state",
    "UPKEEP_SCHEDULE": "every 15 minutes",
    "VERIFY_EVERY": "7d",
    "VERIFY_SETTLE_SECONDS": "0",
    "AUTO_REPAIR": "rows",
}


@pytest.fixture
def services(db, bq, queue, configure):
    return configure(COLLECTION_PATH="posts", **UPKEEP)


@pytest.fixture
def upkeep(services, queue, configure):
    def run(**params):
        services = configure(**params)
        summary = run_upkeep(services)
        Dispatcher(services, queue).drain()
        return summary

    return run


@pytest.fixture
def add_rows(services, cli, bq):
    def add(paths, root=None):
        cli("provision")
        export = services.settings.exports["default"]
        made = [rows_for(services, path, None, {}, time=LONG_AGO).rows[0] for path in paths]
        named = [
            row | {"document_name": f"{root or export.root}/{path}"}
            for row, path in zip(made, paths, strict=True)
        ]
        load(bq, export.changelog, named)

    return add


def live(bq):
    return [row["document_name"] for row in rows(bq, "posts_raw_latest")]


def test_documents_are_compared_under_the_names_that_a_transform_gives(upkeep, configure, serve, cli, db, bq):
    def mask(row):
        masked = hashlib.sha256(row["document_id"].encode()).hexdigest()[:8]
        name = f"{row['document_name'].rpartition('/')[0]}/{masked}"
        return (
            [] if row["document_id"] == "filtered" else [row | {"document_id": masked, "document_name": name}]
        )

    services = configure(TRANSFORM_FUNCTION=serve(TransformFunction(mask)).url)
    put_all(db, {f"posts/{name}": {} for name in ("a", "b", "lost", "filtered")})
    stream(
        services,
        *(rows_for(services, f"posts/{name}", None, {}, time=LONG_AGO) for name in ("a", "b", "gone")),
    )

    upkeep()

    assert sorted(row["operation"] for row in rows(bq)) == ["CREATE"] * 3 + ["IMPORT"]
    said = cli("status", status=1).stdout
    assert "4 checked, 1 missing, 0 stale, 0 orphaned, 1 repaired" in said
    assert "no document was found for 1 live row. Nothing was removed" in said


def test_a_large_share_of_removals_awaits_approval_at_every_door(add_rows, upkeep, cli, db, bq):
    put_all(db, {f"posts/{n}": {} for n in range(14)})
    add_rows([f"posts/{n}" for n in range(20)])

    upkeep()
    said = cli("status", status=1).stdout
    with pytest.raises(ApprovalError, match=r"6 of 20 \(30%\).*restore under way.*--yes"):
        Relay().verify(repair=True, settle=0)
    assert "6 of 20 (30%)" in said and "restore under way" in said
    assert len(live(bq)) == 20

    Relay().verify(repair=True, approved=True, settle=0)
    assert len(live(bq)) == 14
    cli("status")


def test_rows_under_another_root_wait_for_the_user_to_say_whose_they_are(
    services, add_rows, upkeep, configure, cli, db, bq, bigquery_proxy
):
    put_all(db, {"posts/b": {}})
    add_rows(["posts/a", "posts/b"], OTHER)
    export = services.settings.exports["default"]

    upkeep()
    assert f"2 live rows under {OTHER}. Add demo-other/(default) to FORMER" in cli("status", status=1).stdout
    found = json.loads(cli("verify", "--settle", 0, "--repair", "--yes", "--json", status=1).stdout)
    assert found["exports"]["default"]["unknown_sources"] == {OTHER: 2}

    configure(OTHER_SOURCES="demo-other/(default)")
    cli("verify", "--settle", 0, "--repair")
    assert len(live(bq)) == 3

    configure(OTHER_SOURCES="", FORMER_SOURCES="demo-other/(default)")
    assert f"orphaned  {OTHER}/posts/a" in cli("verify", "--settle", 0, "--repair").stdout
    assert live(bq) == [f"{export.root}/posts/b"]

    staged = export.columns | {"relay_key": "STRING", "relay_load": "STRING"}
    statements = [sql for sql in bigquery_proxy.statements if "FULL JOIN" in sql or "AS live" in sql]
    assert len(statements) == 8
    for sql in statements:
        tables = dict.fromkeys(re.findall(r"`([^`]+_staging_\w+)`", sql), staged)
        zetasql.check(sql, tables | {str(export.changelog): export.columns})


def test_two_databases_that_share_a_table_keep_to_their_own_jobs_tables_and_rows(
    services, configure, queue, project, db, bq
):
    put_all(db, {"posts/a": {}})
    ours = configure(OTHER_SOURCES=f"{project}/second")
    theirs = configure(DATABASE="second", OTHER_SOURCES=f"{project}/(default)")
    stream(theirs, rows_for(theirs, "posts/gone", None, {}, database="second", time=LONG_AGO))
    stream(ours, rows_for(ours, "posts/a", None, {}, time=LONG_AGO))

    (our_job,) = run_upkeep(ours)["started"]
    Dispatcher(ours, queue).wave(), Dispatcher(ours, queue).wave()
    queue.bodies.clear()
    (their_job,) = run_upkeep(theirs)["started"]
    seen = [
        len(staging_tables(s.bigquery_in(bq.project), s.settings.exports["default"])) for s in (ours, theirs)
    ]
    Dispatcher(theirs, queue).drain()

    assert our_job != their_job
    assert seen == [1, 0]
    assert live(bq) == [f"{ours.settings.exports['default'].root}/posts/a"]


def test_a_result_belongs_to_its_source_and_table(upkeep, configure, cli):
    upkeep()
    assert "0 checked" in cli("status").stdout

    configure(COLLECTION_PATH="notes", TABLE_ID="notes")

    assert re.search(r"verify default +never", cli("status").stdout)
    assert len(upkeep()["started"]) == 1


def test_a_remote_dry_run_leaves_nothing_and_keeps_to_its_limit(services, queue, cli, db, bq):
    put_all(db, {f"posts/{n}": {} for n in range(3)})

    with Dispatcher(services, queue).in_background():
        said = cli(
            "verify", "--settle", 0, "--remote", "--repair", "--dry-run", "--limit", 1, status=1
        ).stdout

    assert "missing   posts/0\nmissing   2 more" in said and "Would append 3 rows" in said
    assert (list(bq.list_datasets()), services.status_store().read()) == ([], {})
