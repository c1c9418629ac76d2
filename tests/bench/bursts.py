"""Peak memory when an instance's 80 requests hold the costliest documents, while BigQuery fails slowly."""

import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from unittest import mock

from firestore_relay.emulator import loopback
from firestore_relay.emulator.loopback import Response
from firestore_relay.settings.params import CONCURRENCY
from tests.bench import orders, report, usage
from tests.bench.contenders import fresh, ours
from tests.support import documents, emulators, events
from tests.support.stand_ins import Queue

# One such character makes Python spend four bytes on every character of a string.
_EMOJI = "\N{WRAPPED PRESENT}"
_START = datetime(2026, 1, 1, tzinfo=UTC)
SHAPES = {
    "1 MiB of text with an emoji": lambda n: _EMOJI + documents.incompressible(documents.FULL_DOCUMENT, n),
    "400 KB of that, which fits a task": lambda n: _EMOJI + documents.incompressible(400_000, n),
    "220 KB of text, a row of 450 KB": lambda n: documents.incompressible(220_000, n),
    "1 MiB of control characters": lambda n: _EMOJI + chr(1 + n) * documents.FULL_DOCUMENT,
    "130,000 timestamps": lambda n: [_START + timedelta(seconds=2 * i + n) for i in range(130_000)],
    "130,000 doubles": lambda n: [(2 * i + n) / 7 for i in range(130_000)],
    "A million nulls or booleans": lambda n: [(None, True)[n]] * 1_000_000,
}
_BETWEEN_SMALL_EVENTS = 0.2


def main():
    rows = []
    with tempfile.TemporaryDirectory() as folder, emulators.firestore_and_auth(Path(folder)) as hosts:
        for number, (title, shape) in enumerate(SHAPES.items()):
            print(title, file=sys.stderr)
            env = hosts | {"BACKUP_COLLECTION": f"backups{number}"}
            rows.append([title, *_burst(orders.update_of({"v": shape(0)}, {"v": shape(1)}), env)])
    header = [
        f"{CONCURRENCY - 1} updates of",
        "Trigger",
        "Safe",
        "Slowest answer",
        "Small events",
        "Queue function",
    ]
    print(f"One run each on {report.hardware()}.\n\n{report.table(header, rows)}", flush=True)


def _fails_slowly(request):
    if len(request.body) < 10_000:
        return Response.of(200, {})
    time.sleep(3)
    return Response.of(503, {})


def _burst(template, env):
    queue = Queue()
    with loopback.serve(queue) as url, ThreadPoolExecutor(CONCURRENCY) as pool:
        env = env | {"CLOUD_TASKS_EMULATOR_HOST": url.removeprefix("http://")}
        with fresh(ours, _fails_slowly, env) as instance:
            large = orders.copies(CONCURRENCY - 1, template)
            posts = [pool.submit(_timed, instance, each) for each in large]
            waits = list(_small_events(instance, posts))
            statuses, seconds = zip(*(post.result() for post in posts), strict=True)
            safe = {each.id for each, status in zip(large, statuses, strict=True) if status == 200}
            instance.require(safe <= _stored(env, queue), "An acknowledged row is not safe")
            trigger = usage.peak_mib(instance.function)
        with fresh(partial(ours, target="syncBigQuery"), _fails_slowly, env) as instance:
            tasks = [events.task(body) for body in islice(cycle(queue.bodies), CONCURRENCY)]
            seconds += tuple(taken for _, taken in pool.map(partial(_timed, instance), tasks))
            task = f"{usage.peak_mib(instance.function):.0f} MiB" if tasks else "None is queued"
    small = f"{median(waits):.2f} s, at most {max(waits):.2f}"
    return f"{trigger:.0f} MiB", str(len(safe)), f"{max(seconds):.0f} s", small, task


def _small_events(instance, posts):
    """The time that each takes. They follow one another until the burst has been answered."""
    while wait(posts, _BETWEEN_SMALL_EVENTS).not_done:
        status, seconds = _timed(instance, orders.update(1))
        instance.require(status == 200, "A small event was refused")
        yield seconds


def _stored(env, queue):
    """The ids of the events whose rows are in a backup or a task."""
    with mock.patch.dict(os.environ, env):
        collection = emulators.firestore_client(events.PROJECT).collection(env["BACKUP_COLLECTION"])
    backups = collection.select(["event_id"]).stream()
    return {backup.id for backup in backups} | {task["event_id"] for task in queue.tasks if task["row"]}


def _timed(instance, delivery):
    began = time.monotonic()
    return instance.function.post(*delivery), time.monotonic() - began
