"""Rewriting, reading and deleting backups, on the Firestore emulator."""

import json
import os
import zlib

import grpc
import pytest
from google.cloud.firestore_v1.types import CommitRequest

from firestore_relay.export.backup_format import UnreadableBackupError
from tests.support import documents
from tests.support.grpc_proxy import firestore_proxy


@pytest.fixture
def firestore(db, monkeypatch):
    with firestore_proxy(os.environ["FIRESTORE_EMULATOR_HOST"]) as proxy:
        monkeypatch.setenv("FIRESTORE_EMULATOR_HOST", proxy.host)
        yield proxy


@pytest.fixture
def services(firestore, configure):
    return configure(COLLECTION_PATH="posts", BACKUP_COLLECTION="backups")


def event_rows(services, text="", event_id="e1"):
    return documents.rows_for(services, "posts/a", None, {"text": text}, event_id=event_id)


def limit_commits(firestore, db, limit):
    """Refuses, as Firestore does, a commit that deletes too many bytes. Gives each commit's bytes."""
    sizes = {}
    for snapshot in db.collection("backups").stream():
        values = [*snapshot.to_dict().values(), *snapshot.get("json").values()]
        names = 2 * len(snapshot.reference.path) + 64
        entries = sum(2 * (names + min(len(str(value)), 1500)) for value in values)
        sizes[snapshot.reference._document_path] = len(json.dumps(snapshot.get("json"))) + entries
    commits = []

    def too_big(method, request):
        if method == "Commit":
            commits.append(sum(sizes.get(w.delete, 0) for w in CommitRequest.deserialize(request).writes))
        return method == "Commit" and commits[-1] > limit

    firestore.refuses = too_big
    firestore.refusal = grpc.StatusCode.INVALID_ARGUMENT, "Transaction too big. Decrease transaction size."
    return commits


@pytest.mark.parametrize("probably_exists", [False, True])
def test_a_rewrite_leaves_no_part_behind(probably_exists, services, db):
    small = event_rows(services)
    versions = [
        (event_rows(services, documents.incompressible(2_000_000)), 2),
        (small._replace(entries=[*small.entries] * 2), 1),
        (small, 0),
    ]

    for version, parts in versions:
        services.backups().save("backups/e1", version, "p.d.t", "Made up", probably_exists=probably_exists)

        assert len(documents.all_paths(db, "backups")) == 1 + parts
        assert services.backups().load("backups/e1").event_rows == version


@pytest.mark.parametrize("sized", [True, False])
def test_deleting_keeps_each_commit_within_10_mib(sized, services, firestore, db):
    paths = [documents.back_up(services, event_rows(services, "x" * 900_000, f"e{n}")) for n in range(13)]
    found = [services.backups().load(path) for path in paths]
    commits = limit_commits(firestore, db, 10 << 20)

    services.backups().delete((b.path, b.parts, b.size) if sized else (b.path, b.parts) for b in found)

    assert len(commits) == 2
    assert max(commits) <= 10 << 20
    assert not documents.all_paths(db, "backups")


def test_a_backups_size_counts_its_index_entries(services, firestore, db):
    backup = services.backups().load(documents.back_up(services, event_rows(services, "x" * 2000)))
    commits = limit_commits(firestore, db, 10 << 20)

    services.backups().delete([(backup.path, backup.parts, backup.size)])

    assert 4 * 2000 < commits[0] <= backup.size < 3 * commits[0]


def test_a_commit_that_is_too_big_after_all_is_halved(services, firestore, db):
    paths = [documents.back_up(services, event_rows(services, "x" * 100_000, f"e{n}")) for n in range(4)]
    limit_commits(firestore, db, 150_000)

    services.backups().delete((path, 0, 1) for path in paths)

    assert not documents.all_paths(db, "backups")


def zipped(text):
    return {"zlib": zlib.compress(text.encode())}


@pytest.mark.parametrize(
    ("head", "part"),
    [
        ({"parts": 1}, zipped('[{"insertId": "e1"}]')),
        ({"parts": 1}, zipped('[{"json": 1}]')),
        ({"parts": 1}, zipped('{"json": {}}')),
        ({"parts": 1}, zipped("[]")),
        ({"parts": 1}, zipped('[{"json": {"a": ' + "[" * 300 + "]" * 300 + "}}]")),
        ({"parts": 1}, {"zlib": 7}),
        ({"parts": 1}, {"zlib": b"not zlib"}),
        ({"parts": 1}, {}),
        ({"parts": 2}, zipped('[{"json": {}}]')),
        ({"parts": "1"}, {}),
        ({"parts": True}, {}),
        ({"parts": 10**9}, {}),
        ({"json": None}, {}),
        ({"event_id": 7}, {}),
        ({"format_version": "1"}, {}),
        ({"format_version": 2}, {}),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_damaged_backup_gives_an_error_that_names_it(head, part, services, db):
    path = documents.back_up(services, event_rows(services))
    db.document(path).update(head)
    db.document(f"{path}/relay_parts/0").set(part)

    with pytest.raises(UnreadableBackupError, match="backups/e1"):
        services.backups().load(path)
