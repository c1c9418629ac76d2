"""Schedules periodic work on an export's tables. BigQuery may bill a failure, so none is repeated."""

from collections.abc import Callable, Iterator
from datetime import timedelta

from firestore_relay.core.errors import RelayError, describe
from firestore_relay.jobs.scheduling import Chore, UpkeepRun
from firestore_relay.services import Services
from firestore_relay.settings.model import Export

# So many runs in a row try work that could not be done yet, as while rows are in the streaming buffer.
_MAX_TRIES = 4


def billed_chore(
    services: Services,
    run: UpkeepRun,
    kind: str,
    export: Export,
    every: timedelta,
    work: Callable[[Services, Export], object],
) -> Iterator[Chore]:
    """Yields the chore if it is due. `work` gets services with MAX_BYTES_BILLED, and calls `note_run`.

    After a failure the chore only repeats the error, until it is due again or the cap or the table changes.
    """
    name = f"{kind} {export.name}"
    key, cap = f"tried {name}", export.max_bytes_billed
    last = run.before.get(key)
    if last and (run.is_due(key, every) or last["cap"] != cap):
        last = None
    tries = last["tries"] if last else 0

    def attempt() -> None:
        if last and last["error"]:
            raise RelayError(last["error"])
        if tries >= _MAX_TRIES:
            return
        status, record = services.status_store(), {"at": run.began, "cap": cap, "tries": tries + 1}
        status.post(key, error=None, **record)
        try:
            work(services.bounded(cap, run.timeout), export)
        except Exception as error:
            status.post(key, error=describe(error), **record)
            raise

    if run.is_due(name, every):
        yield Chore(name, attempt, f"{kind} --export {export.name}")
