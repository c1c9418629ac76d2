"""The cost of our export beside Google's and the last release's. docs/performance.md gives the method."""

import json
import subprocess
from statistics import median

from firestore_relay.emulator import tools
from tests.bench import contenders, rounds
from tests.bench.contenders import EMPTY, EVERYTHING_ON, GOOGLE, OURS, RELEASE, deployed_python
from tests.bench.plot import plot
from tests.bench.report import ROUNDS, alternating, hardware, numbered_rounds, ratio, table
from tests.support.hosting import ROOT, SOURCE

FIGURES = {
    "edit 1": ("CPU per event of 1 KB", "ms"),
    "edit 20": ("20 KB", "ms"),
    "edit 500": ("500 KB", "ms"),
    "spaced 1": ("1 KB, 200 ms apart", "ms"),
    "spaced 20": ("20 KB, 200 ms apart", "ms"),
    "spaced 500": ("500 KB, 200 ms apart", "ms"),
    "busy": ("1 KB, in a burst of 80 at once", "ms"),
    "rewrite 1": ("1 KB, every field changed", "ms"),
    "rewrite 20": ("20 KB, every field changed", "ms"),
    "rewrite 500": ("500 KB, every field changed", "ms"),
    "whole doubles": ("20 KB, every number a whole double", "ms"),
    "deep": ("500 KB in one string, four maps deep", "ms"),
    "requests": ("insertAll requests per 1,000 events of the burst", ""),
    "start": ("CPU from start to first row", "ms"),
    "start with auth": ("The same, with google-auth and TLS", "ms"),
    "start from source": ("CPU from start to first row, without the build's bytecode", "ms"),
    "idle memory": ("Memory after that row", "MiB"),
    "idle memory with auth": ("The same, with google-auth and TLS", "MiB"),
    "memory": ("Peak memory in the burst", "MiB"),
    "memory with auth": ("The same, with google-auth and TLS", "MiB"),
}


def main():
    results = _run_rounds()
    lines = {
        f"{name}{note}": [(size, median(_of(results, f"{kind} {size}", name))) for size in rounds.SIZES]
        for name in (GOOGLE, OURS)
        for kind, note in (("edit", ""), ("rewrite", ", every field changed"))
    }
    (ROOT / "docs/cost-by-size.svg").write_text(plot(lines))
    tables = (make(results) for make in (_beside_google, _beside_release, _beside_empty))
    print(_machine(), *tables, sep="\n\n", flush=True)


def _run_rounds():
    results = []
    with contenders.all_of_them() as groups, contenders.released_source() as released:
        for number in numbered_rounds():
            figures = rounds.measure(*(dict(alternating(group, number)) for group in groups))
            costs = {OURS: _auth_cost(SOURCE), RELEASE: _auth_cost(released)}
            for key, kind in {"start": "start", "idle memory": "memory", "memory": "memory"}.items():
                with_auth = {name: figures[key][name] + cost[kind] for name, cost in costs.items()}
                # The baseline loads its auth library on loopback too.
                figures[f"{key} with auth"] = with_auth | {GOOGLE: figures[key][GOOGLE]}
            results.append(figures)
    return results


def _auth_cost(source):
    return json.loads(deployed_python("-m", "tests.bench.auth_cost", source=source))


def _machine():
    node = subprocess.check_output([tools.node_bin() / "node", "--version"], text=True).strip()
    python = deployed_python("--version").strip()
    return f"Medians of {ROUNDS} rounds on {hardware()}, {python} and Node {node.removeprefix('v')}."


def _beside_google(results):
    rows = [
        [
            title,
            *(_amount(results, key, name, unit) for name in (OURS, GOOGLE)),
            _ratio(results, key, OURS, GOOGLE),
        ]
        for key, (title, unit) in FIGURES.items()
        if GOOGLE in results[0][key]
    ]
    return table(["Measure", OURS, GOOGLE, "Ratio"], rows)


def _beside_release(results):
    rows = [
        [
            title,
            _amount(results, key, RELEASE, unit),
            *(_ratio(results, key, name, RELEASE) for name in (OURS, EVERYTHING_ON)),
        ]
        for key, (title, unit) in FIGURES.items()
        if RELEASE in results[0][key]
    ]
    return table(["Measure", RELEASE, "Ours, over that", "With everything on, over that"], rows)


def _beside_empty(results):
    rows = [
        [
            f"{size} KB",
            *(_amount(results, f"excluded {size}", name, "ms") for name in (EVERYTHING_ON, EMPTY)),
            _ratio(results, f"excluded {size}", EVERYTHING_ON, EMPTY),
        ]
        for size in rounds.SIZES
    ]
    floor = f"An empty function starts in {_amount(results, 'start', EMPTY, 'ms')}."
    return f"{table(['CPU per excluded event of', OURS, EMPTY, 'Ratio'], rows)}\n\n{floor}"


def _of(results, key, name):
    return [figures[key][name] for figures in results]


def _ratio(results, key, name, other):
    return ratio(_of(results, key, name), _of(results, key, other)) if name in results[0][key] else ""


def _amount(results, key, name, unit):
    number = median(_of(results, key, name))
    return f"{number:,.{2 if number < 10 else 1 if number < 100 else 0}f} {unit}".strip()
