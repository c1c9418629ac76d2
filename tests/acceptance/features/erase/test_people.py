"""`erase --person` and `erase --history-only`."""

import json
import random
from datetime import UTC, datetime, timedelta

import pytest

from firestore_relay import Relay
from firestore_relay.changelog.redaction import keyed_hash
from firestore_relay.core.errors import MissingError
from firestore_relay.erasure.records import Erasures
from firestore_relay.features.erase import passes
from firestore_relay.features.erase.erasure import start_for_deleted_account
from firestore_relay.upkeep.run import run_upkeep
from tests.support import zetasql
from tests.support.bigquery_rules import BUFFERED, load
from tests.support.claims_auth import Accounts
from tests.support.claims_world import SHOP_AND_ERP, SIGNALS, permission
from tests.support.documents import all_paths, back_up, incompressible, put_all, rows, rows_for
from tests.support.recorded import FIXTURES

PLACES = "users/{uid}, orders.userId, posts/*/comments.author.id, teams.members"
ADA, BOB = 'Ad"é\\1', "bob"  # JSON spells the first with escapes.
EARLIER = datetime.now(UTC) - timedelta(hours=3)


@pytest.fixture
def services(whole_database, configure):
    return configure(PERSON_DATA=PLACES)


def history(services, path, *versions, by=BOB):
    """Returns the events of these versions of a document, a minute apart. None is a deletion."""
    pairs = enumerate(zip((None, *versions), versions, strict=False))
    found = [rows_for(services, path, *pair, time=EARLIER + timedelta(minutes=n)) for n, pair in pairs]
    for event_rows in found:
        event_rows.rows[0]["auth_id"] = by
    return found


def store(bq, export, *histories):
    load(bq, export.changelog, [event_rows.rows[0] for each in histories for event_rows in each])


def versions(bq):
    """Returns each row's data and old_data, by path."""
    found = {}
    for row in rows(bq):
        contents = tuple(row[column] and json.loads(row[column]) for column in ("data", "old_data"))
        found.setdefault(row["document_name"].split("/", 5)[5], []).append(contents)
    return found


def test_a_person_is_forgotten_and_nobody_else(
    services, export, configure, erase, cli, db, bq, bigquery_proxy
):
    services = configure(CURRENT_TABLE="true")
    ada, bob, handed = {"userId": ADA}, {"userId": BOB}, {"userId": BOB, "n": 2}
    put_all(db, {"orders/handed": handed, "orders/bobs": bob, "notes/1": ada})
    store(
        bq,
        export,
        history(services, f"users/{ADA}", {"name": "Ada"}, None),
        history(services, f"users/{ADA}/private/card", {"number": 1}),
        history(services, f"users/{ADA}2", {"name": "Another"}),
        history(services, "orders/deleted", {}, ada, {}, None),
        history(services, "orders/reference", {"userId": f"users/{ADA}"}),
        history(services, "teams/array", {"members": [BOB, ADA]}),
        history(services, "teams/map", {"members": {ADA: True}}),
        history(services, "orders/handed", bob, ada, bob, handed),
        history(services, "orders/bobs", bob | {"note": ADA}, by=ADA),
        history(services, "notes/1", ada),
    )
    comment = {"author": {"id": ADA}, "text": incompressible(1_000_000)}
    for event_rows in (
        *history(services, "posts/1/comments/1", comment),
        *history(services, "orders/handed", ada, bob),
        *history(services, "orders/other", bob, by=ADA),
    ):
        back_up(services, event_rows)
    cli("refresh")
    before = (versions(bq), all_paths(db, "backups"), all_paths(db, "state"))

    preview = erase("--person", ADA, "--dry-run")
    assert (versions(bq), all_paths(db, "backups"), all_paths(db, "state")) == before
    receipt = erase("--person", ADA)

    changelog = str(export.changelog)
    assert (preview["state"], receipt["state"]) == ("preview", "erased")
    assert (preview["removed"], preview["cleared"]) == (receipt["removed"], receipt["cleared"])
    assert (receipt["removed"][changelog], receipt["cleared"][changelog]) == (11, 2)
    assert (receipt["removed"]["backups"], receipt["cleared"]["backups"]) == (2, 2)
    for sql in [each for each in bigquery_proxy.statements if "@digests" in each and changelog in each]:
        zetasql.check(sql, {changelog: export.columns}, ["digests"])
    assert versions(bq) == {
        "notes/1": [(ada, None)],
        "orders/bobs": [(bob | {"note": ADA}, None)],
        "orders/handed": [(bob, None), (bob, None), (handed, bob)],
        f"users/{ADA}2": [({"name": "Another"}, None)],
    }
    assert [row["auth_id"] for row in rows(bq, "posts_raw_current") if row["operation"] != "DELETE"] == [
        *(BOB, None, BOB, BOB)
    ]
    kept = [
        db.document(path).get().to_dict() for name in ("backups", "state") for path in all_paths(db, name)
    ]
    assert "Ad" not in str(kept) + str(bigquery_proxy.jobs)
    gaps = Erasures(services.firestore(export.database), services.settings.state).unknown_past()
    assert [
        gaps.covers(f"{export.root}/orders/{n}", EARLIER, export.own_roots) for n in ("handed", "bobs")
    ] == [*(True, False)]


def test_what_still_names_them_or_arrives_later_goes_at_a_later_pass(
    services, export, erase, cli, db, bq, monkeypatch
):
    order = {"userId": "ada"}
    put_all(db, {"orders/1": order, "users/ada": {}})
    store(bq, export, *(history(services, path, order) for path in ("orders/1", "orders/2", "users/ada")))

    preview = erase("--person", "ada", "--dry-run")
    receipt = erase("--person", "ada", "nobody", status=1)

    assert preview["still_named"] == receipt["still_named"] == {"orders/1": 1, "users/ada": 1}
    assert list(versions(bq)) == ["orders/1", "users/ada"]
    assert receipt["unmatched"] == {"nobody": "matches no row"}
    assert "still name a person" in cli("status", status=1).stdout

    db.document("users/ada").delete()
    db.document("orders/1").set({})
    store(bq, export, [rows_for(services, "orders/1", order, {})], history(services, "orders/3", order))
    back_up(services, *history(services, "orders/4", {"userId": "nobody"}))
    monkeypatch.setattr(passes, "IN_FLIGHT", timedelta(0))
    assert run_upkeep(services)["failed"] == {}
    erase("--resume")

    assert (versions(bq), all_paths(db, "backups")) == ({"orders/1": [({}, None)]}, [])
    records = [each.to_dict() for each in db.collection("state/erasures/relay_erasures").stream()]
    assert {(record["state"], len(record["people"])) for record in records} == {("finished", 0), ("gaps", 0)}


def test_deleted_documents_below_an_erased_one_go_too_and_living_ones_are_listed(
    services, export, configure, erase, cli, db, bq, monkeypatch
):
    services = configure(PERSON_DATA="posts.userId", CURRENT_TABLE="true")
    put_all(db, {"posts/mixed/files/living": {}})
    owners = {"empty": "ada", "mixed": "ada", "empty2": BOB}
    files = ["empty/files/1", "empty/files/1/pages/1", "mixed/files/1", "empty2/files/1"]
    store(
        bq,
        export,
        *(history(services, f"posts/{post}", {"userId": uid}, None) for post, uid in owners.items()),
        *(history(services, f"posts/{file}", {"name": "x"}, None) for file in files),
        history(services, "posts/mixed/files/living", {}),
    )
    for post in ("empty", "mixed"):
        back_up(services, *history(services, f"posts/{post}/files/backed-up", {}))
    cli("refresh")

    preview, receipt = erase("--person", "ada", "--dry-run"), erase("--person", "ada", status=1)

    assert preview["removed"] == receipt["removed"]
    assert preview["still_named"] == receipt["still_named"] == {"posts/mixed/files/living": 1}
    assert list(versions(bq)) == ["posts/empty2", "posts/empty2/files/1", "posts/mixed/files/living"]
    assert (len(rows(bq, "posts_raw_current")), all_paths(db, "backups")) == (3, [])
    assert "still name a person" in cli("status", status=1).stdout
    assert erase("--person", BOB)["state"] == "erased"

    monkeypatch.setattr(passes, "IN_FLIGHT", timedelta(0))
    erase("--resume", status=1)
    assert "No erasure is open" in cli("erase", "--resume").stdout
    assert list(erase("--person", "ada", status=1)["still_named"]) == ["posts/mixed/files/living"]

    db.document("posts/mixed/files/living").delete()
    store(bq, export, [rows_for(services, "posts/mixed/files/living", {}, None)])
    assert erase("--person", "ada")["state"] == "erased"
    assert versions(bq) == {}
    assert not any(db.document(path).get().to_dict().get("parents_of") for path in all_paths(db, "state"))


def test_an_address_counts_in_any_letter_case_and_a_uid_does_not(services, export, configure, erase, db, bq):
    services = configure(PERSON_DATA="invitations/{email}, orders.email, rooms.members.{uid}")
    put_all(db, {"notes/1": {}})
    store(
        bq,
        export,
        history(services, "invitations/Fay@Example.com", {}),
        history(services, "orders/1", {"email": " FAY@example.com\n"}),
        history(services, "rooms/1", {"members": {"fay@example.com": True}}),
        history(services, "rooms/2", {"members": {"Gus": True}}),
        history(services, "rooms/3", {"members": {"gus": True}}),
        history(services, "notes/1", {}, by="Fay@Example.com"),
    )
    back_up(services, *history(services, "orders/2", {"email": "Fay@Example.com"}))

    assert erase("--person", "fay@EXAMPLE.com", "gus")["state"] == "erased"

    assert [(row["document_id"], row["auth_id"]) for row in rows(bq)] == [("1", None), ("2", BOB)]
    assert all_paths(db, "backups") == []


def test_upkeep_erases_a_deleted_account_and_a_watch_notices(services, export, db, bq):
    store(bq, export, *(history(services, f"orders/{n}", {"userId": n}) for n in ("ada", "A@b.c", BOB)))
    firestore = services.firestore(export.database)
    records = Erasures(firestore, services.settings.state)
    watch = records.watch()
    firestore.commit([watch])

    for _ in range(2):
        start_for_deleted_account(services, "ada", "a@b.c", "event/1")

    assert len(records.open()) == 1
    with pytest.raises(MissingError):
        firestore.commit([watch])
    assert run_upkeep(services)["failed"] == {}
    assert list(versions(bq)) == ["orders/bob"]


def test_a_document_created_just_as_its_erasure_begins_is_named(services, erase, db, monkeypatch):
    save = Erasures.save
    monkeypatch.setattr(Erasures, "save", lambda *arguments: [put_all(db, {"users/a": {}}), save(*arguments)])

    assert erase("users/a", status=1)["still_exist"] == ["users/a"]


def test_an_app_erases_a_signal_through_relay_once_the_access_is_gone(services, configure, db, project):
    Accounts(project).create({"ann": {}, "bob": {}})
    put_all(db, {f"customerUsers/{uid}": permission(uid, "a") for uid in ("ann", "bob")})
    configure(**SHOP_AND_ERP, **SIGNALS)
    relay = Relay()
    assert [relay.sync_user(uid) for uid in ("ann", "bob")] == [True, True]

    receipt = relay.erase_person("ann")
    assert (receipt.state, receipt.still_have_access) == ("incomplete", ["ann"])
    assert db.document("claimsSignals/ann").get().exists
    db.document("customerUsers/ann").delete()

    assert relay.erase_person("ann", dry_run=True).removed["claimsSignals"] == 1
    receipt = relay.erase_person("ann")

    assert (receipt.state, receipt.removed["claimsSignals"]) == ("erased", 1)
    assert all_paths(db, "claimsSignals") == ["claimsSignals/bob"]


def test_a_hashed_uid_is_found_only_with_the_right_key(
    db, bq, configure, erase, cli, bigquery_proxy, tmp_path
):
    services = configure(
        COLLECTION_PATH="orders",
        STATE_COLLECTION="state",
        PERSON_DATA="orders.userId",
        HASH_FIELDS="userId",
        HASH_KEY="the key",
    )
    cli("provision")
    orders = [
        rows_for(services, f"orders/{n}", None, {"userId": u}) for n, u in enumerate(["a", "users/b", "c", 7])
    ]
    store(bq, services.settings.exports["default"], orders)
    (tmp_path / "people.csv").write_text(
        "Email;User UID\r\na@example.com; a\r\nb@example.com;b\r\n;7", "utf-8-sig"
    )
    arguments = ["erase", "--person", "--from-file", "people.csv", "--yes"]

    for key, words in (("", "needs the secret"), ("teh key", "not the key")):
        configure(HASH_KEY=key)
        assert words in cli(*arguments, status=2).stderr
    configure(HASH_KEY="the key")
    cli(*arguments)

    assert versions(bq) == {"orders/2": [({"userId": keyed_hash(b"the key", "c")}, None)]}
    assert "the key" not in str(bigquery_proxy.jobs)


def test_a_fresh_old_data_is_pending_and_an_unknown_root_is_named(
    services, export, erase, db, bq, bigquery_proxy
):
    put_all(db, {"orders/1": {}})
    events = history(services, "orders/1", {"userId": "ada"}, {})
    store(bq, export, events)
    load(
        bq,
        export.changelog,
        [events[0].rows[0] | {"document_name": "projects/old/databases/db/documents/orders/1"}],
    )
    bigquery_proxy.job_rule = lambda job: (
        ("invalidQuery", BUFFERED) if job.get("query", {}).get("query", "").startswith("UPDATE") else None
    )

    receipt = erase("--person", "ada", status=1)
    assert receipt["pending"] == {str(export.changelog): 1}
    assert receipt["unclassified"] == {"projects/old/databases/db/documents": 1}

    bigquery_proxy.job_rule = lambda job: None
    assert erase("--resume", status=1)["pending"] == {}
    assert versions(bq)["orders/1"] == [({}, None), ({"userId": "ada"}, None)]


def test_history_only_keeps_just_the_present_version(services, export, erase, cli, db, bq):
    first, second, present = ({"n": n} for n in range(3))
    written = db.document("users/ada").set(present).update_time
    past, now = (
        history(services, "users/ada", first, second),
        rows_for(services, "users/ada", second, present, time=written),
    )
    store(bq, export, past, [now], history(services, "users/bob", first, second))
    for event_rows in (past[0], now):
        back_up(services, event_rows)

    receipt = erase("users/ada", "users/bob", "--history-only", status=1)

    assert "is not in Firestore" in receipt["unmatched"]["users/bob"]
    assert versions(bq) == {"users/ada": [(present, None)], "users/bob": [(first, None), (second, first)]}
    (backup,) = (db.document(path).get().get("json") for path in all_paths(db, "backups"))
    assert (backup["data"], backup["old_data"]) == ('{"n":2}', None)

    # Old events come again, and the document changes.
    store(bq, export, past, [now, rows_for(services, "users/ada", present, {})])
    erase("--resume")
    assert versions(bq)["users/ada"] == [(present, None), (present, None), ({}, present)]


def test_random_histories_lose_what_a_plain_model_says(services, export, erase, db, bq, bigquery_proxy):
    chance, uids = random.Random(1), ["a", "ab", "A", "it's", "%", "é", "x y", "z", 12, 123]
    erased, histories = set(uids[::2]), {}
    for number in range(150):
        states = [
            {"members": chance.sample(uids, chance.randrange(3)), "n": n} for n in range(chance.randint(1, 4))
        ]
        histories[f"teams/{number}"] = [*states, None] if chance.random() < 0.4 else states
    put_all(db, {path: states[-1] for path, states in histories.items() if states[-1]})
    store(bq, export, *(history(services, path, *states) for path, states in histories.items()))

    def named(state):
        return erased & set(state["members"]) if state else set()

    expected = {}
    for path, states in histories.items():
        now, pairs = named(states[-1]), list(zip(states, (None, *states), strict=False))
        if states[-1] or not any(map(named, states)):
            expected[path] = [
                (new, old if named(old) <= now else None) for new, old in pairs if named(new) <= now
            ]

    receipt = erase("--person", *map(str, erased), status=1)

    assert versions(bq) == expected
    assert set(receipt["still_named"]) == {path for path, states in histories.items() if named(states[-1])}
    assert sum(sql.startswith(("DELETE", "UPDATE")) for sql in bigquery_proxy.statements) == 3


def test_stored_records_open_and_newer_ones_are_refused(services, export, erase, cli, db, bq):
    sample = json.loads((FIXTURES / "erasures_v2.json").read_text())
    sample |= json.loads((FIXTURES / "erasures_v3.json").read_text())
    put_all(db, sample)
    store(
        bq, export, history(services, "orders/1", {"userId": "ada"}), history(services, "posts/p/files/1", {})
    )
    records = Erasures(services.firestore(export.database), services.settings.state)

    erase("--resume")

    assert versions(bq) == {}
    assert records.unknown_past().keys_covering("orders/7", datetime(2026, 1, 1, tzinfo=UTC))
    put_all(db, {path: fields | {"format_version": 4} for path, fields in sample.items()})
    assert "newer firestore-relay" in cli("erase", "--resume", status=1).stderr


@pytest.mark.parametrize(
    ("arguments", "places", "words"),
    [
        ("--person ada", "", "PERSON_DATA"),
        ("--person", PLACES, "Name the uid"),
        ("--person users/ada", PLACES, "is no uid"),
        ("--person ada --recursive", PLACES, "Choose one"),
    ],
)
def test_bad_usage_is_refused(arguments, places, words, configure, cli):
    configure(COLLECTION_PATH="**", PERSON_DATA=places)

    assert words in cli("erase", *arguments.split(), "--yes", status=2).stderr
