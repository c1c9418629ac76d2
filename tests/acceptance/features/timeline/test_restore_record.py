"""What the record of a restore is for: undoing, reruns, `--list`, and erasure."""

import os
import shlex
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from firestore_relay import Relay
from firestore_relay.adapters.firestore.client import Firestore
from firestore_relay.warehouse.labels import label_value, source_label, time_label
from tests.support import recorded
from tests.support.grpc_proxy import firestore_proxy
from tests.support.timeline import fields, restore, undo, written

STATE = {"STATE_COLLECTION": "relayState"}


def printed(text, lead):
    """Returns the arguments of the command that follows these words."""
    return shlex.split(text.partition(lead)[2].splitlines()[1])[2:]


def all_stored(db):
    return str(
        [(each.reference.path, each.to_dict()) for each in db.collection("relayState").recursive().get()]
    )


def killed_at_commit(number, *arguments):
    """Runs a restore in a process that dies before that commit of orders, and gives what it had said."""
    commits = []

    def kill(method, request):
        commits.extend([request] * (method == "Commit" and b"/orders/" in request))
        if len(commits) == number:
            run.kill()
        return len(commits) == number

    with firestore_proxy(os.environ["FIRESTORE_EMULATOR_HOST"]) as firestore:
        firestore.refuses = kill
        run = subprocess.Popen(
            [sys.executable, "-m", "firestore_relay", "restore", *arguments],
            env=os.environ | {"FIRESTORE_EMULATOR_HOST": firestore.host},
            stderr=subprocess.PIPE,
            text=True,
        )
        said = run.communicate()[1]
    assert run.returncode == -9
    return said


def test_an_undo_and_its_own_undo_lose_no_write_of_the_app(start, cli, db):
    history = start(EXCLUDE_FIELDS="secret", **STATE)
    names = ("calm", "updated", "hidden_edit", "revoked")
    history.write({f"orders/{name}": {"text": "confidential"} for name in names})
    to = history.now()
    history.write({"orders/calm": {}, "orders/updated": {}, "orders/hidden_edit": None, "orders/revoked": {}})
    history.write({"orders/junk": {"secret": 1}, "orders/came_and_went": {}})
    history.deliver()
    first = restore(cli, "orders", "--to", to, "--yes", "--partial")
    history.notice()
    history.write({"orders/updated": {"n": 1}, "orders/new": {}, "orders/came_and_went": {"n": 1}})
    history.write({"orders/hidden_edit": {"text": "confidential", "secret": 1}, "orders/came_and_went": None})
    history.write({"orders/revoked": None}, seen=False)
    history.deliver()
    latest = history.snapshot()

    second = restore(cli, "--undo", f" {first['id'].upper()} ", "--yes", status=1)
    assert (written(second), fields(db, "orders/calm")) == ((1, 0, 0), {})
    assert second["documents"] == {
        "hidden_fields": ["orders/junk"],
        "unseen_change": [
            f"orders/{name}" for name in ("came_and_went", "hidden_edit", "revoked", "updated")
        ],
    }
    assert (written(undo(cli, second)), history.snapshot()) == ((1, 0, 0), latest)

    # The time names a restore too, and a path narrows the undo.
    by_time = restore(cli, "orders/junk", "--to", to, "--undo", first["began"], "--partial", "--yes")
    assert written(by_time) == (0, 1, 0)
    history.write({"orders/junk": None}, seen=False)  # Neither its creation nor this has a row.
    assert undo(cli, first, "orders/junk", status=1)["documents"] == {"unseen_change": ["orders/junk"]}

    listed = restore(cli, "--list")["restores"]
    assert [(each["undoes"], each["written"]) for each in listed[2:]] == [
        (second["id"], 1),
        (first["id"], 1),
        (None, 6),
    ]
    assert f"{first['id']} orders --to {to}\nBegan: {first['began']}\nBy:    {listed[0]['ran_by']}\n" in (
        cli("restore", "--list").stdout
    )
    assert "confidential" not in all_stored(db)


def test_after_a_kill_the_undo_takes_back_only_what_was_written_and_a_rerun_does_what_it_plans(start, cli):
    history = start()
    history.write({f"orders/{n}": {"n": n} for n in range(70)})
    to, good = history.now(), history.snapshot()
    history.write({f"orders/{n}": {} for n in range(70)})
    history.deliver()
    broken, arguments = history.snapshot(), ["orders", "--to", to, "--yes"]

    said = killed_at_commit(1, *arguments)
    history.write({"orders/0": None})
    history.deliver()
    assert written(restore(cli, *printed(said, "take it back with:"))) == (0, 0, 0)

    said = killed_at_commit(2, *arguments)
    history.notice()
    assert "Wrote 50 documents, not finished" in cli("restore", "--list").stdout
    again = next(path for path, state in history.snapshot().items() if state and path != "orders/0")
    history.write({again: {"n": -1}, "orders/late": {}})  # The bad script goes on.
    history.deliver()
    plan = restore(cli, *arguments[:-1])

    report = restore(cli, *printed(said, "go on with:"))

    assert (written(report), sum(written(plan)), history.snapshot()) == (written(plan), 22, good)
    assert sum(written(undo(cli, report))) == 71
    del broken["orders/0"]
    assert history.snapshot() == broken | {again: {"n": "integer_value: -1\n"}, "orders/late": {}}


def test_a_restore_of_release_0_3_0_is_not_undone_by_inference(start, cli):
    history = start()
    to = history.now()
    history.write({"orders/a": {}})
    history.deliver()
    began, export = history.now(), history.services.settings.exports["default"]
    label = {source_label("restoring", export): label_value("0" * 16, time_label(datetime.now(UTC)))}
    history.services.bigquery(export).set_labels(export.changelog, label)

    said = cli("restore", "orders", "--to", to, "--undo", began, "--yes", status=2).stderr

    assert "Release 0.3.0 kept no record" in said
    assert (
        f"--by to `firestore-relay restore orders --to {began} --project {export.root.split('/')[1]}`" in said
    )
    for is_first in (True, False):
        said = cli("restore", "orders", "--to", began, "--yes").stderr
        assert ("Release 0.3.0 left a restore unfinished" in said) == is_first


def test_erasure_reaches_the_record_and_an_undo_says_what_it_cannot_do(start, cli, db):
    history = start(PERSON_DATA="orders.userId", **STATE)
    history.write({"orders/handed_on": {"userId": "ada"}, "orders/past": {"n": 0}})
    history.write({"orders/handed_on": {"userId": "bob"}})
    to = history.now()
    history.write(
        {"orders/handed_on": {"userId": "eve"}, "orders/past": {"n": 1}, "orders/zoe": {}}, by="ada"
    )
    history.deliver()
    paths = ["orders/handed_on", "orders/past", "orders/zoe"]
    report = restore(cli, *paths, "--to", to, "--by", "ada", "--yes")
    history.notice()
    history.deliver()

    assert Relay().erase("orders/zoe", dry_run=True).removed["relayState/*/relay_writes"] == 1
    assert "zoe" in all_stored(db)
    Relay().erase("orders/zoe")
    Relay().erase("orders/past", history_only=True)
    Relay().erase_person("ada")

    assert ("zoe" in all_stored(db), "'ada'" in all_stored(db)) == (False, False)
    undone = undo(cli, report, status=1)
    assert (undone["left"], undone["documents"]) == (2, {"erased": ["orders/past"]})
    assert fields(db, "orders/handed_on") == {"userId": "eve"}


def test_it_brings_back_nobody_whose_erasure_is_open_or_begins_meanwhile(start, cli, monkeypatch):
    history = start(PERSON_DATA="orders.userId", **STATE)
    history.write({"orders/adas": {"userId": "ada"}, "orders/bobs": {"userId": "bob"}, "orders/gone": {}})
    to = history.now()
    history.deliver()
    Relay().erase_person("ada")  # It stays open, since the order still names her.
    history.write({"orders/adas": None, "orders/bobs": None, "orders/gone": None})
    history.deliver()
    commit = Firestore.commit

    def after_an_erasure(firestore, writes):
        if any(write.path == "orders/gone" for write in writes):
            monkeypatch.setattr(Firestore, "commit", commit)
            assert Relay().erase("orders/gone").state == "erased"
        return commit(firestore, writes)

    monkeypatch.setattr(Firestore, "commit", lambda firestore, writes: after_an_erasure(firestore, [*writes]))
    report = restore(cli, "orders", "--to", to, "--yes", status=1)

    assert (written(report), report["left"], list(history.snapshot())) == ((0, 1, 0), 2, ["orders/bobs"])
    monkeypatch.delenv("PERSON_DATA")
    assert "PERSON_DATA is not set" in cli("restore", "orders", "--to", to, status=2).stderr


def test_another_database_keeps_its_own_records_and_does_not_export_them(start, cli, configure):
    other = {"ADDITIONAL_EXPORTS": "eu", "EU__COLLECTION_PATH": "**", "EU__DATABASE": "europe"}
    history = start(EU__TABLE_ID="eu", **other, **STATE)
    history.firestore = history.services.firestore("europe")
    to = history.now()
    history.write({"users/ada": {}})
    for _, each in history.waiting:
        each.rows[0]["document_name"] = f"{history.firestore.root}/users/ada"
    history.deliver()

    report = restore(cli, "/", "--recursive", "--export", "eu", "--to", to, "--yes")

    assert (written(report), history.snapshot()) == ((0, 0, 1), {})
    assert restore(cli, "users", "--export", "eu", "--undo", report["id"], "--yes")["created"] == 1
    assert not history.services.settings.exports["eu"].covers(
        f"firestoreRelayBackups/{report['id']}/relay_writes/1"
    )


@pytest.mark.parametrize(
    "params",
    [
        {"BACKUP_COLLECTION": "NONE"},
        {"COLLECTION_PATH": "{path=**}/{collection}"},
        # The second export moves the default backups, and the first could see them there.
        {"COLLECTION_PATH": "{path=**}/{collection}", "BACKUP_COLLECTION": "NONE"}
        | {"ADDITIONAL_EXPORTS": "top", "TOP__COLLECTION_PATH": "{collection}", "TOP__TABLE_ID": "top"},
    ],
)
def test_without_a_state_collection_no_command_takes_the_record_for_something_else(params, start, cli):
    history = start(**params)
    to = history.now()
    history.write({"orders/a": {}})
    history.deliver()
    report = restore(cli, "/", "--recursive", "--to", to, "--yes")
    history.notice(["orders/a"])
    history.deliver()

    assert restore(cli, "/", "--recursive", "--to", to, "--yes")["documents"] == {}
    assert "Read 0 documents" in cli("backfill", "--export", "default").stdout
    if "BACKUP_COLLECTION" not in params:
        assert "not a backup" not in cli("recover").output
    assert written(undo(cli, report)) == (0, 1, 0)


def test_an_old_record_goes_with_the_next_restore_or_erasure(start, cli, db):
    history = start(**STATE)
    to = history.now()

    def aged_restore(name, **changes):
        history.write({f"orders/{name}": {}})
        history.deliver()
        report = restore(cli, f"orders/{name}", "--to", to, "--yes")
        db.document(f"relayState/restores/relay_restores/{report['id']}").update(changes)
        return report["id"]

    def days_ago(days):
        return (datetime.now(UTC) - timedelta(days)).isoformat()

    recent = aged_restore("recent", began=days_ago(89))
    aged_restore("ancient", began=days_ago(91))
    half_deleted = aged_restore("halved", expired=True)

    assert "ancient" not in all_stored(db)
    assert "kept for 90 days" in cli("restore", "--undo", half_deleted, status=2).stderr
    Relay().erase("orders/other")
    assert "halved" not in all_stored(db)
    assert [each["id"] for each in restore(cli, "--list")["restores"]] == [recent]


def test_the_stored_sample_opens_and_a_newer_one_is_refused(start, cli, db):
    start(**STATE)
    for path, stored in recorded.load("restores_v1.json").items():
        db.document(path).set(stored)

    (listed,) = restore(cli, "--list")["restores"]
    assert (listed["written"], listed["fields"], listed["paths"]) == (
        3,
        ["shipping.cost"],
        ["orders", "(erased)"],
    )
    assert restore(cli, "--undo", listed["id"], status=1)["documents"] == {"unseen_change": ["orders/1"]}

    db.document(path).update({"format_version": 2})
    assert "newer" in cli("restore", "--list", status=1).stderr
