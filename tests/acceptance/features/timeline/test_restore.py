"""The command `restore`, on the Firestore emulator and local BigQuery."""

import json
import random
from datetime import UTC, datetime, timedelta

import pytest

from firestore_relay import Relay
from firestore_relay.adapters import endpoints
from firestore_relay.adapters.firestore.client import Firestore
from firestore_relay.adapters.firestore.requests import Reference, Write
from firestore_relay.adapters.firestore.ttl import TtlPolicy
from firestore_relay.features.timeline.restore import plan
from firestore_relay.warehouse.labels import pruned_label
from tests.support import documents
from tests.support.any_document import random_fields
from tests.support.jobs import Dispatcher
from tests.support.timeline import fields, restore, undo, written


@pytest.mark.parametrize(
    ("collection", "selection", "parents"),
    [
        ("orders", ["orders"], ["orders"]),
        ("**", ["/", "--recursive"], ["orders", "users", "users/0/orders", "gone/x/deep/é 'y'/deeper"]),
    ],
)
def test_restored_to_any_time_the_database_equals_a_snapshot_taken_then(
    collection, selection, parents, start, cli
):
    history, draw = start(COLLECTION_PATH=collection), random.Random(collection)
    paths = [f"{parent}/{number}" for parent in parents for number in range(40 // len(parents))]
    snapshots = [(history.now(), {})]
    for _ in range(12):
        changes = {
            path: random_fields(draw, history.firestore.root) if draw.random() < 0.7 else None
            for path in draw.sample(paths, 15)
        }
        history.write(changes, by=draw.choice("ab"))
        snapshots.append((history.now(), history.snapshot()))

    first, *later = snapshots
    for to, snapshot in [*draw.sample(later[:-1], 3), first, later[-1]]:
        history.waiting += draw.sample(history.waiting, len(history.waiting) // 5)
        draw.shuffle(history.waiting)
        history.deliver()

        report = restore(cli, *selection, "--to", to, "--yes")

        assert (history.snapshot(), report["left"]) == (snapshot, 0)
        history.notice()


def test_it_shows_a_plan_then_undoes_one_actor_and_can_be_undone(start, cli, db, bq):
    history = start()
    history.write(
        {f"orders/{name}": {"total": 20.0} for name in ("changed", "deleted", "shared", "theirs", "calm")}
    )
    to = history.now()
    bad = {
        "orders/changed": {"total": 0},
        "orders/deleted": None,
        "orders/new": {"n": 1},
        "orders/shared": {},
    }
    history.write(bad, by="import")
    history.write({"orders/shared": {"total": 1}, "orders/theirs": {"total": 2}}, by="ada")
    history.deliver()
    broken, arguments = history.snapshot(), ["orders", "--to", to, "--by", "import"]

    assert cli("restore", *arguments, status=1).stdout == (
        "orders/changed would be rewritten\n  - total: 0\n  + total: 20.0\n\n"
        "orders/deleted would be created\n  + total: 20.0\n\n"
        "orders/new would be deleted\n  - n: 1\n\n"
        f"Would rewrite 1 document, create 1 and delete 1. Already as at {to}: 1.\n"
        "Not touched, since import did not change them (1):\n  orders/theirs\n"
        "Left, because someone else has changed them too (1):\n  orders/shared\n"
        "Nothing was written. With --yes, each is one Firestore write, and your triggers will fire.\n"
    )
    assert restore(cli, *arguments, "--yes", "--dry-run", status=1)["undo"] is None
    assert history.snapshot() == broken

    report = restore(cli, *arguments, "--yes", status=1)
    assert (written(report), report["documents"]["changed_by_others"]) == ((1, 1, 1), ["orders/shared"])
    totals = {each.id: repr(each.get("total")) for each in db.collection("orders").stream()}
    assert totals == {"changed": "20.0", "deleted": "20.0", "calm": "20.0", "shared": "1", "theirs": "2"}
    # Once before the rows of its writes have arrived, and once after.
    for _ in range(2):
        assert written(restore(cli, *arguments, "--yes", status=1)) == (0, 0, 0)
        history.notice()
        history.deliver()

    # The undoing takes back only the restore's own writes, and none that came later.
    history.write(
        {"orders/calm": {"total": 5}, "orders/deleted": {"total": 6}, "orders/theirs": {"total": 20.0}}
    )
    history.deliver()
    later = history.snapshot()
    assert undo(cli, report, status=1)["documents"] == {"unseen_change": ["orders/deleted"]}
    assert history.snapshot() == later | {path: broken[path] for path in ("orders/changed", "orders/new")}
    assert not [table for table in bq.list_tables("firestore_export") if "staging" in table.table_id]


def test_by_never_passes_for_done_where_the_actor_is_mistyped_or_not_recorded(start, cli):
    history = start()
    history.write({"orders/a": {"n": 0}, "orders/lost": {"n": 0}})
    to = history.now()
    history.write({"orders/a": {"n": 1}}, by="import")
    history.write({"orders/theirs": {}}, by="ada")
    history.deliver()

    assert "imprt has changed none" in cli("restore", "orders", "--to", to, "--by", "imprt", status=1).stderr
    assert restore(cli, "orders", "--to", to, "--by", "import")["other_actor"] == 1

    history.write({"orders/lost": {"n": 1}}, by="import")
    history.waiting[0][1].rows[0].update(auth_type=None, auth_id=None)  # As before AUDIT_COLUMNS.
    history.deliver()
    assert restore(cli, "orders", "--to", to, "--by", "import", "--yes", status=1)["documents"] == {
        "other_actor": ["orders/theirs"],
        "unknown_actor": ["orders/lost"],
    }


@pytest.mark.parametrize("merge", [[], ["--merge"]])
def test_by_names_each_document_that_has_a_write_without_a_row(merge, start, cli):
    history = start()
    history.write({f"orders/{name}": {"n": 0} for name in ("calm", "deleted", "edited", "seen", "updated")})
    to = history.now()
    history.write({"orders/seen": {"n": 1}}, by="import")
    late = {f"orders/{name}": {"n": 1} for name in ("created", "created_and_edited", "edited", "updated")}
    history.write(late | {"orders/deleted": None}, by="import", seen=False)
    history.write(
        {f"orders/{name}": {"n": 1, "note": ""} for name in ("created_and_edited", "edited")}, "ada"
    )
    history.deliver()

    report = restore(cli, "orders", "--to", to, "--by", "import", *merge, status=1)

    assert (written(report), report["unchanged"]) == ((1, 0, 0), 1)
    assert report["documents"] == {"unknown_actor": sorted([*late, "orders/deleted"])}


def test_a_document_that_is_newer_than_an_unrecorded_time_is_not_deleted(start, cli):
    history = start(FORMER_SOURCES="demo-old/(default)")
    history.write({"orders/a": {}})
    history.deliver()

    report = restore(cli, "orders", "--to", "2h", "--yes", status=1)

    assert (report["documents"], list(history.snapshot())) == ({"unknown_past": ["orders/a"]}, ["orders/a"])


def test_it_leaves_a_document_whose_past_is_unknown_or_whose_present_is(start, cli, bq, monkeypatch):
    history = start()
    history.write({f"orders/{name}": {"n": 0} for name in ("imported", "updated")}, seen=False)
    history.write(
        {f"orders/{name}": {"n": 0} for name in ("gap", "unseen", "retyped", "vanished", "raced", "fine")}
    )
    to = history.now()
    history.write({"orders/gap": {"n": 1}}, seen=False)
    history.write(
        {f"orders/{name}": {"n": 2} for name in ("updated", "gap", "unseen", "raced", "fine", "pruned")}
    )
    history.deliver()
    cli("backfill")
    export = history.services.settings.exports["default"]
    history.services.bigquery(export).set_labels(
        export.changelog, pruned_label(export, history.firestore.now())
    )
    history.write({"orders/new": {}})
    history.deliver()
    lost = {
        "orders/unseen": {"n": 3},
        "orders/retyped": {"n": 0.0},
        "orders/vanished": None,
        "orders/rowless": {},
    }
    history.write(lost, seen=False)
    commit = Firestore.commit

    def after_a_rival(firestore, writes):
        writes = list(writes)
        if any(write.path == "orders/raced" for write in writes):
            monkeypatch.setattr(Firestore, "commit", commit)
            commit(firestore, [Write("orders/raced", {"n": 9})])
        return commit(firestore, writes)

    before = history.snapshot()
    monkeypatch.setattr(Firestore, "commit", after_a_rival)

    report = restore(cli, "orders", "--to", to, "--yes", status=1)

    assert report["documents"] == {
        "unknown_past": [f"orders/{name}" for name in ("gap", "pruned", "rowless", "updated")],
        "unseen_change": [f"orders/{name}" for name in ("raced", "retyped", "unseen", "vanished")],
    }
    del before["orders/new"]
    assert history.snapshot() == before | {
        "orders/fine": {"n": "integer_value: 0\n"},
        "orders/raced": {"n": "integer_value: 9\n"},
    }


def test_rows_without_types_need_a_guess(start, cli, db):
    history = start(AUDIT_COLUMNS="false")
    ada = Reference(f"{history.firestore.root}/users/ada")
    history.write(
        {"orders/a": {"total": 2.0, "by": ada, "sig": b"a", "gone": 3.0}, "orders/calm": {"n": 1.0}}
    )
    to = history.now()
    history.write({"orders/a": {"total": 2.5, "by": Reference(f"{ada.name}m"), "sig": b"b"}})
    history.deliver()

    assert restore(cli, "orders", "--to", to, "--yes", status=1)["documents"] == {"no_types": ["orders/a"]}
    assert written(restore(cli, "orders", "--to", to, "--yes", "--guess")) == (1, 0, 0)

    found = fields(db, "orders/a")
    assert (repr(found["total"]), found["by"].path, found["sig"], repr(found["gone"])) == (
        "2.0",
        "users/ada",
        b"a",
        "3",
    )


def test_hidden_fields_keep_their_live_values_and_no_hash_is_written(start, cli, db, monkeypatch):
    hiding = {
        "EXCLUDE_FIELDS": "orders:card.pin, orders:items.cost",
        "HASH_FIELDS": "email",
        "HASH_KEY": "k" * 32,
    }
    history = start(COLLECTION_PATH="**", **hiding)
    cli("provision")  # It puts the hiding settings on record.
    order = {
        "n": 1,
        "email": "old@example.com",
        "card": {"pin": 1, "last4": 1},
        "items": [{"cost": 1, "id": 1}],
    }
    users = {"users/hashed": {"email": "a@example.com", "n": 1}, "users/plain": {"n": 1}}
    history.write({"orders/a": order, "orders/deleted": order, "orders/array": order, **users})
    to = history.now()
    live = order | {"n": 2, "email": "new@example.com", "card": {"pin": 2.0, "last4": 2}}
    history.write({"orders/a": live, "orders/array": order | {"items": [{"cost": 2, "id": 2}]}})
    history.write(dict.fromkeys(["orders/deleted", *users]))
    history.deliver()
    arguments = ["orders", "users", "--to", to]

    assert "example.com" not in cli("restore", *arguments, status=1).output
    assert restore(cli, *arguments, "--yes", status=1)["documents"] == {
        "hashed_fields": ["orders/a"],
        "hidden_fields": ["orders/deleted", "users/hashed"],
        "hidden_in_changed_value": ["orders/array"],
    }
    assert fields(db, "orders/a") == order | {"email": "new@example.com", "card": {"pin": 2.0, "last4": 1}}
    assert written(restore(cli, *arguments, "--yes", "--partial", status=1)) == (0, 2, 0)
    assert fields(db, "orders/deleted") == {"n": 1, "card": {"last4": 1}, "items": [{"id": 1}]}
    assert fields(db, "users/hashed") == fields(db, "users/plain") == {"n": 1}

    monkeypatch.delenv("HASH_FIELDS")
    assert "HASH_FIELDS is not set" in cli("restore", *arguments, "--yes", status=2).stderr
    cli("hiding", "--accept")
    assert restore(cli, "orders/a", "--to", to, "--yes", status=1)["documents"] == {
        "formerly_hidden": ["orders/a"]
    }


def test_no_hidden_field_is_dropped_or_passed_over_in_silence(start, cli, db):
    hiding = {"EXCLUDE_FIELDS": "orders:items.cost, orders:card.pin, logins:password", "HASH_KEY": "k" * 32}
    history = start(COLLECTION_PATH="**", HASH_FIELDS="email", **hiding)
    orders = {
        "orders/emptied": {"items": [{"id": 1, "cost": 2}]},
        "orders/no_card": {"card": {"pin": 1, "last4": 2}},
        "orders/no_guests": {"guests": [{"id": 1}], "tags": ["a"]},
        "orders/readdressed": {"email": "ada@example.com"},
    }
    history.write(orders | {"posts/deleted": {"n": 1}})
    to = history.now()
    history.write({path: {} for path in orders} | {"orders/emptied": {"items": []}, "posts/deleted": None})
    history.write({"orders/readdressed": {"email": "spoilt"}})
    history.deliver()

    report = restore(cli, "/", "--recursive", "--to", to, "--yes", status=1)

    assert (written(report), report["unchanged"], report["fields"]) == (
        (1, 1, 0),
        0,
        {"orders/readdressed": ["email"]},
    )
    assert report["documents"] == {
        "hashed_fields": ["orders/readdressed"],
        "hidden_fields": ["orders/emptied", "orders/no_card"],
    }
    assert written(restore(cli, "orders/emptied", "--to", to, "--yes", "--partial")) == (1, 0, 0)
    assert fields(db, "orders/emptied") == {"items": [{"id": 1}]}


def test_a_hash_that_the_operators_params_do_not_know_is_not_written(start, cli, db, monkeypatch):
    history = start(HASH_FIELDS="email", HASH_KEY="k" * 32)
    history.write({"orders/hashed": {"email": "ada@example.com"}, "orders/plain": {"sha256": "a" * 64}})
    to = history.now()
    history.write({"orders/hashed": None, "orders/plain": None})
    history.deliver()
    monkeypatch.delenv("HASH_FIELDS")

    report = restore(cli, "orders", "--to", to, "--yes", "--partial", "--guess", status=1)

    assert (report["documents"], list(history.snapshot())) == (
        {"unknown_hashes": ["orders/hashed"]},
        ["orders/plain"],
    )


@pytest.mark.parametrize("audit", ["true", "false"])
def test_a_row_that_does_not_count_its_hashes_brings_none_back(audit, start, cli, db, monkeypatch):
    history, digest = start(HASH_FIELDS="email", HASH_KEY="k" * 32, AUDIT_COLUMNS=audit), "a" * 64
    hashed = {"email": "ada@example.com", "n": 1}
    history.write({"orders/deleted": hashed, "orders/emptied": hashed, "orders/file": {"sums": [digest]}})
    history.write({"orders/kept": {"sum": digest, "n": 1}})
    for _, each in history.waiting if audit == "true" else ():
        each.rows[0]["data_types"] = '{"v":1}'  # As release 0.3.0 wrote it.
    to = history.now()
    history.write({"orders/deleted": None, "orders/emptied": {}, "orders/file": None})
    history.write({"orders/kept": {"sum": digest}})
    history.deliver()
    monkeypatch.delenv("HASH_FIELDS")

    report = restore(cli, "orders", "--to", to, "--yes", "--partial", "--guess", status=1)

    assert (written(report), list(report["documents"])) == ((1, 0, 0), ["possible_hashes"])
    assert report["fields"] == {
        "orders/deleted": ["email"],
        "orders/emptied": ["email"],
        "orders/file": ["sums"],
    }
    restore(cli, "orders/file", "--to", to, "--yes", "--guess", "--unhashed")
    assert fields(db, "orders/file") == {"sums": [digest]}


def test_without_old_data_a_row_still_shows_that_the_one_before_it_is_missing(start, cli, db):
    history = start(EXCLUDE_OLD_DATA="true")
    history.write({f"orders/{name}": {"n": 0} for name in ("gap", "deleted", "fine", "older")})
    history.write({"orders/gap": {"n": 1}, "orders/deleted": {"n": 1}}, seen=False)
    to = history.now()
    history.write({"orders/gap": {"n": 2}, "orders/deleted": None, "orders/fine": {"n": 2}})
    history.write({"orders/older": {"n": 2}})
    del history.waiting[-1][1].rows[0]["old_update_time"]  # As release 0.3.0 wrote it.
    history.deliver()

    assert restore(cli, "orders", "--to", to, "--yes", status=1)["documents"] == {
        "unknown_past": ["orders/deleted", "orders/gap"],
        "unverified_past": ["orders/older"],
    }
    assert [fields(db, f"orders/{name}") for name in ("gap", "fine")] == [{"n": 2}, {"n": 0}]
    assert "before it is missing" in cli("log", "orders/gap").stdout
    assert written(restore(cli, "orders/older", "--to", to, "--guess")) == (1, 0, 0)


@pytest.mark.parametrize("audit", ["true", "false"])
def test_a_row_that_is_stamped_too_late_deletes_no_document_that_existed(audit, start, cli):
    history = start(AUDIT_COLUMNS=audit)
    history.write({"orders/calm": {"n": 0}, "orders/edited": {"n": 0}})
    to = history.now()
    for _, late in history.waiting:
        late.rows[0]["timestamp"] = history.now()
    history.write({"orders/edited": {"n": 1}})
    history.deliver()
    before = history.snapshot()

    for only in ([], ["--by", "app"])[: 2 if audit == "true" else 1]:
        report = restore(cli, "orders", "--to", to, "--yes", "--guess", *only, status=1)

        assert (report["unchanged"], report["documents"]) == (1, {"unknown_past": ["orders/edited"]})
        assert history.snapshot() == before


def test_a_document_that_its_ttl_policy_would_delete_is_left(start, cli, queue, monkeypatch):
    history, now = start(STATE_COLLECTION="relayState"), datetime.now(UTC)
    past, future = ({"until": now + timedelta(days)} for days in (-1, 1))
    history.write(
        {"orders/extended": past, "orders/deleted": past, "orders/due": past, "orders/live": future}
    )
    to = history.now()
    history.write({"orders/extended": future, "orders/deleted": None})
    history.write({"orders/due": past | {"n": 1}, "orders/live": {}})
    history.deliver()
    monkeypatch.setattr(plan, "ttl_policies", lambda *_: {"orders": TtlPolicy("until")})
    monkeypatch.setattr(plan, "is_emulated", lambda service: False)
    monkeypatch.setattr(plan, "FIRESTORE_ADMIN", endpoints.FIRESTORE)

    with Dispatcher(history.services, queue).in_background():
        report = restore(cli, "orders", "--to", to, "--yes", "--remote", status=1)

    assert (written(report), report["documents"]) == (
        (2, 0, 0),
        {"expired": ["orders/deleted", "orders/extended"]},
    )
    assert written(restore(cli, "orders", "--to", to, "--yes", "--expired")) == (1, 1, 0)


def test_only_the_damage_is_taken_back_while_customers_go_on_editing(start, cli, db):
    history = start()
    order = {"total": 20.0, "note": "", "shipping": {"cost": 5, "to": "Bonn"}, "tags": ["a"]}
    spoilt = order | {"total": 0, "shipping": {"cost": 0, "to": "Bonn"}, "junk": 1}
    edited = spoilt | {"note": "hi", "shipping": {"cost": 0, "to": "Köln"}}
    history.write({f"orders/{name}": order for name in ("edited", "tagged", "deleted")})
    to = history.now()
    bad = {"orders/tagged": spoilt | {"tags": ["a", "x"]}, "orders/deleted": None, "orders/new": spoilt}
    history.write({"orders/edited": spoilt, **bad}, by="import")
    history.write({"orders/edited": edited, "orders/tagged": spoilt | {"tags": ["b", "x"]}}, by="ada")
    history.deliver()
    broken, repaired = history.snapshot(), order | {"note": "hi", "shipping": {"cost": 5, "to": "Köln"}}

    report = restore(cli, "orders", "--to", to, "--field", "total", "--field", "shipping.cost", "--yes")
    assert (written(report), report["documents"]) == ((2, 0, 0), {"absent": ["orders/deleted", "orders/new"]})
    assert (fields(db, "orders/edited"), repr(fields(db, "orders/tagged")["total"])) == (
        repaired | {"junk": 1},
        "20.0",
    )
    assert "the field totl" in cli("restore", "orders", "--to", to, "--field", "totl", status=1).stderr
    assert Relay().restore("orders/new", to, fields="total")["clean"]
    assert Relay().restore(undo=report["id"], approved=True)["clean"]
    assert history.snapshot() == broken
    assert written(Relay().restore("orders", to, by="import", merge=True)) == (1, 1, 1)

    merge = ["orders", "--to", to, "--by", "import", "--merge", "--yes"]
    said = cli("restore", *merge, status=1).stdout
    assert said.startswith("Rewrote 1 document, created 1 and deleted 1.")
    assert "overwrite another change (1):\n  orders/tagged: tags\n" in said
    assert [fields(db, f"orders/{name}") for name in ("edited", "deleted", "new")] == [repaired, order, None]
    # Once before the rows of its writes have arrived, and once after.
    for _ in range(2):
        assert (written(again := restore(cli, *merge, status=1)), again["left"]) == ((0, 0, 0), 1)
        history.notice()
        history.deliver()
    assert written(restore(cli, *merge, "--field", "total")) == (1, 0, 0)


def test_rows_without_a_root_are_the_documents_own(start, cli, db):
    history = start()
    history.write({"orders/a": {"n": 1}})
    history.waiting[0][1].rows[0]["document_name"] = "orders/a"
    to = history.now()
    history.write({"orders/a": None})
    history.deliver()

    assert cli("log", "orders/a").stdout.count("Time:") == 2
    assert (written(restore(cli, "orders", "--to", to, "--yes")), fields(db, "orders/a")) == (
        (0, 1, 0),
        {"n": 1},
    )


def test_an_erased_past_never_comes_back_even_while_its_rows_do_and_is_no_reason_to_delete(start, cli):
    history = start(STATE_COLLECTION="relayState", PERSON_DATA="orders.userId")
    history.write({"orders/handed_on": {"userId": "bob"}})
    history.write({"orders/handed_on": {"userId": "ada"}, "orders/edited": {"n": 1}, "orders/gone": {"n": 1}})
    to = history.now()
    history.write({"orders/handed_on": {"userId": "eve"}, "orders/edited": {"n": 2}, "orders/gone": None})
    late = [(export, rows) for export, rows in history.waiting if rows.document_name.endswith("/gone")]
    history.deliver()
    assert Relay().erase_person("ada").state == "erased"
    assert Relay().erase("orders/edited", history_only=True).state == "erased"
    cli("erase", "orders/gone", "--yes")
    history.waiting = late
    history.deliver()
    before = history.snapshot()

    report = restore(cli, "orders", "--to", to, "--yes", "--partial", "--guess", status=1)

    assert report["documents"] == {"erased": ["orders/edited", "orders/gone", "orders/handed_on"]}
    assert (history.snapshot(), sorted(before)) == (before, ["orders/edited", "orders/handed_on"])


def test_it_waits_for_backups_names_a_wrong_path_and_is_loud_about_claims(start, cli, db):
    history = start(COLLECTION_PATH="erpUsers", ERP_USERS_COLLECTION="erpUsers")
    history.write({"erpUsers/ada": {}, "erpUsers/bob": {}})
    to = history.now()
    history.deliver()
    history.write({"erpUsers/ada": None})
    documents.back_up(history.services, history.waiting[0][1])

    assert "recover" in cli("restore", "erpUsers", "--to", to, "--yes", status=1).stderr
    assert Relay().restore("erpUsers/bob", to)["unchanged"] == 1  # The backup is another document's.
    cli("recover")

    assert "THIS WILL CHANGE USERS' ACCESS" in cli("restore", "erpUsers", "--to", to).stderr
    assert "erpUsers/adda has no document" in cli("restore", "erpUsers/adda", "--to", to, status=1).stderr
    assert Relay().restore("erpUsers/ada", to)["grant_claims"] == 1
    assert fields(db, "erpUsers/ada") is None
    assert Relay().restore(["erpUsers/ada"], datetime.fromisoformat(to), approved=True)["created"] == 1
    assert fields(db, "erpUsers/ada") == {}


def test_a_write_that_firestore_refuses_holds_up_no_other(start, cli, db):
    history = start(EXCLUDE_FIELDS="scan")
    history.write({"orders/a": {"text": "x" * 600_000}, "orders/b ": {"n": 1}})
    to = history.now()
    history.write({"orders/a": {"scan": "y" * 600_000}, "orders/b ": {"n": 2}})
    history.deliver()

    result = cli("restore", "orders/a", "orders/b /", "--to", to, "--yes", "--json", status=1)

    report = json.loads(result.stdout)
    assert (report["documents"], fields(db, "orders/b ")) == ({"refused": ["orders/a"]}, {"n": 1})
    assert "'/orders/b /'" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "params", "message"),
    [
        (["posts", "--to", "2026-12-28T09:00"], {}, "ambiguous without a time zone"),
        (["posts", "--to", "2026-12-28"], {}, "ambiguous without a time zone"),
        (["posts", "--to", "yesterday"], {}, "is no time"),
        (["posts", "--to", "999999w"], {}, "is no time"),
        (["posts", "--to", "2999-01-01T00:00Z"], {}, "in the future"),
        (["posts", "--to", "2h", "--undo", "3h"], {}, "between --to and now"),
        (["posts", "--to", "3M"], {}, "3M is ambiguous"),
        (["posts"], {}, "Say which time"),
        (["posts", "--to", "2h", "--merge"], {}, "needs --by"),
        (["posts", "--to", "2h", "--field", "a,b"], {}, "is not one field"),
        (["posts", "--to", "2h", "--field", ""], {}, "is no field"),
        (["--undo", "r-0/x"], {}, "There is no restore r-0/x"),
        (["--undo", "r-0", "--field", "a"], {}, "Leave out --field"),
        (["--undo", "r-0", "--to", "2h"], {}, "Leave out --to"),
        (["posts", "--list"], {}, "--list takes only"),
        (["posts", "--to", "2h", "--by", " "], {}, "--by is empty"),
        (["", "--to", "2h", "--recursive"], {}, "A path is empty"),
        (["/", "--to", "2h"], {}, "needs --recursive"),
        (["Posts", "--to", "2h"], {}, "Check its spelling"),
        (["posts//a", "--to", "2h"], {}, "is no path"),
        (["posts/*", "--to", "2h"], {}, "has a wildcard"),
        (["users/ada", "--to", "2h"], {"COLLECTION_PATH": "users/{uid}/posts"}, "Add --recursive"),
        (
            ["relayState", "--to", "2h"],
            {"COLLECTION_PATH": "**", "STATE_COLLECTION": "relayState"},
            "not exported",
        ),
        (["posts", "--to", "2h"], {"TRANSFORM_FUNCTION": "http://127.0.0.1:1"}, "has a transform"),
    ],
)
def test_a_doubtful_request_is_refused(arguments, params, message, db, sink, configure, cli):
    configure(**{"COLLECTION_PATH": "posts", **params})

    assert message in cli("restore", *arguments, "--yes", status=2).stderr
    assert sink.requests == []
