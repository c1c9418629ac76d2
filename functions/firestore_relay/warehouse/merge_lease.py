"""Keeps two recoveries, or two refreshes, from merging into one table at once.

Two insert-only MERGEs do not conflict in BigQuery, so both would add the same row. A document
therefore names the last MERGE job. Whoever is next makes sure that that job is over or can never
start, and swaps in the name of their own. So a killed process holds up no one who may
look at its job, and anyone else for an hour at most.
"""

import hashlib
import random
import uuid
from contextlib import suppress
from datetime import datetime, timedelta

import tenacity

from firestore_relay.adapters.bigquery import BigQuery, Parameters, TransientJobError
from firestore_relay.adapters.firestore.client import Firestore
from firestore_relay.adapters.firestore.requests import Write
from firestore_relay.changelog.events import Document, split_name, update_time
from firestore_relay.changelog.values import scalar_at
from firestore_relay.core.errors import ConflictError, RelayError, ServiceError, refuse_newer
from firestore_relay.settings.model import BACKUP_LEASES, TableName
from firestore_relay.settings.paths import CollectionPattern

FORMAT_VERSION = 1
_MAX_TRIES, _TRANSIENT_TRIES = 20, 4
# Were a MERGE to run longer, the next could repeat its rows, which the views hide.
LEASE = timedelta(hours=1)


def merge_under_lease(
    firestore: Firestore,
    backups: CollectionPattern,
    bigquery: BigQuery,
    table: TableName,
    statement: str,
    parameters: Parameters | None = None,
) -> int:
    """Runs a MERGE while no other runs on the table, and returns the number of rows that it added."""
    path = f"{backups}/recover/{BACKUP_LEASES}/{hashlib.sha256(str(table).encode()).hexdigest()[:16]}"
    location = bigquery.dataset_location(table)

    def attempt() -> int:
        _, lease, now = firestore.get(path)
        if lease is not None:
            _outlast(bigquery, lease, now, location)
        job_id = f"firestore_relay_recover_{uuid.uuid4().hex}"
        ours = {"format_version": FORMAT_VERSION, "job_id": job_id}
        version = firestore.commit(
            [Write(path, ours, lease is None, None if lease is None else lease.update_time)]
        )
        added = bigquery.execute(statement, parameters=parameters, job_id=job_id, location=location)
        with suppress(ConflictError):  # The next in line has taken it over.
            firestore.commit([Write(path, None, only_if_version=version)])
        return added

    try:
        return tenacity.Retrying(
            retry=tenacity.retry_if_exception_type((ConflictError, TransientJobError)),
            stop=_has_tried_enough,
            wait=lambda state: random.uniform(0, 0.5 * state.attempt_number),
            reraise=True,
        )(attempt)
    except ConflictError:
        raise RelayError(
            f"Other recoveries keep getting to {table} first. Run this one again when they are done."
        ) from None


def _has_tried_enough(state: tenacity.RetryCallState) -> bool:
    lost_a_race = state.outcome and isinstance(state.outcome.exception(), ConflictError)
    return state.attempt_number >= (_MAX_TRIES if lost_a_race else _TRANSIENT_TRIES)


def _outlast(bigquery: BigQuery, lease: Document, now: datetime, location: str | None) -> None:
    refuse_newer(
        f"The lease {split_name(lease.name)[1]}", scalar_at(lease, ["format_version"]), FORMAT_VERSION
    )
    job_id, expiry = scalar_at(lease, ["job_id"]), update_time(lease) + LEASE
    if not isinstance(job_id, str) or now >= expiry:
        return
    try:
        bigquery.outlast_job(job_id, location)
    except ServiceError as error:
        raise ServiceError(
            f"Another recovery holds the table until {expiry:%H:%M} UTC at the latest. Run this again then, "
            f"or with bigquery.jobs.get, which shows whether its job has ended. {error}",
            error.detail,
        ) from None
