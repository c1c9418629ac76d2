"""Recovers the backups as a part of upkeep."""

from datetime import timedelta

from firestore_relay.core.errors import RelayError
from firestore_relay.features.recover import backlog
from firestore_relay.features.recover.plan import RecoverOptions, RecoverPlan, results_of
from firestore_relay.jobs.in_process import run_in_process
from firestore_relay.jobs.scheduling import UpkeepRun
from firestore_relay.services import Services


def recover_backlog(services: Services, run: UpkeepRun) -> None:
    """Recovers a small backlog at once, and starts a job for a large one."""
    settings = services.settings
    firestore, entry = services.firestore(settings.database), run.before.get(backlog.KEY, {})
    assert settings.buffering.backup
    known, count = backlog.Backlog(services, entry), firestore.count(settings.buffering.backup)
    if not count and entry.get("left") != 0:
        services.status_store().post(backlog.KEY, set_aside={}, left=0)
    if not known.has_untried(count):
        return
    plan, names = RecoverPlan(services), [export.name for export in run.reachable]
    options = RecoverOptions(set_aside=known.set_aside)
    if count - len(known.set_aside) > settings.upkeep.step_documents:
        run.start_job(plan, names, options, timedelta(seconds=1))
        return

    job = run_in_process(services, plan, names, options, until=run.deadline)
    run.summary["recovered"] = plan.counts(job).cleared
    if failed := results_of(job).may_pass:
        raise RelayError(f"The transform failed on {failed:,} backups, which stay")
