"""The commands on a database of 50 collections, and on one of ten times its size.

BENCH_DOCUMENTS sets the smaller size. It fails if a command's CPU or memory grows more than is allowed.
"""

import os
import re
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import psutil

from firestore_relay.changelog.partition import format_timestamp
from firestore_relay.emulator import loopback
from firestore_relay.registry import FEATURES, services_for
from firestore_relay.settings.load import load_settings
from tests.bench import operations, report
from tests.bench.scale_database import COLLECTIONS, PARAMS, Database, fields_of, paths_of
from tests.support import emulators
from tests.support.bigquery_proxy import BigQueryProxy
from tests.support.bigquery_rules import load
from tests.support.events import PROJECT
from tests.support.measuring import Measured, measure

SMALL = int(os.environ.get("BENCH_DOCUMENTS", "20000"))
SIZES = (SMALL, 10 * SMALL)
MAX_CPU_RATIO, MAX_MEMORY_RATIO = 12, 1.5
CHANGES = 100
PEOPLE = (100, 1000) if SMALL >= 11_000 else (SMALL // 200, SMALL // 20)
_SMALL_REFRESH = f"`refresh` after {CHANGES} changes to two collections"
_HIDING = {"EXCLUDE_FIELDS": "note", "HASH_FIELDS": "customer.name", "HASH_KEY": "The benchmark's key" * 2}
# What differs between any two runs of a statement: the names of staging tables, and times.
_INCIDENTAL = re.compile(r"[0-9a-f]{32}(_[0-9a-f]{8})?|TIMESTAMP '[^']+'")


class Figures(NamedTuple):
    ours: Measured
    firestore_seconds: float  # Of the emulator's CPU.
    bigquery_seconds: float
    statements: list[str]


def main():
    small, large = map(_measure_all, SIZES)
    print(f"{SIZES[0]:,} and {SIZES[1]:,} documents. One run each on {report.hardware()}.\n")
    header = ["Command", "Our CPU, s", "Ratio", "Our memory, MB", "Ratio", "Statements"]
    header += ["Firestore emulator's CPU, s", "Local BigQuery's CPU, s"]
    print(report.table(header, [[title, *_cells(small[title], large[title])] for title in small]))

    for title in small:
        cpu, memory = _ratios(small[title], large[title])
        assert cpu <= MAX_CPU_RATIO and memory <= MAX_MEMORY_RATIO, title
    assert small[_SMALL_REFRESH].statements == large[_SMALL_REFRESH].statements
    print(f"\nThe {_SMALL_REFRESH} made the same statements at both sizes.")


def _ratios(small, large):
    return large.ours.cpu_seconds / small.ours.cpu_seconds, large.ours.megabytes / small.ours.megabytes


def _cells(small, large):
    cpu, memory = _ratios(small, large)
    return [
        f"{small.ours.cpu_seconds:.1f} → {large.ours.cpu_seconds:.1f}",
        f"**{cpu:.1f}**",
        f"{small.ours.megabytes:.0f} → {large.ours.megabytes:.0f}",
        f"**{memory:.2f}**",
        f"{len(small.statements)} → {len(large.statements)}",
        f"{small.firestore_seconds:.0f} → {large.firestore_seconds:.0f}",
        f"{small.bigquery_seconds:.0f} → {large.bigquery_seconds:.0f}",
    ]


def _measure_all(size):
    with _scenario(size) as scenario:
        scenario.import_all()
        scenario.refresh_a_few()
        scenario.restore()
        scenario.redact()
        scenario.erase()
    return scenario.figures


@contextmanager
def _scenario(size):
    with operations.fresh_emulators() as (_, folder):
        url = os.environ["BIGQUERY_EMULATOR_HOST"]
        proxy = BigQueryProxy(url)
        with (
            loopback.serve(proxy) as through_proxy,
            mock.patch.dict(os.environ, PARAMS, BIGQUERY_EMULATOR_HOST=through_proxy),
        ):
            yield Scenario(size, folder, emulators.bigquery_client(PROJECT, url), proxy)


class Scenario:
    """One database's life, in the order of the methods. Each checks what its commands report."""

    def __init__(self, size, folder, bq, proxy):
        self.figures = {}
        self._size, self._folder, self._bq, self._proxy = size, folder, bq, proxy
        services = services_for(load_settings(os.environ, FEATURES))
        self._export = services.settings.exports["default"]
        self._database = Database(services, size)

    def import_all(self):
        self._database.fill()
        assert self._run("`backfill`", "backfill")["inserted"] == self._size

        refreshed = self._run("The first `refresh`", "refresh")["exports"]["default"]
        assert refreshed["changed"] == 2 * self._size, refreshed  # The current table, and a typed one.
        tables = [each.table_id for each in self._bq.list_tables("app") if each.table_type == "TABLE"]
        assert sum(not name.startswith("_") for name in tables) == COLLECTIONS

        found = self._run("`verify`", "verify", "--settle", "0")
        assert (found["checked"], found["clean"]) == (self._size, True), found

    def refresh_a_few(self):
        uids = self._database.uids[: CHANGES // 2]
        self._set_status([path for uid in uids for path in paths_of(uid)[::2]], "shipped")

        refreshed = self._run(_SMALL_REFRESH, "refresh")["exports"]["default"]
        assert (refreshed["changed"], refreshed["rebuilt"]) == (2 * CHANGES, None), refreshed

    def restore(self):
        before, spoilt = format_timestamp(self._database.firestore.now()), self._database.paths[::20]
        self._set_status(spoilt, "spoilt")

        title = "`restore` of the whole database, with a twentieth to rewrite"
        done = self._run(title, "restore", "/", "--recursive", "--to", before, "--yes")
        assert (done["rewritten"], done["unchanged"]) == (len(spoilt), self._size - len(spoilt)), done
        self._append(self._database.rows_of_writes(spoilt))

    def redact(self):
        rows = self._count("TRUE")
        os.environ.update(_HIDING)

        receipt = self._run("`redact` of every row, and the rebuild", "redact", "--yes")
        assert (receipt["state"], receipt["redacted"][str(self._export.changelog)]) == ("redacted", rows)
        assert self._count("data LIKE '%Mustermann%' OR old_data LIKE '%Mustermann%'") == 0

    def erase(self):
        remaining = list(self._database.uids)
        for count in PEOPLE:
            uids, remaining = remaining[:count], remaining[count:]
            deleted = dict.fromkeys(path for uid in uids for path in paths_of(uid))
            self._append(self._database.change(deleted))

            with tempfile.NamedTemporaryFile("w") as file:
                Path(file.name).write_text("\n".join(uids))
                arguments = "erase", "--person", "--from-file", file.name, "--yes"
                receipt = self._run(f"`erase --person` of {count:,}", *arguments)
            assert receipt["state"] == "erased", receipt
            assert receipt["removed"][f"{PROJECT}.app.orders"] == count, receipt
            assert self._count("collection = 'orders' AND operation = 'IMPORT'") == len(remaining)

    def _append(self, rows):
        load(self._bq, self._export.changelog, rows)

    def _set_status(self, paths, status):
        self._append(self._database.change({p: fields_of(p) | {"status": status} for p in paths}))

    def _count(self, condition):
        query = f"SELECT COUNT(*) FROM `{self._export.changelog}` WHERE {condition}"
        return next(iter(self._bq.query_and_wait(query)))[0]

    def _run(self, title, *arguments):
        self._proxy.jobs.clear()
        before = _emulators_cpu()
        run = measure(self._folder, *arguments)
        firestore, bigquery = (now - then for now, then in zip(_emulators_cpu(), before, strict=True))
        statements = sorted(_INCIDENTAL.sub("", sql) for sql in self._proxy.statements)
        self.figures[title] = Figures(run, firestore, bigquery, statements)
        used = f"{run.cpu_seconds:.1f} s of CPU and {run.megabytes:.0f} MB"
        print(f"{self._size:,} documents: {title} took {used}", file=sys.stderr)
        return run.report


def _emulators_cpu():
    """The seconds that the Firestore emulator and local BigQuery have used so far."""
    processes = psutil.Process().children(recursive=True)
    return [
        sum(sum(each.cpu_times()[:2]) for each in processes if word in " ".join(each.cmdline()))
        for word in ("firestore-emulator", "bigquery_server")
    ]
