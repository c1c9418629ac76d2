"""What users have stored must open in every later release."""

import json
import uuid
from base64 import b64decode
from datetime import UTC, datetime, timedelta

import pytest
from google.cloud.bigquery import SchemaField, Table

from firestore_relay.emulator.proxy import Fault
from firestore_relay.warehouse import merge_lease
from tests.support import recorded
from tests.support.claims_world import MEMBER_DOCUMENTS, SIGNALS, World, shop_claims
from tests.support.documents import all_paths, back_up, put_all, rows, rows_for
from tests.support.jobs import Dispatcher


@pytest.fixture(params=["stored_v1.json"])
def stored(request, db):
    content = recorded.load(request.param)
    for path, fields in content["documents"].items():
        put_all(db, {path: {"zlib": b64decode(fields["zlib"])} if "zlib" in fields else fields})
    return content


@pytest.fixture
def services(bq, configure):
    return configure(COLLECTION_PATH="posts", BACKUP_COLLECTION="backups")


def titles(bq):
    return [json.loads(row["data"])["title"] for row in rows(bq, order="document_id")]


def test_backups_are_recovered(stored, services, cli, bq):
    cli("recover")

    assert titles(bq) == ["large", "plain"]


def test_tasks_are_delivered(stored, services, bq):
    for task in stored["tasks"]:
        assert services.queued_rows().handle(json.dumps({"data": task}).encode(), 0)

    assert titles(bq) == ["large", "queued"]


def test_a_backfill_resumes(stored, services, cli, db, bq):
    put_all(db, {f"posts/{title}": {"title": title} for title in "abc"})
    cli("provision")
    created = bq.get_table("firestore_export.posts_raw_changelog").created
    table = Table(
        f"{bq.project}.firestore_export.posts_backfill_checkpoint", [SchemaField("unused", "STRING")]
    )
    table.description = json.dumps(stored["checkpoint"]).replace("CREATED", str(created))
    bq.create_table(table)

    cli("backfill")

    assert titles(bq) == ["c"]


def sample(name):
    text = json.dumps(recorded.load("state_v1.json")[name])
    return json.loads(
        text.replace("NOW", datetime.now(UTC).isoformat()).replace("_ID", f"_{uuid.uuid4().hex}")
    )


@pytest.fixture
def lease(services, db):
    """Stores an interrupted recovery's lease, and a backup that waits."""
    ((path, fields),) = sample("lease").items()
    put_all(db, {path: fields})
    back_up(services, rows_for(services, "posts/a", None, {"title": "a"}))
    return db.document(path)


def test_a_lease_is_taken_over_and_its_job_can_no_longer_start(lease, cli, bq, db):
    job_id = lease.get().get("job_id")

    cli("recover")

    assert (titles(bq), all_paths(db, "backups")) == (["a"], [])
    assert bq.get_job(job_id).done()


def test_a_lease_whose_job_may_not_be_looked_at_expires(lease, cli, bq, bigquery_proxy, monkeypatch):
    job_id = lease.get().get("job_id").encode()
    bigquery_proxy.rule = lambda r: Fault(status=403) if job_id in r.body + r.path.encode() else None
    assert "at the latest" in cli("recover", status=1).output

    monkeypatch.setattr(merge_lease, "LEASE", timedelta(0))
    cli("recover")

    assert titles(bq) == ["a"]


def test_a_newer_lease_is_refused(lease, cli):
    lease.update({"format_version": 2})
    assert "was written by a newer firestore-relay" in cli("recover", status=1).output


def test_a_signal_and_a_list_of_candidates_are_read():
    world = World(**MEMBER_DOCUMENTS, **SIGNALS)
    world.auth.users["ann"] = {}
    for path, fields in (sample("signal") | sample("candidates")).items():
        world.firestore.put(path, fields)

    world.sync.sync("ann")
    assert world.effects() == ["revoke", "signal"]

    world.firestore.put("orgs/a/members/ann", {})
    world.sync.sync("ann")
    assert world.auth.users["ann"] == shop_claims("a")


def test_a_job_goes_on(services, configure, queue, cli, db, bq):
    services = configure(STATE_COLLECTION="state")
    put_all(db, sample("job") | {f"posts/{title}": {"title": title} for title in "abc"})
    cli("provision")
    queue.bodies.append(json.dumps({"data": sample("job task")}).encode())

    Dispatcher(services, queue).drain()

    assert (services.jobs().get("backfill-1").state, titles(bq)) == ("done", ["b", "c"])


def test_the_status_document_and_an_erasure_are_read(services, configure, cli, db):
    services = configure(STATE_COLLECTION="state")
    back_up(services, rows_for(services, "posts/a", None, {"title": "a"}))
    put_all(db, sample("board") | sample("erasure"))

    assert "1 differences were not repaired" in cli("status", status=1).output
    assert json.loads(cli("erase", "--resume", "--yes", "--json").stdout)["removed"]["backups"] == 1
