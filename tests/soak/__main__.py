import resource
import shutil
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import click
import psutil

from tests.soak.platform import cpu_seconds
from tests.soak.run import Soak
from tests.support import emulators

_EMULATORS = {"java": "Firestore emulator", "node": "Auth emulator", "bigquery": "local BigQuery"}


@click.command()
@click.option("--events", "count", type=click.IntRange(200), default=30_000, show_default=True)
@click.option("--seed", default=1, show_default=True)
@click.option("--attended", is_flag=True, help="Only export, with a transform, and end with `recover`.")
def main(count, seed, attended):
    """Runs the real functions on a whole database under faults, and has an independent checker judge the end.

    It uses the emulators of scripts/emulators if those run, where the state then stays to be looked at.
    Their Java is tuned for short tests, and makes a long soak about twice as costly.
    """
    began, folder = time.monotonic(), Path(tempfile.mkdtemp(prefix="soak-"))
    with ExitStack() as stack:
        running = emulators.kept() or {
            "pid": None,
            "firebase": stack.enter_context(emulators.firestore_and_auth(folder)),
            "bigquery": stack.enter_context(emulators.local_bigquery(folder)),
        }
        soak, before = (
            Soak(count, seed, folder, running["firebase"], running["bigquery"]),
            _cpu(running["pid"]),
        )
        click.echo(f"Writing {count:,} events to {soak.project}. The logs are in {folder}.", err=True)
        outcome = soak.attended() if attended else soak.unattended()
        cpu = (
            outcome.cpu_seconds + (_cpu(running["pid"]) - before) + Counter({"the soak": time.process_time()})
        )

    own = {
        "MiB at the peak of the soak itself": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10,
        "seconds": round(time.monotonic() - began),
    }
    for name, figure in (outcome.figures | own).items():
        click.echo(f"{figure:10,}  {name}")
    click.echo("\nms of CPU an event")
    for name, seconds in [*cpu.most_common(), ("in all", cpu.total())]:
        click.echo(f"{seconds * 1000 / count:10.2f}  {name}")
    click.echo("\nMiB/threads/descriptors after each tenth of the events")
    for name, samples in outcome.health.items():
        click.echo(f"{name:20}" + " ".join("/".join(map(str, sample)) for sample in samples))
    click.echo("\nThe checker found")
    for name, found in outcome.findings.items():
        click.echo("\n            ".join([f"{len(found):10,}  {name}", *found[:20]]))
    if not outcome.passed:
        (folder / "facts.txt").write_text(repr(soak.facts))
        sys.exit(f"FAILED. The logs and the journal stay in {folder}.")
    shutil.rmtree(folder)


def _cpu(pid):
    """Seconds by emulator, for those below that process."""
    seconds = Counter()
    for process in psutil.Process(pid).children(recursive=True):
        if name := next((name for word, name in _EMULATORS.items() if word in process.cmdline()[0]), None):
            seconds[name] += cpu_seconds([process])
    return seconds


main(prog_name="scripts/soak")
