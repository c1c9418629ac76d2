"""Reserves and checks ports on loopback.

An emulator is told its port seconds or minutes before it listens, and the port must stay free meanwhile.
"""

import secrets
import socket
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import chain

from firestore_relay.core.errors import RelayError

HOST = "127.0.0.1"

# These lie below the ephemeral ports, which the system gives to outgoing connections and to a bind to port 0.
_PORTS = range(11_000, 16_000)


def reserve_port() -> int:
    """Returns a free TCP port, and keeps our other processes from choosing it until this one exits.

    The lock is a UDP socket that stays bound to the same port number. A TCP server can still listen there,
    and the system releases the lock even after a crash. ports.cjs takes the same lock.
    """
    start = secrets.randbelow(len(_PORTS))
    for port in chain(_PORTS[start:], _PORTS[:start]):
        with socket.socket(type=socket.SOCK_DGRAM) as reservation, suppress(OSError):
            reservation.bind((HOST, port))
            socket.create_server((HOST, port)).close()
            reservation.detach()
            return port
    raise RelayError(f"No port from {_PORTS[0]} to {_PORTS[-1]} is free on {HOST}.")


def reserve_ports(names: Iterable[str]) -> dict[str, int]:
    """Reserves a port for each name."""
    return {name: reserve_port() for name in names}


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
