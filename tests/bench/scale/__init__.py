"""Every command and every method of Relay, on a small input and on one of ten times its size.

It fails if one of them is missing, or if its CPU or memory grows more than is allowed.
BENCH_SCENARIOS=users,codebase runs only those, and BENCH_SHRINK=10 runs them on a tenth of the input.
"""

import os
from concurrent.futures import ProcessPoolExecutor

import click

from firestore_relay import Relay
from firestore_relay.__main__ import main as root_command
from tests.bench import report
from tests.bench.emulated import running_emulators
from tests.bench.scale.codebase import Codebase
from tests.bench.scale.documents import Documents
from tests.bench.scale.users import Users

MAX_CPU_RATIO, MAX_MEMORY_RATIO = 12, 1.5
SCENARIOS = {"documents": Documents, "users": Users, "codebase": Codebase}
_WITHOUT_INPUT = {"demo"}


def main():
    chosen = os.environ.get("BENCH_SCENARIOS", ",".join(SCENARIOS)).split(",")
    with ProcessPoolExecutor(len(chosen)) as pool:
        pairs = [pair for some in pool.map(_small_and_large, chosen) for pair in some]
    pairs.sort(key=lambda pair: pair[1].over_reading, reverse=True)
    header = ["Command or method", "Input", "Over reading that", "CPU, s", "Ratio", "Memory, MB", "Ratio"]
    print(f"One run each on {report.hardware()}.\n\n{report.table(header, [_cells(*p) for p in pairs])}")

    too_steep = [
        small.title
        for small, large in pairs
        if large.cpu_seconds > MAX_CPU_RATIO * small.cpu_seconds
        or large.megabytes > MAX_MEMORY_RATIO * small.megabytes
    ]
    assert not too_steep, f"These grow too fast: {too_steep}"
    if set(chosen) == set(SCENARIOS):
        timed = {small.operation for small, _ in pairs}
        missing = [name for name in operations() if name not in timed | _WITHOUT_INPUT]
        assert not missing, f"These are not timed: {missing}"


def operations():
    """Returns the names of all commands, and of all methods of Relay."""
    return [*_commands(root_command), *(f"Relay.{name}" for name in vars(Relay) if not name.startswith("_"))]


def _commands(group, prefix=""):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        yield from _commands(command, f"{name} ") if isinstance(command, click.Group) else [prefix + name]


def _small_and_large(name):
    with running_emulators():
        return list(zip(*(SCENARIOS[name](times).measure() for times in (1, 10)), strict=True))


def _cells(small, large):
    return [
        small.title,
        large.input,
        f"{large.over_reading:.1f}",
        f"{small.cpu_seconds:.1f} → {large.cpu_seconds:.1f}",
        f"{large.cpu_seconds / small.cpu_seconds:.1f}",
        f"{small.megabytes:.0f} → {large.megabytes:.0f}",
        f"{large.megabytes / small.megabytes:.2f}",
    ]
