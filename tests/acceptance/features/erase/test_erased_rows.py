"""The SQL that finds erased rows, against the Python that drops queued ones."""

import random
from datetime import UTC, datetime, timedelta

from firestore_relay.erasure.paths import keys_to_erase
from firestore_relay.erasure.records import Erasure, Erasures, erased_paths_of
from firestore_relay.importing import scrub
from tests.support.bigquery_rules import load
from tests.support.documents import rows

START = datetime(2026, 1, 1, tzinfo=UTC)
IDS = ["a", "ab", "A", "a b", "é", "a\nb", "it's", "%"]


def test_both_drop_the_same_rows_of_many_erasures(db, bq, configure, cli, bigquery_proxy, monkeypatch):
    services = configure(COLLECTION_PATH="{parent=**}/a", STATE_COLLECTION="state", FORMER_SOURCES="old/db")
    export, chance = services.settings.exports["default"], random.Random(1)
    cli("provision")
    roots = [*export.own_roots, "projects/other/databases/db/documents"]

    def path():
        return "/".join(f"a/{chance.choice(IDS)}" for _ in range(chance.randint(1, 3)))

    def time():
        return START + timedelta(microseconds=chance.randrange(4))

    held = [
        {"document_name": f"{chance.choice(roots)}/{path()}", "timestamp": time(), "event_id": str(n)}
        for n in range(400)
    ]
    erasures = []
    for n in range(30):
        erased, recursive = path(), n % 3 == 0
        depths = [erased.count("/") + 1] if recursive else []
        keys = keys_to_erase(erased, recursive=recursive)
        erasures.append(Erasure(id=str(n), cutoff=time(), keys=keys, depths=depths))
        Erasures(services.firestore(export.database), services.settings.state).save(erasures[-1])
    load(bq, export.changelog, [row | {"operation": "UPDATE"} for row in held])
    monkeypatch.setattr(scrub, "KEYS_PER_STATEMENT", 25)

    scrub.scrub(services, services.bigquery(export), export, lambda: [export.changelog])

    covers = erased_paths_of(erasures).covers
    kept = [row for row in held if not covers(row["document_name"], row["timestamp"], export.own_roots)]
    assert 200 < len(kept) < 380
    assert {row["event_id"] for row in rows(bq)} == {row["event_id"] for row in kept}
    assert sum(sql.startswith("DELETE") for sql in bigquery_proxy.statements) == 2
