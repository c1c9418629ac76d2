"""Does one run of the scheduled function."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from firestore_relay.core.errors import RelayError, describe
from firestore_relay.core.logs import Alert, alert, log, trace_of
from firestore_relay.jobs.plan import Plan
from firestore_relay.jobs.records import Json, Options
from firestore_relay.jobs.runner import JobRunner
from firestore_relay.jobs.scheduling import Chore, UpkeepRun
from firestore_relay.jobs.status_store import age
from firestore_relay.services import Services
from firestore_relay.settings.hosting import is_deployed
from firestore_relay.upkeep.first_run.task import awaits_import, keep_going

KEEP_JOBS = timedelta(days=14)
_CLEARED_AT_ONCE = 20


class _DeployedRun(UpkeepRun):
    """A deployed run of upkeep starts no check of a subject that the first run has yet to import."""

    def __init__(self, services: Services) -> None:
        super().__init__(services.status_store(), services.jobs())
        self._services = services

    def start_when_due(
        self, plan: Plan[Options], subject: str, every: timedelta, options: Callable[[Any], Options]
    ) -> None:
        if not awaits_import(self._services, self, subject):
            super().start_when_due(plan, subject, every, options)


def run_upkeep(services: Services) -> Json:
    """Does every chore that is due. One that fails is recorded, and does not stop the others."""
    run = _DeployedRun(services) if is_deployed() else UpkeepRun(services.status_store(), services.jobs())
    failed, by_hand = {}, {}
    for chore in _chores(services, run):
        try:
            chore.run()
        except Exception as error:
            failed[chore.name], by_hand[chore.name] = describe(error), chore.by_hand
            trace = {} if isinstance(error, RelayError) else {"stack_trace": trace_of(error)}
            alert(Alert.UPKEEP_PART_FAILED, part=chore.name, error=failed[chore.name], **trace)
    summary = run.summary | {"failed": failed}
    services.status_store().post("upkeep", began=run.began, by_hand=by_hand, **summary)
    log.info("Upkeep finished", extra=summary)
    return summary


def _chores(services: Services, run: UpkeepRun) -> Iterator[Chore]:
    """Yields the chores. A feature is asked late, since its chores may depend on the earlier ones."""
    yield Chore("restart jobs", partial(_restart_jobs, services.jobs(), run))
    yield Chore("clear out", partial(_delete_old_jobs, services.jobs()))
    if is_deployed():
        yield Chore("first run", partial(keep_going, services, run))
    for feature in services.features():
        yield from feature.chores(services, run)


def _restart_jobs(jobs: JobRunner, run: UpkeepRun) -> None:
    """Restarts each job that has not moved since the last run began, and so has lost its tasks."""
    jobs.revive(idle_for=min(age(run.before.get("upkeep"), "began"), timedelta(hours=1)))


def _delete_old_jobs(jobs: JobRunner) -> None:
    for job in jobs.store.created_before(datetime.now(UTC) - KEEP_JOBS, _CLEARED_AT_ONCE):
        jobs.delete(job)
