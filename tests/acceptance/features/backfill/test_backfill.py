import json
import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from firestore_relay.emulator.loopback import Response
from firestore_relay.emulator.proxy import Fault
from firestore_relay.warehouse import partition_ranges, staging
from tests.support import emulators
from tests.support.doc_examples import assert_shown
from tests.support.documents import incompressible, put_all, rows, rows_for, stream
from tests.support.grpc_proxy import firestore_proxy
from tests.support.stand_ins import TransformFunction

KEY = "projects/demo-keys/locations/eu/keyRings/ring/cryptoKeys/key"


@pytest.fixture
def start(db, bq, configure):
    return lambda **params: configure(**{"COLLECTION_PATH": "posts", **params})


@pytest.fixture
def backfill(cli):
    def run(*flags, status=0):
        return json.loads(cli("backfill", "--json", *flags, status=status).stdout)["exports"]["default"]

    return run


def put_posts(db, count):
    put_all(db, {f"posts/{n:02}": {"n": n} for n in range(count)})


def paths(bq, table="posts_raw_changelog"):
    return [row["document_name"].split("/", 5)[5] for row in rows(bq, table)]


def test_it_prints_what_the_docs_show(start, cli, db):
    start()
    put_posts(db, 3)

    assert_shown("verify.md", "firestore-relay backfill", cli("backfill").output)


def test_rows_are_the_triggers_but_for_operation_time_and_id(start, backfill, bq, project):
    services = start(
        DATABASE="named",
        COLLECTION_PATH="users/{uid}/posts",
        WILDCARD_IDS="yes",
        EXCLUDE_FIELDS="secret",
        TABLE_PARTITIONING="DAY",
        TIME_PARTITIONING_FIELD="pt",
        TIME_PARTITIONING_FIRESTORE_FIELD="at",
        TIME_PARTITIONING_FIELD_TYPE="DATETIME",
    )
    fields = {
        "at": datetime.now(UTC),
        "secret": 1,
        "bytes": b"\x00",
        "big": 2**62 + 1,
        "list": [1.5, {"ü": None}],
    }
    written = emulators.firestore_client(project, "named").document("users/ü/posts/p").set(fields)
    stream(
        services,
        rows_for(services, "users/ü/posts/p", None, fields, database="named", time=written.update_time),
    )

    backfill()

    created, imported = rows(bq)
    assert imported["operation"] == "IMPORT"
    assert written.update_time < imported["timestamp"] <= datetime.now(UTC)
    assert imported | {key: created[key] for key in ("operation", "timestamp", "event_id")} == created
    assert imported["pt"]


def test_run_again_it_adds_a_row_only_for_a_changed_document(start, backfill, db, bq):
    start()
    put_posts(db, 3)
    assert backfill()["inserted"] == 3
    db.document("posts/01").set({"n": "changed"})

    assert (backfill()["inserted"], paths(bq)) == (1, ["posts/00", "posts/01", "posts/01", "posts/02"])


def test_a_write_made_during_the_import_wins(start, backfill, db, bq, bigquery_proxy):
    services = start()
    put_posts(db, 1)

    def write_before_the_merge(request):
        if b"MERGE" in request.body:
            time = db.document("posts/00").set({"n": "newer"}).update_time
            stream(services, rows_for(services, "posts/00", {"n": 0}, {"n": "newer"}, time=time))

    bigquery_proxy.rule = write_before_the_merge
    backfill()

    assert [row["data"] for row in rows(bq, "posts_raw_latest")] == ['{"n":"newer"}']
    assert len(rows(bq)) == 2


@pytest.mark.parametrize(
    ("pattern", "wanted"),
    [
        ("users/{uid}/posts", ["users/ghost/posts/2", "users/u/posts/1"]),
        ("users/u/posts", ["users/u/posts/1"]),
        ("users/u/{any}", ["users/u/likes/7", "users/u/posts/1"]),
        ("{top}", ["posts/4", "users/u"]),
        (
            "{path=**}/posts",
            [
                "posts/4",
                "users/ghost/posts/2",
                "users/u/posts/1",
                "users/u/posts/1/posts/5",
                "users2/u/posts/3",
            ],
        ),
    ],
)
def test_a_wildcard_path_takes_only_matching_documents(pattern, wanted, start, backfill, db, bq):
    start(COLLECTION_PATH=pattern)
    everything = [
        "users/u",
        "users/u/posts/1",
        "users/ghost/posts/2",
        "users2/u/posts/3",
        "posts/4",
        "users/u/posts/1/posts/5",
        "users/u/likes/7",
    ]
    put_all(db, {path: {} for path in everything})

    backfill()

    assert paths(bq) == wanted


def test_a_dry_run_counts_and_writes_nothing(start, cli, db, bq):
    start()
    put_posts(db, 3)

    assert "Would read 3 documents" in cli("backfill", "--dry-run").stdout
    assert not list(bq.list_datasets())


def test_killed_it_resumes_without_reading_again_what_it_had_merged(
    start, backfill, db, bq, bigquery_proxy, monkeypatch
):
    start()
    put_posts(db, 20)
    merges = []

    def kill_at_the_third_merge(request):
        if b"MERGE" in request.body:
            merges.append(request)
            if len(merges) == 3:
                run.kill()  # The merge still goes through, but no checkpoint says so.

    bigquery_proxy.rule = kill_at_the_third_merge
    run = subprocess.Popen([sys.executable, "-m", "firestore_relay", "backfill", "-b", "2"])
    assert run.wait() == -9

    with firestore_proxy(os.environ["FIRESTORE_EMULATOR_HOST"]) as firestore:
        monkeypatch.setenv("FIRESTORE_EMULATOR_HOST", firestore.host)
        report = backfill()

    assert (report["resumed_after"], report["read"]) == ("posts/05", 14)
    assert firestore.replies in (14, 15)  # One may only mark the end.
    assert paths(bq) == [f"posts/{n:02}" for n in range(20)]
    assert not [table for table in bq.list_tables("firestore_export") if "checkpoint" in table.table_id]


@pytest.mark.parametrize("cause", ["--restart", "new table"])
def test_a_checkpoint_is_set_aside(cause, start, backfill, cli, db, bq, bigquery_proxy):
    start()
    put_posts(db, 4)
    merges = []

    def refuse_the_second_merge(request):
        merges.extend([request] * (b"MERGE" in request.body))
        return Fault(status=400) if len(merges) == 2 and request is merges[1] else None

    bigquery_proxy.rule = refuse_the_second_merge
    assert "An injected fault" in cli("backfill", "-b", "2", status=1).stderr
    if cause == "new table":
        bq.delete_table("firestore_export.posts_raw_changelog")

    assert backfill(*["--restart"] * (cause == "--restart"))["read"] == 4
    assert len(paths(bq)) == 4


def test_failures_are_named_and_set_the_exit_status(start, backfill, serve, db, bq, tmp_path):
    outcomes = {"00": lambda row: [], "01": lambda row: [None], "02": lambda row: [row | {"surprise": 1}]}
    transform = serve(
        TransformFunction(
            lambda row: outcomes.get(row["document_id"], lambda row: [row | {"data": "1"}])(row)
        )
    )
    start(TRANSFORM_FUNCTION=transform.url)
    put_posts(db, 4)

    report = backfill("--failed-batch-output", "failed.txt", status=1)

    assert (report["filtered"], report["failed"], report["inserted"]) == (1, 2, 1)
    assert (tmp_path / "failed.txt").read_text().split() == ["posts/01", "posts/02"]
    assert [row["data"] for row in rows(bq)] == ["1"]


def test_the_staging_table_has_the_changelogs_key(start, backfill, db, bigquery_proxy):
    start(KMS_KEY_NAME=KEY, DATASET_LOCATION="eu")
    put_posts(db, 1)
    requests = []
    bigquery_proxy.rule = requests.append

    backfill()

    (table,) = [
        r.json() for r in requests if r.path.split("?")[0].endswith("/tables") and b"staging" in r.body
    ]
    assert table["encryptionConfiguration"] == {"kmsKeyName": KEY}
    assert table["tableReference"]["datasetId"] == "firestore_export"


def test_no_merge_touches_more_partitions_than_bigquery_allows(
    start, backfill, db, bq, bigquery_proxy, monkeypatch
):
    monkeypatch.setattr(partition_ranges, "MAX_PARTITIONS", 3)
    start(
        TABLE_PARTITIONING="HOUR",
        TIME_PARTITIONING_FIELD="pt",
        TIME_PARTITIONING_FIRESTORE_FIELD="at",
        TIME_PARTITIONING_FIELD_TYPE="TIMESTAMP",
    )
    now = datetime.now(UTC)
    put_all(db, {f"posts/{n}": {"at": now - timedelta(hours=n // 2)} for n in range(8)})
    requests = []
    bigquery_proxy.rule = requests.append

    assert backfill()["inserted"] == 8
    assert sum(b"MERGE" in request.body for request in requests) == 2


def test_large_documents_span_several_load_jobs(start, backfill, cli, db, bigquery_proxy):
    start()
    text = incompressible(900_000)
    put_all(db, {f"posts/{n}": {"text": text} for n in range(22)})
    sizes = []
    bigquery_proxy.rule = lambda request: sizes.append(len(request.body))

    assert backfill()["inserted"] == 22

    assert max(sizes) < staging.LOAD_BYTES + 1_000_000 < sum(sizes)
    assert "22 documents: 0 missing, 0 stale" in cli("verify", "--settle", "0").stdout


def test_it_takes_the_flags_of_the_extensions_import_script_without_any_codebase(
    db, bq, cli, project, monkeypatch
):
    monkeypatch.delenv("GCLOUD_PROJECT")
    put_all(db, {"users/u/notes/1": {}, "notes/2": {}, "other/3": {}})

    cli(
        *f"backfill --non-interactive -P {project} -B {bq.project} -q true -s notes -t imported".split(),
        *["-b", "300", "-l", "us", "-m", "false", "-u", "-e", "true", "--firestore-instance-id", "(default)"],
    )

    assert paths(bq, "imported_raw_changelog") == ["notes/2", "users/u/notes/1"]


def test_it_stops_early_when_the_transform_always_fails_and_goes_on_later(
    start, cli, backfill, serve, db, bq, tmp_path
):
    transform, failed = serve(TransformFunction()), tmp_path / "failed.txt"
    start(TRANSFORM_FUNCTION=transform.url)
    put_all(db, {f"posts/{n:03}": {"n": n} for n in range(400)})
    healthy, seen, down = transform.behave, set(), True

    def fail_on_one_and_go_down_at_20(request):
        number = int(request.json()["data"][0]["json"]["document_id"])
        fails = number == 1 or (down and (number >= 20 or number in seen))
        seen.add(number)
        return Response.of(500, {}) if fails else healthy(request)

    transform.behave = fail_on_one_and_go_down_at_20
    said = cli("backfill", "--failed-batch-output", failed, status=1).stderr

    assert "goes on where it stopped" in said
    assert len(transform.requests) < 150
    down = False
    assert backfill("--failed-batch-output", failed, status=1)["read"] < 395
    assert len(rows(bq)) == 399
    assert failed.read_text().split() == ["posts/001"]
