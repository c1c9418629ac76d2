"""Events as the emulator stamps them, delivered after all the writes: their rows have the commits' times."""

from datetime import UTC, datetime, timedelta
from random import Random

import pytest
from google.events.cloud.firestore_v1 import DocumentEventData

from tests.support import events


@pytest.mark.parametrize("seed", range(3))
def test_each_row_has_the_time_of_its_commit(seed, db, sink, configure, project):
    services = configure(COLLECTION_PATH="posts", FUNCTIONS_EMULATOR="true")
    random, stored, writes = Random(seed), {}, []
    for n in range(12):
        batch, paths = db.batch(), random.sample(["posts/a", "posts/b", "posts/c"], 2)
        for path in paths:
            if path in stored and random.random() < 0.5:
                batch.delete(db.document(path))
            else:
                batch.set(db.document(path), {"n": n})
        batch.commit()
        for path, document, _ in services.firestore("(default)").get_all(paths):
            event = DocumentEventData.pb()()
            for side, version in ((event.old_value, stored.pop(path, None)), (event.value, document)):
                if version is not None:
                    side.ParseFromString(version.SerializeToString())
            stored |= {} if document is None else {path: document}
            writes.append((path, event.SerializeToString(), batch.commit_time))
    delivered = (datetime.now(UTC) + timedelta(seconds=1)).replace(microsecond=0).isoformat()

    for path, body, _ in writes:
        services.export_trigger("default").handle(events.delivery(path, body, time=delivered).event)

    assert "DELETE" in [row["operation"] for row in sink.rows]
    assert [datetime.fromisoformat(row["timestamp"]) for row in sink.rows] == [time for *_, time in writes]


def test_a_write_that_changes_nothing_has_no_row_as_in_the_cloud(db, sink, configure, logs):
    services = configure(COLLECTION_PATH="posts", FUNCTIONS_EMULATOR="true")
    db.document("posts/a").set({"n": 1, "tags": {"b": 2, "a": 1}})
    stored = services.firestore("(default)").get("posts/a").document.SerializeToString()
    same_again, now = DocumentEventData.pb()(), datetime.now(UTC).isoformat()
    same_again.old_value.ParseFromString(stored)
    same_again.value.ParseFromString(stored)

    for path, body in (("posts/a", same_again.SerializeToString()), ("posts/never-written", b"")):
        services.export_trigger("default").handle(events.delivery(path, body, time=now).event)

    assert (sink.rows, logs("Event without a payload")) == ([], [])
