"""Runs queries and loads.

A piece of work has a key, from which the ids of its attempts follow. BigQuery takes an id only once, so
whoever comes again with the key finds the attempt that is running or has passed, and nothing is done twice.
"""

import copy
import hashlib
import io
import itertools
import random
import re
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import IO, Any, NamedTuple, Self

import tenacity
from google.cloud import bigquery

from firestore_relay.adapters.bigquery.connection import FIRST_PAGE_ROWS, size_after, table_reference
from firestore_relay.adapters.bigquery.failures import TransientJobError, classified, job_failure
from firestore_relay.adapters.bigquery.tables import Table, Tables, schema_field
from firestore_relay.core.deadline import Deadline
from firestore_relay.core.errors import ConflictError, MissingError, ServiceError
from firestore_relay.settings.model import TableName

# By the name that the SQL gives after an @. A sequence is an ARRAY<STRING>.
Parameters = Mapping[str, str | int | bool | datetime | Sequence[str]]
_Job = Any  # The client's QueryJob or LoadJob.

# Users find our jobs by this label, in INFORMATION_SCHEMA.JOBS and in their billing export.
JOB_LABELS = {"application": "firestore-relay"}
_JOB_TIMEOUT = 3600
_TABLE = re.compile(r"`([^`]+)\.(\w+)\.([^`.]+)`")
_ATTEMPTS_PER_CALL = 4
_FIRST_PAUSE = 1.0
_SCALARS = ((str, "STRING"), (bool, "BOOL"), (int, "INT64"), (datetime, "TIMESTAMP"))
_STILL_RUNNING = "A BigQuery job was still running when the time for it ran out"


class _Request(NamedTuple):
    start: Callable[[str], _Job]  # Under this job id.
    locate: Callable[[], str | None]  # Outside the US and EU, jobs.get finds a job only with its location.
    sql: str = ""


class LongJob(NamedTuple):
    """Names a query that was still running at a deadline."""

    id: str
    table: str  # The first table in its SQL, which is the one that a statement changes.
    is_counted: bool = False  # Its bytes billed have been reported.


class BigQuery(Tables):
    """Adds the calls that run a job to those on one project's tables."""

    _long_jobs: dict[str, LongJob] | None = None

    def resuming(self, jobs: dict[str, LongJob]) -> Self:
        """Returns the same connection, which adds to `jobs` each query that outlasts the deadline.

        When the SQL of such a query is sent again, its job is joined, whether it is running or has passed.
        """
        resuming = copy.copy(self)
        resuming._long_jobs = jobs
        return resuming

    def execute(
        self,
        sql: str,
        *,
        parameters: Parameters | None = None,
        job_id: str | None = None,
        location: str | None = None,
    ) -> int:
        """Runs a statement to its end, and gives the number of rows that it changed.

        With `job_id` there is one attempt: ConflictError if the id is taken, TransientJobError if another
        id might pass.
        """
        request = self._query(sql, parameters, location)
        if job_id is None:
            job = self._complete(request)
        elif not (job := self._join_long_job(request)):
            with classified():
                job = request.start(job_id)
            self._outlast(job, request)
            self._report_billed(job)
            if job.error_result:
                raise job_failure(job.exception())
        return int(job.num_dml_affected_rows or 0)

    def run(
        self,
        sql: str,
        *,
        key: str,
        location: str | None,
        parameters: Parameters | None = None,
        until: Deadline | None = None,
    ) -> int | None:
        """Starts or resumes the statement that has this key, and gives the number of rows that it changed.

        None means that it is still running at `until`. BigQuery remembers a key for six months.
        """
        request = self._query(sql, parameters, location)
        job = self._attempts(request, key, until or self._patience())
        return job and int(job.num_dml_affected_rows or 0)

    def select(
        self,
        sql: str,
        *,
        parameters: Parameters | None = None,
        location: str | None = None,
    ) -> Iterator[dict[str, Any]]:
        """Streams a query's rows. A result of over 10 GB needs a table of its own."""
        job = self._complete(self._query(sql, parameters, location, self.kms_key()))
        with classified():
            result = job.result(max_results=FIRST_PAGE_ROWS, job_retry=None, **self._limits())
            first = [dict(row) for row in result]
        yield from first
        size = size_after(first) if first else FIRST_PAGE_ROWS
        yield from self._pages(job.destination, result.schema, len(first), result.total_rows or 0, size)

    def dry_run(self, sql: str, *, location: str | None = None) -> int:
        """Raises if the statement is invalid, and gives the most bytes that it would read. It is free."""
        config = bigquery.QueryJobConfig(dry_run=True)
        with classified():
            job = self._client.query(sql, config, location=location, job_retry=None, **self._limits())
        return int(job.total_bytes_processed or 0)

    def load(self, name: TableName, lines: IO[bytes], size: int) -> None:
        """Appends newline-delimited JSON: all of it, or none with a RejectedError."""
        self._load(name, lines, size, bigquery.LoadJobConfig(write_disposition="WRITE_APPEND"), None)

    def overwrite(self, table: Table, lines: bytes, *, key: str) -> None:
        """Replaces a table's columns and rows at once. Of all calls with one key, only the first counts."""
        schema = list(map(schema_field, table.columns))
        config = bigquery.LoadJobConfig(write_disposition="WRITE_TRUNCATE", schema=schema)
        if kms_key := table.kms_key or self.kms_key():
            config.destination_encryption_configuration = bigquery.EncryptionConfiguration(kms_key)
        self._load(table.name, io.BytesIO(lines), len(lines), config, key)

    def _load(
        self, name: TableName, lines: IO[bytes], size: int, config: bigquery.LoadJobConfig, key: str | None
    ) -> None:
        config.source_format, config.create_disposition = "NEWLINE_DELIMITED_JSON", "CREATE_NEVER"
        config.labels = JOB_LABELS

        def start(job_id: str) -> _Job:
            return self._client.load_table_from_file(
                lines,
                table_reference(name),
                rewind=True,
                size=size,
                job_id=job_id,
                job_config=config,
                timeout=self._limits(_JOB_TIMEOUT)["timeout"],
            )

        self._complete(_Request(start, lambda: self.dataset_location(name)), key)

    def outlast_job(self, job_id: str, location: str | None) -> None:
        """Returns once no job with this id is running, or can ever start."""
        self._outlast(self._start_or_join(self._query("SELECT 1", None, location), job_id))

    def _query(
        self, sql: str, parameters: Parameters | None, location: str | None, kms_key: str | None = None
    ) -> _Request:
        config = bigquery.QueryJobConfig(query_parameters=_bound(parameters), labels=JOB_LABELS)
        if self._max_bytes_billed:
            config.maximum_bytes_billed = self._max_bytes_billed
        if kms_key:
            config.destination_encryption_configuration = bigquery.EncryptionConfiguration(kms_key)

        def start(job_id: str) -> _Job:
            return self._client.query(
                sql, config, job_id=job_id, location=location, job_retry=None, **self._limits()
            )

        def locate() -> str | None:
            """Returns the location of the query's first table, which is where it runs."""
            named = None if location else _TABLE.search(sql)
            return self.dataset_location(TableName(*named.groups())) if named else location

        return _Request(start, locate, sql)

    def _complete(self, request: _Request, key: str | None = None) -> _Job:
        if job := self._join_long_job(request) or self._attempts(request, key, self._patience()):
            return job
        raise ServiceError(_STILL_RUNNING)

    def _attempts(self, request: _Request, key: str | None, until: Deadline) -> _Job | None:
        """Returns the attempt that passed, or None at `until`.

        Attempts that failed before this call are skipped, since their cause may have been cured.
        """
        stem = _digest(key) if key else uuid.uuid4().hex
        job_ids = (f"firestore_relay_{stem}_{number}" for number in itertools.count())
        location = request.locate() if key else None

        def attempt() -> _Job | None:
            for job_id in job_ids:
                job = self._find(job_id, location) if key else None
                if not (job and job.error_result):
                    break
            job = job or self._start_or_join(request, job_id)
            if not self._ends(job, until):
                self._note_long_job(job, request)
                return None
            self._report_billed(job)
            if job.error_result:
                raise job_failure(job.exception())
            return job

        def pause(state: tenacity.RetryCallState) -> float:
            return min(
                random.uniform(0.5, 1) * _FIRST_PAUSE * 2.0**state.attempt_number, until.remaining() / 2
            )

        return tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(TransientJobError),
            stop=tenacity.stop_after_attempt(_ATTEMPTS_PER_CALL),
            wait=pause,
            reraise=True,
        )(attempt)

    def _start_or_join(self, request: _Request, job_id: str) -> _Job:
        with suppress(ConflictError), classified():
            return request.start(job_id)
        # A rival was first, or our own request was, and its reply got lost. The job can be slow to show.
        job = tenacity.Retrying(
            retry=tenacity.retry_if_result(lambda job: job is None),
            stop=tenacity.stop_after_attempt(4),
            wait=tenacity.wait_exponential(0.2, exp_base=4),
            retry_error_callback=lambda state: None,
        )(self._find, job_id, request.locate())
        if job is None:
            raise ServiceError(f"BigQuery has the job {job_id}, but does not show it")
        return job

    def _find(self, job_id: str, location: str | None) -> _Job | None:
        try:
            with classified():
                return self._client.get_job(job_id, location=location, **self._limits())
        except MissingError:
            return None

    def _ends(self, job: _Job, until: Deadline) -> bool:
        pause = 0.1
        while job.state != "DONE":
            if until.remaining() <= pause:
                return False
            time.sleep(pause)
            pause = min(pause * 1.5, 5)
            try:
                with classified():
                    job.reload(**self._limits())
            except ServiceError:
                if self.seconds_left():
                    raise
                return False  # The deadline cut this call short, and the job goes on.
        return True

    def _outlast(self, job: _Job, request: _Request | None = None) -> None:
        if not self._ends(job, self._patience()):
            if request:
                self._note_long_job(job, request)
            raise ServiceError(_STILL_RUNNING)

    def _note_long_job(self, job: _Job, request: _Request) -> None:
        if self._long_jobs is not None and (table := _TABLE.search(request.sql)):
            self._long_jobs[_digest(request.sql)] = LongJob(job.job_id, ".".join(table.groups()))

    def _join_long_job(self, request: _Request) -> _Job | None:
        """Waits for the long job that has this SQL, and returns it. Raises if it failed, and forgets it."""
        jobs, key = self._long_jobs, _digest(request.sql)
        if not (jobs and key in jobs and (job := self._find(jobs[key].id, request.locate()))):
            return None
        self._outlast(job)
        known = jobs.pop(key)
        if not known.is_counted:
            self._report_billed(job)
        if job.error_result:
            raise job_failure(job.exception())
        jobs[key] = known._replace(is_counted=True)
        return job

    def _report_billed(self, job: _Job) -> None:
        if self._on_billed and job.job_type == "query" and job.total_bytes_billed:
            self._on_billed(job.total_bytes_billed)

    def _patience(self) -> Deadline:
        return self._deadline or Deadline(_JOB_TIMEOUT)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _bound(parameters: Parameters | None) -> list[Any]:
    return [_parameter(name, value) for name, value in (parameters or {}).items()]


def _parameter(name: str, value: Any) -> object:
    for python_type, kind in _SCALARS:
        if isinstance(value, python_type):
            return bigquery.ScalarQueryParameter(name, kind, value)
    return bigquery.ArrayQueryParameter(name, "STRING", list(value))
