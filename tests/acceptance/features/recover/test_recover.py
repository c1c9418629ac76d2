import json
import os
import subprocess
import sys
import threading
import zlib
from datetime import UTC, datetime, timedelta

import pytest
import urllib3

from firestore_relay.emulator.proxy import Fault
from firestore_relay.features.recover import recovery
from tests.support import documents, events, recorded
from tests.support.doc_examples import assert_shown
from tests.support.documents import all_paths, back_up, rows, rows_for, stream
from tests.support.stand_ins import TransformFunction

COMMAND = [sys.executable, "-m", "firestore_relay", "recover"]


@pytest.fixture
def start(db, bq, configure):
    return lambda **params: configure(
        **{"COLLECTION_PATH": "posts", "BACKUP_COLLECTION": "backups", **params}
    )


@pytest.fixture
def recover(cli):
    return lambda *flags, status=0: json.loads(cli("recover", "--json", *flags, status=status).stdout)


def back_up_posts(services, count):
    rows_by_event = [
        rows_for(services, f"posts/{n:03}", None, {"n": n}, event_id=f"e{n:03}") for n in range(count)
    ]
    for event_rows in rows_by_event:
        back_up(services, event_rows)
    return rows_by_event


def event_ids(bq, table="posts_raw_changelog"):
    return [row["event_id"] for row in rows(bq, table, "event_id")]


def test_it_adds_only_the_rows_that_are_not_there_and_clears_all(start, recover, db, bq, monkeypatch):
    monkeypatch.setattr(recovery, "BATCH", 4)
    services = start()
    rows_by_event = back_up_posts(services, 6)
    stream(services, rows_by_event[1], rows_by_event[4])

    assert recover() == {
        "found": 6,
        "inserted": 4,
        "cleared": 6,
        "failed": [],
        "left_alone": {},
        "dry_run": False,
        "clean": True,
    }

    assert [row["data"] for row in rows(bq)] == [f'{{"n":{n}}}' for n in range(6)]
    assert all_paths(db, "backups") == []
    assert sorted(table.table_id for table in bq.list_tables("firestore_export")) == [
        "posts_raw_changelog",
        "posts_raw_latest",
    ]
    assert recover()["found"] == 0


def test_the_documented_example(start, cli):
    services = start(BACKUP_COLLECTION="")
    stream(services, back_up_posts(services, 3)[0])

    assert_shown("failures.md", "firestore-relay recover", cli("recover").output)


def test_a_dry_run_writes_nothing(start, cli, db, bq):
    back_up_posts(start(), 2)

    result = cli("recover", "--dry-run")

    assert "Would merge 2 backups" in result.stdout
    assert "posts_raw_changelog" in result.stderr
    assert (len(all_paths(db, "backups")), list(bq.list_datasets())) == (2, [])


def test_the_merge_reads_only_its_time_window_from_an_expiring_table(start, recover, bigquery_proxy):
    services, requests = start(), []
    back_up(services, rows_for(services, "posts/a", None, {}, time=datetime(2026, 3, 4, 12, tzinfo=UTC)))
    bigquery_proxy.rule = requests.append

    recover()

    (merge,) = [request.body.decode() for request in requests if b"MERGE" in request.body]
    assert (
        "BETWEEN TIMESTAMP '2026-03-04T11:00:00.000000Z' AND TIMESTAMP '2026-03-04T13:00:00.000000Z'" in merge
    )
    (table,) = [
        r.json() for r in requests if r.path.split("?")[0].endswith("/tables") and b"staging" in r.body
    ]
    assert datetime.fromtimestamp(int(table["expirationTime"]) / 1000, UTC) <= datetime.now(UTC) + timedelta(
        days=1
    )


def test_it_reads_the_extensions_backups(start, recover, db, bq, project):
    messages = recorded.load("messages.json")
    start(**messages["env"], EXCLUDE_FIELDS="r")
    for number, document in enumerate(messages["backupDocuments"].values()):
        url = f"http://{os.environ['FIRESTORE_EMULATOR_HOST']}/v1/projects/{project}/databases/(default)/documents"
        reply = urllib3.request(
            "PATCH", f"{url}/failed/{number}", json={"fields": document["fields"]}, timeout=60
        )
        assert reply.status == 200
    oldest = db.document("failed/1").get().to_dict()
    oldest["json"] |= {"event_id": "evt-oldest", "timestamp": "2026-03-04T05:06:07.123456789Z"}
    del oldest["json"]["old_data"]
    db.document("failed/oldest").set(oldest)

    assert list(recover()["left_alone"].values()) == [5]  # They name another project.
    start(**messages["env"], FORMER_SOURCES="demo-parity/(default)")
    assert recover()["cleared"] == 5

    found = rows(bq, order="event_id")
    assert [row["event_id"] for row in found] == ["evt-create", "evt-delete", "evt-oldest", "evt-update"]
    assert (found[3]["old_data"], found[3]["path_params"]) == ('{"a":1}', '{"uid":"u1"}')
    assert found[3]["pt"] == datetime(2026, 1, 2, 3, 4, 5, 500_000, UTC)
    assert json.loads(found[3]["data"]).keys() == {"a", "at"}


def test_each_row_goes_to_its_own_table_and_strangers_are_left_alone(start, recover, db, bq, project):
    services = start(
        ADDITIONAL_EXPORTS="orders,twin",
        ORDERS__COLLECTION_PATH="shops/{shop}/orders",
        ORDERS__TABLE_ID="orders",
        TWIN__COLLECTION_PATH="posts",
        TWIN__TABLE_ID="twin",
    )
    back_up(services, rows_for(services, "posts/a", None, {}, event_id="post"))
    back_up(services, rows_for(services, "posts/a", None, {}, event_id="post", export="twin"), "twin")
    for name, path in {"order": "shops/s/orders/o", "ambiguous": "posts/b", "foreign": "users/u"}.items():
        entry = rows_for(services, path, None, {}, event_id=name).entries[0]
        db.document("backups", name).set(entry | {"error_details": ""})
    db.document("backups/note").set({"text": "Not a backup"})

    assert recover("--export", "Orders")["cleared"] == 1
    report = recover()

    assert [event_ids(bq, f"{table}_raw_changelog") for table in ("posts", "twin", "orders")] == [
        ["post"],
        ["post"],
        ["order"],
    ]
    assert all_paths(db, "backups") == ["backups/ambiguous", "backups/foreign", "backups/note"]
    assert sum(report["left_alone"].values()) == 3


def test_backups_for_a_former_table_are_taken_only_when_adopted(start, recover, bq):
    back_up_posts(start(TABLE_ID="former"), 1)
    start(TABLE_ID="posts")
    former = f"{bq.project}.firestore_export.former_raw_changelog"

    assert recover()["left_alone"] == {f"for {former}": 1}
    assert recover("--adopt", former)["inserted"] == 1
    assert event_ids(bq) == ["e000"]


def test_an_oversized_row_is_put_together_and_its_task_then_succeeds(
    start, recover, queue, db, bq, bigquery_proxy
):
    services = start()
    before, after = ({"text": documents.incompressible(documents.FULL_DOCUMENT, seed)} for seed in (1, 2))
    bigquery_proxy.inject(Fault(status=503))
    services.export_trigger("default").handle(events.write("posts/a", before, after).event)
    bigquery_proxy.inject(None)

    recover()

    assert services.queued_rows().handle(queue.bodies[0], 1)
    (row,) = rows(bq)
    assert (json.loads(row["old_data"]), json.loads(row["data"])) == (before, after)
    assert all_paths(db, "backups") == []


def test_untransformed_rows_are_transformed_first(start, recover, serve, db, bq):
    def rewrite(row):
        if row["document_id"] == "000":
            return []
        return (
            [row | {"data": '"first"'}, row | {"data": '"second"'}] if row["document_id"] == "001" else [None]
        )

    back_up_posts(start(TRANSFORM_FUNCTION=serve(TransformFunction(rewrite)).url), 3)

    report = recover(status=1)

    assert [row["data"] for row in rows(bq, order="data")] == ['"first"', '"second"']
    assert [failure["path"] for failure in report["failed"]] == all_paths(db, "backups") == ["backups/e002"]

    start(TRANSFORM_FUNCTION="")
    assert "--skip-transform" in recover(status=1)["failed"][0]["reason"]
    assert recover("--skip-transform")["inserted"] == 1


def test_a_backup_stays_while_only_some_of_its_rows_are_there(start, recover, db):
    services = start()
    event_rows = rows_for(services, "posts/a", None, {}, event_id="e")
    stream(services, event_rows)
    back_up(
        services,
        event_rows._replace(entries=[*event_rows.entries, event_rows.entries[0] | {"insertId": "extra"}]),
    )

    assert "still lacks" in recover(status=1)["failed"][0]["reason"]
    assert db.document("backups/e").get().exists


def test_a_row_that_still_fails_stays_with_its_reason_and_holds_up_no_other(start, cli, db, bq):
    services = start()
    back_up_posts(services, 9)
    cli("provision")
    bq.query_and_wait("ALTER TABLE firestore_export.posts_raw_changelog ADD COLUMN score INT64")
    db.document("backups/e001").update({"json.timestamp": "yesterday"})
    db.document("backups/e002").update({"json.surprise": "1"})
    db.document("backups/e003").update({"json.score": "high"})
    db.document("backups/e004").update({"format_version": 2})
    db.document("backups/e005").update({"json": None, "parts": 2})

    lines = cli("recover", status=1).stdout

    assert event_ids(bq) == ["e000", "e006", "e007", "e008"]
    assert all_paths(db, "backups") == [f"backups/e00{n}" for n in range(1, 6)]
    for number, reason in enumerate(
        [
            "Its timestamp",
            "The changelog has no column surprise",
            "BigQuery rejected",
            "It has format version 2",
            "One of its parts",
        ],
        1,
    ):
        assert f"backups/e00{number} stays. {reason}" in lines


def test_two_at_once_add_no_row_twice(start, cli, db, bq, bigquery_proxy):
    back_up_posts(start(), 5)
    cli("provision")
    both_staged = threading.Barrier(2)

    def meet(request):
        if "/upload/" in request.path:
            both_staged.wait(60)

    bigquery_proxy.rule = meet

    runs = [subprocess.Popen(COMMAND) for _ in range(2)]

    assert [run.wait() for run in runs] == [0, 0]
    assert (event_ids(bq), all_paths(db, "backups")) == ([f"e{n:03}" for n in range(5)], [])


def test_a_merge_that_was_overtaken_can_no_longer_start(start, recover, db, bq, bigquery_proxy):
    """Local BigQuery runs one MERGE at a time. The real one would run both, and each would add the rows."""
    back_up_posts(start(), 2)
    held, release, job_ids = threading.Event(), threading.Event(), []

    def hold_the_first_merge(request):
        if b"MERGE" in request.body and not held.is_set():
            job_ids.append(request.json()["jobReference"]["jobId"])
            held.set()
            release.wait(60)

    bigquery_proxy.rule = hold_the_first_merge
    slow = subprocess.Popen(COMMAND)
    assert held.wait(60)

    assert recover()["inserted"] == 2
    release.set()

    assert slow.wait() == 0
    assert "MERGE" not in bq.get_job(job_ids[0], location="us").query
    assert (event_ids(bq), all_paths(db, "backups")) == (["e000", "e001"], [])


@pytest.mark.parametrize(
    ("step", "reaches_bigquery"),
    [(b"NEWLINE_DELIMITED_JSON", True), (b"MERGE", False), (b"MERGE", True), (b"WITH wanted", True)],
    ids=["after the load", "before the merge", "after the merge", "after the check"],
)
def test_killed_at_any_step_it_loses_no_row_and_adds_none_twice(
    step, reaches_bigquery, start, recover, db, bq, bigquery_proxy
):
    services = start()
    stream(services, back_up_posts(services, 3)[0])

    def kill(request):
        if step in request.body:
            run.kill()
            return Fault(drop_reply=True) if reaches_bigquery else Fault(status=503)
        return None

    bigquery_proxy.rule = kill
    run = subprocess.Popen(COMMAND)
    assert run.wait() == -9
    assert len(list(db.collection("backups").stream())) == 3
    bigquery_proxy.inject(None)

    recover()

    assert (event_ids(bq), all_paths(db, "backups")) == (["e000", "e001", "e002"], [])


def test_it_refuses_to_trade_real_backups_for_emulated_rows(configure, bigquery_proxy, cli):
    configure(COLLECTION_PATH="posts", BACKUP_COLLECTION="backups")

    assert "Unset BIGQUERY_EMULATOR_HOST" in cli("recover", status=2).stderr


@pytest.mark.parametrize(
    "damage",
    [
        {"json.timestamp": "0001-01-01T00:00:00Z", "json.operation": None},
        {"json.timestamp": "9999-12-31T23:59:59Z", "json.nonsense": 1},
        {"json.data": {"no": "text"}, "json.event_id": 7},
        {"json": "text"},
        {"parts": 1, "json": None},
    ],
    ids=str,
)
def test_a_damaged_backup_is_named_and_fails_alone(damage, start, recover, db, bq):
    back_up_posts(start(), 3)
    db.document("backups/e001").update(damage)
    db.document("backups/e001/relay_parts/0").set({"zlib": zlib.compress(b'[{"insertId": "e001"}]')})

    report = recover(status=1)

    assert [failure["path"] for failure in report["failed"]] == ["backups/e001"]
    assert event_ids(bq) == ["e000", "e002"]


def test_a_backup_from_the_year_one_is_merged(start, recover, db, bq):
    back_up_posts(start(), 2)
    db.document("backups/e001").update({"json.timestamp": "0001-01-01T00:00:00Z"})

    assert recover()["inserted"] == 2


def test_it_takes_the_backups_of_another_collection(start, recover, db, bq):
    back_up_posts(start(BACKUP_COLLECTION="failed"), 1)
    start()

    assert recover("--from", "failed")["cleared"] == 1
