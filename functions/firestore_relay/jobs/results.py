"""Gives the results of steps a type, and adds them up."""

from functools import partial, reduce
from typing import Any, Self

import msgspec

from firestore_relay.jobs.records import Job, Json

# Counts are exact, but lists only give examples: a job's document holds them all, in 1 MiB.
MAX_NAMED = 1000
BYTES_OF_A_LIST = 128 << 10


class StepResults(msgspec.Struct, omit_defaults=True):
    """A subclass holds what one step of its kind of job has found or done, or the sum of several steps."""

    @classmethod
    def of(cls, stored: Json) -> Self:
        """Reads the results as a job stores them."""
        return msgspec.convert(stored, cls)

    def as_json(self) -> Json:
        """Returns the fields that are set, as a step hands them to its job."""
        stored: Json = msgspec.to_builtins(self)
        return stored


def add(so_far: Json, part: Json, room: int | None) -> Json:
    """Adds two results: it sums whole numbers, joins lists, adds maps key by key and replaces the rest.

    With `room`, each list is cut down to examples that take no more bytes than that.
    """
    return so_far | {key: _sum(so_far.get(key), value, room) for key, value in part.items()}


def total(job: Job[Any]) -> Json:
    """Returns the sum of the results of all its subjects."""
    return reduce(partial(add, room=None), job.results.values(), {})


def _sum(old: Any, new: Any, room: int | None) -> Any:
    if isinstance(new, dict):
        return add(old or {}, new, room)
    if isinstance(new, list):
        joined = [*(old or []), *new]
        return joined if room is None else _examples(joined, room)
    return (old or 0) + new if type(new) is int else new


def _examples(items: list[Any], room: int) -> list[Any]:
    """Returns the first in their own order, so that the choice does not depend on the order of the steps."""
    distinct = {msgspec.json.encode(item): item for item in items}
    chosen = []
    for text in sorted(distinct)[:MAX_NAMED]:
        if (room := room - len(text)) < 0:
            break
        chosen.append(distinct[text])
    return chosen
