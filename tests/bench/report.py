"""The rounds that the parts of the benchmark share, and what they print."""

import os
import re
import sys
from pathlib import Path
from statistics import median

import psutil

ROUNDS = int(os.environ.get("BENCH_ROUNDS", "5"))


def numbered_rounds():
    for number in range(ROUNDS):
        print(f"Round {number + 1} of {ROUNDS}", file=sys.stderr)
        yield number


def alternating(mapping, number):
    """Returns the mapping's items, backwards every other time, so that none always comes first."""
    return list(mapping.items())[:: -1 if number % 2 else 1]


def ratio(ours, theirs):
    """Formats the median of the rounds' own ratios, and their range."""
    ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
    digits = 3 if median(ratios) < 0.2 else 2
    return f"**{median(ratios):.{digits}f}** ({min(ratios):.{digits}f} to {max(ratios):.{digits}f})"


def hardware():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = psutil.virtual_memory().total / 2**30
    return f"{os.cpu_count()} cores ({model[1] if model else 'unknown model'}) with {memory:.0f} GiB"


def table(header, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])
