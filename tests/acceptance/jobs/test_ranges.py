"""How a collection is shared among steps."""

from random import Random
from types import SimpleNamespace

import pytest

from firestore_relay.core.deadline import Deadline
from firestore_relay.jobs.plan import Limits
from firestore_relay.jobs.stepping import along_collection
from firestore_relay.settings.paths import CollectionPattern
from tests.support.documents import put_all

COUNT, SIZE = 400, 10
IDS = {
    "random": ("posts", lambda n: f"posts/{Random(n).randbytes(10).hex()}"),
    "sequential": ("posts", lambda n: f"posts/{n}"),
    "a long prefix": ("posts", lambda n: f"posts/{'tenant-ü-' * 20}{n:09}"),
    "a few parents": ("shops/{shop}/posts", lambda n: f"shops/{n % 3}/posts/{n:05}"),
}


@pytest.mark.parametrize("kind", IDS)
def test_steps_run_side_by_side_and_read_each_document_once(kind, db, configure):
    pattern, path = CollectionPattern.parse(IDS[kind][0]), IDS[kind][1]
    put_all(db, {path(n): {} for n in range(COUNT)})
    firestore, seen = configure().firestore("(default)"), []

    def read(span):
        scan = span.scan(firestore, pattern)
        seen.append([scan.last for _ in scan])
        return {}, scan

    tasks, rounds = [{}], 0
    while tasks:
        common = {"deadline": Deadline(60), "limits": Limits(SIZE), "on_read": None}
        works = [SimpleNamespace(step=SimpleNamespace(task=task), **common) for task in tasks]
        tasks = [
            task for work in works for task in along_collection(work, firestore, pattern, SIZE, read).next
        ]
        rounds += 1

    assert sorted(name for step in seen for name in step) == sorted(map(path, range(COUNT)))
    assert max(map(len, seen)) == SIZE
    assert rounds <= COUNT / SIZE / 5
