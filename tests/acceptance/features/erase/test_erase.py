import json
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec
import pytest

from firestore_relay import Relay
from firestore_relay.changelog.digest import key_of
from firestore_relay.erasure import rows as erased_rows
from firestore_relay.erasure.paths import ErasedPaths
from firestore_relay.export.task_format import task_for
from firestore_relay.features.erase import erasure as operation
from firestore_relay.features.erase import passes
from firestore_relay.upkeep.run import run_upkeep
from firestore_relay.warehouse import partition_ranges
from firestore_relay.warehouse.staging import Staging
from tests.support import changelogs, zetasql
from tests.support.bigquery_rules import StreamingBuffer, load
from tests.support.documents import all_paths, back_up, incompressible, put_all, rows, rows_for, stream
from tests.support.jobs import Dispatcher

ADA = "ada@example.com"
EARLIER = datetime.now(UTC) - timedelta(hours=3)


@pytest.fixture
def services(provisioned, queue):
    return provisioned(
        COLLECTION_PATH="{parent=**}/users",
        BACKUP_COLLECTION="backups",
        STATE_COLLECTION="state",
        UPKEEP_SCHEDULE="every 15 minutes",
    )


@pytest.fixture
def current_table(monkeypatch):
    monkeypatch.setenv("CURRENT_TABLE", "true")


def written(services, path, time=EARLIER, **fields):
    return rows_for(services, path, None, {"path": path, **fields}, time=time)


def ids(bq, table="posts_raw_changelog"):
    return [row["document_id"] for row in rows(bq, table)]


def everything(db, bq):
    tables = [changelogs.select(bq, table.reference) for table in bq.list_tables("firestore_export")]
    documents = [
        db.document(path).get().to_dict() for name in ("backups", "state") for path in all_paths(db, name)
    ]
    return str([tables, documents])


@pytest.mark.usefixtures("current_table")
def test_no_trace_is_left_and_nothing_else_goes(services, export, erase, cli, db, bq, bigquery_proxy):
    for name in (ADA, f"{ADA}.au"):
        stream(services, written(services, f"users/{name}"))
        back_up(services, written(services, f"users/{name}"))
    back_up(services, written(services, f"users/{ADA}", big=incompressible(1_000_000)))
    theirs = {"insertId": "1", "json": written(services, f"users/{ADA}").rows[0]}
    db.document("backups/of-the-extension").set(theirs)
    cli("refresh")
    bigquery = services.bigquery(export)
    staging = Staging(bigquery, export, bigquery.table(export.changelog))
    staging.add("all", [written(services, f"users/{name}").rows[0] for name in (ADA, f"{ADA}.au")])
    staging.flush()

    receipt = erase(f"users/{ADA}")

    assert list(receipt["removed"].values()) == [3, 1, 1, 1]
    assert (receipt["state"], receipt["pending"]) == ("erased", {})
    assert any("time travel" in place for place in receipt["beyond_reach"])
    assert ADA not in everything(db, bq).replace(f"{ADA}.au", "") + str(bigquery_proxy.jobs)
    assert ids(bq) == ids(bq, "posts_current") == [f"{ADA}.au"]
    assert len(all_paths(db, "backups")) == 1


def test_a_users_own_table_is_left_alone_whatever_its_name(services, export, erase, bq):
    stream(services, written(services, "users/a"))
    bq.query_and_wait(f"CREATE TABLE firestore_export.posts_staging_1 AS SELECT * FROM `{export.changelog}`")

    erase("users/a")

    assert (ids(bq), ids(bq, "posts_staging_1")) == ([], ["a"])


def test_recursive_takes_what_is_below_and_no_neighbour(services, erase, bq):
    paths = [
        "users/a",
        "users/a/users/1",
        "users/a/x/y/users/2",
        "users/ab",
        "users/ab/users/3",
        "orgs/o/users/4",
    ]
    stream(services, *(written(services, path) for path in paths))

    erase("users/ab")
    erase("users/a", "orgs/o/users", "--recursive")

    assert ids(bq) == ["3"]


def test_the_rows_that_the_extension_garbled_go_too(services, erase, bq):
    stream(services, written(services, "users/zoë"), written(services, "users/zoÃ«"))
    erase("users/zoë")

    assert ids(bq) == []


@pytest.mark.parametrize("living", ["users/a", "users/a/users/1", "users/a/x/y/users/2"])
def test_it_refuses_what_still_exists(living, services, cli, db, bq):
    stream(services, written(services, "users/gone"))
    put_all(db, {living: {}, "users/gone2/users/1": {}})

    said = cli("erase", "users/gone", "users/a", "--recursive", "--yes", status=1).stderr

    assert f"still has {living}," in said
    assert (ids(bq), all_paths(db, "state")) == (["gone"], [])


def test_recover_and_a_queued_task_do_not_bring_it_back(services, export, erase, cli, db, bq):
    late, other = written(services, "users/a"), written(services, "users/b")
    erase("users/a", status=1)
    back_up(services, late)
    cli("recover")
    for event_rows in (late, other):
        task = task_for("default", str(export.changelog), event_rows, None)
        assert services.queued_rows().handle(msgspec.json.encode({"data": task}), 0)

    assert (ids(bq), all_paths(db, "backups")) == (["b"], [])


@pytest.mark.usefixtures("current_table")
def test_upkeep_removes_a_redelivered_event_and_keeps_a_new_document(services, erase, bq):
    erase("users/a", status=1)
    anew = written(services, "users/a", datetime.now(UTC))
    stream(services, written(services, "users/a"), anew)

    assert run_upkeep(services)["failed"] == {}
    assert [row["event_id"] for row in rows(bq) + rows(bq, "posts_current")] == [anew.event_id] * 2


def test_a_running_job_does_not_bring_it_back(services, cli, queue, db, bq, bigquery_proxy):
    put_all(db, {"users/a": {}, "users/b": {}})

    def erase_before_the_load(job):
        if "load" in job:
            bigquery_proxy.job_rule = lambda job: None
            db.document("users/a").delete()
            operation.erase(services, ["users/a"])

    bigquery_proxy.job_rule = erase_before_the_load
    cli("backfill", "--remote", "--detach")
    Dispatcher(services, queue).drain()

    assert ids(bq) == ["b"]


def test_a_verify_job_outlives_an_erasure_from_its_tables(services, erase, cli, queue, db, bq):
    put_all(db, {f"users/{name}": {} for name in "abc"})
    cli("verify", "--repair", "--settle", "0", "--remote", "--detach")
    dispatcher = Dispatcher(services, queue)
    while not any(table.table_id.endswith("_suspects") for table in bq.list_tables("firestore_export")):
        assert dispatcher.wave()

    db.document("users/a").delete()
    removed = erase("users/a")["removed"]
    dispatcher.drain()

    assert [count for place, count in removed.items() if place.endswith("_suspects")] == [1]
    assert [job["state"] for job in json.loads(cli("jobs", "list", "--json").stdout)["jobs"]] == ["done"]
    assert ids(bq) == ["b", "c"]


@pytest.mark.usefixtures("current_table")
def test_fresh_rows_are_pending_until_upkeep_can_delete_them(services, export, cli, bq, bigquery_proxy):
    deletion = rows_for(services, "users/a", {"name": "Ada"}, None)
    stream(services, written(services, "users/a"), deletion)
    buffer = StreamingBuffer(bq, bigquery_proxy, export)
    buffer.fresh = {deletion.event_id}

    assert "It is pending" in cli("erase", "users/a", "--yes").stdout
    run_upkeep(services)
    assert [row["operation"] for row in rows(bq)] == ["DELETE"]
    assert "1 with rows pending" in cli("status").stdout

    buffer.fresh = set()
    run_upkeep(services)
    assert ids(bq) == ids(bq, "posts_raw_current") == []
    assert "0 with rows pending" in cli("status").stdout


def test_once_nothing_can_be_in_flight_the_record_forgets_even_the_digests(services, erase, db, monkeypatch):
    (erasure,) = erase("users/a", status=1)["erasures"]
    record = db.document(f"state/erasures/relay_erasures/{erasure}")
    run_upkeep(services)
    assert (record.get().get("state"), len(record.get().get("keys"))) == ("open", 1)

    monkeypatch.setattr(passes, "IN_FLIGHT", timedelta(0))
    run_upkeep(services)
    assert (record.get().get("state"), record.get().get("keys")) == ("finished", [])


def test_where_a_field_fills_the_timestamp_a_new_document_is_looked_up(db, bq, configure, erase, cli):
    services = configure(
        COLLECTION_PATH="users",
        STATE_COLLECTION="state",
        TABLE_PARTITIONING="DAY",
        TIME_PARTITIONING_FIELD="timestamp",
        TIME_PARTITIONING_FIRESTORE_FIELD="at",
    )
    stream(services, written(services, "users/a", at=datetime.now(UTC) + timedelta(9)))
    erase("users/a")
    assert ids(bq) == []

    put_all(db, {"users/a": {}})
    stream(services, written(services, "users/a", at=EARLIER))
    cli("erase", "--resume")
    assert ids(bq) == ["a"]


def test_a_file_as_people_save_it_and_more_paths_than_a_record_holds(services, export, erase, bq, tmp_path):
    load(bq, export.changelog, [written(services, f"users/{n}").rows[0] for n in (1, 2, "c d", 5999, 6000)])
    name = f"projects/{services.settings.project}/databases/(default)/documents/users/2"
    lines = [" /users/1/ ", "", name, '"users/c d"', *(f"users/{n}" for n in range(3, 6000))]
    (tmp_path / "paths.txt").write_text("\r\n".join(lines), "utf-8-sig")

    receipt = erase("--from-file", "paths.txt", status=1)

    assert (len(receipt["erasures"]), len(receipt["unmatched"])) == (2, 5996)
    assert ids(bq) == ["6000"]


def test_bad_usage_removes_nothing(services, cli, bq):
    stream(services, written(services, "users/a"))

    for arguments, words in {
        "users/a": "--yes",
        "--yes": "Name a document",
        "users --yes": "--recursive",
        "/ --yes": "no path",
        "users/\udcff --yes": "not UTF-8",
        "--from-file /dev/zero --yes": "too long",
    }.items():
        assert words in cli("erase", *arguments.split(), status=2).stderr
    assert "Would remove" in cli("erase", "users/a", "--dry-run").stdout
    assert ids(bq) == ["a"]


def test_it_needs_the_state_collection(db, bq, configure, cli):
    configure(COLLECTION_PATH="users")

    assert "STATE_COLLECTION" in cli("erase", "users/a", "--yes", status=2).stderr


def under(source, event_rows):
    """Returns the same event, as the database PROJECT/DATABASE would name it."""
    project, database = source.split("/")
    name = f"projects/{project}/databases/{database}/documents/{event_rows.document_name.split('/', 5)[5]}"
    entries = [entry | {"json": entry["json"] | {"document_name": name}} for entry in event_rows.entries]
    return event_rows._replace(document_name=name, entries=entries)


def projects(bq):
    return [row["document_name"].split("/")[1] for row in rows(bq)]


def test_another_source_keeps_its_rows_and_a_former_name_does_not(services, configure, erase, cli, db, bq):
    services = configure(FORMER_SOURCES="former/(default)", OTHER_SOURCES="other/(default)")
    events = [under(f"{name}/(default)", written(services, "users/a")) for name in ("former", "other")]
    stream(services, written(services, "users/a"), *events)
    _, kept = (back_up(services, event_rows) for event_rows in events)

    receipt = erase("users/a")

    assert (receipt["state"], projects(bq), all_paths(db, "backups")) == ("erased", ["other"], [kept])

    recovered, queued = (under("other/(default)", written(services, "users/a")) for _ in range(2))
    back_up(services, recovered)
    cli("recover")
    task = task_for("default", str(services.settings.exports["default"].changelog), queued, None)
    assert services.queued_rows().handle(msgspec.json.encode({"data": task}), 0)
    assert projects(bq) == ["other"] * 3


def test_rows_under_an_unknown_root_are_named_and_keep_the_erasure_open(
    services, configure, erase, cli, db, bq, monkeypatch
):
    stream(services, written(services, "users/a"), under("old/db", written(services, "users/a")))
    monkeypatch.setattr(passes, "IN_FLIGHT", timedelta(0))

    receipt = erase("users/a", status=1)

    assert (receipt["state"], projects(bq)) == ("incomplete", ["old"])
    assert receipt["unclassified"] == {"projects/old/databases/db/documents": 1}
    assert "- 1 row: Add old/db to FORMER_SOURCES" in cli("erase", "--resume", status=1).stdout
    assert "Add old/db to FORMER_SOURCES" in cli("status", status=1).stdout

    configure(FORMER_SOURCES="old/db")
    assert (erase("--resume")["state"], projects(bq)) == ("erased", [])
    assert "No erasure is open" in cli("erase", "--resume").stdout


def test_each_entry_of_a_list_is_erased_or_named(services, export, erase, cli, bq, tmp_path):
    load(bq, export.changelog, [written(services, f"users/{name}").rows[0] for name in ("ada", "bob", "cem")])
    elsewhere = "projects/other/databases/(default)/documents/users/cem"
    entries = ["users/ada", " accounts/u4", "users/Bob", "users", elsewhere]
    (tmp_path / "list.csv").write_text("users,asked\n" + "".join(f"{e},2026-01-05\n" for e in entries))
    arguments = ["--from-file", "list.csv"]

    preview = cli("erase", *arguments, "--recursive", "--dry-run", status=1)
    receipt = erase(*arguments, status=1)

    assert "not erased:\n- users,asked" in preview.stderr
    assert re.search(r"raw_changelog +1 ", preview.stdout)
    assert '- "users/Bob" matches no row' in preview.stdout
    assert (receipt["state"], ids(bq)) == ("incomplete", ["bob", "cem"])
    assert receipt["unmatched"] == {
        "accounts/u4": "matches no export",
        "users/Bob": "matches no row",
        "users,2026-01-05": "is no path of a document. To erase a collection, give it as an argument",
        elsewhere: "matches no export: it is in another project or database",
    }


@pytest.mark.usefixtures("current_table")
def test_a_dry_run_previews_living_documents_through_either_door(services, export, erase, db, bq):
    stream(services, written(services, "users/a"))
    put_all(db, {"users/a": {}})

    printed = erase("users/a", "--dry-run")
    receipt = Relay().erase("users/a", dry_run=True)

    assert printed["removed"] == receipt.removed
    assert receipt.removed[str(export.changelog)] == 1
    assert printed["still_exist"] == receipt.still_exist == ["users/a"]
    assert (printed["state"], ids(bq), all_paths(db, "state")) == ("preview", ["a"], [])


def test_a_living_document_is_not_taken_for_a_garbled_spelling(services, export, erase, db, bq):
    (row,) = written(services, "users/a").rows
    load(
        bq, export.changelog, [row, row | {"document_name": f"{row['document_name']} ", "document_id": "a "}]
    )
    put_all(db, {"users/a": {}})

    erase("users/a ")

    assert ids(bq) == ["a"]


@pytest.mark.usefixtures("current_table")
def test_a_repair_can_mark_a_new_document_as_deleted(services, export, erase, cli, bq):
    stream(services, written(services, "users/a"), written(services, "users/b"))
    erase("users/a", "users/b")
    # users/a is created anew, and the event of its deletion is lost. An old event of users/b comes again.
    stream(services, written(services, "users/a", datetime.now(UTC)), written(services, "users/b"))

    cli("verify", "--repair", "--settle", "0")
    erase("--resume")

    assert [(row["document_id"], row["operation"]) for row in rows(bq)] == [("a", "CREATE"), ("a", "DELETE")]
    assert ids(bq, "posts_raw_latest") == []

    # Once retention has taken the rows that it superseded, it marks nothing, and only holds the name.
    bq.query_and_wait(f"DELETE FROM `{export.changelog}` WHERE operation = 'CREATE'")
    erase("--resume")

    assert rows(bq) == []


def test_upkeep_finishes_an_erasure_whatever_the_cap_on_bytes(services, configure, erase, bq, bigquery_proxy):
    erase("users/a", status=1)
    stream(services, written(services, "users/a"))
    over = ("bytesBilledLimitExceeded", "Query exceeded limit for bytes billed")
    bigquery_proxy.job_rule = lambda job: over if job.get("query", {}).get("maximumBytesBilled") else None

    assert "erase" not in run_upkeep(configure(MAX_BYTES_BILLED="1GB"))["failed"]
    assert ids(bq) == []


def test_pending_rows_hold_up_only_their_own_erasure(
    services, export, erase, db, bq, bigquery_proxy, monkeypatch
):
    deletion = rows_for(services, "users/b", {}, None)
    stream(services, deletion)
    StreamingBuffer(bq, bigquery_proxy, export).fresh = {deletion.event_id}
    erasures = erase("users/a", status=1)["erasures"] + erase("users/b")["erasures"]
    monkeypatch.setattr(passes, "IN_FLIGHT", timedelta(0))

    assert erase("--resume")["state"] == "pending"
    records = [db.document(f"state/erasures/relay_erasures/{each}").get() for each in erasures]
    assert [record.get("state") for record in records] == ["finished", "open"]


def test_an_erasure_that_the_last_release_left_open_finishes(services, export, db, bq):
    sample = json.loads(Path(__file__).with_name("open_erasure_v1.json").read_text())
    put_all(db, sample)
    (path,) = sample
    before = datetime.fromisoformat(sample[path]["cutoff"]) - timedelta(hours=1)
    paths = ["users/ada", "users/ada/users/1", "users/bob"]
    load(bq, export.changelog, [written(services, each, before).rows[0] for each in paths])

    assert run_upkeep(services)["failed"] == {}
    assert (ids(bq), db.document(path).get().get("state")) == (["bob"], "finished")


def test_a_deletion_from_too_many_partitions_is_split(db, bq, configure, cli, bigquery_proxy, monkeypatch):
    services = configure(
        COLLECTION_PATH="users", TABLE_PARTITIONING="DAY", TIME_PARTITIONING_FIELD="timestamp"
    )
    export = services.settings.exports["default"]
    cli("provision")
    load(
        bq, export.changelog, [written(services, "users/a", EARLIER - timedelta(n)).rows[0] for n in range(5)]
    )
    monkeypatch.setattr(partition_ranges, "MAX_PARTITIONS", 2)
    bigquery = services.bigquery(export)
    # Local BigQuery reports neither of these.
    table = bigquery.table(export.changelog)._replace(partitions=5, requires_partition_filter=True)
    paths = ErasedPaths({key_of("users/"): datetime.now(UTC)}, frozenset({1}))
    bigquery_proxy.jobs.clear()

    for each in (export._replace(partitioning=export.partitioning._replace(source=("at",))), export):
        assert erased_rows.ErasedRows(bigquery, each, table, paths).count() == 5
    assert erased_rows.ErasedRows(bigquery, export, table, paths).delete() == 5

    assert sum(sql.startswith("DELETE") for sql in bigquery_proxy.statements) == 3
    for sql in bigquery_proxy.statements:
        zetasql.check(sql, {str(export.changelog): export.columns}, ["cutoffs"])
