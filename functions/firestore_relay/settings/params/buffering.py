"""Defines the params that all exports share."""

from functools import partial

from firestore_relay.settings import values
from firestore_relay.settings.params.definition import Param, Section
from firestore_relay.settings.values import integer, list_of, optional, or_none, switch

_param = partial(Param, section=Section.ALL_EXPORTS)

ADDITIONAL_EXPORTS = _param(
    "ADDITIONAL_EXPORTS",
    list_of(values.export_name),
    "",
    "Names of further exports. An export named orders needs ORDERS__COLLECTION_PATH and ORDERS__TABLE_ID, "
    "and inherits most params that you do not set with that prefix.",
)
BACKUP_COLLECTION = _param(
    "BACKUP_COLLECTION",
    or_none(optional(values.literal_collection)),
    "",
    "Where a row is kept whenever an insert fails. Security rules must keep clients out. Empty means "
    "firestoreRelayBackups. NONE turns the backup off: a row is then lost when BigQuery still refuses it "
    "on the queue's fifth attempt.",
)
PARK_PERMANENT_FAILURES = _param(
    "PARK_PERMANENT_FAILURES",
    switch,
    "false",
    "Stops retrying a row that BigQuery rejects as invalid, once its backup is confirmed.",
)
MAX_DISPATCHES_PER_SECOND = _param(
    "MAX_DISPATCHES_PER_SECOND", integer(1, 500), "100", "How fast the queue retries rows, from 1 to 500."
)
MAX_ENQUEUE_ATTEMPTS = _param(
    "MAX_ENQUEUE_ATTEMPTS",
    integer(1, 10),
    "3",
    "How often the trigger tries to enqueue a row before it fails the event, from 1 to 10.",
)
QUEUE_MIN_BACKOFF_SECONDS = _param(
    "QUEUE_MIN_BACKOFF_SECONDS",
    integer(1, 3600),
    "60",
    "The wait after a queued row's first failure, from 1 to 3600 seconds. It doubles with each further "
    "failure.",
)
