"""Defines the params of upkeep and of jobs."""

from functools import partial

from firestore_relay.settings import values
from firestore_relay.settings.params.definition import Param, Section
from firestore_relay.settings.schedule import Schedule
from firestore_relay.settings.values import integer, keyword, list_of, optional, or_none

_param = partial(Param, section=Section.UPKEEP)

STATE_COLLECTION = _param(
    "STATE_COLLECTION",
    optional(values.literal_collection),
    "",
    "The collection in which jobs and the status are kept. Security rules must keep clients out.",
    starter={"common": "relayState"},
)
UPKEEP_SCHEDULE = _param(
    "UPKEEP_SCHEDULE",
    or_none(optional(Schedule.parse)),
    "",
    "How often upkeep recovers backups and starts the checks that are due: every N minutes, every N hours, "
    "every day HH:MM or a cron line, in UTC. It costs about $0.30 a month at every 15 minutes. Needs "
    "STATE_COLLECTION.",
    starter={"common": "every 15 minutes"},
)
AUTO_REPAIR = _param(
    "AUTO_REPAIR",
    or_none(list_of(keyword("rows", "claims"))),
    "",
    "What upkeep's checks may correct: rows, claims or both. A repair that would remove many documents or "
    "users' claims waits for your approval.",
    starter={"export": "rows", "claims": "claims"},
)
MAX_READS_PER_JOB = _param(
    "MAX_READS_PER_JOB",
    integer(1, 999_999_999),
    "1000000",
    "A scheduled check reads at most about this many documents, and the next goes on where it stopped. A "
    "million reads cost $0.30 in us-central1 and $0.60 in nam5.",
)
JOB_STEP_DOCUMENTS = _param(
    "JOB_STEP_DOCUMENTS",
    integer(1, 50_000),
    "10000",
    "The most documents that one task of a job handles, from 1 to 50000.",
)
