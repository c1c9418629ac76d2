"""Divides a function's timeout among its calls. Every figure is in seconds, and bounds a whole call."""

from typing import NamedTuple


class Budget(NamedTuple):
    """Gives the seconds that each part of handling an event may take."""

    function: float = 120

    # For a row, admission, transform, insert, backup, enqueue and publish follow one another.
    admission: float = 30
    transform: float = 10
    insert: float = 23  # This covers both requests, and the provisioning between them.
    insert_request: float = 10
    provision: float = 12
    enqueue: float = 25  # No attempt starts later.
    enqueue_request: float = 5
    publish: float = 3

    # No pass over a user's claims starts later. Two calls and one wait can follow the last check.
    claims: float = 80
    auth_request: float = 8

    firestore_request: float = 10


BUDGET = Budget()
