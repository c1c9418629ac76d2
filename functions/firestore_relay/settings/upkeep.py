"""Reads the params of upkeep, and names the collections in which it keeps its state."""

from typing import Any, NamedTuple

from firestore_relay.settings import params as p
from firestore_relay.settings.reader import Reader
from firestore_relay.settings.schedule import Schedule

# The collections that we write under a document of STATE_COLLECTION. The prefix keeps them out of the
# app's collection-group queries and rules.
STATE_JOBS, STATE_STEPS, STATE_CANDIDATES, STATE_ERASURES = STATE_CHILDREN = (
    "relay_jobs",
    "relay_steps",
    "relay_candidates",
    "relay_erasures",
)
STATE_RESTORES, STATE_WRITES, STATE_WATCHES = RESTORE_CHILDREN = (
    "relay_restores",
    "relay_writes",
    "relay_watches",
)

# A step or a run of upkeep takes on no more work after WORK_SECONDS, which leaves time to store it.
# Cloud Tasks waits 600 s for an answer.
WORK_SECONDS, WORK_TIMEOUT = 240, 540
STEPS_AT_ONCE = 20
JOB_ATTEMPTS = 8


def concurrent_steps(max_instances: int) -> int:
    """Returns how many steps the jobs' queue runs at once under this instance cap."""
    return min(max(max_instances // 2, 1), STEPS_AT_ONCE)


class Upkeep(NamedTuple):
    """Holds the params of the scheduled function and its jobs."""

    schedule: Schedule | None = None
    repairs: tuple[str, ...] = ()  # rows, claims
    max_reads: int = int(p.MAX_READS_PER_JOB.default)
    step_documents: int = int(p.JOB_STEP_DOCUMENTS.default)


def read_upkeep(read: Reader) -> Upkeep:
    """Reads and checks the params of upkeep."""
    upkeep = Upkeep(
        schedule=read(p.UPKEEP_SCHEDULE),
        repairs=read(p.AUTO_REPAIR),
        max_reads=read(p.MAX_READS_PER_JOB),
        step_documents=read(p.JOB_STEP_DOCUMENTS),
    )
    if upkeep.schedule and not read.is_set(p.STATE_COLLECTION):
        read.refuse(p.UPKEEP_SCHEDULE, "it needs STATE_COLLECTION, such as relayState")

    return upkeep


def check_interval(read: Reader, every: p.Param[Any], repairs: str, *, lacks: str | None) -> None:
    """Warns of a scheduled check that cannot run. `lacks` names what it would compare, if that is off."""
    if read(every) and (lacking := lacks if read(p.UPKEEP_SCHEDULE) else p.UPKEEP_SCHEDULE.name):
        read.warnings.append(f"{every.name} has no effect without {lacking}.")
    if repairs in read(p.AUTO_REPAIR) and not read(every):
        read.warnings.append(f"AUTO_REPAIR={repairs} has no effect without {every.name}.")


def warn_without_schedule(read: Reader, param: p.Param[Any], command: str) -> None:
    """Warns that without upkeep, a param takes effect only when someone runs `command`."""
    if read(param) and not read.inherits(param) and not read.is_set(p.UPKEEP_SCHEDULE):
        read.warnings.append(
            f"Without UPKEEP_SCHEDULE, {read.key(param)} takes effect only when you run `{command}`."
        )
