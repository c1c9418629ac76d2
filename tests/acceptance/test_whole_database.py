"""COLLECTION_PATH=**, from the trigger to erasure."""

import hmac
import json
import os
import random
from itertools import pairwise
from pathlib import Path

import pytest

from firestore_relay.emulator.loopback import Response
from firestore_relay.settings.collections import collection_of
from firestore_relay.upkeep.run import run_upkeep
from tests.support import events
from tests.support.documents import all_paths, put_all, rows
from tests.support.grpc_proxy import firestore_proxy
from tests.support.hosting import in_process
from tests.support.jobs import Dispatcher, start_backfill

VERIFY = ("verify", "--settle", 0, "--json")
# Some sort just before, just after and between others, and some are special in a regular expression.
COLLECTIONS = ("a", "a.b", "a-", "ab", "users", "é(", "relayState2")
IDS = ("1", "2", "a", "users", "x y", "ü")
OURS = ("firestoreRelayBackups/1", "firestoreRelayBackups/1/relay_parts/0", "relayState/x/relay_other/1")


def empty(paths):
    return {path: {} for path in paths}


def any_database(chance, size):
    """Most parents do not exist."""
    depths = (chance.choice((1, 2, 2, 3)) for _ in range(size))
    paths = ("/".join(chance.choice(of) for of in (COLLECTIONS, IDS) * depth) for depth in depths)
    return {path: {"name": f"n{n}", "secret": "s", "email": f"{n}@x"} for n, path in enumerate(paths)}


def any_exclusions(chance):
    forms = ("{}", "{}/*/{}", "{}/2/{}", "**/{}")[: chance.randint(2, 4)]
    return [form.format(*chance.sample(COLLECTIONS, 2)) for form in forms]


def is_excluded(path, exclusions):
    parts = path.split("/")
    for exclusion in (each.split("/") for each in exclusions):
        if exclusion[0] == "**":
            if exclusion[1] in parts[::2]:
                return True
        elif len(exclusion) < len(parts) and all(
            a in ("*", b) for a, b in zip(exclusion, parts, strict=False)
        ):
            return True
    return False


def latest(bq, table="documents"):
    """Returns each live document's collection and data, by path."""
    return {
        row["document_name"].split("/", 5)[5]: (row["collection"], json.loads(row["data"]))
        for row in rows(bq, f"{table}_raw_latest")
    }


def report(result):
    return json.loads(result.stdout)["exports"]["default"]


@pytest.mark.parametrize("seed", range(6))
def test_any_part_of_a_scan_gives_the_documents_that_are_not_excluded(db, configure, seed):
    chance = random.Random(seed)
    documents = any_database(chance, 200)
    put_all(db, documents | empty(OURS))
    for pattern in ("**", "{path=**}/users", "{top}/{id}/{below}", "users/1/{below=**}"):
        exclusions = [each for each in any_exclusions(chance) if pattern == "**" or "users" not in each]
        services = configure(
            COLLECTION_PATH=pattern,
            EXCLUDE_COLLECTIONS=", ".join(exclusions),
            BACKUP_COLLECTION="" if pattern == "**" else "NONE",
        )
        export, firestore = services.settings.exports["default"], services.firestore("(default)")
        matches = {
            "**": lambda parts: True,
            "{path=**}/users": lambda parts: parts[-2] == "users",
            "{top}/{id}/{below}": lambda parts: len(parts) == 4,
            "users/1/{below=**}": lambda parts: parts[:2] == ["users", "1"] and len(parts) > 2,
        }[pattern]
        inside = sorted((path for path in documents if matches(path.split("/"))), key=lambda p: p.split("/"))
        found = []
        for after, through in pairwise([None, *inside[5::17], None]):
            finished = False
            while not finished:
                scan = firestore.scan(export.collection, after=after, through=through, limit=7)
                found += [document.name.split("/", 5)[5] for document, _ in scan]
                after, finished = scan.last, scan.finished

        wanted = [path for path in inside if not is_excluded(path, exclusions)]
        assert [path for path in found if path not in OURS or pattern == "**"] == wanted
        assert [path for path in inside if export.covers(path)] == wanted


def test_a_large_excluded_collection_is_not_read(db, bq, configure, cli, firebase_hosts):
    large = ("sessions", "firestoreRelayBackups", "users/ada/presence", "users/ghost/presence")
    kept = ["posts/1", "sessions2/1", "users/ada", "users/ada/orders/1", "users/ghost/wishes/1", "zebras/1"]
    put_all(db, empty([*kept, *(f"{name}/{n}" for name in large for n in range(400))]))
    with firestore_proxy(firebase_hosts["FIRESTORE_EMULATOR_HOST"]) as proxy:
        configure(
            COLLECTION_PATH="**",
            EXCLUDE_COLLECTIONS="sessions, users/*/presence",
            FIRESTORE_EMULATOR_HOST=proxy.host,
        )
        estimate = report(cli("backfill", "--dry-run", "--json"))
        cli("backfill")
        checked = report(cli(*VERIFY))["checked"]

    assert (sorted(latest(bq)), checked) == (kept, len(kept))
    assert estimate["documents"] == len(kept) + 800
    assert proxy.replies < 100


@pytest.mark.parametrize("seed", range(int(os.environ.get("DATABASE_SEEDS", 1))))
def test_a_random_database_equals_its_model(db, bq, queue, configure, cli, project, seed):
    chance = random.Random(seed)
    documents, exclusions = any_database(chance, 120), any_exclusions(chance)
    exported = [path for path in documents if not is_excluded(path, exclusions)]
    hidden, listed, hashed = chance.sample(sorted(set(map(collection_of, exported))), 3)
    put_all(db, documents | empty(OURS))
    services = configure(
        COLLECTION_PATH="**",
        EXCLUDE_COLLECTIONS=",".join(exclusions),
        EXCLUDE_FIELDS=f"{hidden}:secret",
        INCLUDE_FIELDS=f"{listed}:name",
        HASH_FIELDS=f"{hashed}:email",
        HASH_KEY="key",
        JOB_STEP_DOCUMENTS="25",
    )

    def model():
        wanted = {}
        for path, data in documents.items():
            name = "/".join(part if n % 2 == 0 else "*" for n, part in enumerate(path.split("/")[:-1]))
            shown = {
                hidden: {"name": data["name"], "email": data["email"]},
                listed: {"name": data["name"]},
                hashed: data | {"email": hmac.digest(b"key", data["email"].encode(), "sha256").hex()},
            }
            if not is_excluded(path, exclusions):
                wanted[path] = name, shown.get(name, data)
        return wanted

    start_backfill(services)
    Dispatcher(services, queue).drain()
    assert latest(bq) == model()

    post, unheard = in_process("export_to_bigquery"), set()
    for n, path in enumerate([*chance.sample(exported, 10), *chance.sample(sorted(documents), 6)]):
        if path in documents and path not in unheard:
            before = documents.pop(path)
            after = None if n % 3 == 0 else before | {"name": "changed"}
            if after:
                documents[path] = after
            time = db.document(path).set(after).update_time if after else db.document(path).delete()
            if n < 4:
                unheard.add(path)
            else:
                assert post(*events.write(path, before, after, project=project, time=time)) == 200
    found = report(cli(*VERIFY, "--repair"))

    assert {path for paths in found["documents"].values() for path in paths} == unheard
    assert latest(bq) == model()


def test_two_params_are_enough_for_upkeep_to_import_the_database(db, bq, queue, configure):
    put_all(db, {"users/ada": {"n": 1}, "users/ghost/orders/1": {"n": 2}})
    services = configure(COLLECTION_PATH="**", VERIFY_SETTLE_SECONDS="0")

    run_upkeep(services)
    Dispatcher(services, queue).drain()

    assert all_paths(db, "relayState")
    assert latest(bq) == {
        "users/ada": ("users", {"n": 1}),
        "users/ghost/orders/1": ("users/*/orders", {"n": 2}),
    }
    changelog = bq.get_table("firestore_export.documents_raw_changelog")
    assert changelog.clustering_fields == ["collection", "document_name"]
    assert "users/*/orders" in changelog.schema[-1].description


def test_a_collection_that_is_excluded_later_keeps_its_rows_until_they_are_erased(db, bq, configure, cli):
    paths = ["sessions/1", "sessions/2", "users/ada", "users/ada/presence/1", "users/bob/presence/1"]
    put_all(db, empty(paths))
    configure(COLLECTION_PATH="**")
    cli("backfill")
    db.document("sessions/2").delete()
    configure(EXCLUDE_COLLECTIONS="sessions, users/*/presence")

    result = cli("verify", "--settle", 0, "--repair", "--yes")

    assert "sessions is excluded, but the export default still has 2 live rows" in " ".join(
        result.stderr.split()
    )
    assert sorted(latest(bq)) == paths

    # Firestore still has these, which is no obstacle, since nothing would export them again.
    cli("erase", "sessions", "users/ada/presence", "--recursive", "--yes")
    assert report(cli(*VERIFY))["excluded_rows"] == {"users/*/presence": 1}
    Path("rest.csv").write_text(f"document_name\n{rows(bq, 'documents_raw_latest')[-1]['document_name']}\n")
    cli("erase", "--from-file", "rest.csv", "--yes")
    assert list(latest(bq)) == ["users/ada"]

    configure(EXCLUDE_COLLECTIONS="")
    cli(*VERIFY, "--repair")
    assert sorted(latest(bq)) == [path for path in paths if path != "sessions/2"]


def test_a_changelog_can_grow_to_the_whole_database_and_shrink_again(db, bq, configure, cli):
    put_all(db, {"posts/1": {"n": 1}, "posts/2": {"n": 1}, "posts/1/likes/1": {}})
    configure(COLLECTION_PATH="posts", TABLE_ID="posts")
    cli("backfill")
    db.document("posts/1").set({"n": 2})

    configure(COLLECTION_PATH="**")
    cli("provision")
    found = report(cli(*VERIFY, "--repair"))

    assert found["documents"] == {"missing": ["posts/1/likes/1"], "stale": ["posts/1"], "orphaned": []}
    assert latest(bq, "posts") == {
        "posts/1": ("posts", {"n": 2}),
        "posts/2": ("posts", {"n": 1}),
        "posts/1/likes/1": ("posts/*/likes", {}),
    }
    db.document("posts/1").set({"n": 3})
    configure(COLLECTION_PATH="posts")
    cli("backfill")
    assert len(rows(bq, "posts_raw_latest")) == 3


@pytest.mark.parametrize("pattern", ["**", "{path=**}", "{path=**}/{c}"])
def test_a_failed_row_is_backed_up_and_the_backup_sets_off_nothing(
    db, sink, queue, configure, project, pattern
):
    configure(COLLECTION_PATH=pattern)
    post = in_process("export_to_bigquery")
    sink.behave = lambda request: Response.of(400, {})

    assert post(*events.write("users/ada", None, {}, project=project)) == 200
    (backup,) = all_paths(db, "firestoreRelayBackups")
    assert post(*events.write(backup, None, {}, project=project)) == 200

    assert (all_paths(db, "firestoreRelayBackups"), len(queue.bodies)) == ([backup], 1)
