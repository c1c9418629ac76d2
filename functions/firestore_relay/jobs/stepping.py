"""Divides a phase into steps in one of three ways: along a collection, along a table, and beside a query."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from firestore_relay.adapters.bigquery import BigQuery
from firestore_relay.adapters.firestore.client import Firestore
from firestore_relay.adapters.firestore.scan import Scan
from firestore_relay.adapters.firestore.scan_range import ScanRange
from firestore_relay.core.errors import TooLargeError
from firestore_relay.jobs.plan import Outcome, Work
from firestore_relay.jobs.ranges import KeyRange, split
from firestore_relay.jobs.records import Json
from firestore_relay.settings.model import TableName
from firestore_relay.settings.paths import CollectionPattern

Read = Callable[[ScanRange], tuple[Json, Scan]]
Slices = Iterator[tuple[int, int]]

# A step looks at its deadline after so many rows.
_ROWS_AT_ONCE = 250
_TABLE_PIECES = 20


def first_task(
    firestore: Firestore, pattern: CollectionPattern, after: str | None, reads: int | None
) -> Json:
    """Returns a scan's first task. It counts reads only if they are too few for all that is left."""
    with suppress(TooLargeError):
        if reads is None or firestore.count(pattern, after=after, limit=reads + 1) <= reads:
            return {"after": after}
    return {"after": after, "left": reads}


def along_collection(
    work: Work[Any],
    firestore: Firestore,
    pattern: CollectionPattern,
    size: int,
    read: Read,
    first: Callable[[], Json] = dict,
    *,
    in_sequence: bool = False,
) -> Outcome:
    """Reads up to `size` documents, and shares the rest of its range among further steps.

    The `first` task may say `after` which path to begin, and how many reads are `left`. Those are spent
    in sequence, so that they cover one range, whose end is then the result's `through`.
    """
    task = work.step.task or first()
    through, left = task.get("through"), task.get("left")
    most = min(size, left or size)
    result, scan = read(ScanRange(task.get("after"), through, most, work.deadline, work.on_read))
    tasks: list[Json] = []
    if scan.last and not scan.finished:
        if left is None:
            pieces = 1 if in_sequence else work.limits.steps_at_once
            rest = KeyRange(scan.last, through)
            tasks = [r._asdict() for r in split(firestore, pattern, rest, size=size, pieces=pieces)]
        elif left > scan.reads:
            tasks = [{"after": scan.last, "left": left - scan.reads}]
        else:
            result["through"] = scan.last
    return Outcome(result, tasks, scan.reads)


def along_table(work: Work[Any], rows: int, size: int, handle: Callable[[Slices], Json]) -> Outcome:
    """Shares a table's rows among steps. `handle` gets slices of them until the step's time is up."""
    task = work.step.task
    start, stop = task.get("start", 0), task.get("stop", rows)
    if stop - start > size:
        width = size * -((start - stop) // (size * _TABLE_PIECES))
        return Outcome(
            next=[task | {"start": n, "stop": min(n + width, stop)} for n in range(start, stop, width)]
        )

    at_once = _ROWS_AT_ONCE if work.limits.remote else size  # A command has no timeout to fear.

    def slices() -> Slices:
        nonlocal start
        while start < stop:
            begin, start = start, min(start + at_once, stop)
            yield begin, start
            if not work.deadline.remaining():
                return

    result = handle(slices()) if start < stop else {}
    return Outcome(result, [task | {"start": start, "stop": stop}] if start < stop else [])


def beside_queries(
    work: Work[Any], bigquery: BigQuery, table: TableName, statements: Sequence[str], batch: str = ""
) -> Outcome:
    """Runs each statement once, however often the step does, and counts the rows that they `changed`.

    A phase that does so more than once names each `batch`.
    """
    task, location = work.step.task, bigquery.dataset_location(table)
    changed = 0
    for number in range(task.get("statement", 0), len(statements)):
        key = f"{work.job.id} {work.job.created} {work.job.stage} {number}{batch and ' ' + batch}"
        rows = bigquery.run(statements[number], key=key, location=location, until=work.deadline)
        if rows is None:
            return Outcome({"changed": changed}, [task | {"statement": number}])
        changed += rows
    return Outcome({"changed": changed})
