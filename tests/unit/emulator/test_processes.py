"""A background process cannot outlive its owner."""

import subprocess
import sys

import psutil

# Its child starts a session of its own, as the Firestore emulator does under firebase-tools.
SERVER = "import subprocess; child = subprocess.Popen(['sleep', '99'], start_new_session=True); "
SERVER += "print(child.pid, flush=True); child.wait()"
OWNER = f"""
import pathlib, sys, time
from firestore_relay.emulator.processes import background
with background("A server", [sys.executable, "-c", {SERVER!r}], log=pathlib.Path(sys.argv[1])) as server:
    server.wait_until(server.output)
    print(server.output(), flush=True)
    time.sleep(99)
"""


def test_killing_the_owner_ends_all_descendants(tmp_path):
    with subprocess.Popen([sys.executable, "-c", OWNER, tmp_path / "log"], stdout=subprocess.PIPE) as owner:
        try:
            last = int(owner.stdout.readline())
            family = psutil.Process(owner.pid).children(recursive=True)
        finally:
            owner.kill()

    assert last in [member.pid for member in family]
    survivors = psutil.wait_procs(family, 10)[1]
    assert [member for member in survivors if member.status() != psutil.STATUS_ZOMBIE] == []
