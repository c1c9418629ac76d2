"""A restore as a job on the deployed functions."""

import json
from collections import Counter
from datetime import UTC, datetime

import pytest

from firestore_relay.adapters.firestore.client import Firestore
from firestore_relay.core.errors import ServiceError
from firestore_relay.features.timeline.restore import writer
from tests.support import recorded
from tests.support.jobs import Dispatcher
from tests.support.judged_sql import JudgedSql
from tests.support.timeline import restore, undo, written

STATE = {"STATE_COLLECTION": "relayState"}


def started(cli, *arguments):
    return restore(cli, *arguments, "--yes", "--remote", "--detach")["job"]


def shown(cli, job, status=0):
    return json.loads(cli("jobs", "show", job, "--json", status=status).stdout)


def spoil(history, paths):
    """Gives the time before the damage, and the documents as they were then."""
    history.write({path: {"text": "confidential"} for path in paths})
    to, good = history.now(), history.snapshot()
    history.write({path: {"text": "broken"} for path in paths})
    history.deliver()
    return to, good


def test_it_compares_side_by_side_at_one_pace_over_several_exports_and_stores_no_contents(
    start, cli, queue, db, bq, bigquery_proxy, monkeypatch
):
    posts = {"ADDITIONAL_EXPORTS": "posts", "POSTS__COLLECTION_PATH": "users/{uid}/posts"}
    limits = {"JOB_STEP_DOCUMENTS": "10", "MAX_INSTANCES": "6"}
    history = start(COLLECTION_PATH="users", POSTS__TABLE_ID="own", **limits, **posts, **STATE)
    to, good = spoil(history, ["users/ada", "users/adam", *(f"users/ada/posts/{n}" for n in range(45))])
    broken, judged, pauses = history.snapshot(), JudgedSql(bq, bigquery_proxy), []
    monkeypatch.setattr(writer, "FIRST_RATE", 1)
    monkeypatch.setattr(writer, "time", type("Clock", (), {"sleep": pauses.append, "monotonic": lambda: 0}))

    job = started(cli, "users/ada", "--recursive", "--to", to)
    dispatcher, widest = Dispatcher(history.services, queue), Counter()
    while phase := queue.bodies and history.services.jobs().get(job).phase:
        widest[phase] = max(widest[phase], dispatcher.wave())

    report = shown(cli, job)
    assert (report["rewritten"], history.snapshot()) == (46, good | {"users/adam": broken["users/adam"]})
    # One writer has the user. Three share the posts, so each takes three seconds for a write.
    assert (widest["restore"], sum(pauses)) == (3, pytest.approx(1 + 45 * 3))
    assert "confidential" not in str(
        [each.to_dict() for each in db.collection("relayState").recursive().get()]
    )
    job = started(cli, "--undo", report["id"])
    dispatcher.drain()
    assert (written(shown(cli, job)), history.snapshot()) == ((46, 0, 0), broken)
    judged.check("CLUSTER BY `sort_key`", "sort_key > @after", "is_undo")


def test_each_document_counts_once_though_steps_repeat_an_erasure_comes_and_tables_go(
    start, cli, queue, bq, monkeypatch
):
    history = start(JOB_STEP_DOCUMENTS="4", **STATE)
    to, good = spoil(history, [f"orders/{n}" for n in range(12)])
    commit, lost = Firestore.commit, []

    def losing_the_reply(firestore, writes):
        version = commit(firestore, writes := list(writes))
        if writes[0].path.startswith("orders/") and not lost:
            lost.append(writes)
            raise ServiceError("No reply")
        return version

    monkeypatch.setattr(Firestore, "commit", losing_the_reply)
    job, dispatcher = started(cli, "orders", "--to", to), Dispatcher(history.services, queue)
    while not lost:
        dispatcher.deliver(queue.bodies.pop(0))

    assert f"jobs cancel {job}" in cli("restore", "--undo", shown(cli, job)["id"], status=1).stderr
    erased = next(path for path, fields in history.snapshot().items() if fields != good[path])
    cli("erase", erased, "--history-only", "--yes")
    for table in bq.list_tables("firestore_export"):
        if "staging" in table.table_id:
            bq.delete_table(table)  # As `redact` does.
    dispatcher.drain()

    report = shown(cli, job)
    assert (report["rewritten"], report["unchanged"], report["documents"]) == (11, 0, {"erased": [erased]})


@pytest.mark.parametrize("phase", ["check", "query", "scan", "compare"])
def test_a_job_that_release_0_3_0_left_open_finishes(phase, start, cli, queue, db):
    history = start(**STATE)
    to, good = spoil(history, ["orders/a", "orders/b"])
    options = recorded.load("timeline_v1.json")["restore_options"] | {
        "to": to,
        "began": history.now(),
        "by": None,
    }
    target, now = history.services.jobs().plan_of("restore").target("default"), datetime.now(UTC).isoformat()

    def run(job, **changes):
        stage, texts = f"default-{phase}", {"subjects": {"default": target}, "options": options | changes}
        stored = {"id": job, "kind": "restore", "created": now, "updated": now, "subject": "default"}
        stored |= {"format_version": 2, "phase": phase, "pending": 1} | {
            key: json.dumps(each) for key, each in texts.items()
        }
        db.document(f"relayState/jobs/relay_jobs/{job}").set(stored)
        step = {"format_version": 2, "id": stage, "stage": stage, "depth": 1, "task": "{}"}
        db.document(f"relayState/{job}/relay_steps/{stage}").set(step)
        queue.bodies.append(json.dumps({"data": {"job": job, "step": stage, "format_version": 2}}).encode())
        Dispatcher(history.services, queue).drain()
        return job

    report = shown(cli, run("restore-0123456789"))
    assert (report["rewritten"], history.snapshot()) == (2, good)
    assert "kept no record" in shown(cli, run("restore-9876543210", undoes=True), status=1)["error"]
    assert (history.snapshot(), written(undo(cli, report))) == (good, (2, 0, 0))
