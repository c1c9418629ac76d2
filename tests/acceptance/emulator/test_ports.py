"""A port stays free from when it is chosen until its server listens."""

import json
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from firestore_relay.core.errors import RelayError
from firestore_relay.emulator import ports, tools
from firestore_relay.emulator.ports import HOST, is_listening, reserve_port, reserve_ports

# Each script prints 200 ports, and keeps them until its input ends.
# Without reservations, two such lists would have about eight ports in common.
IN_PYTHON = """
from firestore_relay.emulator.ports import reserve_port
print([reserve_port() for _ in range(200)], flush=True)
open(0).read()
"""
IN_FIREBASE_TOOLS = """
const portfinder = require("module").createRequire(process.argv[1])("portfinder");
Promise.all(Array.from({ length: 200 }, () => portfinder.getPortPromise({ port: 8081 })))
  .then((ports) => console.log(JSON.stringify(ports)));
process.stdin.resume();
"""


def test_processes_that_choose_at_the_same_time_get_different_ports():
    python = [sys.executable, "-c", IN_PYTHON]
    node = [tools.node_bin() / "node", "--require", Path(ports.__file__).with_name("ports.cjs")]
    node += ["-e", IN_FIREBASE_TOOLS, tools.firebase_tools() / "lib/bin/firebase.js"]
    with ExitStack() as stack:
        processes = [
            stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
            for command in (python, python, node, node)
        ]
        chosen = {port for process in processes for port in json.loads(process.stdout.readline())}

    assert len(chosen) == 800


def test_the_system_gives_a_reserved_port_to_no_other_socket():
    reserved = set(reserve_ports(map(str, range(20))).values())

    for _ in range(5000):
        with socket.create_server((HOST, 0)) as other:
            assert other.getsockname()[1] not in reserved


def test_a_server_can_listen_on_a_reserved_port():
    port = reserve_port()
    assert not is_listening(port)

    with socket.create_server((HOST, port)):
        assert is_listening(port)


def test_a_port_on_which_something_listens_is_not_given_out(monkeypatch):
    with socket.create_server((HOST, 0)) as squatter:
        monkeypatch.setattr(ports, "_PORTS", [squatter.getsockname()[1]])

        with pytest.raises(RelayError, match="No port from"):
            reserve_port()
