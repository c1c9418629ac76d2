"""Finds and checks ports on loopback."""

import socket
from collections.abc import Mapping
from contextlib import ExitStack

from firestore_relay.core.errors import RelayError

HOST = "127.0.0.1"


def free_ports(count: int) -> list[int]:
    """Returns different ports that nothing listens on just now."""
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]


def free_port() -> int:
    """Returns a port that nothing listens on just now."""
    return free_ports(1)[0]


def require_free(ports: Mapping[str, int]) -> None:
    """Raises if any of the ports is taken, and names each."""
    taken = []
    for name, port in ports.items():
        try:
            socket.create_server((HOST, port)).close()
        except OSError:
            taken.append(f"Port {port} ({name}) is taken.")
    if taken:
        fix = 'Stop what is using it, change it under "emulators" in firebase.json, or pass --free-ports.'
        raise RelayError(" ".join([*taken, fix]))


def is_listening(port: int) -> bool:
    """Says whether the port takes a connection."""
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
