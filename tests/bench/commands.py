"""backfill and verify beside the last release's, and backfill beside Google's import script."""

import json
import os
import random
import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path
from statistics import median

from firestore_relay.adapters.firestore.requests import Write
from firestore_relay.emulator import tools
from tests.bench import import_script, orders
from tests.bench.contenders import GOOGLE, OURS, PARAMS, RELEASE, released_source
from tests.bench.emulated import commit_all, empty_project, running_emulators
from tests.bench.report import ROUNDS, alternating, hardware, numbered_rounds, ratio, table
from tests.support.hosting import SOURCE, as_uploaded
from tests.support.measuring import measure_program

_DOCUMENTS = 10_000


def main():
    runs = defaultdict(list)
    with (
        released_source() as released,
        tempfile.TemporaryDirectory() as copy,
        running_emulators(),
        empty_project(PARAMS) as (services, folder),
    ):
        sources = {OURS: as_uploaded(SOURCE, Path(copy, "ours")), RELEASE: released}
        commit_all(services, map(_order, range(_DOCUMENTS)))
        for source in sources.values():  # An installed command has its bytecode, which this writes.
            _backfill_and_verify(folder, source, "first")
        contenders = {name: partial(_backfill_and_verify, folder, source) for name, source in sources.items()}
        contenders[GOOGLE] = lambda number: {
            "backfill": import_script.run(folder, f"script{number}", _DOCUMENTS)
        }
        for number in numbered_rounds():
            for name, contender in alternating(contenders, number):
                for command, run in contender(number).items():
                    runs[command, name].append(run)
    rows = []
    for command in ("backfill", "verify"):
        for title, figure, unit in (("CPU", "cpu_seconds", "s"), ("memory", "megabytes", "MB")):
            ours, *others = (
                [getattr(run, figure) for run in runs[command, name]] for name in (OURS, RELEASE, GOOGLE)
            )
            ratios = (ratio(ours, other) if other else "" for other in others)
            rows.append([f"`{command}`, {title}", f"{median(ours):.3g} {unit}", *ratios])
    header = [f"On {_DOCUMENTS:,} orders of 1 KB", OURS, f"Over {RELEASE}", "Over Google's import script"]
    print(f"Medians of {ROUNDS} rounds on {hardware()}.\n\n{table(header, rows)}")


def _backfill_and_verify(folder, source, suffix):
    """Runs both commands on Python 3.13, as in a codebase's venv."""
    env = {"PYTHONPATH": str(source), "PYTHONDONTWRITEBYTECODE": "", "TABLE_ID": f"{source.name}{suffix}"}
    python = tools.functions_venv(source / "requirements.txt") / "bin/python"

    def measure(*arguments):
        command = [python, "-m", "firestore_relay", *arguments, "--json"]
        return measure_program(folder, command, json.loads, os.environ | env)

    runs = {"backfill": measure("backfill"), "verify": measure("verify", "--settle", "0")}
    found = runs["verify"].report["exports"]["default"]
    assert (found["checked"], found["missing"]) == (_DOCUMENTS, 0), found
    return runs


def _order(number):
    return Write(f"orders/{number:020}", orders.order(random.Random(number), 1000))
